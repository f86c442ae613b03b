"""Small pictures of windows, for the report: some streams' curves, and their correlations."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from beam_correl.core import Floats, Ints, Names, Options, Snapshot, realign, tick_starts
from beam_correl.model.ccr.forms import Ccr, FactorCcr
from beam_correl.model.ccr.outline import POINTS_PER_HORIZON
from beam_correl.model.ccr.profile import Which
from beam_correl.model.ccr.window import Window
from beam_correl.model.correl import CorrelModel, SegmentCcr
from beam_correl.model.results import Clusters, WindowResult
from beam_correl.report import strips
from beam_correl.report.strips import Strip

GAP = -128
STEPS_PER_SIGMA = 25
PART, NOTABLE_PART = "sketches-", "notable-"  # how sketches are named among a snapshot's parts
MOST_STREAMS = 120

_NOTABLE_BYTES = 400_000
_FEWEST_NOTABLE, _MOST_NOTABLE = 12, 100
_MOST_DENSE, _MOST_DENSE_LATEST = (
    250,
    700,
)  # streams: a dense window has a matrix at hand, but gives no strips
_FEWEST_PER_CLUSTER = 3
_ALBUM_BYTES = 1_600_000
_FEWEST_SKETCHES, _MOST_SKETCHES = 8, 400
_SKETCHES_PER_PART = 32


@dataclass(frozen=True, eq=False)
class Sketch:
    """A bounded picture of a window."""

    as_of: int
    streams: Names
    times: Ints  # of the curves' points
    curves: Ints  # int8, a row per stream
    correlations: Ints  # int8 hundredths: the matrix below its diagonal, row by row
    clusters: Clusters
    cost: int  # in bytes, or their worth in work
    is_pairwise: bool = False  # format 1 counted a gap as the stream's mean
    score: float = 0.0  # of the window's strongest event
    newest: Strip | None = None  # of a provisional window: the segment that no checkpoint holds


@dataclass(frozen=True, eq=False)
class SketchedResult(WindowResult):
    """The latest window brings its sketch along. Those of earlier ones are in the model's album."""

    sketch: Sketch = field(kw_only=True)


