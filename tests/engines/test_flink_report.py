"""The page of a folder that Flink wrote, in a browser."""

import pytest

from beam_correl import open_results
from tests.report.browser import Page, start
from tests.report.support import eventful, run

pytestmark = pytest.mark.engine


def test_a_folder_from_flink_leads_to_its_changes(flink, command, tmp_path):
    run(command, eventful(), tmp_path / "out", *flink.pipeline_options())
    result = open_results(tmp_path / "out")
    changes, latest = (
        result.changes().sort_values("score", ascending=False),
        result.latest.set_index("stream"),
    )
    for browser, width in ("chromium", 1280), ("firefox", 360):
        with start(browser, tmp_path) as driver:
            page = Page(driver, width, tmp_path).open(tmp_path / "out/report.html")
            assert page.cards() == {frozenset(rows.index) for _, rows in latest.groupby("cluster")}
            assert page.texts("#change-list .score")[:5] == [f"{score:.1f}" for score in changes.score[:5]]
            assert "1 stuck c2_00" in page.text("#now") and page.all("#heatmap .ytick")
            stream = next(name for name in ("c1_01", "c1_02") if latest.medoid[name] != name)
            page.fill("#search", stream)
            assert f"{latest.medoid[stream]} correlate at {latest.correlation[stream]:.2f}" in page.text(
                "#pair"
            )
            page.select("#kind", "split")
            page.click("#change-list .event")
            assert page.has_focus(".card") and "What were the clusters" in page.text("#groups-title")
            page.close()
