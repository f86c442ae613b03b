"""A column of times, of any type and spelling, to int64."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa

from beam_correl.core import SECOND, Clock, Flags, InputError, Ints, arrow, quoted
from beam_correl.read.dates import Moment, is_date, parse_date, possible_orders
from beam_correl.read.formats.table import Chunk
from beam_correl.read.numbers import parse_number
from beam_correl.read.options import DATE_ORDERS, NUMBER_FORMATS, DoubtError

# Stand-ins for what is no time of this input. They are errors only in rows that are used.
UNREADABLE, OTHER_CLOCK, TOO_EARLY, TOO_LATE = -(2**63), 1 - 2**63, 2 - 2**63, 2**63 - 1

_UNITS = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}
_SPREADSHEET_EPOCH = 25_569  # the serial number of 1970-01-01
_COMPACT_DIGITS = (6, 8, 10, 12, 14)  # YYYYMM to YYYYMMDDhhmmss
_CLOCK_WORDS = {Clock.TICKS: "plain numbers", Clock.NAIVE: "no time zone", Clock.UTC: "a time zone"}
_NUMBER_WORDS = {
    "compact": "digits such as 20240131",
    "spreadsheet": "spreadsheet serials",
    "elapsed": "seconds",
}


class DateOrderError(DoubtError):
    """Every date so far reads both day first and month first."""


@dataclass(frozen=True)
class TimeForm:
    """How an input's times are written. None is what no time has shown."""

    clock: Clock | None = None
    order: str | None = None  # of day and month
    numbers: str | None = None  # what a number stands for
    pattern: str | None = None  # for strptime

    @classmethod
    def given(cls, time_format: str | None) -> "TimeForm":
        if time_format in DATE_ORDERS:
            return cls(order=time_format)
        return cls(numbers=time_format) if time_format in NUMBER_FORMATS else cls(pattern=time_format)

    def read(
        self, chunk: Chunk, columns: Sequence[str], earlier: "TimeForm | None" = None
    ) -> tuple[Ints, "TimeForm"]:
        """The times, and this form with what they show filled in. `earlier` settles what they leave in doubt."""
        array, earlier = joined(chunk.table, columns), earlier or TimeForm()
        if arrow.is_temporal(array.type):
            array = array.cast(pa.timestamp("ms")) if pa.types.is_date(array.type) else array
            times = _scale(arrow.to_numpy(array, np.int64, UNREADABLE), _UNITS[array.type.unit])
            return self._on(Clock.UTC if getattr(array.type, "tz", None) else Clock.NAIVE, times)
        if not self.pattern:
            if iso := _as_iso(array):
                return self._on(*iso)
            if (numbers := self._as_numbers(array)) is not None:
                return self._read_numbers(numbers, columns[0], chunk.place, earlier)
        return self._read_texts(array, chunk.place, earlier)

    def problem(self, text: str, time: int) -> str:
        """Why a time is invalid."""
        if time == OTHER_CLOCK and self.clock:
            others = _CLOCK_WORDS[self.clock]
            return f"the time {quoted(text)} is unlike the others, which have {others}. Write them all alike."
        if time != UNREADABLE:
            option = "`until`" if time == TOO_LATE else "`start`"
            return f"the time {quoted(text)} is outside the years 1678 to 2261. Cut it off with {option}."
        if not text.strip():
            return "it has no time."
        return (
            f"{quoted(text)} cannot be read as a time. If the column is the wrong one, give "
            "`time_column`; if its form is unusual, `time_format`."
        )

    def describe(self) -> Iterator[str]:
        if self.order or self.pattern:
            yield f"dates {self.order or repr(self.pattern)}"
        if self.numbers and self.numbers != "ticks":
            yield f"times as {_NUMBER_WORDS.get(self.numbers, f'epoch {self.numbers}')}"

    def _on(self, clock: Clock, times: Ints) -> tuple[Ints, "TimeForm"]:
        if self.clock in (None, clock):
            return times, replace(self, clock=clock)
        return np.where(times == UNREADABLE, UNREADABLE, OTHER_CLOCK), self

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
            whole = [_clamp(int(t)) if re.fullmatch(r"\s*-?\d{1,30}\s*", t) else UNREADABLE for t in texts]
            return np.array(whole, np.int64)[codes]
        mark = "point" if any("." in text for text in texts) else "comma"
        return np.array([parse_number(text, mark) for text in texts], float)[codes]

    def _read_texts(
        self, array: pa.Array, place: Callable[[int], str], earlier: "TimeForm"
    ) -> tuple[Ints, "TimeForm"]:
        codes, texts = arrow.distinct(array)
        order, doubtful = (self.order, None) if self.order or self.pattern else order_shown_by(texts)
        if doubtful and not (order := earlier.order):
            raise DateOrderError(
                f"{place(int(np.argmax(codes == texts.index(doubtful))))}: {quoted(doubtful)} may have the "
                "day or the month first, and no other date tells. Give `time_format='day-first'`, "
                "`time_format='month-first'` or a strptime format."
            )
        moments = [
            _strptime(text, self.pattern) if self.pattern else parse_date(text, order) for text in texts
        ]
        clocks = [moment and (Clock.UTC if moment.is_zoned else Clock.NAIVE) for moment in moments]
        clock = self.clock or next((kind for kind, _ in Counter(filter(None, clocks)).most_common(1)), None)
        times = [
            UNREADABLE if not moment else _clamp(moment.time) if own is clock else OTHER_CLOCK
            for moment, own in zip(moments, clocks, strict=True)
        ]
        return np.array(times, np.int64)[codes], replace(self, clock=clock, order=order)

    def _read_numbers(
        self, numbers: np.ndarray, column: str, place: Callable[[int], str], earlier: "TimeForm"
    ) -> tuple[Ints, "TimeForm"]:
        is_known = np.isfinite(numbers) & (numbers != UNREADABLE)
        times = np.full(len(numbers), UNREADABLE)
        if not is_known.any():
            return times, self
        known = numbers if is_known.all() else numbers[is_known]
        form = self.numbers or _guess_number_format(known, column, place, earlier.numbers)
        if form == "ticks":
            times[is_known] = np.where(known == np.round(known), _scale(known, 1), UNREADABLE)
        elif form == "compact":
            times[is_known] = _compact(known)
        elif form == "spreadsheet":  # serial numbers are stored too coarsely for less than a second
            times[is_known] = _scale(np.round((known - _SPREADSHEET_EPOCH) * 86_400.0), SECOND)
        else:
            times[is_known] = _scale(known, _UNITS.get(form, SECOND))
        clock = Clock.TICKS if form == "ticks" else Clock.UTC if form in _UNITS else Clock.NAIVE
        return replace(self, numbers=form)._on(clock, times)


