"""A piece is a batch in a scratch file, sorted by time, so that any stretch of it can be read alone."""

from dataclasses import dataclass, field

import numpy as np

from beam_correl.core import Batch, Block, Clock, Ints, Names, Rows
from beam_correl.core.parallel import row_chunks
from beam_correl.dataflow.batch.scratch import Kept, Scratch, Write
from beam_correl.store import codec
from beam_correl.ticks.order import stable_order
from beam_correl.ticks.transforms import LARGEST

VALUES_PER_SAMPLE = 32_768
_FENCE_VALUES = 512
_COPIED_AT_ONCE = 2**17  # values; so many stay in the cache

Arrived = tuple[int, ...]  # sorts pieces by their place in the input; the first number is of the file


@dataclass(frozen=True, eq=False)
class Piece:
    first: int
    last: int
    clock: Clock
    record: np.dtype  # of a row, or of a block's tick
    head: Kept  # the streams, and the time of every few records
    records: Kept
    arrived: Arrived = ()
    samples: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # of the values' times

    def streams(self, scratch: Scratch) -> Names:
        return tuple(scratch.load(self.head)[0])

    def read(self, scratch: Scratch, first: int, last: int) -> tuple[Batch, Ints | None]:
        """What it has from the time `first` to `last`, with the stamps if it has those."""
        first, last = max(first, self.first), min(last, self.last)
        (streams, fences, step), size = scratch.load(self.head), self.record.itemsize
        start = step * max(0, int(fences.searchsorted(first)) - 1) * size
        stop = min(self.records.size, step * int(fences.searchsorted(last, "right")) * size)
        records = np.frombuffer(scratch.read(self.records, start, max(start, stop)), self.record)
        records = records[records["time"].searchsorted(first) : records["time"].searchsorted(last, "right")]
        fields = self.record.names or ()
        times, stamps = records["time"].copy(), records["stamp"].copy() if "stamp" in fields else None
        if "code" in fields:
            return Rows(times, records["code"].copy(), records["value"].copy(), streams, self.clock), stamps
        values = np.empty((len(streams), len(times)))
        for rows in row_chunks(len(streams), len(times), cells=_COPIED_AT_ONCE):
            values[rows] = records["value"][:, rows].T
        return Block(times, streams, values, self.clock), stamps


def keep_piece(write: Write, batch: Batch, arrived: Arrived = (), stamps: Ints | None = None) -> Piece:
    """`stamps` says when each row or tick arrived, where their order means nothing."""
    order = stable_order(batch.times)
    batch = batch.ticks(order)
    columns: dict[str, np.ndarray] = {} if stamps is None else {"stamp": stamps[order]}
    if isinstance(batch, Rows):
        batch = batch.compact()
        columns["code"] = batch.codes.astype(np.int32, copy=False)
    columns |= {"time": batch.times, "value": batch.values.T}
    record = np.dtype([(name, column.dtype, column.shape[1:]) for name, column in columns.items()])
    width = max(1, batch.values.size // len(batch))

    def encoded(some: slice) -> memoryview:
        records = np.empty(len(batch.times[some]), record)
        for name, column in columns.items():
            records[name] = column[some]
        return records.view(np.uint8).data

    step = max(1, _FENCE_VALUES // width)
    head = write(codec.encode_in_pieces((batch.streams, batch.times[::step], step)))
    at_once = max(16, _COPIED_AT_ONCE // width)
    records = write(encoded(slice(at, at + at_once)) for at in range(0, len(batch), at_once))
    first, last = batch.times[[0, -1]].tolist()
    return Piece(first, last, batch.clock, record, head, records, arrived, _samples(batch, width, arrived))


def _samples(batch: Batch, width: int, arrived: Arrived) -> Ints:
    """Times that have a value. They start at random, or files that have the same times would all give the same."""
    start = np.random.default_rng(arrived).integers(VALUES_PER_SAMPLE)
    ticks = np.arange(start, batch.values.size, VALUES_PER_SAMPLE) // width
    is_value = np.abs(batch.values[..., ticks]) < LARGEST
    return batch.times[ticks[np.atleast_2d(is_value).any(axis=0)]]
