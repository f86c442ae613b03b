"""The factor CCRs of a sliding window, side by side in one float32 matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from beam_correl.core.arrays import Floats
from beam_correl.core.block import Names, realign
from beam_correl.core.parallel import for_each, row_chunks
from beam_correl.model.ccr.forms import FactorCcr
from beam_correl.model.ccr.measure import Centred
from beam_correl.model.ccr.moments import SMALLEST, is_flat
from beam_correl.model.ccr.profile import Profile, Vectors, inverse_root, pooled

_SPARE = 0.25  # of a window: how far it slides before it is moved back to the left
_EXPONENT_STEP = 100


@dataclass(frozen=True, eq=False)
class _Segment:
    ccr: FactorCcr
    count: Floats
    weight: Floats
    mean: Floats
    m2: Floats
    is_whole: bool


class RowCache:
    """A cache: each segment is centred on its own means and written once, however many windows it is in.

    What `profile` gives depends on its arguments alone, and is valid until the next call.
    """

    def __init__(self) -> None:
        self._streams: Names = ()
        self._segments: list[_Segment] = []
        self._matrix = np.empty((0, 0), np.float32)
        self._start = 0
        self._exponents = np.empty(0, np.intc)  # rows are stored times 2^-exponent, to fit float32's range

    def profile(self, ccrs: Sequence[FactorCcr], streams: Names) -> Profile:
        kept = self._keep(ccrs, streams)
        self._segments += [_described(ccr, streams) for ccr in ccrs[kept:]]
        edges = np.cumsum([0, *(ccr.ticks for ccr in ccrs)]).tolist()
        ticks, end = edges[-1], ccrs[-1].end
        # A lone segment's mean is the window's, so it needs no column for the difference.
        window = self._room(edges[kept], ticks + len(ccrs) * (len(ccrs) > 1))
        factors = np.array(
            [c.fading.after(ticks - stop, end - c.end) for c, stop in zip(ccrs, edges[1:], strict=True)]
        )
        count, weight, mean, m2, unfaded, exponents = self._pool(factors, window[:, ticks:])

        rescaled = np.flatnonzero(exponents != self._exponents) if kept else ()
        self._exponents = exponents
        for index in range(0 if len(rescaled) else kept, len(ccrs)):
            rows = realign(_centred(ccrs[index]).rows, ccrs[index].streams, streams, 0)
            which = slice(None) if index >= kept else rescaled
            window[which, edges[index] : edges[index + 1]] = _shrunk(rows[which], exponents[which])

        scale = np.minimum(np.ldexp(inverse_root(m2), exponents), 1e38).astype(np.float32)
        fading = None
        if ccrs[0].fading.rate:
            fading = np.ones(window.shape[1], np.float32)
            fading[:ticks] = np.repeat(np.sqrt(factors), np.diff(edges))
        # A vector falls short with gaps, where the means' rounding shows, or beside a faded spike.
        is_exact = (count == ticks) & (count >= 3)
        is_exact &= m2 > np.maximum(1e-16 * weight * np.square(mean), 1e-30 * unfaded)
        return Profile(count, weight, mean, m2, Vectors(window, scale, fading), is_exact)

    def _keep(self, ccrs: Sequence[FactorCcr], streams: Names) -> int:
        """Forget all but the segments that `ccrs` begins with, and say how many those are."""
        if streams is not self._streams and streams != self._streams:
            self._streams, self._segments = streams, []
        known = [segment.ccr for segment in self._segments]
        first = known.index(ccrs[0]) if ccrs[0] in known else len(known)
        kept = next(
            (i for i, (a, b) in enumerate(zip(known[first:], ccrs, strict=False)) if a is not b), None
        )
        self._segments = self._segments[first:][: len(ccrs) if kept is None else kept]
        self._start += sum(ccr.ticks for ccr in known[:first])
        return len(self._segments)

    def _room(self, filled: int, width: int) -> Floats:
        """The window's place in the matrix, where its first `filled` columns already stand."""
        old, start = self._matrix, self._start
        if len(old) != len(self._streams) or not width <= old.shape[1] <= 2 * width:
            spare = int(width * _SPARE) if len(self._segments) > 1 else 0
            self._matrix = np.empty((len(self._streams), width + spare), np.float32)
        if self._matrix is not old or start + width > old.shape[1]:
            self._start = 0
            for rows in row_chunks(len(old), filled) if filled else ():
                self._matrix[rows, :filled] = old[rows, start : start + filled]
        return self._matrix[:, self._start : self._start + width]

    def _pool(self, factors: Floats, columns: Floats) -> tuple[np.ndarray, ...]:
        """Each stream's figures over all segments. Fills `columns` with the distances of their means."""
        segments, count = self._segments, len(self._streams)
        counts, weight, mean, m2, unfaded = np.empty((5, count))
        exponents = np.empty(count, np.intc)
        are_whole = all(segment.is_whole for segment in segments)

        def pool(rows: slice) -> None:
            some = slice(1) if are_whole else rows  # without gaps, all streams weigh the same
            weights = np.array([segment.weight[some] for segment in segments]) * factors[:, None]
            within = np.array([segment.m2[rows] for segment in segments])
            weight[rows], mean[rows], between = pooled(weights, np.array([s.mean[rows] for s in segments]))
            spread = np.einsum("ij,ij->j", between, between)
            counts[rows] = np.sum([segment.count[some] for segment in segments], axis=0)
            m2[rows], unfaded[rows] = factors @ within + spread, within.sum(axis=0) + spread
            exponents[rows] = (
                (np.frexp(unfaded[rows])[1] // 2 + _EXPONENT_STEP // 2) // _EXPONENT_STEP * _EXPONENT_STEP
            )
            if columns.shape[1]:
                columns[rows] = _shrunk(between.T, exponents[rows])

        for_each(pool, row_chunks(count, len(segments), cells=150_000), count * len(segments))
        m2[m2 <= SMALLEST] = 0
        return counts, weight, mean, m2, unfaded, exponents


def _shrunk(rows: Floats, exponents: np.ndarray) -> Floats:
    return np.ldexp(rows, -exponents[:, None]) if exponents.any() else rows


@lru_cache(maxsize=1)  # the newest segment is asked for several times in a row
def _centred(ccr: FactorCcr) -> Centred:
    return Centred.of(ccr.block.values, ccr.fading.weights(ccr.block.times))


def _described(ccr: FactorCcr, streams: Names) -> _Segment:
    centred = _centred(ccr)
    m2 = centred.m2 * ~is_flat(centred.weight, centred.mean, centred.m2)
    arrays = (centred.count, centred.weight, centred.mean + centred.fine, m2)
    count, weight, mean, m2 = (realign(array, ccr.streams, streams, 0) for array in arrays)
    return _Segment(
        ccr, count, weight, mean, m2, centred.present is None and len(ccr.streams) == len(streams)
    )
