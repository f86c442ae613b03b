"""STREAM with LSEARCH (O'Callaghan, Mishra, Meyerson, Guha and Motwani, ICDE 2002)."""

import numpy as np

from beam_correl.core import Floats, Ints
from beam_correl.core.errors import positive, whole
from beam_correl.records.base import BLOCK, KClusterer
from beam_correl.records.jit import compiled
from beam_correl.records.summary import WEIGHT, MicroClusters, empty_table, measure, squared_distances

_MAX_BISECTIONS = 200


class Stream(KClusterer):
    """Reduces each chunk to between k and 2k weighted centres, and those likewise when they pile up.

    Args:
        k: The number of clusters.
        chunk: Records in a chunk, and the most centres kept; by default 2,000, or 10k if that is more.
        tolerance: Local search stops when a pass lowers the cost by less than this fraction.
    """

    name = "stream"

    def __init__(
        self, k: int | None = None, *, chunk: int | None = None, tolerance: float = 0.05, seed: int = 0
    ) -> None:
        super().__init__(k, seed=seed)
        self._block = max(BLOCK, 10 * self.k) if chunk is None else whole("chunk", chunk, 4 * self.k)
        self.tolerance = positive("tolerance", tolerance, below=1)
        self._price = 0.0  # of a centre in the last chunk: the first guess for the next

    def _start(self, dimensions: int) -> None:
        self._table = empty_table(dimensions, 0)

    def _learn(self, block: Floats) -> None:
        random = self._random()
        centres, self._price = lsearch(MicroClusters.of(block), self.k, self._price, self.tolerance, random)
        self._table = np.hstack([self._table, centres.table()])
        if self._table.shape[1] > self._block:
            self._table = lsearch(self._summary(), self.k, 0.0, self.tolerance, random)[0].table()

    def _summary(self) -> MicroClusters:
        return MicroClusters.read(self._table)


def lsearch(
    points: MicroClusters, k: int, guess: float, tolerance: float, random: np.random.Generator
) -> tuple[MicroClusters, float]:
    """Bisect the price of a centre until k to 2k are worth opening; return their clusters and the price."""
    if len(points.weights) <= 2 * k:
        return points, guess
    points = points.take(random.permutation(len(points.weights)))
    low, high = 0.0, float(points.weights @ squared_distances(points.centres[:1], points.centres)[0])
    price = guess if 0 < guess < high else high / (2 * k)
    best, best_price = np.zeros(len(points.weights), np.int64), guess
    for _ in range(_MAX_BISECTIONS):
        if high - low <= 1e-3 * high:
            break
        solution = Facilities(points, price, random)
        solution.search(int(2 * k * np.log(k + 1)) + 8, tolerance, random)
        if solution.count > 2 * k:
            low, price = price, min(2 * price, (price + high) / 2)
            continue
        best, best_price = solution.homes, price
        if solution.count >= k or not solution.errors.any():
            break
        # A far outlier can put the right price many orders of magnitude lower.
        high, price = price, (low + price) / 2 if low else min(price / 2, float(solution.errors.sum()))
    return points.pool(best), best_price


class Facilities:
    """Centres chosen among the points, costing price × centres + Σ weight × squared distance."""

    def __init__(self, points: MicroClusters, price: float, random: np.random.Generator) -> None:
        count = len(points.weights)
        self.points, self.price = points, price
        self.homes = np.zeros(count, np.int64)  # each point's centre
        self.errors = np.full(count, np.inf)  # and its weighted squared distance from there
        self._arrays = points.table(), points.centres, self.homes, self.errors, np.empty(count)
        _open_at_random(*self._arrays, price * random.random(count))

    @property
    def count(self) -> int:
        return int(np.count_nonzero(np.bincount(self.homes)))

    @property
    def cost(self) -> float:
        return self.price * self.count + float(self.errors.sum())

    def search(self, candidates: int, tolerance: float, random: np.random.Generator) -> None:
        """Make passes over random candidates until one gains less than the tolerated share of the cost."""
        while True:
            before = self.cost
            tried = random.integers(len(self.homes), size=candidates)
            _apply_gains(*self._arrays, tried, self.price, np.empty(len(self.homes)))
            if self.cost >= (1 - tolerance) * before:
                return


@compiled
def _open_at_random(
    table: Floats, points: Floats, homes: Ints, errors: Floats, squares: Floats, hurdles: Floats
) -> None:
    """Open each point in turn with probability error / price."""
    for centre in range(len(points)):
        if errors[centre] > hurdles[centre]:
            measure(table, np.int64(0), len(points), points[centre], squares)
            for i in range(len(points)):
                error = table[WEIGHT, i] * squares[i]
                if error < errors[i]:
                    homes[i], errors[i] = centre, error


@compiled
def _apply_gains(
    table: Floats,
    points: Floats,
    homes: Ints,
    errors: Floats,
    offers: Floats,
    candidates: Ints,
    price: float,
    losses: Floats,
) -> None:
    """Open each candidate if the points that would move to it and the centres that could close pay for it."""
    count = len(points)
    for candidate in candidates:
        measure(table, np.int64(0), count, points[candidate], offers)
        for i in range(count):
            offers[i] *= table[WEIGHT, i]
            losses[i] = 0.0  # what closing centre i would add to its members' errors
        gain = 0.0 if homes[candidate] == candidate else -price
        for i in range(count):
            change = offers[i] - errors[i]
            gain -= min(change, 0.0)
            losses[homes[i]] += max(change, 0.0)
        for i in range(count):
            if homes[i] == i and i != candidate:
                gain += max(price - losses[i], 0.0)
        if gain > 0:
            for i in range(count):
                if offers[i] < errors[i] or losses[homes[i]] < price:
                    homes[i], errors[i] = candidate, offers[i]
