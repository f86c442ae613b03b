"""Live messages (JSON objects, or lines of CSV) as batches in their order of arrival.

Messages are parsed many at a time. Only when that fails are they looked at apart, to find the bad ones.
"""

import copy
import csv
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.json

from beam_correl.core.arrays import Flags, Ints
from beam_correl.core.block import Batch, Block, Rows, positions, tick_starts
from beam_correl.core.errors import InputError
from beam_correl.core.text import Notes, quoted
from beam_correl.read import arrow
from beam_correl.read.columns import Columns, is_unnamed
from beam_correl.read.decode import Extractor, is_invalid, label_codes, stream_name
from beam_correl.read.formats.json_text import tabulate
from beam_correl.read.formats.table import ArrowTable, Chunk
from beam_correl.read.layout import Layout, find_layout
from beam_correl.read.numbers import NumberReader, is_number
from beam_correl.read.options import ReadOptions, matches
from beam_correl.read.times import TimeReader
from beam_correl.ticks.sequencer import Rejected

_WHERE = "the record"
_LONGEST_RECORD = 100_000  # characters that the `rejected` table keeps
_SAMPLE = 2_000


@dataclass(frozen=True)
class Header:
    """Makes messages lines of CSV."""

    columns: tuple[str, ...]
    delimiter: str


@dataclass(eq=False)
class Parsed:
    batches: list[tuple[str | None, Batch]] = field(default_factory=list)  # times in order of arrival
    rejected: list[Rejected] = field(default_factory=list)

    def reject(self, message: bytes, problem: object) -> None:
        text = message[:_LONGEST_RECORD].decode(errors="backslashreplace")
        reason = f"malformed: {problem}".removesuffix(".").encode(errors="backslashreplace").decode()
        self.rejected.append(Rejected(text, reason))


@dataclass(eq=False)
class Learned:
    """What the first good messages showed. It holds for the rest, also after a restart."""

    layout: Layout | None = None
    times: dict[str, object] = field(default_factory=dict)


