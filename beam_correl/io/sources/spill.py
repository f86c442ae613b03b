"""Pieces of an archive that wait for their turn: in memory up to a budget, then in a temporary file."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import BinaryIO

import numpy as np

from beam_correl.core.arrays import Floats, Ints
from beam_correl.core.block import Block
from beam_correl.core.errors import InputError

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


class Run:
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
