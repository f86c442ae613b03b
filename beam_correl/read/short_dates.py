"""Dates that leave something out: which number is the day, the century, or the year.

Each possible reading is tried on the dates as they come. The right one keeps them in order and evenly spaced.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from beam_correl.core import Ints
from beam_correl.read.dates import DAY, FIRST_YEAR, date_fields, parse_date, possible_orders

_MOST_UNEVEN = 6  # the longest step of an even series, in usual steps; a long weekend is four or five


def short_dates(texts: Iterable[str]) -> list[str]:
    """One text for each day that is written as 01/02/2024 is, or without its century, in order of appearance."""
    days: dict[tuple[str, ...], str] = {}
    for text in texts:
        if (fields := date_fields(text)) and ("one" in fields or len(fields["year"]) == 2):
            days.setdefault(
                tuple(fields.get(part, "") for part in ("one", "two", "day", "month", "year")), text
            )
    return list(days.values())


def lacks_century(date: str) -> bool:
    return len((date_fields(date) or {}).get("year", "")) == 2


def order_shown_by(dates: Sequence[str]) -> tuple[str | None, str | None]:
    """Which of day, month and year comes first; or else a date that leaves it in doubt."""
    dates = [date for date in dates if possible_orders(date)]
    if not dates:
        return None, None
    certain = next((orders for orders in map(possible_orders, dates) if len(orders) == 1), None)
    readings = {order: _days(dates, order) for order in certain or ("day-first", "month-first")}
    if not certain:
        even = {order: days for order, days in readings.items() if _is_even(days)}
        readings = even if len(even) == 1 and len(dates) > 12 else readings
    if all(map(lacks_century, dates)) and len(by_year := _days(dates, "year-first")) > 0.9 * len(dates):
        rivals = [days for days in readings.values() if len(days) > 0.9 * len(dates)]
        # Mistaking the year for the day scatters a few weeks over decades, or shuffles the rows.
        is_tighter = all(np.ptp(by_year) < np.ptp(days) and not _are_month_edges(days) for days in rivals)
        if not _turns(by_year) and all(map(_turns, rivals)) and (is_tighter or _is_even(by_year)):
            return "year-first", None
        if is_tighter and all(_turns(by_year) <= 2 * _turns(days) for days in rivals):
            return None, dates[0]
    return (next(iter(readings)), None) if len(readings) == 1 else (None, dates[0])


def first_year_shown_by(dates: Sequence[str], order: str | None) -> int:
    """The first of the hundred years that two digits stand for. It moves back for dates that run through 1940."""
    days = _days([date for date in dates if lacks_century(date)], order, FIRST_YEAR)
    years = days.astype("M8[D]").astype("M8[Y]").astype(np.int64) + 1970
    start = start_of_cycle(years, 100)
    return FIRST_YEAR if start is None else start - 100


def start_of_cycle(values: Ints, length: int) -> int | None:
    """Where values that wrap around begin: after their widest gap. None if they do not wrap."""
    values = np.unique(values)
    if len(values) < 2:
        return None
    gaps, across_the_end = np.diff(values), values[0] + length - values[-1]
    is_wrapped = gaps.max() > 2 * across_the_end and across_the_end <= 4 * np.median(gaps)
    return int(values[gaps.argmax() + 1]) if is_wrapped else None


def may_lack_year(dates: Sequence[str]) -> bool:
    """Whether Jan-15 and Jan-16 follow one another, and so may be days rather than months."""
    fields = [date_fields(date) or {} for date in dates]
    months = [one["month"] for one in fields if "name" in one and "day" not in one and int(one["year"]) <= 31]
    return len(months) == len(dates) > 1 and 2 * sum(map(str.__eq__, months, months[1:])) >= len(months)


def _days(dates: Sequence[str], order: str | None, first_year: int | None = None) -> Ints:
    """Those that are valid in this order."""
    first_year = first_year or first_year_shown_by(dates, order)
    moments = filter(None, (parse_date(date, order, first_year) for date in dates))
    return np.array([(moment.time + moment.offset) // DAY for moment in moments], np.int64)


def _turns(days: Ints) -> int:
    """How many steps go against the others."""
    steps = np.diff(days)
    return int(min((steps > 0).sum(), (steps < 0).sum()))


def _is_even(days: Ints) -> bool:
    steps = np.abs(np.diff(days))
    return len(steps) > 1 and not _turns(days) and bool(steps.max() <= _MOST_UNEVEN * np.median(steps))


def _are_month_edges(days: Ints) -> bool:
    """Whether all are a month's first or last day, as yearly figures are."""
    before, after = ((days + shift).astype("M8[D]").astype("M8[M]") for shift in (-1, 1))
    return bool((before != after).all())
