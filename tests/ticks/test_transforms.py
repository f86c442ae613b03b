"""A transform uses each stream's own previous value, and a counter's repeated samples make no pattern."""

import numpy as np
import pandas as pd
import pytest

import beam_correl
from tests.reference import assert_correlations, groups_of, planted, planted_groups, with_gaps
from tests.ticks import support


@pytest.mark.parametrize(
    ("transform", "direct"),
    [("diff", support.differences), ("log-return", support.log_returns), ("rate", support.rates)],
)
@pytest.mark.parametrize("segment", [1, 30])
def test_a_change_reaches_back_ten_ticks_and_no_further(transform, direct, segment):
    frame = with_gaps((10 + planted([4, 4], 200)).cumsum(), 0.1)
    frame["whole"] = np.arange(1.0, 201) ** 1.5
    for column, length in enumerate((8, 9, 10, 11)):
        frame.iloc[85 : 85 + length, column] = np.nan
    result = beam_correl.cluster(frame, horizon=90, segment=segment, transform=transform)
    assert_correlations(result.assignments, direct(frame))


def test_a_stream_that_trades_at_weekends_takes_no_mondays_from_the_others():
    frame = support.prices(freq="B")
    days = pd.date_range(frame.index[0], frame.index[-1], name="time", unit="ns")
    frame = frame.reindex(days).assign(coin_00=support.prices([1], len(days), seed=1).to_numpy()[:, 0])
    result = beam_correl.cluster(frame, horizon=240)
    assert support.log_returns(frame)[days.day_of_week == 0][1:].notna().all(axis=None)
    assert_correlations(result.assignments, support.log_returns(frame))
    shares = result.latest[result.latest.stream != "coin_00"]
    assert groups_of(shares) == planted_groups(shares.stream)


@pytest.mark.parametrize(("every", "transform"), [(4, "diff"), (4, "auto"), (20, "auto")])
def test_streams_on_a_slower_clock_stay_in_the_tables(every, transform):
    frame = support.prices(ticks=500)
    frame.iloc[np.arange(500) % every > 0, 1:] = np.nan
    result = beam_correl.cluster(frame, horizon=480, transform=transform)
    assert set(result.latest.stream) == set(frame)
    assert any("`resample`" in note for note in result.notes)


def test_streams_too_slow_for_the_transform_asked_for_are_named():
    frame = support.prices(ticks=500)
    frame.iloc[np.arange(500) % 20 > 0, 1:] = np.nan
    notes = beam_correl.cluster(frame, horizon=480, transform="diff").notes
    assert any("c0_01" in note and "11 more" in note and "`resample`" in note for note in notes)


def scraped(increases, step):
    """Three hosts whose counters are read once a minute, each at its own moment, and asked for every `step`."""
    times = pd.date_range(
        "2024-01-01 00:01", periods=len(increases) * 60 // step - 8, freq=f"{step}s", name="time"
    )
    columns = {}
    for at, name in enumerate(increases):
        counts = increases[name].cumsum().shift(at % 3 * 17, freq="s")
        columns[name] = counts.reindex(times, method="ffill")
    return pd.DataFrame(columns)


@pytest.mark.parametrize("transform", ["rate", "auto"])
@pytest.mark.parametrize("step", [15, 25])
def test_repeated_samples_do_not_tie_a_hosts_counters_together(transform, step):
    frame = scraped(20 + planted([], 300, noise_streams=18), step)
    result = beam_correl.cluster(frame, horizon=600, transform=transform)
    assert result.neighbours(top=1).correlation.abs().max() < 0.4
    first = result.assignments[result.assignments.as_of == result.assignments.as_of.min()]
    assert first[first.stream != first.medoid].correlation.abs().max() < 0.4
    assert any("18 counters whose samples repeat" in note for note in result.notes)


def test_repeated_samples_still_show_real_clusters():
    frame = scraped(20 + planted([6, 6], 300, loading=0.9).ewm(alpha=0.2).mean(), 15)
    assert groups_of(beam_correl.cluster(frame, horizon=960).latest) == planted_groups(frame)


@pytest.mark.parametrize("mean", [0.05, 0.3, 2])
def test_an_idle_counter_has_a_rate_of_zero(mean):
    frame = planted([], 400, noise_streams=20)
    frame[:] = np.random.default_rng(0).poisson(mean, frame.shape).cumsum(axis=0)
    result = beam_correl.cluster(frame, horizon=240)
    assert set(support.chosen(result).values()) == {"rate"}
    assert_correlations(result.assignments, support.rates(frame))
