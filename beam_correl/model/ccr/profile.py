"""What the search needs from a stretch of ticks, whatever the CCR's form: above all, a unit vector per stream."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from beam_correl.core.arrays import Flags, Floats, Ints
from beam_correl.core.parallel import for_each, row_chunks
from beam_correl.model.ccr.moments import SMALLEST

Which = slice | Ints

_RUN = 128  # terms, whose sum in float32 is good to about 1e-7


@dataclass(frozen=True, eq=False)
class Vectors:
    """The float32 matrix `scale[:, None] * rows[chosen] * fading`, never multiplied out.

    From one window to the next nearly all of `rows` stays the same, but every scale changes. The
    search is bound by memory, so scaling the small results saves it its most expensive pass.
    """

    rows: Floats
    scale: Floats  # float32, for each of `rows`
    fading: Floats | None = None
    chosen: Ints | None = None

    @classmethod
    def of(cls, unit_rows: Floats) -> "Vectors":
        return cls(unit_rows, np.ones(len(unit_rows), np.float32))

    def __len__(self) -> int:
        return len(self.rows if self.chosen is None else self.chosen)

    @property
    def width(self) -> int:
        return self.rows.shape[1]

    @property
    def size(self) -> int:
        return len(self) * self.width

    def subset(self, streams: Ints) -> "Vectors":
        """`streams` rises strictly."""
        if len(streams) == len(self):
            return self
        return replace(self, chosen=streams if self.chosen is None else self.chosen[streams])

    def columns(self, some: slice) -> "Vectors":
        """These are no longer of unit length."""
        return replace(
            self, rows=self.rows[:, some], fading=None if self.fading is None else self.fading[some]
        )

    def __getitem__(self, streams: Which) -> Floats:
        rows, scale = self._unscaled(streams)
        rows = np.multiply(rows, scale[:, None], out=rows if rows.base is None else None)
        return rows if self.fading is None else np.multiply(rows, self.fading, out=rows)

    def dots(self, streams: Which, others: Floats) -> Floats:
        """A row per stream and a column per row of `others`, in the precision of `others`."""
        rows, scale = self._unscaled(streams)
        products = rows.astype(others.dtype, copy=False) @ self._faded(others).T
        products *= scale[:, None]
        return products

    def all_dots(self, others: Floats) -> Floats:
        result = np.empty((len(self), len(others)), np.float32)

        def multiply(rows: slice) -> None:
            result[rows] = self.dots(rows, others)

        self.in_chunks(multiply)
        return result

    def in_chunks(self, work: Callable[[slice], None], count: int | None = None) -> None:
        """Call `work` on runs of `count` streams (by default all)."""
        count = len(self) if count is None else count
        for_each(work, row_chunks(count, self.width), count * self.width)

    def paired_dots(self, streams: Which, others: Floats, precise: bool = False) -> Floats:
        """Each stream with its own row of `others`. If `precise`, only short runs are summed in float32."""
        (rows, scale), others = self._unscaled(streams), self._faded(others)
        if not precise:
            return np.vecdot(rows, others) * scale
        whole = self.width - self.width % _RUN
        runs = (array[:, :whole].reshape(len(rows), whole // _RUN, _RUN) for array in (rows, others))
        sums = np.vecdot(*runs).sum(axis=1, dtype=np.float64)
        return (sums + np.vecdot(rows[:, whole:], others[:, whole:])) * scale

    def sum(self, streams: Which = slice(None), weights: Floats | None = None) -> Floats:
        """The streams' sum; or one for each row of `weights`."""
        rows, scale = self._unscaled(streams)
        return self._faded((scale if weights is None else weights * scale) @ rows)

    def _unscaled(self, streams: Which) -> tuple[Floats, Floats]:
        which = streams if self.chosen is None else self.chosen[streams]
        # `take` is far quicker on short rows, but would copy all of a matrix that is part of a wider one.
        if self.rows.flags.c_contiguous and not isinstance(which, slice):
            return self.rows.take(which, axis=0), self.scale[which]
        return self.rows[which], self.scale[which]

    def _faded(self, array: Floats) -> Floats:
        return array if self.fading is None else array * self.fading


