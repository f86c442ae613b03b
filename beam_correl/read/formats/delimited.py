"""CSV and its relatives.

Arrow parses each block of lines. A block that it rejects holds something other than plain rows (a footer,
another table, a number with thousands marks, a mistake), and is gone through row by row.
"""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise

import pyarrow as pa
import pyarrow.csv

from beam_correl.core import InputError, Notes, arrow, listed, quoted
from beam_correl.read.dates import is_date, is_time_of_day
from beam_correl.read.formats.header import (
    Row,
    filled,
    find_header,
    given_header,
    is_comment,
    is_data,
    is_datum,
    is_influx_header,
    tidy,
)
from beam_correl.read.formats.lines import BLOCK_BYTES, LineReader, Lines
from beam_correl.read.formats.table import SAMPLE_ROWS, Chunk, NumberHints, RawTable
from beam_correl.read.numbers import is_missing, is_number

_HEAD_BYTES = 2**18
_HEAD_LINES = 12
_ROW_BY_ROW_CELLS = 500_000
_INFLUX_ERROR = ["error", "reference"]
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_LABELS = pa.dictionary(pa.int32(), pa.string())


def read_delimited(
    reader: LineReader, which: str | None, notes: Notes, header_row: str | None = None
) -> Iterator[RawTable]:
    """One of the file's tables; or all of them from InfluxDB, which starts a table for each set of tags."""
    if which and not (which.isdecimal() and int(which) > 0):
        raise InputError(f"{reader.name} has no sheets: `table` takes the number of a table, from 1.")
    wanted = int(which or 1)
    number = 1
    while True:
        table = DelimitedTable.find(reader, notes, header_row)
        header_row = None
        if table is None:
            break
        is_influx = not which and is_influx_header(table.columns)
        if (is_influx or number == wanted) and table.has_rows:
            yield table
        else:
            for _ in table.chunks([], [], table.columns, None):
                pass
        if table.next_table is None:
            break
        if table.goes_on:
            notes.add("columns", f"The columns of {reader.name} change at line {table.next_table}.")
            continue
        if number == wanted and not is_influx:
            if not which:
                notes.add(
                    "tables",
                    f"{reader.name} has another table from line {table.next_table}. "
                    "Read the first; `table=2` reads the next.",
                )
            return
        number += 1
    if number < wanted:
        raise InputError(f"`table` {which}: {reader.name} has only {number}.")


