"""What the page holds, against the tables and direct computations."""

import numpy as np
import pandas as pd
import pytest

import beam_correl
from beam_correl.dataflow import legs
from beam_correl.model.results import ALERT_NAMES, STATUS_NAMES
from beam_correl.report import document, events, sketch, strips, timeline
from tests.reference import planted, read_tables, with_gaps
from tests.report.support import crowded, eventful, long_rows, run, splitting, unpack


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
        assert [ALERT_NAMES[code] for code in members["alert"][choice]] == expected.alert.fillna(
            "none"
        ).tolist()
        for name in "strength", "correlation":
            np.testing.assert_allclose(members[name][choice] / 100, expected[name].fillna(-1.28), atol=0.0051)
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
    shown, news = group["events"], tables["events"][tables["events"].as_of > tables["windows"].as_of.min()]
    assert sorted(shown["kinds"][kind] for kind in shown["kind"]) == sorted(news.kind)
    assert "split" in shown["kinds"]


def test_the_changes_are_those_that_the_command_lists(command, tmp_path):
    run(command, eventful(), tmp_path / "out")
    group, expected = only_group(tmp_path / "out"), beam_correl.open_results(tmp_path / "out").changes()
    assert {"split", "detached", "stuck", "silent"} <= set(expected.kind)
    for change, row in zip(group["changes"], expected.itertuples(), strict=True):
        assert (change["words"], change["score"]) == (row.change, round(row.score, 2))
        assert [group["names"][stream] for stream in change["streams"]] == list(row.streams)
        assert pd.Timestamp(change["onset"]) == row.onset


@pytest.mark.parametrize("sizes", [[3, 3], [60, 30], [90, 90]], ids=["dense", "factor", "dense and many"])
def test_a_sketchs_correlations_are_over_the_ticks_that_both_streams_have(command, tmp_path, sizes):
    segment = 150 if sum(sizes) > 120 else 20
    frame = with_gaps(planted(sizes, 14 * segment), 0.1)
    frame.iloc[: 5 * segment, 1] = np.nan
    run(command, frame, tmp_path / "out", horizon=12 * segment, segment=segment)
    group = only_group(tmp_path / "out")
    for window, one in zip(group["choices"], group["sketches"], strict=True):
        assert len(one["streams"]) == sum(sizes)
        values = frame.loc[
            group["windows"]["start"][window] : group["windows"]["end"][window], group["names"]
        ]
        below = values.corr().to_numpy()[np.tril_indices(sum(sizes), -1)]
        np.testing.assert_allclose(one["correlations"] / 100, below, atol=0.0051)


@pytest.mark.parametrize("most", [1_200_000, 50_000])
def test_strips_hold_the_newest_values_unbroken(command, tmp_path, monkeypatch, most):
    monkeypatch.setattr(strips, "_MOST_KEPT", most)
    frame = crowded(410)
    run(command, frame, tmp_path / "out")
    group = only_group(tmp_path / "out")
    values, pieces = group["values"], []
    for strip in values["strips"]:
        bits = strip["high"].astype(np.uint32) << 24 | strip["low"].astype(np.uint32) << 16
        rows = strip["centres"][:, None] + bits.view(np.float32).reshape(len(strip["centres"]), -1)
        pieces.append(pd.DataFrame(rows.T, columns=[group["names"][stream] for stream in strip["streams"]]))
    kept = pd.concat(pieces).set_axis(pd.to_datetime(values["positions"], unit="ms"))[frame.columns]
    assert len(kept) == (410 if most > 50_000 else 250) and (kept.index == frame.index[-len(kept) :]).all()
    assert np.nanmax(np.abs(kept.corr() - frame[-len(kept) :].corr())) < 0.005
    is_covered = (
        pd.to_datetime(group["windows"]["start"], format="ISO8601")[group["choices"]] >= kept.index[0]
    )
    assert ((values["first"] >= 0) == is_covered).all() and is_covered[-1]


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


