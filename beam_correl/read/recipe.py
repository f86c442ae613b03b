"""The recipe: all that is worked out about an input from its first rows, and then never changes."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import filterfalse, islice
from typing import Any

from beam_correl.core import Clock, InputError, Notes, arrow, listed
from beam_correl.read.columns import Columns, Kind
from beam_correl.read.formats.table import Chunk, RawTable
from beam_correl.read.gap_codes import codes_among
from beam_correl.read.layout import Layout, find_layout
from beam_correl.read.numbers import NumberForm, shared_suffix
from beam_correl.read.options import ReadOptions
from beam_correl.read.time_parts import months_named
from beam_correl.read.times import DateOrderError, TimeForm, header_as_times

_SEARCHED_CELLS = 200_000  # for gap codes
_LAYOUTS = {
    "wide": "wide: a row per time, a column per stream",
    "long": "long: a row per time and stream",
    "transposed": "transposed: a row per stream, a column per time",
    "files": "files: a file per stream",
}
_CLOCKS = {Clock.TICKS: "plain tick numbers", Clock.NAIVE: "no time zone", Clock.UTC: "in UTC"}


@dataclass(frozen=True, eq=False)
class Recipe:
    layout: Layout
    times: TimeForm = field(default_factory=TimeForm)
    decimal: str | None = None  # None if no cell has shown it
    delimiter: str | None = None  # None unless the input is delimited text
    given: dict[str, Any] | None = None  # the options that it was sniffed with, if they are known
    gap_codes: tuple[float, ...] = ()  # numbers such as -9999 that stand for a gap
    units: tuple[str, ...] = ()  # that follow the numbers, besides the well-known ones

    @property
    def clock(self) -> Clock:
        return self.times.clock or Clock.TICKS

    def numbers(self, options: ReadOptions, notes: Notes | None = None) -> NumberForm:
        return NumberForm(
            self.decimal,
            options.missing,
            doubts_points=self.delimiter == ";",
            gap_codes=self.gap_codes,
            units=self.units,
            has_unit_per_column=self.layout.name in ("wide", "files"),
            notes=notes or Notes(),
        )

    def suits(self, options: ReadOptions) -> bool:
        return self.given in (None, options.shaping())

    def describe(self) -> Iterator[tuple[str, str]]:
        """In words, as labelled lines."""
        layout = self.layout
        yield "Layout", _LAYOUTS[layout.name]
        unlabelled = "the columns' names" if layout.name == "transposed" else "row numbers"
        yield "Times", f"{listed(layout.time_columns) or unlabelled} ({_CLOCKS[self.clock]})"
        if layout.name in ("long", "transposed"):
            yield "Names", listed(layout.keys)
        if layout.name in ("long", "files"):
            yield "Values", listed(layout.values)
        if layout.ignored:
            yield "Ignored", listed(layout.ignored)
        spelling = [
            self.delimiter and f"cells parted by {self.delimiter!r}",
            self.decimal and f"decimal {self.decimal}",
            *self.times.describe(),
            *(f"gaps as {code:g}" for code in self.gap_codes),
        ]
        if any(spelling):
            yield "Written", ", ".join(filter(None, spelling))


class Sniffer:
    """Makes the recipes of one input's tables. They share one form of times, and a layout if their columns match.

    `earlier` is the recipe of a run before this one. A few new rows show less than a whole history did, so
    it gives the roles of the columns that it knows, and settles whatever the rows leave in doubt.
    """

    def __init__(
        self, options: ReadOptions, earlier: Recipe | None = None, notes: Notes | None = None
    ) -> None:
        self._options, self._notes = options, notes or Notes()
        self._earlier_layout = earlier.layout if earlier else None  # whatever the options are now
        self._earlier = earlier if earlier and earlier.suits(options) else None
        self._codes: set[float] = set()
        self._layouts: dict[frozenset[str], Layout] = {}
        self.times = TimeForm.given(options)
        # The orders of day and month that tables have shown; None if one showed none.
        self._orders: set[str | None] = set()

    @property
    def goes_on(self) -> bool:
        return self._earlier is not None

    @property
    def learnt(self) -> object:
        """All that the tables so far mean for the next."""
        return self.times, frozenset(self._codes), frozenset(self._orders), frozenset(self._layouts)

    def copied(self, notes: Notes, columns: Sequence[str] = ()) -> "Sniffer":
        """One that learns by itself from here on. It keeps only the layouts that have these columns."""
        other = copy.copy(self)
        other._notes, other._codes, other._orders = notes, set(self._codes), set(self._orders)
        other._layouts = {shape: one for shape, one in self._layouts.items() if shape.issuperset(columns)}
        return other

    def recipe(self, table: RawTable, constants: Mapping[str, str] = {}) -> Recipe:
        """`constants` are further columns, with one text for all rows. May raise `DoubtError`."""
        layout = self.layout(table, constants)
        self._learn_times(table, layout, constants)
        decimal = self.decimal(table, layout.values)
        texts = self._texts(table, layout.values)
        codes, units = self._gap_codes(table, texts, decimal), self._units(table, texts)
        return Recipe(layout, self.times, decimal, table.delimiter, self._options.shaping(), codes, units)

    def layout(self, table: RawTable, constants: Mapping[str, str] = {}) -> Layout:
        # Tables with the same columns, in whatever order, get the same layout and so the same stream names.
        shape = frozenset([*table.columns, *constants])
        if shape not in self._layouts or len(shape) < len(table.columns) + len(constants):
            columns, earlier = (
                Columns(table, constants, NumberForm(None, self._options.missing)),
                self._earlier,
            )
            if (
                earlier
                and earlier.layout.fits(shape)
                and set(earlier.layout.skipped).isdisjoint(columns.of(Kind.NUMBER))
            ):
                self._layouts[shape] = earlier.layout
            else:
                self._layouts[shape] = find_layout(columns, self._options, self._notes)
            self._require_same_values(self._layouts[shape], table)
        return self._layouts[shape]

    def _require_same_values(self, layout: Layout, table: RawTable) -> None:
        before = self._earlier_layout
        if before and set(before.values) <= set(layout.ignored) and set(layout.values) <= set(before.ignored):
            raise InputError(
                f"The earlier run read {listed(before.values, 3)}, and this one would read {listed(layout.values, 3)} "
                f"of {table.name}. Give the same `value_column`, or `overwrite=True` to start again."
            )

    def decimal(self, table: RawTable, values: Sequence[str]) -> str | None:
        cells = map(table.cells, self._texts(table, values))
        numbers = NumberForm(self._options.decimal, self._options.missing, table.delimiter == ";")
        is_alike = self._earlier is not None and self._earlier.delimiter == table.delimiter
        earlier = self._earlier.decimal if self._earlier and is_alike else None
        return numbers.mark_shown_by(cells, table.name, otherwise=earlier)

    def _texts(self, table: RawTable, values: Sequence[str]) -> list[str]:
        if not any(map(arrow.is_text, set(table.types))):
            return []
        kinds = dict(zip(table.columns, table.types, strict=True))
        return [name for name in values if name in kinds and arrow.is_text(kinds[name])]

    def _gap_codes(self, table: RawTable, texts: list[str], decimal: str | None) -> tuple[float, ...]:
        if self._earlier:  # or rows that it has read would now differ
            return self._earlier.gap_codes
        if "" in self._options.missing or not texts:
            return ()
        some = texts[: _SEARCHED_CELLS // max(1, len(table.cells(texts[0])))]
        named = NumberForm(missing=self._options.missing).sentinels
        self._codes |= set(codes_among(map(table.cells, some), decimal or "point")) - named
        for code in self._codes:
            self._notes.add(
                f"code {code}",
                f"Read {code:g} as a gap, since it is far from all other values. `missing=''` keeps it as a value.",
            )
        return tuple(sorted(self._codes))

    def _units(self, table: RawTable, texts: list[str]) -> tuple[str, ...]:
        is_gap = NumberForm(missing=self._options.missing).is_gap
        found = (shared_suffix(islice(filterfalse(is_gap, table.cells(name)), 200)) for name in texts[:1000])
        return tuple(sorted({*filter(None, found), *(self._earlier.units if self._earlier else ())}))

    def _learn_times(self, table: RawTable, layout: Layout, constants: Mapping[str, str]) -> None:
        if layout.name == "transposed" and months_named(layout.values) and layout.times:
            self.times = replace(self.times, numbers="twelfths")
        if layout.name == "transposed" and not layout.times:
            sample, columns = header_as_times(layout.values, table.name)
        elif layout.times and not (self.times.clock is table.clock_of(layout.times) is not None):
            stored = [name for name in layout.times if name not in constants]
            sample, columns = (
                table.sample(stored or table.columns[:1]).with_constants(constants),
                layout.times,
            )
        else:
            self.times = (
                replace(self.times, stands_for=None) if self.times.stands_for == "days" else self.times
            )
            return
        earlier = (
            self._earlier.times
            if self._earlier and self._earlier.layout.times == layout.times
            else TimeForm()
        )
        if earlier.stands_for == "months":
            self.times = replace(self.times, stands_for="months")
        self.times = self._with_own_order(sample, columns, earlier, table.name)
        if self.times.numbers in ("spreadsheet", "spreadsheet-1904"):
            self.times = replace(
                self.times, numbers="spreadsheet-1904" if table.counts_from_1904 else "spreadsheet"
            )
        if self.times.stands_for == "days":
            self._notes.add(
                "days",
                "Times that are midnights in their own zones were read as dates. `time_format='instants'` moves "
                "them to UTC.",
            )

    def _with_own_order(
        self, sample: Chunk, columns: Sequence[str], earlier: TimeForm, where: str
    ) -> TimeForm:
        """Tables may differ in the order of day and month. One that does not show it follows the others."""
        if self.times.first_year or self._options.time_format:
            return self.times.learn(sample, columns, earlier)
        try:
            own = replace(self.times, order=None).learn(sample, columns, earlier)
            self._orders |= {own.order} - {None}
        except DateOrderError:
            own = self.times.learn(sample, columns, earlier)
            self._orders |= {own.order, None}
        if len(self._orders) > 2:
            raise InputError(
                f"Up to {where}, some files have the day first, some the month, and some do not show which. "
                "Write their dates alike, or read each kind apart with its `time_format`."
            )
        return replace(own, order=own.order or self.times.order)
