"""How an option is declared: a dataclass field that also describes its command-line flag."""

from dataclasses import MISSING, field, fields
from typing import Any, TypeVar

from beam_correl.core.errors import InputError

T = TypeVar("T")


def option(default: Any = MISSING, *, help: str, flag: str | None = None, **argparse_settings: Any) -> Any:
    """A field whose flag is `--field-name`, unless `flag` says otherwise.

    A default of False makes a switch, and a default of () a flag that may be repeated.
    """
    return field(default=default, metadata={"flag": flag, "argparse": {"help": help, **argparse_settings}})


def take_options(settings: dict[str, Any], declared: type[T]) -> T:
    """Make options of the keywords that are `declared`'s fields, and remove those from `settings`."""
    return declared(**{name: settings.pop(name) for name in _names(declared) & settings.keys()})


def refuse_unknown(settings: dict[str, Any], declared: type) -> None:
    if unknown := sorted(settings.keys() - _names(declared)):
        raise InputError(f"Unknown option: {', '.join(unknown)}.")


def _names(declared: Any) -> set[str]:
    return {one.name for one in fields(declared)}
