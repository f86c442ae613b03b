"""CluStream (Aggarwal, Han, Wang and Yu, VLDB 2003)."""

import math

import numpy as np

from beam_correl.core import Floats, Ints
from beam_correl.core.errors import positive, whole
from beam_correl.records.base import KClusterer
from beam_correl.records.final import weighted_kmeans
from beam_correl.records.jit import compiled
from beam_correl.records.summary import (
    OWN,
    SCATTER,
    WEIGHT,
    MicroClusters,
    absorb,
    copy_centre,
    empty_table,
    nearest,
    nearest_centres,
    put,
)

MEAN_TIME, TIME_SCATTER = OWN, OWN + 1
DELETED = -1
_RECENT = 100  # a micro-cluster is as fresh as the mean arrival of this many of its last records


class CluStream(KClusterer):
    """A fixed number of micro-clusters, with snapshots that let one cluster only the recent past.

    Args:
        k: The number of clusters.
        horizon: Cluster about this many of the latest records; by default, all that are remembered.
        max_micro_clusters: By default 10k, and at least 50.
        boundary: A micro-cluster absorbs records within this many times its radius.
        forget_after: A micro-cluster idle for this many records may be deleted to make room.
        snapshot_every: Records between snapshots; by default 500, or twice the micro-clusters if more.
        snapshot_detail: Keep 2^detail + 1 snapshots at each power of two.
    """

    name = "clustream"
    forgetting = ("horizon", "forget_after")

    def __init__(
        self,
        k: int | None = None,
        *,
        horizon: int | None = None,
        max_micro_clusters: int | None = None,
        boundary: float = 2.0,
        forget_after: int = 100_000,
        snapshot_every: int | None = None,
        snapshot_detail: int = 3,
        seed: int = 0,
    ) -> None:
        super().__init__(k, seed=seed)
        self.horizon = None if horizon is None else whole("horizon", horizon, 1)
        slots = max(50, 10 * self.k) if max_micro_clusters is None else max_micro_clusters
        self.max_micro_clusters = whole("max_micro_clusters", slots, max(2, self.k))
        self.boundary = positive("boundary", boundary)
        self.forget_after = whole("forget_after", forget_after, 1)
        self._block = (
            max(500, 2 * slots) if snapshot_every is None else whole("snapshot_every", snapshot_every, 1)
        )
        self.snapshot_detail = whole("snapshot_detail", snapshot_detail, 1)
        self._count = 0

    def over(self, horizon: int) -> "CluStream":
        """A copy of the model that answers for about the last `horizon` records."""
        model = self.from_state(self.state())
        model.horizon = whole("horizon", horizon, 1)
        return model

    def _start(self, dimensions: int) -> None:
        self._table = empty_table(dimensions, self.max_micro_clusters)
        self._snapshots = np.empty((0, *self._table.shape))
        self._snapshot_times = np.empty(0, np.int64)
        # The slot that now holds each past micro-cluster. The paper's id lists would grow forever.
        self._heirs = np.empty((0, self.max_micro_clusters), np.int64)

    def _learn(self, block: Floats) -> None:
        if not self._learnt:
            self._seed_micro_clusters(block)
            return
        self._take_snapshot()
        moves = np.append(np.arange(self.max_micro_clusters), DELETED)  # so DELETED indexes itself
        rules, scratch = (self.boundary, self.forget_after), (np.empty(len(moves)), np.empty(block.shape[1]))
        self._count = _insert(self._table, self._count, moves, block, self._learnt, *rules, *scratch)
        self._heirs = moves[self._heirs]

    def _seed_micro_clusters(self, block: Floats) -> None:
        records = MicroClusters.of(block)
        centres = weighted_kmeans(records, self.max_micro_clusters, self._random(), restarts=1)
        homes, _ = nearest_centres(block, centres)
        times = MicroClusters.of(np.arange(len(block), dtype=float)[:, None]).pool(homes)
        seeds = records.pool(homes).table()
        seeds[MEAN_TIME], seeds[TIME_SCATTER] = times.centres[:, 0], times.scatters
        self._count = seeds.shape[1]
        self._table[:, : self._count] = seeds

    def _take_snapshot(self) -> None:
        ticks, now = self._snapshot_times // self._block, self._learnt // self._block
        strides = ticks & -ticks  # the largest power of two that divides each
        keep = (now - ticks) // strides <= 2**self.snapshot_detail
        heirs = np.where(self._table[WEIGHT] > 0, np.arange(self.max_micro_clusters), DELETED)
        self._snapshot_times = np.append(self._snapshot_times[keep], self._learnt)
        self._snapshots = np.concatenate([self._snapshots[keep], [self._table]])
        self._heirs = np.concatenate([self._heirs[keep], [heirs]])

    def _summary(self) -> MicroClusters:
        present = MicroClusters.read(self._table[:, : self._count])
        if self.horizon is None:
            return present
        latest = np.searchsorted(self._snapshot_times, self._learnt - self.horizon, side="right") - 1
        if latest < 0:
            return present
        alive = self._heirs[latest] != DELETED
        weights, centres, scatters = MicroClusters.read(self._snapshots[latest][:, alive])
        slots = np.concatenate([np.arange(self._count), self._heirs[latest][alive]])
        recent = present.join(MicroClusters(-weights, centres, -scatters)).pool(slots)
        return recent.take(recent.weights > 0)


