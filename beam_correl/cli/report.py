"""`beam-correl report`: write a folder's page again. A run writes it through this module too."""

from argparse import ArgumentParser, Namespace

from beam_correl.cli.arguments import read_options
from beam_correl.cli.text import in_shell, printable, warn
from beam_correl.read.options import ReadOptions
from beam_correl.report.contents import RunRecord
from beam_correl.report.files import finish_run, write_page
from beam_correl.report.labels import read_labels
from beam_correl.report.outcome import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the --output of a run")
    parser.add_argument(
        "--stream-labels", metavar="FILE", help="a CSV file of stream, label: names clusters by their make-up"
    )
    parser.add_argument("--group", metavar="NAME", help="only this group")


def run(arguments: Namespace) -> None:
    labels = None if arguments.stream_labels is None else read_labels(arguments.stream_labels)
    print(printable(f"Wrote {write_page(arguments.folder, labels, arguments.group)}"))


def write_run_report(arguments: Namespace, outcome: Outcome, notes: list[str]) -> str | None:
    """Call once a run's tables and checkpoint are written. Gives the page's location; a failure only warns."""
    try:
        record = RunRecord.of(outcome, read_options(arguments, ReadOptions), list(map(in_shell, notes)))
        return finish_run(arguments.output, record, with_page=not arguments.no_report)
    except Exception as error:
        warn(f"the tables are complete, but the report failed: {error}")
        return None
