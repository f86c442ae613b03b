"""Times and lengths. Every time is an int64: a plain tick number, or nanoseconds since the Unix epoch."""

import re
from dataclasses import dataclass
from datetime import date, timedelta
from enum import Enum
from fractions import Fraction
from numbers import Integral

import numpy as np

from beam_correl.core.errors import InputError

SECOND = 10**9
_UNITS = {
    "w": 604_800 * SECOND,
    "d": 86_400 * SECOND,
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
    """A number of ticks, or a duration in nanoseconds."""

    size: int
    is_duration: bool = False

    @classmethod
    def parse(cls, value: "LengthLike", option: str) -> "Length":
        """Read `252`, `"30d"`, `"5min"` or a timedelta; `option` names the value in errors."""
        if isinstance(value, Length):
            return value
        if isinstance(value, timedelta):
            value = f"{value // timedelta(microseconds=1)}us"
        text = str(int(value)) if isinstance(value, Integral) else str(value).strip()
        match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-zA-Z]*)", text)
        unit = match[2].lower() if match else "?"
        if not match or (unit and unit not in _UNITS):
            raise InputError(
                f"{option} {text!r} is not a length. Give a number of ticks (252) or a duration "
                f"(30d, 5min) in one of: {', '.join(_UNITS)}."
            )
        size = Fraction(match[1]) * _UNITS.get(unit, 1)
        if size.denominator != 1 or not 0 < size < 2**62:
            raise InputError(
                f"{option} {text} must be a positive whole number of ticks, or 1ns to 146 years."
            )
        return cls(int(size), is_duration=bool(unit))

    def divisor_near(self, parts: int, grain: "Length | None" = None) -> "Length":
        """The divisor nearest a `parts`-th of this length.

        A duration is divided into whole grains: by default, the largest unit of which it holds `parts`.
        """
        unit = grain.size if grain else 1
        if self.is_duration and not grain:
            whole = (size for name, size in _UNITS.items() if name != "w" and self.size % size == 0)
            unit = next((size for size in whole if self.size >= parts * size), 1)
        units = self.size // unit
        counts = [count for count in range(1, min(units, 10_000) + 1) if units % count == 0]
        count = min(counts, key=lambda count: (abs(Fraction(1, count) - Fraction(1, parts)), -count))
        return Length(self.size // count, self.is_duration)

    def __str__(self) -> str:
        if not self.is_duration:
            return str(self.size)
        unit = next(name for name, size in _UNITS.items() if name != "w" and self.size % size == 0)
        return f"{self.size // _UNITS[unit]}{unit}"


LengthLike = Length | int | str | timedelta
Time = str | int | date  # as an option; a datetime is a date
