"""What `cluster` returns and `open_results` reads: the tables, and answers about any of their windows."""

import html
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_correl.core import Floats, Group, InputError, Ints, Options, Time, arrow, positions
from beam_correl.core.options import as_list
from beam_correl.core.paths import Location
from beam_correl.model import hierarchy, neighbours
from beam_correl.model.ccr.window import Window
from beam_correl.read.archive import Archive
from beam_correl.read.times import parse_time
from beam_correl.report.contents import Contents, RunRecord
from beam_correl.report.document import render
from beam_correl.report.labels import read_labels
from beam_correl.report.plots import Plots
from beam_correl.store.changes import changes
from beam_correl.store.checkpoint import Checkpoint
from beam_correl.store.results import (
    Neighbourhood,
    StoredResults,
    ccr_of,
    latest_windows,
    neighbour_rows,
)
from beam_correl.store.tables import (
    REJECTED,
    TABLES,
    TRANSFORMS_TABLE,
    clock_of,
    converted,
    labelled_matrix,
    library_named,
    library_of,
)
from beam_correl.ticks.feed import Feed
from beam_correl.ticks.segmenter import Segment, Segmenter

_TABLES = (*TABLES, TRANSFORMS_TABLE)


@dataclass(frozen=True, repr=False)
class Result:
    """The result tables, of the same kind as the input: pandas, polars or Arrow.

    A method that takes `at` answers for the last window that ends by that time, and by default for `latest`.
    """

    assignments: Any
    clusters: Any
    windows: Any
    events: Any
    latest: Any
    transforms: Any  # what was done to each stream's values
    options: Options
    notes: list[str]  # what the command's closing summary would point out
    _arrow: dict[str, pa.Table]
    _checkpoint: Checkpoint
    _record: RunRecord
    _open_input: Callable[[], Archive] | None = None  # for earlier windows, if the input holds them all

    @classmethod
    def of(
        cls, tables: dict[str, pa.Table], checkpoint: Checkpoint, record: RunRecord, library: str | None
    ) -> "Result":
        return cls(
            **{name: converted(tables[name], library) for name in _TABLES},
            options=Options(**record.settings),
            notes=list(record.notes or ()),
            _arrow=tables,
            _checkpoint=checkpoint,
            _record=record,
        )

    def neighbours(
        self,
        stream: str | None = None,
        *,
        top: int = 10,
        match: str | Sequence[str] = (),
        group: str | None = None,
        at: Time | None = None,
    ) -> Any:
        """The streams that correlate most and least with one, or the strongest pairs."""
        windows = (
            latest_windows(self._checkpoint, group, stream) if at is None else [(group, self._at(at, group))]
        )
        rows, _ = neighbour_rows(windows, stream, top, as_list(match))
        return converted(pa.Table.from_pylist(rows), library_of(self.latest))

    def correlations(
        self, at: Time | None = None, *, streams: str | Sequence[str] = (), group: str | None = None
    ) -> Any:
        """The matrix of the clustered streams, or of those with these names or patterns."""
        names, correlations, _ = self._at(at, group).matrices(as_list(streams))
        return labelled_matrix(names, correlations, library_of(self.latest))

    def covariances(
        self, at: Time | None = None, *, streams: str | Sequence[str] = (), group: str | None = None
    ) -> Any:
        """As `correlations`. They are of the values after the transform, for one tick."""
        names, _, covariances = self._at(at, group).matrices(as_list(streams))
        return labelled_matrix(names, covariances, library_of(self.latest))

    def linkage(self, at: Time | None = None, *, group: str | None = None) -> Floats:
        """A tree in scipy's form, over the streams of `correlations`. Cut at the window's k, it gives its clusters."""
        return self._tree(self._at(at, group))

    def labels(self, k: int | None = None, at: Time | None = None, *, group: str | None = None) -> Any:
        """Each clustered stream's cluster; or with `k`, its place among so many branches of `linkage`, from 0."""
        one = self._at(at, group)
        streams = one.clustered()
        if k is not None and not 1 <= k <= len(streams):
            raise InputError(f"`k` must be from 1 to {len(streams):,}, the number of clustered streams.")
        labels = one.clusters[streams] if k is None else hierarchy.cut(self._tree(one), k)
        names = [one.window.streams[stream] for stream in streams]
        if library_of(self.latest) == "pandas":
            return import_module("pandas").Series(labels, names, name="cluster").rename_axis("stream")
        table = pa.table({"stream": arrow.from_texts(names), "cluster": arrow.from_numpy(labels)})
        return converted(table, library_of(self.latest))

    @property
    def plot(self) -> Plots:
        """Figures for plotly: `result.plot.heatmap()`, `.curves()`, `.dendrogram()` and `.timeline()`."""
        return Plots(self._at, self._tree, self._of_group)

    def changes(
        self, *, start: Time | None = None, until: Time | None = None, group: str | None = None
    ) -> Any:
        """What changed in a range of time, ranked: a row for each cause, with the streams that drove it."""
        return converted(changes(self._contents.read, start, until, group), library_of(self.latest))

    def save_report(
        self,
        path: Location,
        *,
        stream_labels: Mapping[str, str] | Location | None = None,
        group: str | None = None,
    ) -> None:
        """Write the HTML report. `stream_labels` maps streams to labels, or names a CSV file that does."""
        if isinstance(stream_labels, Location):
            stream_labels = read_labels(stream_labels)
        elif stream_labels is not None:
            # `label == label` is false for NaN, which is how pandas says that there is none.
            pairs = stream_labels.items()
            stream_labels = {
                str(name): str(label) for name, label in pairs if label is not None and label == label
            }
        Path(path).write_bytes(render(self._contents, stream_labels, group))

    def _repr_html_(self) -> str | None:
        """The report, in a frame whose scripts cannot reach the notebook."""
        if not len(self.latest):
            return None
        page = html.escape(render(self._contents).decode())
        style = "width: 100%; height: 800px; border: 1px solid #ddd"
        return f'<iframe sandbox="allow-scripts" title="beam-correl report" style="{style}" srcdoc="{page}"></iframe>'

    def __getitem__(self, table: str) -> Any:
        if table not in _TABLES:
            raise KeyError(table)
        return getattr(self, table)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{table}: {len(self[table]):,} rows" for table in TABLES)
        return "\n".join([f"Result({sizes})", *self.notes])

    @property
    def _contents(self) -> Contents:
        return Contents.of_tables(self._arrow, self._checkpoint, self._record)

    def _tree(self, one: Neighbourhood) -> Floats:
        correlations = np.nan_to_num(one.in_step().matrices(())[1])
        if len(correlations) < 2:
            raise InputError("A tree needs two clustered streams, and this window has fewer.")
        distances = 1 - (np.abs(correlations) if self.options.absolute else correlations)
        return hierarchy.linkage(distances, one.clusters[one.clustered()])

    def _at(self, at: Time | None, group: Group) -> Neighbourhood:
        windows = self._of_group("windows", group)
        ((_, latest),) = latest_windows(self._checkpoint, group, None)
        clock = clock_of(self._arrow["windows"].schema)
        if at is None or (limit := parse_time(str(at), clock, end=True)) >= latest.window.end:
            return latest
        ends, closings = (arrow.numbers(windows[name]) for name in ("window_end", "as_of"))
        if not (ends <= limit).any():
            raise InputError(f"No window ends by {at}.")
        # While the input pauses, several windows share an end. The first of them is the full one.
        return self._earlier(int(closings[ends == ends[ends <= limit].max()].min()), group)

    def _of_group(self, table: str, group: Group) -> pa.Table:
        rows = self._arrow[table]
        if (group is None) == ("group" in rows.column_names):
            raise InputError(
                "This result has no groups." if group else "This result has groups. Name one with `group`."
            )
        return rows if group is None else rows.filter(pc.equal(rows["group"], group))

    def _earlier(self, as_of: int, group: Group) -> Neighbourhood:
        """Keeping every window would take as much memory as the input, so its segments are cut again."""
        if self._open_input is None:
            raise InputError(
                "A folder keeps the values of its latest window only. For earlier ones, cluster the whole input."
            )
        with self._open_input() as archive:
            segments = _segments_until(archive, self.options, as_of, group)
        ccrs = [ccr for segment in segments if (ccr := ccr_of(segment, self.options))]
        rows = self._of_group("assignments", group)
        rows = arrow.filtered(rows, arrow.numbers(rows["as_of"]) == as_of)
        lags = arrow.numbers(rows["lag"].fill_null(0))
        if not ccrs or not _agrees(window := Window(ccrs), rows, lags):
            raise InputError("The input has changed since it was clustered. Cluster it again.")
        return Neighbourhood(window, arrow.numbers(rows["cluster"]), False, lags, self.options.max_lag or 0)


