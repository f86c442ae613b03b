"""Apply a layout: chunks of a table become pieces of streams, in the order of the file."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from beam_correl.core.arrays import Flags, Floats, Ints
from beam_correl.core.block import Block, tick_starts
from beam_correl.core.errors import InputError
from beam_correl.core.text import Notes, quoted
from beam_correl.core.time import Clock
from beam_correl.read import arrow
from beam_correl.read.formats.table import Chunk
from beam_correl.read.layout import Layout
from beam_correl.read.numbers import NumberReader, is_number
from beam_correl.read.options import ReadOptions
from beam_correl.read.sort import Points, stable_order
from beam_correl.read.times import TOO_EARLY, TOO_LATE, UNREADABLE, TimeReader, joined, parse_time

Piece = Block | Points

_SUMMARIES = {"total", "totals", "grand total", "subtotal", "sum", "average", "mean", "min", "max", "count"}


@dataclass
class Extractor:
    """Reads one table."""

    layout: Layout
    constants: dict[str, str]
    options: ReadOptions
    time_reader: TimeReader
    numbers: NumberReader
    notes: Notes
    where: str
    rows_seen: int = 0

    @property
    def clock(self) -> Clock:
        return self.time_reader.clock or Clock.TICKS

    def stored(self, columns: Sequence[str]) -> list[str]:
        """Those of the columns that the table itself holds."""
        return [name for name in columns if name not in self.constants]

    def pieces(self, chunk: Chunk) -> Iterator[tuple[str | None, Piece]]:
        layout = self.layout
        chunk = self.with_constants(chunk)
        if layout.name == "transposed":
            yield from self._transposed(chunk)
            return
        times = self.times(chunk)
        wanted = self.in_period(times)
        if layout.keys:
            codes, names = label_codes(chunk, layout.keys)
            streams = [[stream_name(name, suffix) for name in names] for suffix in layout.names]
            kept = [self._kept(names) for names in streams]
            if not np.all(kept):
                wanted &= np.any(kept, axis=0)[codes]
            codes = _only(codes, wanted)
        chunk, times = chunk.where(wanted), _only(times, wanted)
        values = self.numbers.read(self._without_text(chunk), layout.values)
        is_timed = self._check_times(chunk, times, values)
        if not layout.keys:
            for group, rows in self._groups(chunk, is_timed, values):
                yield group, self.wide_piece(times[rows], values[:, rows])
            return
        self._check_named(chunk, codes, names, values, is_timed, layout.keys[0])
        for group, rows in self._groups(chunk, is_timed, values):
            for row_of_values, names, keep in zip(values, streams, kept, strict=True):
                yield group, _points(times[rows], codes[rows], row_of_values[rows], names, keep)

    def with_constants(self, chunk: Chunk) -> Chunk:
        table = chunk.table
        for name in self.constants.keys() & {*self.layout.times, *self.layout.labels}:
            table = table.append_column(name, arrow.repeated(self.constants[name], len(table)))
        return Chunk(table, chunk.place)

    def times(self, chunk: Chunk) -> Ints:
        if self.layout.name == "transposed":
            names = pa.Table.from_arrays([arrow.from_texts(self.layout.values)], ["header"])
            return self.time_reader.read(Chunk(names, lambda _: f"{self.where}, header"), ["header"])
        if self.layout.times:
            return self.time_reader.read(chunk, self.layout.times)
        self.rows_seen += len(chunk.table)
        return np.arange(self.rows_seen - len(chunk.table), self.rows_seen)

    def in_period(self, times: Ints) -> Flags:
        """Which times --from and --until leave. Unreadable ones stay, to be reported."""
        wanted, order = np.ones(len(times), bool), self.time_reader.order
        if self.options.start is not None:
            wanted &= times >= max(parse_time(self.options.start, self.clock, order=order), TOO_EARLY + 1)
        if self.options.until is not None:
            wanted &= times <= min(
                parse_time(self.options.until, self.clock, end=True, order=order), TOO_LATE - 1
            )
        return wanted if wanted.all() else wanted | (times == UNREADABLE)

    def wide_piece(self, times: Ints, values: Floats) -> Piece:
        order = stable_order(times)
        block = Block(times[order], self.layout.names, values[:, order], self.clock)
        return block if len(tick_starts(block.times)) == len(block) else Points.of(block)

    def _transposed(self, chunk: Chunk) -> Iterator[tuple[str | None, Piece]]:
        times = self.times(chunk)
        wanted = self.in_period(times)
        columns = [name for name, keep in zip(self.layout.values, wanted, strict=True) if keep]
        times = times[wanted]
        for i in np.flatnonzero(is_invalid(times)):
            raise _bad_time(f"{self.where}, header", columns[i], int(times[i]))
        codes, names = label_codes(chunk, self.layout.keys)
        kept = self._kept(names)
        chunk, codes = chunk.where(kept[codes]), codes[kept[codes]]
        values, everything = self.numbers.read(chunk, columns), np.ones(len(codes), bool)
        self._check_named(chunk, codes, names, values, everything, self.layout.keys[0])
        for group, rows in self._groups(chunk, everything, values):
            grid = np.broadcast_arrays(times[:, None], codes[rows], values[:, rows])
            yield group, _points(grid[0].ravel(), grid[1].ravel(), grid[2].ravel(), names, kept)

    def _kept(self, names: list[str]) -> Flags:
        if not (self.options.include or self.options.exclude):
            return np.ones(len(names), bool)
        return np.array([self.options.keeps(name) for name in names], bool)

    def _without_text(self, chunk: Chunk) -> Chunk:
        """A column that began with gaps alone and now brings only words is text, such as a rare comment."""
        table = chunk.table
        for name in self.layout.unproven:
            if not arrow.is_numeric(table[name].type):
                texts = [text for text in arrow.distinct(table[name])[1] if not self.numbers.is_gap(text)]
                if texts and not any(map(is_number, texts)):
                    self.notes.add("late text", f"Skipped the text in column {quoted(name)}.")
                    table = table.set_column(table.schema.get_field_index(name), name, pa.nulls(len(table)))
        return Chunk(table, chunk.place)

    def _check_times(self, chunk: Chunk, times: Ints, values: Floats) -> Flags:
        """Which rows have a time. The others must hold no values, or have a label such as "Total"."""
        invalid = is_invalid(times)
        if invalid.any():
            for row in np.flatnonzero(invalid & np.isfinite(values).any(axis=0)).tolist():
                cells = chunk.table.slice(row, 1)
                time = arrow.to_texts(joined(cells, self.layout.times))[0]
                labels = [time, *(arrow.to_texts(cells[name])[0] for name in self.layout.labels)]
                is_summary = not _SUMMARIES.isdisjoint(label.strip().lower() for label in labels)
                if times[row] != UNREADABLE or not (is_summary or re.fullmatch(r"\D+: *", time)):
                    raise _bad_time(chunk.place(row), time, int(times[row]))
                self.notes.add("totals", f"Skipped {chunk.place(row)}, which describes the other rows.")
        return ~invalid

    def _check_named(
        self, chunk: Chunk, codes: Ints, names: list[str], values: Floats, used: Flags, column: str
    ) -> None:
        if "" in names:
            is_blank = np.array([not name for name in names])[codes] & used & np.isfinite(values).any(axis=0)
            if is_blank.any():
                raise InputError(
                    f"{chunk.place(int(is_blank.argmax()))} has no name in column {quoted(column)}."
                )

    def _groups(self, chunk: Chunk, used: Flags, values: Floats) -> Iterator[tuple[str | None, slice | Ints]]:
        if self.layout.group is None:
            yield None, slice(None) if used.all() else np.flatnonzero(used)
            return
        codes, names = label_codes(chunk, [self.layout.group])
        self._check_named(chunk, codes, names, values, used, self.layout.group)
        # Two spellings of one group must stay in the order of the file.
        first = {name: code for code, name in enumerate(names)}
        codes = np.array([first[name] for name in names], np.int64)[codes]
        rows = np.flatnonzero(used)
        rows = rows[stable_order(codes[rows])]
        for members in np.split(rows, tick_starts(codes[rows])[1:]):
            if len(members) and (name := names[codes[members[0]]]):
                yield name, members


def is_invalid(times: Ints) -> Flags:
    return (times <= TOO_EARLY) | (times == TOO_LATE)


def _bad_time(place: str, text: str, time: int) -> InputError:
    if time != UNREADABLE:
        flag = "--until" if time == TOO_LATE else "--from"
        return InputError(
            f"{place}: the time {quoted(text)} is outside the years 1678 to 2261. Cut it off with {flag}."
        )
    if not text.strip():
        return InputError(f"{place} has values but no time.")
    return InputError(
        f"{place}: {quoted(text)} cannot be read as a time. If the column is the wrong one, give "
        "--time-column; if its form is unusual, --time-format."
    )


def _only(array: np.ndarray, keep: Flags) -> np.ndarray:
    return array if keep.all() else array[keep]


def _points(times: Ints, codes: Ints, values: Floats, names: list[str], kept: Flags) -> Points:
    keep = np.isfinite(values) if kept.all() else np.isfinite(values) & kept[codes]
    return Points(_only(times, keep), _only(codes, keep), _only(values, keep), names)


def stream_name(*parts: str) -> str:
    return "/".join(filter(None, parts))


def label_codes(chunk: Chunk, columns: Sequence[str]) -> tuple[Ints, list[str]]:
    """The name that the columns give each row, as codes into a list."""
    codes, texts = arrow.distinct(chunk.table[columns[0]])
    names = [unicodedata.normalize("NFC", text.strip()) for text in texts]
    if len(columns) == 1:
        return codes, names
    later_codes, later = label_codes(chunk, columns[1:])
    pairs = arrow.from_ints(codes.astype(np.int64) * len(later) + later_codes).dictionary_encode()
    found = [divmod(pair, len(later)) for pair in pairs.dictionary.to_pylist()]
    return arrow.to_numpy(pairs.indices, np.int32, 0), [stream_name(names[a], later[b]) for a, b in found]
