"""How an option is declared: a dataclass field that also describes its command-line flag."""

from dataclasses import MISSING, field
from typing import Any


def option(default: Any = MISSING, *, help: str, flag: str | None = None, **argparse_settings: Any) -> Any:
    """A field whose flag is `--field-name`, unless `flag` says otherwise.

    A default of False makes a switch, and a default of () a flag that may be repeated.
    """
    return field(default=default, metadata={"flag": flag, "argparse": {"help": help, **argparse_settings}})
