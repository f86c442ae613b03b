"""`beam-correl query`: cluster any horizon from a store. It imports neither Beam nor pandas."""

import math
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from beam_correl.cli.arguments import add_options
from beam_correl.cli.text import FORMATS, as_table, cluster_lines, print_rows, printable, rows_of
from beam_correl.core import InputError
from beam_correl.core.options import SearchOptions, given_fields
from beam_correl.ondemand.query import Finding, answer_table, having, open_store, write_answer
from beam_correl.store.results import NEIGHBOUR_COLUMNS

_PAIR_COLUMNS = ("stream", "other", "correlation")
_MOST_MEMBERS = 200


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE", help="the --store of `index`")
    parser.add_argument(
        "--horizon",
        required=True,
        action="append",
        metavar="w",
        help="ticks (90) or a duration (30d); give several with commas, or repeat it",
    )
    parser.add_argument("--until", metavar="TIME", help="where the horizon ends (default: the last tick)")
    parser.add_argument("--group", metavar="NAME", help="only this group")
    parser.add_argument("--output", metavar="DIR", help="also write the assignments, clusters and windows")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier answer in --output")
    parser.add_argument("--format", choices=FORMATS, default="table")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--correlations", action="store_true", help="the matrix of each --stream, or of all")
    instead.add_argument(
        "--neighbours", "--neighbors", action="store_true", help="the strongest pairs, or --stream's"
    )
    parser.add_argument(
        "--stream", action="append", default=[], metavar="NAME", help="a name or, for a matrix, a pattern"
    )
    parser.add_argument(
        "--match", action="append", default=[], metavar="PATTERN", help="only such neighbours (web-*)"
    )
    parser.add_argument(
        "--top", type=int, default=10, metavar="N", help="neighbours at each end, or pairs (10)"
    )
    add_options(parser, SearchOptions, "clustering")


def run(arguments: Namespace) -> None:
    if arguments.stream and not (arguments.correlations or arguments.neighbours):
        raise InputError("--stream needs --correlations or --neighbours.")
    if arguments.match and not arguments.neighbours:
        raise InputError("--match needs --neighbours.")
    if arguments.neighbours and len(arguments.stream) > 1:
        raise InputError("--neighbours takes one --stream.")
    search = given_fields(vars(arguments), SearchOptions)
    horizons = [horizon for word in arguments.horizon for horizon in word.split(",")]
    store = open_store(arguments.store, "pyarrow", thorough=True)  # it costs little beside starting
    findings = store.query(horizons, until=arguments.until, group=arguments.group, **search).findings
    if arguments.output:
        write_answer(arguments.output, findings, arguments.overwrite)
    show = _correlations if arguments.correlations else _neighbours if arguments.neighbours else _clusters
    show(findings, arguments)


def _clusters(findings: Sequence[Finding], arguments: Namespace) -> None:
    if arguments.format != "table":
        table = answer_table("assignments", findings)
        return print_rows(
            rows_of(table), table.column_names, arguments.format, findings[0].cover.window.clock
        )
    for finding in findings:
        rows = rows_of(answer_table("assignments", [finding]))
        print(printable(str(finding)), *cluster_lines(rows, len(rows), _MOST_MEMBERS), sep="\n")


def _neighbours(findings: Sequence[Finding], arguments: Namespace) -> None:
    stream, rows = next(iter(arguments.stream), None), []
    for finding in having(findings, stream, arguments.top):
        found = finding.neighbours(stream, arguments.top, arguments.match)
        rows += finding.labelled(found)
        if arguments.format == "table":
            print(printable(str(finding)), as_table(found, NEIGHBOUR_COLUMNS), sep="\n")
    if arguments.format != "table":
        print_rows(
            rows,
            [*findings[0].labelled([{}])[0], *NEIGHBOUR_COLUMNS],
            arguments.format,
            findings[0].cover.window.clock,
        )


def _correlations(findings: Sequence[Finding], arguments: Namespace) -> None:
    """A square for the eye. For programs a row per pair, in which no stream's name becomes a column's."""
    rows = []
    for finding in findings:
        names, matrix = finding.matrix(arguments.stream)
        lines = [[None if math.isnan(value) else value for value in line] for line in matrix.tolist()]
        if arguments.format == "table":
            columns = ["", *(printable(name) or " " for name in names)]
            square = [dict(zip(columns, [name, *lines[at]], strict=True)) for at, name in enumerate(names)]
            print(printable(str(finding)), as_table(square, columns), sep="\n")
        else:
            pairs = ((a, b, lines[i][j]) for i, a in enumerate(names) for j, b in enumerate(names))
            rows += finding.labelled([dict(zip(_PAIR_COLUMNS, pair, strict=True)) for pair in pairs])
    if arguments.format != "table":
        print_rows(
            rows,
            [*findings[0].labelled([{}])[0], *_PAIR_COLUMNS],
            arguments.format,
            findings[0].cover.window.clock,
        )
