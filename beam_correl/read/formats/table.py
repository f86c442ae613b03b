"""What every format provides: a table with named columns, read a chunk at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from beam_correl.core.arrays import Flags
from beam_correl.read import arrow

if TYPE_CHECKING:
    from beam_correl.read.numbers import NumberReader

SAMPLE_ROWS = 20_000
CHUNK_CELLS = 4_000_000
LEVELS = "\x1f"  # joins the levels of a column name that takes several header rows


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows. `place(i)` says where row i is, in words for an error."""

    table: pa.Table
    place: Callable[[int], str]

    def where(self, keep: Flags) -> "Chunk":
        if keep.all():
            return self
        rows, place = np.flatnonzero(keep), self.place
        return Chunk(self.table.take(arrow.from_ints(rows)), lambda row: place(int(rows[row])))


Part = Callable[[Sequence[str]], Chunk]  # reads the given columns of some fixed rows, whenever asked


class RawTable(ABC):
    """One table of an input. A column that the format gives no type is text."""

    def __init__(self, name: str, columns: list[str], types: list[pa.DataType] | None = None) -> None:
        self.name = name
        self.columns = columns
        self.types = types or [pa.string()] * len(columns)
        self.is_small = False  # whether the sample is the whole table

    @abstractmethod
    def sample(self, columns: Sequence[str]) -> Chunk:
        """The first rows, from which the layout is worked out."""

    def cells(self, column: str) -> list[str]:
        return arrow.to_texts(self.sample([column]).table.column(0))

    @abstractmethod
    def chunks(
        self, times: Sequence[str], labels: Sequence[str], values: Sequence[str], numbers: "NumberReader"
    ) -> Iterator[Chunk]:
        """Every row, once. The columns' roles let a format choose the quickest way to read each."""

    def parts(self) -> list[Part]:
        """The rows in parts that can be read in any order, if the format allows that."""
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
        self, times: Sequence[str], labels: Sequence[str], values: Sequence[str], numbers: "NumberReader"
    ) -> Iterator[Chunk]:
        return (part([*times, *labels, *values]) for part in self.parts())

    def parts(self) -> list[Part]:
        rows = max(256, CHUNK_CELLS // max(1, len(self.columns)))
        return [partial(self._read, first, rows) for first in range(0, len(self._table), rows)]

    def _read(self, first: int, rows: int, columns: Sequence[str]) -> Chunk:
        return Chunk(self._table.select(columns).slice(first, rows), lambda row: self._place(first + row))


def row_place(name: str, row: int) -> str:
    return f"{name}, row {row + 1}"
