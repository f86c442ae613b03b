"""`cluster` and `index` from Python: the same jobs as the commands."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from beam_correl.core import InputError, LengthLike, Time
from beam_correl.core.options import IndexOptions, Options, SeriesOptions, given_fields
from beam_correl.core.paths import Location
from beam_correl.job import process_archive
from beam_correl.ondemand.query import Store
from beam_correl.ondemand.store import StoreFolder
from beam_correl.read.archive import Archive, open_table
from beam_correl.read.options import ReadOptions
from beam_correl.read.queries import open_input, server_for
from beam_correl.report.contents import RunRecord
from beam_correl.report.files import discard_report, finish_run
from beam_correl.report.outcome import Outcome
from beam_correl.result import Result, open_results
from beam_correl.store.earlier import EarlierWindows
from beam_correl.store.output import OutputFolder
from beam_correl.store.progress import earlier_ticks
from beam_correl.store.run import earlier_recipe, open_run, options_for
from beam_correl.store.tables import (
    TABLES,
    TRANSFORMS_TABLE,
    GroupResult,
    default_library,
    library_of,
    to_table,
    transforms_table,
)

Texts = str | Sequence[str]


def cluster(
    frame: Any,
    options: Options | None = None,
    *,
    horizon: LengthLike | None = None,
    segment: LengthLike | None = None,
    output: Location | None = None,
    resume: bool = False,
    overwrite: bool = False,
    k: int | None = None,
    initial_k: int | None = None,
    min_k: int | None = None,
    max_k: int | None = None,
    absolute: bool | None = None,
    remove_common_mode: bool | None = None,
    max_lag: int | None = None,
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
    query: str | None = None,
    step: LengthLike | None = None,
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

        result = beam_correl.cluster(prices, horizon=252)
        result.latest.groupby("cluster").stream.agg(list)

    A keyword that is left out takes its value from `options`, or else its default. Mistakes raise `InputError`.

    Args:
        frame: A pandas, polars or Arrow table, wide or long; a numpy array with a row per tick; the paths of
            files; or the address of a server, with `query`. The result's tables are of the same kind: for files
            and servers, pandas if it is installed, and otherwise Arrow.
        options: The keywords from `horizon` to `min_coverage` as one object, as the PTransforms take them.
        horizon: A window's length: ticks (252), a duration ("30d") or a timedelta. It is required.
        segment: How often to cluster. The default is the divisor nearest a twelfth of the horizon.
        output: A folder to write the results to as well, as the command does. The result then has all its windows.
        resume: Start that folder, or add to it. Then an option that is left out keeps its stored value.
        overwrite: Replace the results that the folder holds.
        k: A fixed number of clusters. By default it is found.
        initial_k: Where the search for k starts.
        min_k: Find at least this many clusters.
        max_k: Find at most this many clusters.
        absolute: Let mirror images share a cluster.
        remove_common_mode: Search on what is left once the mean of all streams is taken out.
        max_lag: Let streams share a cluster at delays of up to this many ticks, and give each one's `lag`.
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
        query: What to read: PromQL from "prometheus://HOST:PORT", or SQL from "postgresql://..." or "sqlite:///PATH".
        step: The time between a Prometheus query's values. The default is how often its series are scraped.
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
    given = (options.settings() if options else {}) | given_fields(locals(), Options)
    reading = ReadOptions(**given_fields(locals(), ReadOptions))
    library = default_library() if _are_paths(frame) else library_of(frame)
    if output is not None:
        result = _cluster_into(OutputFolder(output), frame, given, reading, resume, overwrite, library)
    elif resume or overwrite:
        raise InputError("`resume` and `overwrite` need an `output`.")
    else:
        given.setdefault("horizon", None)  # so that `Options` says that it is required
        result = _cluster_in_memory(frame, Options(**given), reading, library)
    return result if resume else replace(result, _earlier=EarlierWindows(partial(_opened, frame, reading)))


def _cluster_in_memory(frame: Any, options: Options, reading: ReadOptions, library: str | None) -> Result:
    outcome, legs, is_grouped = (
        Outcome(options),
        list[dict[str, pa.Table]](),
        reading.group_column is not None,
    )

    def take(results: list[GroupResult]) -> None:
        outcome.add(results)
        results.sort(key=lambda pair: pair[0] or "")
        legs.append({name: to_table(name, results, archive.clock, is_grouped) for name in TABLES})

    with _opened(frame, reading, options) as archive:
        job = process_archive(archive, options, on_results=take)
    tables = {name: pa.concat_tables(leg[name] for leg in legs) for name in TABLES}
    tables[TRANSFORMS_TABLE] = transforms_table(job.feed.choices(), is_grouped)
    record = RunRecord.of(outcome, reading, archive.notes + outcome.notes(job.feed))
    return Result.of(tables, job.checkpoint(), record, library)


def _cluster_into(
    folder: OutputFolder,
    frame: Any,
    given: dict[str, Any],
    reading: ReadOptions,
    resume: bool,
    overwrite: bool,
    library: str | None,
) -> Result:
    options, location = options_for(Options, given, folder, resume), folder.root.location
    outcome = Outcome(options)
    with (
        _opened(frame, reading, options, folder if resume else None) as archive,
        open_run(folder, options.settings(), resume, overwrite) as run,
    ):
        run.before_changes = partial(discard_report, location)
        job = process_archive(archive, options, run, outcome.add)
        run.require_published()
        notes = run.notes + archive.notes + outcome.notes(job.feed)
        finish_run(location, RunRecord.of(outcome, reading, notes), with_page=True)
        return open_results(location, library or "pyarrow")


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
    query: str | None = None,
    step: LengthLike | None = None,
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
        _opened(source, reading, options, folder if resume else None) as archive,
        open_run(folder, options.settings(), resume, overwrite) as run,
    ):
        job = process_archive(archive, options, run)
    return Store(store, library_of(source), archive.notes + job.feed.notes())


def _opened(
    source: Any,
    reading: ReadOptions,
    options: SeriesOptions | None = None,
    resumed: OutputFolder | None = None,
) -> Archive:
    earlier = earlier_recipe(resumed, resume=True) if resumed else None
    if not _are_paths(source):
        server_for((), reading)  # refuses a query
        return open_table(source, reading, earlier)
    paths = [os.fspath(path) for path in ([source] if isinstance(source, Location) else source)]
    ticks = earlier_ticks(resumed.checkpoints) if resumed and earlier and reading.query else None
    return open_input(paths, reading, earlier, ticks, options.declared_counters if options else None)


def _are_paths(source: Any) -> bool:
    is_list = isinstance(source, list | tuple) and all(isinstance(one, Location) for one in source)
    return is_list or isinstance(source, Location)
