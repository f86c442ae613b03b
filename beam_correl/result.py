"""What `cluster` returns and `open_results` reads: the tables, and answers about any of their windows."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_correl.core import Floats, Group, InputError, Options, Time, arrow
from beam_correl.core.options import as_list
from beam_correl.core.paths import Location
from beam_correl.model import hierarchy
from beam_correl.read.times import parse_time
from beam_correl.report.contents import Contents, RunRecord
from beam_correl.report.document import render
from beam_correl.report.files import save_page
from beam_correl.report.labels import Sheet
from beam_correl.report.plots import Plots
from beam_correl.store.changes import changes
from beam_correl.store.checkpoint import Checkpoint
from beam_correl.store.earlier import EarlierWindows
from beam_correl.store.results import (
    Neighbourhood,
    StoredResults,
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
    _earlier: EarlierWindows = field(default_factory=EarlierWindows)
    _labels: Sheet | None = None  # those that its folder keeps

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
        rows = self._rows_at(at, group) or self._of_group("latest", group)
        if not rows.num_rows:
            self._at(at, group)  # it says why there is none
        rows = rows.filter(rows["cluster"].is_valid())
        if k is not None and not 1 <= k <= len(rows):
            raise InputError(f"`k` must be from 1 to {len(rows):,}, the number of clustered streams.")
        labels = (
            arrow.numbers(rows["cluster"]) if k is None else hierarchy.cut(self.linkage(at, group=group), k)
        )
        names = arrow.to_texts(rows["stream"])
        if library_of(self.latest) == "pandas":
            return import_module("pandas").Series(labels.copy(), names, name="cluster").rename_axis("stream")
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
        label_column: str | None = None,
        group: str | None = None,
    ) -> None:
        """Write the HTML report. `stream_labels` maps streams to labels, or names a table that does."""
        save_page(self._contents, path, stream_labels, label_column, group)

    def _repr_html_(self) -> str | None:
        """The report, in a frame whose scripts cannot reach the notebook."""
        if not len(self.latest):
            return None
        page = html.escape(render(self._contents).decode())
        style, allowed = "width: 100%; height: 800px; border: 1px solid #ddd", "allow-scripts allow-downloads"
        return f'<iframe sandbox="{allowed}" title="beam-correl report" style="{style}" srcdoc="{page}"></iframe>'

    def __getitem__(self, table: str) -> Any:
        if table not in _TABLES:
            raise KeyError(table)
        return getattr(self, table)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{table}: {len(self[table]):,} rows" for table in TABLES)
        return "\n".join([f"Result({sizes})", *self.notes])

    @property
    def _contents(self) -> Contents:
        return replace(Contents.of_tables(self._arrow, self._checkpoint, self._record), sheet=self._labels)

    def _tree(self, one: Neighbourhood) -> Floats:
        correlations = np.nan_to_num(one.in_step().matrices(())[1])
        if len(correlations) < 2:
            raise InputError("A tree needs two clustered streams, and this window has fewer.")
        distances = 1 - (np.abs(correlations) if self.options.absolute else correlations)
        return hierarchy.linkage(distances, one.clusters[one.clustered()])

    def _at(self, at: Time | None, group: Group) -> Neighbourhood:
        if (rows := self._rows_at(at, group)) is None:
            ((_, latest),) = latest_windows(self._checkpoint, group, None)
            return latest
        return self._earlier.at(int(arrow.numbers(rows["as_of"])[0]), group, rows, self.options)

    def _rows_at(self, at: Time | None, group: Group) -> pa.Table | None:
        """The assignments of the last window that ends by `at`; None if that is the latest."""
        windows, latest = self._of_group("windows", group), self._of_group("latest", group)
        if at is None or not latest.num_rows:
            return None
        limit = parse_time(str(at), clock_of(windows.schema), end=True)
        if limit >= arrow.numbers(latest["window_end"])[0]:
            return None
        ends, closings = (arrow.numbers(windows[name]) for name in ("window_end", "as_of"))
        if not (ends <= limit).any():
            raise InputError(f"No window ends by {at}.")
        # While the input pauses, several windows share an end. The first of them is the full one.
        as_of, rows = closings[ends == ends[ends <= limit].max()].min(), self._of_group("assignments", group)
        return rows.filter(pc.equal(rows["as_of"].cast(pa.int64()), int(as_of)))

    def _of_group(self, table: str, group: Group) -> pa.Table:
        rows = self._arrow[table]
        if (group is None) == ("group" in rows.column_names):
            raise InputError(
                "This result has no groups." if group else "This result has groups. Name one with `group`."
            )
        return rows if group is None else rows.filter(pc.equal(rows["group"], group))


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
    return replace(Result.of(rows, checkpoint, record, library), _labels=contents.sheet)
