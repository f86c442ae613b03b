"""Cluster one window: who takes part, the search, ids, and every figure that is reported."""

from dataclasses import dataclass

import numpy as np

from beam_correl.core.arrays import Flags, Floats, Ints, within_one
from beam_correl.core.block import Names, positions, select
from beam_correl.core.ccr.window import Window
from beam_correl.core.identity import follow
from beam_correl.core.options import SearchOptions
from beam_correl.core.results import Assignments, Clusters, Status, WindowResult
from beam_correl.core.search.find import WarmStart, find_clusters
from beam_correl.core.search.partition import TIE, Partition
from beam_correl.core.search.penalty import chance_level


@dataclass(frozen=True, eq=False)
class Clustering:
    """A window's result, with what the next window starts from."""

    result: WindowResult
    signs: Floats
    loadings: Floats
    next_id: int

    def warm_start(self, streams: Names) -> WarmStart:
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
        return WarmStart(clusters, signs, loadings)


def cluster_window(
    window: Window,
    options: SearchOptions,
    *,
    as_of: int,
    slots: int | None = None,
    previous: Clustering | None = None,
    segment: int = 0,
    segments_per_horizon: int = 1,
) -> Clustering:
    """`slots` is how many values a stream without gaps has, if that is not the window's ticks."""
    profile, count = window.profile, len(window.streams)
    status = np.full(count, Status.OK, np.int8)
    status[profile.m2 == 0] = Status.CONSTANT
    status[profile.count < max(3, options.min_coverage * (slots or window.ticks) - 1e-9)] = Status.SPARSE
    takes_part = status == Status.OK
    streams, names = np.flatnonzero(takes_part), select(window.streams, takes_part)
    effective_ticks = window.effective_ticks(streams)
    start = previous.warm_start(names) if previous else None

    vectors = profile.vectors.subset(streams)
    partition, loadings = Partition(vectors, streams[:0]), np.empty(0, np.float32)
    if len(streams):
        partition, loadings = find_clusters(
            vectors, effective_ticks, options, start, segment, segments_per_horizon
        )
    labels, sizes = partition.labels, partition.sizes
    strengths = partition.reported_strengths()
    is_weak = ~(strengths >= chance_level(effective_ticks))
    status[streams[is_weak]] = Status.WEAK

    old = previous.result.clusters if previous else None
    old_sizes = dict(zip(old.id.tolist(), old.size.tolist(), strict=True)) if old else {}
    before, next_id = (
        start.clusters if start else np.full(len(streams), -1),
        previous.next_id if previous else 0,
    )
    ids, events = follow(labels, before, old_sizes, next_id, names, is_weak)

    medoids, by_id = streams[_medoids(partition)], np.argsort(ids)
    assignments = Assignments(
        window.streams,
        cluster=_spread(ids[labels], takes_part, -1),
        medoid=_spread(medoids[labels], takes_part, -1),
        correlation=_spread(window.correlations(streams, medoids[labels]), takes_part, np.nan),
        strength=_spread(strengths, takes_part, np.nan),
        recent=np.full(count, np.nan),
        status=status,
    )
    clusters = Clusters(
        ids[by_id], sizes[by_id], medoids[by_id], _mean_of_pairs(partition.squares, sizes)[by_id]
    )
    total = (partition.sums.sum(axis=0) if partition.signs is None else vectors.sum()).astype(np.float64)
    overall = float(_mean_of_pairs(total @ total, np.array(len(streams))))
    result = WindowResult(
        window.clock,
        window.start,
        window.end,
        as_of,
        window.ticks,
        effective_ticks,
        overall,
        assignments,
        clusters,
        events,
    )
    signs = np.ones(len(streams), np.float32) if partition.signs is None else partition.signs
    next_id = max(next_id, int(ids.max(initial=-1)) + 1)
    return Clustering(result, _spread(signs, takes_part, 1), _spread(loadings, takes_part, 0), next_id)


def _medoids(partition: Partition) -> Ints:
    """The member that correlates most with the rest; among equals, the first by name."""
    labels, own = partition.labels, partition.own
    best, first = np.full(partition.k, -np.inf), np.full(partition.k, len(labels))
    np.maximum.at(best, labels, own)
    candidates = np.flatnonzero(own >= (best - TIE * np.maximum(1, partition.sizes / 10))[labels])
    np.minimum.at(first, labels[candidates], candidates)
    return first


def _mean_of_pairs(square_of_sum: Floats, size: Ints) -> Floats:
    return within_one((square_of_sum - size) / np.where(size > 1, size * (size - 1.0), np.nan))


def _spread(values: np.ndarray, where: Flags, fill: float) -> np.ndarray:
    if len(values) == len(where):
        return values
    result = np.full(len(where), fill, values.dtype)
    result[where] = values
    return result
