"""The one rule for order and repeats.

Values go in order of time. Of several for one stream and time, the last to arrive counts. A gap replaces nothing.
Where values go into buckets, they all count instead, less those that another file repeats.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from beam_correl.core import (
    Batch,
    Block,
    Flags,
    Floats,
    InputError,
    Ints,
    Rows,
    concatenate,
    join_rows,
    quoted,
    tick_starts,
)

T = TypeVar("T")

_CELLS_PER_VALUE = 4  # a batch that is any sparser stays in long form


@dataclass
class Repeats:
    """Counts the values that a later one, of the same stream and time, replaced."""

    values: int = 0  # all that were seen
    replaced: int = 0
    changed: int = 0  # replaced by a different value
    example: str = ""  # where one of those was
    all_count: bool = False  # as they do where they go into buckets
    shared: int = 0  # then, the values that count beside another of their stream and time

    def add(self, later: "Repeats") -> None:
        self.values += later.values
        self.replaced += later.replaced
        self.changed += later.changed
        self.shared += later.shared
        self.example, self.all_count = self.example or later.example, later.all_count


def in_order(
    arrivals: Sequence[Batch],
    repeats: Repeats | None = None,
    stamps: Sequence[Ints] | None = None,
    files: Ints | None = None,
) -> Batch | None:
    """One batch of whole ticks in time order, or None if there is nothing in `arrivals`.

    Where their order means nothing, `stamps` says when each of their rows or ticks arrived. Otherwise `files`
    may number the file of each of their rows.
    """
    repeats = repeats or Repeats()
    if not any(map(len, arrivals)):
        return None
    blocks = [batch for batch in arrivals if isinstance(batch, Block)]
    if len(blocks) == len(arrivals):
        times = np.concatenate([block.times for block in blocks])
        order = stable_order(times)
        if len(tick_starts(times[order])) == len(times):
            repeats.values += sum(block.values.size for block in blocks)
            return concatenate([block for block in blocks if len(block)]).ticks(order)
    rows = join_rows([batch.rows() for batch in arrivals]).compact()
    if stamps is None:
        return _settled(rows, repeats, None, files)
    arrived = np.concatenate([_per_value(*pair) for pair in zip(arrivals, stamps, strict=True)])
    order = stable_order(arrived)
    return _settled(rows.ticks(order), repeats, arrived[order])


def _per_value(batch: Batch, stamps: Ints) -> Ints:
    return stamps if isinstance(batch, Rows) else stamps.repeat(np.isfinite(batch.values).sum(axis=0))


def _settled(rows: Rows, repeats: Repeats, arrived: Ints | None, files: Ints | None = None) -> Batch | None:
    if not len(rows):
        return None
    streams, starts = rows.streams, tick_starts(rows.times)
    ticks = np.sort(rows.times[starts])
    ticks = ticks[tick_starts(ticks)]
    columns = np.repeat(np.searchsorted(ticks, rows.times[starts]), np.diff(starts, append=len(rows)))
    repeats.values += len(rows)
    if len(streams) * len(ticks) <= _CELLS_PER_VALUE * len(rows):
        grid = np.full((len(streams), len(ticks)), np.nan)
        grid.ravel()[rows.codes.astype(np.intp, copy=False) * len(ticks) + columns] = rows.values
        if np.count_nonzero(grid == grid) == len(rows):  # so no cell was written twice
            return Block(ticks, streams, grid, rows.clock)

    cells = columns  # in place, as sparse rows are many
    cells *= len(streams)
    cells += rows.codes
    order = stable_order(cells)
    cells, rows = cells[order], rows.ticks(order)
    if (cells[1:] != cells[:-1]).all():
        return rows
    last = np.append(tick_starts(cells)[1:], len(rows)) - 1
    if repeats.all_count:
        counts = np.ones(len(rows), bool) if files is None else ~_copies(cells, rows.values, files[order])
        repeats.replaced += len(rows) - int(counts.sum())
        repeats.shared += int(counts.sum()) - len(last)
        return rows.ticks(counts)
    winner = np.repeat(last, np.diff(last, prepend=-1))
    is_changed = rows.values != rows.values[winner]
    if arrived is not None and (is_tied := is_changed & (arrived[order] == arrived[order][winner])).any():
        raise InputError(
            f"There are two values for {_where(rows, int(is_tied.argmax()))}, and nothing says which is the "
            "later. Give the elements timestamps, and the later one counts; or remove one."
        )
    repeats.replaced += len(rows) - len(last)
    repeats.changed += int(np.count_nonzero(is_changed))
    if is_changed.any() and not repeats.example:
        repeats.example = _where(rows, int(is_changed.argmax()))
    return rows.ticks(last)


def _copies(cells: Ints, values: Floats, files: Ints) -> Flags:
    """Which values a later file has too. Two equal sales in one second, exported twice, are still two."""
    is_copy = np.zeros(len(cells), bool)
    if ((cells[1:] != cells[:-1]) | (files[1:] == files[:-1])).all():
        return is_copy
    order = np.lexsort((files, values, cells))
    is_new = np.append(True, (np.diff(cells[order]) != 0) | (np.diff(values[order]) != 0))
    starts = np.flatnonzero(is_new | np.append(True, np.diff(files[order]) != 0))
    # Each repeat is numbered within its file.
    occurrence = np.arange(len(cells)) - np.repeat(starts, np.diff(starts, append=len(cells)))
    keys = is_new.cumsum() * (occurrence.max() + 1) + occurrence
    by_key = np.argsort(keys, kind="stable")
    is_copy[order[by_key[:-1]]] = np.diff(keys[by_key]) == 0
    return is_copy


def _where(rows: Rows, row: int) -> str:
    return f"{quoted(rows.streams[rows.codes[row]])} at {rows.clock.format(int(rows.times[row]))}"


def overlapping(items: Sequence[T], span: Callable[[T], tuple[int, int]]) -> Iterator[list[T]]:
    """Sets of items whose spans of time touch, in time order. Within a set, items keep their order."""
    spans, members, end = list(map(span, items)), list[int](), 0
    for i in sorted(range(len(items)), key=lambda i: spans[i][0]):
        if members and spans[i][0] > end:
            yield [items[member] for member in sorted(members)]
            members = []
        end = max(end, spans[i][1]) if members else spans[i][1]
        members.append(i)
    if members:
        yield [items[member] for member in sorted(members)]


def stable_order(keys: Ints) -> slice | Ints:
    """The order that sorts the keys and keeps equal ones as they are."""
    if (keys[1:] >= keys[:-1]).all():
        return slice(None)
    # numpy sorts plain integers several times faster than it finds their order, so each position rides in
    # the low bits of its key. A key that needs those bits loses its own lowest, and is put right below.
    position_bits, least = len(keys).bit_length(), int(keys.min())
    lost_bits = max(0, (int(keys.max()) - least).bit_length() + position_bits - 64)
    packed = (keys.astype(np.int64, copy=False) - least).view(np.uint64)
    packed >>= lost_bits
    packed <<= position_bits
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    packed &= (1 << position_bits) - 1
    order = packed.view(np.int64)
    if lost_bits and ((nearly := keys[order])[1:] < nearly[:-1]).any():
        return order[np.argsort(nearly, kind="stable")]
    return order
