"""`beam-correl cluster`: the main job."""

import shlex
from argparse import ArgumentParser, Namespace

from beam_correl.cli import local, remote
from beam_correl.cli.arguments import add_inputs, add_options, job_options, read_options
from beam_correl.cli.report import add_label_arguments, given_labels, write_run_report
from beam_correl.cli.text import cluster_lines, print_notes, printable
from beam_correl.core import Group, InputError, Options, counted
from beam_correl.core.options import flag
from beam_correl.core.series import short_names
from beam_correl.read.options import ReadOptions
from beam_correl.read.queries import server_for
from beam_correl.report.outcome import Outcome
from beam_correl.store.output import OutputFolder
from beam_correl.store.tables import to_table
from beam_correl.ticks.choices import SERIES_WORDS, Choices

_MOST_GROUPS = 5
_MOST_CLUSTERS = 20
_MOST_MEMBERS = 30


def add_arguments(parser: ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument("--output", required=True, metavar="DIR", help="the folder for the result tables")
    parser.add_argument("--no-report", action="store_true", help="do not write DIR/report.html")
    add_label_arguments(parser)
    add_options(parser, Options, "clustering")
    local.add_arguments(parser)
    remote.add_arguments(parser)


def run(arguments: Namespace) -> None:
    output = OutputFolder(arguments.output)
    options = job_options(arguments, Options, output)
    given_labels(arguments)  # so that a file that cannot be read is refused before anything changes
    if remote.is_wanted(arguments):
        _refuse_on_an_engine(arguments)
        return remote.run(arguments, options)
    outcome = Outcome(options)
    with local.finished_job(arguments, options, output, outcome) as (job, notes):
        notes = _with_short_names(notes + outcome.notes(job.feed), job.feed.choices(provisional=False))
        page = write_run_report(arguments, outcome, notes) if job.feed.progress() else None
    _print_summary(outcome, job.feed.choices(), notes, arguments.output)
    if page:
        print(printable(f"Open the report: {page}"))


def _refuse_on_an_engine(arguments: Namespace) -> None:
    server_for(arguments.inputs, read_options(arguments, ReadOptions))  # refuses one without a query
    for name in "query", "keep", "serve", "stalled_after", "min_score":
        if getattr(arguments, name) is not None:
            raise InputError(f"{flag(name)} is for a job on this machine, and not on {arguments.runner}.")


def _with_short_names(notes: list[str], choices: dict[Group, Choices]) -> list[str]:
    for name, short in short_names(name for one in choices.values() for name in one.streams).items():
        notes = [note.replace(name, short) for note in notes]
    return notes


def _series(choices: Choices) -> str:
    used = set(choices.by_stream().values()) - {"undecided"}
    return " and ".join(words for transform, words in SERIES_WORDS.items() if transform in used)


def _print_summary(outcome: Outcome, choices: dict[Group, Choices], notes: list[str], location: str) -> None:
    print(
        f"Wrote {counted(outcome.windows, 'window')} and {counted(outcome.events, 'event')} to {printable(location)}"
    )
    groups = sorted(outcome.latest, key=lambda group: group or "")
    for group in groups[:_MOST_GROUPS]:
        result = outcome.latest[group]
        span = f"{result.clock.format(result.start)} to {result.clock.format(result.end)}"
        title = "Latest clusters" if group is None else f"Latest clusters of {group}"
        kind = ", provisional: the newest segment is incomplete" if result.is_provisional else ""
        print()
        print(printable(f"{title}, from the {_series(choices[group])} of {span}{kind}"))
        rows = to_table("latest", [(None, result)], result.clock, grouped=False)
        columns = rows.select(["stream", "cluster", "medoid", "strength", "status", "alert", "lag"])
        print(*cluster_lines(columns.to_pylist(), _MOST_CLUSTERS, _MOST_MEMBERS), sep="\n")
    if len(groups) > _MOST_GROUPS:
        print(f"\n... and {counted(len(groups) - _MOST_GROUPS, 'more group')}")
    print()
    print_notes(notes)
    if groups:
        print(printable(f"See more with: beam-correl show {shlex.quote(location)}"))
