"""`cluster` and `index` from Python: the same jobs as the commands."""

import html
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from beam_correl.core import LengthLike, Time
from beam_correl.core.options import IndexOptions, Options, given_fields
from beam_correl.core.paths import Location
from beam_correl.job import process_archive
from beam_correl.ondemand.query import Store
from beam_correl.ondemand.store import StoreFolder
from beam_correl.read.archive import Archive, open_archive, open_table
from beam_correl.read.options import ReadOptions
from beam_correl.read.recipe import Recipe
from beam_correl.report.contents import Contents, RunRecord
from beam_correl.report.document import render
from beam_correl.report.labels import read_labels
from beam_correl.report.outcome import Outcome
from beam_correl.store.changes import changes
from beam_correl.store.checkpoint import Checkpoint
from beam_correl.store.results import neighbour_rows
from beam_correl.store.run import earlier_recipe, open_run, options_for
from beam_correl.store.tables import (
    TABLES,
    TRANSFORMS_TABLE,
    GroupResult,
    converted,
    default_library,
    library_of,
    to_table,
    transforms_table,
)

Texts = str | Sequence[str]


@dataclass(frozen=True, repr=False)
class Result:
    """The result tables, of the same kind as the input: pandas, polars or Arrow."""

    assignments: Any
    clusters: Any
    windows: Any
    events: Any
    latest: Any
    transforms: Any  # what was done to each stream's values
    options: Options
    notes: list[str]  # what the command's closing summary would point out
    _checkpoint: Checkpoint
    _contents: Contents

    def neighbours(
        self,
        stream: str | None = None,
        *,
        top: int = 10,
        match: str | Sequence[str] = (),
        group: str | None = None,
    ) -> Any:
        """In the latest window: the streams that correlate most and least with one, or the strongest pairs."""
        rows, _ = neighbour_rows(
            self._checkpoint, stream, top, [match] if isinstance(match, str) else match, group
        )
        return converted(pa.Table.from_pylist(rows), library_of(self.latest))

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
        if table not in (*TABLES, TRANSFORMS_TABLE):
            raise KeyError(table)
        return getattr(self, table)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{table}: {len(self[table]):,} rows" for table in TABLES)
        return "\n".join([f"Result({sizes})", *self.notes])


def cluster(
    frame: Any,
    options: Options | None = None,
    *,
    horizon: LengthLike | None = None,
    segment: LengthLike | None = None,
    k: int | None = None,
    initial_k: int | None = None,
    min_k: int | None = None,
    max_k: int | None = None,
    absolute: bool | None = None,
    remove_common_mode: bool | None = None,
    transform: str | None = None,
    transform_for: Mapping[str, str] | Texts | None = None,
    season: LengthLike | None = None,
    clip: float | None = None,
    attenuation: float | None = None,
    half_life: LengthLike | None = None,
    resample: LengthLike | None = None,
    aggregate: str | None = None,
    fill: int | None = None,
    min_coverage: float | None = None,
    time_column: Texts | None = None,
    stream_column: Texts | None = None,
    value_column: str | None = None,
    group_column: str | None = None,
    missing: Texts | float | Sequence[float] | None = None,
    start: Time | None = None,
    until: Time | None = None,
    include: Texts | None = None,
    exclude: Texts | None = None,
    layout: str | None = None,
    keep_last: bool | None = None,
    time_format: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    table: str | int | None = None,
    header_row: int | None = None,
    time_zone: str | None = None,
) -> Result:
    """Find which streams move together, window by window.

        result = beam_correl.cluster(prices, horizon=252, transform="log-return")
        result.latest.groupby("cluster").stream.agg(list)

    A keyword that is left out takes its value from `options`, or else its default. Mistakes raise `InputError`.

    Args:
        frame: A pandas, polars or Arrow table, wide or long; a numpy array with a row per tick; or the paths
            of files. The result's tables are of the same kind: for files, pandas if it is installed, and
            otherwise Arrow.
        options: The keywords from `horizon` to `min_coverage` as one object, as the PTransforms take them.
        horizon: A window's length: ticks (252), a duration ("30d") or a timedelta. It is required.
        segment: How often to cluster. The default is the divisor nearest a twelfth of the horizon.
        k: A fixed number of clusters. By default it is found.
        initial_k: Where the search for k starts.
        min_k: Find at least this many clusters.
        max_k: Find at most this many clusters.
        absolute: Let mirror images share a cluster.
        remove_common_mode: Search on what is left once the mean of all streams is taken out.
        transform: "none", "diff", "log-return" for prices, or "rate" for counters. The default, "auto",
            chooses from the first horizon, and the result's `transforms` says what each stream got.
        transform_for: Other transforms for the streams with these names or patterns: {"*_total": "rate"}.
        season: Take out a profile that repeats at this length, such as "1d", learnt from the past alone.
        clip: Limit values to this many robust standard deviations from their segment's median.
        attenuation: A tick of age a weighs attenuation ** a. The default is 1.
        half_life: The age, in ticks or time, at which a tick weighs one half.
        resample: Put streams that have their own clocks into buckets of this duration.
        aggregate: How a bucket's values combine: "mean" (the default), "last" or "sum".
        fill: With `resample`, carry a value forward over at most this many empty buckets.
        min_coverage: The share of a window's ticks that a stream needs. The default is 0.5.
        time_column: The column or columns of times. This and the rest are worked out from the input if left out.
        stream_column: The column or columns that name streams.
        value_column: The column or field to read; "*" reads them all.
        group_column: Cluster each value of this column apart.
        missing: Values that mean a gap, such as -200.
        start: Ignore times before this one.
        until: Ignore times after this one. A date includes its whole day.
        include: Read only the streams with these names or patterns, such as "web-*".
        exclude: Drop the streams with these names or patterns.
        layout: "wide", "long", "transposed" or "files".
        keep_last: Keep the last value of a repeated time, however many there are.
        time_format: "day-first", "month-first", "year-first", "instants", "ticks", "spreadsheet", "years",
            an epoch unit or a strptime format.
        decimal: The decimal mark of numbers in text: "point" or "comma".
        encoding: The encoding of a text file that is not UTF-8.
        table: A workbook's sheet, or the number of one of a text file's tables.
        header_row: The line or row that holds the columns' names, from 1; 0 if none does.
        time_zone: The zone of times that are written without one, such as "Europe/Paris".
    """
    given = locals()
    settings: dict[str, Any] = {"horizon": None, **(options.settings() if options else {})}
    options, reading = (
        Options(**settings | given_fields(given, Options)),
        ReadOptions(**given_fields(given, ReadOptions)),
    )
    outcome, legs = Outcome(options), list[dict[str, pa.Table]]()

    def take(results: list[GroupResult]) -> None:
        outcome.add(results)
        results.sort(key=lambda pair: pair[0] or "")
        legs.append(
            {name: to_table(name, results, archive.clock, group_column is not None) for name in TABLES}
        )

    with _opened(frame, reading) as archive:
        job = process_archive(archive, options, on_results=take)
    notes, checkpoint = archive.notes + outcome.notes(job.feed), job.checkpoint()
    arrow = {name: pa.concat_tables(leg[name] for leg in legs) for name in TABLES}
    contents = Contents.of_tables(arrow, checkpoint, RunRecord.of(outcome, reading, notes))
    arrow[TRANSFORMS_TABLE] = transforms_table(job.feed.choices(), group_column is not None)
    library = default_library() if _are_paths(frame) else library_of(frame)
    tables = {name: converted(rows, library) for name, rows in arrow.items()}
    return Result(**tables, options=options, notes=notes, _checkpoint=checkpoint, _contents=contents)