@compiled
def _insert(
    table: Floats,
    count: int,
    moves: Ints,
    records: Floats,
    start_time: int,
    boundary: float,
    forget_after: int,
    squares: Floats,
    scratch: Floats,
) -> int:
    """Insert records, noting in `moves` where each slot's first contents end up; return the slots in use."""
    for i in range(len(records)):
        now = float(start_time + i)
        slot, square = nearest(table, np.int64(0), count, records[i], squares)
        if table[SCATTER, slot] > 0:
            limit = boundary**2 * table[SCATTER, slot] / table[WEIGHT, slot]
        else:
            limit = _lone_limit(table, count, slot, boundary, squares, scratch)
        if square <= limit:
            _merge(table, slot, records[i], 1.0, 0.0, now, 0.0)
            continue
        if count < table.shape[1]:
            slot = count
            count += 1
        else:
            slot = _free_slot(table, moves, now - forget_after, squares, scratch)
        put(table, slot, records[i], 1.0, 0.0)
        table[MEAN_TIME, slot], table[TIME_SCATTER, slot] = now, 0.0
    return count


@compiled
def _lone_limit(
    table: Floats, count: int, slot: int, boundary: float, squares: Floats, scratch: Floats
) -> float:
    """The squared boundary of a micro-cluster with no radius: the distance to its nearest neighbour.

    It is capped at the widest boundary of the others, or the first record after a jump would absorb
    every new cluster.
    """
    widest = 0.0
    for other in range(count):
        widest = max(widest, table[SCATTER, other] / table[WEIGHT, other])
    copy_centre(table, slot, scratch)
    before = nearest(table, np.int64(0), slot, scratch, squares)[1]
    return min(boundary**2 * widest, before, nearest(table, slot + 1, count, scratch, squares)[1])


@compiled
def _free_slot(table: Floats, moves: Ints, stale_before: float, squares: Floats, scratch: Floats) -> int:
    """Delete the stalest micro-cluster if it is old enough, or else merge the closest pair."""
    freed, heir, oldest = -1, DELETED, stale_before
    for slot in range(table.shape[1]):
        if table[MEAN_TIME, slot] < oldest:
            arrival = recent_arrival(table[WEIGHT, slot], table[MEAN_TIME, slot], table[TIME_SCATTER, slot])
            if arrival < oldest:
                freed, oldest = slot, arrival
    if freed < 0:
        least = np.inf
        for slot in range(1, table.shape[1]):
            copy_centre(table, slot, scratch)
            other, square = nearest(table, np.int64(0), slot, scratch, squares)
            if square < least:
                freed, heir, least = slot, other, square
        copy_centre(table, freed, scratch)
        weight, scatter = table[WEIGHT, freed], table[SCATTER, freed]
        _merge(table, heir, scratch, weight, scatter, table[MEAN_TIME, freed], table[TIME_SCATTER, freed])
    for i in range(len(moves)):
        if moves[i] == freed:
            moves[i] = heir
    return freed


@compiled
def _merge(
    table: Floats, slot: int, point: Floats, weight: float, scatter: float, time: float, time_scatter: float
) -> None:
    share, gap = weight / (table[WEIGHT, slot] + weight), time - table[MEAN_TIME, slot]
    table[MEAN_TIME, slot] += share * gap
    table[TIME_SCATTER, slot] += time_scatter + gap * gap * share * table[WEIGHT, slot]
    absorb(table, slot, point, weight, scatter)


@compiled
def recent_arrival(count: float, mean_time: float, time_scatter: float) -> float:
    """When a micro-cluster's latest records came, taking arrival times to be normally distributed."""
    if count < 2 * _RECENT:
        return mean_time
    # The upper normal quantile, by Abramowitz and Stegun's formula 26.2.23 (error under 0.00045).
    t = math.sqrt(-2 * math.log(_RECENT / (2 * count)))
    quantile = t - (2.515517 + t * (0.802853 + t * 0.010328)) / (
        1 + t * (1.432788 + t * (0.189269 + t * 0.001308))
    )
    return mean_time + quantile * math.sqrt(time_scatter / count)