class MessageReader:
    def __init__(self, options: ReadOptions, learned: Learned | None = None) -> None:
        self._options, self._layout = options, learned.layout if learned else None
        self._times, self._numbers = TimeReader(options.time_format), NumberReader(options)
        vars(self._times).update(learned.times if learned else {})

    def learned(self) -> Learned:
        layout = self._layout and replace(self._layout, unproven=())  # type: ignore[arg-type]  # a set is not stored
        return Learned(layout, {n: getattr(self._times, n) for n in ("clock", "order", "number_format")})

    def read(self, messages: Sequence[bytes], header: Header | None = None) -> Parsed:
        """Never raises for a bad message. Blank ones are passed over."""
        parsed, messages = Parsed(), [message for message in messages if message and not message.isspace()]
        if messages:
            good, table = self._csv(messages, header, parsed) if header else _json(messages, parsed)
            if good:
                self._read_table(table, good, parsed)
        return parsed

    def _csv(self, lines: list[bytes], header: Header, parsed: Parsed) -> tuple[list[bytes], pa.Table]:
        names, layout = list(header.columns), self._layout
        if layout and self._numbers.mark != "comma" and header.delimiter != ";":
            types = dict.fromkeys(names, pa.string()) | dict.fromkeys(layout.values, pa.float64())
            data = b"\n".join(lines)
            with suppress(pa.ArrowInvalid):
                table = pyarrow.csv.read_csv(
                    pa.py_buffer(data),
                    pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
                    pyarrow.csv.ParseOptions(delimiter=header.delimiter),
                    pyarrow.csv.ConvertOptions(column_types=types, null_values=self._numbers.spellings),
                )
                if len(table) == len(lines):
                    return lines, table
        good, rows = [], []
        for line in lines:
            try:
                row = next(csv.reader([line.decode()], delimiter=header.delimiter, skipinitialspace=True))
                if len(row) != len(names):
                    raise ValueError(f"it has {len(row)} fields, but the header has {len(names)}")
            except (ValueError, csv.Error) as error:
                parsed.reject(line, error)
            else:
                good.append(line)
                rows.append(row)
        columns = [arrow.from_texts([row[i] for row in rows]) for i in range(len(names))]
        return good, pa.Table.from_arrays(columns, names)

    def _read_table(self, table: pa.Table, messages: list[bytes], parsed: Parsed) -> None:
        """Halve a table that cannot be read, until the messages at fault stand alone."""
        before = self._layout, copy.copy(self._times), copy.copy(self._numbers)
        try:
            batches, problems = self._extract(Chunk(table, lambda _: _WHERE))
        except (InputError, pa.ArrowException, OverflowError) as error:
            batches, problems = [], {0: str(error).removeprefix(f"{_WHERE}: ")}
            if len(messages) > 1:
                self._layout, self._times, self._numbers = before
                half = len(messages) // 2
                self._read_table(table.slice(0, half), messages[:half], parsed)
                self._read_table(table.slice(half), messages[half:], parsed)
                return
        if len(problems) == len(messages):  # nothing is learned from bad messages
            self._layout, self._times, self._numbers = before
        parsed.batches += batches
        for row in sorted(problems):
            parsed.reject(messages[row], problems[row])

    def _extract(self, chunk: Chunk) -> tuple[list[tuple[str | None, Batch]], dict[int, str]]:
        layout = self._layout = self._layout_for(chunk.table)
        table, present = chunk.table, set(chunk.table.column_names)
        for name in (*layout.times, *layout.labels, *(layout.values if layout.keys else ())):
            if name not in present:
                raise InputError(f"it has no field {quoted(name)}")
        extractor = Extractor(layout, {}, self._options, self._times, self._numbers, Notes(), _WHERE)
        times, columns = extractor.times(chunk), [name for name in layout.values if name in present]
        values = self._numbers.read(chunk, columns)
        problems = dict.fromkeys(np.flatnonzero(is_invalid(times)).tolist(), "it has no readable time")
        used = ~is_invalid(times)
        if not used.any():
            return [], problems
        for name in layout.labels:
            codes, texts = arrow.distinct(table[name])
            is_blank = np.array([not text.strip() for text in texts])[codes]
            problems |= dict.fromkeys(np.flatnonzero(is_blank).tolist(), f"it has no field {quoted(name)}")
            used &= ~is_blank
        used &= extractor.in_period(times)
        if layout.keys:
            codes, keys = label_codes(chunk, layout.keys)
            names = [stream_name(key, suffix) for key in keys for suffix in layout.names]
            streams = tuple(sorted(set(filter(self._options.keeps, names))))
            codes = positions(names, streams).reshape(len(keys), -1)[codes]
        batches: list[tuple[str | None, Batch]] = []
        for group, rows in _groups(chunk, layout.group, used):
            if layout.keys:
                cells = values.T[rows]
                keep = np.isfinite(cells) & (codes[rows] >= 0)
                repeated = np.broadcast_to(times[rows, None], keep.shape)
                batch = Rows(repeated[keep], codes[rows][keep], cells[keep], streams, extractor.clock)
                batches.append((group, batch.compact()))
            elif columns:
                cells = values[:, rows]
                cells[np.isinf(cells)] = np.nan
                batches.append((group, Block(times[rows], tuple(columns), cells, extractor.clock)))
        return batches, problems

    def _layout_for(self, table: pa.Table) -> Layout:
        """Roles are found once. In wide messages, a field becomes a stream when it first holds a number."""
        layout, options = self._layout or self._first_layout(table), self._options
        taken = {*layout.times, *layout.labels, *layout.values}
        if len(layout.values) == 1 and not layout.keys and not taken.issuperset(table.column_names):
            with suppress(InputError):  # the first message may have been a long one without its stream's name
                again = self._first_layout(table)
                layout = again if again.keys and again.values == layout.values else layout
        if layout.keys:
            return layout
        new = [
            name
            for name in table.column_names
            if name not in taken
            and not is_unnamed(name)
            and options.keeps(name)
            and matches(name, (options.value_column or "*",))
            and (arrow.is_numeric(table[name].type) or any(map(is_number, arrow.to_texts(table[name]))))
        ]
        return replace(layout, values=sorted([*layout.values, *new])) if new else layout

    def _first_layout(self, table: pa.Table) -> Layout:
        # A field that few messages have is more likely a mistake than a column of names.
        sample = table.slice(0, _SAMPLE)
        usual = [
            name
            for name in sample.column_names
            if arrow.is_numeric(sample[name].type)
            or 2 * arrow.to_texts(sample[name]).count("") <= len(sample)
        ]
        if not usual:
            raise InputError("it has no fields")
        source = ArrowTable(_WHERE, sample.select(usual))
        source.is_small = False
        layout = find_layout(Columns(source, {}, self._numbers), self._options, Notes())
        if not layout.times or layout.name not in ("wide", "long"):
            raise InputError("no field of times can be recognised. Name it with --time-column")
        return layout if layout.keys else replace(layout, values=[])


