"""`beam-correl index`: summarise streams into a store, for `query`."""

import shlex
from argparse import ArgumentParser, Namespace
from contextlib import AbstractContextManager, closing

from beam_correl.cli import follow
from beam_correl.cli.arguments import add_inputs, add_options, read_options
from beam_correl.cli.startup import import_beam, progress_bar
from beam_correl.cli.text import printable, wrapped
from beam_correl.core.options import IndexOptions
from beam_correl.live.follower import Follower
from beam_correl.live.intake import Intake
from beam_correl.ondemand.api import fill_store, open_store
from beam_correl.ondemand.store import EmptyStoreError, StoreFolder
from beam_correl.read.ahead import batches_ahead
from beam_correl.read.archive import open_archive
from beam_correl.read.options import ReadOptions
from beam_correl.store.outcome import counted
from beam_correl.store.run import Run, open_run
from beam_correl.ticks.sequencer import LiveOptions

_MOST_GROUPS = 10


def add_arguments(parser: ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument("--store", required=True, metavar="STORE", help="the folder for the index")
    parser.add_argument("--resume", action="store_true", help="start, or add to the store")
    parser.add_argument("--overwrite", action="store_true", help="replace the index in the store")
    add_options(parser, IndexOptions, "indexing")
    add_options(parser, ReadOptions, "reading")
    follow.add_arguments(parser, events=False)


def run(arguments: Namespace) -> None:
    options, reading = read_options(arguments, IndexOptions), read_options(arguments, ReadOptions)
    fill = _from_live_source if follow.is_wanted(arguments) else _from_archive
    _print_summary(arguments.store, options, fill(arguments, options, reading))


def _from_archive(arguments: Namespace, options: IndexOptions, reading: ReadOptions) -> list[str]:
    with (
        open_archive(arguments.inputs, reading) as archive,
        _open_run(arguments, options) as run,
        batches_ahead(archive.batches()) as batches,
        progress_bar() as show_progress,
    ):
        import_beam()
        return fill_store(run, options, archive, reading.group_column is not None, batches, show_progress)


def _from_live_source(arguments: Namespace, options: IndexOptions, reading: ReadOptions) -> list[str]:
    with (
        closing(follow.open_source(arguments, reading, arguments.store)) as source,
        _open_run(arguments, options) as run,
        follow.stop_signal() as stop,
    ):
        import_beam()
        from beam_correl.dataflow.index import IndexJob

        job, grouped = IndexJob(options, run.checkpoint), reading.group_column is not None
        intake = Intake(source, reading, read_options(arguments, LiveOptions), options.bucket, run.checkpoint)
        follower = Follower(job, intake, run, lambda results: None, grouped, follow.warn)
        follow.warn(f"following {source.name}; Ctrl-C stops.")
        follower.follow(stop)
        return follower.notes() + job.feed.notes()


def _open_run(arguments: Namespace, options: IndexOptions) -> AbstractContextManager[Run]:
    folder = StoreFolder(arguments.store, is_following=arguments.follow)
    return open_run(folder, options.settings(), arguments.resume, arguments.overwrite)


def _print_summary(store: str, options: IndexOptions, notes: list[str]) -> None:
    try:
        contents = open_store(store).contents()
    except EmptyStoreError:  # a live source may end before its first tick
        contents = ["no ticks yet"]
    print(printable(f"The index in {store} holds"))
    print(*(printable(f"  {line}") for line in contents[:_MOST_GROUPS]), sep="\n")
    if len(contents) > _MOST_GROUPS:
        print(f"  ... and {counted(len(contents) - _MOST_GROUPS, 'more group')}")
    for note in notes:
        print(wrapped(note, hanging="  "))
    print(printable(f"Ask it with: beam-correl query {shlex.quote(store)} --horizon {options.max_horizon}"))
