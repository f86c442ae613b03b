"""DenStream (Cao, Ester, Qian and Zhou, SDM 2006)."""

import math

import numpy as np

from beam_correl.core import Floats
from beam_correl.core.errors import InputError, positive, whole
from beam_correl.records.base import StreamClusterer
from beam_correl.records.final import Clustering, peak_labels
from beam_correl.records.jit import compiled
from beam_correl.records.scale import STEADY_WITHIN, neighbourhood_radius
from beam_correl.records.summary import (
    OWN,
    SCATTER,
    WEIGHT,
    MicroClusters,
    absorb,
    empty_table,
    measure,
    put,
    scatter_with,
    squared_distances,
)

FADED_TO, CREATED, POTENTIAL, EPSILON = range(OWN, OWN + 4)  # EPSILON: as it was at the last insertion


class DenStream(StreamClusterer):
    """Fading micro-clusters of limited radius; chains of heavy ones form clusters of any shape.

    Args:
        epsilon: The largest radius. By default it follows the distance between neighbouring records.
        mu: The weight of a core micro-cluster.
        beta: An outlier micro-cluster becomes a potential one above weight beta × mu, which must exceed 1.
        half_life: Records after which a weight has halved; the paper's 1/λ.
        reach: Core micro-clusters link to each other, and claim records, within reach × epsilon.
            By default 2 + 3 / dimensions: in few dimensions, records lie well beyond the radius.
        valley: Clusters that touch stay apart if the density between them falls below this share of the
            lower one's peak. With 0, every chain is one cluster, as in the paper.
        max_micro_clusters: At this number, a new one replaces the lightest.
    """

    name = "denstream"
    forgetting = ("half_life",)

    def __init__(
        self,
        *,
        epsilon: float | None = None,
        mu: float = 10.0,
        beta: float = 0.2,
        half_life: float = 10_000.0,
        reach: float | None = None,
        valley: float = 0.5,
        max_micro_clusters: int = 1000,
        seed: int = 0,
    ) -> None:
        super().__init__(seed=seed)
        self.epsilon = None if epsilon is None else positive("epsilon", epsilon)
        self.mu, self.beta = positive("mu", mu), positive("beta", beta, below=1)
        if self.beta * self.mu <= 1:
            raise InputError(f"beta × mu must exceed 1, the weight of a single record, but is {beta * mu:g}")
        self.half_life = positive("half_life", half_life)
        self.reach = None if reach is None else positive("reach", reach)
        self.valley = positive("valley", valley, below=1) if valley != 0 else 0.0
        self.max_micro_clusters = whole("max_micro_clusters", max_micro_clusters, 1)
        self._epsilon = self.epsilon or 0.0
        self._count = 0

    def _start(self, dimensions: int) -> None:
        self._table = empty_table(dimensions, self.max_micro_clusters)

    def _learn(self, block: Floats) -> None:
        if self.epsilon is None:
            estimate = neighbourhood_radius(block, self._epsilon, self._random())
            if not self._epsilon / STEADY_WITHIN <= estimate <= self._epsilon * STEADY_WITHIN:
                self._epsilon = estimate
        potential, squares = self.beta * self.mu, np.empty(self.max_micro_clusters)
        period = math.ceil(self.half_life * math.log2(potential / (potential - 1)))
        now = self._learnt
        for part in np.split(block, range(period - now % period, len(block), period)):
            if now % period == 0:
                self._prune(now, period)
            rules = self._epsilon, potential, self.half_life
            self._count = _insert(self._table, self._count, part, now, *rules, squares)
            now += len(part)

    def _faded(self, now: int) -> Floats:
        """A copy of the slots in use, faded to the given time."""
        table = self._table[:, : self._count].copy()
        table[[WEIGHT, SCATTER]] *= np.exp2((table[FADED_TO] - now) / self.half_life)
        table[FADED_TO] = now
        return table

    def _prune(self, now: int, period: int) -> None:
        table, rate = self._faded(now), math.log(2) / self.half_life
        # What an outlier would weigh had it gained one record in each period since its creation.
        expected = np.expm1(-rate * (now - table[CREATED] + period)) / math.expm1(-rate * period)
        kept = table[:, table[WEIGHT] >= np.where(table[POTENTIAL], self.beta * self.mu, expected)]
        self._count = kept.shape[1]
        self._table[:, : self._count] = kept

    def _summary(self) -> MicroClusters:
        return MicroClusters.read(self._faded(self._learnt - 1))

    def _cluster(self) -> Clustering:
        table = self._faded(self._learnt - 1)
        cores = table[:, table[WEIGHT] >= self.mu]
        centres = MicroClusters.read(cores).centres
        reaches = (self.reach or 2 + 3 / centres.shape[1]) * cores[EPSILON]
        gaps = np.sqrt(squared_distances(centres, centres))
        left, right = np.nonzero(np.triu(gaps <= np.minimum.outer(reaches, reaches), 1))
        # Densities by a Gaussian kernel of width epsilon, at each core and halfway along each link.
        # The kernel at a midpoint is a product of the two ends' roots, so one matrix product gives them all.
        widths, everything = np.where(cores[EPSILON] > 0, cores[EPSILON], np.inf), MicroClusters.read(table)
        roots = np.exp(-squared_distances(centres, everything.centres) / (2 * widths[:, None]) ** 2)
        products = (roots * everything.weights) @ roots.T
        densities = products.diagonal()
        lifts = np.minimum(gaps[left, right] ** 2 / (8 * widths[left] * widths[right]), 100)
        saddles = np.min([products[left, right] * np.exp(lifts), densities[left], densities[right]], axis=0)
        return Clustering(centres, peak_labels(densities, left, right, saddles, self.valley), reaches)


@compiled
def _insert(
    table: Floats,
    count: int,
    records: Floats,
    start_time: int,
    epsilon: float,
    potential_weight: float,
    half_life: float,
    squares: Floats,
) -> int:
    """Offer each record to the nearest potential, then outlier, micro-cluster; return the slots in use."""
    for i in range(len(records)):
        now = float(start_time + i)
        measure(table, np.int64(0), count, records[i], squares)
        home = -1
        for potential in (1.0, 0.0):
            slot, least = -1, np.inf
            for j in range(count):
                if squares[j] < least and table[POTENTIAL, j] == potential:
                    slot, least = j, squares[j]
            if slot >= 0:
                _fade(table, slot, now, half_life)
                if scatter_with(table, slot, least, 1.0, 0.0) <= epsilon**2 * (table[WEIGHT, slot] + 1):
                    home = slot
                    break
        if home >= 0:
            absorb(table, home, records[i], 1.0, 0.0)
            if table[WEIGHT, home] > potential_weight:
                table[POTENTIAL, home] = 1.0
        else:
            home = count if count < table.shape[1] else _lightest(table, now, half_life)
            count = max(count, home + 1)
            put(table, home, records[i], 1.0, 0.0)
            table[FADED_TO, home], table[CREATED, home], table[POTENTIAL, home] = now, now, 0.0
        table[EPSILON, home] = epsilon
    return count


@compiled
def _fade(table: Floats, slot: int, now: float, half_life: float) -> None:
    factor = 2.0 ** ((table[FADED_TO, slot] - now) / half_life)
    table[WEIGHT, slot] *= factor
    table[SCATTER, slot] *= factor
    table[FADED_TO, slot] = now


@compiled
def _lightest(table: Floats, now: float, half_life: float) -> int:
    lightest = 0
    for slot in range(table.shape[1]):
        _fade(table, slot, now, half_life)
        if table[WEIGHT, slot] < table[WEIGHT, lightest]:
            lightest = slot
    return lightest
