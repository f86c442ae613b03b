"""`beam-correl index`: summarise streams into a store, for `query`."""

import shlex
from argparse import ArgumentParser, Namespace

from beam_correl.cli import local
from beam_correl.cli.arguments import add_inputs, add_options, job_options
from beam_correl.cli.text import print_notes, printable
from beam_correl.core import IndexOptions, counted
from beam_correl.ondemand.query import open_store
from beam_correl.ondemand.store import EmptyStoreError, StoreFolder

_MOST_GROUPS = 10


def add_arguments(parser: ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument("--store", required=True, metavar="STORE", help="the folder for the index")
    add_options(parser, IndexOptions, "indexing")
    local.add_arguments(parser, results=False)


def run(arguments: Namespace) -> None:
    folder = StoreFolder(arguments.store, arguments.follow)
    options = job_options(arguments, IndexOptions, folder)
    with local.finished_job(arguments, options, folder) as (job, notes):
        _print_summary(arguments.store, options, notes + job.feed.notes())


def _print_summary(store: str, options: IndexOptions, notes: list[str]) -> None:
    try:
        contents = open_store(store).contents()
    except EmptyStoreError:  # a live source may end before its first tick
        contents = ["no ticks yet"]
    print(printable(f"The index in {store} holds"))
    print(*(printable(f"  {line}") for line in contents[:_MOST_GROUPS]), sep="\n")
    if len(contents) > _MOST_GROUPS:
        print(f"  ... and {counted(len(contents) - _MOST_GROUPS, 'more group')}")
    print_notes(notes)
    print(printable(f"Ask it with: beam-correl query {shlex.quote(store)} --horizon {options.max_horizon}"))
