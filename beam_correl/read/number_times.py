"""Times that are written as numbers: ticks, epochs, spreadsheet serials, 20240131 or 2024.5."""

import re
from datetime import datetime

import numpy as np

from beam_correl.core import SECOND, Clock, Flags, InputError, Ints
from beam_correl.read.dates import DAY, parse_date

# Stand-ins for what is no time of this input. They are errors only in rows that are used.
UNREADABLE, OTHER_CLOCK, TOO_EARLY, TOO_LATE = -(2**63), 1 - 2**63, 2 - 2**63, 2**63 - 1

UNITS = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}
WORDS = {
    "compact": "digits such as 20240131",
    "spreadsheet": "spreadsheet serials",
    "spreadsheet-1904": "spreadsheet serials from 1904",
    "jd": "Julian dates",
    "mjd": "modified Julian dates",
    "elapsed": "seconds",
    "year.month": "a year and a month, such as 2024.01",
    "years": "fractions of years",
    "twelfths": "months, in fractions of years",
    **{unit: f"epoch {unit}" for unit in UNITS},
}
_SERIAL_OF_1970 = {"spreadsheet": 25_569, "spreadsheet-1904": 24_107, "jd": 2_440_587.5, "mjd": 40_587}
_COMPACT_DIGITS = (6, 8, 10, 12, 14)  # YYYYMM to YYYYMMDDhhmmss
_OTHER_DIGITS = {"%y%m%d": (6,), "%Y%j": (7,), "%d%m%Y": (7, 8), "%m%d%Y": (7, 8), "%d%m%y": (5, 6)}
_RECENT = 10**9, 3 * 10**9  # epoch seconds from 2001 to 2065


def guess_form(numbers: np.ndarray, column: str, place: str, earlier: str | None) -> str:
    typical = float(np.median(np.abs(numbers)))
    is_whole = bool((numbers == np.round(numbers)).all())
    is_named_date = re.search("date|year|month|period|quarter", column.lower())
    if is_whole and re.match(r"(1[89]|20)\d{4}", str(int(typical))):
        is_valid = _compact(np.unique(numbers)) != UNREADABLE
        # Ten digits that begin with 18 are as likely to be epoch seconds, which pass by chance.
        if is_valid.mean() > 0.9 and not 1.8e9 <= typical < 1.9e9:
            return "compact"
    for unit, least in (("ns", 1e17), ("us", 1e14), ("ms", 1e11), ("s", 1e8)):
        if typical >= least:
            return unit
    if earlier in WORDS.keys() - {"compact", *UNITS}:  # a few rows of these may well be whole
        return str(earlier)
    if (column.lower(), 2.3e6 < typical < 2.6e6) in (("jd", True), ("mjd", False)):
        return column.lower()
    if 15_000 < typical < 80_000:
        if "date" in column.lower():
            return "spreadsheet"
        if not is_whole:
            raise _unclear(place, numbers[0], "spreadsheet dates or seconds", "spreadsheet", "s")
    if not is_whole and numbers.min() > 1700 and numbers.max() < 2200:
        months = np.round(numbers % 1 * 100, 4)
        if np.isin(months, np.arange(1, 13)).all():
            return "year.month"
        if is_named_date:
            return fraction_form(numbers)
        if re.fullmatch("t|time", column.lower()) and numbers.max() - numbers.min() > 2:
            raise _unclear(place, numbers[0], "years or seconds", "years", "s")
    if is_whole and earlier != "ticks" and (pattern := _date_pattern(numbers, bool(is_named_date))):
        raise _unclear(place, int(numbers[0]), "dates or plain numbers", pattern, "ticks")
    return "ticks" if is_whole else "elapsed"


def fraction_form(years: np.ndarray) -> str:
    """Steps of a twelfth or more stand for months, however they were rounded."""
    return "twelfths" if np.diff(np.unique(years)).min(initial=1) > 0.07 else "years"


