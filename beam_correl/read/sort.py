"""Pieces of an archive that wait for their turn: in memory up to a budget, then in a temporary file."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import BinaryIO

import numpy as np

from beam_correl.core.arrays import Floats, Ints
from beam_correl.core.block import Batch, Block, Names, Rows, tick_starts
from beam_correl.core.errors import InputError
from beam_correl.core.time import Clock

MEMORY_BYTES = 128 * 2**20
FENCE_ROWS = 512


@dataclass(frozen=True, eq=False)
class Points:
    """Finite values in the order of their file: `values[i]` belongs to `streams[codes[i]]` at `times[i]`."""

    times: Ints
    codes: Ints
    values: Floats
    streams: Sequence[str]

    def __len__(self) -> int:
        return len(self.times)

    @classmethod
    def of(cls, block: Block) -> "Points":
        is_value = np.isfinite(block.values.T)
        ticks, codes = np.nonzero(is_value)
        return cls(block.times[ticks], codes, block.values.T[is_value], block.streams)


@dataclass(frozen=True, eq=False)
class Deferred:
    """A wide piece that is not in memory. If no other shares its span, it needs no merging."""

    first: int
    last: int
    size: int
    load: Callable[[], Block | Points]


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


class Spill:
    """Keeps arrays, and gives back ranges of their rows."""

    def __init__(self) -> None:
        self._room = MEMORY_BYTES
        self._file: BinaryIO | None = None

    def keep(self, array: np.ndarray) -> Callable[[int, int], np.ndarray]:
        if array.nbytes <= self._room:
            self._room -= array.nbytes
            return lambda start, stop: array[start:stop]
        try:
            file = self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            offset = file.seek(0, 2)
            file.write(np.ascontiguousarray(array).data)
            file.flush()
        except OSError as error:
            raise InputError(
                f"Cannot sort the input in {tempfile.gettempdir()}: {error}. Set TMPDIR to a larger disk."
            ) from error
        dtype, shape, row_bytes = array.dtype, array.shape[1:], array.nbytes // len(array)

        def read(start: int, stop: int) -> np.ndarray:
            rows = np.empty((stop - start, *shape), dtype)
            file.seek(offset + start * row_bytes)
            file.readinto(rows.data)  # type: ignore[attr-defined]
            return rows

        return read

    def defer(self, block: Block) -> Deferred:
        times, values = self.keep(block.times), self.keep(block.values)
        ticks, empty = len(block), Block(np.empty(0, np.int64), block.streams, np.empty((0, 0)), block.clock)
        return Deferred(
            int(block.times[0]),
            int(block.times[-1]),
            block.values.size,
            lambda: replace(empty, times=times(0, ticks), values=values(0, len(empty.streams))),
        )

    def close(self) -> None:
        if self._file:
            self._file.close()


class SortedRows:
    """Points sorted by time, taken from the front a stretch of time at a time."""

    def __init__(self, times: Ints, codes: Ints, values: Floats, spill: Spill) -> None:
        order = stable_order(times)
        times = times[order]
        self.first, self.last, self.size = int(times[0]), int(times[-1]), len(times)
        self.fences = times[::FENCE_ROWS].copy()  # an index, so that little more is read than is wanted
        self._times, self._codes, self._values = map(spill.keep, (times, codes[order], values[order]))
        self._taken = 0

    def take_through(self, time: int) -> tuple[Ints, Ints, Floats]:
        start = self._taken
        bound = min(self.size, FENCE_ROWS * int(np.searchsorted(self.fences, time, "right")))
        times = self._times(start, bound)
        stop = self._taken = start + int(np.searchsorted(times, time, "right"))
        return times[: stop - start], self._codes(start, stop), self._values(start, stop)


BATCH_VALUES = 2_000_000
_CELLS_PER_VALUE = 4  # a batch that is any sparser stays in long form


@dataclass
class Repeats:
    """Values that a later one, of the same stream and time, replaced."""

    values: int = 0  # all that were read
    replaced: int = 0
    changed: int = 0  # replaced by a different value
    example: tuple[str, int] | None = None


class Merger:
    """Collects the pieces of one group, then gives them back as batches of whole ticks.

    Of several values for one stream and time, the one that was added last is kept. A gap replaces nothing.
    """

    def __init__(self, spill: Spill, repeats: Repeats) -> None:
        self._spill, self._repeats = spill, repeats
        self._pieces: list[Deferred | SortedRows] = []
        self._codes: dict[str, int] = {}
        self._sorted: tuple[list[str], Ints] = [], np.empty(0, np.intp)
        self._streams: Names = ()
        self.size = 0

    @property
    def stream_count(self) -> int:
        return len(self._codes)

    def add(self, piece: Block | Points | Deferred) -> None:
        if not isinstance(piece, Deferred) and not (len(piece) and len(piece.streams)):
            return
        kept = self._spill.defer(piece) if isinstance(piece, Block) else piece
        self._pieces.append(self._run(kept) if isinstance(kept, Points) else kept)
        self.size += self._pieces[-1].size

    def batches(self, clock: Clock) -> Iterator[tuple[Batch, float]]:
        """Each batch, with how much of `size` it accounts for."""
        for overlapping in _overlapping(self._pieces):
            runs = []
            for piece in overlapping:
                loaded = piece.load() if isinstance(piece, Deferred) else piece
                if isinstance(loaded, Block) and len(overlapping) == 1:
                    self._repeats.values += piece.size
                    yield loaded, piece.size
                elif isinstance(loaded, SortedRows):
                    runs.append(loaded)
                else:
                    runs += [self._run(points) for points in _as_points(loaded) if len(points)]
                del loaded
            scale = sum(piece.size for piece in overlapping) / max(1, sum(run.size for run in runs))
            for times, codes, values in _stretches(runs):
                yield self._combine(times, codes, values, clock), scale * len(times)

    def _run(self, points: Points) -> SortedRows:
        few_rows = len(points) < len(points.streams)
        used = np.unique(points.codes) if few_rows else np.flatnonzero(np.bincount(points.codes))
        recode, known = np.empty(len(points.streams), np.int32), self._codes
        recode[used] = [known.setdefault(points.streams[code], len(known)) for code in used.tolist()]
        return SortedRows(points.times, recode[points.codes], points.values, self._spill)

    def _stream_rows(self, codes: Ints) -> tuple[Names, Ints]:
        """The sorted names of the streams that occur, and each code's place among them."""
        if len(self._sorted[0]) < len(self._codes):
            names = sorted(self._codes)
            self._sorted = names, np.array([self._codes[name] for name in names], np.intp)
        names, sorted_codes = self._sorted
        occurring = np.flatnonzero(np.bincount(codes, minlength=len(names))[sorted_codes])
        streams = tuple(names[i] for i in occurring.tolist())
        self._streams = self._streams if streams == self._streams else streams
        row_of_code = np.empty(len(names), np.intp)
        row_of_code[sorted_codes[occurring]] = np.arange(len(occurring))
        return self._streams, row_of_code[codes]

    def _combine(self, times: Ints, codes: Ints, values: Floats, clock: Clock) -> Batch:
        streams, rows = self._stream_rows(codes)
        starts = tick_starts(times)
        ticks = np.sort(times[starts])
        ticks = ticks[tick_starts(ticks)]
        columns = np.repeat(np.searchsorted(ticks, times[starts]), np.diff(starts, append=len(times)))
        self._repeats.values += len(values)
        if len(streams) * len(ticks) <= _CELLS_PER_VALUE * len(values):
            grid = np.full((len(streams), len(ticks)), np.nan)
            grid.ravel()[rows * len(ticks) + columns] = values
            if np.count_nonzero(grid == grid) == len(values):  # so no cell was written twice
                return Block(ticks, streams, grid, clock)
        cells = columns * len(streams) + rows
        order = stable_order(cells)
        cells, values = cells[order], values[order]
        starts = tick_starts(cells)
        last = np.append(starts[1:], len(cells)) - 1
        changed = np.flatnonzero(values != np.repeat(values[last], np.diff(last, prepend=-1)))
        self._repeats.replaced += len(cells) - len(last)
        self._repeats.changed += len(changed)
        if len(changed) and not self._repeats.example:
            column, row = divmod(int(cells[changed[0]]), len(streams))
            self._repeats.example = streams[row], int(ticks[column])
        columns, rows = np.divmod(cells[last], len(streams))
        return Rows(ticks[columns], rows, values[last], streams, clock)


