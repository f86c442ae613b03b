"""`beam-correl cluster`: the main job."""

import sys
from argparse import ArgumentParser, Namespace

from beam_correl.cli import follow, remote
from beam_correl.cli.arguments import add_inputs, add_options, read_options
from beam_correl.cli.startup import import_beam, progress_bar
from beam_correl.cli.summary import print_summary
from beam_correl.cli.text import printable
from beam_correl.core.options import Options
from beam_correl.live.progress import with_held
from beam_correl.read.ahead import batches_ahead
from beam_correl.read.archive import open_archive
from beam_correl.read.options import ReadOptions
from beam_correl.store.outcome import Outcome
from beam_correl.store.output import OutputFolder
from beam_correl.store.run import open_run


def add_arguments(parser: ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument("--output", required=True, metavar="DIR", help="the folder for the result tables")
    parser.add_argument("--resume", action="store_true", help="start, or go on from the folder's checkpoint")
    parser.add_argument("--overwrite", action="store_true", help="replace the results in the folder")
    parser.add_argument("--no-report", action="store_true", help="do not write DIR/report.html")
    add_options(parser, Options, "clustering")
    add_options(parser, ReadOptions, "reading")
    follow.add_arguments(parser)
    remote.add_arguments(parser)


def run(arguments: Namespace) -> None:
    options, reading = read_options(arguments, Options), read_options(arguments, ReadOptions)
    if remote.is_wanted(arguments):
        return remote.run(arguments, options, reading)
    if follow.is_wanted(arguments):
        return follow.run(arguments, options, reading)
    output, outcome = OutputFolder(arguments.output), Outcome(options)
    with (
        open_archive(arguments.inputs, reading) as archive,
        open_run(output, options.settings(), arguments.resume, arguments.overwrite) as run,
        batches_ahead(archive.batches()) as batches,
        progress_bar() as show_progress,
    ):
        import_beam()
        from beam_correl.dataflow.job import LocalJob

        job, has_begun = LocalJob(options, run.checkpoint), False
        for results in job.run(with_held(batches, run.checkpoint)):
            run.begin(archive.clock, grouped=reading.group_column is not None)
            if not has_begun:
                discard_report(arguments)
                has_begun = True
            run.record(results, job.checkpoint, force=job.is_finished)
            outcome.add(results)
            show_progress(archive.progress, f"{outcome.windows:,} windows")
        notes = archive.notes + outcome.notes(job.feed)
        run.wait()
        page = write_report(arguments, outcome, notes)
    print_summary(outcome, notes, arguments.output)
    if page:
        print(printable(f"Open the report: {page}"))


def discard_report(arguments: Namespace) -> None:
    """Call when the tables start to change, so that no page outlives the results that it shows."""
    from beam_correl.report.files import discard

    discard(arguments.output)


def write_report(arguments: Namespace, outcome: Outcome, notes: list[str]) -> str | None:
    """Call once the tables and checkpoint are written. Gives the page's location; a failure only warns."""
    try:
        from beam_correl.report.contents import RunRecord
        from beam_correl.report.files import finish_run

        record = RunRecord.of(outcome, read_options(arguments, ReadOptions), notes)
        return finish_run(arguments.output, record, with_page=not arguments.no_report)
    except Exception as error:
        print(
            printable(f"beam-correl: the tables are complete, but the report failed: {error}"),
            file=sys.stderr,
        )
        return None
