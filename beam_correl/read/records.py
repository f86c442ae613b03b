"""Tables as records: every row is one, and every column that is not set aside is a coordinate."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from beam_correl.core.arrays import Floats, Ints
from beam_correl.core.errors import InputError
from beam_correl.core.text import Notes, listed, quoted
from beam_correl.read import arrow
from beam_correl.read.files import File
from beam_correl.read.formats import read_tables_of, reading
from beam_correl.read.formats.parquet import Footers
from beam_correl.read.formats.table import Chunk, RawTable
from beam_correl.read.numbers import NumberReader, is_missing, is_number
from beam_correl.read.options import ReadOptions, matches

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
                for source in read_tables_of(file, self._options, footers, self._notes):
                    with reading(source.name):
                        yield from self._records(source, file.partitions())
        if not self.columns:
            raise InputError(f"There are no rows of data in {listed([file.name for file in files])}.")

    def _records(self, source: RawTable, folders: dict[str, str]) -> Iterator[Records]:
        header = _numbered_header(source)
        if header:
            self._notes.add("header", f"Took the first row of {source.name}, 0, 1, ..., for its header.")
        stored = dict(zip(header or source.columns, source.columns, strict=True))
        if len(stored) < len(source.columns):
            raise InputError(f"{source.name} has two columns with the same name.")
        group = self._options.group_column
        if group is not None and group not in stored and group not in folders:
            raise _no_such_column("--group-column", group, source.name, list(stored))
        values = [stored[name] for name in self._coordinates(source, stored)]
        labels = [stored[group]] if group in stored else []
        numbers, skip = NumberReader(self._options), bool(header)
        for chunk in source.chunks([], labels, values, numbers):
            if skip:
                chunk, skip = chunk.where(np.arange(len(chunk.table)) > 0), False
            matrix = self._numbers(chunk, values, numbers)
            if not labels:
                yield Records(matrix, np.zeros(len(matrix), np.int64), [group and folders[group]])
                continue
            codes, names = arrow.distinct(chunk.table.column(labels[0]))
            names = [name.strip() for name in names]
            if (is_blank := np.array([not name for name in names], bool)[codes]).any():
                raise InputError(f"{chunk.place(int(is_blank.argmax()))}: the --group-column is empty.")
            yield Records(matrix, codes, names)

    def _coordinates(self, source: RawTable, stored: dict[str, str]) -> list[str]:
        ignored = self._options.exclude
        names = [n for n in stored if n != self._options.group_column and not matches(n, ignored)]
        if not self.columns:
            for pattern in ignored:
                if not any(matches(name, (pattern,)) for name in stored):
                    raise _no_such_column("--ignore", pattern, source.name, list(stored))
            self._choose(source, {name: stored[name] for name in names})
        if odd := sorted(set(names).symmetric_difference(self.columns).difference(self._row_numbers)):
            raise InputError(f"{source.name} and the first table differ in the columns {listed(odd)}.")
        return self.columns

    def _choose(self, source: RawTable, stored: dict[str, str]) -> None:
        texts = [name for name, column in stored.items() if _holds_text(source, column)]
        if texts:
            advice = " ".join(f"--ignore {quoted(name)}" for name in texts[:8])
            raise InputError(f"{source.name}: there are no numbers in {listed(texts)}. Add {advice}.")
        self._row_numbers = [
            name for name in stored if _ROW_NUMBERS.fullmatch(name) and _numbers_rows(source, stored[name])
        ][: len(stored) - 1]
        if self._row_numbers:
            self._notes.add("row numbers", f"Ignored {listed(self._row_numbers)}, which numbers the rows.")
        self.columns = [name for name in stored if name not in self._row_numbers]
        if not self.columns:
            raise InputError(f"{source.name} has no columns left to cluster.")

    def _numbers(self, chunk: Chunk, stored: list[str], numbers: NumberReader) -> Floats:
        try:
            matrix = numbers.read(chunk, stored).T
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


def _numbered_header(source: RawTable) -> list[str] | None:
    """pandas heads unnamed columns 0, 1, 2, ..., which passes for a row of data."""
    if source.columns != [f"column {i + 1}" for i in range(len(source.columns))]:
        return None
    first, *rest = zip(*(source.cells(column)[:20] for column in source.columns), strict=True)
    numbers = [cell for cell in first if is_number(cell)]
    if len(numbers) < 2 or numbers != [str(i) for i in range(len(numbers))]:
        return None
    may_be_data = all(cell.lstrip("-").isdecimal() or not is_number(cell) for row in rest for cell in row)
    if may_be_data and len(numbers) == len(first):
        return None
    return [cell or f"column {i}" for i, cell in enumerate(first, 1)]


def _holds_text(source: RawTable, column: str) -> bool:
    if arrow.is_numeric(source.types[source.columns.index(column)]):
        return False
    cells = [cell for cell in source.cells(column)[:200] if not is_missing(cell)]
    return bool(cells) and not any(map(is_number, cells))


def _numbers_rows(source: RawTable, column: str) -> bool:
    """Distinct whole numbers: counting by one, unless the column's name shows that it is an index."""
    cells = source.cells(column)[1:200]
    if len(cells) < 3 or not all(map(str.isdecimal, cells)) or len(set(cells)) < len(cells):
        return False
    return column != "column 1" or bool((np.diff([int(cell) for cell in cells]) == 1).all())
