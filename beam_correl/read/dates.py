"""One date or time as people write it, to nanoseconds since the epoch."""

import re
from datetime import date
from typing import NamedTuple

from beam_correl.core import SECOND

DAY = 86_400 * SECOND
_EPOCH = date(1970, 1, 1).toordinal()
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_TIME_OF_DAY = (
    r"(?:(?:T|,? +|_)(?P<hour>\d\d?)"
    r"(?:[:.](?P<minute>\d\d?)(?:[:.](?P<second>\d\d?)(?:[.,](?P<fraction>\d+))?)?)?\s*(?P<half>[AP]M)?"
    r" *(?P<zone>Z|UTC|GMT|(?:UTC|GMT)?(?P<sign>[+-])(?P<east>\d\d)(?::?(?P<east_minutes>\d\d))?(?: UTC)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)" + _TIME_OF_DAY,
        r"(?P<one>\d\d?)(?P<mark>[-/.])(?P<two>\d\d?)(?P=mark)(?P<year>\d{4}|\d\d)" + _TIME_OF_DAY,
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)(?=[T ]\d\d?:)" + _TIME_OF_DAY,
        _WEEKDAY + r"(?P<day>\d\d?)[- ]?(?P<name>[a-z]{3,9})\.?[-, ]*(?P<year>\d{4}|\d\d)" + _TIME_OF_DAY,
        _WEEKDAY + r"(?P<name>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})" + _TIME_OF_DAY,
        r"(?P<year>[12]\d{3})[-/M](?P<month>\d\d?)",
        r"(?P<month>\d\d?)/(?P<year>[12]\d{3})",
        r"(?P<name>[a-z]{3,9})[- ](?P<year>[12]\d{3})",
        r"(?P<year>[12]\d{3})[- ]?Q(?P<quarter>[1-4])",
    )
]
_CLOCK_ALONE = re.compile(r"\d\d?([:.])\d\d(\1\d\d([.,]\d+)?)?\s*([AP]M|Z|[+-]\d\d:?\d\d)?", re.IGNORECASE)


class Moment(NamedTuple):
    time: int
    is_zoned: bool
    extent: int  # of the day, month or quarter that a text without a time of day names; otherwise 1


def _fields(text: str) -> dict[str, str] | None:
    text = text.strip()
    for form in _FORMS:
        if match := form.fullmatch(text):
            fields = match.groupdict("")
            if name := fields.get("name", "").lower():
                months = [i for i, month in enumerate(_MONTHS, 1) if month.startswith(name)]
                return {**fields, "month": str(months[0])} if months else None
            return fields
    return None


def is_date(text: str) -> bool:
    return _fields(text) is not None


def is_time_of_day(text: str) -> bool:
    return _CLOCK_ALONE.fullmatch(text.strip()) is not None


def possible_orders(text: str) -> tuple[str, ...]:
    """For a date such as 01/02/2024, the orders that it may have. For any other text, none."""
    fields = _fields(text)
    if not fields or "one" not in fields:
        return ()
    if fields["mark"] == "-" and len(fields["year"]) == 2:  # the year may come first too
        return ("day-first", "month-first")
    if int(fields["two"]) > 12:
        return ("month-first",)
    return (
        ("day-first",) if int(fields["one"]) > 12 or fields["mark"] == "." else ("day-first", "month-first")
    )


def parse_date(text: str, order: str | None) -> Moment | None:
    """The moment that `text` names, if it is a valid one. Two-digit years run from 1940 to 2039."""
    fields = _fields(text)
    if fields is None:
        return None
    if "one" in fields:
        pair = fields["one"], fields["two"]
        fields["day"], fields["month"] = pair if order == "day-first" else pair[::-1]
    year = int(fields["year"])
    if len(fields["year"]) == 2:
        year += 2000 if year < 40 else 1900
    month = 3 * int(fields["quarter"]) - 2 if "quarter" in fields else int(fields["month"])
    try:
        start = _midnight(year, month, int(fields.get("day", 1)))
    except ValueError:
        return None
    if "day" not in fields:
        years, month = divmod(month - 1 + (3 if "quarter" in fields else 1), 12)
        return Moment(start, False, _midnight(year + years, month + 1, 1) - start)
    if not fields["hour"]:
        return Moment(start, False, DAY)
    hour, minute, second = (int(fields[name] or 0) for name in ("hour", "minute", "second"))
    if fields["half"] and hour <= 12:
        hour = hour % 12 + 12 * (fields["half"].upper() == "PM")
    if (hour, minute, second) > (24, 0, 0) or minute > 59 or second > 60:
        return None
    if fields["sign"]:
        minute -= int(fields["sign"] + "1") * (60 * int(fields["east"]) + int(fields["east_minutes"] or 0))
    nanoseconds = (hour * 3600 + minute * 60 + second) * SECOND + int(fields["fraction"][:9].ljust(9, "0"))
    return Moment(start + nanoseconds, bool(fields["zone"]), 1)


def _midnight(year: int, month: int, day: int) -> int:
    return (date(year, month, day).toordinal() - _EPOCH) * DAY
