"""`transform="auto"` changes what needs it, leaves the rest alone, and does not depend on how data is cut."""

from itertools import pairwise

import apache_beam as beam
import numpy as np
import pandas as pd
import pytest

import beam_correl
from beam_correl.core import Block, Clock, IndexOptions, Options, concatenate
from beam_correl.ondemand.segmenter import IndexSegmenter
from beam_correl.store import codec, format1
from beam_correl.ticks.segmenter import Segmenter
from tests.formats import jobs
from tests.reference import (
    assert_correlations,
    assert_same_tables,
    groups_of,
    planted,
    planted_groups,
    read_tables,
    with_gaps,
)
from tests.ticks import support
from tests.ticks.support import chosen

NOISE = planted([5, 5, 5], 400)


def glitched(frame):
    frame = frame.copy()
    frame.iloc[[40, 90, 91]] = 9999
    return frame


KINDS = {
    "prices": (support.prices(), "log-return"),
    "prices with gaps": (with_gaps(support.prices(), 0.2), "log-return"),
    "prices with a glitch": (glitched(support.prices()), "log-return"),
    "walks about zero": (NOISE.cumsum() - NOISE.cumsum()[:200].mean(), "diff"),
    "counters": ((10 + NOISE).cumsum(), "rate"),
    "returns": (NOISE / 100, "none"),
    "gauges": (50 + NOISE.ewm(alpha=0.2).mean(), "none"),
    "temperatures": (NOISE.add(15 + 4 * np.sin(np.arange(400) / 58), axis=0), "none"),
    "hourly temperatures": (
        (0.5 * NOISE.cumsum()).add(20 + 5 * np.sin(np.arange(400) * np.pi / 12), axis=0),
        "none",
    ),
    "heavy tails": (np.exp(1.5 * NOISE), "none"),
    "rare counts": ((NOISE > 2).astype(float), "none"),
    "gappy noise": (with_gaps(NOISE, 0.4), "none"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_stream_gets_its_transform(kind):
    frame, expected = KINDS[kind]
    result = beam_correl.cluster(frame, horizon=240)
    assert chosen(result) == dict.fromkeys(frame, expected)
    assert_correlations(result.assignments, support.prepared(frame, result.transforms))
    assert any(note.startswith("Correlated") for note in result.notes) == (expected != "none")


@pytest.mark.parametrize("seed", range(3))
def test_clusters_are_found_in_a_mix_of_counters_and_gauges(seed):
    frame = support.metrics(seed=seed)
    result = beam_correl.cluster(frame, horizon=240)
    assert list(chosen(result).values()) == ["rate", "none"] * 9
    assert groups_of(result.latest) == planted_groups(frame)
    assert_correlations(result.assignments, support.prepared(frame, result.transforms))


def test_independent_counters_beside_a_gauge_are_no_cluster():
    frame = 10 + planted([], 400, noise_streams=21)
    frame.iloc[:, 1:] = frame.iloc[:, 1:].cumsum()
    assert (beam_correl.cluster(frame, horizon=240).assignments.status == "ok").mean() <= 0.03


def test_clusters_are_found_when_half_the_prices_stop_at_weekends():
    frame = support.prices([8, 8, 8], 500, freq="D")
    frame.iloc[frame.index.day_of_week >= 5, ::2] = np.nan
    assert groups_of(beam_correl.cluster(frame, horizon=252).latest) == planted_groups(frame)


def test_a_monthly_index_that_only_rises_is_no_counter():
    frame = support.prices(ticks=150, freq="MS").assign(
        index_00=100 * 1.003 ** np.arange(150) + np.arange(150)
    )
    assert set(chosen(beam_correl.cluster(frame, horizon=120)).values()) == {"log-return"}


def test_a_counter_that_has_not_moved_yet_is_known_by_its_name():
    frame = NOISE.assign(**{'errors_total{job="a"}': np.maximum(0, np.arange(400) - 300) ** 2, "limit": 5})
    choices = chosen(beam_correl.cluster(frame, horizon=240))
    assert (choices['errors_total{job="a"}'], choices["limit"]) == ("rate", "none")


def with_latecomers(frame, first=283):
    frame = frame.copy()
    frame.iloc[:first, 2:4] = np.nan
    return frame


@pytest.mark.parametrize("first", [280, 283, 298, 299])
def test_a_stream_that_appears_later_gets_its_own_choice(first):
    frame = with_latecomers(support.metrics(600), first)
    result = beam_correl.cluster(frame, horizon=240)
    assert list(chosen(result).values()) == ["rate", "none"] * 9
    for _, window in result.assignments.dropna(subset="cluster").groupby("as_of"):
        assert groups_of(window) == planted_groups(window.stream)


@pytest.mark.parametrize("frame", [NOISE, support.prices()])
def test_a_later_stream_of_the_groups_kind_loses_no_value(frame):
    frame = with_latecomers(frame, 239)
    result = beam_correl.cluster(frame, horizon=120)
    assert len(set(chosen(result).values())) == 1
    assert_correlations(result.assignments, support.prepared(frame, result.transforms))


def test_patterns_set_some_streams_and_the_first_that_matches_counts(command, tmp_path):
    frame = support.metrics().rename(columns={"c2_05": 'load{host="a"}'})
    frame.to_parquet(tmp_path / "in.parquet")
    rules = ["c0_00=none", "c0_*=diff", 'load{host="a"}=log-return']
    flags = [word for rule in rules for word in ("--transform-for", rule)]
    printed = command(
        "cluster", tmp_path / "in.parquet", "--horizon", 240, "--output", tmp_path / "out", *flags
    )
    assert "rates for 6 streams" in " ".join(printed.split())
    table = pd.read_parquet(tmp_path / "out" / "transforms")
    assert list(table["transform"]) == ["none", *["diff"] * 5, *["rate", "none"] * 5, "rate", "log-return"]
    assert_correlations(read_tables(tmp_path / "out")["assignments"], support.prepared(frame, table))
    with pytest.raises(beam_correl.InputError, match="transform_for"):
        beam_correl.cluster(frame, horizon=240, transform_for={"c0*": "log"})


def awkward():
    """Counters, gauges, gaps, latecomers, and a counter whose samples repeat."""
    frame = support.metrics(700)
    frame.iloc[np.arange(700) % 4 > 0, 4] = np.nan
    frame["c0_04"] = frame["c0_04"].ffill()
    frame.iloc[:, 6:] = with_gaps(frame.iloc[:, 6:], 0.1)
    return with_latecomers(frame, 419)


@pytest.mark.parametrize("extra", [{}, {"season": "30min", "clip": 4}])
@pytest.mark.parametrize(
    ("cutter", "declared", "lengths"),
    [
        (Segmenter, Options, {"horizon": 120}),
        (Segmenter, Options, {"horizon": "2h"}),
        (IndexSegmenter, IndexOptions, {"max_horizon": 1024}),
        (IndexSegmenter, IndexOptions, {"max_horizon": "1d"}),
    ],
)
def test_the_series_are_the_same_however_the_ticks_are_cut(cutter, declared, lengths, extra):
    frame, options = awkward(), declared(**lengths, **extra)

    def series(edges):
        state, blocks = None, []
        for start, stop in pairwise(edges):
            part = frame[start:stop].dropna(axis=1, how="all")
            segmenter = cutter(options, state)
            block = Block(part.index.asi8, tuple(part), part.to_numpy().T, Clock.NAIVE)
            blocks += [segment.block for segment in (*segmenter.push(block), *segmenter.flush())]
            state = codec.decode(codec.encode(segmenter.snapshot()))
        return concatenate(blocks).values

    whole = series([0, 700])
    assert np.isfinite(whole[:, -1]).sum() > 10
    for step in (1, 37):
        np.testing.assert_array_equal(series([*range(0, 700, step), 700]), whole)


def test_every_entry_point_gives_the_same_tables(command, tmp_path):
    frame = awkward()
    frame.to_parquet(tmp_path / "in.parquet")
    command("cluster", tmp_path / "in.parquet", "--horizon", 120, "--output", tmp_path / "whole")
    expected = read_tables(tmp_path / "whole")
    for stop in (5, 70, 421, 700):
        frame[:stop].to_parquet(tmp_path / "part.parquet")
        options = ["--horizon", 120] if stop == 5 else []
        command("cluster", tmp_path / "part.parquet", *options, "--output", tmp_path / "runs", "--resume")
    with jobs.following("cluster", "-", "--horizon", 120, "--output", tmp_path / "live") as process:
        process.communicate(jobs.lines(jobs.messages(jobs.long_rows(frame))), timeout=120)
    with beam.Pipeline("FnApiRunner") as pipeline:
        rows = pipeline | beam.Create(list(jobs.long_rows(frame).dropna().itertuples(index=False, name=None)))
        _ = (
            rows
            | beam_correl.CorrelCluster(Options(horizon=120))
            | beam_correl.WriteTables(str(tmp_path / "beam"))
        )
    for folder in ("runs", "live", "beam"):
        assert_same_tables(read_tables(tmp_path / folder), expected)
    for folder in ("runs", "live"):
        pd.testing.assert_frame_equal(
            *(pd.read_parquet(tmp_path / one / "transforms") for one in (folder, "whole"))
        )


@pytest.mark.parametrize("ticks", [100, 700])
def test_an_index_chooses_too(ticks, tmp_path):
    frame = support.metrics(ticks)
    store = beam_correl.index(frame, tmp_path, max_horizon=1024)
    table, rows = pd.read_parquet(tmp_path / "transforms"), store.query(ticks).assignments
    assert list(table["transform"]) == ["rate", "none"] * 9
    assert groups_of(rows) == planted_groups(frame)
    assert_correlations(rows, support.prepared(frame, table))


def test_a_resumed_job_keeps_the_options_that_it_is_not_given(command, tmp_path):
    frame, words = (
        support.prices(),
        ["cluster", tmp_path / "in.parquet", "--output", tmp_path / "out", "--resume"],
    )
    frame[:200].to_parquet(tmp_path / "in.parquet")
    assert "--horizon is required" in command(*words, status=2)
    command(*words, "--horizon", 120, "--transform", "none", "--k", 2)
    frame.to_parquet(tmp_path / "in.parquet")
    assert "--transform was none" in command(*words, "--transform", "auto", status=2)
    assert "--season was not given" in command(*words, "--season", "1h", status=2)
    command(*words)
    tables = read_tables(tmp_path / "out")
    assert set(tables["windows"].k) == {2}
    assert_correlations(tables["assignments"], frame)
    beam_correl.index(frame[:200], tmp_path / "store", max_horizon=256, transform="none")
    assert_correlations(
        beam_correl.index(frame, tmp_path / "store", resume=True).query(100).assignments, frame
    )


def test_a_job_that_format_1_began_keeps_its_counters_as_they_are():
    counters = (10 + NOISE).cumsum()
    state = format1.build("core.series.segmenter:SegmenterState", [], {"previous": None, "sequence": 5})
    segments = list(Segmenter(Options(horizon=120), state).push(jobs.block(counters)))
    np.testing.assert_array_equal(concatenate([one.block for one in segments]).values, counters.to_numpy().T)
