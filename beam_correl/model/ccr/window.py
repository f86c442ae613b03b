"""The correlations over consecutive CCRs, which may mix the two forms."""

from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import groupby

import numpy as np

from beam_correl.core.arrays import Floats, Ints, within_one
from beam_correl.core.block import Names, realign, select, union
from beam_correl.core.parallel import row_chunks
from beam_correl.model.ccr.forms import Ccr, DenseCcr, FactorCcr
from beam_correl.model.ccr.moments import SMALLEST, Moments
from beam_correl.model.ccr.parts import DensePart, RowsPart, side_by_side
from beam_correl.model.ccr.profile import Profile
from beam_correl.model.ccr.row_cache import RowCache

_FEWEST_TO_JUDGE_A_JUMP = 30


class Window:
    """Streams are referred to by their index in `streams`: all that have a value in the window."""

    def __init__(
        self, ccrs: Sequence[Ccr], columns: RowCache | None = None, sums: Sequence[DenseCcr] = ()
    ) -> None:
        """With the `columns` that served the window before, this one is quick, and that one is spent.

        `sums` are fewer CCRs that cover the same ticks, if the caller has them.
        """
        self.segments, ccrs = ccrs, sums or ccrs
        self.streams = union([ccr.streams for ccr in ccrs])
        self.start, self.end, self.clock = ccrs[0].start, ccrs[-1].end, ccrs[0].clock
        self._parts: list[RowsPart | DensePart] = []
        for _, alike in groupby(ccrs, type):
            run = list(alike)
            if factors := [ccr for ccr in run if isinstance(ccr, FactorCcr)]:
                self._parts.append(RowsPart(factors, self.streams, columns or RowCache()))
                columns = None
            else:
                total = reduce(DenseCcr.followed_by, [ccr.dense() for ccr in run])
                self._parts.append(DensePart(total, self.streams))
        self.ticks = newer = sum(part.ticks for part in self._parts)
        self._factors = []  # how far each part has faded by the window's end
        for part in self._parts:
            newer -= part.ticks
            self._factors.append(ccrs[0].fading.after(newer, self.end - part.end))

    @cached_property
    def profile(self) -> Profile:
        profiles = [part.profile for part in self._parts]
        return profiles[0] if len(profiles) == 1 else Profile.joined(profiles, self._factors)

    @cached_property
    def weighted_ticks(self) -> float:
        """How many ticks of equal weight the window is worth: Kish's size."""
        faded = list(zip(self._parts, self._factors, strict=True))
        weight = sum(part.weight * factor for part, factor in faded)
        return weight**2 / sum(part.squared_weight * factor**2 for part, factor in faded)

    @cached_property
    def peaks(self) -> Floats:
        """The most that one tick adds to each stream's m2."""
        parts = zip(self._parts, self._factors, strict=True)
        return reduce(np.maximum, (part.peaks() * factor for part, factor in parts))

    @property
    def is_in_rows(self) -> bool:
        """Whether the profile's vectors begin with a column for each tick, in order."""
        return len(self._parts) == 1 and isinstance(self._parts[0], RowsPart)

    @cached_property
    def held(self) -> "HeldTicks":
        return HeldTicks(self.segments, self.streams)

    def roughness(self, streams: Ints | slice) -> Floats:
        """A row per stream: the weighted sum of its squared steps from tick to tick, and their weight."""
        total = self._parts[-1].roughness(streams)
        for part, factor in zip(self._parts[:-1], self._factors, strict=False):
            total = total + part.roughness(streams) * factor
        return total

    def autocorrelations(self, streams: Ints | slice) -> Floats:
        """At a lag of one tick. Von Neumann's estimate needs no mean, so it adds up across segments."""
        profile, total = self.profile, self.roughness(streams)
        expected = 2 * total[:, 1] * profile.m2[streams] / (profile.weight[streams] + SMALLEST)
        return (expected - np.minimum(total[:, 0], 2 * expected)) / (expected + SMALLEST)

    def jumpy_streams(self) -> Names:
        """The streams whose variance is mostly one tick, such as a stock split."""
        m2, count = self.profile.m2, self.profile.count
        return select(self.streams, (self.peaks > m2 / 2) & (m2 > 0) & (count >= _FEWEST_TO_JUDGE_A_JUMP))

    def correlations(self, streams: Ints, partners: Ints) -> Floats:
        """Weighted Pearson for each pair, over the ticks at which both have a value; NaN if undefined."""
        is_exact = self.profile.is_exact
        if is_exact is None:
            result = self._from_moments(streams, partners)
        elif np.count_nonzero(is_exact) == len(is_exact):
            result = self._dot_products(streams, partners)
        else:
            result, is_plain = np.empty(len(streams)), is_exact[streams] & is_exact[partners]
            result[is_plain] = self._dot_products(streams[is_plain], partners[is_plain])
            result[~is_plain] = self._from_moments(streams[~is_plain], partners[~is_plain])
        result[(streams == partners) & (result > 0)] = 1
        return result

    def matrices(self, streams: Ints) -> tuple[Floats, Floats]:
        """The correlations and the covariances of every two streams, over the ticks at which both have a value."""
        parts = zip(self._parts, self._factors, strict=True)
        square = reduce(Moments.merged, (part.square(streams).faded(factor) for part, factor in parts))
        correlations, covariances = np.empty((2, len(streams), len(streams)))
        for rows in row_chunks(len(streams), len(streams), cells=100_000):
            left, right = np.divmod(
                np.arange(rows.start * len(streams), rows.stop * len(streams)), len(streams)
            )
            pairs = square.pairs(left, right)
            ticks = pairs.count[0] * (self.weighted_ticks / self.ticks)
            divisor = np.where(ticks > 1, pairs.weight[0] * (1 - 1 / np.maximum(ticks, 1)), np.nan)
            correlations[rows] = pairs.correlations().reshape(-1, len(streams))
            covariances[rows] = (pairs.cross[0] / divisor).reshape(-1, len(streams))
        np.fill_diagonal(correlations, np.sign(correlations.diagonal()))
        return (correlations + correlations.T) / 2, (covariances + covariances.T) / 2

    def _from_moments(self, streams: Ints, partners: Ints) -> Floats:
        if not len(streams):
            return np.empty(0)
        parts = zip(self._parts, self._factors, strict=True)
        moments = (part.moments(streams, partners).faded(factor) for part, factor in parts)
        return reduce(Moments.merged, moments).correlations()

    def _dot_products(self, streams: Ints, partners: Ints) -> Floats:
        """Without gaps the profile is enough: its vectors' rounding costs under 5e-7."""
        if isinstance(matrix := self.profile.correlations, np.ndarray):
            return within_one(matrix[streams, partners])
        vectors, result = self.profile.vectors, np.empty(len(streams))
        distinct = np.bincount(partners).nonzero()[0]
        theirs, places = vectors[distinct], np.zeros(len(vectors), np.intp)
        places[distinct] = np.arange(len(distinct))
        are_all = np.array_equal(streams, np.arange(len(vectors)))  # then no row need be copied

        def multiply(pairs: slice) -> None:
            others = theirs.take(places[partners[pairs]], axis=0)
            result[pairs] = vectors.paired_dots(pairs if are_all else streams[pairs], others, precise=True)

        vectors.in_chunks(multiply, len(streams))
        return within_one(result)


