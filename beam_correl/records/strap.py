"""STRAP (Zhang, Furtlehner, Germain-Renaud and Sebag, IEEE TKDE 2014)."""

import math

import numpy as np

from beam_correl.core import Floats
from beam_correl.core.errors import positive, whole
from beam_correl.records.affinity import check_size, propagate
from beam_correl.records.base import StreamClusterer
from beam_correl.records.final import Clustering, connected_labels
from beam_correl.records.jit import compiled
from beam_correl.records.scale import neighbourhood_radius
from beam_correl.records.summary import (
    CENTRE,
    OWN,
    SCATTER,
    WEIGHT,
    MicroClusters,
    empty_table,
    nearest,
    put,
    squared_distances,
)

# The table holds the exemplars and, after them, the reservoir. A centre here is always a real record.
UPDATED, REACH = OWN, OWN + 1
SAMPLES, MEAN, RISE = range(3)  # the state of the Page-Hinkley test
_TOLERATED_RISE = 0.1  # as a share of the mean distance


class Strap(StreamClusterer):
    """Exemplars absorb the records that fit them; the rest wait in a reservoir for the next rebuild.

    Args:
        epsilon: A record fits within this distance. By default, a multiple of its exemplar's radius.
        price: The cost of an exemplar in squared distance (minus the preference). By default it follows
            the distance between neighbouring records.
        link: Exemplars share a cluster within this many of their records' standard deviations along an axis.
            With 0, each is a cluster, as in the paper.
        reservoir: Rebuild when this many records wait.
        alarm: Also rebuild when the Page-Hinkley sum passes this many times the mean distance.
        window: Forget an exemplar that has been idle for this many records; the paper's Δ.
        max_exemplars: Beyond this number the lightest are dropped.
    """

    name = "strap"
    forgetting = ("window",)

    def __init__(
        self,
        *,
        epsilon: float | None = None,
        price: float | None = None,
        link: float = 3.8,
        reservoir: int = 300,
        alarm: float = 30.0,
        window: int = 50_000,
        max_exemplars: int = 300,
        seed: int = 0,
    ) -> None:
        super().__init__(seed=seed)
        self.epsilon = None if epsilon is None else positive("epsilon", epsilon)
        self.price = None if price is None else positive("price", price)
        self.link = positive("link", link) if link != 0 else 0.0
        self.reservoir = whole("reservoir", reservoir, 2)
        self.alarm = positive("alarm", alarm)
        self.window = whole("window", window, 1)
        self.max_exemplars = whole("max_exemplars", max_exemplars, 1)
        check_size("reservoir + max_exemplars", self.reservoir + self.max_exemplars)
        self._exemplars = self._used = 0  # slots
        self._radius = 0.0
        self._test = np.zeros(3)

    def _start(self, dimensions: int) -> None:
        self._table = empty_table(dimensions, self.max_exemplars + self.reservoir)

    def _learn(self, block: Floats) -> None:
        done, squares, random = 0, np.empty(self.max_exemplars), self._random()
        rules = self.reservoir, self.alarm, self.window
        while done < len(block):
            model = self._table, self._exemplars, self._used, self._test
            taken, self._used, due = _insert(*model, block[done:], self._learnt + done, *rules, squares)
            done += taken
            self._forget(self._learnt + done)
            if self._used and (due or not self._exemplars):
                self._radius = neighbourhood_radius(block, self._radius, random)
                self._rebuild(random)

    def _forget(self, now: int) -> None:
        fresh = now - self._table[UPDATED, : self._used] <= self.window
        kept = self._table[:, : self._used][:, fresh]
        self._exemplars, self._used = int(fresh[: self._exemplars].sum()), kept.shape[1]
        self._table[:, : self._used] = kept

    def _rebuild(self, random: np.random.Generator) -> None:
        """Choose new exemplars among the old ones and the reservoir, which is then empty."""
        old = self._table[:, : self._used]
        members = MicroClusters.read(old)
        repeats = np.unique(members.centres, axis=0, return_inverse=True)[1].ravel()
        points = members.pool(repeats)
        homes = propagate(points, random, price=self.price or self._default_price()).homes[repeats]
        exemplars, groups = np.unique(homes, return_inverse=True)
        clusters = members.pool(groups)
        new = clusters.table()
        new[CENTRE:] = points.centres[exemplars].T
        new[SCATTER] += clusters.weights * ((clusters.centres - points.centres[exemplars]) ** 2).sum(axis=1)
        np.maximum.at(new[UPDATED], groups, old[UPDATED])
        new[REACH] = self.epsilon or self._default_reaches(MicroClusters.read(new).radii)
        new = new[:, np.argsort(-new[WEIGHT], kind="stable")[: self.max_exemplars]]
        self._exemplars = self._used = new.shape[1]
        self._table[:, : self._used] = new
        self._test[:] = 0

    def _default_price(self) -> float:
        """About what splitting a round cluster saves, which falls with more dimensions or fewer records.

        In few dimensions that much would merge small neighbours, so it is capped, and pieces are linked again.
        """
        records = math.sqrt(self.reservoir * (self._used - self._exemplars))
        return records * self._radius**2 * min(max(4 / len(self._origin), 0.2), 0.5)

    def _default_reaches(self, radii: Floats) -> Floats:
        """Enough for nearly all of a Gaussian cluster, capped so that a bloated one cannot swallow others."""
        dimensions = len(self._origin)
        return np.minimum((1 + 2.5 / math.sqrt(dimensions)) * radii, (1.25 + 12 / dimensions) * self._radius)

    def _summary(self) -> MicroClusters:
        return MicroClusters.read(self._table[:, : self._exemplars])

    def _cluster(self) -> Clustering:
        exemplars = self._summary()
        deviations = exemplars.radii / math.sqrt(len(self._origin))
        gaps = np.sqrt(squared_distances(exemplars.centres, exemplars.centres))
        links = np.nonzero(gaps <= self.link * np.minimum.outer(deviations, deviations))
        labels = connected_labels(len(gaps), *links)
        return Clustering(exemplars.centres, labels, self._table[REACH, : self._exemplars])


