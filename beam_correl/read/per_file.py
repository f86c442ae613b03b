"""Tell files that each hold their own stream from files that hold stretches of the same streams."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from beam_correl.core.arrays import Ints
from beam_correl.read.sort import Points


def hold_different_streams(samples: Sequence[Points]) -> bool:
    """Judge by the first rows of a few files, read as if their columns named the streams."""
    names = {frozenset(sample.streams) for sample in samples}
    if len(samples) < 2 or len(names) > 1:
        return False
    return any(_clash(a, b) for a, b in combinations(samples, 2))


def _clash(a: Points, b: Points) -> bool:
    ticks_a, ticks_b = np.unique(a.times), np.unique(b.times)
    overlap = int(min(ticks_a[-1], ticks_b[-1])) - int(max(ticks_a[0], ticks_b[0]))
    shortest = min(int(ticks[-1]) - int(ticks[0]) for ticks in (ticks_a, ticks_b))
    if overlap <= 0 or 2 * overlap < shortest:
        return False
    first, second = _cells(a), _cells(b)
    shared = first.keys() & second.keys()
    if 4 * len(shared) >= min(len(first), len(second)):  # a second export would repeat the values
        return 2 * sum(first[cell] != second[cell] for cell in shared) > len(shared)
    # The rows of one table, dealt into several files, fit together; devices on their own clocks do not.
    apart = min(_regularity(ticks_a), _regularity(ticks_b))
    return len(set(a.streams)) == 1 or apart > max(0.8, _regularity(np.union1d(ticks_a, ticks_b)) + 0.2)


def _cells(points: Points) -> dict[tuple[int, str], float]:
    streams = (points.streams[code] for code in points.codes.tolist())
    return dict(zip(zip(points.times.tolist(), streams, strict=True), points.values.tolist(), strict=True))


def _regularity(ticks: Ints) -> float:
    """The share of steps that are near the usual one."""
    steps = np.diff(ticks)
    return float(np.mean(np.abs(steps - np.median(steps)) <= 0.1 * np.median(steps)))