_JITTER = 1e-9


@dataclass(frozen=True, eq=False)
class Profile:
    """Per stream. In `correlations`, a gap counts as the mean."""

    count: Floats
    weight: Floats
    mean: Floats
    m2: Floats  # exactly zero for a constant stream, whose vector is zero too
    correlations: Vectors | Floats  # as vectors whose dot products they are, or as a matrix
    is_exact: Flags | None = None  # the streams whose correlations with one another are good enough to report

    @cached_property
    def vectors(self) -> Vectors:
        """A matrix is factorised, so that one search serves both forms."""
        if isinstance(self.correlations, Vectors):
            return self.correlations
        return Vectors(_factorised(self.correlations).astype(np.float32), (self.m2 > 0).astype(np.float32))

    def among(self, streams: Ints) -> Floats:
        """The matrix of some streams' correlations. `streams` rises strictly."""
        if isinstance(self.correlations, Vectors):
            rows = self.correlations[streams]
            return rows @ rows.T
        return self.correlations if len(streams) == len(self.m2) else self.correlations[streams][:, streams]

    @staticmethod
    def joined(parts: Sequence["Profile"], factors: Sequence[float]) -> "Profile":
        """The parts' vectors side by side, each part having faded by its factor."""
        fading = np.array(factors)[:, None]
        weights, within = (
            np.stack([p.weight for p in parts]) * fading,
            np.stack([p.m2 for p in parts]) * fading,
        )
        weight, mean, between = pooled(weights, np.stack([part.mean for part in parts]))
        m2 = within.sum(axis=0) + np.square(between).sum(axis=0)
        scale = inverse_root(m2)
        shares = (np.sqrt(within) * scale).astype(np.float32)
        columns = [part.vectors[:] * share[:, None] for part, share in zip(parts, shares, strict=True)]
        rows = np.concatenate([*columns, (between * scale).T.astype(np.float32)], axis=1)
        return Profile(np.sum([part.count for part in parts], axis=0), weight, mean, m2, Vectors.of(rows))


def pooled(weights: Floats, means: Floats) -> tuple[Floats, Floats, Floats]:
    """Chan's rule for vectors, given a row per part: the total weight, the mean, and one more column per part.

    That column carries the distance of the part's mean from the whole's. `weights` may have one column.
    """
    weight = weights.sum(axis=0)
    heaviest = weights.argmax(axis=0)  # distances from a real mean are exactly zero for a constant stream
    base = means[heaviest[0]] if len(heaviest) == 1 else means[heaviest, np.arange(len(heaviest))]
    between = means - base
    shift = weights[:, 0] @ between if len(heaviest) == 1 else (weights * between).sum(axis=0)
    shift /= np.maximum(weight, SMALLEST)
    between -= shift
    between *= np.sqrt(weights)
    return weight, base + shift, between


def normalised(cross: Floats, m2: Floats) -> Floats:
    """Co-moments as a matrix of correlations, with enough on its diagonal to be factorised."""
    scale = inverse_root(m2)
    correlations = np.dot(scale[:, None], scale[None])  # quicker than broadcasting
    correlations *= cross
    correlations.ravel()[:: len(scale) + 1] = 1 + _JITTER
    return correlations


def _factorised(correlations: Floats) -> Floats:
    try:
        return np.linalg.cholesky(correlations)
    except np.linalg.LinAlgError:  # singular, and rounding has tipped it over
        values, axes = np.linalg.eigh(correlations)
        return np.asarray(axes * np.sqrt(np.maximum(values, 0)))


def inverse_root(m2: Floats) -> Floats:
    return (m2 > SMALLEST) / np.sqrt(np.maximum(m2, SMALLEST))
