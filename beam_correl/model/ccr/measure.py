"""Moments from rows of values: matrix products where they are safe, two passes where they are not."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from beam_correl.core.arrays import Flags, Floats, Ints, has_nan
from beam_correl.core.parallel import for_each, row_chunks
from beam_correl.model.ccr.moments import SMALLEST, Moments, is_flat

_CACHED_CELLS = 130_000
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
    def of(cls, values: Floats, weights: Floats) -> "Centred":
        total, gaps = values @ weights, None
        is_faded = weights[0] != 1 or weights[-1] != 1
        count, weight = np.full(len(values), float(len(weights))), np.full(len(values), weights.sum())
        if has_nan(total):
            values, missing = values.copy(), np.isnan(values)
            gaps = np.flatnonzero(missing)
            values.ravel()[gaps] = 0
            count -= np.bincount(gaps // len(weights), minlength=len(values))
            weight, total = (~missing @ weights if is_faded else count), values @ weights
        divisor = np.maximum(weight, SMALLEST)
        mean = total / divisor
        rows = np.subtract(values, mean[:, None], out=None if gaps is None else values, order="C")
        if gaps is not None:
            rows.ravel()[gaps] = 0
        fine = (rows @ weights) / divisor
        if is_faded:
            rows *= np.sqrt(weights)
        m2 = np.vecdot(rows, rows)
        # The mean's rounding shows only in a row that hardly varies.
        if (lopsided := (weight * np.square(fine) > 1e-18 * m2).nonzero()[0]).size:
            shift = np.outer(fine[lopsided], np.sqrt(weights))
            rows[lopsided] -= shift if gaps is None else shift * ~missing[lopsided]
            m2[lopsided] = np.vecdot(rows[lopsided], rows[lopsided])
        return cls(rows, None if gaps is None else ~missing, count, weight, mean, fine, m2)


def all_pairs(values: Floats, centred: Centred, weights: Floats) -> Moments:
    """The square of every row with every other."""
    mean, fine, cross = centred.mean[:, None], centred.fine[:, None], centred.rows @ centred.rows.T
    if centred.present is None:
        return Moments(
            centred.count[:1, None], centred.weight[:1, None], mean, fine, centred.m2[:, None], cross, True
        )
    ones = centred.present.astype(np.float64)
    count = ones @ ones.T
    weight = count if weights[0] == weights[-1] == 1 else ones @ (ones * weights).T
    sums, squares = centred.rows @ (ones * np.sqrt(weights)).T, np.square(centred.rows) @ ones.T
    shift, m2, doubtful = _recentred(weight, sums, squares)
    doubtful &= ~is_flat(centred.weight, centred.mean, centred.m2)[:, None]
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


def paired(
    values: Callable[[slice], Floats],
    means: Floats,
    others: Floats,
    other_means: Floats,
    which: Ints,
    weights: Floats,
) -> Moments:
    """The list of some rows, each with its own of the `others`. `values` gives a run of those rows.

    The means need only be near the rows' own.
    """
    count, ticks, is_faded = len(which), len(weights), weights[0] != 1 or weights[-1] != 1
    centred, arrays = others - other_means[:, None], np.empty((6, 2, count))
    (sums, squares), chunks = np.empty((2, 2, count)), row_chunks(count, ticks, cells=_CACHED_CELLS)

    def add_up(some: slice) -> None:
        sides = values(some) - means[some, None], centred.take(which[some], axis=0)
        is_gap = np.isnan(sides[0]) | np.isnan(sides[1])
        gaps = np.flatnonzero(is_gap)
        arrays[0, :, some] = shared = ticks - np.bincount(gaps // ticks, minlength=len(is_gap))
        arrays[1, :, some] = ~is_gap @ weights if is_faded else shared
        for side, rows in enumerate(sides):
            rows.put(gaps, 0)
            weighted = rows * weights if is_faded else rows
            sums[side, some], squares[side, some] = rows @ weights, np.vecdot(rows, weighted)
        arrays[5, :, some] = np.vecdot(sides[0], weighted)

    for_each(add_up, chunks, 3 * count * ticks)
    shift, m2, doubtful = _recentred(arrays[1], sums, squares)
    arrays[2], arrays[3], arrays[4] = (means, other_means[which]), shift, m2
    arrays[5] -= arrays[1] * shift[0] * shift[1]
    for some in chunks if doubtful.any() else ():
        if (pairs := np.flatnonzero(doubtful[:, some].any(axis=0))).size:
            exact = two_pass(values(some)[pairs], others[which[some][pairs]], weights)
            arrays[:, :, some.start + pairs] = exact.arrays()
    return Moments.of(arrays, is_square=False)


def _recentred(weight: Floats, sums: Floats, squares: Floats) -> tuple[Floats, Floats, Flags]:
    """From sums over shared ticks: the shift of the mean, m2 about it, and where that cancelled badly."""
    shift = sums / np.maximum(weight, SMALLEST)
    m2 = np.maximum(squares - shift * sums, 0)
    return shift, m2, m2 < _CANCELLATION * squares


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
