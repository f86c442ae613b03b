"""`beam-correl report`: write a folder's page again."""

from argparse import ArgumentParser, Namespace

from beam_correl.cli.text import printable
from beam_correl.report.files import write_page
from beam_correl.report.labels import read_labels


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the --output of a run")
    parser.add_argument(
        "--stream-labels", metavar="FILE", help="a CSV file of stream, label: names clusters by their make-up"
    )
    parser.add_argument("--group", metavar="NAME", help="only this group")


def run(arguments: Namespace) -> None:
    labels = None if arguments.stream_labels is None else read_labels(arguments.stream_labels)
    print(printable(f"Wrote {write_page(arguments.folder, labels, arguments.group)}"))
