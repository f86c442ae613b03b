"""Window results as Arrow tables."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from beam_correl.core.block import Names
from beam_correl.core.time import Clock
from beam_correl.model.results import STATUS_NAMES, WindowResult
from beam_correl.ticks.sequencer import Rejected

FORMAT_VERSION = 1
HISTORY = ("assignments", "clusters", "windows", "events")
TABLES = (*HISTORY, "latest")  # those that are made from window results
REJECTED = "rejected"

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
    },
    "latest": _ASSIGNMENTS,
    REJECTED: {"record": "string", "reason": "string"},
}

GroupResult = tuple[str | None, WindowResult]
Columns = dict[str, pa.Array | np.ndarray]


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
    return pa.schema(types, metadata={"beam_correl.format": str(FORMAT_VERSION)})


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
        columns["group"] = _strings(groups).take(
            _numbers(np.repeat(np.arange(len(groups)), rows), pa.int64())
        )
    arrays = [columns[f.name] for f in target]
    arrays = [
        _numbers(a, f.type) if isinstance(a, np.ndarray) else a for a, f in zip(arrays, target, strict=True)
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
    columns = [_strings([getattr(record, name) for record in records]) for name in target.names]
    return pa.Table.from_arrays(columns, schema=target)


def _assignments(windows: list[WindowResult]) -> tuple[list[int], Columns]:
    each = [window.assignments for window in windows]
    columns: Columns = {
        name: np.concatenate([getattr(one, name) for one in each])
        for name in ("cluster", "correlation", "strength", "recent")
    }
    columns["cluster"] = _ids(columns["cluster"])
    every = np.arange(max(len(one.streams) for one in each))
    columns["stream"] = _named(windows, [every[: len(one.streams)] for one in each])
    columns["medoid"] = _named(windows, [one.medoid for one in each])
    columns["status"] = _names(STATUS_NAMES).take(_ids(np.concatenate([one.status for one in each])))
    return [len(one.streams) for one in each], columns


def _clusters(windows: list[WindowResult]) -> tuple[list[int], Columns]:
    each = [window.clusters for window in windows]
    return [len(one.id) for one in each], {
        "cluster": np.concatenate([one.id for one in each]),
        "size": np.concatenate([one.size for one in each]),
        "medoid": _named(windows, [one.medoid for one in each]),
        "cohesion": np.concatenate([one.cohesion for one in each]),
    }


def _windows(windows: list[WindowResult]) -> tuple[list[int], Columns]:
    return [1] * len(windows), {
        "ticks": np.array([window.ticks for window in windows]),
        "effective_ticks": np.array([window.effective_ticks for window in windows]),
        "streams": np.array([len(window.assignments.streams) for window in windows]),
        "k": np.array([len(window.clusters.id) for window in windows]),
        "mean_correlation": np.array([window.mean_correlation for window in windows]),
    }


def _events(windows: list[WindowResult]) -> tuple[list[int], Columns]:
    events = [event for window in windows for event in window.events]
    return [len(window.events) for window in windows], {
        "kind": _strings([event.kind for event in events]),
        "cluster": _ids(np.array([-1 if e.cluster is None else e.cluster for e in events])),
        "previous_cluster": _ids(
            np.array([-1 if e.previous_cluster is None else e.previous_cluster for e in events])
        ),
        "stream": _strings([event.stream for event in events]),
    }


_BUILDERS: dict[str, Callable[[list[WindowResult]], tuple[list[int], Columns]]] = {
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
    return pa.concat_arrays([_names(names) for names in lists]).take(_ids(np.concatenate(shifted)))


# Arrays are built from buffers because pa.array() imports pandas, which takes longer than a small job.


def _numbers(values: np.ndarray, kind: pa.DataType, is_valid: np.ndarray | None = None) -> pa.Array:
    if pa.types.is_floating(kind):
        values = np.ascontiguousarray(values, np.float64)
        is_valid = ~np.isnan(values)
    else:
        values = np.ascontiguousarray(values, np.int64)
    return pa.Array.from_buffers(kind, len(values), [_bitmap(is_valid), pa.py_buffer(values)])


def _ids(values: np.ndarray) -> pa.Array:
    return _numbers(values, pa.int64(), values >= 0)


def _strings(texts: Sequence[str | None]) -> pa.Array:
    encoded = [(text or "").encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    is_valid = np.array([text is not None for text in texts], bool)
    buffers = [_bitmap(is_valid), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)


_names = lru_cache(maxsize=8)(_strings)


def _bitmap(is_valid: np.ndarray | None) -> pa.Buffer | None:
    return (
        None if is_valid is None or is_valid.all() else pa.py_buffer(np.packbits(is_valid, bitorder="little"))
    )
