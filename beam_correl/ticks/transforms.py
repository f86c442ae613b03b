"""What is done to values before they are correlated."""

from dataclasses import replace

import numpy as np

from beam_correl.core import SECOND, Block, Clock, Floats, Ints, has_values

LARGEST = 1e140  # beyond this, sums of squares overflow; such a value is a gap, like infinity
REACH = 10  # a transform uses a stream's previous value only if it is at most this many ticks back
LONGEST_REPEAT = 32  # the most ticks between a counter's readings for which its repeats are recognised
LONGEST_HOLD = LONGEST_REPEAT * 3 // 2
_MAD_TO_SIGMA = 1.4826


def cleaned(block: Block) -> Block:
    """Turn infinities into gaps, and drop the times at which no stream has a value."""
    with np.errstate(over="ignore", invalid="ignore"):
        if block.streams and (np.vecdot(block.values, block.values) < LARGEST**2).all():
            return block
    values = without_infinities(block.values)
    is_tick = has_values(values, axis=0)
    block = replace(block, values=values)
    return block if is_tick.all() else block.ticks(is_tick)


def without_infinities(values: Floats) -> Floats:
    is_infinite = (values >= LARGEST) | (values <= -LARGEST)
    return np.where(is_infinite, np.nan, values) if is_infinite.any() else values


def usual_step(times: Ints) -> int:
    """The median time between ticks."""
    return int(np.sort(np.diff(times))[(len(times) - 2) // 2]) if len(times) > 1 else 1


def previous_columns(values: Floats, reach: int | None = None) -> Ints:
    """For each cell, the column of the last value before it in its row; -1 if none is within `reach`."""
    columns, found = np.arange(values.shape[1], dtype=np.int32), np.full(values.shape, -1, np.int32)
    np.maximum.accumulate(np.where(np.isnan(values), -1, columns)[:, :-1], axis=1, out=found[:, 1:])
    if reach:
        found[found < columns - reach] = -1
    return found


def taken(values: Floats, columns: Ints) -> Floats:
    """Each row's values at these columns, and a gap for -1."""
    return np.where(columns < 0, np.nan, np.take_along_axis(values, columns, axis=1))


def transformed(times: Ints, values: Floats, first: int, transform: str, clock: Clock) -> Floats:
    """The changes of each row from its own previous value, for the ticks from `first` on."""
    if not first:
        times, values = np.append(times[0] - 1, times), np.insert(values, 0, np.nan, axis=1)
        first = 1
    now = values[:, first:]
    changes = _changes(now, values[:, first - 1 : -1], np.diff(times[first - 1 :]), transform, clock)
    # Few values follow a gap, so only those look further back.
    is_gap = np.isnan(values[:, first - 1 :])
    rows, ticks = np.nonzero(is_gap[:, :-1] & ~is_gap[:, 1:]) if is_gap.any() else np.empty((2, 0), np.intp)
    for back in range(2, REACH + 1):
        if not len(rows):
            break
        earlier = np.maximum(ticks + first - back, 0)
        before, elapsed = values[rows, earlier], times[ticks + first] - times[earlier]
        changes[rows, ticks] = _changes(now[rows, ticks], before, elapsed, transform, clock)
        rows, ticks = rows[np.isnan(before)], ticks[np.isnan(before)]
    return without_infinities(changes)


def held_rates(times: Ints, counters: Floats, periods: Floats, clock: Clock) -> Floats:
    """Rates of counters that are read once a period and repeated in between: each rate stands until the next.

    Taken tick by tick, their rates would be spikes that coincide for all the counters that are read together.
    """
    periods, before = periods[:, None], previous_columns(counters, REACH)
    earlier = taken(counters, before)
    readings = np.maximum(1, np.rint((times - times[before]) / periods))  # more than one, across a gap
    rates = _changes(counters, earlier, readings * periods, "rate", clock)
    is_fresh = np.abs(counters - earlier) > 0
    last = previous_columns(np.where(is_fresh, 0.0, np.nan), LONGEST_HOLD)
    is_repeat = (rates == 0) & (last >= 0) & (times - times[last] < 1.5 * periods)
    # Until a stream has shown a change, nothing says whether it is idle or between two readings.
    has_begun = np.isfinite(taken(counters, np.maximum(np.arange(len(times)) - REACH, -1)[None, :]))
    rates[(rates == 0) & (last < 0) & ~has_begun] = np.nan
    return without_infinities(np.where(is_repeat, taken(rates, last), rates))


def _changes(now: Floats, before: Floats, elapsed: np.ndarray, transform: str, clock: Clock) -> Floats:
    with np.errstate(all="ignore"):
        if transform == "log-return":
            changes = np.log(now / before)
            changes[now <= 0] = np.nan
        else:
            changes = now - before
        if transform == "rate":
            changes /= elapsed if clock is Clock.TICKS else elapsed / SECOND
            changes[changes < 0] = np.nan  # the counter restarted
    return changes


def clipped(block: Block, sigmas: float) -> Block:
    """Limit each stream to `sigmas` robust standard deviations from its median over the block.

    The scale is the median of the deviations that are not zero: for a stream that is mostly idle,
    the plain median deviation is zero, and would flatten it.
    """
    ordered = np.sort(block.values, axis=1)  # gaps go last
    count = np.count_nonzero(~np.isnan(ordered), axis=1)
    median = _middle(ordered, np.zeros_like(count), count)
    deviations = np.sort(np.abs(ordered - median), axis=1)
    zeros = np.count_nonzero(deviations == 0, axis=1)
    reach = sigmas * _MAD_TO_SIGMA * _middle(deviations, zeros, count)
    return replace(block, values=np.minimum(np.maximum(block.values, median - reach), median + reach))


def _middle(ordered: Floats, start: np.ndarray, stop: np.ndarray) -> Floats:
    """The median of each sorted row's entries from `start` to `stop`, or the one before if there are none."""
    last = np.maximum(stop - 1, 0)
    low, high = (np.clip(index, 0, last)[:, None] for index in ((start + stop - 1) // 2, (start + stop) // 2))
    return (np.take_along_axis(ordered, low, 1) + np.take_along_axis(ordered, high, 1)) / 2
