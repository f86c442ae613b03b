"""In a browser: the pointer, the keyboard, and names that are long or hostile."""

import hashlib

import pandas as pd
import pytest

import beam_correl
from tests.reference import planted, read_tables
from tests.report.support import HOSTILE, eventful, long_rows

pytestmark = pytest.mark.browser


def test_the_pointer_picks_what_is_under_it_and_nothing_moves(page, folders):
    folder = folders("eventful", eventful)
    clusters = read_tables(folder)["clusters"]
    page.open(folder / "report.html")
    page.scroll_to("#bands")
    top = page.box("#bands")["top"]
    colour_at = """(([x, y]) => [...bands.querySelectorAll(".js-fill")].find(
      (path) => path.isPointInFill(new DOMPoint(x, y).matrixTransform(path.getScreenCTM().inverse())),
    ).style.fill)(arguments[0])"""
    # Near the bands' edges, where another band's middle is nearer than their own.
    for end, height in ("01:59", 11.5), ("03:19", 0.5), ("04:39", 13), ("09:59", 5.5), ("16:39", 7):
        time = pd.Timestamp(f"2024-01-01 {end}")
        pixel = page.pixel_of("#bands", time.isoformat(), height)
        page.point(*pixel, clicks=1)
        assert page.text("#window-name").endswith(end) and f"Window to 2024-01-01 {end}" in page.text("#tip")
        assert page.value("tip.querySelector('.badge').style.background") == page.value(colour_at, pixel)
        size = clusters.set_index(["window_end", "cluster"])["size"][time, int(page.text("#tip .badge"))]
        assert f"{size} streams" in page.text("#tip")
        assert abs(page.box("#bands")["top"] - top) < 3

    page.click("#latest")
    places = [page.box(f"#{name}") for name in ("earlier", "later", "bar")]
    page.click("#earlier", times=3)
    assert page.text("#window-name") == "2024-01-01 17:20 to 19:19"
    assert [page.box(f"#{name}") for name in ("earlier", "later", "bar")] == places
    assert abs(page.box("#bands")["top"] - top) < 3


def test_the_focus_follows_and_lists_stay_open(page, folders):
    page.open(folders("large", lambda: planted([30, 20], 300)) / "report.html")
    for section in "changes", "groups", "history", "structure", "trust", "stream":
        page.click(f"nav [href='#{section}']")
        assert page.has_focus(f"#{section} *") and page.is_in_view(f"#{section} h2")
    assert page.has_focus("#search")

    page.click(".card .more")
    assert page.has_focus(f".card .chip:nth-child({11 if page.width > 700 else 7})")
    page.click("#earlier")
    page.click("#later")
    page.press("ENTER")
    assert page.has_focus("#later[aria-disabled=true]") and len(page.all(".card:first-child .chip")) == 30

    page.click(".card .chip")
    assert page.has_focus("#stream-name") and page.is_in_view("#stream-name")
    page.click("#nearest .rows .row:nth-child(3) [name^=compare]")
    assert page.has_focus("#nearest .rows .row:nth-child(3) [name^=compare]")
    assert page.address()["with"] == page.text("#nearest .rows .row:nth-child(3) button")


def test_long_names_are_found_and_fit_the_screen(page, folders):
    def name(i):
        digest = hashlib.sha256(str(i).encode()).hexdigest()
        labels = f'id="/kubepods/burstable/{digest * (1 + i % 4)}",pod="api-{i}",zone="{"z" * 110}{i % 2}"'
        return f'container_cpu_usage_seconds{{cluster="production",{labels}}}'

    names = [name(i) for i in range(36)]
    page.open(folders("long names", lambda: planted([12] * 3, 200).set_axis(names, axis=1)) / "report.html")
    assert max(map(len, names)) > 450
    for text in names[7], names[7][200:260], "API-7 cpu":
        page.fill("#search", text)
        assert page.text("#stream-name") == names[7]
    chips = page.texts(".card .chip")
    assert all("api-" in chip for chip in chips) and len(set(chips)) == len(chips)
    assert page.value("document.documentElement.scrollHeight") < (6_500 if page.width > 700 else 10_000)
    assert page.value("document.documentElement.scrollWidth") <= page.width
    page.scroll_to("#heatmap")
    page.point(*page.pixel_of("#heatmap", 30, 18))
    number, tip = page.box("#tip b"), page.box("#tip")
    assert (
        0 <= tip["left"] <= number["left"] < tip["right"] <= page.width
        and 0 <= tip["top"] < tip["bottom"] <= 800
    )


def test_names_stay_text(page, tmp_path):
    frame = planted([3, 3], 200).set_axis([*HOSTILE, *(name + "!" for name in HOSTILE)], axis=1)
    frame.iloc[150:, 0] = 1
    rows = long_rows({HOSTILE[0]: frame, HOSTILE[1]: frame.iloc[:, 1:]}).reset_index()
    result = beam_correl.cluster(rows, horizon=120, k=2, group_column="site")
    result.save_report(tmp_path / "page.html", stream_labels=dict.fromkeys(HOSTILE, HOSTILE[1]))
    page.open(tmp_path / "page.html")
    assert frozenset(HOSTILE) in page.cards() and f"{HOSTILE[1]}, 3 of 3" in page.text("#cards")
    page.fill("#search", HOSTILE[2])
    assert page.text("#stream-name").startswith(HOSTILE[2])
    page.scroll_to("#heatmap")
    page.point(*page.pixel_of("#heatmap", 0, 1))
    assert {text.rstrip("!") for text in page.texts("#tip p")} <= set(HOSTILE) and page.texts("#tip p")
    page.select("#group", HOSTILE[1])
    assert frozenset(HOSTILE[1:]) in page.cards()
    assert page.value("window.hacked") is None and not page.all("img, main a")
    assert page.value("document.documentElement.scrollWidth") <= page.width