@dataclass(frozen=True, eq=False)
class Album:
    """Sketches of every `stride`-th window. When they outgrow their room, every second one goes."""

    stride: int = 1
    sketches: tuple[Sketch, ...] = ()

    @classmethod
    def starting(cls, segments_per_horizon: int) -> "Album":
        """Windows that differ by less than an eighth look alike."""
        return cls(max(1, segments_per_horizon // 8))

    def wants(self, window_number: int) -> bool:
        return window_number % self.stride == 0

    def added(self, sketch: Sketch) -> "Album":
        sketches = (*self.sketches, sketch)
        is_heavy = len(sketches) > _FEWEST_SKETCHES and sum(one.cost for one in sketches) > _ALBUM_BYTES
        if is_heavy or len(sketches) > _MOST_SKETCHES:
            return Album(2 * self.stride, sketches[::2])
        return Album(self.stride, sketches)

    def parts(self) -> dict[str, "Album"]:
        """In pieces whose names fix their content, so that a checkpoint writes only the newest."""
        starts = range(0, len(self.sketches), _SKETCHES_PER_PART)
        pieces = ((start, self.sketches[start : start + _SKETCHES_PER_PART]) for start in starts)
        return {
            f"{PART}{self.stride}-{start + len(some):04}": Album(self.stride, some) for start, some in pieces
        }

    def restored(self, parts: Mapping[str, Any]) -> "Album":
        """From a snapshot's parts, which may include others."""
        pieces = [parts[name] for name in sorted(parts) if name.startswith(PART)]
        sketches = tuple(sketch for piece in pieces for sketch in piece.sketches)
        return Album(pieces[0].stride if pieces else self.stride, sketches)


@dataclass(frozen=True, eq=False)
class Notable:
    """Sketches of the windows with the strongest events, strongest first, whatever the album keeps."""

    sketches: tuple[Sketch, ...] = ()

    @property
    def room(self) -> int:
        cost = max(1, self.sketches[0].cost) if self.sketches else 1
        return min(_MOST_NOTABLE, max(_FEWEST_NOTABLE, _NOTABLE_BYTES // cost))

    def wants(self, score: float) -> bool:
        return score > (self.sketches[-1].score if len(self.sketches) >= self.room else 0)

    def added(self, *sketches: Sketch) -> "Notable":
        ranked = Notable(tuple(sorted([*self.sketches, *sketches], key=lambda one: (-one.score, one.as_of))))
        return Notable(ranked.sketches[: ranked.room])

    def parts(self) -> dict[str, Sketch]:
        return {f"{NOTABLE_PART}{sketch.as_of}": sketch for sketch in self.sketches}

    @classmethod
    def restored(cls, parts: Mapping[str, Any]) -> "Notable":
        return cls().added(*(part for name, part in parts.items() if name.startswith(NOTABLE_PART)))


class SketchingModel(CorrelModel):
    """CORREL-cluster, which also sketches some of its windows while their values are at hand."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._album = Album.starting(options.segments_per_horizon)
        self._notable = Notable()
        self._trail: dict[int, FactorCcr | Strip] = {}  # segments that have left the ring

    def step(self, item: SegmentCcr) -> list[WindowResult]:
        number, before = self.windows, dict(self.ring.segments) if self._needs_strips() else {}
        results = super().step(item)
        if item.place.is_provisional:
            return [self._sketched(result, item) for result in results]
        self._trail = strips.trail(self._trail, before, self.ring.segments)
        for result in results:
            self._forget_since(result.as_of)
            is_due, is_notable = self._album.wants(number), self._notable.wants(_score(result))
            if is_due or is_notable:
                sketch = self._sketch(result, item)
                self._album = self._album.added(sketch) if is_due else self._album
                self._notable = self._notable.added(sketch) if is_notable else self._notable
        return results

    def _forget_since(self, as_of: int) -> None:
        """After a revision of the data, the last windows are made again."""
        if any(one.as_of >= as_of for one in (*self._album.sketches[-1:], *self._notable.sketches)):
            self._album = Album(
                self._album.stride, tuple(one for one in self._album.sketches if one.as_of < as_of)
            )
            self._notable = Notable(tuple(one for one in self._notable.sketches if one.as_of < as_of))

    def preview(self, item: SegmentCcr) -> list[WindowResult]:
        results = super().preview(item)  # it takes a step of its own if the item has ticks
        return results if item.ccr else [self._sketched(result, item) for result in results]

    def snapshot(self) -> Snapshot:
        snapshot = super().snapshot()
        # Only now, as most segments have left the trail again before it is saved.
        self._trail = {number: Strip.of(segment) for number, segment in self._trail.items()}
        trail = {f"{strips.PART}{number}": strip for number, strip in self._trail.items()}
        return replace(snapshot, parts=snapshot.parts | self._album.parts() | self._notable.parts() | trail)

    def restore(self, snapshot: Snapshot) -> None:
        super().restore(snapshot)
        self._album, self._notable = self._album.restored(snapshot.parts), Notable.restored(snapshot.parts)
        self._trail = dict(strips.restored(snapshot.parts))

    def _needs_strips(self) -> bool:
        newest = next(reversed(self.ring.segments.values()), None)
        return newest is not None and len(newest.streams) > MOST_STREAMS

    def _sketched(self, result: WindowResult, item: SegmentCcr) -> SketchedResult:
        sketch = self._sketch(result, item)
        if item.ccr and self._needs_strips() and (rows := strips.in_rows(list(self.ring.segments.values()))):
            sketch = replace(sketch, newest=Strip.of(rows[-1]))
        return SketchedResult(**vars(result), sketch=sketch)

    def _sketch(self, result: WindowResult, item: SegmentCcr) -> Sketch:
        ccrs, most = list(self.ring.segments.values()), MOST_STREAMS
        if not all(isinstance(ccr, FactorCcr) for ccr in ccrs):
            most = _MOST_DENSE_LATEST if item.place.is_provisional else _MOST_DENSE
        return sketch_window(self.window, ccrs, result, most, item.place.has_changes)


def _score(result: WindowResult) -> float:
    return max((event.score or 0 for event in result.events if event.kind != "recovered"), default=0)


def sketch_window(
    window: Window, ccrs: Sequence[Ccr], result: WindowResult, most: int, accumulate: bool
) -> Sketch:
    """`ccrs` are the window's segments. With `accumulate`, a curve is the running total of its changes."""
    chosen = _choose(result, most)
    rows: Which = slice(None)
    names = window.streams
    if len(chosen) < len(names):
        rows, names = chosen, tuple(names[i] for i in chosen.tolist())
    pieces = [
        _outline(ccr, rows) if len(ccr.streams) == len(window.streams) else _outline_by_name(ccr, names)
        for ccr in ccrs
    ]
    times, ticks, counts, sums = (np.concatenate(part, axis=-1) for part in zip(*pieces, strict=True))
    starts = tick_starts((ticks.cumsum() - ticks) * POINTS_PER_HORIZON // ticks.sum())
    curves = _curves(_per_point(counts, starts), _per_point(sums, starts), accumulate=accumulate)
    # The profile counts a gap as the mean, so only without gaps are its correlations the true ones.
    has_gaps = bool((window.profile.count[chosen] < window.ticks).any())
    matrix = window.matrices(chosen)[0] if has_gaps else window.profile.among(chosen)
    correlations = hundredths(matrix[np.tri(len(chosen), k=-1, dtype=bool)])
    # Reading many values to draw it, or listing many streams beside it, counts against a sketch too.
    cost = max(curves.size + correlations.size, (2 + 2 * has_gaps) * sums.size // 5, 3 * len(window.streams))
    ends = times[np.append(starts[1:], len(times)) - 1]
    return Sketch(
        result.as_of, names, ends, curves, correlations, result.clusters, cost, True, _score(result)
    )


def hundredths(correlations: Floats) -> Ints:
    return np.nan_to_num(np.rint(100 * correlations).clip(-100, 100), nan=GAP).astype(np.int8)


def _choose(result: WindowResult, most: int) -> Ints:
    """Every clustered stream if there is room; otherwise the largest clusters' medoids and some members."""
    clusters, labels = result.clusters, result.assignments.cluster
    if clusters.size.sum() <= most:
        return np.flatnonzero(labels >= 0)
    largest = np.argsort(-clusters.size, kind="stable")[: MOST_STREAMS // _FEWEST_PER_CLUSTER]
    sizes = clusters.size[largest]
    quotas = np.minimum(sizes, _FEWEST_PER_CLUSTER)
    spare = sizes - quotas
    quotas += np.minimum(spare, spare * (MOST_STREAMS - quotas.sum()) // max(1, spare.sum()))
    chosen = [clusters.medoid[largest]]
    for cluster, quota in zip(largest.tolist(), quotas.tolist(), strict=True):
        members = np.flatnonzero(labels == clusters.id[cluster])
        others = members[members != clusters.medoid[cluster]]
        chosen.append(others[np.arange(quota - 1) * len(others) // max(1, quota - 1)])
    return np.sort(np.concatenate(chosen))


def _outline(ccr: Ccr, rows: Which) -> tuple[np.ndarray, ...]:
    """Stretches of a segment: when each ends, its ticks, and some streams' counts and sums in it."""
    if not isinstance(ccr, FactorCcr):
        runs = ccr.runs
        return runs.times, runs.ticks, runs.counts[rows], runs.sums[rows]
    values = ccr.block.values[rows]
    is_present = values == values
    sums = values if is_present.all() else np.where(is_present, values, 0)
    return ccr.block.times, np.ones(ccr.ticks, np.int64), is_present, sums


def _outline_by_name(ccr: Ccr, names: Names) -> tuple[np.ndarray, ...]:
    """For a segment that lacks some of the window's streams."""
    places = ((bisect_left(ccr.streams, name), name) for name in names)
    found = {name: row for row, name in places if ccr.streams[row : row + 1] == (name,)}
    times, ticks, *totals = _outline(ccr, np.array(list(found.values()), np.intp))
    return times, ticks, *(realign(total, tuple(found), names, 0) for total in totals)


def _per_point(columns: np.ndarray, starts: Ints) -> Floats:
    if len(starts) == columns.shape[1]:
        return columns.astype(np.float64, copy=False)
    return np.add.reduceat(columns, starts, axis=1, dtype=np.float64)


def _curves(counts: Floats, sums: Floats, *, accumulate: bool) -> Ints:
    """A standardised point for each column, in steps of a 25th of a standard deviation."""
    has_point = counts > 0
    with np.errstate(all="ignore"):
        sums = sums - counts * sums.sum(axis=1, keepdims=True) / counts.sum(axis=1, keepdims=True)
        points = has_point * (sums.cumsum(axis=1) if accumulate else sums / np.maximum(counts, 1))
        count = has_point.sum(axis=1, keepdims=True)
        points = has_point * (points - points.sum(axis=1, keepdims=True) / count)
        points *= STEPS_PER_SIGMA / np.sqrt(np.square(points).sum(axis=1, keepdims=True) / count)
    points[np.isnan(points)] = 0  # a flat curve has divided by zero
    return np.where(has_point, np.rint(points).clip(-127, 127), GAP).astype(np.int8)