def _groups(chunk: Chunk, column: str | None, used: Flags) -> Iterator[tuple[str | None, Ints]]:
    rows = np.flatnonzero(used)
    if column is None or not len(rows):
        yield from [(None, rows)] if len(rows) else []
        return
    codes, names = label_codes(chunk, [column])
    groups = tuple(sorted(set(names)))
    codes = positions(names, groups)[codes]
    rows = rows[np.argsort(codes[rows], kind="stable")]
    for members in np.split(rows, tick_starts(codes[rows])[1:]):
        yield groups[codes[members[0]]], members


def _json(messages: list[bytes], parsed: Parsed) -> tuple[list[bytes], pa.Table]:
    """The messages that are JSON objects, and a table with a row for each."""
    if (table := _json_at_once(messages)) is not None:
        return messages, table
    good, records = [], []
    for message in messages:
        try:
            record = json.loads(message.decode("utf-8-sig"))
            if not isinstance(record, dict) or not record:
                raise ValueError("it is not an object with fields")
            if re.search(rb"\\u[dD]", message) or message.count(b"{") + message.count(b"[") > 100:
                json.dumps(
                    record, ensure_ascii=False, indent=0
                ).encode()  # half a surrogate pair, or too deep
        except (ValueError, RecursionError) as error:
            parsed.reject(message, f"not valid JSON: {getattr(error, 'msg', error)}")
        else:
            good.append(message)
            records.append(record)
    table = _json_at_once(good) if 0 < len(good) < len(messages) else None
    return good, tabulate(records, str) if table is None else table


def _json_at_once(messages: list[bytes]) -> pa.Table | None:
    """None if a message is bad or nested, or a field has mixed types."""
    data = b"\n".join(messages)
    may_be_nested = data.count(b"{") > len(messages) or b"[" in data
    if data.count(b"\n{") != len(messages) - 1 or (may_be_nested and re.search(rb":\s*[\[{]", data)):
        return None
    with suppress(ValueError, RecursionError, pa.ArrowException):
        if not isinstance(first := json.loads(messages[0]), dict):
            return None
        # Left to itself, Arrow would turn texts into times and drop their zones.
        texts = pa.schema([(key, pa.string()) for key, value in first.items() if type(value) is str])
        table = pyarrow.json.read_json(
            pa.py_buffer(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(explicit_schema=texts),
        )
        table.validate(full=True)
        kinds = set(table.schema.types)
        if len(table) == len(messages) and not any(map(pa.types.is_timestamp, kinds)):
            return table.select([*first, *(n for n in table.column_names if n not in first)])
    return None
