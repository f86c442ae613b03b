"""Clustering on demand from Python: `index` streams once, then ask a `Store` about any horizon.

Only `index` imports Beam.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import pyarrow as pa

from beam_correl.core.block import Batch
from beam_correl.core.errors import InputError
from beam_correl.core.options import IndexOptions, SearchOptions, refuse_unknown, take_options
from beam_correl.core.time import Length, LengthLike
from beam_correl.live.progress import with_held
from beam_correl.ondemand.answers import Finding, answer_table, find, having
from beam_correl.ondemand.store import Location, StoreFolder, StoreReader
from beam_correl.read.ahead import batches_ahead
from beam_correl.read.archive import Archive, open_archive, open_table
from beam_correl.read.options import ReadOptions
from beam_correl.store.checkpoint import Group
from beam_correl.store.frames import LIBRARIES, converted, library_of
from beam_correl.store.outcome import counted
from beam_correl.store.run import Run, open_run
from beam_correl.store.tables import time_type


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
        names, matrix = self.findings[0].matrix(_listed(streams))
        if self.library != "pandas":
            return converted(pa.table([pa.array(names, pa.string()), *matrix], ["", *names]), self.library)
        frame = import_module("pandas").DataFrame(matrix, list(names), list(names))
        frame.attrs = self._timed(self.findings[0].labelled([{}])).to_pandas().iloc[0].to_dict()
        return frame

    def neighbours(self, stream: str | None = None, *, top: int = 10, match: str | Sequence[str] = ()) -> Any:
        """The streams that correlate most and least with one, or the strongest pairs."""
        findings = having(self.findings, stream, top)
        rows = [row for one in findings for row in one.labelled(one.neighbours(stream, top, _listed(match)))]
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
        self._library = tables or ("pandas" if find_spec("pandas") else "pyarrow")
        if self._library not in LIBRARIES:
            raise InputError(f"tables must be one of {', '.join(LIBRARIES)}, not {tables!r}.")

    def query(
        self,
        horizon: LengthLike | Sequence[LengthLike],
        *,
        until: object = None,
        group: str | None = None,
        **search: Any,
    ) -> Answer:
        """Cluster the last `horizon`, or the one that ended at `until`. `search` takes `SearchOptions`' fields."""
        refuse_unknown(search, SearchOptions)
        horizons = list(dict.fromkeys(Length.parse(one, "--horizon") for one in _listed(horizon)))
        if not horizons:
            raise InputError("--horizon is required.")
        ask = partial(find, horizons=horizons, until=until, group=group, search=search)
        return Answer(self._reader.read(ask), self._library)

    def correlations(self, streams: str | Sequence[str] = (), *, horizon: LengthLike, **query: Any) -> Any:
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


def index(
    source: Any, store: Location, *, resume: bool = False, overwrite: bool = False, **settings: Any
) -> Store:
    """Summarise a pandas, polars or Arrow table, or the files at one or more paths, into `store`.

    `settings` are the fields of `IndexOptions` and `ReadOptions`: the command's flags, with underscores.

        store = beam_correl.index(prices, "prices.index", max_horizon=1024, transform="log-return")
        store.query(90).clusters
    """
    reading = take_options(settings, ReadOptions)
    refuse_unknown(settings, IndexOptions)
    options = IndexOptions(max_horizon=settings.pop("max_horizon", None), **settings)
    are_paths = isinstance(source, str | os.PathLike | list | tuple)
    opened = (
        partial(open_archive, list(map(os.fspath, _listed(source))))
        if are_paths
        else partial(open_table, source)
    )
    with (
        opened(reading) as archive,
        open_run(StoreFolder(store), options.settings(), resume, overwrite) as run,
        batches_ahead(archive.batches()) as batches,
    ):
        notes = fill_store(run, options, archive, reading.group_column is not None, batches)
    return Store(store, library_of(source), notes)


def fill_store(
    run: Run,
    options: IndexOptions,
    archive: Archive,
    grouped: bool,
    batches: Iterable[tuple[Group, Batch]],
    show_progress: Callable[[float, str], None] = lambda share, words: None,
) -> list[str]:
    """Run the job on the archive's batches, saving now and then and at the end. Returns notes for the user."""
    from beam_correl.dataflow.index import IndexJob

    job = IndexJob(options, run.checkpoint)
    for can_save in job.run(with_held(batches, run.checkpoint)):
        if can_save:
            run.begin(archive.clock, grouped)
            run.record([], job.checkpoint, force=job.is_finished)
        show_progress(archive.progress, "indexing")
    return archive.notes + job.feed.notes()


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
