"""Cluster one window: who takes part, the search, ids, and every figure that is reported."""

from dataclasses import dataclass

import numpy as np

from beam_correl.core.arrays import Flags, Floats, Ints
from beam_correl.core.block import Names, positions, select
from beam_correl.core.options import SearchOptions
from beam_correl.model.ccr.profile import Profile, Vectors
from beam_correl.model.ccr.window import Window
from beam_correl.model.events.identity import follow
from beam_correl.model.results import Assignments, Clusters, Status, WindowResult
from beam_correl.model.search.find import Found, WarmStart, find_clusters
from beam_correl.model.search.grouping import TIE, Grouping, MatrixGrouping
from beam_correl.model.search.partition import Partition
from beam_correl.model.search.view import View

# Each is looked up by a flag: is sparse, and is weak.
_LEFT_OUT = np.array([Status.CONSTANT, Status.SPARSE], np.int8)
_CLUSTERED = np.array([Status.OK, Status.WEAK], np.int8)


@dataclass(frozen=True, eq=False)
class ClusteredWindow:
    """A window's result, with what the next window starts from."""

    result: WindowResult
    signs: Floats
    loadings: Floats
    next_id: int
    is_continuum: bool = False

    def warm_start(self, streams: Names) -> WarmStart:
        if streams is self.result.assignments.streams:
            return WarmStart(self.result.assignments.cluster, self.signs, self.loadings, self.is_continuum)
        source = positions(streams, self.result.assignments.streams)
        is_new = source < 0
        if is_new.all():
            return WarmStart(source, np.ones(len(source), np.float32), np.zeros(len(source), np.float32))
        clusters, signs, loadings = (
            self.result.assignments.cluster[source],
            self.signs[source],
            self.loadings[source],
        )
        clusters[is_new], loadings[is_new] = -1, 0
        return WarmStart(clusters, signs, loadings, self.is_continuum)


def cluster_window(
    window: Window,
    options: SearchOptions,
    *,
    as_of: int,
    slots: int | None = None,
    previous: ClusteredWindow | None = None,
    segment: int = 0,
    segments_per_horizon: int = 1,
    hold: bool = False,
) -> ClusteredWindow:
    """`slots` is how many values a stream without gaps has, if that is not the window's ticks.

    With `hold`, the previous clusters are kept without a search.
    """
    profile, count = window.profile, len(window.streams)
    is_sparse = profile.count < max(3, options.min_coverage * (slots or window.ticks) - 1e-9)
    takes_part = ~is_sparse & (profile.m2 != 0)
    streams, names = takes_part.nonzero()[0], select(window.streams, takes_part)
    view = View(window, streams)
    start = previous.warm_start(names) if previous else None

    if len(streams):
        found = find_clusters(view, options, start, segment, segments_per_horizon, hold)
    else:
        found = Found(Partition(view.vectors, streams), np.empty(0, np.float32))
    is_weak = ~view.follows(found.grouping)
    partition = found.grouping if view.is_plain else _untamed(profile, streams, found.grouping)
    labels, sizes, strengths = partition.labels, partition.sizes, partition.reported_strengths()
    status = _LEFT_OUT.take(is_sparse)
    status[streams] = _CLUSTERED.take(is_weak)

    old = previous.result.clusters if previous else None
    old_sizes = dict(zip(old.id.tolist(), old.size.tolist(), strict=True)) if old else {}
    before, next_id = (
        start.clusters if start else np.full(len(streams), -1),
        previous.next_id if previous else 0,
    )
    ids, events = follow(labels, before, old_sizes, next_id, names)

    medoids, by_id = streams[_medoids(partition)], ids.argsort()
    assignments = Assignments(
        window.streams,
        cluster=_spread(ids[labels], takes_part, -1),
        medoid=_spread(medoids[labels], takes_part, -1),
        correlation=_spread(window.correlations(streams, medoids[labels]), takes_part, np.nan),
        strength=_spread(strengths, takes_part, np.nan),
        recent=np.full(count, np.nan),
        status=status,
    )
    cohesions = np.array(list(map(_mean_of_pairs, partition.squares.tolist(), sizes.tolist())))
    clusters = Clusters(ids[by_id], sizes[by_id], medoids[by_id], cohesions[by_id])
    overall = _mean_of_pairs(partition.grand_square, len(streams))
    result = WindowResult(
        window.clock,
        window.start,
        window.end,
        as_of,
        window.ticks,
        view.effective_ticks,
        overall,
        assignments,
        clusters,
        events,
    )
    signs = np.ones(len(streams), np.float32) if partition.signs is None else partition.signs
    next_id = max(next_id, int(ids.max(initial=-1)) + 1)
    signs, loadings = _spread(signs, takes_part, 1), _spread(found.loadings, takes_part, 0)
    return ClusteredWindow(result, signs, loadings, next_id, found.is_continuum)


def _untamed(profile: Profile, streams: Ints, grouping: Grouping) -> Grouping:
    """The same clusters, of the streams as they are. Reported figures come from this."""
    if isinstance(profile.correlations, Vectors):
        return Partition(profile.vectors.subset(streams), grouping.labels, grouping.signs)
    return MatrixGrouping(profile.among(streams), grouping.labels, grouping.signs)


def _medoids(partition: Grouping) -> Ints:
    """The member that correlates most with the rest; among equals, the first by name."""
    labels, own = partition.labels, partition.own
    best, first = np.full(partition.k, -np.inf), np.full(partition.k, len(labels))
    np.maximum.at(best, labels, own)
    candidates = (own >= (best - TIE * np.maximum(1, partition.sizes / 10))[labels]).nonzero()[0]
    np.minimum.at(first, labels[candidates], candidates)
    return first


def _mean_of_pairs(square_of_sum: float, size: int) -> float:
    return min(max((square_of_sum - size) / (size * (size - 1)), -1.0), 1.0) if size > 1 else np.nan


def _spread(values: np.ndarray, where: Flags, fill: float) -> np.ndarray:
    if len(values) == len(where):
        return values
    result = np.full(len(where), fill, values.dtype)
    result[where] = values
    return result
