"""A unit vector per stream, such that a dot product is a correlation."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from beam_correl.core.arrays import Floats, Ints
from beam_correl.core.parallel import for_each, row_chunks

Which = slice | Ints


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

    def paired_dots(self, streams: Which, others: Floats) -> Floats:
        """Each stream with its own row of `others`."""
        rows, scale = self._unscaled(streams)
        return np.vecdot(rows, self._faded(others)) * scale

    def sum(self, streams: Which = slice(None), weights: Floats | None = None) -> Floats:
        """The streams' sum; or one for each row of `weights`."""
        rows, scale = self._unscaled(streams)
        return self._faded((scale if weights is None else weights * scale) @ rows)

    def _unscaled(self, streams: Which) -> tuple[Floats, Floats]:
        which = streams if self.chosen is None else self.chosen[streams]
        return self.rows[which], self.scale[which]

    def _faded(self, array: Floats) -> Floats:
        return array if self.fading is None else array * self.fading
