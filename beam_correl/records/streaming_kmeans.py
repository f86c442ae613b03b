"""Fast streaming k-means (Shindler, Wong and Meyerson, NIPS 2011)."""

import numpy as np

from beam_correl.core import Floats
from beam_correl.core.errors import whole
from beam_correl.records.base import KClusterer
from beam_correl.records.final import Clustering
from beam_correl.records.jit import compiled
from beam_correl.records.summary import (
    MicroClusters,
    absorb,
    empty_table,
    nearest,
    nearest_centres,
    neighbour_squares,
    put,
)

_PRICE_GROWTH = 1.5


class StreamingKMeans(KClusterer):
    """Online facility location: a far record opens a facility, at a price that rises when there are too many.

    Args:
        k: The number of clusters.
        max_facilities: By default 15k, which is k(1 + ln n) for a million records, and at least 100.
    """

    name = "streaming-kmeans"

    def __init__(self, k: int | None = None, *, max_facilities: int | None = None, seed: int = 0) -> None:
        super().__init__(k, seed=seed)
        self.max_facilities = (
            max(100, 15 * self.k)
            if max_facilities is None
            else whole("max_facilities", max_facilities, 2 * self.k)
        )
        self._price = 0.0
        self._count = 0

    def _start(self, dimensions: int) -> None:
        self._table = empty_table(dimensions, self.max_facilities + 1)

    def _learn(self, block: Floats) -> None:
        waiting, random, squares = MicroClusters.of(block), self._random(), np.empty(self._table.shape[1])
        while True:
            hurdles = self._price * random.random(len(waiting.weights))
            done, self._count = _serve(self._table, self._count, *waiting, hurdles, squares)
            if self._count <= self.max_facilities:
                return
            facilities = self._summary()
            # The second term gives the price its scale, at first and when the records spread out.
            cheapest_merge = float((facilities.weights * neighbour_squares(facilities.centres)[1]).min())
            self._price = _PRICE_GROWTH * max(self._price, cheapest_merge)
            waiting, self._count = facilities.join(waiting.take(slice(done, None))), 0

    def _summary(self) -> MicroClusters:
        return MicroClusters.read(self._table[:, : self._count])

    def _cluster(self) -> Clustering:
        """End with the ball step: move each centre to the mean of the facilities that are clearly its own."""
        facilities, centres = self._summary(), super()._cluster().centres
        homes, squares = nearest_centres(facilities.centres, centres)
        inside = squares <= neighbour_squares(centres)[1][homes] / 9
        if inside.any():
            centres[np.unique(homes[inside])] = facilities.take(inside).pool(homes[inside]).centres
        return Clustering.around(centres)


@compiled
def _serve(
    table: Floats,
    count: int,
    weights: Floats,
    points: Floats,
    scatters: Floats,
    hurdles: Floats,
    squares: Floats,
) -> tuple[int, int]:
    """Serve points until the table is full; return how many were served, and the number of facilities."""
    for i in range(len(points)):
        slot, square = nearest(table, np.int64(0), count, points[i], squares)
        if weights[i] * square <= hurdles[i]:
            absorb(table, slot, points[i], weights[i], scatters[i])
        else:
            put(table, count, points[i], weights[i], scatters[i])
            count += 1
            if count == table.shape[1]:
                return i + 1, count
    return len(points), count
