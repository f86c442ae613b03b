"""K-AP (Zhang, Wang, Nørvåg and Sebag, ICDM 2010)."""

import numpy as np

from beam_correl.core import Floats
from beam_correl.core.errors import whole
from beam_correl.records.affinity import check_size, propagate
from beam_correl.records.base import KClusterer
from beam_correl.records.final import Clustering
from beam_correl.records.summary import MicroClusters


class KAP(KClusterer):
    """Affinity propagation that yields exactly k exemplars, run on a uniform sample of the distinct records.

    Args:
        k: The number of clusters.
        sample: The most distinct records kept, up to 5,000; by default 1,000, or 2k if that is more.
    """

    name = "kap"

    def __init__(self, k: int | None = None, *, sample: int | None = None, seed: int = 0) -> None:
        super().__init__(k, seed=seed)
        self.sample = max(1000, 2 * self.k) if sample is None else whole("sample", sample, self.k)
        check_size("the sample, which holds at least 2k records by default,", self.sample)

    @property
    def converged(self) -> bool:
        """Whether the messages settled. If not, the k best-supported records are the exemplars."""
        return self.clustering().converged

    def _start(self, dimensions: int) -> None:
        self._records: Floats = np.empty((0, dimensions))
        self._counts: Floats = np.empty(0)
        self._tickets: Floats = np.empty(0)

    def _learn(self, block: Floats) -> None:
        """Every record draws a ticket, and those with the lowest stay. Repeats add to one record's count."""
        tickets = self._random().random(len(block))
        drawn = tickets <= self._rate()
        records = np.concatenate([self._records, block[drawn]])
        tickets = np.concatenate([self._tickets, tickets[drawn]])
        counts = np.concatenate([self._counts, np.ones(drawn.sum())])
        order = np.argsort(tickets, kind="stable")
        _, first, same = np.unique(records[order], axis=0, return_index=True, return_inverse=True)
        kept = np.argsort(first)[: self.sample]
        self._records, self._tickets = records[order[first[kept]]], tickets[order[first[kept]]]
        self._counts = np.bincount(same.ravel(), counts[order])[kept].astype(float)

    def _summary(self) -> MicroClusters:
        """Repeats are thinned at the rate at which distinct records were sampled."""
        return MicroClusters.of(self._records)._replace(weights=1 + (self._counts - 1) * self._rate())

    def _rate(self) -> float:
        return float(self._tickets[-1]) if len(self._tickets) == self.sample else 1.0

    def _cluster(self) -> Clustering:
        homes, converged = propagate(self._summary(), self._random(), k=self.k)
        return Clustering.around(self._records[np.unique(homes)])._replace(converged=converged)
