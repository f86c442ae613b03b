"""Times and lengths. Every time is an int64: a plain tick number, or nanoseconds since the Unix epoch."""

import re
from dataclasses import dataclass
from datetime import date, timedelta
from enum import Enum
from fractions import Fraction
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from beam_correl.core.arrays import Ints
from beam_correl.core.errors import InputError

Times = TypeVar("Times", int, Ints)

SECOND = 10**9
DAY = 86_400 * SECOND
_WEEK = 7 * DAY
_MONTH = 2_629_746 * SECOND  # on average
_FIRST_MONDAY = 4 * DAY
_EARLIEST = -(2**63)
_CALENDAR_UNITS = {"y": 12 * _MONTH, "mo": _MONTH, "w": _WEEK}
_UNITS = {
    "d": DAY,
    "h": 3_600 * SECOND,
    "min": 60 * SECOND,
    "s": SECOND,
    "ms": 10**6,
    "us": 10**3,
    "ns": 1,
}


class Clock(Enum):
    """What an input's times mean."""

    TICKS = "ticks"  # plain numbers
    NAIVE = "naive"  # dates or times without a zone
    UTC = "utc"  # instants

    @property
    def description(self) -> str:
        return {"ticks": "plain numbers", "naive": "without a zone", "utc": "in a zone"}[self.value]

    def format(self, time: int) -> str:
        """The shortest ISO text that is exact."""
        if self is Clock.TICKS:
            return str(time)
        text = str(np.datetime64(int(time), "ns")).rstrip("0").rstrip(".")
        return text + "Z" if self is Clock.UTC else text.removesuffix("T00:00:00")


@dataclass(frozen=True)
class Length:
    """A number of ticks, or a duration in nanoseconds.

    A duration cuts time into numbered stretches: from the Unix epoch, or by the calendar in UTC.
    """

    size: int  # for months, their average
    is_duration: bool = False
    calendar: str = ""  # "w" for whole weeks from Monday, "mo" for whole months from January

    @classmethod
    def parse(cls, value: "LengthLike", option: str) -> "Length":
        """Read `252`, `"30d"`, `"5min"`, `"3mo"` or a timedelta; `option` names the value in errors."""
        if isinstance(value, Length):
            return value
        if isinstance(value, timedelta):
            value = f"{value // timedelta(microseconds=1)}us"
        text = str(int(value)) if isinstance(value, Integral) else str(value).strip()
        match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-zA-Z]*)", text)
        unit = match[2].lower() if match else "?"
        units = _CALENDAR_UNITS | _UNITS
        if not match or (unit and unit not in units):
            raise InputError(
                f"{option} {text!r} is not a length. Give a number of ticks (252) or a duration "
                f"(30d, 5min) in one of: {', '.join(units)}."
            )
        size = Fraction(match[1]) * units.get(unit, 1)
        if size.denominator != 1 or not 0 < size < 2**62:
            raise InputError(
                f"{option} {text} must be a positive whole number of ticks, or 1ns to 146 years."
            )
        if unit in ("y", "mo") and size % _MONTH:
            raise InputError(f"{option} {text} must be a whole number of months.")
        calendar = "mo" if unit in ("y", "mo") else "w" if unit == "w" and not size % _WEEK else ""
        return cls(int(size), bool(unit), calendar)

    @property
    def months(self) -> int:
        return self.size // _MONTH if self.calendar == "mo" else 0

    @property
    def longest(self) -> int:
        """No stretch is longer than this."""
        return self.size + 3 * DAY * bool(self.months)

    def number(self, times: Times) -> Times:
        """Which stretch each time is in."""
        if not self.months:
            return (times - self._origin) // self.size
        return _like(times, _converted(times, "ns", "M") // self.months)

    def start(self, numbers: Times) -> Times:
        """When each stretch begins."""
        if not self.months:
            return numbers * self.size + self._origin
        return _like(numbers, _converted(numbers * self.months, "M", "ns"))

    def floor(self, times: Times) -> Times:
        if isinstance(times, int) and times < _EARLIEST + self.longest:  # it stands for "before every time"
            return _EARLIEST
        return self.start(self.number(times))

    def before(self, time: int) -> int:
        """The time this long before. A month before any time on 31 March is the end of February."""
        if not self.months:
            return time - self.size
        month = Length(_MONTH, True, "mo")
        earlier = month.number(time) - self.months
        return min(month.start(earlier) + time - month.floor(time), month.start(earlier + 1) - 1)

    def is_multiple_of(self, part: "Length") -> bool:
        return bool(self.months) == bool(part.months) and self.size % part.size == 0

    def holds_whole(self, part: "Length") -> bool:
        """Whether each of its stretches begins where one of `part`'s does."""
        if self.months and not part.months:
            return DAY % part.size == 0
        return self.is_multiple_of(part) and (self._origin - part._origin) % part.size == 0

    @property
    def _origin(self) -> int:
        return _FIRST_MONDAY if self.calendar == "w" else 0

    def divisor_near(self, parts: int, grain: "Length | None" = None) -> "Length":
        """The divisor nearest a `parts`-th of this length.

        A duration is divided into whole grains: by default, the largest unit of which it holds `parts`.
        """
        unit = grain.size if grain else 1
        if self.months:
            unit = max(unit, _MONTH)
        elif self.is_duration and not grain:
            whole = (size for size in _UNITS.values() if self.size % size == 0)
            unit = next((size for size in whole if self.size >= parts * size), 1)
        units = self.size // unit
        counts = [count for count in range(1, min(units, 10_000) + 1) if units % count == 0]
        count = min(counts, key=lambda count: (abs(Fraction(1, count) - Fraction(1, parts)), -count))
        size = self.size // count
        # Buckets must fit in the segment.
        calendar = grain.calendar if grain and DAY % grain.size else self.calendar
        return Length(size, self.is_duration, "" if calendar == "w" and size % _WEEK else calendar)

    def __str__(self) -> str:
        if not self.is_duration:
            return str(self.size)
        units = {"mo": _CALENDAR_UNITS, "w": {"w": _WEEK}, "": _UNITS}[self.calendar]
        unit = next(name for name, size in units.items() if self.size % size == 0)
        return f"{self.size // units[unit]}{unit}"


def _converted(counts: int | Ints, unit: str, into: str) -> Ints:
    """Counts of one of numpy's time units since the epoch, as counts of another."""
    return np.asarray(counts, np.int64).astype(f"M8[{unit}]").astype(f"M8[{into}]").astype(np.int64)


def _like(given: Times, result: Any) -> Times:
    return result if isinstance(given, np.ndarray) else int(result)


LengthLike = Length | int | str | timedelta
Time = str | int | date  # as an option; a datetime is a date
