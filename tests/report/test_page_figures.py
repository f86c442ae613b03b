"""In a browser: the page's figures against direct computations, and its words."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import to_tree

import beam_correl
from beam_correl.report import timeline
from beam_correl.store.output import OutputFolder
from beam_correl.ticks.sequencer import Rejected
from tests.reference import pearson, planted, read_tables
from tests.report.support import HOSTILE, crowded, run, splitting

pytestmark = pytest.mark.browser
on_a_desktop = pytest.mark.parametrize("page", [1280], indirect=True)  # for what no width affects


def saved_table(page, button):
    return pd.read_csv(io.BytesIO(page.saved(f"{button} [name=CSV]")))


def test_any_stream_has_its_true_correlations_and_its_pair_is_in_the_heat_map(page, folders):
    folder, values = folders("crowded", crowded, "--half-life", "60"), crowded()[60:180]
    weights = 0.5 ** (np.arange(120)[::-1] / 60)
    page.open(folder / "report.html", "#window=2024-01-01T02:59:00")
    for stream in "c0_33", "c1_49":
        page.fill("#search", stream)
        nearest = saved_table(page, "#nearest-saving")
        expected = [pearson(values[stream], values[other], weights) for other in nearest.neighbour]
        np.testing.assert_allclose(nearest.correlation, expected, atol=0.0075)
        assert len(nearest) == 149 and nearest.correlation.is_monotonic_decreasing
        assert page.texts("#nearest .rows .row > :first-child") == list(nearest.neighbour[:8])

    page.fill("#search", "c0_33")
    page.fill("#partner", "c0_34")
    true = pearson(values.c0_33, values.c0_34, weights)
    assert abs(float(page.text("#pair b:nth-of-type(3)")) - true) < 0.0075 and true > 0.3
    rows = page.value("[...heatmap.querySelectorAll('.ytick text')].map(node => node.textContent)")
    assert len(rows) == page.value("heatmap.data[0].z.length") and {"c0_33", "c0_34"} <= set(rows)
    assert (
        page.value("heatmap.layout.shapes.find(shape => shape.name == 'stream').y0")
        == rows.index("c0_33") - 0.5
    )
    page.scroll_to("#heatmap")
    page.point(*page.pixel_of("#heatmap", 20, 11), clicks=1)
    assert (page.address()["stream"], page.address()["with"]) == (rows[11], rows[20])
    assert page.texts("#tip p") == [rows[11], rows[20]]


@on_a_desktop
def test_the_tree_is_the_results_own(page, tmp_path):
    loadings = np.linspace(0, 1.5, 12)
    frame = (
        planted([4, 4, 4], 200, loading=0.95) + planted([0], 200, 1, noise_streams=12).to_numpy() * loadings
    )
    frame.iloc[:, :8] += planted([8], 200, seed=2, loading=1).to_numpy()
    result = beam_correl.cluster(frame, horizon=200, k=3)
    result.save_report(tmp_path / "page.html")
    page.open(tmp_path / "page.html")
    rows = list(saved_table(page, "#structure-saving").stream)
    names, tree = result.correlations().index, result.linkage()
    for node in to_tree(tree, rd=True)[1]:
        places = [rows.index(names[leaf]) for leaf in node.pre_order()]
        assert max(places) - min(places) == len(places) - 1
    within = "heatmap.data.slice(1).filter(trace => trace.line.color != '#a9b3bf')"
    heights = page.value(f"{within}.flatMap(trace => trace.x.filter((_, i) => i % 5 == 1))")
    np.testing.assert_allclose(sorted(heights), tree[:9, 2], atol=0.0051)


@on_a_desktop
@pytest.mark.parametrize("size", [5, 70], ids=["sketch", "strips"])
def test_the_page_says_who_leads(page, folders, size):
    def delayed():
        frame = planted([size, size], 410, loading=0.9)
        return frame.assign(c0_00=frame.c0_00.shift(-3), c0_01=frame.c0_01.shift(2))[5:-5]

    folder = folders(f"delayed {size}", delayed, "--max-lag", "5", horizon=200)
    latest, values = read_tables(folder)["latest"].set_index("stream"), delayed()[-200:]
    page.open(folder / "report.html", f"#stream=c0_00&with={latest.medoid.c0_00}")
    assert any(text.startswith("c0_00 leads, 5 ticks ahead") for text in page.texts(".leader"))
    assert f"leads the medoid by {-latest.lag.c0_00} tick" in page.text("#stream-now")
    assert f"correlate at {latest.correlation.c0_00:.2f}" in page.text("#pair")
    page.fill("#partner", "c0_01")
    assert "The first leads the second by 5 ticks" in page.text("#pair")
    true = values.c0_01.corr(values.c0_00.shift(5))
    assert abs(float(page.text("#pair b:nth-of-type(3)")) - true) < 0.011 and true > 0.7


@on_a_desktop
def test_labels_and_transforms_are_named(page, tmp_path):
    frame = splitting().assign(c2_00=lambda f: f.c2_00.cumsum())
    result = beam_correl.cluster(frame, horizon=120, segment=20, transform_for={"c2_00": "diff"})
    result.save_report(
        tmp_path / "page.html", stream_labels={name: f"Rack {name[1]}" for name in frame.columns[1:]}
    )
    page.open(tmp_path / "page.html", "#stream=c2_00&kind=split")
    assert "Its differences are what is correlated" in page.text("#stream-now")
    assert "17 of 18 streams have a label" in page.text("#summary")
    assert "Rack 0, 5 of 6" in page.text("#cards") and "(Rack 1)" in page.text("#change-list")


@on_a_desktop
def test_small_and_empty_results_are_called_what_they_are(page, tmp_path):
    for frame, horizon, words in [
        (planted([], 300, noise_streams=60), 120, "no streams move together"),
        (planted([6], 300, noise_streams=20), 240, "only 6 of 26 streams move together, in 1 cluster"),
        (planted([3], 120), "2h", "3 streams move together"),
        (planted([1], 140), 120, "no streams move together"),
        (planted([3], 140) * 0, 120, "every stream is constant"),
        (planted([3], 50), 120, "It has 50 ticks and lacks 70."),
    ]:
        beam_correl.cluster(frame, horizon=horizon).save_report(tmp_path / "page.html")
        page.open(tmp_path / "page.html", f"#stream={frame.columns[0]}")
        assert words in page.text("#summary")
        assert "NaN" not in page.text("body") and "undefined" not in page.text("body")


@on_a_desktop
def test_the_page_says_what_it_lacks_and_what_was_rejected(page, command, tmp_path, monkeypatch):
    run(command, splitting().reset_index(drop=True).rename_axis("tick"), tmp_path / "out", "--no-report")
    records = [Rejected(group=None, record=record, reason=f"malformed: {record}") for record in HOSTILE]
    OutputFolder(tmp_path / "out").write_rejected(records, grouped=False)
    shutil.rmtree(tmp_path / "out/_checkpoint")
    (tmp_path / "out/_report.bin").unlink()
    monkeypatch.setattr(timeline, "_MEMBERSHIPS", 100)
    command("report", tmp_path / "out")
    page.open(tmp_path / "out/report.html", "#stream=c0_00&window=400")
    assert len(page.cards()) == 3 and page.all("#heatmap[hidden]")
    assert "of 26 windows can be chosen" in page.text("#thinning")
    assert "no curves" in page.text("#thinning") and "Not known" in page.text("#options")
    assert "there may be nearer ones" in page.text("#nearest")
    assert page.texts("#rejected > table td") == ["malformed", "3"]
    page.click("#rejected summary")
    assert HOSTILE[1] in page.text("#rejected") and page.value("window.hacked") is None


@on_a_desktop
def test_a_folder_of_the_first_release_has_a_page(page, command, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "formats/v1/grouped", tmp_path / "out")
    command("report", tmp_path / "out")
    latest = read_tables(tmp_path / "out")["latest"].sort_values("group")
    page.open(tmp_path / "out/report.html", f"#stream={latest.stream.iloc[0]}")
    own = latest[latest.group == latest.group.iloc[0]]
    assert page.cards() == {frozenset(rows.stream) for _, rows in own.groupby("cluster")}
    assert "do not record" in page.text("#now") and "count a gap as the stream's mean" in page.text(
        "#thinning"
    )
    assert page.all("#heatmap .ytick") and "NaN" not in page.text("body")


@on_a_desktop
def test_a_result_shows_itself_in_an_isolated_frame(page, tmp_path):
    shown = beam_correl.cluster(splitting(), horizon=120, segment=20)._repr_html_()
    (tmp_path / "notebook.html").write_text(f'<meta charset="utf-8">{shown}', "utf-8")
    page.open(tmp_path / "notebook.html", ready="iframe")
    assert page.value("document.querySelector('iframe').contentDocument") is None
    assert page.value("window.Plotly") is None
    page.driver.switch_to.frame(0)
    page.wait_for("body[data-ready]")
    page.value("document.querySelector('#change-list .event').click()")
    assert "What were the clusters" in page.text("#groups-title")
