"""The micro-cluster: a weight, a centre, and a scatter (the weighted sum of squared distances to it).

Centred moments keep their precision far from zero, where sums of raw squares lose it.

Compiled loops keep micro-clusters in a *table* with one column (a *slot*) for each. A row then holds
one coordinate of all centres, so the search for the nearest runs on vector instructions.
"""

from typing import NamedTuple

import numpy as np

from beam_correl.core import Flags, Floats, Ints
from beam_correl.records.jit import compiled

WEIGHT, SCATTER = 0, 1
OWN = 2  # the first of four rows that each algorithm names for itself
CENTRE = 6  # the first coordinate; the others follow


class MicroClusters(NamedTuple):
    """Some micro-clusters, as arrays with one row for each."""

    weights: Floats
    centres: Floats
    scatters: Floats

    @property
    def radii(self) -> Floats:
        """The root mean square distance of each one's records from its centre."""
        return np.sqrt(self.scatters / self.weights)

    @classmethod
    def of(cls, records: Floats) -> "MicroClusters":
        """One for each record."""
        return cls(np.ones(len(records)), records, np.zeros(len(records)))

    @classmethod
    def read(cls, table: Floats) -> "MicroClusters":
        """A copy of those in a table."""
        return cls(table[WEIGHT].copy(), table[CENTRE:].T.copy(), table[SCATTER].copy())

    def table(self) -> Floats:
        table = empty_table(self.centres.shape[1], len(self.weights))
        table[WEIGHT], table[CENTRE:], table[SCATTER] = self.weights, self.centres.T, self.scatters
        return table

    def take(self, which: Ints | Flags | slice) -> "MicroClusters":
        return MicroClusters(*(part[which] for part in self))

    def join(self, other: "MicroClusters") -> "MicroClusters":
        return MicroClusters(*(np.concatenate(parts) for parts in zip(self, other, strict=True)))

    def pool(self, labels: Ints) -> "MicroClusters":
        """Merge those that share a label, in order of label. A negative weight and scatter subtract."""
        _, first, group = np.unique(labels, return_index=True, return_inverse=True)
        weights = np.bincount(group, self.weights).astype(float)
        # Measuring from a member keeps the centre of identical records exact.
        offsets = self.centres - self.centres[first[group]]
        sums = np.column_stack([np.bincount(group, self.weights * offset) for offset in offsets.T])
        shifts = sums / np.where(weights > 0, weights, np.inf)[:, None]
        offsets -= shifts[group]
        scatters = np.bincount(group, self.scatters + self.weights * np.einsum("ij,ij->i", offsets, offsets))
        return MicroClusters(weights, self.centres[first] + shifts, np.maximum(scatters, 0.0))


def empty_table(dimensions: int, slots: int) -> Floats:
    return np.zeros((CENTRE + dimensions, slots))


def squared_distances(points: Floats, centres: Floats) -> Floats:
    """A matrix with a row for each point and a column for each centre."""
    squares = np.empty((len(points), len(centres)))
    _measure_all(MicroClusters.of(centres).table(), np.ascontiguousarray(points), squares)
    return squares


def nearest_centres(points: Floats, centres: Floats) -> tuple[Ints, Floats]:
    """For each point, the index of the nearest centre and the squared distance to it."""
    indices, squares = np.empty(len(points), np.int64), np.empty(len(points))
    table = MicroClusters.of(centres).table()
    _nearest_all(table, np.ascontiguousarray(points), np.empty(len(centres)), indices, squares)
    return indices, squares


def neighbour_squares(centres: Floats) -> tuple[Ints, Floats]:
    """For each centre, the index of the nearest other one and the squared distance to it."""
    squares = squared_distances(centres, centres)
    np.fill_diagonal(squares, np.inf)
    return squares.argmin(axis=1), squares.min(axis=1)


@compiled
def measure(table: Floats, start: int, stop: int, point: Floats, squares: Floats) -> None:
    """Write the squared distances from a point to slots start..stop at the front of `squares`."""
    # Unsigned indices spare numba its test for negative ones, which would prevent vectorising.
    first, count = np.uint64(start), np.uint64(stop - start)
    for j in range(count):
        squares[j] = 0.0
    for axis in range(len(point)):
        value = point[axis]
        for j in range(count):
            gap = table[CENTRE + axis, first + j] - value
            squares[j] += gap * gap


@compiled
def nearest(table: Floats, start: int, stop: int, point: Floats, squares: Floats) -> tuple[int, float]:
    """The nearest of slots start..stop and its squared distance, which is infinite if there are none."""
    measure(table, start, stop, point, squares)
    best, least = 0, np.inf
    for j in range(stop - start):
        if squares[j] < least:
            best, least = j, squares[j]
    return start + best, least


@compiled
def scatter_with(table: Floats, slot: int, square: float, weight: float, scatter: float) -> float:
    """A slot's scatter if it absorbed a micro-cluster at the given squared distance."""
    held = table[WEIGHT, slot]
    return table[SCATTER, slot] + scatter + square * held * weight / (held + weight)


@compiled
def absorb(table: Floats, slot: int, point: Floats, weight: float, scatter: float) -> None:
    """Merge a micro-cluster into a slot. A record is one with weight 1 and scatter 0."""
    share = weight / (table[WEIGHT, slot] + weight)
    square = 0.0
    for axis in range(len(point)):
        gap = point[axis] - table[CENTRE + axis, slot]
        table[CENTRE + axis, slot] += share * gap
        square += gap * gap
    table[SCATTER, slot] = scatter_with(table, slot, square, weight, scatter)
    table[WEIGHT, slot] += weight


@compiled
def put(table: Floats, slot: int, point: Floats, weight: float, scatter: float) -> None:
    """Start a micro-cluster in a slot."""
    table[WEIGHT, slot], table[SCATTER, slot] = weight, scatter
    for axis in range(len(point)):
        table[CENTRE + axis, slot] = point[axis]


@compiled
def copy_centre(table: Floats, slot: int, point: Floats) -> None:
    for axis in range(len(point)):
        point[axis] = table[CENTRE + axis, slot]


@compiled
def _measure_all(table: Floats, points: Floats, squares: Floats) -> None:
    for i in range(len(points)):
        measure(table, np.int64(0), table.shape[1], points[i], squares[i])


@compiled
def _nearest_all(table: Floats, points: Floats, scratch: Floats, indices: Ints, squares: Floats) -> None:
    for i in range(len(points)):
        indices[i], squares[i] = nearest(table, np.int64(0), table.shape[1], points[i], scratch)