@dataclass(frozen=True)
class Dialect:
    """How the lines of one table are laid out. A file and a live source find it, and parse by it, alike."""

    delimiter: str
    columns: tuple[str, ...]
    least_width: int  # a row may lack the empty cells at its end
    header_rows: tuple[tuple[str, ...], ...] = ()

    @classmethod
    def find(
        cls, text: str, first: int, name: str, header_row: str | None = None, notes: Notes | None = None
    ) -> tuple["Dialect | None", list[tuple[int, Row]], int]:
        """From a table's first lines. Also gives those as numbered rows, and the index of the first with data."""
        delimiter = _find_delimiter(text)
        numbered = list(_split(text, first, delimiter, name))
        rows = [row for _, row in numbered]
        if header_row is None:
            header = find_header(rows)
        else:
            header = given_header(rows, sum(line <= int(header_row) for line, _ in numbered) - 1)
        if header is None or header.start == len(numbered):
            return None, numbered, 0
        names, body, above = list(header.names), numbered[header.start :][:20], numbered[header.start - 1][1]
        widths, lengths = [len(row) for _, row in body if is_data(row)], {len(tidy(row)) for _, row in body}
        if lengths == {len(names) + 1} and len(above) == len(names) and '"' in text[:1]:
            names.insert(0, "")  # R quotes its header, and leaves out the cell above its row names
        elif delimiter == " " and lengths == {len(names) + 1} and is_time_of_day(body[0][1][1]):
            names[:1] = ["date", "time"]  # one name stands above both
        if header.rival is not None and notes:
            notes.add(
                "header",
                f"Took {listed(names, 3)} for the names of the columns of {name}. If they are in line "
                f"{numbered[header.rival][0]}, give `header_row={numbered[header.rival][0]}`.",
            )
        elif header.rows and all(map(str.isdecimal, header.rows[0])) and header_row is None and notes:
            notes.add(
                "header", f"Took the first row of {name} for its header. If it is data, give `header_row=0`."
            )
        # Series that stand side by side may each have a column called Date.
        for i, cell in enumerate(body[0][1][: len(names)] if len(set(names)) < len(names) else ()):
            names[i] = "" if names[i] in names[:i] and is_date(cell) else names[i]
        if len(above) > len(names) or max(lengths) <= len(names):
            names += [""] * (min(widths, default=0) - len(names))
        columns = tuple(name or f"column {i}" for i, name in enumerate(names, 1))
        return (
            cls(delimiter, columns, len(tidy(names)), tuple(map(tuple, header.rows))),
            numbered,
            header.start,
        )

    def is_header(self, row: Row) -> bool:
        is_alike = any(row[0].strip() == header[0] for header in self.header_rows) if row else False
        return is_alike and tuple(tidy(row)) in self.header_rows

    def fitted(self, row: Row) -> Row:
        """With a cell for each column. Raises ValueError."""
        width = len(self.columns)
        if len(row) < self.least_width or filled(row[width:]):
            raise ValueError(f"has {len(row)} fields, but the header has {width}")
        return row if len(row) == width else (row + [""] * width)[:width]

    def parse(self, data: bytes, types: dict[str, pa.DataType], numbers: NumberHints) -> pa.Table | None:
        """Whole lines as a typed table, if they hold nothing but plain rows."""
        has_quotes = b'"' in data
        if self.delimiter == " ":  # a run of spaces is one separator
            if has_quotes:
                return None
            data = b"\n".join(b" ".join(line.split()) for line in data.splitlines())
        # Numbered columns, as in "year,1,2,3", let a second header pass for data.
        hides_header = any(is_data(list(row)) for row in self.header_rows)
        if (has_quotes and data.count(b'"') % 2) or (
            hides_header and self.header_rows[0][0].encode() + b"," in data[1:]
        ):
            return None
        if numbers.doubts_points and not numbers.mark:  # only whole numbers are beyond doubt
            types = {name: pa.int64() if kind == pa.float64() else kind for name, kind in types.items()}
        block_size = max(2**22, len(data) // 2 + 1 if len(self.columns) > 200 else 0)
        with suppress(pa.ArrowInvalid):
            return pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(column_names=self.columns, block_size=block_size),
                pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=has_quotes),
                pyarrow.csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=numbers.spellings,
                    decimal_point="," if numbers.mark == "comma" else ".",
                ),
            )
        return None

    def parse_messages(
        self,
        lines: list[bytes],
        values: Sequence[str],
        numbers: NumberHints | None,
        reject: Callable[[bytes, object], None],
    ) -> tuple[list[bytes], pa.Table]:
        """The lines that are rows, and a table of them. Comments and the header, if it comes again, are no rows."""
        types = dict.fromkeys(self.columns, pa.string())
        types |= {name: pa.float64() for name in values if name in types}
        data = b"\n".join(lines)
        table = self.parse(data, types, numbers) if numbers and b"#" not in data else None
        if table is not None and len(table) == len(lines):
            return lines, table
        good, rows = [], []
        for line in lines:
            try:
                row = next(csv.reader([line.decode()], delimiter=self.delimiter, skipinitialspace=True))
                if filled(row) and not (self.is_header(row) or is_comment(row)):
                    rows.append(self.fitted(row))
                    good.append(line)
            except (ValueError, csv.Error) as error:
                reject(line, f"it {error}" if type(error) is ValueError else error)
        return good, pa.table(
            [arrow.from_texts([row[i] for row in rows]) for i in range(len(types))], list(types)
        )


