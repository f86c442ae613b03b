"""Weighted co-moments of pairs of streams, each pair centred on the ticks that it shares."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from beam_correl.core.arrays import Floats, Ints, within_one

SMALLEST = float(np.finfo(np.float64).tiny)


def is_flat(weight: Floats, mean: Floats, m2: Floats) -> np.ndarray:
    """No variation but the rounding of the mean, which is kept to about twice the precision of a float."""
    return m2 <= weight * np.square(1e-20 * mean) + SMALLEST


def _either(is_first: Any, first: Any, second: Any) -> Any:
    """`np.where`, without its cost when there is only one choice to make."""
    if isinstance(is_first, np.ndarray):
        return np.where(is_first, first, second)
    return first if is_first else second


@dataclass(frozen=True, eq=False)
class Moments:
    """One stream's `mean + fine` and sum of squared deviations `m2`, on the ticks shared with a partner.

    In a square, entry (i, j) is stream i beside stream j, and arrays that no gap makes differ keep
    one column, or one entry. In a list, the last axis runs over pairs and the first over their two sides.
    """

    count: Floats
    weight: Floats
    mean: Floats
    fine: Floats  # what rounding took from the mean; at an offset of 1e9 that matters
    m2: Floats
    cross: Floats
    is_square: bool

    @classmethod
    def of(cls, arrays: Iterable[Floats], is_square: bool) -> "Moments":
        count, weight, mean, fine, m2, cross = arrays
        return cls(count, weight, mean, fine, m2, cross, is_square)

    @property
    def is_whole(self) -> bool:
        """Whether all pairs share the same ticks: a square without gaps, or of one stream."""
        return self.weight.size == 1

    def partner(self, array: Floats) -> Floats:
        return array.T if self.is_square else array[::-1]

    def own(self) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """Of a square, each stream's `count`, `weight`, `mean`, `fine` and `m2` beside itself."""
        if not self.is_whole:
            count, weight, mean, fine, m2 = (array.diagonal() for array in self.arrays()[:5])
            return count, weight, mean, fine, m2
        size = len(self.cross)
        return (
            self.count.repeat(size),
            self.weight.repeat(size),
            self.mean[:, 0],
            self.fine[:, 0],
            self.m2[:, 0],
        )

    def faded(self, factor: float) -> "Moments":
        if factor == 1:
            return self
        return replace(self, weight=self.weight * factor, m2=self.m2 * factor, cross=self.cross * factor)

    def merged(self, other: "Moments") -> "Moments":
        """Chan's rule. It only ever adds, so a spike leaves nothing behind once its segment has gone."""
        delta = (other.mean - self.mean) + (other.fine - self.fine)
        # Without gaps a weight is one number, and numpy takes longer to set out than Python does to finish.
        is_whole = self.is_whole and other.is_whole
        mine, theirs = (self.weight.item(), other.weight.item()) if is_whole else (self.weight, other.weight)
        divisor = mine + theirs + SMALLEST
        # Step from the heavier side, which keeps its precision however far away the lighter one is.
        heavier = partial(_either, mine >= theirs)
        base, step = heavier(self.mean, other.mean), delta * (heavier(theirs, -mine) / divisor)
        step += heavier(self.fine, other.fine)
        mean = base + step
        pull = delta * (mine * (theirs / divisor))
        m2 = self.m2 + other.m2 + pull * delta
        cross = np.dot(pull, delta.T) if is_whole else pull * self.partner(delta)
        cross += self.cross
        cross += other.cross
        count, weight = self.count + other.count, self.weight + other.weight
        return Moments(count, weight, mean, (base - mean) + step, m2, cross, self.is_square)

    def among(self, streams: Ints) -> "Moments":
        """Of a square, that of some streams. An index of -1 is a stream with no values."""
        known, shape = np.outer(streams >= 0, streams >= 0), self.cross.shape
        arrays = (np.broadcast_to(array, shape)[np.ix_(streams, streams)] * known for array in self.arrays())
        return Moments.of(arrays, is_square=True)

    def pairs(self, left: Ints, right: Ints) -> "Moments":
        """Entries of a square, as a list. An index of -1 is a stream with no values."""
        sides = np.stack([left, right])
        known = (left >= 0) & (right >= 0)

        partners, are_known = sides[::-1], known.all()

        def pick(array: Floats) -> Floats:
            if array.size == 1:
                picked = np.full(sides.shape, array.item())
            else:
                picked = array[sides, partners] if array.shape[1] > 1 else array[:, 0][sides]
            return picked if are_known else picked * known

        return Moments.of(map(pick, self.arrays()), is_square=False)

    def arrays(self) -> tuple[Floats, Floats, Floats, Floats, Floats, Floats]:
        return self.count, self.weight, self.mean, self.fine, self.m2, self.cross

    def correlations(self) -> Floats:
        """Pearson's, for a list; NaN where a pair shares under three ticks, or either is constant on them."""
        undefined = (is_flat(self.weight, self.mean, self.m2) | (self.count < 3)).any(axis=0)
        scale = np.sqrt(np.where(undefined, np.nan, self.m2)).prod(axis=0)
        return within_one(self.cross[0] / scale)
