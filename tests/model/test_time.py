"""Lengths, segments, silences and resampling."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from beam_correl import Block, Clock, InputError, Options, cluster
from beam_correl.core.block import concatenate
from beam_correl.ticks.resample import Resampler
from tests.reference import assert_correlations, planted, with_gaps

MINUTE = 60 * 10**9


@pytest.mark.parametrize(
    ("horizon", "segment"),
    [
        (252, "21"),
        (100, "10"),
        (7, "1"),
        ("12h", "1h"),
        ("30d", "2d"),
        ("1d", "2h"),
        (timedelta(hours=1), "5min"),
    ],
)
def test_the_default_segment_is_the_divisor_nearest_a_twelfth(horizon, segment):
    assert str(Options(horizon=horizon).segment) == segment


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": "5m"}, "not a length"),
        ({"horizon": 0}, "positive"),
        ({"horizon": 100, "segment": 30}, "multiple"),
        ({"horizon": "1d", "segment": 10}, "both be ticks or both durations"),
        ({"horizon": "400d", "segment": "1s"}, "limit is 10,000"),
        ({"horizon": "1h", "resample": "7min"}, "multiple of `resample`"),
        ({"horizon": 60, "k": 3, "initial_k": 2}, "not both"),
        ({"horizon": 60, "min_k": 3, "max_k": 2}, "above `max_k`"),
        ({"horizon": 60, "attenuation": float("nan")}, "`attenuation`"),
        ({"horizon": 60, "transform": "log"}, "one of"),
        ({"horizon": 60, "fill": 2}, "need `resample`"),
        ({}, "`horizon` is required"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        cluster(planted([2], 10), **options)


def test_a_duration_needs_real_times():
    with pytest.raises(InputError, match="plain numbers"):
        cluster(planted([2], 100).reset_index(drop=True), horizon="1h")


def test_a_time_without_any_value_is_no_tick():
    frame = planted([3], 70)
    frame.iloc[10:20] = np.nan
    windows = cluster(frame, horizon=30, segment=30).windows
    assert windows.window_end.tolist() == [frame.index[39], frame.index[69]]


def test_durations_align_to_the_epoch_and_wait_for_a_later_tick():
    frame = planted([3], 160, start="2024-01-01 00:20")
    result = cluster(frame, horizon="1h", segment="30min")
    assert result.windows.as_of.dt.strftime("%H:%M").tolist() == ["01:00", "01:30", "02:00", "02:30"]
    assert result.windows.ticks.tolist() == [40, 60, 60, 60]
    assert result.latest.window_end.eq(frame.index[-1]).all()


def test_windows_drain_through_a_silence_and_empty_ones_write_nothing():
    frame = pd.concat([planted([3], 180), planted([3], 61, start="2200-01-01")])
    result = cluster(frame, horizon="3h", segment="1h")
    assert result.windows.ticks.tolist() == [180, 120, 60, 60]
    assert result.windows.as_of.is_unique
    assert_correlations(result.assignments.drop_duplicates(["window_start", "stream"]), frame)


def test_a_stream_is_sparse_as_it_comes_and_goes():
    frame = planted([4], 120)
    frame.iloc[:40, 0] = frame.iloc[80:, 0] = np.nan
    rows = cluster(frame, horizon=30, segment=10).assignments
    assert rows.status[rows.stream == "c0_00"].tolist() == ["sparse", "ok", "ok", "ok", "ok", "sparse"]


def test_results_never_use_later_data():
    frame = with_gaps(planted([5, 5], 300), 0.1)
    whole, part = (
        cluster(some, horizon=60, clip=2, transform="diff").assignments for some in (frame, frame[:203])
    )
    pd.testing.assert_frame_equal(whole[: len(part)], part, check_exact=True)


def test_latest_counts_the_incomplete_segment():
    frame = planted([4, 4], 130)
    result = cluster(frame, horizon=60, segment=20)
    assert (result.latest.window_start[0], result.latest.window_end[0]) == (frame.index[60], frame.index[-1])
    assert_correlations(result.latest, frame)


@pytest.mark.parametrize("fill", [0, 1, 4])
@pytest.mark.parametrize("aggregate", ["mean", "last", "sum"])
def test_resampling_matches_pandas_however_the_rows_are_cut(aggregate, fill):
    rng = np.random.default_rng(fill)
    frame = with_gaps(planted([4], 9000, freq="s"), 0.7).iloc[np.sort(rng.choice(9000, 300, replace=False))]
    buckets = frame.resample("1min")
    expected = buckets.sum(min_count=1) if aggregate == "sum" else buckets.agg(aggregate)
    expected = (expected.ffill(limit=fill) if fill else expected).dropna(how="all")

    rows = Block(frame.index.asi8, tuple(frame), frame.to_numpy().T, Clock.NAIVE).rows()
    resampler, cuts = Resampler(MINUTE, aggregate, fill), np.searchsorted(rows.times, rows.times[::23])
    pieces = [rows.ticks(slice(a, b)).compact() for a, b in zip(cuts, [*cuts[1:], None], strict=True)]
    found = concatenate([block for piece in pieces for block in resampler.push(piece)] + resampler.preview())
    expected = expected[expected.index.asi8 <= rows.times[-1]]
    np.testing.assert_array_equal(found.times, expected.index.asi8)
    np.testing.assert_allclose(found.values.T, expected, atol=1e-12)


def test_resampled_coverage_counts_buckets():
    frame = planted([3], 400).drop(pd.date_range("2024-01-01 02:00", periods=100, freq="min"))
    rows = cluster(frame, horizon="2h", segment="1h", resample="1min").assignments
    assert rows.groupby("as_of").status.first().tolist() == ["ok", "ok", "sparse", "ok", "ok"]


def test_a_segment_far_shorter_than_the_ticks_is_refused():
    with pytest.raises(InputError, match="longer `segment`"):
        cluster(planted([2], 500, freq="D"), horizon="1h", segment="1s")