@compiled
def _insert(
    table: Floats,
    exemplars: int,
    used: int,
    test: Floats,
    records: Floats,
    start_time: int,
    reservoir: int,
    alarm: float,
    window: int,
    squares: Floats,
) -> tuple[int, int, bool]:
    """Take records until a rebuild is due; return how many, the slots in use, and whether it is due."""
    for i in range(len(records)):
        now = start_time + i
        slot, square = nearest(table, np.int64(0), exemplars, records[i], squares)
        weight, scatter = table[WEIGHT, slot], table[SCATTER, slot]
        if exemplars and square <= table[REACH, slot] ** 2:
            fading = window / (window + now - table[UPDATED, slot])
            table[WEIGHT, slot] = fading * weight + weight / (weight + 1)
            table[SCATTER, slot] = fading * scatter + square * weight / (weight + 1)
        else:
            slot = used
            put(table, slot, records[i], 1.0, 0.0)
            used += 1
        table[UPDATED, slot] = now
        changed = exemplars > 0 and has_risen(test, math.sqrt(square), alarm)
        # An alarm waits for enough records to found a cluster on.
        if used - exemplars >= (max(1, reservoir // 10) if changed else reservoir):
            return i + 1, used, True
    return len(records), used, False


@compiled
def has_risen(test: Floats, value: float, alarm: float) -> bool:
    """One step of the Page-Hinkley test for a rise, with a threshold in proportion to the running mean."""
    test[SAMPLES] += 1
    test[MEAN] += (value - test[MEAN]) / test[SAMPLES]
    test[RISE] = max(0.0, test[RISE] + value - (1 + _TOLERATED_RISE) * test[MEAN])
    return test[RISE] > alarm * test[MEAN]
