"""`beam-correl show`: look at a folder of results."""

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from typing import NamedTuple

from beam_correl.cli.text import FORMATS, Row, cluster_lines, print_rows, printable, rows_of, warn
from beam_correl.core import InputError
from beam_correl.read.times import parse_time
from beam_correl.store.results import NEIGHBOUR_COLUMNS, StoredResults, neighbour_rows, unknown_stream

_HISTORY_COLUMNS = ("window_end", "cluster", "medoid", "correlation", "strength", "recent", "status", "note")
_MOST_MEMBERS = 200
_PROVISIONAL = "provisional: the newest segment is incomplete"


class _Closing(NamedTuple):
    """A complete window; by default, one before all time."""

    end: int = -(2**63)
    as_of: int = -(2**63)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the --output of a run")
    parser.add_argument(
        "--at", metavar="TIME", help="the last window that ended by this time (default: the latest)"
    )
    parser.add_argument(
        "--stream", metavar="NAME", help="this stream's history, or with --neighbours its neighbours"
    )
    parser.add_argument(
        "--neighbours", "--neighbors", action="store_true", help="the strongest pairs, or --stream's"
    )
    parser.add_argument(
        "--match", action="append", default=[], metavar="PATTERN", help="only such neighbours (web-*)"
    )
    parser.add_argument(
        "--top", type=int, metavar="N", help="how many neighbours at each end (10), or pairs (20)"
    )
    parser.add_argument("--group", metavar="NAME", help="only this group")
    parser.add_argument("--format", choices=FORMATS, default="table")


def run(arguments: Namespace) -> None:
    stored = StoredResults(arguments.folder)
    for note in stored.notes:
        warn(note)
    if arguments.group is not None and not stored.is_grouped:
        raise InputError("--group was given, but these results were made without --group-column.")
    if arguments.neighbours:
        _show_neighbours(stored, arguments)
    elif arguments.match or arguments.top:
        raise InputError("--match and --top need --neighbours.")
    elif arguments.stream is not None:
        _show_stream(stored, arguments)
    else:
        _show_window(stored, arguments)


def _show_window(stored: StoredResults, arguments: Namespace) -> None:
    closings = _closings(stored, arguments)
    table = stored.read("latest", group=arguments.group)
    if arguments.at is not None or not table.num_rows:
        table = stored.read(
            "assignments", {closing.as_of for closing in closings.values()}, group=arguments.group
        )
        rows = [row for row in rows_of(table) if row["as_of"] == closings[row.get("group")].as_of]
    else:
        rows = rows_of(table)
    if not rows:
        by = f" that ended by {arguments.at}" if arguments.at else ": the data does not fill one horizon yet"
        raise InputError(f"{arguments.folder} has no window{by}.")
    if arguments.format != "table":
        print_rows(rows, table.column_names, arguments.format, stored.clock)
        return
    by_group: dict[str | None, list[Row]] = {}
    for row in rows:
        by_group.setdefault(row.get("group"), []).append(row)
    for group, some in sorted(by_group.items()):
        title = ("Clusters" if arguments.at else "Latest clusters") + (
            "" if group is None else f" of {group}"
        )
        span = " to ".join(stored.clock.format(some[0][column]) for column in ("window_start", "window_end"))
        is_provisional = some[0]["window_end"] > closings[group].end
        print(printable(f"{title}, {span}" + f", {_PROVISIONAL}" * is_provisional))
        print(*cluster_lines(some, len(some), _MOST_MEMBERS), sep="\n")


def _show_stream(stored: StoredResults, arguments: Namespace) -> None:
    chosen = {"stream": arguments.stream, "group": arguments.group}
    table, closings = stored.read("assignments", **chosen), _closings(stored, arguments)
    rows = [row for row in rows_of(table) if row["as_of"] <= closings[row.get("group")].as_of]
    if arguments.format != "table" and rows:
        print_rows(rows, table.column_names, arguments.format, stored.clock)
        return
    kinds: dict[tuple[str | None, int], list[str]] = {}
    for event in rows_of(stored.read("events", **chosen)):
        kinds.setdefault((event.get("group"), event["as_of"]), []).append(event["kind"])
    rows = [row | {"note": ", ".join(kinds.get((row.get("group"), row["as_of"]), ()))} for row in rows]
    for row in rows_of(stored.read("latest", **chosen)) if arguments.at is None else ():
        if row["window_end"] > closings[row.get("group")].end:
            rows.append(row | {"note": "provisional"})
    if not rows:
        names = stored.read("latest")["stream"].to_pylist()
        raise unknown_stream(
            arguments.stream, names, arguments.folder + f" by {arguments.at}" * bool(arguments.at)
        )
    columns = (
        ("group",) * stored.is_grouped + _HISTORY_COLUMNS
        if arguments.format == "table"
        else table.column_names
    )
    print_rows(rows, columns, arguments.format, stored.clock)


def _show_neighbours(stored: StoredResults, arguments: Namespace) -> None:
    if arguments.at is not None:
        raise InputError("--neighbours knows only the latest window, so it cannot take --at.")
    top = arguments.top if arguments.top is not None else 20 if arguments.stream is None else 10
    rows, window = neighbour_rows(
        stored.checkpoint(), arguments.stream, top, arguments.match, arguments.group
    )
    if arguments.format == "table":
        title = (
            "Strongest pairs"
            if arguments.stream is None
            else f"Most and least correlated with {arguments.stream}"
        )
        span = (
            ""
            if stored.is_grouped
            else f", {window.clock.format(window.start)} to {window.clock.format(window.end)}"
        )
        print(printable(title + span + f", {_PROVISIONAL}" * window.is_provisional))
    print_rows(rows, ("group",) * stored.is_grouped + NEIGHBOUR_COLUMNS, arguments.format)


def _closings(stored: StoredResults, arguments: Namespace) -> dict[str | None, _Closing]:
    """For each group, its last complete window, or the last that ended by --at."""
    limit = None if arguments.at is None else parse_time(arguments.at, stored.clock, end=True)
    closings: dict[str | None, _Closing] = defaultdict(_Closing)
    for row in sorted(rows_of(stored.read("windows", group=arguments.group)), key=lambda row: row["as_of"]):
        # Through a silence, windows go on closing with the same last tick.
        is_same_end = closings[row.get("group")].end == row["window_end"]
        if limit is None or (row["as_of"] if is_same_end else row["window_end"]) <= limit:
            closings[row.get("group")] = _Closing(row["window_end"], row["as_of"])
    return closings
