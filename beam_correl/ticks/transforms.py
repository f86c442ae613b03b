"""What is done to values before they are correlated."""

from dataclasses import replace

import numpy as np

from beam_correl.core import SECOND, Block, Clock, Floats, has_values, realign

LARGEST = 1e140  # beyond this, sums of squares overflow; such a value is a gap, like infinity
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


def transformed(block: Block, previous: Block | None, transform: str) -> Block:
    """Apply a transform to `block`, whose first tick follows the last tick of `previous`."""
    if transform == "none":
        return block
    now, before = block.values, np.empty(block.values.shape)
    before[:, 1:] = now[:, :-1]
    before[:, 0] = (
        realign(previous.values[:, -1], previous.streams, block.streams, np.nan) if previous else np.nan
    )
    with np.errstate(all="ignore"):
        if transform == "log-return":
            changes = np.log(now / before)
            changes[now <= 0] = np.nan
        else:
            changes = now - before
        if transform == "rate":
            elapsed = np.diff(block.times, prepend=previous.times[-1] if previous else 0)
            changes /= elapsed if block.clock is Clock.TICKS else elapsed / SECOND
            changes[changes < 0] = np.nan  # the counter restarted
    return replace(block, values=without_infinities(changes))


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
