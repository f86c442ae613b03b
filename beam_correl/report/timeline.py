"""One group's tables, thinned to a budget, as the arrays that the page draws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_correl.core import Clock, Floats, Ints
from beam_correl.core.arrow import filtered, numbers
from beam_correl.model.results import STATUS_NAMES
from beam_correl.report.labels import agreement
from beam_correl.report.sketch import GAP, Sketch

ASSIGNMENT_COLUMNS = ("as_of", "stream", "cluster", "strength", "recent", "status")

# What a page may hold, to be shared among its groups.
_MEMBERSHIPS = 600_000  # streams × windows that can be chosen
_SKETCH_BYTES = 2_200_000
_BANDS = 60_000  # clusters × windows in the charts
_EVENTS = 20_000
_STREAMS = 120_000

_MOST_CHOICES = 400
_MOST_POINTS = 1_000
_LONGEST_NAME = 300
_ABSENT = len(STATUS_NAMES)


@dataclass(frozen=True)
class GroupTables:
    windows: pa.Table
    clusters: pa.Table
    events: pa.Table
    latest: pa.Table


class Timeline:
    """`share` is the part of a page's budget that the group may use.

    Windows are thinned twice: to those in the charts, and among them to those that can be chosen.
    """

    def __init__(self, tables: GroupTables, sketches: Sequence[Sketch], clock: Clock, share: float) -> None:
        self._tables, self._clock, self._share = tables, clock, share
        self._sketches = {sketch.as_of: sketch for sketch in sketches}
        rows = tables.windows.sort_by("as_of")
        self._windows = windows = {name: numbers(rows[name]) for name in rows.column_names if name != "group"}
        self._complete = len(rows)
        self._has_latest = self._add_latest()
        as_of = windows["as_of"]

        is_sketched = np.isin(as_of[:-1], list(self._sketches))
        choices = np.flatnonzero(is_sketched) if is_sketched.any() else np.arange(len(as_of) - 1)
        sketch_bytes = sum(one.curves.size + one.correlations.size for one in sketches)
        excess = (
            max(len(choices) * windows["streams"].max() / _MEMBERSHIPS, sketch_bytes / _SKETCH_BYTES) / share
        )
        self._choices = np.append(
            _thinned(choices, max(excess, len(choices) / _MOST_CHOICES)), len(as_of) - 1
        )
        excess = max(windows["k"].sum() / _BANDS / share, len(as_of) / _MOST_POINTS)
        self._charted = np.union1d(_thinned(np.arange(len(as_of)), excess), self._choices)

    @property
    def closings(self) -> Ints:
        """The `as_of` of the windows whose assignments are needed."""
        return self._windows["as_of"][self._choices[:-1] if self._has_latest else self._choices]

    def content(self, assignments: pa.Table, labels: Mapping[str, str] | None) -> dict[str, Any]:
        """Streams are indices into `names`, and windows indices into `windows`."""
        as_of, columns = self._windows["as_of"], list(ASSIGNMENT_COLUMNS)
        pieces = [filtered(assignments, np.isin(numbers(assignments["as_of"]), self.closings))]
        rows = pa.concat_tables(
            piece.select(columns) for piece in pieces + [self._tables.latest] * self._has_latest
        )
        clusters = self._tables.clusters
        clusters = filtered(clusters, np.isin(numbers(clusters["as_of"]), as_of[self._charted]))
        events, event_count = self._some_events(), len(self._tables.events)

        # A stream in none of the chosen windows is listed all the same if a chart or an event names it.
        needed = _distinct(clusters["medoid"], self._tables.latest["medoid"], events["stream"])
        every = _distinct(rows["stream"], pa.chunked_array([needed])).sort()
        is_kept = np.zeros(len(every), bool)
        is_kept[_thinned(np.arange(len(every)), len(every) / _STREAMS / self._share)] = True
        is_kept[_codes(needed, every)] = True
        texts = every.to_pylist()
        sketches = [self._sketches.get(time) for time in as_of[self._choices].tolist()]
        index = {name: i for i, name in enumerate(texts)}
        is_kept[
            [index[name] for name in {n for one in sketches if one for n in one.streams} if name in index]
        ] = True
        names, places = filtered(every, is_kept), is_kept.cumsum() - 1

        members = self._members(rows, every)
        content = {
            "names": [_shortened(texts[i]) for i in np.flatnonzero(is_kept).tolist()],
            "totals": {"streams": len(every), "windows": self._complete, "events": event_count},
            "isProvisional": len(as_of) > self._complete,
            "windows": self._charted_windows(),
            "choices": np.searchsorted(self._charted, self._choices).astype(np.int32),
            "members": {name: matrix[:, is_kept] for name, matrix in members.items()},
            "clusters": self._clusters(clusters, names),
            "events": self._events(events, names),
            "sketches": [one and self._sketch(one, places, index) for one in sketches],
        }
        if labels is not None:
            kinds = sorted({labels[name] for name in texts if name in labels})
            code_of = {kind: code for code, kind in enumerate(kinds)}
            codes = np.array([code_of[labels[name]] if name in labels else -1 for name in texts], np.int32)
            content["labels"] = {
                "names": list(map(_shortened, kinds)),
                "codes": codes[is_kept],
                "agreement": np.array([agreement(row, codes) for row in members["cluster"]]),
            }
        return content

    def _add_latest(self) -> bool:
        """The provisional window is in no table but `latest`. False if that is missing, or behind."""
        latest, windows = self._tables.latest, self._windows
        if not len(latest):
            return False
        row: dict[str, float] = {
            n: numbers(latest[n][:1])[0] for n in ("window_start", "window_end", "as_of")
        }
        if self._complete and row["as_of"] <= windows["as_of"][-1]:
            return bool(row["as_of"] == windows["as_of"][-1])
        row |= {"streams": len(latest), "k": len(_distinct(latest["medoid"]))}
        for name, values in windows.items():
            windows[name] = np.append(values, row.get(name, np.nan))
        return True

    def _charted_windows(self) -> dict[str, Any]:
        windows = {name: values[self._charted] for name, values in self._windows.items()}
        return {
            "start": [self._clock.format(time) for time in windows["window_start"].tolist()],
            "end": [self._clock.format(time) for time in windows["window_end"].tolist()],
            "position": self._positions(windows["window_end"]),
            "ticks": windows["ticks"].astype(np.float64),
            "effectiveTicks": windows["effective_ticks"],
            "k": windows["k"].astype(np.int32),
            "meanCorrelation": windows["mean_correlation"],
        }

    def _members(self, rows: pa.Table, names: pa.Array) -> dict[str, np.ndarray]:
        """Matrices with a row for each window that can be chosen, and a column for each stream."""
        closings = self._windows["as_of"][self._choices]
        where = np.searchsorted(closings, numbers(rows["as_of"])), _codes(rows["stream"], names)
        statuses = _distinct(rows["status"])
        status_codes = np.array([STATUS_NAMES.index(status) for status in statuses.to_pylist()], np.int8)

        def matrix(values: np.ndarray, absent: int) -> np.ndarray:
            result = np.full((len(closings), len(names)), absent, values.dtype)
            result[where] = values
            return result

        return {
            "cluster": matrix(numbers(rows["cluster"]).astype(np.int32), -1),
            "strength": matrix(_hundredths(numbers(rows["strength"])), GAP),
            "recent": matrix(_hundredths(numbers(rows["recent"])), GAP),
            "status": matrix(status_codes[_codes(rows["status"], statuses)], _ABSENT),
        }

    def _clusters(self, rows: pa.Table, names: pa.Array) -> dict[str, np.ndarray]:
        as_of, latest = self._windows["as_of"], self._tables.latest
        columns = [numbers(rows[name]) for name in ("as_of", "cluster", "size", "cohesion")]
        columns.append(_codes(rows["medoid"], names))
        if len(as_of) > self._complete:
            clusters = numbers(latest["cluster"])
            ids, first, sizes = np.unique(clusters, return_index=True, return_counts=True)
            ids, first, sizes = ids[ids >= 0], first[ids >= 0], sizes[ids >= 0]
            sketch = self._sketches.get(as_of[-1])
            is_known = sketch is not None and np.array_equal(sketch.clusters.size, sizes)
            cohesion = sketch.clusters.cohesion if sketch and is_known else np.full(len(ids), np.nan)
            extra = np.full(len(ids), as_of[-1]), ids, sizes, cohesion, _codes(latest["medoid"], names)[first]
            columns = [np.append(*pair) for pair in zip(columns, extra, strict=True)]
        order = np.lexsort((columns[1], columns[0]))
        closing, ids, sizes, cohesion, medoids = (column[order] for column in columns)
        return {
            "window": np.searchsorted(as_of[self._charted], closing).astype(np.int32),
            "id": ids.astype(np.int32),
            "size": sizes.astype(np.int32),
            "cohesion": cohesion.astype(np.float32),
            "medoid": medoids.astype(np.int32),
        }

    def _some_events(self) -> pa.Table:
        """If there are too many, those of whole clusters come first, and then the newest."""
        events = self._tables.events
        keys = [(name, "ascending") for name in ("as_of", "kind", "cluster", "previous_cluster", "stream")]
        most = int(_EVENTS * self._share)
        if len(events) > most:
            is_of_cluster = numbers(pc.is_null(events["stream"]).cast(pa.int64()))
            is_kept = np.zeros(len(events), bool)
            is_kept[np.lexsort((numbers(events["as_of"]), is_of_cluster))[len(events) - most :]] = True
            events = filtered(events, is_kept)
        return events.sort_by(keys)

    def _events(self, rows: pa.Table, names: pa.Array) -> dict[str, Any]:
        kinds = _distinct(rows["kind"])
        ends, dates = np.unique(numbers(rows["window_end"]), return_inverse=True)
        columns = {
            "window": np.searchsorted(self._windows["as_of"][self._charted], numbers(rows["as_of"])),
            "date": dates,
            "kind": _codes(rows["kind"], kinds),
            "cluster": numbers(rows["cluster"]),
            "previous": numbers(rows["previous_cluster"]),
            "stream": _codes(rows["stream"], names),
        }
        return {name: values.astype(np.int32) for name, values in columns.items()} | {
            "kinds": kinds.to_pylist(),
            "dates": [self._clock.format(time) for time in ends.tolist()],
        }

    def _sketch(self, sketch: Sketch, places: Ints, index: dict[str, int]) -> dict[str, np.ndarray] | None:
        if not all(name in index for name in sketch.streams):  # a run at work has replaced `latest` since
            return None
        return {
            "streams": places[[index[name] for name in sketch.streams]].astype(np.int32),
            "positions": self._positions(sketch.times),
            "curves": sketch.curves,
            "correlations": sketch.correlations,
        }

    def _positions(self, times: Ints) -> Floats:
        """On a chart's axis: tick numbers, or milliseconds."""
        return times / (1 if self._clock is Clock.TICKS else 1e6)


def _thinned(items: Ints, excess: float) -> Ints:
    """Evenly spaced, and `excess` times fewer."""
    return items[:: max(1, int(np.ceil(excess)))]


def _distinct(*columns: pa.ChunkedArray) -> pa.Array:
    return (
        pa.chunked_array([c for column in columns for c in column.chunks], pa.string()).unique().drop_null()
    )


def _codes(column: pa.Array | pa.ChunkedArray, names: pa.Array) -> Ints:
    return numbers(pc.index_in(column, names))


def _hundredths(values: Floats) -> Ints:
    return np.nan_to_num(np.rint(100 * values), nan=GAP).astype(np.int8)


def _shortened(name: str) -> str:
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[-half:]}"
