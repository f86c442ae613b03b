"""`--config FILE`: a command's flags, in TOML."""

import tomllib
from argparse import ArgumentParser
from datetime import date
from pathlib import Path
from typing import Any

from beam_correl.core import InputError, quoted


def add_config(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config", metavar="FILE", help="read inputs and flags from TOML; flags given here win"
    )


def with_config(parser: ArgumentParser, words: list[str]) -> list[str]:
    """A subcommand's words, with those of its file's flags that they do not give themselves."""
    actions = parser._option_string_actions
    finder = ArgumentParser(prog=parser.prog, add_help=False, allow_abbrev=False)
    finder.add_argument("--config")
    if "--config" not in actions or (path := finder.parse_known_args(words)[0].config) is None:
        return words
    try:
        settings = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not TOML: {error}") from None
    if inputs := _values(settings.pop("inputs", [])):
        positional = next(action for action in parser._actions if action.dest == "inputs")
        positional.required, positional.default = False, inputs
    given, added = {word.partition("=")[0] for word in words}, []
    given |= (
        {"--resume", "--overwrite"} if given & {"--resume", "--overwrite"} else set()
    )  # they are one choice
    for key, value in settings.items():
        flag = "--" + key.replace("_", "-")
        if flag not in actions or flag in ("--config", "--help"):
            raise InputError(f"{path} has the key {quoted(key)}, which is no flag of {parser.prog}.")
        if isinstance(value, bool) != (actions[flag].nargs == 0):
            raise InputError(f"In {path}, {key} must {'not ' * isinstance(value, bool)}be true or false.")
        if flag not in given:
            added += (
                [flag] * value if isinstance(value, bool) else [f"{flag}={one}" for one in _values(value)]
            )
    return added + words


def _values(value: Any) -> list[str]:
    """An array repeats its flag, and so does a table, with KEY=VALUE."""
    if isinstance(value, dict):
        return [f"{key}={one}" for key, one in value.items()]
    values = value if isinstance(value, list) else [value]
    return [one.isoformat() if isinstance(one, date) else str(one) for one in values]
