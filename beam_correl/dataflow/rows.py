"""A user's bounded rows or blocks, gathered into pieces."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.timestamp import Timestamp

from beam_correl.core import Batch, Block, Group, InputError, Ints, concatenate
from beam_correl.dataflow.batch.pieces import keep_piece
from beam_correl.dataflow.batch.scratch import Scratch
from beam_correl.read.decode import Decoder
from beam_correl.read.formats.table import ArrowTable, Chunk
from beam_correl.read.options import ReadOptions
from beam_correl.read.recipe import Sniffer

_ROWS_AT_ONCE = 200_000
_CELLS_PER_ROW = 20  # of a block take about as much memory as one row does
ROW_COLUMNS = ReadOptions(time_column=("time",), stream_column=("stream",), value_column="value")

# A PCollection has no order, so Beam's timestamps say which of two values is the later.
_Stamped = tuple[Batch, Ints]


class GatherFn(beam.DoFn):
    """(time, stream, value) rows or blocks, each alone or as (group, that) → (group, Piece)."""

    def __init__(self, scratch: Scratch) -> None:
        super().__init__()
        self._scratch = scratch

    def start_bundle(self) -> None:
        self._rows: dict[Group, list[tuple[Any, int]]] = defaultdict(list)
        self._blocks: dict[Group, list[tuple[Block, int]]] = defaultdict(list)
        self._held = 0.0

    def process(self, element: Any, timestamp: Any = beam.DoFn.TimestampParam) -> Iterator[Any] | None:
        group, element = split_group(element)
        if isinstance(element, Block):
            self._blocks[group].append((block := element.normalised(), timestamp.micros))
            self._held += 1 + block.values.size / _CELLS_PER_ROW
        else:
            self._rows[group].append((element, timestamp.micros))
            self._held += 1
        return self.finish_bundle() if self._held >= _ROWS_AT_ONCE else None

    def finish_bundle(self) -> Iterator[Any]:
        held, pieces = ((self._rows, _decoded), (self._blocks, _joined)), list[Any]()
        self.start_bundle()
        with self._scratch.file() as write:
            for groups, batches in held:
                for group, elements in groups.items():
                    for batch, stamps in batches(elements):
                        if batch.values.size:
                            arrived = (
                                0,
                                int(batch.times[0]) % 2**32,
                                len(pieces),
                            )  # it only varies the samples
                            pieces.append((group, keep_piece(write, batch, arrived, stamps)))
        return map(GlobalWindows.windowed_value, pieces)


def _joined(stamped_blocks: list[tuple[Block, int]]) -> Iterator[_Stamped]:
    alike = defaultdict(list)
    for block, stamp in stamped_blocks:
        alike[block.streams, block.clock].append((block, stamp))
    for some in alike.values():
        blocks, stamps = zip(*some, strict=True)
        yield concatenate(blocks), np.repeat(stamps, list(map(len, blocks)))


def _decoded(stamped_rows: list[tuple[Any, int]]) -> Iterator[_Stamped]:
    rows, stamps = zip(*stamped_rows, strict=True)
    try:
        times, streams, values = zip(*map(row_fields, rows), strict=True)
        if isinstance(times[0], Timestamp):
            time = pa.array([time.micros for time in times], pa.timestamp("us", "UTC"))
        else:
            time = pa.array(np.array(times) if isinstance(times[0], np.generic) else times)
        numbers = np.array(values, np.float64)
        table = pa.table({"time": time, "stream": list(map(str, streams)), "value": numbers})
    except (TypeError, ValueError, KeyError, AttributeError) as error:
        raise InputError(
            f"Expected (time, stream, value) rows of one kind, starting at {rows[0]!r}: {error}"
        ) from error
    decoder = Decoder(Sniffer(ROW_COLUMNS).recipe(ArrowTable("the rows", table)), ROW_COLUMNS)
    for _, batch in decoder.decode(Chunk(table, lambda row: f"The row {rows[row]!r}")):
        yield batch, np.array(stamps)[np.isfinite(numbers)]


def split_group(element: Any) -> tuple[Group, Any]:
    is_keyed = isinstance(element, tuple) and len(element) == 2
    return (str(element[0]), element[1]) if is_keyed else (None, element)


def row_fields(row: Any) -> Any:
    if type(row) is tuple:
        return row
    if isinstance(row, dict):
        return row["time"], row["stream"], row["value"]
    return (row.time, row.stream, row.value) if hasattr(row, "stream") else row