def open_results(folder: Location, tables: str | None = None) -> Result:
    """Read a folder that `cluster` wrote, from Python or as a command. It does not import Beam.

    Args:
        folder: The run's `output`.
        tables: "pandas", "polars" or "pyarrow". The default is pandas if it is installed.
    """
    library, stored = library_named(tables), StoredResults(folder)
    contents = Contents.of_folder(stored.output.root.location)
    rows = {name: stored.read(name) for name in _TABLES}
    if contents.rejected:
        rows[REJECTED] = contents.rejected
    checkpoint = stored.checkpoint() if stored.output.checkpoints.exists() else Checkpoint({})
    record = replace(contents.record, settings=contents.record.settings or stored.engine_settings())
    return Result.of(rows, checkpoint, record, library)


def _segments_until(archive: Archive, options: Options, as_of: int, group: Group) -> list[Segment]:
    """Those of the group's window that closed at `as_of`."""
    newest: deque[Segment] = deque(maxlen=options.segments_per_horizon)
    batches = (pair for pair in archive.batches(bool(options.resample)) if pair[0] == group)
    for some in Feed(options, Segmenter).take(batches):
        for _, segment in some:
            newest.append(segment)
            if segment.place.as_of == as_of:
                return [one for one in newest if segment.place.number - one.place.number < len(newest)]
    return []


def _agrees(window: Window, assignments: pa.Table, lags: Ints) -> bool:
    """Whether a window has the streams of these rows, and their correlations."""
    if window.streams != tuple(arrow.to_texts(assignments["stream"])):
        return False
    medoids: Ints = positions(arrow.to_texts(assignments["medoid"]), window.streams)
    streams, reported = np.flatnonzero(medoids >= 0), arrow.numbers(assignments["correlation"])
    found = neighbours.correlations(window, streams, medoids[streams], lags[streams])
    return np.allclose(found, reported[streams], rtol=0, atol=1e-5, equal_nan=True)
