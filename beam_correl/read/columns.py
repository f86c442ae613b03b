"""What each column of a table holds, judged by its type, its first cells and its name."""

import ast
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import cache
from itertools import islice, pairwise

import pyarrow as pa

from beam_correl.core import InputError, arrow, listed, quoted
from beam_correl.read.dates import DAY, is_date, is_time_of_day, parse_date
from beam_correl.read.formats.table import LEVELS, RawTable
from beam_correl.read.numbers import NumberForm, is_number

_TIME_NAMES = (  # the likeliest first
    *("time", "timestamp", "datetime", "date_time", "date", "ds", "ts", "tick", "ticks", "step"),
    *("epoch", "unix", "unixtime", "period", "yyyymm", "yyyymmdd"),
)
_WEAK_TIME_NAMES = ("t", "day", "week", "month", "year", "index")  # these may also name a stream
_CALENDAR = ("year", "month", "day", "hour", "minute", "second")
_UNNAMED = re.compile(r"|column \d+|Unnamed: \d+|__index_level_\d+__")


class Kind(Enum):
    NUMBER = auto()
    DATE = auto()
    TEXT = auto()
    EMPTY = auto()  # so far
    OTHER = auto()


def plain(name: str) -> str:
    """A column's name, for comparison with the usual ones."""
    return re.sub(r"\W+", "_", name.lower()).strip("_")


def is_usual_time(name: str) -> bool:
    return plain(name) in _TIME_NAMES


def is_unnamed(name: str) -> bool:
    return _UNNAMED.fullmatch(name) is not None


def levels(name: str) -> list[str]:
    """The parts of a name from several header rows, or from a tuple that pandas wrote to Parquet."""
    if name.startswith("('"):
        with suppress(ValueError, SyntaxError, TypeError):
            return [str(part) for part in ast.literal_eval(name) if part != ""]
    return name.split(LEVELS)


