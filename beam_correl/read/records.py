"""Tables as records: every row is one, and every column that is not set aside is a coordinate."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from beam_correl.core import arrow
from beam_correl.core.arrays import Floats, Ints
from beam_correl.core.block import Group
from beam_correl.core.errors import InputError
from beam_correl.core.text import Notes, listed, quoted
from beam_correl.read.decode import Decoder
from beam_correl.read.files import File
from beam_correl.read.formats import reading, tables_in
from beam_correl.read.formats.parquet import Footers
from beam_correl.read.formats.table import Chunk, RawTable
from beam_correl.read.layout import Layout
from beam_correl.read.numbers import is_missing, is_number
from beam_correl.read.options import ReadOptions, matches
from beam_correl.read.recipe import Recipe, Sniffer

_ROW_NUMBERS = re.compile(r"column 1|unnamed: 0|__index_level_\d+__|index|id|row", re.IGNORECASE)


@dataclass(frozen=True)
class Records:
    """Consecutive rows of the input. Row i belongs to `groups[codes[i]]`."""

    values: Floats
    codes: Ints
    groups: Sequence[str | None]


class RecordReader:
    """`options.exclude` holds the columns to ignore. Every table must have the first one's coordinates."""

    def __init__(self, options: ReadOptions, notes: Notes, largest: float) -> None:
        self._options, self._notes, self._largest = options, notes, largest
        self.columns: list[str] = []
        self._row_numbers: list[str] = []

    def read(self, files: Sequence[File]) -> Iterator[Records]:
        with closing(Footers()) as footers:
            for file in files:
                for table in tables_in(file, self._options, footers, self._notes):
                    with reading(table.name):
                        yield from self._records(table, file.partitions())
        if not self.columns:
            raise InputError(f"There are no rows of data in {listed([file.name for file in files])}.")

    def _records(self, table: RawTable, folders: dict[str, str]) -> Iterator[Records]:
        header = _numbered_header(table)
        if header:
            self._notes.add("header", f"Took the first row of {table.name}, 0, 1, ..., for its header.")
        stored = dict(zip(header or table.columns, table.columns, strict=True))
        if len(stored) < len(table.columns):
            raise InputError(f"{table.name} has two columns with the same name.")
        group = self._options.group_column
        if group is not None and group not in stored and group not in folders:
            raise _no_such_column("--group-column", group, table.name, list(stored))
        values = tuple(stored[name] for name in self._coordinates(table, stored))
        constants = {} if group is None or group in stored else {group: folders[group]}
        layout = Layout("records", (), (), group and stored.get(group, group), values, values)
        recipe = Recipe(
            layout, decimal=Sniffer(self._options).decimal(table, values), delimiter=table.delimiter
        )
        decoder, skip = Decoder(recipe, self._options), bool(header)
        for chunk in table.chunks([], [] if constants else layout.labels, values, decoder.numbers):
            if skip:
                chunk, skip = chunk.where(np.arange(len(chunk.table)) > 0), False
            matrix, codes, groups = (
                self._numbers(chunk, decoder),
                np.zeros(len(chunk.table), np.int64),
                list[Group](),
            )
            for name, rows in decoder.groups(
                chunk.with_constants(constants), np.ones(len(matrix), bool), matrix.T
            ):
                codes[rows] = len(groups)
                groups.append(name)
            yield Records(matrix, codes, groups)

    def _coordinates(self, table: RawTable, stored: dict[str, str]) -> list[str]:
        ignored = self._options.exclude
        names = [n for n in stored if n != self._options.group_column and not matches(n, ignored)]
        if not self.columns:
            for pattern in ignored:
                if not any(matches(name, (pattern,)) for name in stored):
                    raise _no_such_column("--ignore", pattern, table.name, list(stored))
            self._choose(table, {name: stored[name] for name in names})
        if odd := sorted(set(names).symmetric_difference(self.columns).difference(self._row_numbers)):
            raise InputError(f"{table.name} and the first table differ in the columns {listed(odd)}.")
        return self.columns

    def _choose(self, table: RawTable, stored: dict[str, str]) -> None:
        texts = [name for name, column in stored.items() if _holds_text(table, column)]
        if texts:
            advice = " ".join(f"--ignore {quoted(name)}" for name in texts[:8])
            raise InputError(f"{table.name}: there are no numbers in {listed(texts)}. Add {advice}.")
        self._row_numbers = [
            name for name in stored if _ROW_NUMBERS.fullmatch(name) and _numbers_rows(table, stored[name])
        ][: len(stored) - 1]
        if self._row_numbers:
            self._notes.add("row numbers", f"Ignored {listed(self._row_numbers)}, which numbers the rows.")
        self.columns = [name for name in stored if name not in self._row_numbers]
        if not self.columns:
            raise InputError(f"{table.name} has no columns left to cluster.")

    def _numbers(self, chunk: Chunk, decoder: Decoder) -> Floats:
        try:
            matrix = decoder.numbers.read(chunk, decoder.layout.values)[0].T
        except InputError as error:  # its advice is about time series, which may have gaps
            raise InputError(str(error).partition(" If it means a gap")[0]) from None
        if not (is_usable := np.abs(matrix) <= self._largest).all():
            row, column = np.argwhere(~is_usable)[0]
            place, name, value = chunk.place(int(row)), quoted(self.columns[column]), matrix[row, column]
            if np.isfinite(value):
                raise InputError(f"{place} has {value:g} in column {name}; the limit is ±{self._largest:g}.")
            raise InputError(
                f"{place} has no finite value in column {name}. "
                "A record needs all its values: fill the gap, remove the row, or --ignore the column."
            )
        return matrix


def _no_such_column(flag: str, name: str, table: str, columns: list[str]) -> InputError:
    return InputError(f"{flag} {quoted(name)}: {table} has no such column, only {listed(columns)}.")


def _numbered_header(table: RawTable) -> list[str] | None:
    """pandas heads unnamed columns 0, 1, 2, ..., which passes for a row of data."""
    if table.columns != [f"column {i + 1}" for i in range(len(table.columns))]:
        return None
    first, *rest = zip(*(table.cells(column)[:20] for column in table.columns), strict=True)
    numbers = [cell for cell in first if is_number(cell)]
    if len(numbers) < 2 or numbers != [str(i) for i in range(len(numbers))]:
        return None
    may_be_data = all(cell.lstrip("-").isdecimal() or not is_number(cell) for row in rest for cell in row)
    if may_be_data and len(numbers) == len(first):
        return None
    return [cell or f"column {i}" for i, cell in enumerate(first, 1)]


def _holds_text(table: RawTable, column: str) -> bool:
    if arrow.is_numeric(table.types[table.columns.index(column)]):
        return False
    cells = [cell for cell in table.cells(column)[:200] if not is_missing(cell)]
    return bool(cells) and not any(map(is_number, cells))


def _numbers_rows(table: RawTable, column: str) -> bool:
    """Distinct whole numbers: counting by one, unless the column's name shows that it is an index."""
    cells = table.cells(column)[1:200]
    if len(cells) < 3 or not all(map(str.isdecimal, cells)) or len(set(cells)) < len(cells):
        return False
    return column != "column 1" or bool((np.diff([int(cell) for cell in cells]) == 1).all())
