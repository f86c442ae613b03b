"""Moments from rows of values: matrix products where they are safe, two passes where they are not."""

from dataclasses import dataclass

import numpy as np

from beam_correl.core.arrays import Flags, Floats, has_nan
from beam_correl.core.parallel import row_chunks
from beam_correl.model.ccr.moments import SMALLEST, Moments, is_flat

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


def with_one(values: Floats, means: Floats, partner: Floats, partner_mean: float, weights: Floats) -> Moments:
    """The list of every row with one partner. The means are over all of a row's own ticks."""
    rows, theirs = values - means[:, None], np.where(np.isnan(partner), 0, partner - partner_mean)
    is_gap = np.isnan(rows)
    is_gap |= np.isnan(partner)
    rows.ravel()[np.flatnonzero(is_gap)] = 0
    factors = np.array([np.ones(len(weights)), weights, weights * theirs, weights * theirs * theirs])
    count, weight, their_sums, their_squares = factors @ (~is_gap).astype(np.float64).T
    sums, cross = factors[1:3] @ rows.T
    squares = np.vecdot(rows, rows if weights[0] == weights[-1] == 1 else rows * weights)
    shift, m2, doubtful = _recentred(weight, np.array([sums, their_sums]), np.array([squares, their_squares]))

    arrays = np.empty((6, 2, len(values)))
    arrays[0], arrays[1], arrays[2, 0], arrays[2, 1] = count, weight, means, partner_mean
    arrays[3], arrays[4], arrays[5] = shift, m2, cross - weight * shift[0] * shift[1]
    if (pairs := np.flatnonzero(doubtful[0] | doubtful[1])).size:
        partners = np.broadcast_to(partner, (len(pairs), len(partner)))
        arrays[:, :, pairs] = two_pass(values[pairs], partners, weights).arrays()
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
