"""Kinds of input on which other correlation and clustering tools have gone wrong."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from beam_correl import Block, CcrCombineFn, InputError, Options, cluster
from tests.reference import groups_of, planted, planted_groups

GAP = np.nan


def last_window(columns, horizon=None, **options):
    frame = pd.DataFrame(columns, dtype=float)
    return cluster(frame, horizon=horizon or len(frame), segment=1, **options).latest.set_index("stream")


def correlation(columns, **options):
    rows = last_window(columns, k=1, **options)
    return rows.correlation[rows.medoid != rows.index].item()


@pytest.mark.parametrize("level", [0.1, 0.3, 1e9 / 7, 0.0])
def test_a_constant_series_has_no_correlation(level):
    row = last_window({"x": [1, 2, 4, 3, 9, 5, 6], "flat": [level] * 7}).loc["flat"]
    assert row.status == "constant"
    assert row[["cluster", "medoid", "correlation", "strength"]].isna().all()


@pytest.mark.parametrize("before", [[2, 2, 5, 5], [2000 / 7, 9.3], [1e12, -3e7, 0.25]])
def test_a_series_that_goes_flat_is_constant_whatever_came_before(before):
    values = [*before, 0.7, 0.7, 0.7, 0.7]
    assert last_window({"x": range(len(values)), "y": values}, horizon=4).status["y"] == "constant"


def test_a_spike_that_has_left_the_window_is_forgotten():
    columns = {"x": [3, 1e12, 2e6, 1, 2, 3, 4], "y": [1, 5, -1e12, 1, 3, 2, 4]}
    assert correlation(columns, horizon=4) == pytest.approx(0.8, abs=1e-6)


def test_an_offset_of_a_billion_changes_nothing():
    columns = {"x": np.array([1, 2, 3, 4]) + 1e9, "y": np.array([2, 1, 4, 3]) + 1e9}
    assert correlation(columns) == pytest.approx(0.6, abs=1e-6)


def test_attenuation_weighs_ticks_and_does_not_scale_values():
    frame = planted([2], 400, loading=0) + 100
    assert abs(correlation(frame.reset_index(drop=True), attenuation=0.99)) < 0.25


def test_a_gap_drops_only_its_tick_and_only_for_that_pair():
    assert correlation({"a": [1, GAP, 3, 2, GAP, 4], "b": [1, 50, 2, 3, -7, 4]}) == pytest.approx(
        0.8, abs=1e-6
    )


def test_pairwise_gaps_that_no_geometry_allows_still_cluster():
    up, none = [1, 2, 3], [GAP] * 3
    rows = last_window({"a": up + none + up, "b": up + up + none, "c": none + up + up[::-1]}, k=1)
    assert sorted(rows.correlation) == pytest.approx([1, 1, 1])
    assert rows.medoid.eq("b").all()


def test_series_on_different_clocks_are_aligned_by_time():
    fast = planted([1], 3000, freq="s").iloc[:, 0]
    frame = pd.DataFrame({"fast": fast, "slow": fast.iloc[::30] * 2})
    assert cluster(frame, horizon=3000).latest.status.tolist() == ["weak", "sparse"]
    assert cluster(frame, horizon=3000, min_coverage=0, k=1).latest.correlation.tolist() == pytest.approx(
        [1, 1]
    )


def test_series_that_never_share_a_time_get_a_suggestion():
    frame = planted([3], 300).stack().rename("value").rename_axis(["time", "stream"]).reset_index()
    frame["time"] += pd.to_timedelta(frame.index % 3 * 7, "s")
    with pytest.raises(InputError, match="`resample='1min'`"):
        cluster(frame, horizon="1h")


def test_a_summary_does_not_grow_with_the_rows():
    names, rng = tuple(f"s{i:03}" for i in range(100)), np.random.default_rng(0)
    block = Block(np.arange(20_000), names, rng.standard_normal((100, 20_000)))
    tracemalloc.start()
    ccr = CcrCombineFn(Options(horizon=20_000, segment=20_000)).apply([block])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ccr.nbytes < 1.1 * 100 * 100 * 8
    assert peak < 3 * block.values.nbytes


def test_a_duration_holds_the_ticks_that_fall_in_it():
    windows = cluster(planted([2], 3 * 1440 + 1), horizon="12h").windows
    assert windows.ticks.tolist() == [720] * 61


def test_one_flat_series_does_not_stop_the_rest():
    rows = last_window({"a": [1, 2, 4], "b": [3, 5, 9], "flat": [8, 8, 8]})
    assert rows.cluster["a"] == rows.cluster["b"]
    assert rows.status["flat"] == "constant"


def test_a_mirror_image_is_far_unless_absolute():
    frame = planted([4, 4], 200)
    frame[["c0_02", "c0_03"]] *= -1
    signed, absolute = (cluster(frame, horizon=200, absolute=flag).latest for flag in (False, True))
    assert frozenset({"c0_02", "c0_03"}) in groups_of(signed)
    assert groups_of(absolute) == planted_groups(frame.columns)
    assert (absolute.correlation < -0.5).sum() == 2
    assert (absolute.strength > 0.6).all()
    assert last_window(
        {"up": [1, 2, 3], "down": [6, 4, 2]}, absolute=True
    ).correlation.tolist() == pytest.approx([1, -1])


def test_closeness_is_the_correlation_itself():
    frame = planted([2], 500, loading=0.95, noise_streams=1)
    result = cluster(frame, horizon=500, k=2)
    assert groups_of(result.latest) == planted_groups(frame.columns)
    assert result.clusters.cohesion.max() == pytest.approx(frame.corr().iloc[0, 1], abs=1e-6)


def test_unchanged_groups_keep_their_ids():
    rows = cluster(planted([5, 5, 5], 1200), horizon=120).assignments
    assert rows.groupby("stream").cluster.nunique().eq(1).all()


def test_an_outlier_does_not_hide_the_groups():
    frame = planted([3, 3, 3], 300, loading=0.9, noise_streams=1)
    frame += np.random.default_rng(1).standard_normal((300, 1)) * (frame.columns != "noise_00")
    rows = cluster(frame, horizon=300).latest
    assert groups_of(rows[rows.status == "ok"]) == planted_groups(frame.columns[:9])
    assert rows.status.iloc[-1] == "weak"


def test_levels_and_changes_can_disagree():
    columns = {"a": [0, 6, 10, 16, 20, 26, 30], "b": [0, 4, 10, 14, 20, 24, 30]}
    assert correlation(columns, transform="none") > 0.99
    assert correlation(columns, transform="diff") == pytest.approx(-1)