def is_invalid(times: Ints) -> Flags:
    return (times <= TOO_EARLY) | (times == TOO_LATE)


def within(times: Ints, start: str | None, until: str | None, form: TimeForm) -> Flags:
    """Which times are in a period. Unreadable ones count as such, so that they are reported."""
    wanted, clock = np.ones(len(times), bool), form.clock or Clock.TICKS
    if start is not None:
        wanted &= times >= max(parse_time(start, clock, order=form.order), TOO_EARLY + 1)
    if until is not None:
        wanted &= times <= min(parse_time(until, clock, end=True, order=form.order), TOO_LATE - 1)
    return wanted if wanted.all() else wanted | (times < TOO_EARLY)


def order_shown_by(texts: Iterable[str]) -> tuple[str | None, str | None]:
    """Whether day or month comes first, from a date such as 31/01/2024; or else a date that leaves it in doubt."""
    doubtful = None
    for text in texts:
        orders = possible_orders(text)
        if len(orders) == 1:
            return orders[0], None
        doubtful = doubtful or (text if orders else None)
    return None, doubtful


def header_as_times(names: Sequence[str], where: str) -> tuple[Chunk, tuple[str, ...]]:
    """A transposed table's column names, as a column of times."""
    return Chunk(pa.table([arrow.from_texts(names)], ["header"]), lambda _: f"{where}, header"), ("header",)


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


