"""One date or time as people write it, to nanoseconds since the epoch."""

import re
from datetime import date, timedelta
from typing import NamedTuple

from beam_correl.core import SECOND
from beam_correl.read.zones import ABBREVIATIONS

DAY = 86_400 * SECOND
FIRST_YEAR = 1940  # of the hundred that two digits stand for, unless the dates show otherwise
TIME_NAMES = (  # of columns, the likeliest first
    *("time", "timestamp", "datetime", "date_time", "date", "ds", "ts", "tick", "ticks", "step"),
    *("epoch", "unix", "unixtime", "period", "yyyymm", "yyyymmdd", "time_period"),
)
_EPOCH = date(1970, 1, 1).toordinal()
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_CLOCK = (
    r"(?P<hour>\d\d?)(?:[:.](?P<minute>\d\d?)(?:[:.](?P<second>\d\d?)(?:[.,](?P<fraction>\d+))?)?)?"
    r"\s*(?P<half>[AP]M)? *(?P<zone>(?:UTC|GMT)?(?P<sign>[+-])(?P<east>\d\d?)(?::?(?P<east_minutes>\d\d))?"
    r"(?: [a-z]{3,4})?|Z|(?-i:[A-Z]{2,4}[TZK])|UTC|GMT)?"
)
_TIME_OF_DAY = rf"(?:(?:T|,? +|_| at |(?<=/\d{{4}}):){_CLOCK}(?: ?\(.*\)|\[.*\])?)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)" + _TIME_OF_DAY,
        r"(?P<one>\d\d?)(?P<mark>[-/.])(?P<two>\d\d?)(?P=mark)(?P<year>\d{4}|\d\d)" + _TIME_OF_DAY,
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)(?=[T ]\d\d?(?::|$))" + _TIME_OF_DAY,
        _WEEKDAY + r"(?P<day>\d\d?)[-/ ]?(?P<name>[a-z]{3,9})\.?[-/, ]*(?P<year>\d{4}|\d\d)" + _TIME_OF_DAY,
        _WEEKDAY + r"(?P<name>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})" + _TIME_OF_DAY,
        _WEEKDAY + r"(?P<name>[a-z]{3}) +(?P<day>\d\d?) " + _CLOCK + r" (?P<year>\d{4})",
        r"(?P<year>[12]\d{3})-(?P<ordinal>[0-3]\d\d)" + _TIME_OF_DAY,
        r"(?P<year>[12]\d{3})(?:[-/M]|[- ]M)(?P<month>\d\d?)",
        r"(?P<month>\d\d?)/(?P<year>[12]\d{3})",
        r"(?P<name>[a-z]{3,9})(?:-| (?=\d{4}))(?P<year>[12]\d{3}|\d\d)",
        r"(?P<year>[12]\d{3})[- ](?P<name>[a-z]{3,9})",
        r"(?P<year>[12]\d{3})[- ]?Q(?P<quarter>[1-4])",
        r"(?P<year>[12]\d{3}) \[YR\d{4}\]",
        r"Q(?P<quarter>[1-4])[- /](?P<year>[12]\d{3})",
        r"(?P<year>[12]\d{3})[- ]?W(?P<week>\d\d?)(?:-(?P<weekday>[1-7]))?",
    )
]
_INTERVAL = re.compile(r"(.{6,}?)(?: (?:[-–]|to) |/(?=\d{4}-))\d.{3,}")
_CLOCK_ALONE = re.compile(r"\d\d?([:.])\d\d(\1\d\d([.,]\d+)?)?\s*([AP]M|Z|[+-]\d\d:?\d\d)?", re.IGNORECASE)


class Moment(NamedTuple):
    time: int
    is_zoned: bool
    extent: int  # of the day, week, month or quarter that a text without a time of day names; otherwise 1
    offset: int = 0  # of its wall clock from UTC
    unknown_zone: str = ""  # an abbreviation such as CST, which was passed over


def plain(name: str) -> str:
    """A column's name, for comparison with the usual ones."""
    return re.sub(r"\W+", "_", name.lower()).strip("_")