def from_numbers(numbers: np.ndarray, form: str, is_guess: bool) -> tuple[Ints, Clock]:
    if form == "ticks":
        return np.where(numbers == np.round(numbers), scale(numbers, 1), UNREADABLE), Clock.TICKS
    if form in UNITS:
        times = scale(numbers, UNITS[form])
        return _in_own_units(numbers, times) if is_guess else times, Clock.UTC
    if form == "compact":
        return _compact(numbers), Clock.NAIVE
    if form in _SERIAL_OF_1970:  # serial numbers are stored too coarsely for less than a second
        return scale(np.round((numbers - _SERIAL_OF_1970[form]) * 86_400.0), SECOND), Clock.NAIVE
    return scale(numbers, SECOND) if form == "elapsed" else _from_years(numbers, form), Clock.NAIVE


def is_invalid(times: Ints) -> Flags:
    return (times <= TOO_EARLY) | (times == TOO_LATE)


def clamp(time: int) -> int:
    return min(max(time, TOO_EARLY), TOO_LATE)


def scale(counts: np.ndarray, unit: int) -> Ints:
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


def _unclear(place: str, number: float, meanings: str, *formats: str) -> InputError:
    options = " or ".join(f"`time_format='{one}'`" for one in formats)
    return InputError(f"{place}: times such as {number} may be {meanings}. Give {options}.")


def _date_pattern(numbers: np.ndarray, is_named_date: bool) -> str | None:
    """A format in which all these ticks are dates, and in which their leaps are the turns of months or years."""
    different = np.unique(numbers)[:400]
    if len(different) < 3 or not (is_named_date or np.isin(np.diff(different), (70, 71, 635, 636)).any()):
        return None
    for pattern, lengths in _OTHER_DIGITS.items():
        texts = [str(int(number)) for number in different]
        try:
            years = {datetime.strptime(text.zfill(lengths[-1]), pattern).year for text in texts}
        except ValueError:
            continue
        if set(map(len, texts)) <= set(lengths) and min(years) > 1800 and max(years) < 2100:
            return pattern
    return None


def _in_own_units(numbers: np.ndarray, times: Ints) -> Ints:
    """A source that changes its epoch unit seems to leap back to early 1970, or past the year 2261."""
    early_1970 = _RECENT[1] * UNITS["ms"]
    is_stray = (times < early_1970) | (times == TOO_LATE)
    if not is_stray.any():
        return times
    if (times[~is_stray] < _RECENT[0] * SECOND // 2).any():  # these times do reach back so far
        is_stray = times == TOO_LATE
    for unit in UNITS.values():
        fits = is_stray & (numbers >= _RECENT[0] * SECOND // unit) & (numbers < _RECENT[1] * SECOND // unit)
        times[fits] = scale(numbers[fits], unit)
    return times


def _from_years(numbers: np.ndarray, form: str) -> Ints:
    years, fractions = np.divmod(np.clip(numbers, 1000, 3000), 1)
    months = {"year.month": np.round(fractions * 100) - 1, "twelfths": fractions * 12 + 0.1}.get(form, 0)
    first = (years - 1970).astype(np.int64).astype("M8[Y]")
    days = (first + np.asarray(months).astype(np.int64).astype("m8[M]")).astype("M8[D]").astype(np.int64)
    if form == "years":
        days += (fractions * ((first + 1).astype("M8[D]").astype(np.int64) - days) + 0.25).astype(np.int64)
    is_valid = form != "year.month" or (months >= 0) & (months < 12)
    return np.where(is_valid, scale(days, DAY), UNREADABLE)


def _compact(numbers: np.ndarray) -> Ints:
    """Read YYYYMM, YYYYMMDD and their longer forms."""
    different, codes = np.unique(numbers, return_inverse=True)
    times = []
    for text in (str(int(number)) for number in different):
        full = text + "00000101000000"[len(text) :]
        iso = f"{full[:4]}-{full[4:6]}-{full[6:8]} {full[8:10]}:{full[10:12]}:{full[12:]}"
        moment = parse_date(iso, None) if len(text) in _COMPACT_DIGITS else None
        times.append(clamp(moment.time) if moment else UNREADABLE)
    return np.array(times, np.int64)[codes]
