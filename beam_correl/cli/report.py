"""`beam-correl report`: write a folder's page again. A run writes it through this module too."""

from argparse import ArgumentParser, Namespace

from beam_correl.cli.arguments import read_options
from beam_correl.cli.text import in_shell, printable, warn
from beam_correl.core import InputError
from beam_correl.read.options import ReadOptions
from beam_correl.report.contents import RunRecord
from beam_correl.report.files import finish_run, keep_labels, write_page
from beam_correl.report.labels import Sheet, read_sheet
from beam_correl.report.outcome import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the --output of a run")
    add_label_arguments(parser)
    parser.add_argument("--encoding", metavar="NAME", help="of the labels, if not UTF-8, UTF-16 or cp1252")
    parser.add_argument("--group", metavar="NAME", help="only this group")


def add_label_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--stream-labels",
        metavar="FILE",
        help="a table of streams and their labels, to name the report's clusters",
    )
    add("--label-column", metavar="NAME", help="the column of --stream-labels to use")


def given_labels(arguments: Namespace, encoding: str | None = None) -> Sheet | None:
    if arguments.stream_labels is not None:
        return read_sheet(arguments.stream_labels, arguments.label_column, encoding)
    if arguments.label_column is not None:
        raise InputError("--label-column needs --stream-labels.")
    return None


def run(arguments: Namespace) -> None:
    _keep(arguments.folder, given_labels(arguments, arguments.encoding))
    print(printable(f"Wrote {write_page(arguments.folder, arguments.group)}"))


def write_run_report(
    arguments: Namespace, outcome: Outcome, notes: list[str], labels: Sheet | None = None
) -> str | None:
    """Call once a run's tables and checkpoint are written. Gives the page's location; a failure only warns."""
    try:
        try:
            _keep(arguments.output, labels)
        except InputError as error:
            warn(f"the labels were not used. {error}")
        record = RunRecord.of(outcome, read_options(arguments, ReadOptions), list(map(in_shell, notes)))
        return finish_run(arguments.output, record, with_page=not arguments.no_report)
    except Exception as error:
        warn(f"the tables are complete, but the report failed: {error}")
        return None


def _keep(location: str, labels: Sheet | None) -> None:
    if labels and (note := keep_labels(location, labels)):
        print(printable(note))
