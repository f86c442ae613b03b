"""The recipe: all that is worked out about an input from its first rows, and then never changes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from beam_correl.core import Clock, InputError, Notes, arrow, listed
from beam_correl.read.columns import Columns, Kind
from beam_correl.read.formats.table import RawTable
from beam_correl.read.layout import Layout, find_layout
from beam_correl.read.numbers import NumberForm
from beam_correl.read.options import ReadOptions
from beam_correl.read.times import TimeForm, header_as_times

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

    @property
    def clock(self) -> Clock:
        return self.times.clock or Clock.TICKS

    def numbers(self, options: ReadOptions) -> NumberForm:
        return NumberForm(self.decimal, options.missing, doubts_points=self.delimiter == ";")

    def suits(self, options: ReadOptions) -> bool:
        return self.given in (None, options.shaping())

    def describe(self) -> Iterator[tuple[str, str]]:
        """In words, as labelled lines."""
        layout = self.layout
        yield "Layout", _LAYOUTS[layout.name]
        unlabelled = "the columns' names" if layout.name == "transposed" else "row numbers"
        yield "Times", f"{listed(layout.times) or unlabelled} ({_CLOCKS[self.clock]})"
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
        self._layouts: dict[frozenset[str], Layout] = {}
        self.times = TimeForm.given(options.time_format)

    def recipe(self, table: RawTable, constants: Mapping[str, str] = {}) -> Recipe:
        """`constants` are further columns, with one text for all rows. May raise `DoubtError`."""
        layout = self.layout(table, constants)
        self._learn_times(table, layout, constants)
        return Recipe(
            layout, self.times, self.decimal(table, layout.values), table.delimiter, self._options.shaping()
        )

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
        kinds = dict(zip(table.columns, table.types, strict=True))
        cells = chain.from_iterable(table.cells(name) for name in values if arrow.is_text(kinds[name]))
        numbers = NumberForm(self._options.decimal, self._options.missing, table.delimiter == ";")
        is_alike = self._earlier is not None and self._earlier.delimiter == table.delimiter
        earlier = self._earlier.decimal if self._earlier and is_alike else None
        return numbers.mark_shown_by(cells, table.name, otherwise=earlier)

    def _learn_times(self, table: RawTable, layout: Layout, constants: Mapping[str, str]) -> None:
        if layout.name == "transposed":
            sample, columns = header_as_times(layout.values, table.name)
        elif layout.times and not (self.times.clock and table.has_typed_times(layout.times)):
            stored = [name for name in layout.times if name not in constants]
            sample, columns = (
                table.sample(stored or table.columns[:1]).with_constants(constants),
                layout.times,
            )
        else:
            return
        earlier = (
            self._earlier.times if self._earlier and self._earlier.layout.times == layout.times else None
        )
        self.times = self.times.read(sample, columns, earlier)[1]
