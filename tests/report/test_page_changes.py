"""In a browser: the changes and alerts at the top of the page, a stream's history, the address, and saving."""

import io

import pandas as pd
import pytest

import beam_correl
from tests.reference import planted, read_tables
from tests.report.support import eventful, long_rows, splitting

pytestmark = pytest.mark.browser


def minute(time):
    return f"{time:%Y-%m-%d %H:%M}"


def test_the_page_opens_with_the_changes_and_each_leads_to_its_window(page, folders):
    folder = folders("eventful", eventful)
    result = beam_correl.open_results(folder)
    changes, latest = result.changes().sort_values("score", ascending=False), result.latest
    page.open(folder / "report.html")
    assert page.is_in_view("#now")
    assert page.cards() == {frozenset(rows.stream) for _, rows in latest.groupby("cluster")}
    alerts = {line.split()[1]: line.split()[2] for line in page.texts("#now .alerts")}
    assert alerts == {"detached": "c0_05", "stuck": "c2_00", "silent": "c2_01"}
    assert alerts == dict(latest.dropna(subset="alert")[["alert", "stream"]].to_numpy())
    assert page.texts("#change-list time")[:5] == list(map(minute, changes.onset[:5]))
    assert f"changes up to {minute(result.windows.window_end.max())}. " in page.text("#changes-help")

    page.select("#kind", "split")
    (split,) = result.events.query("kind == 'split'").itertuples()
    clusters = result.clusters[result.clusters.as_of == split.as_of].set_index("cluster")
    assert len(page.all("#change-list .line")) == 1
    assert f"as cluster {split.cluster} (around {clusters.medoid[split.cluster]})" in page.text(
        "#change-list .event"
    )
    page.click("#change-list .event")
    assert page.text("#window-name").endswith(f"{split.window_end:%H:%M}")
    assert page.has_focus(f"[data-cluster='{split.cluster}']") and page.is_in_view(".card:focus")

    page.select("#kind", "")
    page.fill("#involving", "c1_00")
    assert (
        len(page.all("#change-list .line"))
        == sum("c1_00" in streams for streams in changes.streams)
        < len(changes)
    )
    page.select("#kind", "detached")
    page.scroll_to("#scores")
    (outage,) = changes[changes.streams.map(list).map(["c1_00"].__eq__)].itertuples()
    page.point(*page.pixel_of("#scores", outage.onset.isoformat(), outage.score), clicks=1)
    assert f"At {minute(outage.window_end)} it is detached" in page.text("#stream-now")
    assert page.text("#stream-name") == "c1_00" and page.is_in_view("#stream-name")


def test_a_streams_history_has_what_carried_it_and_who_came_and_went(page, folders):
    def regrouping():
        """Besides the split, four newcomers join c2, which raises no event of a cluster."""
        frame = planted([6, 6, 10], 1000, loading=0.9)
        frame.update(splitting(1000))
        frame.iloc[:600, 18:] = float("nan")
        return frame

    folder = folders("regrouping", regrouping)
    tables = read_tables(folder)
    (split,) = tables["events"].query("kind == 'split'").itertuples()
    rows = tables["assignments"][tables["assignments"].as_of == split.as_of]
    left, stayed = (
        sorted(rows.stream[rows.cluster == one]) for one in (split.cluster, split.previous_cluster)
    )
    page.open(folder / "report.html", f"#stream={left[0]}")
    assert f"It split from cluster {split.previous_cluster}" in page.text("#story")
    assert page.texts("#story .company .chip")[:3] == stayed[:3]
    page.fill("#search", stayed[0])
    assert (
        f"lost cluster {split.cluster}" in page.text("#story")
        and page.texts("#story .company .chip")[:3] == left[:3]
    )
    stays = (
        "document.getElementById('stream-chart').layout.shapes.filter(shape => shape.name == 'stay').length"
    )
    assert page.value(stays) == 2
    page.fill("#search", "c2_05")
    assert "Its company" in page.text("#story") and page.value(stays) == 2
    assert page.texts("#story .company .chip") == [f"c2_0{i}" for i in range(6, 10)]


def test_the_address_keeps_the_window_the_group_and_the_stream(page, folders):
    def sites():
        return long_rows(
            {
                "north": splitting(),
                "south & east": planted([3, 3], 500, start="2024-01-01 00:03").add_prefix("s#"),
            }
        )

    report = folders("sites", sites, "--group-column", "site") / "report.html"
    page.open(report, "#window=2024-01-01T06:40")
    page.click("#earlier")
    assert page.text("#window-name") == "2024-01-01 04:20 to 06:19"
    page.select("#group", "south & east")
    assert page.text("#window-name") == "2024-01-01 04:23 to 06:22"
    page.select("#group", "north")
    assert page.text("#window-name") == "2024-01-01 04:20 to 06:19"

    page.fill("#search", "S#C1_02")
    assert page.texts("#matches .chip") == ["s#c1_02 in south & east"]
    page.press("ENTER")
    wanted = {"group": "south & east", "window": "2024-01-01T06:19:00", "stream": "s#c1_02"}
    assert page.address() == wanted
    page.reload()
    assert page.text("#stream-name") == "s#c1_02" and page.text("#window-name") == "2024-01-01 04:23 to 06:22"
    page.driver.back()
    page.wait_for("body[data-ready] #stream-panel[hidden]")
    assert "of north" in page.text("#summary")
    page.open(report, "#group=west&window=soon&stream=%00&kind=odd")
    assert "provisional" in page.text("#window-name")


def test_charts_and_tables_are_saved_in_either_theme(page, folders):
    folder = folders("formulas", lambda: splitting().rename(columns={"c0_00": '=SUM(1,"2")'}))
    page.open(folder / "report.html", "#stream=c0_01")
    members = pd.read_csv(io.BytesIO(page.saved("#groups-saving button")), index_col="stream")
    latest = read_tables(folder)["latest"].set_index("stream").rename({'=SUM(1,"2")': '\'=SUM(1,"2")'})
    assert members.cluster.to_dict() == latest.cluster.to_dict() and set(members["transform"]) == {"none"}
    assert (members.correlation - latest.correlation).abs().max() < 0.0051
    changes = pd.read_csv(io.BytesIO(page.saved("#changes-saving [name=CSV]")))
    assert set(changes.change) == set(beam_correl.open_results(folder).changes().change)

    light = page.saved("#structure-saving [name=PNG]")
    page.click("#theme")
    assert page.value("getComputedStyle(document.body).backgroundColor") == "rgb(18, 23, 29)"
    assert page.value("bands.layout.font.color") == "#9ba8b7" and page.address()["theme"] == "dark"
    dark = page.saved("#structure-saving [name=PNG]")
    assert light[:4] == dark[:4] == b"\x89PNG" and light != dark and len(dark) > 20_000
