"""A column of times, of any type and spelling, to int64."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa

from beam_correl.core.arrays import Flags, Ints
from beam_correl.core.errors import InputError
from beam_correl.core.text import quoted
from beam_correl.core.time import SECOND, Clock
from beam_correl.read import arrow
from beam_correl.read.dates import Moment, is_date, parse_date, possible_orders
from beam_correl.read.formats.table import Chunk
from beam_correl.read.numbers import parse_number
from beam_correl.read.options import DATE_ORDERS, NUMBER_FORMATS

# Stand-ins for what int64 nanoseconds cannot hold. They are errors only in rows that are used.
UNREADABLE, TOO_EARLY, TOO_LATE = -(2**63), 1 - 2**63, 2**63 - 1

_UNITS = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}
_SPREADSHEET_EPOCH = 25_569  # the serial number of 1970-01-01
_COMPACT_DIGITS = (6, 8, 10, 12, 14)  # YYYYMM to YYYYMMDDhhmmss
_CLOCK_WORDS = {Clock.TICKS: "plain numbers", Clock.NAIVE: "no time zone", Clock.UTC: "a time zone"}


class UnknownDateOrder(InputError):
    """Every date so far reads both day first and month first."""


class TimeReader:
    """Reads the times of one archive. What the first of them show (clock, unit, order) holds for the rest."""

    def __init__(self, time_format: str | None = None) -> None:
        self.clock: Clock | None = None
        self.order = time_format if time_format in DATE_ORDERS else None
        self.number_format = time_format if time_format in NUMBER_FORMATS else None
        self._strptime = time_format if "%" in (time_format or "") else None

    def read(self, chunk: Chunk, columns: Sequence[str]) -> Ints:
        array = joined(chunk.table, columns)
        kind = array.type
        if pa.types.is_timestamp(kind) or pa.types.is_duration(kind) or pa.types.is_date(kind):
            array = array.cast(pa.timestamp("ms")) if pa.types.is_date(kind) else array
            self._agree(Clock.UTC if getattr(kind, "tz", None) else Clock.NAIVE, chunk.place)
            return _scale(arrow.to_numpy(array, np.int64, UNREADABLE), _UNITS[array.type.unit])
        if not self._strptime:
            if (times := self._read_iso(array, chunk.place)) is not None:
                return times
            if (numbers := _as_numbers(array)) is not None:
                return self._read_numbers(numbers, columns[0], chunk.place)
        return self._read_texts(array, chunk.place)

    def settle_order(self, texts: Iterable[str]) -> str | None:
        """Learn from a date such as 31/01/2024 which comes first. Returns a date that leaves it in doubt."""
        doubtful = None
        for text in () if self.order else texts:
            orders = possible_orders(text)
            if len(orders) == 1:
                self.order = orders[0]
                return None
            doubtful = doubtful or (text if orders else None)
        return doubtful

    def _agree(self, clock: Clock, place: Callable[[int], str], row: int = 0) -> None:
        self.clock = self.clock or clock
        if clock is not self.clock:
            raise InputError(
                f"{place(row)}: the times here have {_CLOCK_WORDS[clock]}, but earlier ones have "
                f"{_CLOCK_WORDS[self.clock]}. Write them all alike."
            )

    def _read_iso(self, array: pa.Array, place: Callable[[int], str]) -> Ints | None:
        if not arrow.is_text(array.type) or array.null_count == len(array):
            return None
        for clock, zone in ((Clock.NAIVE, None), (Clock.UTC, "UTC")):
            with suppress(pa.ArrowInvalid):
                kind = pa.timestamp("ns", zone)
                array.slice(0, 1).cast(kind)  # a failing cast is slow, as it goes on to the end
                times = arrow.to_numpy(array.cast(kind), np.int64, UNREADABLE)
                self._agree(clock, place)
                return times
        return None

    def _read_texts(self, array: pa.Array, place: Callable[[int], str]) -> Ints:
        codes, texts = arrow.distinct(array)
        if not self._strptime and (doubtful := self.settle_order(texts)):
            raise UnknownDateOrder(
                f"{place(int(np.argmax(codes == texts.index(doubtful))))}: {quoted(doubtful)} may have the "
                "day or the month first, and no other date tells. Give --time-format day-first, "
                "month-first or a strptime format."
            )
        times = []
        for code, text in enumerate(texts):
            moment = _strptime(text, self._strptime) if self._strptime else parse_date(text, self.order)
            if moment and (clock := Clock.UTC if moment.is_zoned else Clock.NAIVE) is not self.clock:
                self._agree(clock, place, int(np.argmax(codes == code)))
            times.append(_clamp(moment.time) if moment else UNREADABLE)
        return np.array(times, np.int64)[codes]

    def _read_numbers(self, numbers: np.ndarray, column: str, place: Callable[[int], str]) -> Ints:
        is_known = np.isfinite(numbers) & (numbers != UNREADABLE)
        times = np.full(len(numbers), UNREADABLE)
        if not is_known.any():
            return times
        known = numbers if is_known.all() else numbers[is_known]
        form = self.number_format = self.number_format or _guess_number_format(known, column, place)
        self._agree(Clock.TICKS if form == "ticks" else Clock.UTC if form in _UNITS else Clock.NAIVE, place)
        if form == "ticks":
            times[is_known] = np.where(known == np.round(known), _scale(known, 1), UNREADABLE)
        elif form == "compact":
            times[is_known] = _compact(known)
        elif form == "spreadsheet":  # serial numbers are stored too coarsely for less than a second
            times[is_known] = _scale(np.round((known - _SPREADSHEET_EPOCH) * 86_400.0), SECOND)
        else:
            times[is_known] = _scale(known, _UNITS.get(form, SECOND))
        return times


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


def _as_numbers(array: pa.Array) -> np.ndarray | None:
    """The column as int64 or float64, unless it mostly holds something else."""
    if arrow.is_numeric(array.type) or arrow.is_text(array.type):
        for kind, dtype, null in ((pa.int64(), np.int64, UNREADABLE), (pa.float64(), np.float64, np.nan)):
            with suppress(pa.ArrowInvalid):
                array.slice(0, 1).cast(kind)
                return arrow.to_numpy(array.cast(kind), dtype, null)
    codes, texts = arrow.distinct(array)
    if 2 * sum(map(is_date, texts[:100])) >= len(texts[:100]):
        return None
    if not any("." in text or "," in text for text in texts):  # float64 would round epoch nanoseconds
        whole = [_clamp(int(t)) if re.fullmatch(r"\s*-?\d{1,30}\s*", t) else UNREADABLE for t in texts]
        return np.array(whole, np.int64)[codes]
    mark = "point" if any("." in text for text in texts) else "comma"
    return np.array([parse_number(text, mark) for text in texts], float)[codes]


def _guess_number_format(numbers: np.ndarray, column: str, place: Callable[[int], str]) -> str:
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
    if 15_000 < typical < 80_000:
        if "date" in column.lower():
            return "spreadsheet"
        if not is_whole:
            raise InputError(
                f"{place(0)}: times such as {numbers[0]} may be spreadsheet dates or seconds. "
                "Give --time-format spreadsheet or --time-format s."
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
