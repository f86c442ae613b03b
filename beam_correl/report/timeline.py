"""One group's tables, thinned to a budget, as the arrays that the page draws."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_correl.core import Clock, Flags, Floats, Group, Ints
from beam_correl.core.arrow import filtered, from_texts, numbers
from beam_correl.core.series import short_names
from beam_correl.model.results import ALERT_NAMES, STATUS_NAMES
from beam_correl.report.contents import Contents
from beam_correl.report.events import Events, codes_of, distinct
from beam_correl.report.labels import agreement
from beam_correl.report.sketch import GAP, Sketch, hundredths
from beam_correl.report.values import Values

_FIGURES = ("strength", "recent", "correlation")
ASSIGNMENT_COLUMNS = ("as_of", "stream", "cluster", *_FIGURES, "status", "alert", "lag")

# What a page may hold, to be shared among its groups.
_MEMBERSHIPS = 600_000  # streams × windows that can be chosen
_SKETCH_BYTES = 2_400_000  # less most of what strips take
_BANDS = 60_000  # clusters × windows in the charts
_STREAMS = 120_000

_MOST_CHOICES = 400
_ABSENT_PER_PRESENT = 5
_FEWEST_OF_EVENTS, _MOST_OF_EVENTS = 8, 1_000  # windows
_MOST_POINTS = 1_000
_ABSENT = len(STATUS_NAMES)


@dataclass(frozen=True)
class GroupTables:
    windows: pa.Table
    clusters: pa.Table
    events: pa.Table
    latest: pa.Table
    transforms: pa.Table


class Timeline:
    """`share` is the part of a page's budget that the group may use.

    Windows are thinned twice: to those in the charts, and among them to those that can be chosen.
    """

    def __init__(self, tables: GroupTables, source: Contents, group: Group, share: float) -> None:
        self._tables, self._clock, self._share = tables, source.clock, share
        self._sketches = {sketch.as_of: sketch for sketch in source.sketches(group)}
        rows = tables.windows.sort_by("as_of")
        self._windows = windows = {name: numbers(rows[name]) for name in rows.column_names if name != "group"}
        self._complete = len(rows)
        self._has_latest = self._add_latest()
        self._events = Events(tables.events, rows, share)
        newest = max(0, self._complete - 1)
        self._values = Values(source, group, windows["streams"][newest], windows["ticks"][newest], share)
        self._choices = self._choose()
        count = len(windows["as_of"])
        excess = max(windows["k"].sum() / _BANDS / share, count / _MOST_POINTS)
        self._charted = np.union1d(_thinned(np.arange(count), excess), self._choices)

    def _choose(self) -> Ints:
        """Evenly spaced windows, those with the strongest events, and the latest. Drops sketches that do not fit."""
        as_of, sketches = self._windows["as_of"], self._sketches
        # Where names come and go, a window also has a cell for each that it lacks, though those pack well.
        width = max(1, self._windows["streams"].max(), len(self._tables.transforms) // _ABSENT_PER_PRESENT)
        room = _MEMBERSHIPS * self._share / width
        most = int(np.clip(2 * room / 3, _FEWEST_OF_EVENTS, _MOST_OF_EVENTS))
        of_events = self._events.strongest_windows()[:most]
        room = min(_MOST_CHOICES, max(room - len(of_events), room / 3))
        is_sketched = np.isin(as_of[:-1], list(sketches))
        even = np.flatnonzero(is_sketched) if is_sketched.any() else np.arange(len(as_of) - 1)
        sketch_bytes = sum(one.curves.size + one.correlations.size for one in sketches.values())
        heaviness = sketch_bytes / (_SKETCH_BYTES * self._share - 0.8 * self._values.size)
        chosen = np.append(_thinned(even, max(len(even) / room, heaviness)), len(as_of) - 1)
        if heaviness > 1:
            drawn = {*as_of[chosen].tolist(), *of_events[: int(_FEWEST_OF_EVENTS * self._share) + 1].tolist()}
            self._sketches = {time: sketch for time, sketch in sketches.items() if time in drawn}
        covered = np.flatnonzero(
            self._values.cover(self._windows["window_start"], self._windows["window_end"])
        )
        if len(with_covered := np.union1d(chosen, covered)) <= room:
            chosen = with_covered
        return np.union1d(chosen, as_of.searchsorted(of_events))

    @property
    def closings(self) -> Ints:
        """The `as_of` of the windows whose assignments are needed."""
        return np.union1d(self._chosen_closings(), self._events.closings())

    def _chosen_closings(self) -> Ints:
        return self._windows["as_of"][self._choices[:-1] if self._has_latest else self._choices]

    def content(self, assignments: pa.Table, labels: Mapping[str, str]) -> dict[str, Any]:
        """Streams are indices into `names`, and windows indices into `windows`."""
        as_of, columns, latest = self._windows["as_of"], list(ASSIGNMENT_COLUMNS), self._tables.latest
        pieces = [filtered(assignments, np.isin(numbers(assignments["as_of"]), self._chosen_closings()))]
        rows = pa.concat_tables(piece.select(columns) for piece in pieces + [latest] * self._has_latest)
        clusters = self._tables.clusters
        clusters = filtered(clusters, np.isin(numbers(clusters["as_of"]), as_of[self._charted]))

        # A stream in none of the chosen windows is listed all the same if a chart or an event names it.
        alerted = latest.filter(pc.is_valid(latest["alert"]))["stream"]
        needed = distinct(clusters["medoid"], latest["medoid"], alerted, *self._events.streams())
        every = distinct(rows["stream"], pa.chunked_array([needed])).sort()
        is_kept = np.zeros(len(every), bool)
        is_kept[_thinned(np.arange(len(every)), len(every) / _STREAMS / self._share)] = True
        is_kept[codes_of(needed, every)] = True
        sketches = [self._sketches.get(time) for time in as_of[self._choices].tolist()]
        sketched = codes_of(
            from_texts(list({name for one in sketches if one for name in one.streams})), every
        )
        is_kept[sketched[sketched >= 0]] = True
        names = filtered(every, is_kept)
        index = {name: i for i, name in enumerate(names.to_pylist())}

        members = self._members(rows, every)
        return {
            "names": list(index),
            "shortNames": list(short_names(index).values()) or None,
            "totals": {"streams": len(every), "windows": self._complete},
            "isProvisional": len(as_of) > self._complete,
            "hasAlerts": latest["surprise"].null_count < len(latest) or len(alerted) > 0,  # format 1 has none
            "windows": self._charted_windows(),
            "choices": np.searchsorted(self._charted, self._choices).astype(np.int32),
            "members": {name: matrix[:, is_kept] for name, matrix in members.items()},
            "clusters": self._clusters(clusters, names),
            **self._events.content(assignments, names, index, as_of[self._charted]),
            "sketches": [one and self._sketch(one, index) for one in sketches],
            "values": self._chosen_values(index),
            "transforms": self._transforms(names),
            "labels": _labels(labels, every.to_pylist(), is_kept, members["cluster"]) if labels else None,
        }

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
        row |= {"streams": len(latest), "k": len(distinct(latest["medoid"]))}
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
        where = np.searchsorted(closings, numbers(rows["as_of"])), codes_of(rows["stream"], names)

        def matrix(values: np.ndarray, absent: int) -> np.ndarray:
            result = np.full((len(closings), len(names)), absent, values.dtype)
            result[where] = values
            return result

        members = {
            "cluster": matrix(numbers(rows["cluster"]).astype(np.int32), -1),
            "status": matrix(codes_of(rows["status"], from_texts(STATUS_NAMES)).astype(np.int8), _ABSENT),
            "alert": matrix(codes_of(rows["alert"], from_texts(ALERT_NAMES)).clip(0).astype(np.int8), 0),
            **{name: matrix(hundredths(numbers(rows[name])), GAP) for name in _FIGURES},
        }
        if rows["lag"].null_count < len(rows):
            members["lag"] = matrix(
                np.nan_to_num(numbers(rows["lag"].cast(pa.float64()))).astype(np.int16), 0
            )
        return members

    def _clusters(self, rows: pa.Table, names: pa.Array) -> dict[str, np.ndarray]:
        as_of, latest = self._windows["as_of"], self._tables.latest
        columns = [numbers(rows[name]) for name in ("as_of", "cluster", "size", "cohesion")]
        columns.append(codes_of(rows["medoid"], names))
        if len(as_of) > self._complete:
            clusters = numbers(latest["cluster"])
            ids, first, sizes = np.unique(clusters, return_index=True, return_counts=True)
            ids, first, sizes = ids[ids >= 0], first[ids >= 0], sizes[ids >= 0]
            sketch = self._sketches.get(as_of[-1])
            is_known = sketch is not None and np.array_equal(sketch.clusters.size, sizes)
            cohesion = sketch.clusters.cohesion if sketch and is_known else np.full(len(ids), np.nan)
            extra = (
                np.full(len(ids), as_of[-1]),
                ids,
                sizes,
                cohesion,
                codes_of(latest["medoid"], names)[first],
            )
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

    def _sketch(self, sketch: Sketch, index: dict[str, int]) -> dict[str, Any] | None:
        streams = np.array([index.get(name, -1) for name in sketch.streams], np.int32)
        if (streams < 0).any():  # a run at work has replaced `latest` since
            return None
        return {
            "streams": streams,
            "positions": self._positions(sketch.times),
            "curves": sketch.curves,
            "correlations": sketch.correlations,
            "isPairwise": sketch.is_pairwise,
        }

    def _chosen_values(self, index: dict[str, int]) -> dict[str, Any] | None:
        starts, ends = (self._windows[name][self._choices] for name in ("window_start", "window_end"))
        if not self._values.cover(starts, ends).any():
            return None
        return self._values.content(starts, ends, index) | {"positions": self._positions(self._values.times)}

    def _transforms(self, names: pa.Array) -> dict[str, Any]:
        rows = self._tables.transforms
        kinds = distinct(rows["transform"]).sort()
        codes = np.append(codes_of(rows["transform"], kinds), -1)[codes_of(names, distinct(rows["stream"]))]
        return {"names": kinds.to_pylist(), "codes": codes.astype(np.int8)}

    def _positions(self, times: Ints) -> Floats:
        """On a chart's axis: tick numbers, or milliseconds."""
        return times / (1 if self._clock is Clock.TICKS else 1e6)


def _thinned(items: Ints, excess: float) -> Ints:
    """Evenly spaced, and `excess` times fewer."""
    return items[:: max(1, int(np.ceil(excess)))]


def _labels(
    labels: Mapping[str, str], names: list[str], is_kept: Flags, clusters: Ints
) -> dict[str, Any] | None:
    kinds = sorted({labels[name] for name in names if name in labels})
    code_of = {kind: code for code, kind in enumerate(kinds)}
    codes = np.array([code_of[labels[name]] if name in labels else -1 for name in names], np.int32)
    agreements = np.array([agreement(row, codes) for row in clusters])
    return {"names": kinds, "codes": codes[is_kept], "agreement": agreements} if kinds else None
