"""Turn the option dataclasses into command-line flags, and parsed flags back into them."""

from argparse import ArgumentParser, Namespace
from collections.abc import Collection
from dataclasses import MISSING, fields
from typing import Any, TypeVar

from beam_correl.core.options import given_fields
from beam_correl.store.output import OutputFolder
from beam_correl.store.run import options_for

T = TypeVar("T")


def add_inputs(parser: ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="files, folders, globs or URIs; - for standard input; a server or database with --query",
    )


def add_options(parser: ArgumentParser, declared: Any, title: str, skip: Collection[str] = ()) -> None:
    group = parser.add_argument_group(title)
    for field in fields(declared):
        if field.name in skip:
            continue
        settings: dict[str, Any] = dict(field.metadata["argparse"], dest=field.name, default=None)
        if field.default is MISSING:
            settings["help"] += " (required, unless it is resumed)"
        elif field.default is False:
            settings["action"] = "store_true"
        elif field.default == ():
            settings["action"] = "append"
        elif field.default is not None:
            settings["help"] += f" (default: {field.default})"
        group.add_argument(field.metadata["flag"] or "--" + field.name.replace("_", "-"), **settings)


def read_options(arguments: Namespace, declared: type[T]) -> T:
    return declared(**given_fields(vars(arguments), declared))


def job_options(arguments: Namespace, declared: type[T], output: OutputFolder) -> T:
    return options_for(declared, vars(arguments), output, arguments.resume)
