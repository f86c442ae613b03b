"""`beam-correl index`: summarise streams into a store, for `query`."""

import shlex
from argparse import ArgumentParser, Namespace

from beam_correl.cli.arguments import add_options, read_options
from beam_correl.cli.startup import import_beam, progress_bar
from beam_correl.cli.text import printable, wrapped
from beam_correl.core.options import IndexOptions
from beam_correl.io.feed import read_ahead
from beam_correl.io.ondemand.store import writing
from beam_correl.io.outcome import counted
from beam_correl.io.sources import ReadOptions, open_archive
from beam_correl.ondemand import fill_store, open_store

_MOST_GROUPS = 10


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="files, folders, globs or URIs; - for standard input"
    )
    parser.add_argument("--store", required=True, metavar="STORE", help="the folder for the index")
    parser.add_argument("--resume", action="store_true", help="start, or add to the store")
    parser.add_argument("--overwrite", action="store_true", help="replace the index in the store")
    add_options(parser, IndexOptions, "indexing")
    add_options(parser, ReadOptions, "reading")


def run(arguments: Namespace) -> None:
    options, reading = read_options(arguments, IndexOptions), read_options(arguments, ReadOptions)
    with (
        open_archive(arguments.inputs, reading) as archive,
        writing(arguments.store, options, arguments.resume, arguments.overwrite) as writer,
        read_ahead(archive.batches()) as batches,
        progress_bar() as show_progress,
    ):
        import_beam()
        notes = fill_store(writer, options, batches, lambda: show_progress(archive.progress, ""))
        notes = archive.notes + notes
    _print_summary(arguments.store, options, notes)


def _print_summary(store: str, options: IndexOptions, notes: list[str]) -> None:
    contents = open_store(store).contents()
    print(printable(f"The index in {store} holds"))
    print(*(printable(f"  {line}") for line in contents[:_MOST_GROUPS]), sep="\n")
    if len(contents) > _MOST_GROUPS:
        print(f"  ... and {counted(len(contents) - _MOST_GROUPS, 'more group')}")
    for note in notes:
        print(wrapped(note, hanging="  "))
    print(printable(f"Ask it with: beam-correl query {shlex.quote(store)} --horizon {options.max_horizon}"))
