"""How `cluster` and `index` run on this machine: over an archive, or with --follow over live input."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from beam_correl.cli import follow
from beam_correl.cli.arguments import add_options, read_options
from beam_correl.cli.config import add_config
from beam_correl.cli.process import import_beam
from beam_correl.cli.report import keep_run_labels
from beam_correl.cli.text import progress_bar
from beam_correl.core import IndexOptions, Length, Options
from beam_correl.job import Job, process_archive
from beam_correl.read.options import ReadOptions
from beam_correl.read.queries import open_input
from beam_correl.report.files import discard_report
from beam_correl.report.outcome import Outcome
from beam_correl.store.output import OutputFolder
from beam_correl.store.progress import earlier_ticks
from beam_correl.store.retention import Retention
from beam_correl.store.run import earlier_recipe, open_run


def add_arguments(parser: ArgumentParser, results: bool = True) -> None:
    """An index has no `results` to keep, send or serve."""
    parser.add_argument("--resume", action="store_true", help="start, or go on from the folder's checkpoint")
    parser.add_argument("--overwrite", action="store_true", help="replace what the folder holds")
    if results:
        parser.add_argument(
            "--keep",
            metavar="DURATION",
            help="remove windows this much older than the newest (default: keep all)",
        )
    parser.set_defaults(keep=None)
    add_config(parser)
    add_options(parser, ReadOptions, "reading")
    follow.add_arguments(parser, results)


@contextmanager
def finished_job(
    arguments: Namespace,
    options: Options | IndexOptions,
    output: OutputFolder,
    outcome: Outcome | None = None,
) -> Iterator[tuple[Job, list[str]]]:
    """Runs the job. Gives it, and the input's notes, while the folder is still held."""
    keep = None if arguments.keep is None else Length.parse(arguments.keep, "--keep")
    with ExitStack() as cleanup:
        if arguments.follow:
            service = follow.Service(arguments, options, output, outcome, cleanup)
        else:
            follow.refuse_live_options(arguments)
            reading, recipe = read_options(arguments, ReadOptions), earlier_recipe(output, arguments.resume)
            ticks = earlier_ticks(output.checkpoints) if recipe and reading.query else None
            archive = open_input(arguments.inputs, reading, recipe, ticks, options.declared_counters)
            cleanup.enter_context(archive)
        run = cleanup.enter_context(
            open_run(output, options.settings(), arguments.resume, arguments.overwrite)
        )
        run.before_changes = partial(discard_report, output.root.location)
        if outcome:
            keep_run_labels(arguments)
        run.output.retention = output.retention = Retention(keep) if keep else None
        if arguments.follow:
            yield service.follow(run)
            return
        if output.retention:
            output.retention.check_clock(archive.clock)
        with progress_bar() as show_progress:
            take = outcome.add if outcome else lambda results: None
            job = process_archive(archive, options, run, take, show_progress, import_beam)
        if output.retention:
            with output.expiring():
                run.save(job.checkpoint())
        yield job, run.notes + archive.notes
