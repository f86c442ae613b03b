"""Window results as Arrow tables, and those in the kind of table that the caller uses."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import pyarrow as pa

from beam_correl.core import Clock, Floats, Group, InputError, Names
from beam_correl.core.arrow import from_ids, from_numpy, from_texts
from beam_correl.model.results import ALERT_NAMES, STATUS_NAMES, Assignments, WindowResult
from beam_correl.ticks.choices import Choices
from beam_correl.ticks.sequencer import Rejected

FORMAT_VERSION = 2
HISTORY = ("assignments", "clusters", "windows", "events")
TABLES = (*HISTORY, "latest")  # those that are made from window results
REJECTED = "rejected"
TRANSFORMS_TABLE = "transforms"
LIBRARIES = ("pandas", "polars", "pyarrow")  # of tables in memory

_TIME = "time"
_ASSIGNMENTS = {
    "window_start": _TIME,
    "window_end": _TIME,
    "stream": "string",
    "cluster": "int64",
    "medoid": "string",
    "correlation": "float64",
    "strength": "float64",
    "status": "string",
    "recent": "float64",
    "as_of": _TIME,
    "surprise": "float64",
    "alert": "string",
    "lag": "int64",
}
COLUMNS = {
    "assignments": _ASSIGNMENTS,
    "clusters": {
        "window_end": _TIME,
        "cluster": "int64",
        "size": "int64",
        "medoid": "string",
        "cohesion": "float64",
        "as_of": _TIME,
    },
    "windows": {
        "window_start": _TIME,
        "window_end": _TIME,
        "ticks": "int64",
        "effective_ticks": "float64",
        "streams": "int64",
        "k": "int64",
        "mean_correlation": "float64",
        "as_of": _TIME,
    },
    "events": {
        "window_end": _TIME,
        "kind": "string",
        "cluster": "int64",
        "previous_cluster": "int64",
        "stream": "string",
        "as_of": _TIME,
        "score": "float64",
        "onset": _TIME,
    },
    "latest": _ASSIGNMENTS,
    REJECTED: {"record": "string", "reason": "string"},
    TRANSFORMS_TABLE: {"stream": "string", "transform": "string"},
}

GroupResult = tuple[Group, WindowResult]
_Columns = dict[str, pa.Array | np.ndarray]


def time_type(clock: Clock) -> pa.DataType:
    return pa.int64() if clock is Clock.TICKS else pa.timestamp("ns", "UTC" if clock is Clock.UTC else None)


def clock_of(table: pa.Schema) -> Clock:
    return next(clock for clock in Clock if time_type(clock) == table.field("as_of").type)


@lru_cache
def schema(table: str, clock: Clock, grouped: bool) -> pa.Schema:
    columns = ({"group": "string"} if grouped else {}) | COLUMNS[table]
    types = {
        name: time_type(clock) if kind == _TIME else pa.type_for_alias(kind) for name, kind in columns.items()
    }
    return pa.schema(types, metadata=file_metadata(types))


def file_metadata(columns: Iterable[str]) -> dict[str, str]:
    """The format's version, and a hint without which pandas makes ids floats wherever one of them is null."""
    ids = [
        {"name": name, "field_name": name, "pandas_type": "int64", "numpy_type": "Int64", "metadata": None}
        for name in columns
        if name in ("cluster", "previous_cluster", "lag")
    ]
    for_pandas = {"index_columns": [], "column_indexes": [], "columns": ids}
    return {"beam_correl.format": str(FORMAT_VERSION), "pandas": json.dumps(for_pandas)}


def widened(rows: pa.Table, target: pa.Schema) -> pa.Table:
    """Rows from a file of any format, with nulls in the columns that it did not have yet."""
    columns = [rows[f.name] if f.name in rows.column_names else pa.nulls(len(rows), f.type) for f in target]
    return pa.Table.from_arrays(columns, schema=target)


def to_table(table: str, results: Sequence[GroupResult], clock: Clock, grouped: bool) -> pa.Table:
    """The rows that `results` give to one table."""
    target = schema(table, clock, grouped)
    windows = [result for _, result in results if result.is_latest == (table == "latest")]
    if not windows:
        return pa.Table.from_batches([], target)
    rows, columns = _BUILDERS[table](windows)
    for name, attribute in ("window_start", "start"), ("window_end", "end"), ("as_of", "as_of"):
        if name in target.names:
            columns[name] = np.repeat(np.array([getattr(window, attribute) for window in windows]), rows)
    if grouped:
        groups = [group for group, result in results if result.is_latest == (table == "latest")]
        columns["group"] = from_texts(groups).take(
            from_numpy(np.repeat(np.arange(len(groups)), rows), pa.int64())
        )
    arrays = [columns[f.name] for f in target]
    arrays = [
        from_numpy(a, f.type) if isinstance(a, np.ndarray) else a for a, f in zip(arrays, target, strict=True)
    ]
    return pa.Table.from_arrays(arrays, schema=target)


def row_count(table: str, result: WindowResult) -> int:
    match table:
        case "windows":
            return 1
        case "clusters":
            return len(result.clusters.id)
        case "events":
            return len(result.events)
    return len(result.assignments.streams)


def rejected_table(records: Sequence[Rejected], grouped: bool) -> pa.Table:
    target = schema(REJECTED, Clock.TICKS, grouped)
    columns = [from_texts([getattr(record, name) for record in records]) for name in target.names]
    return pa.Table.from_arrays(columns, schema=target)


