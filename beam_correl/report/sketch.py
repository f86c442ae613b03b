"""Small pictures of windows, for the report: some streams' curves, and their correlations."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from beam_correl.core import Floats, Ints, Names, Options, Snapshot, realign, tick_starts
from beam_correl.model.ccr.forms import Ccr, FactorCcr
from beam_correl.model.ccr.outline import POINTS_PER_HORIZON
from beam_correl.model.ccr.profile import Which
from beam_correl.model.ccr.window import Window
from beam_correl.model.correl import CorrelModel, SegmentCcr
from beam_correl.model.results import Clusters, WindowResult
from beam_correl.report.strips import Strip

GAP = -128
STEPS_PER_SIGMA = 25
PART = "sketches-"  # how the album's parts are named in a snapshot

_MOST_STREAMS = 120
_FEWEST_PER_CLUSTER = 3
_ALBUM_BYTES = 2_000_000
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

    def restored(self, parts: dict[str, "Album"]) -> "Album":
        """From a snapshot's parts, which may include others."""
        pieces = [parts[name] for name in sorted(parts) if name.startswith(PART)]
        sketches = tuple(sketch for piece in pieces for sketch in piece.sketches)
        return Album(pieces[0].stride if pieces else self.stride, sketches)


class SketchingModel(CorrelModel):
    """CORREL-cluster, which also sketches some of its windows while their values are at hand."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._album = Album.starting(options.segments_per_horizon)

    def step(self, item: SegmentCcr) -> list[WindowResult]:
        is_wanted, results = self._album.wants(self.windows), super().step(item)
        if item.place.is_provisional:
            return [self._sketched(result, item) for result in results]
        if results and is_wanted:
            self._album = self._album.added(self._sketched(results[0], item).sketch)
        return results

    def preview(self, item: SegmentCcr) -> list[WindowResult]:
        results = super().preview(item)  # it takes a step of its own if the item has ticks
        return results if item.ccr else [self._sketched(result, item) for result in results]

    def snapshot(self) -> Snapshot:
        snapshot = super().snapshot()
        return replace(snapshot, parts=snapshot.parts | self._album.parts())

    def restore(self, snapshot: Snapshot) -> None:
        super().restore(snapshot)
        self._album = self._album.restored(snapshot.parts)

    def _sketched(self, result: WindowResult, item: SegmentCcr) -> SketchedResult:
        ccrs, accumulate = list(self.ring.segments.values()), item.place.has_changes
        return SketchedResult(**vars(result), sketch=sketch_window(self.window, ccrs, result, accumulate))


def sketch_window(window: Window, ccrs: Sequence[Ccr], result: WindowResult, accumulate: bool) -> Sketch:
    """`ccrs` are the window's segments. With `accumulate`, a curve is the running total of its changes."""
    chosen = _choose(result)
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
    correlations = window.profile.among(chosen)[np.tri(len(chosen), k=-1, dtype=bool)]
    curves = _curves(_per_point(counts, starts), _per_point(sums, starts), accumulate=accumulate)
    # Reading many values to draw it, or listing many streams beside it, counts against a sketch too.
    cost = max(curves.size + correlations.size, 2 * sums.size // 5, 3 * len(window.streams))
    return Sketch(
        result.as_of,
        names,
        times[np.append(starts[1:], len(times)) - 1],
        curves,
        np.rint(100 * correlations).clip(-100, 100).astype(np.int8),
        result.clusters,
        cost,
    )


def _choose(result: WindowResult) -> Ints:
    """Every clustered stream if there is room; otherwise the largest clusters' medoids and some members."""
    clusters, labels = result.clusters, result.assignments.cluster
    if clusters.size.sum() <= _MOST_STREAMS:
        return np.flatnonzero(labels >= 0)
    largest = np.argsort(-clusters.size, kind="stable")[: _MOST_STREAMS // _FEWEST_PER_CLUSTER]
    sizes = clusters.size[largest]
    quotas = np.minimum(sizes, _FEWEST_PER_CLUSTER)
    spare = sizes - quotas
    quotas += np.minimum(spare, spare * (_MOST_STREAMS - quotas.sum()) // max(1, spare.sum()))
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
