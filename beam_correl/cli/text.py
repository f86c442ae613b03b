"""Results as text for a terminal or a spreadsheet. Names are the user's text, and stay text in both."""

import csv
import io
import json
import re
import shlex
import shutil
import sys
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from datetime import UTC, datetime
from functools import cache
from typing import Any

import pyarrow as pa

from beam_correl.core import Clock, counted, listed
from beam_correl.core.options import IndexOptions, LiveOptions, Options, flag
from beam_correl.core.series import short_names
from beam_correl.model.results import ALERT_NAMES
from beam_correl.read.options import ReadOptions

Row = dict[str, Any]

_KEYWORD = re.compile(r"`([a-z_]+)(?:=(True|'[^'`]*'|[^`]+))?`")
_KEYWORDS = {"resume", "overwrite", "output", "group", "top"} | {
    field.name for declared in (Options, IndexOptions, LiveOptions, ReadOptions) for field in fields(declared)
}
_TIMES = ("window_start", "window_end", "as_of", "onset")
_QUOTE = "'"
_OTHER_FLAGS = {"start": "--from"}


def in_shell(text: str) -> str:
    """Messages name options as Python spells them, in backticks. Here `decimal='comma'` is --decimal comma."""

    def as_flag(keyword: re.Match[str]) -> str:
        name, value = keyword.groups()
        if name not in _KEYWORDS:  # it is the user's own text
            return keyword[0]
        spelling = _OTHER_FLAGS.get(name, flag(name))
        return spelling if value in (None, "True") else f"{spelling} {shlex.quote(value.strip(_QUOTE))}"

    return _KEYWORD.sub(as_flag, text)


def warn(text: str) -> None:
    print(printable(f"beam-correl: {in_shell(text)}"), file=sys.stderr, flush=True)


def log(text: str) -> None:
    """A warning with its time, for a job that runs for weeks. It is one write, as several threads log."""
    sys.stderr.write(
        printable(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} beam-correl: {in_shell(text)}") + "\n"
    )
    sys.stderr.flush()


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(wrapped(in_shell(note), hanging="  "))


def rows_of(table: pa.Table) -> list[Row]:
    """With times as numbers."""
    return table.cast(
        pa.schema(f.with_type(pa.int64()) if f.name in _TIMES else f for f in table.schema)
    ).to_pylist()


def print_rows(rows: Sequence[Row], columns: Sequence[str], form: str, clock: Clock = Clock.TICKS) -> None:
    """CSV is for other programs, so it is UTF-8 whatever the console's encoding."""
    if clock is not Clock.TICKS:
        shown = cache(clock.format)
        rows = [row | {name: shown(row[name]) for name in _TIMES if name in row} for row in rows]
    text = FORMATS[form](rows, columns)
    if form == "csv" and hasattr(sys.stdout, "buffer"):
        sys.stdout.flush()
        sys.stdout.buffer.write(f"{text}\n".encode())
    else:
        print(text)


@contextmanager
def progress_bar() -> Iterator[Callable[[float], None]]:
    """Gives a function of the share done. It shows only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from tqdm import tqdm

    with tqdm(total=1.0, leave=False, bar_format="{percentage:3.0f}% |{bar}| {elapsed}<{remaining}") as bar:
        yield lambda share: bar.update(share - bar.n)


def printable(text: str) -> str:
    """Control characters could drive the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def wrapped(text: str, indent: str = "", hanging: str = "") -> str:
    width = min(shutil.get_terminal_size().columns, 110)
    lines = textwrap.wrap(
        printable(text),
        width,
        initial_indent=indent,
        subsequent_indent=indent + hanging,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "\n".join(lines)


def cluster_lines(rows: Sequence[Row], most_clusters: int, most_members: int) -> Iterator[str]:
    """One window's assignments: the clusters, largest first, with their members, strongest first."""
    clusters: dict[int, list[Row]] = defaultdict(list)
    left_out: dict[str, list[str]] = defaultdict(list)
    if short := short_names(row["stream"] for row in rows):
        rows = [row | {"stream": short[row["stream"]], "medoid": short.get(row["medoid"])} for row in rows]
    for row in rows:
        if row["cluster"] is None:
            left_out[row["status"]].append(row["stream"])
        else:
            clusters[row["cluster"]].append(row)
    ordered = sorted(clusters.items(), key=lambda item: (-len(item[1]), item[0]))
    for number, members in ordered[:most_clusters]:
        members.sort(key=lambda row: (row["stream"] != row["medoid"], -(row["strength"] or 0)))
        strengths = [row["strength"] for row in members if row["strength"] is not None]
        strength = f", mean strength {sum(strengths) / len(strengths):.2f}" if strengths else ""
        yield printable(
            f"  Cluster {number}: {counted(len(members), 'stream')} around {members[0]['medoid']}{strength}"
        )
        for status, label in ("ok", ""), ("weak", "weak: "):
            if names := [row["stream"] for row in members if row["status"] == status]:
                yield wrapped(label + listed(names, most_members, str), "    ")
        for lag in sorted({row.get("lag") or 0 for row in members} - {0}):
            names = [row["stream"] for row in members if row["lag"] == lag]
            label = (
                f"{counted(abs(lag), 'tick')} {'behind' if lag > 0 else 'ahead of'} {members[0]['medoid']}: "
            )
            yield wrapped(label + listed(names, most_members, str), "    ")
    if len(ordered) > most_clusters:
        yield f"  ... and {counted(len(ordered) - most_clusters, 'smaller cluster')}"
    for status, names in sorted(left_out.items()):
        yield wrapped(f"Left out as {status}: {listed(names, most_members, str)}", "  ", "  ")
    for alert in ALERT_NAMES[1:]:
        if names := [row["stream"] for row in rows if row.get("alert") == alert]:
            yield wrapped(f"Now {alert}: {listed(names, most_members, str)}", "  ", "  ")


def as_table(rows: Sequence[Row], columns: Sequence[str]) -> str:
    def cell(value: Any) -> str:
        return "" if value is None else f"{value:.3f}" if isinstance(value, float) else printable(str(value))

    cells = [list(columns), *([cell(row[column]) for column in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligns = [">" if any(isinstance(row[column], int | float) for row in rows) else "<" for column in columns]
    return "\n".join("  ".join(map("{:{}{}}".format, line, aligns, widths)).rstrip() for line in cells)


def as_csv(rows: Sequence[Row], columns: Sequence[str]) -> str:
    def cell(value: Any) -> Any:
        is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{value}" if is_formula else value

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [columns, *([cell(row[c]) for c in columns] for row in rows)]
    )
    return text.getvalue().rstrip("\n")


def as_json(rows: Sequence[Row], columns: Sequence[str]) -> str:
    return "[" + ",\n ".join(json.dumps({column: row[column] for column in columns}) for row in rows) + "]"


FORMATS = {"table": as_table, "csv": as_csv, "json": as_json}
