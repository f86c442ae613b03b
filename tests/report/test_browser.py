"""The page in Chromium. Every test also fails on a network request or a console error."""

import shutil

import pandas as pd
import pytest

import beam_correl
from beam_correl.report import timeline
from beam_correl.store.output import OutputFolder
from beam_correl.ticks.sequencer import Rejected
from tests.reference import planted, read_tables
from tests.report.support import HOSTILE, run, splitting

pytestmark = pytest.mark.browser

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    assert program, "These tests need Chromium on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def visit(browser):
    context, faults = browser.new_context(offline=True, timezone_id="Pacific/Auckland"), []

    def open_page(path, width=1280, ready="body[data-ready]"):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        allowed = (path.as_uri(), "data:", "blob:")
        page.on("request", lambda request: request.url.startswith(allowed) or faults.append(request.url))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.goto(path.as_uri())
        page.wait_for_selector(ready)
        return page

    yield open_page
    context.close()
    assert faults == []


def cards(page):
    return {frozenset(card.locator(".chip").all_inner_texts()) for card in page.locator(".card").all()}


def colours(page):
    pairs = "badges => badges.map(badge => [badge.textContent, badge.style.background])"
    return dict(page.eval_on_selector_all(".card .badge", pairs))


def test_choosing_a_window_updates_the_page(command, tmp_path, visit):
    run(command, splitting(), tmp_path / "out")
    page, latest = visit(tmp_path / "out/report.html"), read_tables(tmp_path / "out")["latest"]
    assert cards(page) == {frozenset(rows.stream) for _, rows in latest.groupby("cluster")}
    assert page.locator(".curves svg.main-svg").first.is_visible()
    assert "provisional" in page.inner_text("#window-name")
    assert "split off from" in page.inner_text("#events")
    now = colours(page)
    assert len(set(now.values())) == 3

    page.locator("#window").fill("0")
    page.wait_for_selector("#earlier:disabled")
    assert page.inner_text("#window-name") == "2024-01-01 to 2024-01-01 01:59"
    assert page.locator(".card dd").all_inner_texts()[::3] == ["12", "6"]
    assert "split off from" not in page.inner_text("#events")
    assert colours(page).items() < now.items()
    assert page.evaluate("heatmap.layout.shapes[0].x1") == 11.5
    assert page.evaluate("bands.layout.shapes[0].x0") == "2024-01-01T01:59:00.000"

    for chart in "#bands", "#trends":
        page.click("#latest")
        page.click(chart, position={"x": 250, "y": 70}, force=True)
        page.wait_for_selector("#latest:enabled")
        assert 2 <= int(page.input_value("#window")) <= 6


def test_searching_shows_a_streams_history_and_company(command, tmp_path, visit):
    run(command, splitting().assign(flat=1.0), tmp_path / "out")
    page = visit(tmp_path / "out/report.html")
    page.fill("#search", "C2_")
    assert page.locator("#matches .chip").all_inner_texts() == [f"c2_0{i}" for i in range(6)]
    page.click("#matches .chip >> nth=1")
    latest = read_tables(tmp_path / "out")["latest"].set_index("stream")
    assert f"is {latest.strength['c2_01']:.2f}" in page.inner_text("#stream-now")
    assert set(page.locator("#company button").all_inner_texts()) == {f"c2_0{i}" for i in (0, 2, 3, 4, 5)}
    page.fill("#search", "flat")
    assert "constant" in page.inner_text("#stream-now")
    assert "1 constant" in page.inner_text("#left-out")
    page.fill("#search", "nothing")
    assert "No stream" in page.inner_text("#matches") and page.is_hidden("#stream-panel")


