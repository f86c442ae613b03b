"""What the page holds, against the tables and direct computations."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import beam_correl
from beam_correl.dataflow import legs
from beam_correl.model.results import STATUS_NAMES
from beam_correl.report import document, sketch, timeline
from tests.reference import planted, read_tables, with_gaps
from tests.report.support import run, splitting, unpack


def only_group(folder):
    (group,) = unpack(folder / "report.html")["groups"]
    return group


def assert_shows_the_tables(group, tables):
    rows = pd.concat([tables["assignments"], tables["latest"]]).drop_duplicates(["as_of", "stream"])
    members = {name: m.reshape(len(group["choices"]), -1) for name, m in group["members"].items()}
    clusters = pd.DataFrame(group["clusters"])
    for choice, window in enumerate(group["choices"]):
        whole = rows[rows.window_end == pd.Timestamp(group["windows"]["end"][window])]
        expected = whole.set_index("stream").reindex(group["names"])
        assert members["cluster"][choice].tolist() == expected.cluster.fillna(-1).tolist()
        statuses = [(*STATUS_NAMES, "absent")[code] for code in members["status"][choice]]
        assert statuses == expected.status.fillna("absent").tolist()
        np.testing.assert_allclose(
            members["strength"][choice] / 100, expected.strength.fillna(-1.28), atol=0.0051
        )
        shown = clusters[clusters.window == window]
        assert dict(zip(shown.id, shown["size"], strict=True)) == whole.cluster.value_counts().to_dict()
        assert {group["names"][i] for i in shown.medoid} == set(whole.medoid.dropna())


@pytest.mark.parametrize("ticks", [600, 610])
def test_the_page_holds_the_tables(command, tmp_path, ticks):
    frame = with_gaps(splitting(ticks), 0.05).assign(flat=1.0, early=lambda f: f.c2_00.iloc[:200])
    run(command, frame, tmp_path / "out")
    group, tables = only_group(tmp_path / "out"), read_tables(tmp_path / "out")
    assert group["isProvisional"] == (ticks == 610)
    assert len(group["choices"]) == len(tables["windows"]) + group["isProvisional"]
    assert_shows_the_tables(group, tables)
    events = group["events"]
    assert sorted(events["kinds"][kind] for kind in events["kind"]) == sorted(tables["events"].kind)
    assert "split" in events["kinds"]


@pytest.mark.parametrize("sizes", [[3, 3], [100, 50, 30]], ids=["dense", "factor"])
@pytest.mark.parametrize("transform", ["none", "diff", "auto"])
def test_curves_and_correlations_are_the_streams_own(command, tmp_path, sizes, transform):
    frame = planted(sizes, 400) * 50 + 1e6
    if transform == "auto":  # walks on both sides of zero are differenced
        frame = (frame - 1e6).cumsum() - (frame - 1e6).cumsum()[:100].mean()
    run(command, frame, tmp_path / "out", "--transform", transform, horizon=192, segment=32)
    group, series = only_group(tmp_path / "out"), frame if transform == "none" else frame.diff()
    assert len(group["sketches"]) > 5
    for window, one in zip(group["choices"], group["sketches"], strict=True):
        names = [group["names"][stream] for stream in one["streams"]]
        assert {name[:2] for name in names} == {f"c{i}" for i in range(len(sizes))} and len(names) <= 120
        values = series.loc[group["windows"]["start"][window] : group["windows"]["end"][window], names]
        below = values.corr().to_numpy()[np.tril_indices(len(names), -1)]
        np.testing.assert_allclose(one["correlations"] / 100, below, atol=0.011)
        ends = pd.to_datetime(one["positions"], unit="ms")
        assert len(ends) > 80
        runs = ends.searchsorted(values.index)
        points = values.groupby(runs).mean()
        if transform != "none":
            points = (values - values.mean()).groupby(runs).sum().cumsum()
        expected = ((points - points.mean()) / points.std(ddof=0)).to_numpy().T
        np.testing.assert_allclose(one["curves"].reshape(len(names), -1) / 25, expected, atol=0.021)


def test_legs_and_resuming_give_the_same_page(command, tmp_path, monkeypatch):
    monkeypatch.setattr(sketch, "_MOST_SKETCHES", 10)
    monkeypatch.setattr(sketch, "_SKETCHES_PER_PART", 3)
    frame = splitting()
    run(command, frame, tmp_path / "whole")
    assert 5 <= len(only_group(tmp_path / "whole")["sketches"]) <= 11
    monkeypatch.setattr(legs, "LEG_BYTES", 1)
    for start, stop in (0, 130), (130, 333), (333, 610):
        run(command, frame.iloc[start:stop], tmp_path / "pieces", "--resume")
    assert (tmp_path / "pieces/report.html").read_bytes() == (tmp_path / "whole/report.html").read_bytes()


def test_a_result_in_memory_gives_the_commands_page(command, tmp_path):
    run(command, splitting(), tmp_path / "out")
    beam_correl.cluster(splitting(), horizon=120, segment=20).save_report(tmp_path / "saved.html")
    assert (tmp_path / "saved.html").read_bytes() == (tmp_path / "out/report.html").read_bytes()


def test_what_is_thinned_is_still_right(command, tmp_path, monkeypatch):
    for name, most in {"_MEMBERSHIPS": 100, "_MOST_POINTS": 10, "_EVENTS": 1}.items():
        monkeypatch.setattr(timeline, name, most)
    frame = splitting()
    frame.iloc[500:, -1] = 0
    run(command, frame, tmp_path / "out")
    group, tables = only_group(tmp_path / "out"), read_tables(tmp_path / "out")
    assert len(group["choices"]) <= 7 and len(group["windows"]["end"]) < 20
    assert group["totals"] == {"streams": 18, "windows": 25, "events": len(tables["events"])}
    assert len(tables["events"]) > 1 and group["events"]["kinds"] == ["split"]
    assert_shows_the_tables(group, tables)


def test_names_that_do_not_compress_are_thinned_to_fit(command, tmp_path, monkeypatch):
    frame, rng = planted([1500, 1500], 60), np.random.default_rng(0)
    frame.columns = [rng.bytes(100).hex() for _ in frame.columns]
    run(command, frame, tmp_path / "out", horizon=40)
    limit = (tmp_path / "out/report.html").stat().st_size - 200_000
    monkeypatch.setattr(document, "MOST_BYTES", limit)
    command("report", tmp_path / "out")
    group = only_group(tmp_path / "out")
    assert (tmp_path / "out/report.html").stat().st_size <= limit
    assert len(group["names"]) < group["totals"]["streams"] == 3000
    assert_shows_the_tables(group, read_tables(tmp_path / "out"))


def test_each_group_has_its_own_history(command, tmp_path):
    frames = {"north": planted([4, 4], 200), "south": planted([3, 3, 3], 170, seed=1)}
    rows = pd.concat(frames, names=["site"]).rename_axis(columns="stream").stack().rename("value")
    run(command, rows, tmp_path / "out", "--group-column", "site")
    groups, tables = unpack(tmp_path / "out/report.html")["groups"], read_tables(tmp_path / "out")
    assert [group["name"] for group in groups] == ["north", "south"]
    for group in groups:
        assert_shows_the_tables(group, {name: t[t.group == group["name"]] for name, t in tables.items()})
    command("report", tmp_path / "out", "--group", "south")
    assert only_group(tmp_path / "out")["name"] == "south"
    assert "no group 'west'" in command("report", tmp_path / "out", "--group", "west", status=2)


@pytest.mark.parametrize("layout", ["stream,label\n{}", "{}", "\ufeffStream;Label\n{}"])
def test_agreement_is_the_adjusted_rand_index(command, tmp_path, layout):
    frame = splitting()
    labels = {name: name[:2] for name in frame.columns[1:]} | {"c2_00": "c0"}
    lines = "\n".join(f"{name}{';' if ';' in layout else ','}{label}" for name, label in labels.items())
    (tmp_path / "labels.csv").write_text(layout.format(lines), "utf-8")
    run(command, frame, tmp_path / "out", "--no-report")
    command("report", tmp_path / "out", "--stream-labels", tmp_path / "labels.csv")
    rows = read_tables(tmp_path / "out")["assignments"].query("stream != 'c0_00'")
    expected = [
        adjusted_rand_score(some.stream.map(labels), some.cluster) for _, some in rows.groupby("as_of")
    ]
    np.testing.assert_allclose(only_group(tmp_path / "out")["labels"]["agreement"][:-1], expected)
    assert len(set(np.round(expected, 3))) > 1


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "holds no labels"), ("x,a\n", "None of the 1 labelled"), ("c0_00,a\nc0_00,b\n", "row 2")],
)
def test_bad_labels_are_refused(command, tmp_path, text, message):
    run(command, planted([3, 3], 130), tmp_path / "out")
    (tmp_path / "labels.csv").write_text(text)
    assert message in command(
        "report", tmp_path / "out", "--stream-labels", tmp_path / "labels.csv", status=2
    )
