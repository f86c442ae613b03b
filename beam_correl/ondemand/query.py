"""Ask a store about any horizon: what a query finds, and its tables. It needs no Beam."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from beam_correl.core import (
    Floats,
    Group,
    InputError,
    Length,
    LengthLike,
    Names,
    SearchOptions,
    Time,
    arrow,
    counted,
)
from beam_correl.core.options import as_list, given_fields
from beam_correl.core.paths import Location
from beam_correl.model.results import WindowResult
from beam_correl.ondemand.cover import Cover, NothingHeldError, Summaries
from beam_correl.ondemand.store import StoreReader
from beam_correl.read.times import parse_time
from beam_correl.store.folder import Folder
from beam_correl.store.guard import ANSWER, guard
from beam_correl.store.results import Neighbourhood, Row, chosen_streams, matrices, unknown_stream
from beam_correl.store.tables import (
    converted,
    labelled_matrix,
    library_named,
    time_type,
    to_table,
)

_FILE = "query.parquet"


@dataclass(frozen=True, eq=False)
class Finding:
    """Everything is worked out when it is first wanted, from CCRs that are already in memory."""

    group: Group
    horizon: Length
    cover: Cover
    search: SearchOptions

    @cached_property
    def result(self) -> WindowResult:
        return self.cover.cluster(self.search)

    def __str__(self) -> str:
        window = self.cover.window
        group = "" if self.group is None else f" of {self.group}"
        span = f"{window.clock.format(window.start)} to {window.clock.format(window.end)}"
        return f"Horizon {self.horizon}{group} covers {counted(window.ticks, 'tick')}, {span}"

    def matrix(self, patterns: Sequence[str]) -> tuple[Names, Floats]:
        """The streams with these names or patterns, in the order given, and their correlations."""
        return matrices(self.cover.window, chosen_streams(self.cover.window, patterns))[:2]

    def neighbours(self, stream: str | None, top: int, match: Sequence[str]) -> list[Row]:
        one = Neighbourhood(self.cover.window, self.result.assignments.cluster)
        return one.strongest_pairs(top, match) if stream is None else one.neighbours(stream, top, match)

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
                findings.append(Finding(one, horizon, groups[one].cover(horizon, limit), options))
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


@dataclass(frozen=True, repr=False)
class Answer:
    """For each horizon and group. `windows` has the range that each really covers."""

    findings: list[Finding]
    library: str

    @cached_property
    def assignments(self) -> Any:
        return converted(answer_table("assignments", self.findings), self.library)

    @cached_property
    def clusters(self) -> Any:
        return converted(answer_table("clusters", self.findings), self.library)

    @cached_property
    def windows(self) -> Any:
        return converted(answer_table("windows", self.findings), self.library)

    def correlations(self, streams: str | Sequence[str] = ()) -> Any:
        """The matrix of the streams with these names or patterns; by default, of all.

        A pandas frame has the names as its index, and the range in `attrs`. Others have them in a first column.
        """
        if len(self.findings) > 1:
            raise InputError("A matrix is for one horizon and one group. Name them in the query.")
        frame = labelled_matrix(*self.findings[0].matrix(as_list(streams)), self.library)
        if self.library == "pandas":
            frame.attrs = self._timed(self.findings[0].labelled([{}])).to_pandas().iloc[0].to_dict()
        return frame

    def neighbours(self, stream: str | None = None, *, top: int = 10, match: str | Sequence[str] = ()) -> Any:
        """The streams that correlate most and least with one, or the strongest pairs."""
        findings = having(self.findings, stream, top)
        rows = [row for one in findings for row in one.labelled(one.neighbours(stream, top, as_list(match)))]
        return converted(self._timed(rows), self.library)

    def _timed(self, rows: list[dict[str, Any]]) -> pa.Table:
        table, kind = pa.Table.from_pylist(rows), time_type(self.findings[0].cover.window.clock)
        times = ("window_start", "window_end")
        return table.cast(pa.schema(f.with_type(kind) if f.name in times else f for f in table.schema))

    def __repr__(self) -> str:
        return "\n".join(f"{one}: {counted(len(one.result.clusters.id), 'cluster')}" for one in self.findings)


class Store:
    """An index on disk. Every question sees its latest complete update, even while another is being written."""

    def __init__(
        self, location: Location, tables: str | None = None, notes: Sequence[str] = (), thorough: bool = False
    ) -> None:
        self._reader, self.notes = StoreReader(location, use_totals=not thorough), list(notes)
        self._library = library_named(tables)

    def query(
        self,
        horizon: LengthLike | Sequence[LengthLike],
        *,
        until: Time | None = None,
        group: str | None = None,
        k: int | None = None,
        initial_k: int | None = None,
        min_k: int | None = None,
        max_k: int | None = None,
        absolute: bool | None = None,
        remove_common_mode: bool | None = None,
        min_coverage: float | None = None,
    ) -> Answer:
        """Cluster the last `horizon`, or the one that ended at `until`, in one `group` or in each.

        The keywords from `k` on are those of `cluster`. `min_coverage` defaults to the index's.
        """
        search = given_fields(locals(), SearchOptions)
        horizons = list(dict.fromkeys(Length.parse(one, "`horizon`") for one in as_list(horizon)))
        if not horizons:
            raise InputError("`horizon` is required.")
        ask = partial(find, horizons=horizons, until=until, group=group, search=search)
        return Answer(self._reader.read(ask), self._library)

    def correlations(self, streams: str | Sequence[str] = (), *, horizon: LengthLike, **query: Any) -> Any:
        """Short for `query(horizon, **query).correlations(streams)`."""
        return self.query(horizon, **query).correlations(streams)

    def neighbours(
        self,
        stream: str | None = None,
        *,
        horizon: LengthLike | Sequence[LengthLike],
        top: int = 10,
        match: str | Sequence[str] = (),
        **query: Any,
    ) -> Any:
        """Short for `query(horizon, **query).neighbours(stream, top=top, match=match)`."""
        return self.query(horizon, **query).neighbours(stream, top=top, match=match)

    def contents(self) -> list[str]:
        """What the index holds, a sentence per group."""
        return [
            ("" if group is None else f"{group}: ") + str(held)
            for group, held in self._reader.read(lambda groups: groups).items()
        ]

    def __repr__(self) -> str:
        return "\n".join([f"Store({self._reader.location!r})", *self.contents(), *self.notes])


def open_store(store: Location, tables: str | None = None, *, thorough: bool = False) -> Store:
    """`tables` is the kind that answers come in: pandas (the default, if it is installed), polars or pyarrow.

    With `thorough`, a query reads, and so checks, every segment in its range, even where a total would do.
    """
    return Store(store, tables, thorough=thorough)
