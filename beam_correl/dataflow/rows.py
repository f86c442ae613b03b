"""Gather a user's elements into batches, since nothing after this handles single values."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindow
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import WindowedValue

from beam_correl.core.block import Batch, Block, Rows
from beam_correl.core.errors import InputError
from beam_correl.read.archive import open_table
from beam_correl.read.options import ReadOptions

_ROWS_PER_BATCH = 200_000
ROW_COLUMNS = ReadOptions(time_column="time", stream_column=("stream",), value_column="value")


class GatherRowsFn(beam.DoFn):
    """(time, stream, value) rows or blocks, each alone or as (group, that) → (group, batch)."""

    def start_bundle(self) -> None:
        self._rows: dict[str | None, list[Any]] = defaultdict(list)
        self._newest: Timestamp | None = None

    def process(self, element: Any, timestamp: Any = beam.DoFn.TimestampParam) -> Iterator[Any]:
        group, element = split_group(element)
        if isinstance(element, Block | Rows):
            yield group, element.normalised() if isinstance(element, Block) else element
            return
        self._newest = timestamp
        rows = self._rows[group]
        rows.append(element)
        if len(rows) >= _ROWS_PER_BATCH:
            yield from ((group, batch) for batch in _batches(self._rows.pop(group)))

    def finish_bundle(self) -> Iterator[WindowedValue]:
        for group, rows in self._rows.items():
            for batch in _batches(rows):
                yield WindowedValue((group, batch), self._newest, [GlobalWindow()])
        self._rows.clear()


def _batches(rows: list[Any]) -> Iterator[Batch]:
    try:
        times, streams, values = zip(*map(row_fields, rows), strict=True)
        if isinstance(times[0], Timestamp):
            time = pa.array([time.micros for time in times], pa.timestamp("us", "UTC"))
        else:
            time = pa.array(np.array(times) if isinstance(times[0], np.generic) else times)
        table = pa.table(
            {"time": time, "stream": list(map(str, streams)), "value": np.array(values, np.float64)}
        )
    except (TypeError, ValueError, KeyError, AttributeError) as error:
        raise InputError(
            f"Expected (time, stream, value) rows of one kind, starting at {rows[0]!r}: {error}"
        ) from error
    # A PCollection has no order, so of repeated times the largest value counts, not the last.
    with open_table(table.sort_by("value"), ROW_COLUMNS) as archive:
        yield from (batch for _, batch in archive.batches())


def split_group(element: Any) -> tuple[str | None, Any]:
    is_keyed = isinstance(element, tuple) and len(element) == 2
    return (str(element[0]), element[1]) if is_keyed else (None, element)


def row_fields(row: Any) -> Any:
    if type(row) is tuple:
        return row
    if isinstance(row, dict):
        return row["time"], row["stream"], row["value"]
    return (row.time, row.stream, row.value) if hasattr(row, "stream") else row
