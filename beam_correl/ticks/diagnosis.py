"""Tell from raw values what kind of streams they are: counters, drifting levels, or neither."""

import math
import re
from collections.abc import Mapping

import numpy as np

from beam_correl.core import DAY, Block, Clock, Flags, Floats, Ints
from beam_correl.core.series import metric_of
from beam_correl.ticks.transforms import LONGEST_REPEAT, REACH, previous_columns, taken, usual_step

FEWEST_VALUES = 10  # to say whether a stream drifts
JUDGED_TICKS = 512  # more would rarely change the answer

_MAJORITY = 0.75
_MOST_VOTERS = 200
_SURE_RISES, _LIKELY_RISES = 6, 2
_RISES_PER_RESTART, _RISES_PER_CORRECTION = 5, 20
_SLOWEST_COUNTER = 8 * DAY  # a monthly series that only rises is a price index or the like
_COUNTER_NAME = re.compile(r"_(total|count|sum|bucket)(?![A-Za-z0-9_])")  # as Prometheus names them
_BY_CHANCE = 1e-3


def find_counters(block: Block, among_counters: bool, declared: Mapping[str, bool]) -> tuple[Flags, Flags]:
    """Which streams only rise, apart from restarts and rare corrections; and which may yet prove to.

    Fewer rises are enough beside other counters, and none if the stream is named like one. What the input has
    `declared` about a stream's metric counts before all that.
    """
    is_counter, is_open = _rising(block, among_counters)
    for row, name in enumerate(block.streams if declared else ()):
        if (kind := declared.get(metric_of(name))) is not None:
            is_counter[row], is_open[row] = kind, False
    return is_counter, is_open


def _rising(block: Block, among_counters: bool) -> tuple[Flags, Flags]:
    is_counter, is_open = np.zeros((2, len(block.streams)), bool)
    if block.clock is not Clock.TICKS and usual_step(block.times) > _SLOWEST_COUNTER:
        return is_counter, is_open
    plain_falls = np.count_nonzero(block.values[:, 1:] < block.values[:, :-1], axis=1)
    rows = np.flatnonzero(plain_falls * _RISES_PER_RESTART < len(block))  # a cheap test rules out the rest
    now = block.values[rows]
    before = taken(now, previous_columns(now))
    rises, falls, restarts = (
        np.count_nonzero(moves, axis=1) for moves in (now > before, now < before, now < before / 2)
    )
    spare = rises - _RISES_PER_RESTART * restarts - _RISES_PER_CORRECTION * (falls - restarts)
    spare[(now < 0).any(axis=1)] = -1
    needed = _LIKELY_RISES if among_counters or (spare >= _SURE_RISES).any() else _SURE_RISES
    is_named = np.array([bool(_COUNTER_NAME.search(block.streams[row])) for row in rows], bool)
    is_counter[rows] = spare >= np.where(is_named, 0, needed)
    is_open[rows] = (spare >= 0) & (np.isfinite(now).sum(axis=1) < FEWEST_VALUES)
    return is_counter, is_open & ~is_counter


def group_transform(block: Block, voters: Flags) -> str:
    """One choice for all that are not counters, since a choice for each would cut real clusters in two."""
    rows = np.flatnonzero(voters)
    sample = block.values[rows[:: len(rows) // _MOST_VOTERS + 1], :JUDGED_TICKS]
    series = [row[np.isfinite(row)] for row in sample]
    series = [one for one in series if len(one) >= FEWEST_VALUES and one.min() < one.max()]
    if not series or np.mean([drifts(one) for one in series]) < _MAJORITY:
        return "none"
    return "log-return" if np.mean([one.min() > 0 for one in series]) >= _MAJORITY else "diff"


def drifts(values: Floats) -> bool:
    """Whether a series wanders like a random walk, in place of coming back to a level.

    A walk's variance over `lag` ticks is `lag` times that over one, and about its middle it is a sixth of
    its length times that. Noise has ratios of 1 and 1/2. The bounds lie between, where few walks fall short.
    """
    lag = min(max(len(values) // 8, 3), 10)
    step = _size(np.diff(values)) ** 2
    keeps_going = _size(values[lag:] - values[:-lag]) ** 2 > step * (1 + (lag - 1) / 3)
    strays = _size(values - values.mean()) ** 2 > step * (1 / 2 + len(values) / 50)
    return keeps_going and strays and not _comes_round(values)


def _comes_round(values: Floats) -> bool:
    """Whether values some way apart are much more alike than nearer ones, as in a daily cycle."""
    centred, lags = values - values.mean(), np.arange(1, len(values) // 4)
    products = np.correlate(centred, centred, "full")[len(values) - 1 + lags]
    squares = np.square(centred).cumsum()
    distances = (squares[-1 - lags] + squares[-1] - squares[lags - 1] - 2 * products) / (len(values) - lags)
    return bool((distances < np.maximum.accumulate(distances) / 3).any())


def _size(changes: Floats) -> float:
    """The mean magnitude, with the largest twentieth capped so that a few bad values do not decide it."""
    sizes = np.sort(np.abs(changes))
    return float(np.minimum(sizes, sizes[-1 - len(sizes) // 20]).mean())


def too_slow(values: Floats) -> Flags:
    """The streams whose values are mostly too far apart to have changes."""
    is_value = np.isfinite(values)
    changes = np.count_nonzero(is_value & (previous_columns(values, REACH) >= 0), axis=1)
    return 2 * changes < is_value.sum(axis=1) - 2


def sampling_periods(times: Ints, counters: Floats) -> Floats:
    """For each counter that repeats its last sample between readings, the time between those. Otherwise 0.

    Such a counter never changes twice in quick succession. One that counts rare events sometimes does.
    """
    periods, step = np.zeros(len(counters)), usual_step(times)
    has_changed = np.abs(np.diff(counters, axis=1)) > 0
    is_spaced = ~(has_changed[:, 1:] & has_changed[:, :-1]).any(axis=1)
    for row in np.flatnonzero(is_spaced & (has_changed.sum(axis=1) > 2)):
        is_value = np.isfinite(counters[row])
        ticks = np.flatnonzero(has_changed[row]) + 1
        waits = np.diff(is_value.cumsum()[ticks])  # counted in its own values, as it may have gaps
        chance = (waits.min() - 1) * len(waits) * math.log1p(-1 / waits.mean())
        period = np.diff(times[ticks])[waits <= 1.5 * waits.min() + 0.5]
        period = period[period <= 2 * np.median(period)].mean()  # without nights and outages
        if chance < math.log(_BY_CHANCE) and period <= LONGEST_REPEAT * step:
            periods[row] = period
    return periods
