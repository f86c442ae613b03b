"""Parse the command line, run a subcommand, and turn the user's mistakes into messages."""

import os
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib import import_module

from beam_correl.cli.imports import long_lived_objects
from beam_correl.core.errors import InputError

# Each is a module of this package with `add_arguments` and `run`, imported only when it is the one asked for.
_COMMANDS = {
    "cluster": "find which streams move together, window by window",
    "show": "print the clusters of a window, a stream's history, or its neighbours",
    "report": "write the HTML report of a folder of results again",
    "inspect": "print how an input is understood",
    "index": "summarise streams into a store, for clustering on demand",
    "query": "cluster over any horizon, from a store",
    "records": "cluster the records of one stream with a published algorithm",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = ArgumentParser(
        prog="beam-correl", description="Find which time series move together.", allow_abbrev=False
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        subparser = commands.add_parser(
            name, help=summary, description=summary.capitalize() + ".", allow_abbrev=False
        )
        if words[:1] == [name]:
            with long_lived_objects():
                command = import_module(f"beam_correl.cli.{name}")
            command.add_arguments(subparser)
    arguments, unknown = parser.parse_known_args(words)
    try:
        if hasattr(arguments, "beam_arguments"):
            arguments.beam_arguments = unknown
        elif unknown:
            raise InputError(f"Unknown option: {' '.join(unknown)}")
        command.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # as in `show | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        print(f"beam-correl: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("beam-correl: interrupted.", file=sys.stderr)
        return 130
    return 0
