"""What a query finds, for one group and horizon, and as tables."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beam_correl.core import arrow
from beam_correl.core.arrays import Floats
from beam_correl.core.block import Group, Names
from beam_correl.core.errors import InputError
from beam_correl.core.options import SearchOptions
from beam_correl.core.parallel import row_chunks
from beam_correl.core.text import counted
from beam_correl.core.time import Length
from beam_correl.model.results import WindowResult
from beam_correl.ondemand.cover import Cover, NothingHeldError, Summaries
from beam_correl.read.options import matches
from beam_correl.read.times import parse_time
from beam_correl.store.folder import Folder
from beam_correl.store.guard import ANSWER, guard
from beam_correl.store.neighbourhood import Neighbourhood, Row, unknown_stream
from beam_correl.store.tables import to_table

MAX_MATRIX_STREAMS = 2_000
_FILE = "query.parquet"


@dataclass(frozen=True, eq=False)
class Finding:
    """Everything is worked out when it is first wanted, from CCRs that are already in memory."""

    group: Group
    horizon: Length
    until: int | None
    cover: Cover
    search: SearchOptions

    @cached_property
    def result(self) -> WindowResult:
        return self.cover.cluster(self.search)

    def __str__(self) -> str:
        window = self.cover.window
        group = "" if self.group is None else f" of {self.group}"
        span = f"{window.clock.format(window.start)} to {window.clock.format(window.end)}"
        overrun = " (past the time asked for: the range lies within one segment)"
        is_over = self.until is not None and window.end > self.until
        return (
            f"Horizon {self.horizon}{group} covers {counted(window.ticks, 'tick')}, {span}{overrun * is_over}"
        )

    def matrix(self, patterns: Sequence[str]) -> tuple[Names, Floats]:
        """The streams with these names or patterns, in the order given, and their correlations."""
        window = self.cover.window
        index = {name: at for at, name in enumerate(window.streams)}
        chosen = {} if patterns else index
        for pattern in patterns:
            found = [pattern] if pattern in index else [name for name in index if matches(name, (pattern,))]
            if not found:
                raise unknown_stream(pattern, window.streams, "the range covered")
            chosen |= {name: index[name] for name in found}
        if len(chosen) > MAX_MATRIX_STREAMS:
            raise InputError(
                f"A matrix of {len(chosen):,} streams is beyond the limit of {MAX_MATRIX_STREAMS:,}. Name fewer."
            )
        streams, matrix = np.array(list(chosen.values()), np.intp), np.empty((len(chosen), len(chosen)))
        rows, columns = np.triu_indices(len(chosen))
        for some in row_chunks(len(rows), 1):
            correlations = window.correlations(streams[columns[some]], streams[rows[some]])
            matrix[rows[some], columns[some]] = matrix[columns[some], rows[some]] = correlations
        return tuple(chosen), matrix

    def neighbours(self, stream: str | None, top: int, match: Sequence[str]) -> list[Row]:
        if stream is None:
            return Neighbourhood(self.cover.window, self.result).strongest_pairs(top, match)
        return Neighbourhood(self.cover.window, self.result).neighbours(stream, top, match)

    def labelled(self, rows: list[Row]) -> list[Row]:
        """Rows that say which question they answer, and over which range."""
        window = self.cover.window
        label: Row = {} if self.group is None else {"group": self.group}
        label |= {"horizon": str(self.horizon), "window_start": window.start, "window_end": window.end}
        return [label | row for row in rows]


def find(
    groups: dict[Group, Summaries],
    horizons: Sequence[Length],
    until: object,
    group: Group,
    search: dict[str, object],
) -> list[Finding]:
    """A finding for every group that has ticks in the range, or for the one that is named."""
    if group is not None and group not in groups:
        raise InputError(f"The index has no group {group!r}.")
    findings: list[Finding] = []
    first = next(iter(groups.values()))
    options = SearchOptions(**{"min_coverage": first.options.min_coverage, **search})  # type: ignore[arg-type]
    limit = None if until is None else parse_time(str(until), first.clock, end=True)
    for horizon in horizons:
        refusals = []
        for one in (meant := list(groups) if group is None else [group]):
            try:
                findings.append(Finding(one, horizon, limit, groups[one].cover(horizon, limit), options))
            except NothingHeldError as refusal:
                refusals.append(refusal)
        if len(refusals) == len(meant):
            raise refusals[0]
    return findings


def having(findings: Sequence[Finding], stream: str | None, top: int) -> Sequence[Finding]:
    """The findings in which to look for a stream's neighbours."""
    if top < 1:
        raise InputError("`top` must be at least 1.")
    found = [finding for finding in findings if stream is None or stream in finding.cover.window.streams]
    if stream is not None and not found:
        raise unknown_stream(stream, findings[0].cover.window.streams, "the range covered")
    return found


def answer_table(table: str, findings: Sequence[Finding]) -> pa.Table:
    """A run's table, with the horizon that was asked for as one more column."""
    pieces = []
    for finding in findings:
        result = finding.result
        rows = to_table(table, [(finding.group, result)], result.clock, finding.group is not None)
        pieces.append(rows.append_column("horizon", arrow.from_texts([str(finding.horizon)] * len(rows))))
    return pa.concat_tables(pieces)


def write_answer(location: str | os.PathLike[str], findings: Sequence[Finding], overwrite: bool) -> None:
    root = Folder(location)
    guard(root, ANSWER, overwrite=overwrite)
    for table, rows in [(table, answer_table(table, findings)) for table in ANSWER.tables]:
        with (root / table).create(_FILE) as stream:
            pq.write_table(rows, stream)
