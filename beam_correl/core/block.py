"""The two shapes in which values travel: wide blocks and long rows. A batch is either.

A batch that has just been read has its times in any order, and they may repeat. Everything after
`ticks.order.in_order` takes whole ticks in time order, with at most one value for each stream.
"""

from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress, repeat

import numpy as np

from beam_correl.core.arrays import Flags, Floats, Ints
from beam_correl.core.errors import InputError
from beam_correl.core.time import Clock

Names = tuple[str, ...]
Group = str | None  # None if the streams are not in groups

_PIVOT_CELLS = 4_000_000
_FAR_LONGER, _FEW_TO_INSERT = 16, 100
_SMALL_BLOCK, _CELLS_PER_VALUE = 16_000, 2


@dataclass(frozen=True, eq=False)
class Block:
    """Ticks of many streams.

    `streams` is sorted and unique, and `values` is float64 with a row per stream and a column per
    tick. NaN is a gap.
    """

    times: Ints
    streams: Names
    values: Floats
    clock: Clock = Clock.TICKS

    def __len__(self) -> int:
        return len(self.times)

    def ticks(self, which: slice | Flags | Ints) -> "Block":
        return Block(self.times[which], self.streams, self.values[:, which], self.clock)

    def normalised(self) -> "Block":
        """Check a block that a user made, and put its streams and ticks in order."""
        times, values = np.asarray(self.times), np.asarray(self.values, np.float64)
        clock = Clock.NAIVE if times.dtype.kind == "M" and self.clock is Clock.TICKS else self.clock
        times = (times.astype("M8[ns]") if times.dtype.kind == "M" else times).astype(np.int64)
        if values.shape != (len(self.streams), len(times)):
            raise InputError(
                f"A block of {len(self.streams)} streams and {len(times)} ticks has values of shape "
                f"{values.shape}. They need a row per stream."
            )
        streams = tuple(sorted(set(self.streams)))
        if len(streams) < len(self.streams) or len(np.unique(times)) < len(times):
            raise InputError("A block names a stream twice, or holds a time twice.")
        block = Block(times, streams, realign(values, tuple(self.streams), streams, np.nan), clock)
        return block if (times[1:] > times[:-1]).all() else block.ticks(np.argsort(times))

    def rows(self) -> "Rows":
        ticks, codes = np.nonzero(np.isfinite(self.values.T))
        return Rows(self.times[ticks], codes, self.values[codes, ticks], self.streams, self.clock)


@dataclass(frozen=True, eq=False)
class Rows:
    """Values in long form: `values[i]` belongs to `streams[codes[i]]` at `times[i]`.

    `streams` is sorted and unique, and values are finite.
    """

    times: Ints
    codes: Ints
    values: Floats
    streams: Names
    clock: Clock = Clock.TICKS

    def __len__(self) -> int:
        return len(self.times)

    def ticks(self, which: slice | Flags | Ints) -> "Rows":
        return replace(self, times=self.times[which], codes=self.codes[which], values=self.values[which])

    def rows(self) -> "Rows":
        return self

    def compact(self) -> "Rows":
        """The same rows, without the names that none of them uses."""
        is_used = np.bincount(self.codes, minlength=len(self.streams)) > 0
        if is_used.all():
            return self
        return replace(self, streams=select(self.streams, is_used), codes=(is_used.cumsum() - 1)[self.codes])

    def blocks(self) -> Iterator[Block]:
        """Pivot into blocks of bounded size, however sparse the rows are."""
        starts = np.append(tick_starts(self.times), len(self))
        if len(self.streams) * (len(starts) - 1) > max(_SMALL_BLOCK, _CELLS_PER_VALUE * len(self)):
            # Where names come and go, each half has fewer. Where all stay, halving gains nothing.
            middle = starts[len(starts) // 2]
            halves = [
                half.compact() for half in map(self.ticks, (slice(middle), slice(middle, None))) if len(half)
            ]
            if all(4 * len(half.streams) < 3 * len(self.streams) for half in halves):
                yield from chain.from_iterable(half.blocks() for half in halves)
                return
        step = max(1, _PIVOT_CELLS // max(1, len(self.streams)))
        for first in range(0, len(starts) - 1, step):
            edges = starts[first : first + step + 1]
            rows = slice(edges[0], edges[-1])
            values = np.full((len(self.streams), len(edges) - 1), np.nan)
            values[self.codes[rows], np.repeat(np.arange(len(edges) - 1), np.diff(edges))] = self.values[rows]
            yield Block(self.times[edges[:-1]], self.streams, values, self.clock)


Batch = Block | Rows


def tick_starts(times: Ints) -> Ints:
    """Where each run of equal times begins."""
    is_new = np.ones(len(times), bool)
    is_new[1:] = times[1:] != times[:-1]
    return np.flatnonzero(is_new)


def union(name_sets: Sequence[Names]) -> Names:
    longest = max(name_sets, key=len)
    others = [names for names in name_sets if names is not longest and names != longest]
    if _FAR_LONGER * sum(map(len, others)) > len(longest):
        return tuple(sorted(dict.fromkeys(chain(longest, *others))))
    new = {name for names in others for name in select(names, positions(names, longest) < 0)}
    if len(new) > _FEW_TO_INSERT:
        return tuple(sorted(chain(longest, new)))
    merged = list(longest) if new else []
    for name in new:
        insort(merged, name)
    return tuple(merged) or longest


def positions(names: Sequence[str], within: Names) -> Ints:
    """The index of each name in `within`, or -1. If `within` is far longer, it must be sorted."""
    if names is within or names == within:
        return np.arange(len(names))
    if _FAR_LONGER * len(names) < len(within) > _FAR_LONGER:
        found = ((name, bisect_left(within, name, hi=len(within) - 1)) for name in names)
        return np.array([at if within[at] == name else -1 for name, at in found], np.intp)
    index = dict(zip(within, range(len(within)), strict=True))
    return np.fromiter(map(index.get, names, repeat(-1)), np.intp, len(names))


def has_values(values: Floats, axis: int) -> Flags:
    return np.asarray(~np.isnan(values).all(axis=axis))


def select(names: Names, keep: Flags) -> Names:
    if np.count_nonzero(keep) == len(keep):
        return names
    return tuple(compress(names, keep.tolist()))


def realign(values: np.ndarray, names: Names, onto: Names, fill: float) -> np.ndarray:
    """Rearrange rows that belong to `names` so that they belong to `onto`."""
    if names is onto or names == onto:
        return values
    source = positions(onto, names)
    result = np.full((len(onto), *values.shape[1:]), fill, values.dtype)
    result[source >= 0] = values[source[source >= 0]]
    return result


def concatenate(blocks: Sequence[Block]) -> Block:
    """Join blocks that follow one another in time."""
    if len(blocks) == 1:
        return blocks[0]
    streams = union([block.streams for block in blocks])
    values = np.concatenate([realign(b.values, b.streams, streams, np.nan) for b in blocks], axis=1)
    return Block(np.concatenate([block.times for block in blocks]), streams, values, blocks[0].clock)


def join_rows(parts: Sequence[Rows]) -> Rows:
    """Put rows end to end, under one list of names."""
    if len(parts) == 1:
        return parts[0]
    streams = union([part.streams for part in parts])
    codes = np.concatenate([positions(part.streams, streams)[part.codes] for part in parts])
    times, values = (
        np.concatenate([part.times for part in parts]),
        np.concatenate([part.values for part in parts]),
    )
    return Rows(times, codes, values, streams, parts[0].clock)
