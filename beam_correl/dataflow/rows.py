"""A user's bounded rows or blocks, put in time order and cut into numbered segments."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindow, GlobalWindows
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import WindowedValue

from beam_correl.core import Batch, Block, Group, InputError, Ints, Options
from beam_correl.dataflow import metrics
from beam_correl.dataflow.state import Opaque
from beam_correl.read.decode import Decoder
from beam_correl.read.formats.table import ArrowTable, Chunk
from beam_correl.read.options import ReadOptions
from beam_correl.read.recipe import Sniffer
from beam_correl.ticks.feed import Feed, GroupSegment
from beam_correl.ticks.order import Repeats, in_order, overlapping
from beam_correl.ticks.segmenter import Segment, Segmenter

_ROWS_PER_BATCH = 200_000
ROW_COLUMNS = ReadOptions(time_column=("time",), stream_column=("stream",), value_column="value")

# A PCollection has no order, so Beam's timestamps say which of two values is the later.
_Stamped = tuple[Batch, Ints]


class CutSegments(beam.PTransform):
    """(time, stream, value) rows or blocks, each alone or as (group, that) → (group, Segment)."""

    def __init__(self, options: Options) -> None:
        super().__init__()
        self._options = options

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        cut = beam.FlatMap(_segments, self._options)
        return (
            elements
            | "Global" >> beam.WindowInto(GlobalWindows())
            | "Gather" >> beam.ParDo(_GatherFn()).with_output_types(tuple[str | None, Opaque])
            | "ByGroup" >> beam.GroupByKey()
            | "Cut" >> cut.with_output_types(tuple[str | None, Segment])
        )


class _GatherFn(beam.DoFn):
    """Gathers rows into batches, since nothing after this handles single values."""

    def start_bundle(self) -> None:
        self._rows: dict[Group, list[tuple[Any, int]]] = defaultdict(list)
        self._newest: Timestamp | None = None

    def process(self, element: Any, timestamp: Any = beam.DoFn.TimestampParam) -> Iterator[Any]:
        group, element = split_group(element)
        if isinstance(element, Block):
            yield group, (element.normalised(), np.full(len(element), timestamp.micros))
            return
        self._newest = timestamp
        rows = self._rows[group]
        rows.append((element, timestamp.micros))
        if len(rows) >= _ROWS_PER_BATCH:
            yield from ((group, stamped) for stamped in _decoded(self._rows.pop(group)))

    def finish_bundle(self) -> Iterator[WindowedValue]:
        for group, rows in self._rows.items():
            for stamped in _decoded(rows):
                yield WindowedValue((group, stamped), self._newest, [GlobalWindow()])
        self._rows.clear()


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


def _segments(element: tuple[Group, Any], options: Options) -> Iterator[GroupSegment]:
    group, stamped = element
    arrivals, repeats = [one for one in stamped if len(one[0])], Repeats(all_count=bool(options.resample))
    if len({batch.clock for batch, _ in arrivals}) > 1:
        raise InputError(
            "The times are of mixed kinds: some have a zone, or are plain numbers, and others not."
        )

    def ordered() -> Iterator[tuple[Group, Batch]]:
        for together in overlapping(arrivals, lambda one: (one[0].times.min(), one[0].times.max())):
            batches, stamps = zip(*together, strict=True)
            if batch := in_order(batches, repeats, stamps):
                yield group, batch

    yield from chain.from_iterable(Feed(options, Segmenter).take(ordered()))
    metrics.REPEATS.inc(repeats.replaced)


def split_group(element: Any) -> tuple[Group, Any]:
    is_keyed = isinstance(element, tuple) and len(element) == 2
    return (str(element[0]), element[1]) if is_keyed else (None, element)


def row_fields(row: Any) -> Any:
    if type(row) is tuple:
        return row
    if isinstance(row, dict):
        return row["time"], row["stream"], row["value"]
    return (row.time, row.stream, row.value) if hasattr(row, "stream") else row