@pytest.mark.parametrize(
    "frame", [splitting(), crowded(610).drop(columns="c0_34")], ids=["sketches", "strips"]
)
def test_legs_and_resuming_give_the_same_page(command, tmp_path, monkeypatch, frame):
    monkeypatch.setattr(sketch, "_MOST_SKETCHES", 10)
    monkeypatch.setattr(sketch, "_SKETCHES_PER_PART", 3)
    monkeypatch.setattr(sketch, "_MOST_NOTABLE", 1)
    run(command, frame, tmp_path / "whole")
    assert 5 <= sum(map(bool, only_group(tmp_path / "whole")["sketches"])) <= 12
    monkeypatch.setattr(legs, "LEG_BYTES", 1)
    for start, stop in (0, 130), (130, 333), (333, 610):
        run(command, frame.iloc[start:stop], tmp_path / "pieces", "--resume")
    assert (tmp_path / "pieces/report.html").read_bytes() == (tmp_path / "whole/report.html").read_bytes()


def test_a_result_in_memory_gives_the_commands_page(command, tmp_path):
    run(command, splitting(), tmp_path / "out")
    beam_correl.cluster(splitting(), horizon=120, segment=20).save_report(tmp_path / "saved.html")
    assert (tmp_path / "saved.html").read_bytes() == (tmp_path / "out/report.html").read_bytes()


def test_what_is_thinned_is_still_right(command, tmp_path, monkeypatch):
    monkeypatch.setattr(timeline, "_MEMBERSHIPS", 100)
    monkeypatch.setattr(timeline, "_MOST_POINTS", 10)
    monkeypatch.setattr(events, "_EVENTS", 1)
    frame = splitting()
    frame.iloc[500:, -1] = 0
    run(command, frame, tmp_path / "out")
    group, tables = only_group(tmp_path / "out"), read_tables(tmp_path / "out")
    assert len(group["choices"]) <= 8 and len(group["windows"]["end"]) < 20
    assert group["totals"] == {"streams": 18, "windows": 25}
    assert group["eventCount"] > 1 and group["events"]["kinds"] == ["split"]
    assert group["openAlerts"]["kinds"] == ["stuck"]
    assert_shows_the_tables(group, tables)


def test_windows_with_events_are_not_thinned_away(command, tmp_path, monkeypatch):
    monkeypatch.setattr(timeline, "_MEMBERSHIPS", 60)
    monkeypatch.setattr(sketch, "_MOST_SKETCHES", 8)
    run(command, eventful(), tmp_path / "out")
    group, rows = only_group(tmp_path / "out"), read_tables(tmp_path / "out")["events"]
    ends = [pd.Timestamp(group["windows"]["end"][window]) for window in group["choices"]]
    sketched = {end for end, one in zip(ends, group["sketches"], strict=True) if one}
    important = set(rows.window_end[(rows.score > 2) & ~rows.kind.isin(["born", "recovered"])])
    assert len(important) > 3 and important <= sketched and len(ends) < 15


def test_names_that_do_not_compress_are_thinned_to_fit(command, tmp_path, monkeypatch):
    frame, rng = planted([1500, 1500], 60), np.random.default_rng(0)
    frame.columns = [rng.bytes(100).hex() for _ in frame.columns]
    run(command, frame, tmp_path / "out", horizon=40)
    limit = (tmp_path / "out/report.html").stat().st_size - 500_000
    monkeypatch.setattr(document, "MOST_BYTES", limit)
    command("report", tmp_path / "out")
    group = only_group(tmp_path / "out")
    assert (tmp_path / "out/report.html").stat().st_size <= limit
    assert len(group["names"]) < group["totals"]["streams"] == 3000
    assert_shows_the_tables(group, read_tables(tmp_path / "out"))


def test_each_group_has_its_own_history(command, tmp_path):
    frames = {"north": planted([4, 4], 200), "south": planted([3, 3, 3], 170, seed=1)}
    run(command, long_rows(frames), tmp_path / "out", "--group-column", "site")
    groups, tables = unpack(tmp_path / "out/report.html")["groups"], read_tables(tmp_path / "out")
    assert [group["name"] for group in groups] == ["north", "south"]
    for group in groups:
        assert_shows_the_tables(group, {name: t[t.group == group["name"]] for name, t in tables.items()})
    command("report", tmp_path / "out", "--group", "south")
    assert only_group(tmp_path / "out")["name"] == "south"
    assert "no group 'west'" in command("report", tmp_path / "out", "--group", "west", status=2)
