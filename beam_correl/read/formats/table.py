"""What every format provides: a table with named columns, read a chunk at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from beam_correl.core import Flags, InputError, arrow

SAMPLE_ROWS = 20_000
CHUNK_CELLS = 4_000_000
LEVELS = "\x1f"  # joins the levels of a column name that takes several header rows


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows. `place(i)` says where row i is, in words for an error."""

    table: pa.Table
    place: Callable[[int], str]
    on_bad_row: Callable[[int, str], object] | None = None  # without it, a bad row ends the run

    def refuse(self, row: int, problem: str) -> None:
        if self.on_bad_row is None:
            raise InputError(f"{self.place(row)}: {problem}")
        self.on_bad_row(row, problem)

    def holding(self, table: pa.Table) -> "Chunk":
        """The same rows, with other columns."""
        return replace(self, table=table)

    def with_constants(self, constants: Mapping[str, str]) -> "Chunk":
        table = self.table
        for name, text in constants.items():
            table = table.append_column(name, arrow.repeated(text, len(table)))
        return self.holding(table)

    def where(self, keep: Flags) -> "Chunk":
        if keep.all():
            return self
        rows, place, on_bad_row = np.flatnonzero(keep), self.place, self.on_bad_row
        return Chunk(
            self.table.take(arrow.from_numpy(rows)),
            lambda row: place(int(rows[row])),
            on_bad_row and (lambda row, problem: on_bad_row(int(rows[row]), problem)),
        )


class NumberHints(Protocol):
    """What lets a text format parse numbers as it goes."""

    @property
    def mark(self) -> str | None: ...

    @property
    def spellings(self) -> list[str]:
        """Of a gap."""

    @property
    def doubts_points(self) -> bool: ...


ColumnReader = Callable[[Sequence[str]], Chunk]  # reads the given columns of some fixed rows, whenever asked


class RawTable(ABC):
    """One table of an input. A column that the format gives no type is text."""

    def __init__(self, name: str, columns: list[str], types: list[pa.DataType] | None = None) -> None:
        self.name = name
        self.columns = columns
        self.types = types or [pa.string()] * len(columns)
        self.delimiter: str | None = None
        self.is_small = False  # whether the sample is the whole table

    @abstractmethod
    def sample(self, columns: Sequence[str]) -> Chunk:
        """The first rows, from which the layout is worked out."""

    def has_typed_times(self, columns: Sequence[str]) -> bool:
        return all(
            name in self.columns and arrow.is_temporal(self.types[self.columns.index(name)])
            for name in columns
        )

    def cells(self, column: str) -> list[str]:
        return arrow.to_texts(self.sample([column]).table.column(0))

    @abstractmethod
    def chunks(
        self, times: Sequence[str], labels: Sequence[str], values: Sequence[str], numbers: NumberHints
    ) -> Iterator[Chunk]:
        """Every row, once. The columns' roles let a format choose the quickest way to read each."""

    def column_readers(self) -> list[ColumnReader]:
        """One for each stretch of rows, if the format allows that."""
        return []


class ArrowTable(RawTable):
    """An Arrow table that is already in memory."""

    def __init__(self, name: str, table: pa.Table, place: Callable[[int], str] | None = None) -> None:
        super().__init__(name, table.column_names, table.schema.types)
        self._table = table
        self._place = place or partial(row_place, name)
        self.is_small = len(table) <= SAMPLE_ROWS

    def sample(self, columns: Sequence[str]) -> Chunk:
        return self._read(0, SAMPLE_ROWS, columns)

    def chunks(
        self, times: Sequence[str], labels: Sequence[str], values: Sequence[str], numbers: NumberHints
    ) -> Iterator[Chunk]:
        return (reader([*times, *labels, *values]) for reader in self.column_readers())

    def column_readers(self) -> list[ColumnReader]:
        rows = max(256, CHUNK_CELLS // max(1, len(self.columns)))
        return [partial(self._read, first, rows) for first in range(0, len(self._table), rows)]

    def _read(self, first: int, rows: int, columns: Sequence[str]) -> Chunk:
        return Chunk(self._table.select(columns).slice(first, rows), lambda row: self._place(first + row))


def row_place(name: str, row: int) -> str:
    return f"{name}, row {row + 1}"


def table_in_memory(table: Any) -> RawTable:
    """A pandas, polars or Arrow table."""
    if hasattr(table, "iloc") and hasattr(table, "columns"):
        table = _from_pandas(table)
    elif hasattr(table, "to_arrow"):
        table = table.to_arrow()
    if (
        not hasattr(table, "__arrow_c_stream__")
        or isinstance(table, pa.ChunkedArray)
        or hasattr(table, "iloc")
    ):
        raise InputError(f"Expected a pandas, polars or Arrow table, not {type(table).__name__}.")
    table = table if isinstance(table, pa.Table) else pa.RecordBatchReader.from_stream(table).read_all()
    if not len(table):
        raise InputError("The table has no rows.")
    return ArrowTable("the table", table)


def _from_pandas(frame: Any) -> pa.Table:
    """The index becomes columns, under the names that pandas gives it in Parquet."""
    names, arrays = [], []
    for level, name in enumerate(frame.index.names):
        names.append(f"__index_level_{level}__" if name is None or name in frame.columns else str(name))
        arrays.append(_array(frame.index.get_level_values(level)))
    for name, column in frame.items():
        names.append(LEVELS.join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name))
        arrays.append(_array(column))
    return pa.Table.from_arrays(arrays, names)


def _array(column: Any) -> pa.Array:
    if str(column.dtype).startswith("period"):
        column = column.array.to_timestamp()
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):  # mixed objects, read as they are spelled
        return arrow.from_texts([str(cell) for cell in column])
