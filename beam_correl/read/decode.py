"""The one decoder: it applies a recipe to chunks of rows, and gives batches in the order of those rows."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_correl.core import (
    Batch,
    Block,
    Flags,
    Floats,
    Group,
    Ints,
    Names,
    Notes,
    Rows,
    arrow,
    positions,
    quoted,
    select,
    tick_starts,
)
from beam_correl.read.dates import parse_date
from beam_correl.read.formats.table import Chunk
from beam_correl.read.number_times import UNREADABLE, is_invalid
from beam_correl.read.numbers import is_number
from beam_correl.read.options import ReadOptions
from beam_correl.read.recipe import Recipe
from beam_correl.read.time_parts import hours_named, months_named
from beam_correl.read.times import header_as_times, within
from beam_correl.read.vocabulary import Vocabulary
from beam_correl.read.zones import RepeatedHour
from beam_correl.ticks.order import stable_order

_SUMMARIES = {"total", "totals", "grand total", "subtotal", "sum", "average", "mean", "min", "max", "count"}


class Decoder:
    """Reads one table, or one source of messages. A bad row goes to its chunk's `refuse`, and is left out.

    `constants` are further columns, with one text for all rows.
    """

    def __init__(
        self,
        recipe: Recipe,
        options: ReadOptions,
        constants: Mapping[str, str] = {},
        notes: Notes | None = None,
    ) -> None:
        self.recipe, self.layout, self.numbers = recipe, recipe.layout, recipe.numbers(options, notes)
        self._options, self._notes = options, notes or Notes()
        self.constants = {
            n: text for n, text in constants.items() if n in (*self.layout.times, *self.layout.labels)
        }
        self._rows_seen, self._repeated_hour = 0, RepeatedHour()
        self._side_by_side = [Decoder(one, options, constants, notes) for one in _by_own_times(recipe)]
        self._vocabularies: dict[Names, Vocabulary] = defaultdict(Vocabulary)  # by columns
        self._streams = lru_cache(maxsize=1)(self._named_streams)  # most chunks name the same ones

    def stored(self, columns: Sequence[str]) -> list[str]:
        """Those of the columns that the table itself holds."""
        return [name for name in columns if name not in self.constants]

    def decode(self, chunk: Chunk) -> Iterator[tuple[Group, Batch]]:
        if self._side_by_side:
            return (pair for decoder in self._side_by_side for pair in decoder.decode(chunk))
        chunk = chunk.with_constants(self.constants)
        if self.layout.name != "transposed":
            return self._by_row(chunk)
        return self._by_period(chunk) if self.layout.times else self._by_column(chunk)

    def times(self, chunk: Chunk) -> Ints:
        if self.layout.times:
            return self.recipe.times.read(chunk, self.layout.times, settle=partial(self._settle, chunk))[0]
        self._rows_seen += len(chunk.table)
        return np.arange(self._rows_seen - len(chunk.table), self._rows_seen)

    def in_period(self, times: Ints) -> Flags:
        return within(times, self._options.start, self._options.until, self.recipe.times)

    def groups(self, chunk: Chunk, used: Flags, values: Floats) -> Iterator[tuple[Group, slice | Ints]]:
        """Each group, with those of the used rows that are its own."""
        if self.layout.group is None:
            yield None, slice(None) if used.all() else np.flatnonzero(used)
            return
        codes, names = self._labels(chunk, [self.layout.group])
        rows = np.flatnonzero(used & _named(chunk, codes, names, values, used, self.layout.group))
        groups = tuple(sorted(set(names)))  # two spellings may name one group
        codes = positions(names, groups)[codes]
        rows = rows[stable_order(codes[rows])]
        for members in filter(len, np.split(rows, tick_starts(codes[rows])[1:])):
            yield groups[codes[members[0]]], members

    def _labels(self, chunk: Chunk, columns: Sequence[str]) -> tuple[Ints, Names]:
        """The name that the columns give each row, as codes into a list."""
        codes, names = self._vocabularies[columns[0],].encode(chunk.table[columns[0]])
        if len(columns) == 1:
            return codes, names
        later_codes, later = self._labels(chunk, columns[1:])
        pairs = arrow.from_numpy(codes.astype(np.int64) * len(later) + later_codes).dictionary_encode()
        sides = zip((names, later), np.divmod(arrow.numbers(pairs.dictionary), len(later)), strict=True)
        joined = pc.binary_join_element_wise(
            *(
                arrow.from_texts([name or None for name in some]).take(arrow.from_numpy(at))
                for some, at in sides
            ),
            arrow.from_texts(["/"])[0],
            null_handling="skip",
        )
        return self._vocabularies[tuple(columns)].encode(
            pa.DictionaryArray.from_arrays(pairs.indices, joined)
        )

    def _settle(self, chunk: Chunk, first: Ints, last: Ints) -> Ints:
        if self.layout.name == "transposed":
            return first
        codes, names = (
            self._labels(chunk, self.layout.labels)
            if self.layout.labels
            else (np.zeros(len(first), int), ("",))
        )
        return self._repeated_hour.settle(first, last, [names[code] for code in codes.tolist()])

    def _by_row(self, chunk: Chunk) -> Iterator[tuple[Group, Batch]]:
        layout, times = self.layout, self.times(chunk)
        wanted = self.in_period(times)
        if layout.keys:
            codes, keys = self._labels(chunk, layout.keys)
            streams, places = self._streams(keys)
            if (places < 0).any():
                wanted &= (places.max(axis=0) >= 0)[codes]
            codes = _only(codes, wanted)
        chunk, times = chunk.where(wanted), _only(times, wanted)
        columns, names = layout.present(chunk.table.column_names)
        values, used = self.numbers.read(self._without_text(chunk), columns)
        used &= self._timed(chunk, times, values, used)
        if layout.keys:
            used &= _named(chunk, codes, keys, values, used, layout.keys[0])
        for group, rows in self.groups(chunk, used, values):
            if not layout.keys:
                yield group, Block(times[rows], names, values[:, rows], self.recipe.clock)
                continue
            for field, place in zip(values, places, strict=True):
                yield group, self._rows(times[rows], place[codes[rows]], field[rows], streams)

    def _by_column(self, chunk: Chunk) -> Iterator[tuple[Group, Batch]]:
        header, names = header_as_times(self.layout.values, chunk.place(0).rpartition(", ")[0])
        times = self.recipe.times.read(header, names)[0]
        wanted = self.in_period(times)
        for i in np.flatnonzero(is_invalid(times) & wanted).tolist():
            header.refuse(i, self.recipe.times.problem(self.layout.values[i], int(times[i])))
        codes, keys = self._labels(chunk, self.layout.keys)
        streams, (place,) = self._streams(keys)
        chunk, codes = chunk.where(place[codes] >= 0), codes[place[codes] >= 0]
        values, used = self.numbers.read(chunk, select(self.layout.values, wanted))
        used &= _named(chunk, codes, keys, values, used, self.layout.keys[0])
        for group, rows in self.groups(chunk, used, values):
            grid = np.broadcast_arrays(times[wanted, None], place[codes[rows]], values[:, rows])
            yield group, self._rows(grid[0].ravel(), grid[1].ravel(), grid[2].ravel(), streams)

    def _by_period(self, chunk: Chunk) -> Iterator[tuple[Group, Batch]]:
        """A row for each stream and day, with a column for each time of day; or likewise for years and months."""
        (codes, keys), days = self._labels(chunk, self.layout.keys), self.times(chunk)
        streams, (place,) = self._streams(keys)
        values, used = self.numbers.read(chunk, self.layout.values)
        used &= self._timed(chunk, days, values, used)
        used &= _named(chunk, codes, keys, values, used, self.layout.keys[0])
        for group, rows in self.groups(chunk, used, values):
            grid = np.broadcast_arrays(
                _times_within(days[rows], self.layout.values), place[codes[rows]], values[:, rows]
            )
            times, places, cells = (array.ravel() for array in grid)
            yield group, self._rows(times, np.where(self.in_period(times), places, -1), cells, streams)

    def _named_streams(self, keys: Names) -> tuple[Names, Ints]:
        """The wanted streams; and for each value column and key, its stream's place among them, or -1."""
        names = [_joined(key, name) if name else key for name in self.layout.names for key in keys]
        is_filtered = self._options.include or self._options.exclude
        streams = tuple(sorted(dict.fromkeys(filter(self._options.keeps, names) if is_filtered else names)))
        return streams, positions(names, streams).astype(np.int32).reshape(len(self.layout.names), -1)

    def _rows(self, times: Ints, codes: Ints, values: Floats, streams: Names) -> Rows:
        keep = np.isfinite(values) & (codes >= 0)
        return Rows(_only(times, keep), _only(codes, keep), _only(values, keep), streams, self.recipe.clock)

    def _without_text(self, chunk: Chunk) -> Chunk:
        """A column that began with gaps alone and now brings only words is text, such as a rare comment."""
        table = chunk.table
        for name in self.layout.unproven:
            if (at := table.schema.get_field_index(name)) >= 0 and not arrow.is_numeric(table[at].type):
                texts = [text for text in arrow.distinct(table[at])[1] if not self.numbers.is_gap(text)]
                if texts and not any(map(is_number, texts)):
                    self._notes.add("late text", f"Skipped the text in column {quoted(name)}.")
                    table = table.set_column(at, name, pa.nulls(len(table)))
        return chunk.holding(table)

    def _timed(self, chunk: Chunk, times: Ints, values: Floats, used: Flags) -> Flags:
        """Which rows have a time. The others must hold no values, or have a label such as "Total"."""
        invalid = is_invalid(times)
        if invalid.any():
            for row in np.flatnonzero(invalid & used & _must_be_read(chunk, values)).tolist():
                cells = chunk.table.slice(row, 1)
                time = arrow.to_texts(self.recipe.times.column(chunk.holding(cells), self.layout.times))[0]
                labels = [time, *(arrow.to_texts(cells[name])[0] for name in self.layout.labels)]
                is_total = not _SUMMARIES.isdisjoint(label.strip().lower() for label in labels)
                is_summary = times[row] == UNREADABLE and (is_total or re.fullmatch(r"\D+: *", time))
                if is_summary and not chunk.on_bad_row:
                    self._notes.add("totals", f"Skipped {chunk.place(row)}, which describes the other rows.")
                else:
                    chunk.refuse(row, self.recipe.times.problem(time, int(times[row])))
        return ~invalid