def joined(table: pa.Table, columns: Sequence[str]) -> pa.Array:
    """One column as it is; a date and a time of day, or a year, a month and so on, as one text."""
    if len(columns) == 1:
        array = arrow.whole(table[columns[0]])
        array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
        return array.cast(pa.large_string()) if array.type == pa.string_view() else array
    parts = [[text.strip() for text in arrow.to_texts(table[column])] for column in columns]
    if len(columns) == 2 and any(len(text) > 4 for text in parts[0][:100]):
        parts[0] = [re.sub(r"[ T]00:00:00[.0]*$", "", text) for text in parts[0]]
        return arrow.from_texts([f"{day} {time}".strip() for day, time in zip(*parts, strict=True)])
    template = "{}-{}-{} {}:{}:{}"[: 3 * len(columns) - 1]
    return arrow.from_texts([template.format(*row) for row in zip(*parts, strict=True)])


def _guess_number_format(
    numbers: np.ndarray, column: str, place: Callable[[int], str], earlier: str | None
) -> str:
    typical = float(np.median(np.abs(numbers)))
    is_whole = bool((numbers == np.round(numbers)).all())
    if is_whole and re.match(r"(1[89]|20)\d{4}", str(int(typical))):
        is_valid = _compact(np.unique(numbers)) != UNREADABLE
        # Ten digits that begin with 18 are as likely to be epoch seconds, which pass by chance.
        if is_valid.mean() > 0.9 and not 1.8e9 <= typical < 1.9e9:
            return "compact"
    for unit, least in (("ns", 1e17), ("us", 1e14), ("ms", 1e11), ("s", 1e8)):
        if typical >= least:
            return unit
    if earlier in ("elapsed", "spreadsheet"):  # a few rows of either may well be whole
        return earlier
    if 15_000 < typical < 80_000:
        if "date" in column.lower():
            return "spreadsheet"
        if not is_whole:
            raise InputError(
                f"{place(0)}: times such as {numbers[0]} may be spreadsheet dates or seconds. "
                "Give `time_format='spreadsheet'` or `time_format='s'`."
            )
    return "ticks" if is_whole else "elapsed"


def _compact(numbers: np.ndarray) -> Ints:
    """Read YYYYMM, YYYYMMDD and their longer forms."""
    different, codes = np.unique(numbers, return_inverse=True)
    times = []
    for text in (str(int(number)) for number in different):
        full = text + "00000101000000"[len(text) :]
        iso = f"{full[:4]}-{full[4:6]}-{full[6:8]} {full[8:10]}:{full[10:12]}:{full[12:]}"
        moment = parse_date(iso, None) if len(text) in _COMPACT_DIGITS else None
        times.append(_clamp(moment.time) if moment else UNREADABLE)
    return np.array(times, np.int64)[codes]


def _strptime(text: str, time_format: str) -> Moment | None:
    try:
        parsed = datetime.strptime(text.strip(), time_format)
    except (ValueError, re.error):
        return None
    since_epoch = parsed - datetime(1970, 1, 1, tzinfo=UTC if parsed.tzinfo else None)
    return Moment(since_epoch // timedelta(microseconds=1) * 1000, parsed.tzinfo is not None, 1)


def _clamp(time: int) -> int:
    return min(max(time, TOO_EARLY), TOO_LATE)


def _scale(counts: np.ndarray, unit: int) -> Ints:
    """Multiply without overflowing."""
    limit = (TOO_LATE - 1024) // unit - 1
    is_beyond: Flags = (counts > limit) | (counts < -limit)
    safe = np.where(is_beyond, 0, counts) if is_beyond.any() else counts
    times = safe.astype(np.int64, copy=False) * unit
    if safe.dtype.kind == "f":  # float64 holds today's epoch times to a microsecond and no better
        times += np.round((safe - np.trunc(safe)) * unit, -3).astype(np.int64)
    beyond = counts[is_beyond]
    times[is_beyond] = np.where(beyond == UNREADABLE, UNREADABLE, np.where(beyond > 0, TOO_LATE, TOO_EARLY))
    return times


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
        return _clamp(int(match[1]) * unit + round(float(match[2] or 0) * unit))
    orders = possible_orders(text)
    moment = parse_date(text, orders[0] if len(orders) == 1 else order) if order or len(orders) < 2 else None
    if moment is None:
        raise InputError(f"{quoted(text)} is not a clear time. Write it as 2024-01-31 or 2024-01-31T12:00.")
    return _clamp(moment.time + moment.extent - 1 if end else moment.time)