class DelimitedTable(RawTable):
    def __init__(self, reader: LineReader, dialect: Dialect, notes: Notes) -> None:
        super().__init__(reader.name, list(dialect.columns))
        self._reader, self._dialect, self._notes, self.delimiter = reader, dialect, notes, dialect.delimiter
        self._positions = {name: i for i, name in enumerate(self.columns)}
        self._between: list[tuple[int, Row]] = []  # lines without data since the last row that had some
        self._head: list[tuple[int, Row]] = []
        self.next_table: int | None = None
        self.least_block_bytes = BLOCK_BYTES  # large blocks let Arrow use several cores
        self.goes_on = False  # whether that is this table still, under a header that has changed

    @classmethod
    def find(cls, reader: LineReader, notes: Notes, header_row: str | None = None) -> "DelimitedTable | None":
        """The next table, leaving the reader at its first row."""
        head = reader.read(_HEAD_BYTES, quotes=True)
        while head.data.count(b"\n") < _HEAD_LINES and (more := reader.read(_HEAD_BYTES, quotes=True).data):
            head = Lines(head.data + more, head.first)
        dialect, numbered, start = Dialect.find(
            reader.decode(head), head.first, reader.name, header_row, notes
        )
        _refuse_influx_error(numbered[:8], reader.name)
        if dialect is None:
            if header_row:
                raise InputError(f"`header_row` {header_row}: {reader.name} has no data below that line.")
            if sum(bool(row) for _, row in numbered) > 2 and all(len(row) < 2 for _, row in numbered):
                raise InputError(
                    f"{reader.name} has no columns that are parted by commas, semicolons, tabs, bars or spaces."
                )
            return None
        reader.unread(_from_line(head, numbered[start][0]))
        table = cls(reader, dialect, notes)
        table._head = list(islice(table._data_rows(iter(numbered[start:]), Notes()), SAMPLE_ROWS))
        table.is_small = table.next_table is not None or len(head.data) < _HEAD_BYTES // 2
        table._between, table.next_table, table.goes_on = [], None, False
        if above := [line for line, row in numbered[:start] if is_data(row) and not dialect.is_header(row)]:
            notes.add("preamble", f"Took {reader.name}, line {above[0]} for a note above the table.")
        return table

    @property
    def has_rows(self) -> bool:
        return bool(self._head)

    def cells(self, column: str) -> list[str]:
        position = self._positions[column]
        return [row[position] for _, row in self._head]

    def sample(self, columns: Sequence[str]) -> Chunk:
        return self._text_chunk(self._head, columns)

    def chunks(
        self, times: Sequence[str], labels: Sequence[str], values: Sequence[str], numbers: NumberHints | None
    ) -> Iterator[Chunk]:
        types = {
            **dict.fromkeys(times, pa.string()),
            **dict.fromkeys(labels, _LABELS),
            **dict.fromkeys(values, pa.float64()),
        }
        size = min(
            max(self.least_block_bytes, 2048 * len(self.columns)), 2 * BLOCK_BYTES
        )  # wide blocks need rows too
        while self.next_table is None and (lines := self._reader.read(size, quotes=True)).data:
            is_plain = values and self._is_plain(lines.data)
            if (
                numbers
                and is_plain
                and (table := self._dialect.parse(lines.data, types, numbers)) is not None
            ):
                yield Chunk(table, partial(self._place, lines))
                names = max(
                    (len(part.dictionary) for label in labels for part in table[label].chunks), default=0
                )
                size = max(size, min(1024 * names, BLOCK_BYTES))  # each block pays for its names again
                continue
            rows = self._data_rows(self._split(lines), self._notes)
            while some := list(islice(rows, max(16, _ROW_BY_ROW_CELLS // len(self.columns)))):
                yield self._text_chunk(some, list(types))
            if self.next_table is not None:
                self._reader.unread(_from_line(lines, self.next_table))
        if self.next_table is None:
            self._note_skipped(self._notes)

    def _is_plain(self, data: bytes) -> bool:
        """Whether a block may be rows alone: nothing else waits before it, and no footer ends it."""
        last_line = data[data.rfind(b"\n", 0, len(data) - 1) + 1 :].decode(errors="replace")
        cells = last_line.split(self._dialect.delimiter)
        return not self._between and is_data([cell.strip('"\r\n') for cell in cells])

    def _split(self, lines: Lines) -> Iterator[tuple[int, Row]]:
        return _split(self._reader.decode(lines), lines.first, self._dialect.delimiter, self.name)

    def _data_rows(self, rows: Iterator[tuple[int, Row]], notes: Notes) -> Iterator[tuple[int, Row]]:
        """Rows of the right width, until another table starts."""
        for line, row in rows:
            is_error = bool(self._between) and tidy(self._between[-1][1])[-2:] == _INFLUX_ERROR
            if is_error or self._dialect.is_header(row) or not (_ends_in_number(row) or is_data(row)):
                self._between.append((line, row))
                _refuse_influx_error(self._between[-2:], self.name)
                continue
            if self._between:
                if starts := self._new_table_start():
                    self.next_table = starts
                    return
                self._note_skipped(notes)
            try:
                row = self._dialect.fitted(row)
            except ValueError as error:
                raise InputError(f"{self.name}, line {line} {error}.") from None
            yield line, row

    def _new_table_start(self) -> int | None:
        """A header begins a new table, unless it is ours again with no title, as in files joined by cat."""
        written = [(line, tidy(row)) for line, row in self._between if filled(row) and not is_comment(row)]
        if not written or all(self._dialect.is_header(row) for _, row in written):
            return None
        line, last = written[-1]
        is_set_apart = len(self._between) > 1 and self._between[0][0] < line
        has_names = len(set(last) - {""}) > 1 or self._dialect.is_header(last)
        # A logger that gains or loses a sensor writes its header again, with no title or blank line.
        known = set(self.columns).intersection(last)
        if not is_set_apart and (len(known) > 1 or (known == {self.columns[0]} == {last[0]} and has_names)):
            self.goes_on = True
            return line
        return line if is_set_apart and has_names else None

    def _note_skipped(self, notes: Notes) -> None:
        for line, row in self._between:
            if filled(row) and not is_comment(row) and not self._dialect.is_header(row):
                text = quoted(self._dialect.delimiter.join(tidy(row)))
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


def _ends_in_number(row: Row) -> bool:
    """Most rows show at a glance that they hold data, and trying their times would take far longer."""
    return len(row) > 1 and not row[0].startswith("#") and _PLAIN_NUMBER.fullmatch(row[-1]) is not None


def _split(text: str, first: int, delimiter: str, name: str) -> Iterator[tuple[int, Row]]:
    """Each row, with the number of the line on which it starts."""
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line = first
    try:
        for row in rows:
            following = first + rows.line_num
            if following > line + 1 and row[-1].endswith(("\n", "\r")) and text.count('"') % 2:
                raise InputError(f"{name}, line {line} opens a quote that is never closed.")
            yield line, row
            line = following
    except csv.Error as error:
        raise InputError(
            f"{name}, line {line} opens a quote that is never closed, or is no CSV: {error}."
        ) from None


def _refuse_influx_error(rows: list[tuple[int, Row]], name: str) -> None:
    """A query that fails midway ends with a table of its error, after the rows that it had found."""
    for (_, header), (line, row) in pairwise(rows):
        if tidy(header)[-2:] == _INFLUX_ERROR and filled(header) == 2 and filled(row):
            raise InputError(
                f"{name}, line {line} is an error from InfluxDB, so the export is incomplete: "
                f"{quoted(next(filter(None, row)))}. Run the query again."
            )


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

    best = max("\t;|,", key=score)
    # Times and names have spaces in them too, so those part cells only where nothing else does as well.
    last = [line for line in lines if line.strip() and not line.startswith("#")][-20:]
    spaced = [line for line in last if len(line.split()) > 1 and any(map(is_number, line.split()[1:]))]
    is_other = (best in line and not (best == "," and _has_decimal_commas(line)) for line in spaced)
    return " " if 2 * len(spaced) > len(last) and not any(is_other) else best


def _has_decimal_commas(line: str) -> bool:
    cells = line.replace('"', "").split()
    return all(is_datum(cell) or is_missing(cell) or is_time_of_day(cell) for cell in cells)