def _by_own_times(recipe: Recipe) -> Iterator[Recipe]:
    """Where series stand side by side, a recipe for each column of times."""
    layout = recipe.layout
    for column in dict.fromkeys(layout.own_times):
        is_own = np.array([owner == column for owner in layout.own_times])
        values, names = select(layout.values, is_own), select(layout.names, is_own)
        yield replace(
            recipe, layout=replace(layout, times=(column,), values=values, names=names, own_times=())
        )


def _times_within(starts: Ints, columns: Sequence[str]) -> Ints:
    """For each column, its times within the days or years that have these starts."""
    if months := months_named(columns):
        later = np.array(list(months.values()))[:, None] - 1
        return np.asarray(starts.astype("M8[ns]").astype("M8[M]") + later.astype("m8[M]"), "M8[ns]").view(
            np.int64
        )
    hours = [parse_date(f"1970-01-01 {hour}", None) for hour in hours_named(columns).values()]
    return starts + np.array([hour.time if hour else 0 for hour in hours])[:, None]


def _must_be_read(chunk: Chunk, values: Floats) -> Flags:
    """A file's row without values is padding. A message is accounted for in any case."""
    return np.asarray(np.isfinite(values).any(axis=0) | bool(chunk.on_bad_row))


def _named(chunk: Chunk, codes: Ints, names: Names, values: Floats, used: Flags, column: str) -> Flags:
    """Which rows have a name."""
    if "" not in names:
        return used
    is_blank = np.array([not name for name in names])[codes]
    for row in np.flatnonzero(is_blank & used & _must_be_read(chunk, values)).tolist():
        chunk.refuse(row, f"it has no name in column {quoted(column)}.")
    return ~is_blank


def _only(array: np.ndarray, keep: Flags) -> np.ndarray:
    return array if keep.all() else array[keep]


def _joined(*parts: str) -> str:
    return "/".join(filter(None, parts))
