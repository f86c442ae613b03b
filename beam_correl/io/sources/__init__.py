"""Readers: files and tables in, batches of whole ticks out."""

import glob
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from beam_correl.core.block import Batch, Block
from beam_correl.core.time import Clock
from beam_correl.io.sources.options import ReadOptions

__all__ = ["Archive", "ReadOptions", "open_archive", "open_table", "parse_time"]


class Archive:
    """A wide table whose first column is the time."""

    def __init__(self, table: pa.Table) -> None:
        self._table = table.sort_by(table.column_names[0])
        kind = table.schema[0].type
        zoned = getattr(kind, "tz", None)
        self.clock = Clock.TICKS if pa.types.is_integer(kind) else Clock.UTC if zoned else Clock.NAIVE
        self.layout, self.progress = "wide", 0.0
        self.notes: list[str] = []

    def __enter__(self) -> "Archive":
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def batches(self) -> Iterator[tuple[str | None, Batch]]:
        times = self._table.column(0).to_numpy()
        times = (times if self.clock is Clock.TICKS else times.astype("M8[ns]")).astype(np.int64)
        names = tuple(sorted(self._table.column_names[1:]))
        values = np.stack([self._table[name].cast(pa.float64()).to_numpy() for name in names])
        self.progress = 1.0
        yield None, Block(times, names, values, self.clock)


def open_archive(inputs: Sequence[str], options: ReadOptions | None = None) -> Archive:
    paths = [p for i in inputs for p in glob.glob(f"{i}/*" if os.path.isdir(i) else str(i))]
    tables = [pq.read_table(p) if p.endswith(".parquet") else pyarrow.csv.read_csv(p) for p in paths]
    return Archive(pa.concat_tables(tables, promote_options="permissive"))


def open_table(table: Any, options: ReadOptions | None = None) -> Archive:
    if hasattr(table, "iloc") and table.index.dtype.kind == "M":
        table = table.reset_index()
    return Archive(pa.table(table))


def parse_time(text: str, clock: Clock) -> int:
    return int(text) if clock is Clock.TICKS else int(np.datetime64(text.rstrip("Z"), "ns").astype(np.int64))
