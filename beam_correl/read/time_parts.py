"""A time that is spread over several columns."""

import re
from collections.abc import Sequence

import pyarrow as pa

from beam_correl.core import arrow
from beam_correl.read.dates import is_time_of_day, month_number, plain

# What the name of a column says that it holds.
_PARTS = {
    "year": r"year|yr|yyyy|yy",
    "quarter": r"quarter|qtr",
    "month": r"month|mon?|mm|month_name",
    "week": r"(iso_?)?week|wk",
    "day of year": r"doy|julian|day_?of_?(the_)?year|[jy]day|julian_?day",
    "day": r"day|dy|dd|da",
    "hour": r"hour|hr|hh|hour_ending",
    "minute": r"minute|mn",
    "second": r"second|ss",
    "period": r"(settlement_?|trading_?)?(period|interval)(_?id|_no)?|slot|half_?hour|quarter_?hour",
    "digits": r"time|hhmm(ss)?|hr_?mn",
    "zone": r"tz(_cd)?|(time_?)?zone|utc_offset",
}
CALENDARS = (  # the parts that may follow one another, and how they are written together
    (("year", "month", "day", "hour", "minute", "second"), "{}-{}-{} {}:{}:{}"),
    (("year", "day of year", "hour", "minute", "second"), "{}-{:0>3} {}:{}:{}"),
    (("year", "week"), "{}-W{:0>2}"),
    (("year", "quarter"), "{}Q{}"),
)
_PERIODS_A_DAY = (24, 48, 96, 144, 288)


def part_named(column: str) -> str | None:
    return next((part for part, names in _PARTS.items() if re.fullmatch(names, plain(column))), None)


def periods_a_day(numbers: Sequence[int]) -> int | None:
    """How many periods a day has, if these number them from 1. A day on which clocks go back has an hour more."""
    if not numbers or min(numbers) != 1:
        return None
    return next((count for count in _PERIODS_A_DAY if max(numbers) in (count, count + count // 24)), None)


def clock_digits(cells: Sequence[str]) -> int | None:
    """Six if these are times of day such as 93000, and four if they are such as 930."""
    if not cells or not all(re.fullmatch(r"\d{1,6}", cell) for cell in cells):
        return None
    digits = 6 if max(map(len, cells)) > 4 else 4
    are_valid = (re.fullmatch(r"([01]\d|2[0-4])([0-5]\d)+", cell.zfill(digits)) for cell in set(cells))
    is_hour = max(map(len, cells)) <= 2 and any(map(int, cells))
    return digits if all(are_valid) and not is_hour else None


def joined(
    table: pa.Table, columns: Sequence[str], digits: int | None = None, as_written: bool = False
) -> pa.Array:
    """One column as it is, and several as one text. `as_written` only puts spaces between them."""
    if len(columns) == 1:
        array = arrow.whole(table[columns[0]])
        array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
        return array.cast(pa.large_string()) if array.type == pa.string_view() else array
    parts = [[text.strip() for text in arrow.to_texts(table[column])] for column in columns]
    names = list(map(part_named, columns))
    zones = parts.pop() if names[-1] == "zone" else None
    if digits and not as_written:
        parts[-1] = [_with_colons(text, digits) for text in parts[-1]]
    template = "{} {}:{}:{}"
    if len(parts) > 1 and any(len(text) > 4 for text in parts[0][:100]):
        parts[0] = [re.sub(r"[ T]00:00:00[.0]*$", "", text) for text in parts[0]]
    elif len(parts) > 1 and not as_written:
        template = next((form for order, form in CALENDARS if order[1] == names[1]), CALENDARS[0][1])
        parts[1] = [str(month_number(text) or text.lstrip("QqWw")) for text in parts[1]]
    fields = re.findall(r".*?\}", template)
    is_spaced = as_written or len(parts) > len(fields)
    template = " ".join(["{}"] * len(parts)) if is_spaced else "".join(fields[: len(parts)])
    texts = [template.format(*row).strip() for row in zip(*parts, strict=True)]
    return arrow.from_texts(
        [f"{text} {zone}" for text, zone in zip(texts, zones, strict=True)] if zones else texts
    )


def hours_named(columns: Sequence[str]) -> dict[str, str]:
    """The columns that are named by a time of day, such as 13:00 or H14, each with that time."""
    if len(clocks := {name: name for name in columns if ":" in name and is_time_of_day(name)}) > 2:
        return clocks
    matches = (re.fullmatch(r"(?:h|he|hr|hour)?[ _]?(\d\d?)", name, re.IGNORECASE) for name in columns)
    hours = {match[0]: int(match[1]) for match in matches if match}
    is_whole_day = sorted(hours.values()) in (list(range(24)), list(range(1, 25)))
    return {name: f"{hour - min(hours.values())}:00" for name, hour in hours.items()} if is_whole_day else {}


def months_named(columns: Sequence[str]) -> dict[str, int]:
    """The columns that are named by a month, each with its number, if all twelve are there."""
    months = {name: month for name in columns if (month := month_number(name))}
    return months if sorted(months.values()) == list(range(1, 13)) else {}


def _with_colons(text: str, digits: int) -> str:
    return ":".join(re.findall("..?", text.zfill(digits))) if text.isdecimal() else text
