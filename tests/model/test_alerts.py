"""Broken streams, jumps, counters and neighbours."""

import numpy as np
import pandas as pd
import pytest

from beam_correl import cluster
from beam_correl.model import neighbours
from tests.reference import assert_correlations, pearson, planted, with_gaps


def alerts(frame):
    events = cluster(frame, horizon="12h").events
    events = events[events.kind.isin(["detached", "stuck", "recovered"])]
    hours = (events.as_of - frame.index[0]) // pd.Timedelta("1h")
    return list(zip(hours, events.kind, events.stream, strict=True))


def test_faults_raise_an_event_in_their_first_segment_and_one_when_they_end():
    frame = planted([8, 8], 30 * 60 + 1)
    frame.iloc[16 * 60 : 19 * 60, 0] = np.random.default_rng(5).permutation(frame.iloc[:180, 0])
    frame.iloc[22 * 60 : 24 * 60, 9] = 0.3
    assert alerts(frame) == [
        (17, "detached", "c0_00"),
        (20, "recovered", "c0_00"),
        (23, "stuck", "c1_01"),
        (25, "recovered", "c1_01"),
    ]


def test_healthy_streams_rarely_raise_an_alarm_and_often_flat_ones_never():
    frame = planted([8, 8], 60 * 60, loading=0.6, noise_streams=4)
    frame["night_shift"] = frame.noise_00.where(frame.index.hour % 4 > 0, 0)
    alarms = [(kind, stream) for _, kind, stream in alerts(frame) if kind != "recovered"]
    assert len(alarms) < 0.005 * 48 * frame.shape[1]
    assert all(kind == "detached" and stream.startswith("c") for kind, stream in alarms)


def test_a_jump_is_named_and_clipping_removes_it():
    frame = planted([6], 252, loading=0.7)
    frame.iloc[100, 2] = -70
    raw, clipped = cluster(frame, horizon=252), cluster(frame, horizon=252, clip=5)
    assert any("variance of c0_02 in" in note for note in raw.notes)
    assert raw.latest.strength[2] < 0.3 < 0.5 < clipped.latest.strength[2]
    assert not any("variance" in note for note in clipped.notes)


@pytest.mark.parametrize("horizon", [60, 600])
def test_a_jump_that_has_left_the_window_is_still_named(horizon):
    frame = planted([4], 4 * horizon)
    frame.iloc[horizon + 7, 1] = 500
    assert any("variance of c0_01 in" in note for note in cluster(frame, horizon=horizon).notes)


def test_clipping_is_around_each_segments_median_and_spares_idle_streams():
    frame = with_gaps(planted([4], 120) ** 3, 0.1)
    frame["idle"] = frame.c0_00.where(frame.c0_00 > 1, 0)

    def clip(values):
        deviations = (values - values.median()).abs()
        reach = 2 * 1.4826 * deviations[deviations > 0].median()
        return values.clip(values.median() - reach, values.median() + reach)

    rows = cluster(frame, horizon=60, segment=20, clip=2, k=1).assignments
    assert_correlations(rows, frame.groupby(np.arange(120) // 20).transform(clip))
    assert not rows.status.eq("constant").any()


def test_a_shared_restart_does_not_tie_counters_together():
    counters = (planted([2], 240, loading=0) + 10).cumsum()
    counters.iloc[150:] -= counters.iloc[149]
    by_transform = {
        t: cluster(counters, horizon=240, transform=t).latest.correlation.min() for t in ("diff", "rate")
    }
    assert by_transform["diff"] > 0.99
    assert abs(by_transform["rate"]) < 0.2


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_neighbours_and_pairs_match_pandas(gaps, monkeypatch):
    monkeypatch.setattr(neighbours, "_TILE", 16)
    monkeypatch.setattr(neighbours, "_SPARE_CANDIDATES", 60)
    frame = with_gaps(planted([10] * 5, 250, loading=0.7), gaps)
    frame["c0_00"] *= -1
    result, window = cluster(frame, horizon=220, segment=20), frame.iloc[20:]
    matrix = window.corr()

    near = result.neighbours("c0_01", top=3)
    expected = matrix["c0_01"].drop("c0_01").sort_values(ascending=False)
    assert near.neighbour.tolist() == [*expected.index[:3], *expected.index[-3:]]
    assert near.correlation.iloc[-1] == pytest.approx(pearson(window.c0_00, window.c0_01), abs=1e-6)
    assert set(result.neighbours("c0_01", match="c3_*").neighbour.str[:2]) == {"c3"}

    strongest = np.sort(np.abs(matrix.to_numpy()[np.triu_indices(50, 1)]))[::-1]
    np.testing.assert_allclose(result.neighbours(top=15).correlation.abs(), strongest[:15], atol=1e-6)


def test_a_smooth_stream_that_turns_to_noise_is_detached_at_once():
    frame = planted([8, 8], 30 * 60 + 1).ewm(alpha=0.1).mean()
    assert len(alerts(frame)) <= 2
    hour = slice(20 * 60, 21 * 60)
    frame.iloc[hour, 0] = np.random.default_rng(5).permutation(frame.iloc[hour, 0])
    assert (21, "detached", "c0_00") in alerts(frame)
