"""Put an archive of any size in time order. Its batches wait in memory up to a budget, then in a temporary file."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import BinaryIO

import numpy as np

from beam_correl.core import Batch, Block, Clock, Floats, InputError, Ints, Names, Rows, positions
from beam_correl.ticks.order import Repeats, in_order, overlapping, stable_order

MEMORY_BYTES = 128 * 2**20
FENCE_ROWS = 512
BATCH_VALUES = 2_000_000


@dataclass(frozen=True, eq=False)
class Deferred:
    """A block that is not in memory. If no other shares its span, it needs no merging."""

    first: int
    last: int
    size: int
    load: Callable[[], Block]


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
            int(block.times.min()),
            int(block.times.max()),
            block.values.size,
            lambda: replace(empty, times=times(0, ticks), values=values(0, len(empty.streams))),
        )

    def close(self) -> None:
        if self._file:
            self._file.close()


class SortedRows:
    """Rows sorted by time, taken from the front a stretch of time at a time."""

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


class Sorter:
    """Collects one group's batches as they come, then gives them back as whole ticks in time order."""

    def __init__(self, spill: Spill, repeats: Repeats) -> None:
        self._spill, self._repeats = spill, repeats
        self._waiting: list[tuple[Deferred | SortedRows, int]] = []  # each with the number of its file
        self._codes: dict[str, int] = {}  # of the streams in `SortedRows`, in order of appearance
        self._streams: Names = ()  # the same, sorted
        self._places = np.empty(0, np.intp)  # of each code among those
        self._last_names: Names = ()
        self._recode = np.empty(0, np.int32)  # one more than the code of each of those, or 0
        self.size = 0

    @property
    def stream_count(self) -> int:
        return len(self._codes)

    def add(self, batch: Batch | Deferred, file: int) -> None:
        if not isinstance(batch, Deferred) and not (len(batch) and batch.streams):
            return
        kept = self._spill.defer(batch) if isinstance(batch, Block) else batch
        self._waiting.append((self._sorted(kept) if isinstance(kept, Rows) else kept, file))
        self.size += self._waiting[-1][0].size

    def batches(self, clock: Clock) -> Iterator[tuple[Batch, float]]:
        """Each batch, with how much of `size` it accounts for."""
        for together in overlapping(self._waiting, lambda pair: (pair[0].first, pair[0].last)):
            runs = []
            for one, file in together:
                if isinstance(one, SortedRows):
                    runs.append((one, file))
                    continue
                block = one.load()
                if len(together) == 1 and len(np.unique(block.times)) == len(block):
                    yield in_order([block], self._repeats) or block, one.size
                else:
                    step = max(1, BATCH_VALUES // len(block.streams))
                    some = (block.ticks(slice(at, at + step)).rows() for at in range(0, len(block), step))
                    runs += [(self._sorted(rows), file) for rows in some if len(rows)]
                del block
            scale = sum(one.size for one, _ in together) / max(1, sum(run.size for run, _ in runs))
            for times, codes, values, files in _stretches(runs, self._repeats.all_count):
                self._sort_streams()
                rows = Rows(times, self._places[codes], values, self._streams, clock)
                yield in_order([rows], self._repeats, files=files) or rows, scale * len(rows)

    def _sorted(self, rows: Rows) -> SortedRows:
        if rows.streams is not self._last_names:  # most batches name the same streams as the one before
            self._last_names, self._recode = rows.streams, np.zeros(len(rows.streams), np.int32)
        if (codes := self._recode[rows.codes] - 1).min() < 0:
            new, known = rows.codes[codes < 0], self._codes
            new = np.unique(new) if len(new) < len(rows.streams) else np.flatnonzero(np.bincount(new))
            self._recode[new] = [
                known.setdefault(rows.streams[code], len(known)) + 1 for code in new.tolist()
            ]
            codes = self._recode[rows.codes] - 1
        if 4 * len(rows) < len(
            rows.streams
        ):  # a small group must not hold a table as long as all groups' names
            self._last_names, self._recode = (), self._recode[:0].copy()
        return SortedRows(rows.times, codes, rows.values, self._spill)

    def _sort_streams(self) -> None:
        if len(self._streams) < len(self._codes):
            self._streams = tuple(sorted(self._codes))
            self._places = positions(list(self._codes), self._streams)


def _stretches(
    numbered: list[tuple[SortedRows, int]], with_files: bool
) -> Iterator[tuple[Ints, Ints, Floats, Ints | None]]:
    """The runs' rows, in stretches of time that hold about BATCH_VALUES each."""
    if not numbered:
        return
    runs, files = [run for run, _ in numbered], np.array([file for _, file in numbered], np.int32)
    fences = np.sort(np.concatenate([run.fences for run in runs]))
    step = max(1, BATCH_VALUES // FENCE_ROWS)
    firsts, lasts = np.array([(run.first, run.last) for run in runs]).T
    done = int(firsts.min()) - 1
    for end in np.unique(np.append(fences[step::step], lasts.max())).tolist():
        reached = np.flatnonzero((firsts <= end) & (lasts > done))
        taken = [runs[i].take_through(end) for i in reached]
        times, codes, values = (np.concatenate(arrays) for arrays in zip(*taken, strict=True))
        done = end
        yield (
            times,
            codes,
            values,
            files[reached].repeat([len(some[0]) for some in taken]) if with_files else None,
        )
