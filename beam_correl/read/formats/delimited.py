"""CSV and its relatives.

Arrow parses each block of lines. A block that it rejects holds something other than plain rows (a footer,
another table, a number with thousands marks, a mistake), and is gone through row by row.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, count, islice

import pyarrow as pa
import pyarrow.csv

from beam_correl.core.errors import InputError
from beam_correl.core.text import Notes, quoted
from beam_correl.read import arrow
from beam_correl.read.formats.header import (
    Row,
    filled,
    find_header,
    is_comment,
    is_data,
    is_datum,
    is_influx_header,
    tidy,
)
from beam_correl.read.formats.lines import BLOCK_BYTES, MAX_LINE_BYTES, LineReader, Lines
from beam_correl.read.formats.table import SAMPLE_ROWS, Chunk, RawTable
from beam_correl.read.numbers import NumberReader

_HEAD_BYTES = 2**18
_HEAD_LINES = 12
_ROW_BY_ROW_CELLS = 500_000
_LABELS = pa.dictionary(pa.int32(), pa.string())


def read_delimited(reader: LineReader, which: str | None, notes: Notes) -> Iterator[RawTable]:
    """One of the file's tables; or all of them from InfluxDB, which starts a table for each set of tags."""
    if which and not (which.isdecimal() and int(which) > 0):
        raise InputError(f"{reader.name} has no sheets: --table takes the number of a table, from 1.")
    wanted = int(which or 1)
    for number in count(1):
        source = DelimitedTable.find(reader, notes)
        if source is None:
            break
        is_influx = not which and is_influx_header(source.columns)
        if (is_influx or number == wanted) and source.has_rows:
            yield source
        else:
            for _ in source.chunks([], [], source.columns, None):
                pass
        if source.next_table is None:
            break
        if number == wanted and not is_influx:
            if not which:
                notes.add(
                    "tables",
                    f"{reader.name} has another table from line {source.next_table}. "
                    "Read the first; --table 2 reads the next.",
                )
            return
    if number < wanted:
        raise InputError(f"--table {which}: {reader.name} has only {number}.")


