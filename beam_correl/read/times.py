"""A column of times, of any type and spelling, to int64."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa

from beam_correl.core import Clock, Flags, InputError, Ints, arrow, quoted
from beam_correl.read import number_times, zones
from beam_correl.read.dates import DAY, FIRST_YEAR, Moment, is_date, parse_date, possible_orders
from beam_correl.read.formats.table import Chunk
from beam_correl.read.number_times import (
    OTHER_CLOCK,
    TOO_EARLY,
    TOO_LATE,
    UNREADABLE,
    clamp,
    is_invalid,
    scale,
)
from beam_correl.read.numbers import parse_number
from beam_correl.read.options import DATE_ORDERS, NUMBER_FORMATS, DoubtError, ReadOptions
from beam_correl.read.short_dates import (
    first_year_shown_by,
    lacks_century,
    may_lack_year,
    order_shown_by,
    short_dates,
    start_of_cycle,
)
from beam_correl.read.time_parts import clock_digits, joined, part_named, periods_a_day

_CLOCK_WORDS = {Clock.TICKS: "plain numbers", Clock.NAIVE: "no time zone", Clock.UTC: "a time zone"}

Settle = Callable[[Ints, Ints], Ints]  # chooses between the first and the last instant that each time may be


class DateOrderError(DoubtError):
    """Every date so far reads both day first and month first."""


@dataclass(frozen=True)
class TimeForm:
    """How an input's times are written. None is what no time has shown."""

    clock: Clock | None = None
    order: str | None = None  # of day, month and year
    numbers: str | None = None  # what a number stands for
    pattern: str | None = None  # for strptime
    zone: str | None = None  # of the times that name none
    is_literal: bool = False  # an option has said what the times are, so none is taken for anything else
    first_year: int | None = None  # of the hundred that two digits stand for
    year_start: int | None = None  # for dates without a year: those before this one are of the next year
    digits: int | None = None  # of a time of day that is written as one number
    periods: int | None = None  # a day has this many, and a column beside the date numbers them
    stands_for: str | None = None  # "days" if times are midnights in their own zones, or "months"

    @classmethod
    def given(cls, options: ReadOptions) -> "TimeForm":
        form, time_format = cls(zone=options.time_zone), options.time_format
        if time_format in DATE_ORDERS:
            return replace(form, order=time_format)
        if time_format in (*NUMBER_FORMATS, "instants"):
            return replace(form, numbers=None if time_format == "instants" else time_format, is_literal=True)
        return replace(form, pattern=time_format)

    @property
    def lacks_year(self) -> bool:
        return bool(
            self.pattern and re.search("%[dj]", self.pattern) and not re.search("%[YyGcx]", self.pattern)
        )

    def learn(self, sample: Chunk, columns: Sequence[str], earlier: "TimeForm") -> "TimeForm":
        """This form, with what a table's first rows show. `earlier` settles what they leave in doubt."""
        form = self
        if len(columns) > 1 and not self.pattern:
            last = columns[-2] if part_named(columns[-1]) == "zone" else columns[-1]
            cells = [cell.strip() for cell in arrow.distinct(sample.table[last])[1] if cell.strip()]
            if part_named(last) == "period" and last == columns[1]:
                periods = periods_a_day([int(cell) for cell in cells if cell.isdecimal()])
                form = replace(form, periods=form.periods or earlier.periods or periods)
            elif part_named(last) == "digits" and last != columns[0]:
                form = replace(form, digits=form.digits or earlier.digits or clock_digits(cells))
        if not (self.pattern or self.is_literal or self.stands_for == "months"):
            are_days = form._are_days(form.column(sample, columns), earlier.stands_for == "days")
            form = replace(form, stands_for="days" if are_days else None)
            form = replace(form, clock=form.clock or earlier.clock) if are_days else form
        return form.read(sample, columns, earlier)[1]

    def settled_by(self, texts: Iterable[str], where: str) -> "TimeForm":
        """With what only all of an input's dates can show: their order, their century, or where their year starts."""
        if not self.lacks_year:
            dates = short_dates(texts)
            order = self.order or order_shown_by(dates)[0]
            has_short_years = any(map(lacks_century, dates))
            return replace(
                self, order=order, first_year=first_year_shown_by(dates, order) if has_short_years else None
            )
        moments = filter(None, (_strptime(text, self.pattern or "") for text in texts))
        days = np.array(list(dict.fromkeys(moment.time // DAY for moment in moments)), np.int64)
        start, steps = start_of_cycle(days, 365), np.abs(np.diff(days))
        if start is None and (steps > 300).any() and np.median(steps) < 32:
            raise InputError(
                f"The dates of {where} have no year, and go round a whole one. If a column holds the year, name "
                "both with `time_column`, and add %Y to `time_format`."
            )
        return replace(self, year_start=None if start is None else start * DAY)

    def column(self, chunk: Chunk, columns: Sequence[str]) -> pa.Array:
        """The times as they are written, less any period of the day."""
        return joined(chunk.table, columns[:1] if self.periods else columns, self.digits, bool(self.pattern))

    def read(
        self,
        chunk: Chunk,
        columns: Sequence[str],
        earlier: "TimeForm | None" = None,
        settle: Settle | None = None,
    ) -> tuple[Ints, "TimeForm"]:
        """The times, and this form with what they show filled in. `earlier` settles what they leave in doubt."""
        array = self.column(chunk, columns)
        if self.stands_for == "days" and (wall := self._wall_times(array)) is not None:
            return np.where(is_invalid(wall) | (wall % DAY == 0), wall, OTHER_CLOCK), replace(
                self, clock=self.clock or Clock.NAIVE
            )
        times, clocks, form = self._written(array, columns[0], chunk.place, earlier or TimeForm())
        is_valid = ~is_invalid(times)
        if self.zone and (is_local := is_valid & clocks.pop(Clock.NAIVE, False)).any():
            first, last = times.copy(), times.copy()
            first[is_local], last[is_local] = zones.instants(times[is_local], self.zone)
            times = settle(first, last) if settle and (first != last).any() else first
            clocks[Clock.UTC] = is_local | clocks.get(Clock.UTC, False)
        if self.periods:
            times = self._with_periods(times, chunk.table[columns[1]])
        if self.stands_for == "months":
            times = np.where(
                is_valid, times.astype("M8[ns]").astype("M8[M]").astype("M8[ns]").view(np.int64), times
            )
        clock = self.clock or max(clocks, key=lambda clock: np.sum(clocks[clock]), default=None)
        if clock and not np.all(is_alike := clocks.get(clock, np.False_)):
            times = np.where(is_alike | (times == UNREADABLE), times, OTHER_CLOCK)
        return times, replace(form, clock=clock)

    def problem(self, text: str, time: int) -> str:
        """Why a time is invalid."""
        if time == OTHER_CLOCK and self.stands_for == "days":
            return (
                f"the time {quoted(text)} is not a midnight, as the first ones were, which were read as dates. "
                "Give `time_format='instants'`."
            )
        if time == OTHER_CLOCK and self.clock:
            advice = (
                "Write them all alike."
                if self.clock is Clock.TICKS
                else "Give the missing one to `time_zone`."
            )
            return f"the time {quoted(text)} is unlike the others, which have {_CLOCK_WORDS[self.clock]}. {advice}"
        if time != UNREADABLE:
            option = "`until`" if time == TOO_LATE else "`start`"
            return f"the time {quoted(text)} is outside the years 1678 to 2261. Cut it off with {option}."
        if not text.strip():
            return "it has no time."
        if (moment := parse_date(text, self.order)) and moment.unknown_zone:
            return (
                f"{moment.unknown_zone} in {quoted(text)} does not tell the zone. Name it with `time_zone`."
            )
        if moment and self.periods:
            return f"its period is not one of a day's {self.periods}. If clocks went back that day, give `time_zone`."
        return (
            f"{quoted(text)} cannot be read as a time. If the column is the wrong one, give "
            "`time_column`; if its form is unusual, `time_format`."
        )

    def describe(self) -> Iterator[str]:
        if self.order or self.pattern:
            yield f"dates {self.order or repr(self.pattern)}"
        if self.first_year:
            yield f"years from {self.first_year} to {self.first_year + 99}"
        if self.numbers in number_times.WORDS:
            yield f"times as {number_times.WORDS[self.numbers]}"
        if self.periods:
            yield f"{self.periods} periods a day"
        if self.stands_for:
            yield f"times that stand for whole {self.stands_for}"
        if self.zone:
            yield f"clocks of {self.zone}"

    def _written(
        self, array: pa.Array, column: str, place: Callable[[int], str], earlier: "TimeForm"
    ) -> tuple[Ints, dict[Clock, Flags], "TimeForm"]:
        """The times as they stand, which of them are on each clock, and what they show of the form."""
        every = np.ones(1, bool)
        if arrow.is_temporal(array.type):
            return _typed(array), {Clock.UTC if getattr(array.type, "tz", None) else Clock.NAIVE: every}, self
        if not self.pattern and (iso := _as_iso(array)):
            return iso[1], {iso[0]: every}, self
        if self.pattern or (numbers := self._as_numbers(array)) is None:
            return self._read_texts(array, place, earlier)
        is_known = np.isfinite(numbers) & (numbers != UNREADABLE)
        times = np.full(len(numbers), UNREADABLE)
        if not is_known.any():
            return times, {}, self
        known = numbers if is_known.all() else numbers[is_known]
        form = self.numbers or number_times.guess_form(known, column, place(0), earlier.numbers)
        form = number_times.fraction_form(known) if form == "years" and not self.clock else form
        times[is_known], clock = number_times.from_numbers(known, form, not self.is_literal)
        return times, {clock: every}, replace(self, numbers=form)

    def _wall_times(self, array: pa.Array) -> Ints | None:
        """What the clocks of their own zones showed. None unless the times have zones."""
        if zone := getattr(array.type, "tz", None):
            times = _typed(array)
            is_valid = ~is_invalid(times)
            times[is_valid] = zones.wall_clock(times[is_valid], zone)
            return times
        if not arrow.is_text(array.type):
            return None
        codes, texts = arrow.distinct(array)
        moments = [
            None if possible_orders(text) and not self.order else parse_date(text, self.order)
            for text in texts
        ]
        if not any(moment.is_zoned for moment in moments if moment):
            return None
        return np.array([clamp(one.time + one.offset) if one else UNREADABLE for one in moments], np.int64)[
            codes
        ]

    def _are_days(self, array: pa.Array, were_days: bool) -> bool:
        """Whether these are daily figures, each dated at midnight in its own zone."""
        if getattr(array.type, "tz", None) == "UTC" and self.clock is not Clock.NAIVE:
            return False
        if not _are_midnights(self._wall_times(array.slice(0, 3))):  # most inputs fail at once
            return False
        if (wall := self._wall_times(array)) is None or not _are_midnights(wall):
            return False
        # Midnights in UTC need no moving, unless they are to join plain dates.
        is_moved = (wall != self._written(array, "", str, self)[0]).any() or self.clock is Clock.NAIVE
        return were_days or bool(is_moved and (self.stands_for or len(np.unique(wall)) > 2))

    def _with_periods(self, days: Ints, column: arrow.Column) -> Ints:
        assert self.periods
        codes, texts = arrow.distinct(column)
        numbers = np.array([int(text) if re.fullmatch(r"\s*\d{1,3}\s*", text) else 0 for text in texts])[
            codes
        ]
        most = self.periods + (self.periods // 24 if self.zone else 0)
        times = np.where(
            (numbers > 0) & (numbers <= most), days + (numbers - 1) * (DAY // self.periods), UNREADABLE
        )
        return np.where(is_invalid(days), days, times)

    def _as_numbers(self, array: pa.Array) -> np.ndarray | None:
        """The column as int64 or float64, unless it holds dates."""
        if arrow.is_numeric(array.type) or arrow.is_text(array.type):
            for kind, dtype, null in ((pa.int64(), np.int64, UNREADABLE), (pa.float64(), np.float64, np.nan)):
                with suppress(pa.ArrowInvalid):
                    array.slice(0, 1).cast(kind)
                    return arrow.to_numpy(array.cast(kind), dtype, null)
        codes, texts = arrow.distinct(array)
        # In a mixture, the kind that came before is the good one. Failing that, the commoner is.
        count, dates = len(texts[:100]), sum(map(is_date, texts[:100]))
        if dates >= (count if self.numbers else 1 if self.clock else count / 2):
            return None
        if not any("." in text or "," in text for text in texts):  # float64 would round epoch nanoseconds
            whole = [clamp(int(t)) if re.fullmatch(r"\s*-?\d{1,30}\s*", t) else UNREADABLE for t in texts]
            return np.array(whole, np.int64)[codes]
        mark = "point" if any("." in text for text in texts) else "comma"
        return np.array([parse_number(text, mark) for text in texts], float)[codes]

    def _read_texts(
        self, array: pa.Array, place: Callable[[int], str], earlier: "TimeForm"
    ) -> tuple[Ints, dict[Clock, Flags], "TimeForm"]:
        codes, texts = arrow.distinct(array)
        form = self
        if self.pattern:
            moments = [_strptime(text, self.pattern, self.year_start) for text in texts]
        else:
            if not (self.order and self.clock):
                form = self._shown_by(
                    short_dates(texts),
                    lambda text: place(int(np.argmax(codes == texts.index(text)))),
                    earlier,
                )
            moments = [parse_date(text, form.order, form.first_year or FIRST_YEAR) for text in texts]
            moments = [None if one and one.unknown_zone and not self.zone else one for one in moments]
        times = np.array([clamp(moment.time) if moment else UNREADABLE for moment in moments], np.int64)
        own = [moment and (Clock.UTC if moment.is_zoned else Clock.NAIVE) for moment in moments]
        clocks = {
            clock: np.array([one is clock for one in own])[codes] for clock in dict.fromkeys(own) if clock
        }
        return times[codes], clocks, form

    def _shown_by(self, dates: list[str], place: Callable[[str], str], earlier: "TimeForm") -> "TimeForm":
        order, doubtful = (self.order, None) if self.order else order_shown_by(dates)
        if earlier.order and not self.order and dates and (doubtful or lacks_century(dates[0])):
            order = earlier.order
        elif doubtful:
            first = "the day, the month or the year" if lacks_century(doubtful) else "the day or the month"
            orders = DATE_ORDERS if lacks_century(doubtful) else DATE_ORDERS[:2]
            options = ", ".join(f"`time_format='{order}'`" for order in orders)
            raise DateOrderError(
                f"{place(doubtful)}: {quoted(doubtful)} may have {first} first, and no other date tells. "
                f"Give {options} or a strptime format."
            )
        if may_lack_year(dates):
            raise DoubtError(
                f"{place(dates[0])}: {quoted(dates[0])} may end in a day or in a year. Give "
                "`time_format='%b-%d'` or `time_format='%b-%y'`."
            )
        first_year = self.first_year or earlier.first_year
        if not first_year and any(map(lacks_century, dates)):
            first_year = first_year_shown_by(dates, order)
        return replace(self, order=order, first_year=first_year)


def within(times: Ints, start: str | None, until: str | None, form: TimeForm) -> Flags:
    """Which times are in a period. Unreadable ones count as such, so that they are reported."""
    wanted, clock = np.ones(len(times), bool), form.clock or Clock.TICKS
    if start is not None:
        wanted &= times >= max(parse_time(start, clock, order=form.order), TOO_EARLY + 1)
    if until is not None:
        wanted &= times <= min(parse_time(until, clock, end=True, order=form.order), TOO_LATE - 1)
    return wanted if wanted.all() else wanted | (times < TOO_EARLY)


def header_as_times(names: Sequence[str], where: str) -> tuple[Chunk, tuple[str, ...]]:
    """A transposed table's column names, as a column of times. Of d_1, d_2, ... the numbers count."""
    texts = [name if is_date(name) else re.sub(r"^[^\W\d]+ ?(?=\d+$)", "", name) for name in names]
    return Chunk(pa.table([arrow.from_texts(texts)], ["header"]), lambda _: f"{where}, header"), ("header",)


def _are_midnights(times: Ints | None) -> bool:
    return times is not None and not (times[~is_invalid(times)] % DAY).any()


def _typed(array: pa.Array) -> Ints:
    array = array.cast(pa.timestamp("ms")) if pa.types.is_date(array.type) else array
    return scale(arrow.to_numpy(array, np.int64, UNREADABLE), number_times.UNITS[array.type.unit])


def _as_iso(array: pa.Array) -> tuple[Clock, Ints] | None:
    if not arrow.is_text(array.type) or array.null_count == len(array):
        return None
    for clock, kind in ((Clock.NAIVE, pa.timestamp("ns")), (Clock.UTC, pa.timestamp("ns", "UTC"))):
        with suppress(pa.ArrowInvalid):
            array.slice(0, 1).cast(kind)  # a failing cast is slow, as it goes on to the end
            times = arrow.to_numpy(array.cast(kind), np.int64, UNREADABLE)
            return None if _may_have_wrapped(array) else (clock, times)
    return None


def _may_have_wrapped(texts: pa.Array) -> bool:
    """Older pyarrow does not refuse an ISO time that nanoseconds cannot hold: it reads 9999 as 1816."""
    try:
        arrow.from_texts(["9999-12-31"]).cast(pa.timestamp("ns"))
    except pa.ArrowInvalid:
        return False
    from pyarrow.compute import min_max

    extremes = min_max(texts).as_py()
    return bool(extremes["min"] < "1678" or extremes["max"] >= "2262")


def _strptime(text: str, time_format: str, year_start: int | None = None) -> Moment | None:
    # Without a day of the week, strptime would ignore the week.
    if re.search("%[UVW]", time_format) and not re.search("%[aAuwd]", time_format):
        text, time_format = f"{text.strip()} 1", f"{time_format} %u"
    if not re.search("%[YyGcx]", time_format):
        text, time_format = f"1900 {text.strip()}", f"%Y {time_format}"
    try:
        parsed = datetime.strptime(text.strip(), time_format)
    except (ValueError, re.error):
        return None
    since_epoch = parsed - datetime(1970, 1, 1, tzinfo=UTC if parsed.tzinfo else None)
    time = since_epoch // timedelta(microseconds=1) * 1000
    return Moment(time + 365 * DAY * (year_start is not None and time < year_start), bool(parsed.tzinfo), 1)


def parse_time(text: str, clock: Clock, *, end: bool = False, order: str | None = None) -> int:
    """A time given as an option. With `end`, a day, month or year stands for its last instant."""
    text = str(text).strip()
    if clock is Clock.TICKS:
        if not re.fullmatch(r"-?\d{1,18}", text):
            raise InputError(f"{quoted(text)} is not a tick number, and the input's times are plain numbers.")
        return int(text)
    if re.fullmatch(r"[12]\d{3}", text):
        text += "-12" if end else "-01"
    elif match := re.fullmatch(r"([12]\d{3})(\d\d)(\d\d)?", text):
        text = "-".join(filter(None, match.groups()))
    elif match := re.fullmatch(r"(\d{9,19})(\.\d+)?", text):
        unit = 10 ** (9 - 3 * ((len(match[1]) - 9) // 3))
        return clamp(int(match[1]) * unit + round(float(match[2] or 0) * unit))
    orders = possible_orders(text)
    moment = parse_date(text, orders[0] if len(orders) == 1 else order) if order or len(orders) < 2 else None
    if moment is None:
        raise InputError(f"{quoted(text)} is not a clear time. Write it as 2024-01-31 or 2024-01-31T12:00.")
    return clamp(moment.time + moment.extent - 1 if end else moment.time)
