"""Moments from rows of values: matrix products where they are safe, two passes where they are not."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from beam_correl.core.arrays import Flags, Floats
from beam_correl.core.ccr.moments import SMALLEST, Moments, is_flat
from beam_correl.core.parallel import row_chunks

_CANCELLATION = 1e-5  # one pass is trusted while a variance is this much of the sum that it came from


@dataclass(frozen=True, eq=False)
class Centred:
    """Rows less their weighted means, times the roots of the weights, with zeros in the gaps."""

    rows: Floats
    present: Flags | None  # None if there is no gap
    count: Floats
    weight: Floats
    mean: Floats
    fine: Floats
    m2: Floats

    @classmethod
    def of(cls, values: Floats, weights: Floats, overwrite: bool = False) -> "Centred":
        total, gaps = values @ weights, None
        is_faded = weights[0] != 1 or weights[-1] != 1
        count, weight = np.full(len(values), float(len(weights))), np.full(len(values), weights.sum())
        if np.isnan(total).any():
            values, overwrite = (values if overwrite else values.copy()), True
            missing = np.isnan(values)
            gaps = np.flatnonzero(missing)
            values.ravel()[gaps] = 0
            count -= np.bincount(gaps // len(weights), minlength=len(values))
            weight, total = (~missing @ weights if is_faded else count), values @ weights
        divisor = np.maximum(weight, SMALLEST)
        mean = total / divisor
        rows = np.subtract(values, mean[:, None], out=values if overwrite else None, order="C")
        if gaps is not None:
            rows.ravel()[gaps] = 0
        fine = (rows @ weights) / divisor
        if is_faded:
            rows *= np.sqrt(weights)
        m2 = np.vecdot(rows, rows)
        # The mean's rounding shows only in a row that hardly varies.
        if (lopsided := np.flatnonzero(weight * np.square(fine) > 1e-18 * m2)).size:
            shift = np.outer(fine[lopsided], np.sqrt(weights))
            rows[lopsided] -= shift if gaps is None else shift * ~missing[lopsided]
            m2[lopsided] = np.vecdot(rows[lopsided], rows[lopsided])
        return cls(rows, None if gaps is None else ~missing, count, weight, mean, fine, m2)

    @cached_property
    def ones(self) -> Floats:
        return np.ones(self.rows.shape) if self.present is None else self.present.astype(np.float64)

    def on_ticks_of(self, other: "Centred", weights: Floats, weight: Floats) -> tuple[Floats, Floats, Flags]:
        """Each row's shift of mean and its m2 on each partner's ticks, and where that cancelled badly."""
        sums = self.rows @ (other.ones * np.sqrt(weights)).T
        squares = np.square(self.rows) @ other.ones.T
        shift = sums / np.maximum(weight, SMALLEST)
        m2 = np.maximum(squares - shift * sums, 0)
        doubtful = (m2 < _CANCELLATION * squares) & ~is_flat(self.weight, self.mean, self.m2)[:, None]
        return shift, m2, doubtful

    def shared_with(self, other: "Centred", weights: Floats) -> tuple[Floats, Floats]:
        """The count and the weight of the ticks that each pair shares."""
        count = self.ones @ other.ones.T
        return count, count if weights[0] == weights[-1] == 1 else self.ones @ (other.ones * weights).T


def all_pairs(values: Floats, centred: Centred, weights: Floats) -> Moments:
    """The square of every row with every other."""
    mean, fine, cross = centred.mean[:, None], centred.fine[:, None], centred.rows @ centred.rows.T
    if centred.present is None:
        return Moments(
            centred.count[:1, None], centred.weight[:1, None], mean, fine, centred.m2[:, None], cross, True
        )
    count, weight = centred.shared_with(centred, weights)
    shift, m2, doubtful = centred.on_ticks_of(centred, weights, weight)
    square = Moments(
        count, weight, mean + 0 * shift, fine + shift, m2, cross - weight * shift * shift.T, True
    )
    pairs = np.argwhere(np.triu(doubtful | doubtful.T))
    for chunk in row_chunks(len(pairs), len(weights)):
        sides = pairs[chunk].T
        exact = two_pass(values[sides[0]], values[sides[1]], weights)
        for array, better in zip(square.arrays(), exact.arrays(), strict=True):
            array[sides, sides[::-1]] = better
    return square


def with_one(values: Floats, partner: Floats, weights: Floats) -> Moments:
    """The list of every row with one partner."""
    left, right = Centred.of(values, weights), Centred.of(partner[None], weights)
    count, weight = left.shared_with(right, weights)
    left_shift, left_m2, left_doubtful = left.on_ticks_of(right, weights, weight)
    right_shift, right_m2, right_doubtful = right.on_ticks_of(left, weights, weight.T)
    cross = left.rows @ right.rows.T - weight * left_shift * right_shift.T

    def sides(first: Floats, second: Floats) -> Floats:
        both = np.empty((2, len(values)))
        both[0], both[1] = first.ravel(), second.ravel()
        return both

    result = Moments(
        sides(count, count),
        sides(weight, weight),
        sides(left.mean, right.mean),
        sides(left.fine[:, None] + left_shift, right.fine + right_shift),
        sides(left_m2, right_m2),
        sides(cross, cross),
        is_square=False,
    )
    if (doubtful := np.flatnonzero(left_doubtful | right_doubtful.T)).size:
        exact = two_pass(values[doubtful], np.broadcast_to(partner, (len(doubtful), len(partner))), weights)
        for array, better in zip(result.arrays(), exact.arrays(), strict=True):
            array[:, doubtful] = better
    return result


def two_pass(left: Floats, right: Floats, weights: Floats) -> Moments:
    """The list of pairs (left[i], right[i]). Slow, and exact whatever stands in a partner's gap."""
    values = np.stack([left, right])
    shared = ~np.isnan(values).any(axis=0)
    weighted = shared * weights
    weight = weighted.sum(axis=1)
    np.copyto(values, 0.0, where=~shared)
    mean = np.vecdot(values, weighted) / np.maximum(weight, SMALLEST)
    values -= mean[..., None]
    fine = np.vecdot(values, weighted) / np.maximum(weight, SMALLEST)
    values -= fine[..., None]
    values *= np.sqrt(weighted)
    count, cross = shared.sum(axis=1, dtype=np.float64), np.vecdot(values[0], values[1])
    count, weight, cross = (np.stack([array, array]) for array in (count, weight, cross))
    return Moments(count, weight, mean, fine, np.vecdot(values, values), cross, is_square=False)
