"""What a file cannot tell about itself."""

from dataclasses import dataclass, fields
from typing import Any

from beam_correl.core.declare import option
from beam_correl.core.errors import InputError


@dataclass(frozen=True)
class ReadOptions:
    """How to read an input. Everything left out is worked out from the input itself."""

    time_column: str | None = option(None, metavar="C", help="the column of times")
    stream_column: tuple[str, ...] = option(
        (), metavar="C", help="a column that names streams; may be repeated"
    )
    value_column: str | None = option(None, metavar="C", help="the column, or field such as Close, to read")
    group_column: str | None = option(None, metavar="C", help="treat each value of this column apart")
    missing: tuple[str, ...] = option((), metavar="TEXT", help="a value that means a gap, such as -200")
    start: Any = option(None, flag="--from", metavar="TIME", help="ignore times before this one")
    until: Any = option(
        None, metavar="TIME", help="ignore times after this one; a date includes its whole day"
    )
    include: tuple[str, ...] = option(
        (), metavar="PATTERN", help="read only streams with this name or pattern (web-*); may be repeated"
    )
    exclude: tuple[str, ...] = option(
        (), metavar="PATTERN", help="drop streams with this name or pattern; may be repeated"
    )
    time_format: str | None = option(
        None,
        metavar="FORMAT",
        help="day-first, month-first, ticks, an epoch unit (s, ms, us, ns) or a strptime format",
    )
    decimal: str | None = option(None, metavar="MARK", help="the decimal mark: point or comma")
    encoding: str | None = option(None, metavar="NAME", help="the encoding of text that is not UTF-8")
    table: str | None = option(
        None, metavar="WHICH", help="a workbook's sheet, or the number of one of a text file's tables"
    )

    def __post_init__(self) -> None:
        # From Python, one value may stand for a list of one, and a column's name may be a number.
        for field in fields(self):
            value = getattr(self, field.name)
            if field.default == ():
                values = value if isinstance(value, list | tuple | set) else () if value is None else (value,)
                object.__setattr__(self, field.name, tuple(map(str, values)))
            elif value is not None:
                object.__setattr__(self, field.name, str(value))
        if self.decimal not in (None, "point", "comma"):
            raise InputError(f"--decimal must be point or comma, not {self.decimal!r}.")