def is_usual_time(name: str) -> bool:
    return plain(name) in TIME_NAMES


def month_number(name: str) -> int | None:
    months = (number for number, month in enumerate(_MONTHS, 1) if month.startswith(name.lower()))
    return next(months, None) if len(name) > 2 else None


def date_fields(text: str) -> dict[str, str] | None:
    """The parts of a date, by name. Of an interval, those of its start."""
    text = text.strip()
    for form in _FORMS:
        if match := form.fullmatch(text):
            fields = match.groupdict("")
            if "name" in fields:
                month = month_number(fields["name"])
                return {**fields, "month": str(month)} if month else None
            return fields
    interval = _INTERVAL.fullmatch(text)
    return date_fields(interval[1]) if interval else None


def is_date(text: str) -> bool:
    return date_fields(text) is not None


def is_time_of_day(text: str) -> bool:
    return _CLOCK_ALONE.fullmatch(text.strip()) is not None


def possible_orders(text: str) -> tuple[str, ...]:
    """For a date such as 01/02/2024, the orders that it may have. For any other text, none."""
    fields = date_fields(text)
    if not fields or "one" not in fields:
        return ()
    if int(fields["two"]) > 12:
        return ("month-first",)
    return (
        ("day-first",) if int(fields["one"]) > 12 or fields["mark"] == "." else ("day-first", "month-first")
    )


def parse_date(text: str, order: str | None, first_year: int = FIRST_YEAR) -> Moment | None:
    """The moment that `text` names, if it is a valid one."""
    fields = date_fields(text)
    if fields is None:
        return None
    if "one" in fields and order == "year-first":
        fields["year"], fields["month"], fields["day"] = fields["one"], fields["two"], fields["year"]
    elif "one" in fields:
        pair = fields["one"], fields["two"]
        fields["day"], fields["month"] = pair if order == "day-first" else pair[::-1]
    year = int(fields["year"])
    try:
        day, days = _first_day(
            first_year + (year - first_year) % 100 if len(fields["year"]) < 3 else year, fields
        )
    except (ValueError, OverflowError):
        return None
    start = (day.toordinal() - _EPOCH) * DAY
    if not fields.get("hour"):
        return Moment(start, False, days * DAY)
    hour, minute, second = (int(fields[name] or 0) for name in ("hour", "minute", "second"))
    if fields["half"] and hour <= 12:
        hour = hour % 12 + 12 * (fields["half"].upper() == "PM")
    if (hour, minute, second) > (24, 0, 0) or minute > 59 or second > 60:
        return None
    zone = fields["zone"].upper()
    east = round(60 * ABBREVIATIONS.get(zone, 0))
    if fields["sign"]:
        east = int(fields["sign"] + "1") * (60 * int(fields["east"]) + int(fields["east_minutes"] or 0))
    time = start + (hour * 3600 + minute * 60 + second) * SECOND + int(fields["fraction"][:9].ljust(9, "0"))
    is_zoned, offset = bool(fields["sign"]) or zone in ABBREVIATIONS, east * 60 * SECOND
    return Moment(time - offset, is_zoned, 1, offset, "" if is_zoned else zone)


def _first_day(year: int, fields: dict[str, str]) -> tuple[date, int]:
    """Of the period that the fields name, with its number of days. Raises ValueError."""
    if "week" in fields:
        weekday = fields["weekday"]
        return date.fromisocalendar(year, int(fields["week"]), int(weekday or 1)), 1 if weekday else 7
    if "ordinal" in fields:
        day = date(year, 1, 1) + timedelta(int(fields["ordinal"]) - 1)
        if day.year != year:
            raise ValueError("the year has no such day")
        return day, 1
    if "day" in fields:
        return date(year, int(fields["month"]), int(fields["day"])), 1
    if "month" not in fields and "quarter" not in fields:
        return date(year, 1, 1), date(year, 12, 31).timetuple().tm_yday
    first = date(year, 3 * int(fields["quarter"]) - 2 if "quarter" in fields else int(fields["month"]), 1)
    following = (first + timedelta(93 if "quarter" in fields else 31)).replace(day=1)
    return first, (following - first).days
