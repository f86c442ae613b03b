"""BIRCH (Zhang, Ramakrishnan and Livny, SIGMOD 1996)."""

import numpy as np

from beam_correl.core import Floats, Ints
from beam_correl.core.errors import positive, whole
from beam_correl.records.base import KClusterer
from beam_correl.records.jit import compiled
from beam_correl.records.summary import (
    OWN,
    SCATTER,
    WEIGHT,
    MicroClusters,
    absorb,
    copy_centre,
    empty_table,
    measure,
    nearest,
    neighbour_squares,
    put,
    scatter_with,
)

# Node i owns `width` slots from i * width on: one for each entry, and a spare to overflow into.
CHILD = OWN  # the node that an entry sums up, or LEAF
LEAF = -1
ROOT, NODES, ENTRIES, HEIGHT = range(4)  # the tree's counters


class Birch(KClusterer):
    """A balanced tree of micro-clusters, whose leaf entries have a radius within a threshold.

    Args:
        k: The number of clusters.
        threshold: The first limit on the radius; 0 by default. It rises whenever the tree is full.
        branching: The most entries in a node.
        max_entries: The most leaf entries; by default 500, or 10k if that is more.
    """

    name = "birch"

    def __init__(
        self,
        k: int | None = None,
        *,
        threshold: float = 0.0,
        branching: int = 50,
        max_entries: int | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(k, seed=seed)
        self.threshold = positive("threshold", threshold) if threshold != 0 else 0.0
        self.branching = whole("branching", branching, 3)
        self.max_entries = (
            max(500, 10 * self.k) if max_entries is None else whole("max_entries", max_entries, 2 * self.k)
        )

    def _start(self, dimensions: int) -> None:
        nodes = 8 + 6 * self.max_entries // self.branching
        self._table = empty_table(dimensions, nodes * (self.branching + 1))
        self._sizes = np.zeros(nodes, np.int64)
        self._counters = np.array([0, 1, 0, 1], np.int64)

    def _learn(self, block: Floats) -> None:
        waiting = MicroClusters.of(block)
        path, squares = np.empty(len(self._sizes), np.int64), np.empty((2, self.branching + 1))
        while True:
            tree = self._table, self._sizes, self._counters
            done = _insert(
                *tree, *waiting, self.threshold**2, self.max_entries, path, squares, np.empty(block.shape[1])
            )
            if done == len(waiting.weights):
                return
            entries = self._summary()
            self.threshold = max(1.1 * self.threshold, _typical_merged_radius(entries))
            self._start(block.shape[1])
            waiting = entries.join(waiting.take(slice(done, None)))

    def _summary(self) -> MicroClusters:
        used = (np.arange(self.branching + 1) < self._sizes[:, None]).ravel()
        return MicroClusters.read(self._table[:, used & (self._table[CHILD] == LEAF)])


def _typical_merged_radius(entries: MicroClusters) -> float:
    """A threshold under which a quarter of the entries could merge with their nearest neighbour."""
    others, _ = neighbour_squares(entries.centres)
    pairs = entries.join(entries.take(others)).pool(np.tile(np.arange(len(others)), 2))
    return float(np.quantile(pairs.radii[pairs.radii > 0], 0.25)) if pairs.radii.any() else 0.0


@compiled
def _insert(
    table: Floats,
    sizes: Ints,
    counters: Ints,
    weights: Floats,
    points: Floats,
    scatters: Floats,
    threshold_squared: float,
    max_entries: int,
    path: Ints,
    squares: Floats,
    scratch: Floats,
) -> int:
    """Insert micro-clusters until the tree is full; return how many went in."""
    width, distances = squares.shape[1], squares[0]
    for i in range(len(points)):
        point, weight, scatter = points[i], weights[i], scatters[i]
        node, depth = counters[ROOT], counters[HEIGHT] - 1
        for level in range(depth + 1):
            slot, square = nearest(table, node * width, node * width + sizes[node], point, distances)
            path[level] = slot
            if level < depth:
                node = int(table[CHILD, slot])
        if sizes[node] and scatter_with(table, slot, square, weight, scatter) <= threshold_squared * (
            table[WEIGHT, slot] + weight
        ):
            absorb(table, slot, point, weight, scatter)
        elif counters[ENTRIES] == max_entries or counters[NODES] + depth + 2 > len(sizes):
            return i
        else:
            slot = node * width + sizes[node]
            put(table, slot, point, weight, scatter)
            table[CHILD, slot] = LEAF
            sizes[node] += 1
            counters[ENTRIES] += 1
        for level in range(depth):
            absorb(table, path[level], point, weight, scatter)

        while sizes[node] == width:
            sibling = counters[NODES]
            counters[NODES] += 1
            _split(table, sizes, node, sibling, squares, scratch)
            depth -= 1
            if depth < 0:  # the root has split, and gets a new one above it
                counters[ROOT] = counters[NODES]
                counters[NODES] += 1
                counters[HEIGHT] += 1
                sizes[counters[ROOT]] = 1
            slot = counters[ROOT] * width if depth < 0 else path[depth]
            parent = slot // width
            _sum_up(table, slot, node, node * width, sizes[node], scratch)
            _sum_up(table, parent * width + sizes[parent], sibling, sibling * width, sizes[sibling], scratch)
            sizes[parent] += 1
            node = parent
    return len(points)


@compiled
def _split(table: Floats, sizes: Ints, node: int, sibling: int, squares: Floats, scratch: Floats) -> None:
    """Share an overfull node's entries with an empty sibling, around the farthest pair."""
    width = squares.shape[1]
    start = node * width
    stays, leaves, widest = 0, 1, 0.0
    for i in range(width):
        copy_centre(table, start + i, scratch)
        measure(table, start, start + width, scratch, squares[0])
        for j in range(i):
            if squares[0, j] > widest:
                stays, leaves, widest = j, i, squares[0, j]
    for side in range(2):
        copy_centre(table, start + (leaves if side else stays), scratch)
        measure(table, start, start + width, scratch, squares[side])
    sizes[node] = 0
    for i in range(width):
        home = sibling if i == leaves or squares[1, i] < squares[0, i] else node
        for row in range(len(table)):
            table[row, home * width + sizes[home]] = table[row, start + i]
        sizes[home] += 1


@compiled
def _sum_up(table: Floats, slot: int, child: int, start: int, size: int, scratch: Floats) -> None:
    """Make a slot the entry for a child node, whose own entries begin at `start`."""
    table[CHILD, slot] = child
    for entry in range(start, start + size):
        copy_centre(table, entry, scratch)
        if entry == start:
            put(table, slot, scratch, table[WEIGHT, entry], table[SCATTER, entry])
        else:
            absorb(table, slot, scratch, table[WEIGHT, entry], table[SCATTER, entry])
