"""Parse the command line, run a subcommand, and turn the user's mistakes into messages."""

import os
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module

from beam_correl.cli.process import INTERRUPTED, owning_the_process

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
    """Without `argv`, this is the `beam-correl` program, and it sets the process up to suit itself."""
    try:
        with owning_the_process() if argv is None else nullcontext():
            return _run(list(sys.argv[1:] if argv is None else argv))
    except KeyboardInterrupt as interrupt:
        print(INTERRUPTED, *interrupt.args, file=sys.stderr)
        return 130


def _run(words: list[str]) -> int:
    from beam_correl.cli.config import with_config  # numpy loads here, once the process is set up
    from beam_correl.cli.text import log, warn
    from beam_correl.core import InputError

    if words[:1] == ["--version"]:
        from beam_correl import __version__

        print(f"beam-correl {__version__}")
        return 0
    parser = ArgumentParser(
        prog="beam-correl", description="Find which time series move together.", allow_abbrev=False
    )
    parser.add_argument("--version", action="store_true", help="print the version, and stop")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        subparser = commands.add_parser(
            name, help=summary, description=summary.capitalize() + ".", allow_abbrev=False
        )
        if words[:1] == [name]:
            command = import_module(f"beam_correl.cli.{name}")
            command.add_arguments(subparser)
    complain = warn
    try:
        if words and words[0] in _COMMANDS:
            words[1:] = with_config(commands.choices[words[0]], words[1:])
        arguments, unknown = parser.parse_known_args(words)
        complain = log if getattr(arguments, "follow", False) else warn
        if hasattr(arguments, "beam_arguments"):
            arguments.beam_arguments = unknown
        elif unknown:
            raise InputError(f"Unknown option: {' '.join(unknown)}")
        command.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # as in `show | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        complain(str(error))
        return 2
    except MemoryError:
        complain(
            "There is not enough memory. A segment must fit in it: use a shorter `segment`, or `resample`."
        )
        return 2
    return 0
