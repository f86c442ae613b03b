"""What the search needs from a stretch of ticks: a unit vector per stream, whatever the CCR's form."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from beam_correl.core.arrays import Flags, Floats, Ints
from beam_correl.core.block import Names, positions, realign
from beam_correl.core.ccr import measure
from beam_correl.core.ccr.forms import DenseCcr, FactorCcr, largest_square, roughness
from beam_correl.core.ccr.moments import SMALLEST, Moments, is_flat
from beam_correl.core.parallel import for_each, row_chunks

_JITTER = 1e-9


@dataclass(frozen=True, eq=False)
class Profile:
    """Per stream. The dot product of two `vectors` is a correlation with gaps counted as the mean."""

    count: Floats
    weight: Floats
    mean: Floats
    m2: Floats  # exactly zero for a constant stream, whose vector is zero too
    vectors: Floats

    @staticmethod
    def joined(parts: Sequence["Profile"], factors: Sequence[float]) -> "Profile":
        """Chan's rule for vectors: the parts side by side, each with a column for its mean's distance."""
        weights = np.stack(
            [part.weight * factor for part, factor in zip(parts, factors, strict=True)], axis=1
        )
        means = np.stack([part.mean for part in parts], axis=1)
        weight = weights.sum(axis=1)
        base = means[np.arange(len(means)), weights.argmax(axis=1)]
        shift = np.vecdot(weights, means - base[:, None]) / np.maximum(weight, SMALLEST)
        between = np.sqrt(weights) * (means - (base + shift)[:, None])
        within = [part.m2 * factor for part, factor in zip(parts, factors, strict=True)]
        m2 = sum(within) + np.vecdot(between, between)
        m2[is_flat(weight, base * 1e5, m2)] = 0
        scale = _inverse_root(m2)[:, None]
        columns = [
            p.vectors * (np.sqrt(w)[:, None] * scale).astype(np.float32)
            for p, w in zip(parts, within, strict=True)
        ]
        vectors = np.concatenate([*columns, (between * scale).astype(np.float32)], axis=1)
        return Profile(np.sum([part.count for part in parts], axis=0), weight, base + shift, m2, vectors)


def _inverse_root(m2: Floats) -> Floats:
    return (m2 > 0) / np.sqrt(np.maximum(m2, SMALLEST))


class RowsPart:
    """Consecutive factor CCRs, seen as rows over the given streams."""

    def __init__(self, ccrs: Sequence[FactorCcr], streams: Names) -> None:
        self._pieces = [realign(ccr.block.values, ccr.streams, streams, np.nan) for ccr in ccrs]
        self._count = len(streams)
        self._weights = ccrs[0].fading.weights(np.concatenate([ccr.block.times for ccr in ccrs]))
        self.ticks, self.end = len(self._weights), ccrs[-1].end
        self.weight, self.squared_weight = float(self._weights.sum()), float(self._weights @ self._weights)

    def _rows(self, which: slice | Ints) -> Floats:
        if isinstance(which, slice):
            return np.concatenate([piece[which] for piece in self._pieces], axis=1)
        return np.concatenate([piece.take(which, axis=0) for piece in self._pieces], axis=1)

    def profile(self) -> Profile:
        count, weight, mean, m2 = np.empty((4, self._count))
        vectors = np.empty((self._count, self.ticks), np.float32)

        def standardise(rows: slice) -> None:
            centred = measure.Centred.of(self._rows(rows), self._weights, overwrite=True)
            count[rows], weight[rows], mean[rows] = centred.count, centred.weight, centred.mean + centred.fine
            m2[rows] = centred.m2 * ~is_flat(centred.weight, centred.mean, centred.m2)
            np.multiply(
                centred.rows, _inverse_root(m2[rows])[:, None], out=vectors[rows], casting="same_kind"
            )

        for_each(standardise, row_chunks(self._count, self.ticks), vectors.size)
        return Profile(count, weight, mean, m2, vectors)

    def roughness(self, streams: Ints | slice) -> Floats:
        return roughness(self._rows(streams), self._weights)

    def peaks(self, profile: Profile) -> Floats:
        return largest_square(profile.vectors) * profile.m2

    def moments(self, streams: Ints, partners: Ints) -> Moments:
        """Quick when many streams share a partner."""
        arrays = np.empty((6, 2, len(streams)))
        order = np.argsort(partners, kind="stable")
        distinct, starts = np.unique(partners[order], return_index=True)
        partner_rows = self._rows(distinct)
        jobs = [
            (which, alike[chunk])
            for which, alike in enumerate(np.split(order, starts[1:]))
            for chunk in row_chunks(len(alike), self.ticks)
        ]

        def measure_some(job: tuple[int, Ints]) -> None:
            which, pairs = job
            found = measure.with_one(self._rows(streams[pairs]), partner_rows[which], self._weights)
            arrays[:, :, pairs] = found.arrays()

        for_each(measure_some, jobs, len(streams) * self.ticks)
        return Moments(*arrays, is_square=False)


class DensePart:
    """A dense CCR, seen over the given streams."""

    def __init__(self, ccr: DenseCcr, streams: Names) -> None:
        self._ccr, self._streams = ccr, streams
        self._source = positions(streams, ccr.streams)
        self.ticks, self.end, self.weight, self.squared_weight = (
            ccr.ticks,
            ccr.end,
            ccr.weight,
            ccr.squared_weight,
        )

    def profile(self) -> Profile:
        square, size = self._ccr.moments, len(self._ccr.streams)
        count, weight, mean, fine, m2 = (_diagonal(array, size) for array in square.arrays()[:5])
        m2 = m2 * ~is_flat(weight, mean, m2)
        cross = square.cross
        if square.weight.size > 1:  # move from each pair's means to each stream's own
            away = (square.mean - mean[:, None]) + (square.fine - fine[:, None])
            cross = cross + square.weight * away * away.T
        scale = _inverse_root(m2)
        vectors = _factorise(cross * scale[:, None] * scale, m2 > 0)
        arrays = (count, weight, mean + fine, m2, vectors)
        return Profile(*(realign(array, self._ccr.streams, self._streams, 0) for array in arrays))

    def roughness(self, streams: Ints | slice) -> Floats:
        source = self._source[streams]
        return self._ccr.roughness[source] * (source >= 0)[:, None]

    def peaks(self, profile: Profile) -> Floats:
        return realign(self._ccr.peaks, self._ccr.streams, self._streams, 0)

    def moments(self, streams: Ints, partners: Ints) -> Moments:
        return self._ccr.moments.pairs(self._source[streams], self._source[partners])


def _diagonal(array: Floats, size: int) -> Floats:
    return array.diagonal() if array.shape[1] == size else array[:, 0] + np.zeros(size)


def _factorise(correlations: Floats, varies: Flags) -> Floats:
    """Rows whose dot products are the correlations, so that one search serves both forms."""
    np.fill_diagonal(correlations, 1 + _JITTER)
    try:
        vectors = np.linalg.cholesky(correlations)
    except np.linalg.LinAlgError:  # singular, and rounding has tipped it over
        values, axes = np.linalg.eigh(correlations)
        vectors = axes * np.sqrt(np.maximum(values, 0))
    return (vectors * varies[:, None]).astype(np.float32)