class Columns:
    """A table's columns, with the key=value folders above its file as further, constant ones."""

    def __init__(self, table: RawTable, constants: Mapping[str, str], numbers: NumberForm) -> None:
        self.table, self.constants, self._is_gap = table, constants, numbers.is_gap
        self.cells = cache(self._cells)
        if len(set(table.columns)) < len(table.columns):
            twice = [name for name, count in Counter(table.columns).items() if count > 1]
            raise InputError(f"{table.name} has more than one column named {listed(twice)}. Rename them.")
        number = pa.float64()
        self.kinds = {
            name: Kind.NUMBER if kind == number else self._kind(name, kind)
            for name, kind in zip(table.columns, table.types, strict=True)
        }
        # Usual names are looked for among the columns that are not plainly streams, and near the edges.
        near = {*table.columns[:64], *table.columns[-8:]}
        self.notable = [name for name, kind in self.kinds.items() if kind is not Kind.NUMBER or name in near]
        self._by_plain_name = {plain(name): name for name in reversed(self.notable)}

    def of(self, *kinds: Kind) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind in kinds]

    def find(self, name: str, option: str) -> str:
        """The column that an option names."""
        known = [*self.kinds, *self.constants]
        found = [name] if name in known else [c for c in known if c.strip().lower() == name.strip().lower()]
        if len(found) != 1:
            raise InputError(
                f"{option} {quoted(name)}: the columns of {self.table.name} are {listed(known, 20)}."
            )
        return found[0]

    def whole_numbers(self, name: str) -> list[int]:
        """The column's first cells if they are all whole numbers, else nothing."""
        cells = self.cells(name)
        return list(map(int, cells)) if all(re.fullmatch(r"-?\d{1,19}", cell) for cell in cells) else []

    def counts_rows(self, name: str) -> bool:
        return all(b - a == 1 for a, b in pairwise(self.whole_numbers(name) or [0, 0]))

    def named_time(self, given: str | None) -> tuple[str, ...]:
        """The time columns that an option, a type or a name gives away."""
        usual = [self._by_plain_name[name] for name in _TIME_NAMES if name in self._by_plain_name]
        dates = self.of(Kind.DATE)
        dates = [name for name in usual if name in dates] + dates
        calendar = []
        for part in _CALENDAR:
            if (name := self._by_plain_name.get(part)) is None or not self.whole_numbers(name):
                break
            calendar.append(name)
        for names in (usual, dates):  # a time of day comes second to its date
            names.sort(key=lambda name: "time" in name.lower() and self._is_time_of_day(name))
        if given is not None:
            column = self.find(given, "`time_column`")
            column = dates[0] if dates and self._completes_date(column) else column
        elif not dates and len(calendar) > 1:
            return tuple(calendar)
        elif candidates := [*dates, *usual, *(c for c, text in self.constants.items() if is_date(text))]:
            column = candidates[0]
        else:
            return ()
        others = (name for name in self.notable if name != column and self._completes_date(name))
        clock = next(others, None)
        return (column, clock) if clock and self._holds_days(column) else (column,)

    def likely_time(self) -> tuple[str, ...]:
        """A column of plain numbers that serves as the time, in a table with nothing better."""
        first = self.table.columns[0]
        if re.search("time|date", first.lower()) and self.kinds[first] is not Kind.OTHER:
            return (first,)
        weak = [self._by_plain_name[name] for name in _WEAK_TIME_NAMES if name in self._by_plain_name]
        indexes = [name for name in self.notable if name.startswith("__index_level_")]
        for name in dict.fromkeys([*weak, *indexes[:1], first]):
            if self.kinds[name] is Kind.NUMBER:
                numbers = self.whole_numbers(name)
                is_sorted = len(set(numbers)) > 1 and sorted(numbers) in (numbers, numbers[::-1])
                is_index = name in indexes or (is_unnamed(name) and numbers)
                if (
                    is_index
                    or is_sorted
                    or (numbers and name in weak and self.of(Kind.TEXT))
                    or name == first == "t"
                ):
                    return (name,)
        return ()

    def has_few_values(self, name: str) -> bool:
        return 2 * len(set(self.cells(name))) <= len(self.cells(name))

    def _cells(self, name: str) -> list[str]:
        if name in self.constants:
            return [self.constants[name]] * len(self.cells(self.table.columns[0]))
        return [cell.strip() for cell in self.table.cells(name)]

    def _kind(self, name: str, kind: pa.DataType) -> Kind:
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        if arrow.is_numeric(kind):
            return Kind.NUMBER
        if arrow.is_temporal(kind):
            return Kind.DATE
        if pa.types.is_null(kind):
            return Kind.EMPTY
        if not (arrow.is_text(kind) or pa.types.is_time(kind) or pa.types.is_binary(kind)):
            return Kind.OTHER
        cells = self.table.cells(name)
        first = list(islice((cell for cell in cells if not self._is_gap(cell)), 3))
        if not first:
            return Kind.EMPTY
        if all(map(is_number, first)):
            return Kind.NUMBER
        different = list(islice((cell for cell in dict.fromkeys(cells) if not self._is_gap(cell)), 200))
        if 2 * sum(map(is_number, different)) >= len(different):
            return Kind.NUMBER
        return Kind.DATE if 2 * sum(map(is_date, different)) >= len(different) else Kind.TEXT

    def _is_time_of_day(self, name: str) -> bool:
        if self.kinds.get(name) not in (Kind.TEXT, Kind.DATE):
            return False
        cells = [cell for cell in self.cells(name)[:50] if cell]
        return 2 * sum(map(is_time_of_day, cells)) > len(cells)

    def _completes_date(self, name: str) -> bool:
        if plain(name) == "hour" and self.kinds.get(name) is Kind.NUMBER:
            return all(0 <= hour <= 24 for hour in self.whole_numbers(name) or [-1])
        # 18.00.00 could be a date, so dots count only under a name such as Time.
        return self._is_time_of_day(name) and ("time" in name.lower() or ":" in self.cells(name)[0])

    def _holds_days(self, name: str) -> bool:
        cells: Sequence[str] = self.cells(name)[:200]
        moments = [parse_date(cell, "day-first") or parse_date(cell, "month-first") for cell in cells]
        if not any(moments):
            return all(re.fullmatch(r"\d{8}", cell) for cell in cells)
        return all(moment.time % DAY == 0 for moment in moments if moment)
