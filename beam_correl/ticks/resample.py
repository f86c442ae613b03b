"""Put streams that have their own clocks onto one grid."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from beam_correl.core import (
    Block,
    Floats,
    Ints,
    Length,
    Names,
    Rows,
    join_rows,
    realign,
    select,
    tick_starts,
    union,
)

_CELLS = 4_000_000


@dataclass(eq=False)
class Resampler:
    """A bucket is labelled by its start, and is released once a later bucket has a value."""

    width: int
    aggregate: str
    fill: int
    open_rows: Rows | None = None  # the newest bucket, kept raw so that later rows can join it
    carried: Block | None = None  # the last released tick
    carried_since: Floats | None = None  # for each of its streams, how many buckets old the value is
    calendar: str = ""  # with `width`, it makes the bucket's Length

    @property
    def bucket(self) -> Length:
        return Length(self.width, True, self.calendar)

    @property
    def open_time(self) -> int | None:
        return self.bucket.floor(int(self.open_rows.times[0])) if self.open_rows else None

    def push(self, rows: Rows) -> Iterator[Block]:
        if not len(rows):
            return
        rows = join_rows([self.open_rows, rows]) if self.open_rows else rows
        cut = int(np.searchsorted(rows.times, self.bucket.floor(int(rows.times[-1]))))
        self.open_rows = rows.ticks(np.arange(len(rows)) >= cut).compact()
        if cut:
            yield from self._release(rows.ticks(slice(cut)), self.bucket.number(int(rows.times[-1])))

    def close_before(self, time: int) -> Iterator[Block]:
        """Release the open bucket now, as the next value is known to come in the bucket of `time`."""
        if self.open_rows and self.open_rows.times[0] < self.bucket.floor(time):
            rows, self.open_rows = self.open_rows, None
            yield from self._release(rows, self.bucket.number(time))

    def preview(self) -> list[Block]:
        """The open bucket as it stands."""
        if not self.open_rows:
            return []
        number = self.bucket.number(int(self.open_rows.times[0]))
        return list(replace(self)._release(self.open_rows, number + 1))

    def _release(self, rows: Rows, limit: int) -> Iterator[Block]:
        """The ticks of `rows`' buckets and of those that filling reaches, all before bucket `limit`."""
        buckets = self.bucket.number(rows.times)
        occupied = buckets[tick_starts(buckets)]
        reach = np.minimum(np.diff(occupied, append=limit), self.fill + 1)
        ticks = np.repeat(occupied - (reach.cumsum() - reach), reach) + np.arange(reach.sum())
        step = max(1, _CELLS // len(rows.streams))
        for first in range(0, len(ticks), step):
            some = ticks[first : first + step]
            start, stop = np.searchsorted(buckets, [some[0], some[-1] + 1])
            columns = np.searchsorted(some, buckets[start:stop])
            values = self._aggregate(rows.ticks(slice(start, stop)), columns, len(some))
            block = Block(self.bucket.start(some), rows.streams, values, rows.clock)
            yield self._filled(block, some) if self.fill else block

    def _aggregate(self, rows: Rows, columns: Ints, width: int) -> Floats:
        cells, size = rows.codes.astype(np.intp) * width + columns, len(rows.streams) * width
        counts = np.bincount(cells, minlength=size)
        if self.aggregate == "last":
            newest = np.full(size, -1)
            np.maximum.at(newest, cells, np.arange(len(cells)))
            return np.append(rows.values, np.nan)[newest].reshape(-1, width)
        # Summing distances from the bucket's least value keeps the mean of a constant stream constant.
        least = np.full(size, np.inf)
        np.minimum.at(least, cells, rows.values)
        least[counts == 0] = np.nan
        excess = np.bincount(cells, rows.values - least[cells], size)
        values = (
            least * counts + excess if self.aggregate == "sum" else least + excess / np.maximum(counts, 1)
        )
        return values.reshape(-1, width)

    def _filled(self, block: Block, buckets: Ints) -> Block:
        streams: Names = union([block.streams, self.carried.streams]) if self.carried else block.streams
        values = np.full((len(streams), len(block) + 1), np.nan)
        values[:, 1:] = realign(block.values, block.streams, streams, np.nan)
        seen = np.tile(np.append(0.0, buckets - buckets[0]), (len(streams), 1))
        if self.carried and self.carried_since is not None:
            values[:, 0] = realign(self.carried.values[:, 0], self.carried.streams, streams, np.nan)
            since = realign(self.carried_since, self.carried.streams, streams, 0)
            seen[:, 0] = self.bucket.number(int(self.carried.times[0])) - buckets[0] - since
        source = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(values.shape[1])), axis=1)[
            :, 1:
        ]
        ages = (buckets - buckets[0]) - np.take_along_axis(seen, source, 1)
        values = np.where(ages <= self.fill, np.take_along_axis(values, source, 1), np.nan)
        alive = ~np.isnan(values[:, -1])
        self.carried = Block(block.times[-1:], select(streams, alive), values[alive, -1:], block.clock)
        self.carried_since = ages[alive, -1]
        return replace(block, streams=streams, values=values)