def _overlapping(pieces: Sequence[Deferred | SortedRows]) -> Iterator[list[Deferred | SortedRows]]:
    """Sets of pieces whose spans touch, in time order. Within a set, pieces keep their order."""
    members: list[int] = []
    end = 0
    for i in sorted(range(len(pieces)), key=lambda i: pieces[i].first):
        if members and pieces[i].first > end:
            yield [pieces[member] for member in sorted(members)]
            members = []
        end = max(end, pieces[i].last) if members else pieces[i].last
        members.append(i)
    if members:
        yield [pieces[member] for member in sorted(members)]


def _as_points(piece: Block | Points) -> Iterator[Points]:
    if isinstance(piece, Points):
        yield piece
        return
    step = max(1, BATCH_VALUES // len(piece.streams))
    for first in range(0, len(piece), step):
        yield Points.of(piece.ticks(slice(first, first + step)))


def _stretches(runs: list[SortedRows]) -> Iterator[tuple[Ints, Ints, Floats]]:
    """The runs' rows, in stretches of time that hold about BATCH_VALUES each."""
    if not runs:
        return
    fences = np.sort(np.concatenate([run.fences for run in runs]))
    step = max(1, BATCH_VALUES // FENCE_ROWS)
    firsts, lasts = np.array([(run.first, run.last) for run in runs]).T
    done = int(firsts.min()) - 1
    for end in np.unique(np.append(fences[step::step], lasts.max())).tolist():
        taken = [runs[i].take_through(end) for i in np.flatnonzero((firsts <= end) & (lasts > done))]
        times, codes, values = (np.concatenate(arrays) for arrays in zip(*taken, strict=True))
        done = end
        yield times, codes, values
