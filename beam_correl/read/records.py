"""Tables as records: every row is one, and every column that is not set aside is a coordinate."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from beam_correl.core import Floats, Group, InputError, Ints, Notes, arrow, listed, quoted
from beam_correl.read.decode import Decoder
from beam_correl.read.files import File
from beam_correl.read.formats import reading, tables_in
from beam_correl.read.formats.parquet import Footers
from beam_correl.read.formats.table import Chunk, RawTable
from beam_correl.read.layout import Layout
from beam_correl.read.numbers import is_missing, is_number
from beam_correl.read.options import ReadOptions, matches
from beam_correl.read.recipe import Recipe, Sniffer

MAX_GROUPS = 10_000
_BATCH_CELLS = 1_000_000
_STRIPES = 1000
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


class RecordSpill:
    """Records on disk, a file for each group: they are read once to learn and once more to be labelled.

    Groups are numbered in order of appearance. `folder` is an empty temporary one.
    """

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)
        self.groups: dict[str | None, int] = {}
        self.counts: list[int] = []
        self._width = 0

    @property
    def _batch_rows(self) -> int:
        return max(_STRIPES, _BATCH_CELLS // self._width)

    def add(self, records: Records) -> None:
        self._width = records.values.shape[1]
        numbers = np.zeros(len(records.groups), np.int32)
        for code in np.unique(records.codes):
            numbers[code] = self.groups.setdefault(records.groups[code], len(self.groups))
        if len(self.groups) > MAX_GROUPS:
            raise InputError(f"--group-column has over {MAX_GROUPS:,} different values, which is the limit.")
        self.counts += [0] * (len(self.groups) - len(self.counts))
        owners = numbers[records.codes]
        self._append("owners", owners)
        for group, rows in _rows_by_group(owners):
            self._append(str(group), records.values[rows])
            self.counts[group] += len(rows)

    def read(self, group: int, start: int, stop: int) -> Floats:
        count, offset = (min(stop, self.counts[group]) - start) * self._width, 8 * start * self._width
        return np.fromfile(self._folder / str(group), count=count, offset=offset).reshape(-1, self._width)

    def in_order(self, group: int) -> Iterator[Floats]:
        for start in range(0, self.counts[group], self._batch_rows):
            yield self.read(group, start, start + self._batch_rows)

    def shuffled(self, group: int, seed: int) -> Iterator[Floats]:
        """Each batch mixes a slice from each of many stripes, so it is a sample of the whole input."""
        count, random = self.counts[group], np.random.default_rng(seed)
        batches = -(-count // self._batch_rows)
        slices = batches * _STRIPES if batches > 1 else 1
        for batch in range(batches):
            edges = ((i * count // slices, (i + 1) * count // slices) for i in range(batch, slices, batches))
            yield random.permutation(np.concatenate([self.read(group, *edge) for edge in edges]))

    def as_given(self) -> Iterator[tuple[Ints, list[tuple[int, Ints, Floats]]]]:
        """Stretches of the input: each row's group, then each group with its rows and their records."""
        done = [0] * len(self.counts)
        for start in range(0, sum(self.counts), self._batch_rows):
            owners = np.fromfile(self._folder / "owners", np.int32, self._batch_rows, offset=4 * start)
            parts = []
            for group, rows in _rows_by_group(owners):
                parts.append((group, rows, self.read(group, done[group], done[group] + len(rows))))
                done[group] += len(rows)
            yield owners, parts

    def _append(self, name: str, array: np.ndarray) -> None:
        with open(self._folder / name, "ab") as file:
            file.write(np.ascontiguousarray(array).data)


def _rows_by_group(owners: Ints) -> Iterator[tuple[int, Ints]]:
    order = np.argsort(owners, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1) if len(order) else []:
        yield int(owners[rows[0]]), rows
