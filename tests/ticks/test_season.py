"""`season` takes out a repeating profile, and without it the summary names a cycle that dominates."""

import re

import numpy as np
import pandas as pd
import pytest

import beam_correl
from tests.reference import assert_correlations, groups_of, planted, planted_groups, with_gaps


def with_cycle(frame, ticks, size=5.0):
    """Every third stream is in another time zone."""
    phases = np.arange(len(frame))[:, None] / ticks + np.arange(frame.shape[1]) % 3 / 3
    return frame + size * (np.sin(2 * np.pi * phases) + 0.5 * np.cos(4 * np.pi * phases))


def departures(frame, slots):
    """Each value less the mean of the earlier ones in its slot, while there are at most eight."""
    return frame - frame.groupby(slots).transform(lambda values: values.expanding().mean().shift())


def named_cycle(frame, **options):
    notes = " ".join(beam_correl.cluster(frame, **options).notes)
    return (found := re.search(r"`season='(\w+)'`", notes)) and found[1]


@pytest.mark.parametrize(("season", "horizon"), [("1d", "2d"), ("1d", "1d"), (24, 48)])
def test_what_is_correlated_is_the_departure_from_earlier_cycles(season, horizon):
    frame = with_gaps(with_cycle(planted([4, 4], 24 * 8, freq="h", start="2024-01-01 05:30"), 24), 0.1)
    result = beam_correl.cluster(frame, horizon=horizon, season=season, transform="none")
    assert_correlations(result.assignments, departures(frame, frame.index.hour))


def test_a_yearly_profile_follows_the_months():
    frame = with_cycle(planted([4, 4], 96, freq="MS"), 12)
    result = beam_correl.cluster(frame, horizon="4y", season="1y", transform="none")
    assert_correlations(result.assignments, departures(frame, frame.index.month))


@pytest.mark.parametrize("size", [3, 30])
def test_services_are_found_under_daily_cycles_in_three_time_zones(size):
    frame = 100 + with_cycle(planted([9] * 6, 288 * 5, freq="5min"), 288, size)
    assert groups_of(beam_correl.cluster(frame, horizon="2d", season="1d").latest) == planted_groups(frame)


def test_an_index_takes_out_the_season_too(tmp_path):
    frame = with_cycle(planted([4, 4], 24 * 8, freq="h"), 24)
    store = beam_correl.index(frame, tmp_path, max_horizon=64, season="1d", transform="none")
    assert_correlations(store.query(48).assignments, departures(frame, frame.index.hour))


@pytest.mark.parametrize(
    ("freq", "ticks", "cycles", "expected"),
    [
        ("5min", 288, 3, "1d"),
        ("10s", 8640, 3, "1d"),
        ("D", 7, 40, "1w"),
        ("min", 37, 20, "37min"),
        ("MS", 12, 20, "1y"),
    ],
)
def test_the_summary_names_a_cycle_that_dominates(freq, ticks, cycles, expected):
    frame = with_gaps(with_cycle(planted([4, 4], ticks * cycles, freq=freq), ticks, 3), 0.05)
    options = {"horizon": len(frame) // 24 * 12, "transform": "none"}
    assert named_cycle(frame, **options) == expected
    assert named_cycle(frame, **options, season=expected) is None


def test_a_cycle_in_plain_numbers_is_named_in_ticks():
    frame = with_cycle(planted([4, 4], 2000), 150, 3).set_axis(pd.RangeIndex(2000, name="time")).reset_index()
    assert named_cycle(frame, horizon=600, transform="none") == "150"


@pytest.mark.parametrize("seed", range(3))
def test_the_summary_is_quiet_without_a_strong_cycle(seed):
    noise = planted([6], 600, seed, loading=0.95)
    for frame in noise, noise.cumsum(), noise.ewm(alpha=0.05).mean(), with_cycle(noise, 24, 0.4):
        assert named_cycle(frame, horizon=300, segment=100, transform="none") is None
