"""What every format provides: a table with named columns, read a chunk at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Protocol

import numpy as np
import pyarrow as pa

from beam_correl.core import Clock, Flags, InputError, arrow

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
        self.is_whole_input = False  # and whether there is no other
        self.counts_from_1904 = False  # as the serial dates of some workbooks do

    @abstractmethod
    def sample(self, columns: Sequence[str]) -> Chunk:
        """The first rows, from which the layout is worked out."""

    def clock_of(self, columns: Sequence[str]) -> Clock | None:
        """Of a column of times whose type tells all, so that no row need be looked at."""
        kind = self.types[self.columns.index(columns[0])] if columns[0] in self.columns else pa.null()
        if len(columns) > 1 or not arrow.is_temporal(kind):
            return None
        return {None: Clock.NAIVE, "UTC": Clock.UTC}.get(getattr(kind, "tz", None))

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


class StreamedTable(RawTable):
    """The rows of a query, which come a page at a time. To read them a second time, it is asked again."""

    def __init__(self, name: str, ask: Callable[[], Generator[pa.Table, None, None]]) -> None:
        self._ask, self._answer = ask, ask()
        self._unread = list(islice(filter(len, self._answer), 2))
        if not self._unread:
            raise InputError(f"The query gives no rows from {name}.")
        self._head = ArrowTable(name, self._unread[0])
        super().__init__(name, self._head.columns, self._head.types)
        self.is_small = self._head.is_small and len(self._unread) == 1

    def sample(self, columns: Sequence[str]) -> Chunk:
        return self._head.sample(columns)

    def chunks(
        self, times: Sequence[str], labels: Sequence[str], values: Sequence[str], numbers: NumberHints
    ) -> Iterator[Chunk]:
        if not self._unread:
            self.close()
            self._answer = self._ask()
        pages, self._unread, first = chain(iter(self._unread), self._answer), [], 0
        for page in filter(len, pages):
            yield Chunk(page.select([*times, *labels, *values]), partial(self._place, first))
            first += len(page)

    def close(self) -> None:
        self._answer.close()

    def _place(self, first: int, row: int) -> str:
        return row_place(self.name, first + row)


def row_place(name: str, row: int) -> str:
    return f"{name}, row {row + 1}"
