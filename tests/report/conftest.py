"""Each browser is started once. A test that takes `page` runs in both, at a desktop's and a phone's width."""

import pytest

from tests.report import support


@pytest.fixture(scope="session", params=["chromium", "firefox"])
def browser(request, tmp_path_factory):
    from tests.report.browser import start

    downloads = tmp_path_factory.mktemp("downloads")
    with start(request.param, downloads) as driver:
        yield driver, downloads


@pytest.fixture(params=[1280, 360])
def page(request, browser):
    """The test also fails on an error in the page, or on any attempt at a request."""
    from tests.report.browser import Page

    page = Page(browser[0], request.param, browser[1])
    yield page
    page.close()


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    """Gives a folder of results, which is made once for each name."""
    root = tmp_path_factory.mktemp("results")

    def folder(name, make_frame, *options, **lengths):
        return (
            root / name
            if (root / name).exists()
            else support.clustered(make_frame(), root / name, *options, **lengths)
        )

    return folder
