"""What each column of a table holds, judged by its type, its first cells and its name."""

import ast
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import cache
from itertools import islice, pairwise, takewhile

import numpy as np
import pyarrow as pa

from beam_correl.core import InputError, arrow, listed, quoted
from beam_correl.read.dates import (
    DAY,
    TIME_NAMES,
    is_date,
    is_time_of_day,
    is_usual_time,
    month_number,
    parse_date,
    plain,
)
from beam_correl.read.formats.table import LEVELS, RawTable
from beam_correl.read.numbers import NumberForm, is_number, is_quantity
from beam_correl.read.time_parts import CALENDARS, clock_digits, part_named, periods_a_day
from beam_correl.read.units import split_suffix, unit_of

FILE = "\0file"  # the constant column that names a stream after its file

_WEAK_TIME_NAMES = ("t", "day", "week", "month", "year", "index")  # these may also name a stream
_UNNAMED = re.compile(r"|column \d+|Unnamed: \d+|__index_level_\d+__")


class Kind(Enum):
    NUMBER = auto()
    DATE = auto()
    TEXT = auto()
    EMPTY = auto()  # so far
    OTHER = auto()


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
        known = [*self.kinds, *(name for name in self.constants if name != FILE)]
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

    def named_time(self, given: Sequence[str]) -> tuple[str, ...]:
        """The time columns that an option, a type or a name gives away."""
        if len(given) > 1:
            return tuple(self.find(name, "`time_column`") for name in given)
        usual = [self._by_plain_name[name] for name in TIME_NAMES if name in self._by_plain_name]
        dates = self.of(Kind.DATE)
        dates = list(dict.fromkeys([name for name in usual if name in dates] + dates))
        has_days = len({*usual, *dates}) > 1 and any("date" in name.lower() for name in (*usual, *dates))
        for names in (usual, dates):  # a time of day comes second to its date
            names.sort(key=lambda name: "time" in name.lower() and self._is_clock(name, has_days))
        if len(dates) > 1 and not is_usual_time(dates[0]):  # and a date of export to one that moves
            dates.sort(key=lambda name: len(set(self.cells(name))) == 1)
        if given:
            column = self.find(given[0], "`time_column`")
            column = dates[0] if dates and self._is_clock(column) else column
        elif not dates and len(calendar := self._calendar()) > 1:
            ends_in_day = part_named(calendar[-1]) in ("day", "day of year")
            clocks = [
                name for name in self.notable if ends_in_day and self._is_clock(name, may_be_digits=True)
            ]
            return self._with_zone(calendar + clocks[:1])
        elif candidates := [*dates, *usual, *(c for c, text in self.constants.items() if is_date(text))]:
            column = candidates[0]
        else:
            return ()
        others = (name for name in self.notable if name != column and self._completes_date(name))
        clock = min(others, key=lambda name: part_named(name) == "period", default=None)
        if not (clock and self.holds_days(column)):
            return self._with_zone([column])
        minute = self._part("minute") if part_named(clock) == "hour" else None
        return self._with_zone([column, clock, *filter(None, [minute])])

    def own_times(self) -> dict[str, str]:
        """Where series stand side by side, each with its dates before it: every value column's column of dates."""
        dates, owners = self.of(Kind.DATE), dict[str, str]()
        if len(dates) < 2 or self.of(Kind.TEXT) or any(map(self.has_few_values, dates)):
            return {}
        owner = None
        for name, kind in self.kinds.items():
            if kind is Kind.DATE:
                owner = name
            elif kind is Kind.NUMBER and owner:
                owners[name] = owner
        counts = Counter(owners.values())
        return owners if len(counts) == len(dates) and len(set(counts.values())) == 1 else {}

    def likely_time(self) -> tuple[str, ...]:
        """A column of plain numbers that serves as the time, in a table with nothing better."""
        first = self.table.columns[0]
        if (
            re.search(r"time|date|elapsed|^m?jd$|^sec(ond)?s?$|^t ?[(\[]", first.lower())
            and self.kinds[first] is not Kind.OTHER
        ):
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
                    or (name == first and self._rises_evenly(name))
                ):
                    return (name,)
        return ()

    def has_few_values(self, name: str) -> bool:
        cells = list(filter(None, self.cells(name)))
        return 2 * len(set(cells)) <= len(cells)

    def shadows(self, name: str, time: str) -> bool:
        """Whether its numbers keep a fixed distance from numbered times, as the ends of intervals do."""
        pairs = zip(self.whole_numbers(name), self.whole_numbers(time), strict=False)
        return len(self.cells(name)) > 2 and len({own - other for own, other in pairs}) == 1

    def follows_time(self, name: str) -> bool:
        """Whether its numbers only rise, only fall, or are days of the week."""
        with suppress(ValueError):
            numbers = [float(cell.replace(",", ".")) for cell in self.cells(name)]
            return len(numbers) > 2 and (
                sorted(numbers) in (numbers, numbers[::-1]) or set(numbers) <= set(range(8))
            )
        return False

    def _rises_evenly(self, name: str) -> bool:
        """As seconds from the start of an experiment do, and no measurement."""
        with suppress(ValueError):
            steps = np.diff([float(cell.replace(",", ".")) for cell in self.cells(name)[:200]])
            return len(steps) >= 10 and steps[0] > 0 and bool(np.allclose(steps, steps[0], rtol=0.02, atol=0))
        return False

    def _part(self, part: str) -> str | None:
        """The column that holds this part of a time."""
        for name in (name for name in self.notable if part_named(name) == part):
            cells = set(self.cells(name))
            if self.whole_numbers(name) or all(
                month_number(cell) or re.fullmatch(r"[QW]\d+", cell) for cell in cells
            ):
                return name
        return None

    def _calendar(self) -> list[str]:
        """The columns of a year, a month and so on, as far as they go."""
        runs = ([*takewhile(bool, map(self._part, parts))] for parts, _ in CALENDARS)
        run = max((list(filter(None, run)) for run in runs), key=lambda run: (len(run) > 2, len(run) > 1))
        # In YY MM DD hh mm, the last is the minute.
        return run + ["mm"] * (len(run) == 4 and "mm" in self.kinds and "mm" not in run)

    def _with_zone(self, times: list[str]) -> tuple[str, ...]:
        """With a column such as tz, if it completes times of day that lack a zone."""
        zone = next((name for name in self.notable if part_named(name) == "zone"), None)
        if not zone or (len(times) == 1 and ":" not in self.cells(times[0])[0]):
            return tuple(times)
        own = parse_date(self.cells(times[0])[0], "day-first")
        completed = [parse_date(f"2000-01-01 12:00 {cell}", None) for cell in set(self.cells(zone))]
        are_zones = all(completed) and any(moment.is_zoned for moment in completed if moment)
        return (*times, zone) if are_zones and not (own and own.is_zoned) else tuple(times)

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
        if 2 * sum(map(is_date, different)) >= len(different):
            return Kind.DATE
        return Kind.NUMBER if self._holds_quantities(name, different) else Kind.TEXT

    def _holds_quantities(self, name: str, different: list[str]) -> bool:
        """Whether cells such as 21.5 °C or 130K are measurements, unlike names such as 10Y or 4B."""
        if 2 * sum(is_number(cell) or is_quantity(cell) for cell in different) < len(different):
            return False
        parts = list(filter(None, map(split_suffix, different)))
        is_measured = any(
            re.search("[.,]", digits) or (suffix[0] == " " and unit_of(suffix)) for digits, suffix in parts
        )
        if not self.has_few_values(name):
            return is_measured or len(different) > 30
        # Names repeat in blocks or in turn, and about equally often.
        counts = Counter(self.cells(name)).values()
        return is_measured and (len(different) > 30 or max(counts) > 2 * min(counts))

    def _is_time_of_day(self, name: str) -> bool:
        if self.kinds.get(name) not in (Kind.TEXT, Kind.DATE):
            return False
        cells = [cell for cell in self.cells(name)[:50] if cell]
        return 2 * sum(map(is_time_of_day, cells)) > len(cells)

    def _completes_date(self, name: str) -> bool:
        part = part_named(name) if self.kinds.get(name) is Kind.NUMBER else None
        if part == "period":
            return periods_a_day(self.whole_numbers(name)) is not None
        return self._is_clock(name, may_be_digits=True)

    def _is_clock(self, name: str, may_be_digits: bool = False) -> bool:
        part = part_named(name) if self.kinds.get(name) is Kind.NUMBER else None
        if part == "hour":
            return all(0 <= hour <= 24 for hour in self.whole_numbers(name) or [-1])
        if part == "digits":
            return may_be_digits and clock_digits(self.cells(name)) is not None
        # 18.00.00 could be a date, so dots count only under a name such as Time.
        return self._is_time_of_day(name) and ("time" in name.lower() or ":" in self.cells(name)[0])

    def holds_days(self, name: str) -> bool:
        cells: Sequence[str] = self.cells(name)[:200]
        moments = [parse_date(cell, "day-first") or parse_date(cell, "month-first") for cell in cells]
        if not any(moments):
            return all(re.fullmatch(r"\d{8}", cell) for cell in cells)
        return all(moment.time % DAY == 0 for moment in moments if moment)
