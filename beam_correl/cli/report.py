"""`beam-correl report`: write a folder's page again. A run writes it through this module too."""

from argparse import ArgumentParser, Namespace

from beam_correl.cli.arguments import read_options
from beam_correl.cli.text import in_shell, printable, warn
from beam_correl.core import InputError
from beam_correl.read.options import ReadOptions
from beam_correl.report.contents import Contents, RunRecord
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
    if sheet := given_labels(arguments, arguments.encoding):
        _say_matched(Contents.of_folder(arguments.folder).labelled(sheet))
        keep_labels(arguments.folder, sheet)
    print(printable(f"Wrote {write_page(arguments.folder, arguments.group)}"))


def keep_run_labels(arguments: Namespace) -> None:
    """Call once the run has its folder. Whether they fit its streams shows only later."""
    if sheet := given_labels(arguments):
        keep_labels(arguments.output, sheet)


def write_run_report(arguments: Namespace, outcome: Outcome, notes: list[str]) -> str | None:
    """Call once a run's tables and checkpoint are written. Gives the page's location; a failure only warns."""
    try:
        record = RunRecord.of(outcome, read_options(arguments, ReadOptions), list(map(in_shell, notes)))
        page = finish_run(arguments.output, record, with_page=not arguments.no_report)
    except Exception as error:
        warn(f"the tables are complete, but the report failed: {error}")
        return None
    if getattr(arguments, "stream_labels", None):
        try:
            _say_matched(Contents.of_folder(arguments.output))
        except InputError as error:
            warn(f"the report has no labels. {error}")
    return page


def _say_matched(contents: Contents) -> None:
    if contents.labels:
        print(printable(contents.labels.note))