def transforms_table(groups: Mapping[Group, Choices], grouped: bool) -> pa.Table:
    target = schema(TRANSFORMS_TABLE, Clock.TICKS, grouped)
    rows = [(group, *pair) for group in sorted(groups, key=str) for pair in groups[group].by_stream().items()]
    columns = [from_texts([row[at] for row in rows]) for at in range(-len(target), 0)]
    return pa.Table.from_arrays(columns, schema=target)


def _assignments(windows: list[WindowResult]) -> tuple[list[int], _Columns]:
    each = [window.assignments for window in windows]
    columns: _Columns = {
        name: np.concatenate([getattr(one, name) for one in each])
        for name in ("cluster", "correlation", "strength", "recent")
    }
    columns["cluster"] = from_ids(columns["cluster"])
    every = np.arange(max(len(one.streams) for one in each))
    columns["stream"] = _named(windows, [every[: len(one.streams)] for one in each])
    columns["medoid"] = _named(windows, [one.medoid for one in each])
    columns["status"] = _names(STATUS_NAMES).take(from_ids(np.concatenate([one.status for one in each])))
    columns["surprise"] = np.concatenate(
        [np.full(len(one.streams), np.nan) if one.surprise is None else one.surprise for one in each]
    )
    alerts = np.concatenate([np.zeros_like(one.status) if one.alert is None else one.alert for one in each])
    columns["alert"] = _names(ALERT_NAMES[1:]).take(from_ids(alerts - 1))  # no alert is null
    columns["lag"] = _lags(each)
    return [len(one.streams) for one in each], columns


def _lags(each: list[Assignments]) -> pa.Array:
    if all(one.lag is None for one in each):
        return pa.nulls(sum(len(one.streams) for one in each), pa.int64())
    lags = np.concatenate([np.zeros_like(one.cluster) if one.lag is None else one.lag for one in each])
    is_known = np.concatenate([(one.cluster >= 0) & (one.lag is not None) for one in each])
    return from_numpy(lags, pa.int64(), is_known)


def _clusters(windows: list[WindowResult]) -> tuple[list[int], _Columns]:
    each = [window.clusters for window in windows]
    return [len(one.id) for one in each], {
        "cluster": np.concatenate([one.id for one in each]),
        "size": np.concatenate([one.size for one in each]),
        "medoid": _named(windows, [one.medoid for one in each]),
        "cohesion": np.concatenate([one.cohesion for one in each]),
    }


def _windows(windows: list[WindowResult]) -> tuple[list[int], _Columns]:
    return [1] * len(windows), {
        "ticks": np.array([window.ticks for window in windows]),
        "effective_ticks": np.array([window.effective_ticks for window in windows]),
        "streams": np.array([len(window.assignments.streams) for window in windows]),
        "k": np.array([len(window.clusters.id) for window in windows]),
        "mean_correlation": np.array([window.mean_correlation for window in windows]),
    }


def _events(windows: list[WindowResult]) -> tuple[list[int], _Columns]:
    events = [event for window in windows for event in window.events]
    return [len(window.events) for window in windows], {
        "kind": from_texts([event.kind for event in events]),
        "cluster": from_ids(np.array([-1 if e.cluster is None else e.cluster for e in events])),
        "previous_cluster": from_ids(
            np.array([-1 if e.previous_cluster is None else e.previous_cluster for e in events])
        ),
        "stream": from_texts([event.stream for event in events]),
        "score": np.array([np.nan if event.score is None else event.score for event in events]),
        "onset": from_numpy(
            np.array([event.onset or 0 for event in events], np.int64),
            time_type(windows[0].clock),
            np.array([event.onset is not None for event in events], bool),
        ),
    }


_BUILDERS: dict[str, Callable[[list[WindowResult]], tuple[list[int], _Columns]]] = {
    "assignments": _assignments,
    "clusters": _clusters,
    "windows": _windows,
    "events": _events,
    "latest": _assignments,
}


def _named(windows: list[WindowResult], indices: list[np.ndarray]) -> pa.Array:
    """Look each window's indices up among its streams; -1 is null."""
    lists: list[Names] = []
    offset, shifted = 0, []
    for window, index in zip(windows, indices, strict=True):
        if not lists or lists[-1] != window.assignments.streams:
            offset += len(lists[-1]) if lists else 0
            lists.append(window.assignments.streams)
        shifted.append(np.where(index < 0, -1, index + offset) if offset else index)
    return pa.concat_arrays([_names(names) for names in lists]).take(from_ids(np.concatenate(shifted)))


_names = lru_cache(maxsize=8)(from_texts)


def library_of(table: Any) -> str | None:
    library = "pandas" if hasattr(table, "iloc") else type(table).__module__.partition(".")[0]
    return library if library in LIBRARIES else None


def default_library() -> str:
    return "pandas" if find_spec("pandas") else "pyarrow"


def library_named(name: str | None) -> str:
    if name not in (None, *LIBRARIES):
        raise InputError(f"`tables` {name!r} is not one of: {', '.join(LIBRARIES)}.")
    return name or default_library()


def labelled_matrix(names: Names, matrix: Floats, library: str | None) -> Any:
    """A pandas frame has the names as its index. Others have them in a first column."""
    if library == "pandas":
        return import_module("pandas").DataFrame(matrix, list(names), list(names))
    return converted(pa.table([pa.array(names, pa.string()), *matrix], ["", *names]), library)


def converted(table: pa.Table, library: str | None) -> Any:
    if library == "polars":
        return import_module("polars").from_arrow(table)
    is_large = table.num_rows > 100_000  # threads cost a small table more than they save
    return table.to_pandas(use_threads=is_large) if library == "pandas" else table