@pytest.mark.parametrize("width", [1280, 360])
def test_names_stay_text_and_fit_the_screen(tmp_path, visit, width):
    frame = planted([3, 3], 200).set_axis([*HOSTILE, *(name + "!" for name in HOSTILE)], axis=1)
    rows = pd.concat({HOSTILE[0]: frame, HOSTILE[1]: frame.iloc[:, 1:]}, names=["site"])
    rows = rows.rename_axis(columns="stream").stack().rename("value").reset_index()
    result = beam_correl.cluster(rows, horizon=120, k=2, group_column="site")
    result.save_report(tmp_path / "page.html", stream_labels=dict.fromkeys(HOSTILE, HOSTILE[1]))
    page = visit(tmp_path / "page.html", width)
    assert frozenset(HOSTILE) in cards(page)
    assert f"{HOSTILE[1]}, 3 of 3" in page.inner_text("#cards")
    page.fill("#search", HOSTILE[2])
    assert page.inner_text("#stream-name").startswith(HOSTILE[2])
    page.hover("#heatmap", position={"x": 250, "y": 60})
    assert any(name in page.text_content("#heatmap .hovertext") for name in HOSTILE)
    page.select_option("#group", index=1)
    assert frozenset(HOSTILE[1:]) in cards(page)
    assert page.evaluate("window.hacked") is None and page.locator("img, main a").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_rejected_records_are_counted_and_stay_text(command, tmp_path, visit):
    run(command, planted([3, 3], 130), tmp_path / "out", "--no-report")
    records = [Rejected(group=None, record=record, reason=f"malformed: {record}") for record in HOSTILE]
    OutputFolder(tmp_path / "out").write_rejected(records, grouped=False)
    command("report", tmp_path / "out")
    page = visit(tmp_path / "out/report.html")
    assert "3 live records rejected" in page.inner_text("#notes")
    assert page.locator("#rejected > table td").all_inner_texts() == ["malformed", "3"]
    page.click("#rejected summary")
    assert HOSTILE[1] in page.inner_text("#rejected") and page.evaluate("window.hacked") is None


def test_the_page_says_what_it_lacks(command, tmp_path, visit, monkeypatch):
    run(command, splitting().reset_index(drop=True).rename_axis("tick"), tmp_path / "out")
    shutil.rmtree(tmp_path / "out/_checkpoint")
    (tmp_path / "out/_report.bin").unlink()
    monkeypatch.setattr(timeline, "_MEMBERSHIPS", 100)
    command("report", tmp_path / "out")
    page = visit(tmp_path / "out/report.html")
    assert len(cards(page)) == 3 and page.is_hidden("#heatmap")
    assert "6 of 26 windows can be chosen" in page.inner_text("#thinning")
    assert "no curves" in page.inner_text("#thinning") and "Not known" in page.inner_text("#options")


@pytest.mark.parametrize(
    ("frame", "horizon"),
    [
        (planted([3], 120), 120),
        (planted([3], 120), "2h"),
        (planted([1], 140), 120),
        (planted([3], 140) * 0, 120),
    ],
    ids=["one window", "only a provisional window", "one stream", "no clusters"],
)
def test_the_smallest_results_have_a_page(tmp_path, visit, frame, horizon):
    result = beam_correl.cluster(frame, horizon=horizon)
    result.save_report(tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    page.fill("#search", "c0_00")
    assert page.locator(".card").count() == result.latest.cluster.nunique()
    assert page.is_visible("#stream-chart") and "NaN" not in page.inner_text("body")


def test_a_result_shows_itself_in_an_isolated_frame(tmp_path, visit):
    shown = beam_correl.cluster(splitting(), horizon=120, segment=20)._repr_html_()
    (tmp_path / "notebook.html").write_text(f'<meta charset="utf-8">{shown}', "utf-8")
    page = visit(tmp_path / "notebook.html", ready="iframe")
    frame = page.frames[1]
    frame.wait_for_selector("body[data-ready]")
    frame.click("nav >> text=Trust")
    assert len(cards(frame)) == 3
    assert page.evaluate("document.querySelector('iframe').contentDocument") is None
    assert page.evaluate("window.Plotly") is None