class DelimitedTable(RawTable):
    def __init__(
        self, reader: LineReader, delimiter: str, names: Row, header_rows: list[Row], notes: Notes
    ) -> None:
        super().__init__(reader.name, [name or f"column {i}" for i, name in enumerate(names, 1)])
        self._reader, self._delimiter, self._header_rows, self._notes = reader, delimiter, header_rows, notes
        self._positions = {name: i for i, name in enumerate(self.columns)}
        self._least_width = len(tidy(names))
        self._between: list[tuple[int, Row]] = []  # lines without data since the last row that had some
        self._head: list[tuple[int, Row]] = []
        self.next_table: int | None = None

    @classmethod
    def find(cls, reader: LineReader, notes: Notes) -> "DelimitedTable | None":
        """The next table, leaving the reader at its first row."""
        head = reader.read(_HEAD_BYTES, quotes=True)
        while head.data.count(b"\n") < _HEAD_LINES and (more := reader.read(_HEAD_BYTES, quotes=True).data):
            head = Lines(head.data + more, head.first)
        text = reader.decode(head)
        delimiter = _find_delimiter(text)
        numbered = list(_split(text, head.first, delimiter, reader.name))
        header = find_header([row for _, row in numbered])
        if header is None or header.start == len(numbered):
            if sum(bool(row) for _, row in numbered) > 2 and all(len(row) < 2 for _, row in numbered):
                raise InputError(
                    f"{reader.name} has no columns that are parted by commas, semicolons, tabs or bars."
                )
            return None
        body = numbered[header.start :]
        reader.unread(_from_line(head, body[0][0]))
        names = list(header.names)
        widths = [len(row) for _, row in body[:20] if is_data(row)]
        lengths = {len(tidy(row)) for _, row in body[:20]}
        if (
            lengths == {len(names) + 1}
            and len(numbered[header.start - 1][1]) == len(names)
            and '"' in text[:1]
        ):
            names.insert(0, "")  # R quotes its header, and leaves out the cell above its row names
        if len(numbered[header.start - 1][1]) > len(names) or max(lengths) <= len(names):
            names += [""] * (min(widths, default=0) - len(names))
        source = cls(reader, delimiter, names, header.rows, notes)
        source._head = list(islice(source._data_rows(iter(body), Notes()), SAMPLE_ROWS))
        source.is_small = source.next_table is not None or len(head.data) < _HEAD_BYTES // 2
        source._between, source.next_table = [], None
        above = [
            line for line, row in numbered[: header.start] if is_data(row) and tidy(row) not in header.rows
        ]
        if above:
            notes.add("preamble", f"Took {reader.name}, line {above[0]} for a note above the table.")
        return source

    @property
    def has_rows(self) -> bool:
        return bool(self._head)

    def cells(self, column: str) -> list[str]:
        position = self._positions[column]
        return [row[position] for _, row in self._head]

    def sample(self, columns: Sequence[str]) -> Chunk:
        return self._text_chunk(self._head, columns)

    def chunks(
        self, times: Sequence[str], labels: Sequence[str], values: Sequence[str], numbers: NumberReader | None
    ) -> Iterator[Chunk]:
        types = {
            **dict.fromkeys(times, pa.string()),
            **dict.fromkeys(labels, _LABELS),
            **dict.fromkeys(values, pa.float64()),
        }
        if numbers:
            cells = chain.from_iterable(map(self.cells, values))
            numbers.settle_mark(cells, f"{self.name}, from line {self._head[0][0]}", self._delimiter == ";")
        size = min(max(BLOCK_BYTES, 2048 * len(self.columns)), 2 * BLOCK_BYTES)  # wide blocks need rows too
        while self.next_table is None and (lines := self._reader.read(size, quotes=True)).data:
            if numbers and values and (table := self._parse(lines, types, numbers)) is not None:
                yield Chunk(table, partial(self._place, lines))
                continue
            rows = self._data_rows(self._split(lines), self._notes)
            while some := list(islice(rows, max(16, _ROW_BY_ROW_CELLS // len(self.columns)))):
                yield self._text_chunk(some, list(types))
            if self.next_table is not None:
                self._reader.unread(_from_line(lines, self.next_table))
        if self.next_table is None:
            self._note_skipped(self._notes)

    def _parse(self, lines: Lines, types: dict[str, pa.DataType], numbers: NumberReader) -> pa.Table | None:
        """The block as a typed table, if it holds nothing but plain rows."""
        data = lines.data
        has_quotes = b'"' in data
        last_line = data[data.rfind(b"\n", 0, len(data) - 1) + 1 :].decode(errors="replace")
        ends_with_data = is_data([cell.strip('"\r\n') for cell in last_line.split(self._delimiter)])
        if self._between or not ends_with_data or (has_quotes and data.count(b'"') % 2):
            return None
        block_size = max(2**22, len(data) // 2 + 1 if len(self.columns) > 200 else 0)
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(column_names=self.columns, block_size=block_size),
                pyarrow.csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=has_quotes),
                pyarrow.csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=numbers.spellings,
                    decimal_point="," if numbers.mark == "comma" else ".",
                ),
            )
        except pa.ArrowInvalid:
            return None
        # Numbered columns, as in "year,1,2,3", let a second header pass for data.
        if any(map(is_data, self._header_rows)) and self._header_rows[0][0].encode() + b"," in data[1:]:
            return None
        return table

    def _split(self, lines: Lines) -> Iterator[tuple[int, Row]]:
        return _split(self._reader.decode(lines), lines.first, self._delimiter, self.name)

    def _data_rows(self, rows: Iterator[tuple[int, Row]], notes: Notes) -> Iterator[tuple[int, Row]]:
        """Rows of the right width, until another table starts."""
        width = len(self.columns)
        corners = {row[0] for row in self._header_rows}
        for line, row in rows:
            is_header = bool(row) and row[0].strip() in corners and tidy(row) in self._header_rows
            if is_header or not is_data(row):
                self._between.append((line, row))
                continue
            if self._between:
                if starts := self._new_table_start():
                    self.next_table = starts
                    return
                self._note_skipped(notes)
            if len(row) != width:
                if len(row) < self._least_width or filled(row[width:]):
                    raise InputError(
                        f"{self.name}, line {line} has {len(row)} fields, but the header has {width}."
                    )
                row = (row + [""] * width)[:width]
            yield line, row

    def _new_table_start(self) -> int | None:
        """A header begins a new table, unless it is ours again with no title, as in files joined by cat."""
        written = [(line, tidy(row)) for line, row in self._between if filled(row) and not is_comment(row)]
        if not written or all(row in self._header_rows for _, row in written):
            return None
        line, last = written[-1]
        is_set_apart = len(self._between) > 1 and self._between[0][0] < line
        has_names = len(set(last) - {""}) > 1 or last in self._header_rows
        return line if is_set_apart and has_names else None

    def _note_skipped(self, notes: Notes) -> None:
        for line, row in self._between:
            if filled(row) and not is_comment(row) and tidy(row) not in self._header_rows:
                text = quoted(self._delimiter.join(tidy(row)))
                notes.add("lines", f"Skipped {self.name}, line {line}, which holds no data: {text}.")
        self._between = []

    def _text_chunk(self, rows: list[tuple[int, Row]], columns: Sequence[str]) -> Chunk:
        positions = [self._positions[column] for column in columns]
        arrays = [arrow.from_texts([row[position] for _, row in rows]) for position in positions]
        lines = [line for line, _ in rows]
        return Chunk(pa.Table.from_arrays(arrays, list(columns)), lambda i: f"{self.name}, line {lines[i]}")

    def _place(self, lines: Lines, index: int) -> str:
        numbers = (line for line, row in self._split(lines) if row)
        return f"{self.name}, line {next(islice(numbers, index, None))}"


def _split(text: str, first: int, delimiter: str, name: str) -> Iterator[tuple[int, Row]]:
    """Each row, with the number of the line on which it starts."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line = first
    for row in rows:
        following = first + rows.line_num
        if following > line + 1 and row[-1].endswith(("\n", "\r")) and text.count('"') % 2:
            raise InputError(f"{name}, line {line} opens a quote that is never closed.")
        yield line, row
        line = following


def _from_line(lines: Lines, line: int) -> Lines:
    skipped = max(0, line - lines.first)
    ends = islice(re.finditer(rb"\r\n|\r|\n", lines.data), skipped)
    return Lines(lines.data[max((end.end() for end in ends), default=0) :], lines.first + skipped)


def _find_delimiter(text: str) -> str:
    """The one that leaves the most cells readable as numbers or dates."""
    lines = [line[:2000] for line in text.splitlines()[:200]]

    def score(delimiter: str) -> float:
        rows = [line.split(delimiter)[:20] for line in lines if delimiter in line]
        return sum(sum(is_datum(cell.strip('" ')) for cell in row) / len(row) + 0.01 for row in rows)

    return max("\t;|,", key=score)