def index(
    source: Any,
    store: Location,
    *,
    max_horizon: LengthLike | None = None,
    segments: int | None = None,
    resolution: LengthLike | None = None,
    resume: bool = False,
    overwrite: bool = False,
    transform: str | None = None,
    transform_for: Mapping[str, str] | Texts | None = None,
    season: LengthLike | None = None,
    clip: float | None = None,
    attenuation: float | None = None,
    half_life: LengthLike | None = None,
    resample: LengthLike | None = None,
    aggregate: str | None = None,
    fill: int | None = None,
    min_coverage: float | None = None,
    time_column: Texts | None = None,
    stream_column: Texts | None = None,
    value_column: str | None = None,
    group_column: str | None = None,
    missing: Texts | float | Sequence[float] | None = None,
    start: Time | None = None,
    until: Time | None = None,
    include: Texts | None = None,
    exclude: Texts | None = None,
    layout: str | None = None,
    keep_last: bool | None = None,
    time_format: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    table: str | int | None = None,
    header_row: int | None = None,
    time_zone: str | None = None,
) -> Store:
    """Summarise streams into a store, which then answers for any horizon without the raw data.

        store = beam_correl.index(prices, "prices.index", max_horizon=1024, transform="log-return")
        store.query(90).clusters

    The keywords from `transform` on are those of `cluster`. Mistakes raise `InputError`.

    Args:
        source: A pandas, polars or Arrow table, in whose kind the store answers; or the paths of files.
        store: The folder for the index.
        max_horizon: How far back a query may reach: ticks or a duration. It is required, unless resumed.
        segments: The most summaries to keep. The default is two for each doubling of `max_horizon`.
        resolution: If `max_horizon` is a duration, the shortest segment.
        resume: Start the store, or add to it. Then an option that is left out keeps its stored value.
        overwrite: Replace the index that the store holds.
    """
    given = locals()
    reading, folder = ReadOptions(**given_fields(given, ReadOptions)), StoreFolder(store)
    options = options_for(IndexOptions, given, folder, resume)
    with (
        _opened(source, reading, earlier_recipe(folder, resume)) as archive,
        open_run(folder, options.settings(), resume, overwrite) as run,
    ):
        job = process_archive(archive, options, run)
    return Store(store, library_of(source), archive.notes + job.feed.notes())


def _opened(source: Any, reading: ReadOptions, earlier: Recipe | None = None) -> Archive:
    if not _are_paths(source):
        return open_table(source, reading, earlier)
    paths = [source] if isinstance(source, Location) else source
    return open_archive([os.fspath(path) for path in paths], reading, earlier)


def _are_paths(source: Any) -> bool:
    is_list = isinstance(source, list | tuple) and all(isinstance(one, Location) for one in source)
    return is_list or isinstance(source, Location)
