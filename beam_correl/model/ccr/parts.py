"""A run of CCRs in one form, seen over a window's streams. Both forms answer the same questions."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from beam_correl.core.arrays import Floats, Ints
from beam_correl.core.block import Names, positions, realign
from beam_correl.core.parallel import for_each, row_chunks
from beam_correl.model.ccr import measure
from beam_correl.model.ccr.forms import DenseCcr, FactorCcr, largest_square, roughness
from beam_correl.model.ccr.moments import Moments, is_flat
from beam_correl.model.ccr.profile import Profile, Vectors, Which, normalised
from beam_correl.model.ccr.row_cache import RowCache


def side_by_side(pieces: Sequence[Floats], streams: Which) -> Floats:
    """A copy of these streams' rows, through all the pieces."""
    if not isinstance(streams, slice) and len(streams) > 1 and (np.diff(streams) == 1).all():
        streams = slice(streams[0], streams[-1] + 1)  # then one copy is enough
    rows = [piece[streams] if isinstance(streams, slice) else piece.take(streams, axis=0) for piece in pieces]
    return np.concatenate(rows, axis=1)


class RowsPart:
    def __init__(self, ccrs: Sequence[FactorCcr], streams: Names, columns: RowCache) -> None:
        self._ccrs, self._streams, self._columns = ccrs, streams, columns
        self._weights = ccrs[0].fading.weights(np.concatenate([ccr.block.times for ccr in ccrs]))
        self.ticks, self.end = len(self._weights), ccrs[-1].end
        self.weight, self.squared_weight = float(self._weights.sum()), float(self._weights @ self._weights)

    @cached_property
    def profile(self) -> Profile:
        return self._columns.profile(self._ccrs, self._streams)

    @cached_property
    def _pieces(self) -> list[Floats]:
        return [realign(ccr.block.values, ccr.streams, self._streams, np.nan) for ccr in self._ccrs]

    def _rows(self, which: Which) -> Floats:
        is_whole = len(self._pieces) == 1 and isinstance(which, slice)
        return self._pieces[0][which] if is_whole else side_by_side(self._pieces, which)

    def roughness(self, streams: Which) -> Floats:
        return roughness(self._rows(streams), self._weights)

    def peaks(self) -> Floats:
        if not self._ccrs[0].fading.rate:
            ranges = [realign(ccr.extremes, ccr.streams, self._streams, np.nan) for ccr in self._ccrs]
            lowest, highest = ranges[0].T.copy()
            for other in ranges[1:]:
                np.fmin(lowest, other[:, 0], out=lowest)
                np.fmax(highest, other[:, 1], out=highest)
            return np.square(np.fmax(np.fmax(highest - self.profile.mean, self.profile.mean - lowest), 0))
        peaks, mean = np.empty(len(self._streams)), self.profile.mean

        def find(rows: slice) -> None:
            peaks[rows] = largest_square((self._rows(rows) - mean[rows, None]) * np.sqrt(self._weights))

        for_each(find, row_chunks(len(peaks), self.ticks), len(peaks) * self.ticks)
        return peaks

    def square(self, streams: Ints) -> Moments:
        values = self._rows(streams)
        return measure.all_pairs(values, measure.Centred.of(values, self._weights), self._weights)

    def moments(self, streams: Ints, partners: Ints) -> Moments:
        (distinct, which), means = np.unique(partners, return_inverse=True), self.profile.mean
        others = self._rows(distinct), means[distinct], which
        return measure.paired(lambda some: self._rows(streams[some]), means[streams], *others, self._weights)


class DensePart:
    def __init__(self, ccr: DenseCcr, streams: Names) -> None:
        self._ccr, self._streams = ccr, streams
        self.ticks, self.end, self.weight, self.squared_weight = (
            ccr.ticks,
            ccr.end,
            ccr.weight,
            ccr.squared_weight,
        )

    @cached_property
    def profile(self) -> Profile:
        square = self._ccr.moments
        count, weight, mean, fine, m2 = square.own()
        m2 = m2 * ~is_flat(weight, mean, m2)
        cross = square.cross
        if not square.is_whole:  # move from each pair's means to each stream's own
            away = (square.mean - mean[:, None]) + (square.fine - fine[:, None])
            cross = cross + square.weight * away * away.T
        is_exact = (m2 > 0) & (count >= 3) if square.is_whole else None
        own = Profile(count, weight, mean + fine, m2, normalised(cross, m2), is_exact)
        if len(self._streams) == len(self._ccr.streams):
            return own
        count, weight, mean, m2, rows = map(self._aligned, (count, weight, own.mean, m2, own.vectors[:]))
        return Profile(count, weight, mean, m2, Vectors.of(rows))

    def roughness(self, streams: Which) -> Floats:
        return self._aligned(self._ccr.roughness)[streams]

    def peaks(self) -> Floats:
        return self._aligned(self._ccr.peaks)

    def square(self, streams: Ints) -> Moments:
        return self._ccr.moments.among(positions(self._streams, self._ccr.streams)[streams])

    def moments(self, streams: Ints, partners: Ints) -> Moments:
        source = positions(self._streams, self._ccr.streams)
        return self._ccr.moments.pairs(source[streams], source[partners])

    def _aligned(self, array: Floats) -> Floats:
        return realign(array, self._ccr.streams, self._streams, 0)