class HeldTicks:
    """The ticks whose values a window still has: all of a factor CCR's, and a dense one's sample."""

    def __init__(self, ccrs: Sequence[Ccr], streams: Names) -> None:
        starts = np.cumsum([0, *(ccr.ticks for ccr in ccrs)])
        samples = [
            (sample, start) for ccr, start in zip(ccrs, starts, strict=False) if (sample := ccr.sample)
        ]
        self._blocks, self._streams = [sample.block for sample, _ in samples], streams
        self.is_spread = len(samples) == len(ccrs)  # over the whole window; format 1 kept no samples
        none = np.empty(0, np.int64)
        self.times = np.concatenate([none, *(block.times for block in self._blocks)])
        places = np.concatenate([none, *(sample.places + start for sample, start in samples)])
        fading = ccrs[0].fading
        ages = ccrs[-1].end - self.times if fading.by_time else starts[-1] - 1 - places
        self.weights: Floats = np.exp(-fading.rate * ages)

    @cached_property
    def _pieces(self) -> list[Floats]:
        return [realign(block.values, block.streams, self._streams, np.nan) for block in self._blocks]

    def values(self, streams: Ints) -> Floats:
        """A copy, with a row per stream."""
        return side_by_side(self._pieces, streams) if self._pieces else np.empty((len(streams), 0))
