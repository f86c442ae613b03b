"""`beam-correl show`: look at a folder of results."""

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from typing import Any, NamedTuple

from beam_correl.cli.text import FORMATS, Row, cluster_lines, print_rows, printable, rows_of, warn
from beam_correl.core import InputError, counted, listed
from beam_correl.core.series import having_parts, short_names
from beam_correl.read.times import parse_time
from beam_correl.store.changes import changes
from beam_correl.store.results import (
    NEIGHBOUR_COLUMNS,
    StoredResults,
    latest_windows,
    neighbour_rows,
    unknown_stream,
)

_HISTORY_COLUMNS = ("window_end", "cluster", "medoid", "correlation", "strength", "recent", "status", "note")
_MOST_MEMBERS = 200
_MOST_CHANGES = 20
_MOST_DRIVERS = 6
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
        "--stream", metavar="NAME", help="this stream's history or --neighbours; a part of its name will do"
    )
    parser.add_argument(
        "--neighbours", "--neighbors", action="store_true", help="the strongest pairs, or --stream's"
    )
    parser.add_argument(
        "--match", action="append", default=[], metavar="PATTERN", help="only such neighbours (web-*)"
    )
    parser.add_argument(
        "--top", type=int, metavar="N", help="how many neighbours at each end (10), or pairs or changes (20)"
    )
    parser.add_argument(
        "--changes", action="store_true", help="what changed, ranked, and which streams drove it"
    )
    parser.add_argument("--from", dest="start", metavar="TIME", help="with --changes: from this time on")
    parser.add_argument("--until", metavar="TIME", help="with --changes: up to this time")
    parser.add_argument("--group", metavar="NAME", help="only this group")
    parser.add_argument("--format", choices=FORMATS, default="table")


def run(arguments: Namespace) -> None:
    stored = StoredResults(arguments.folder)
    for note in stored.notes:
        warn(note)
    if arguments.group is not None and not stored.is_grouped:
        raise InputError("--group was given, but these results were made without --group-column.")
    if arguments.stream is not None:
        arguments.stream = _stream_named(arguments.stream, stored, arguments.group)
    if arguments.changes:
        _show_changes(stored, arguments)
    elif arguments.start is not None or arguments.until is not None:
        raise InputError("--from and --until need --changes.")
    elif arguments.neighbours:
        _show_neighbours(stored, arguments)
    elif arguments.match or arguments.top:
        raise InputError("--match and --top need --neighbours.")
    elif arguments.stream is not None:
        _show_stream(stored, arguments)
    else:
        _show_window(stored, arguments)


def _stream_named(text: str, stored: StoredResults, group: str | None) -> str:
    """The stream with this name, or else the only one whose name has all its words. Quotes do not count."""
    columns = ["stream", *["group"] * stored.is_grouped]
    if text in (latest := stored.read("latest", columns=columns, group=group)["stream"].to_pylist()):
        return text
    names = stored.read("assignments", columns=columns, group=group)["stream"].unique().to_pylist()
    names = sorted({*names, *latest})
    found = [text] if text in names else having_parts(text, names)
    if len(found) > 1:
        short = short_names(names)
        shown = listed([short.get(name, name) for name in found], show=str)
        raise InputError(f"{len(found):,} streams have {text!r} in their names: {shown}. Give more of one.")
    if found and found != [text]:
        warn(f"showing {found[0]}")
    return found[0] if found else text


def _shortened(rows: list[Row], stored: StoredResults) -> list[Row]:
    """For a table that people read: without the labels that all streams share."""
    columns = [name for name in ("stream", "medoid", "neighbour", "streams") if rows and name in rows[0]]
    cells = [row[column] for row in rows for column in columns if row[column]]
    names = [name for cell in cells for name in (cell if isinstance(cell, list) else [cell])]
    if not (short := short_names([*names, *stored.read("latest", columns=["stream"])["stream"].to_pylist()])):
        return rows

    def shown(cell: Any) -> Any:
        return list(map(shown, cell)) if isinstance(cell, list) else short.get(cell, cell)

    return [row | {column: shown(row[column]) for column in columns} for row in rows]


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
        ("group",) * stored.is_grouped
        + _HISTORY_COLUMNS
        + ("lag",) * any(row["lag"] is not None for row in rows)
        if arguments.format == "table"
        else table.column_names
    )
    rows = _shortened(rows, stored) if arguments.format == "table" else rows
    print_rows(rows, columns, arguments.format, stored.clock)


def _show_changes(stored: StoredResults, arguments: Namespace) -> None:
    if arguments.neighbours or arguments.match or arguments.at is not None:
        raise InputError("--changes cannot take --at, --neighbours or --match. Give it --from and --until.")
    if arguments.top is not None and arguments.top < 1:
        raise InputError("--top must be at least 1.")
    table = changes(stored.read, arguments.start, arguments.until, arguments.group)
    rows = [row for row in rows_of(table) if arguments.stream in (None, *row["streams"])]
    if arguments.format != "table":
        if arguments.format == "csv":
            rows = [row | {"streams": ", ".join(row["streams"])} for row in rows]
        print_rows(rows[: arguments.top], table.column_names, arguments.format, stored.clock)
        return
    shown = _shortened(rows[: arguments.top or _MOST_CHANGES], stored)
    for row in shown:
        names = listed(row["streams"], _MOST_DRIVERS, str) if row["streams"] else ""
        row["change"] += f": {names}" * bool(names)
        row["score"] = None if row["score"] is None else f"{row['score']:5.1f}"
    if not shown:
        print("No changes were found.")
        return
    columns = ("rank", *("group",) * stored.is_grouped, "onset", "score", "change")
    print_rows(shown, columns, "table", stored.clock)
    if len(rows) > len(shown):
        print(f"... and {counted(len(rows) - len(shown), 'lesser change')}. --top shows more.")


def _show_neighbours(stored: StoredResults, arguments: Namespace) -> None:
    if arguments.at is not None:
        raise InputError("--neighbours knows only the latest window, so it cannot take --at.")
    top = arguments.top if arguments.top is not None else 20 if arguments.stream is None else 10
    rows, latest = neighbour_rows(
        latest_windows(stored.checkpoint(), arguments.group, arguments.stream),
        arguments.stream,
        top,
        arguments.match,
    )
    if arguments.format == "table":
        rows = _shortened(rows, stored)
        title = (
            "Strongest pairs"
            if arguments.stream is None
            else f"Most and least correlated with {arguments.stream}"
        )
        start, end = map(stored.clock.format, (latest.window.start, latest.window.end))
        span = "" if stored.is_grouped else f", {start} to {end}"
        print(printable(title + span + f", {_PROVISIONAL}" * latest.is_provisional))
    print_rows(
        rows,
        ("group",) * stored.is_grouped + NEIGHBOUR_COLUMNS + ("lag",) * bool(latest.max_lag),
        arguments.format,
    )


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
