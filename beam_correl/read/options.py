"""What a file cannot tell about itself."""

from dataclasses import asdict, dataclass, fields
from fnmatch import fnmatchcase
from typing import Any

from beam_correl.core import InputError, Length
from beam_correl.core.options import option
from beam_correl.read.zones import find_zone

DATE_ORDERS = ("day-first", "month-first", "year-first")
NUMBER_FORMATS = ("ticks", "spreadsheet", "years", "s", "ms", "us", "ns")


class DoubtError(InputError):
    """The rows so far can be read in two ways. Later ones may tell which is right, and an option always does."""


@dataclass(frozen=True)
class ReadOptions:
    """How to read an input. Everything left out is worked out from the input itself."""

    query: str | None = option(
        None,
        metavar="TEXT",
        help="what to read: PromQL for prometheus://, SQL for postgresql:// or sqlite:///",
    )
    step: str | None = option(
        None, metavar="DURATION", help="the time between a Prometheus query's values (default: as scraped)"
    )
    time_column: tuple[str, ...] = option(
        (), metavar="C", help="the column of times; repeat it for a time in several columns"
    )
    stream_column: tuple[str, ...] = option(
        (), metavar="C", help="a column that names streams; may be repeated"
    )
    value_column: str | None = option(
        None, metavar="C", help="the column or field to read, such as Close; '*' reads them all"
    )
    group_column: str | None = option(None, metavar="C", help="treat each value of this column apart")
    missing: tuple[str, ...] = option((), metavar="TEXT", help="a value that means a gap, such as -200")
    start: str | None = option(None, flag="--from", metavar="TIME", help="ignore times before this one")
    until: str | None = option(
        None, metavar="TIME", help="ignore times after this one; a date includes its whole day"
    )
    include: tuple[str, ...] = option(
        (), metavar="PATTERN", help="read only streams with this name or pattern (web-*); may be repeated"
    )
    exclude: tuple[str, ...] = option(
        (), metavar="PATTERN", help="drop streams with this name or pattern; may be repeated"
    )
    layout: str | None = option(
        None, metavar="NAME", help="wide, long, transposed, or files (one per stream)"
    )
    keep_last: bool = option(False, help="keep the last value of a repeated time, however many there are")
    time_format: str | None = option(
        None,
        metavar="FORMAT",
        help="day-first, month-first, year-first, instants, ticks, spreadsheet, years, "
        "an epoch unit (s, ms, us, ns) or a strptime format",
    )
    decimal: str | None = option(None, metavar="MARK", help="the decimal mark: point or comma")
    encoding: str | None = option(None, metavar="NAME", help="the encoding of text that is not UTF-8")
    table: str | None = option(
        None, metavar="WHICH", help="a workbook's sheet, or the number of one of a text file's tables"
    )
    header_row: str | None = option(
        None, metavar="N", help="the line or row that holds the columns' names, from 1; 0 if none does"
    )
    time_zone: str | None = option(
        None, metavar="ZONE", help="the zone of times that are written without one, such as Europe/Paris"
    )

    def __post_init__(self) -> None:
        if self.step is not None:
            step = Length.parse(self.step, "`step`")
            if not step.is_duration or step.months or step.size % 10**6:
                raise InputError(f"`step` {step} must be a duration in whole milliseconds, such as 15s.")
            object.__setattr__(self, "step", step)
        # From Python, one value may stand for a list of one, and a column's name may be a number.
        for field in fields(self):
            value = getattr(self, field.name)
            if field.default == ():
                values = value if isinstance(value, list | tuple | set) else () if value is None else (value,)
                object.__setattr__(self, field.name, tuple(map(str, values)))
            elif field.default is None and value is not None:
                object.__setattr__(self, field.name, str(value))
        _check("`decimal`", self.decimal, ("point", "comma"))
        _check("`layout`", self.layout, ("wide", "long", "transposed", "files"))
        if "%" not in (self.time_format or ""):
            _check(
                "`time_format`",
                self.time_format,
                (*DATE_ORDERS, "instants", *NUMBER_FORMATS, "a strptime format"),
            )
        if not (self.header_row or "0").isdecimal():
            raise InputError(
                f"`header_row` {self.header_row!r} is not a line's number, from 1, or 0 for none."
            )
        if self.time_zone:
            find_zone(self.time_zone)
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"`encoding` {self.encoding!r} is unknown. Try cp1252 or utf-16.") from None

    def shaping(self) -> dict[str, Any]:
        """Those that were given and that bear on a recipe."""
        return {
            name: value
            for name, value in asdict(self).items()
            if value and name not in ("start", "until", "keep_last", "query", "step")
        }

    def keeps(self, stream: str) -> bool:
        return (not self.include or matches(stream, self.include)) and not matches(stream, self.exclude)


def matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def _check(name: str, value: str | None, choices: tuple[str, ...]) -> None:
    if value is not None and value not in choices:
        raise InputError(f"{name} {value!r} is not one of: {', '.join(choices)}.")
