"""From micro-clusters to clusters: weighted k-means when k is known, linking when it is not."""

from typing import NamedTuple

import numpy as np

from beam_correl.core import Floats, Ints
from beam_correl.records.summary import MicroClusters, nearest_centres, squared_distances

NOISE = -1
_MAX_ITERATIONS = 100


class Clustering(NamedTuple):
    """A record takes the label of the nearest centre, or is noise if beyond that centre's reach."""

    centres: Floats
    labels: Ints
    reaches: Floats
    origin: Floats | float = 0.0
    converged: bool = True

    @classmethod
    def around(cls, centres: Floats, reach: Floats | float = np.inf) -> "Clustering":
        """A cluster for each centre."""
        return cls(centres, np.arange(len(centres)), np.broadcast_to(reach, len(centres)))

    def label(self, records: Floats) -> Ints:
        if not len(self.centres):
            return np.full(len(records), NOISE)
        indices, squares = nearest_centres(records - self.origin, self.centres)
        return np.where(np.sqrt(squares) <= self.reaches[indices], self.labels[indices], NOISE)


def weighted_kmeans(
    summary: MicroClusters, k: int, random: np.random.Generator, restarts: int = 10
) -> Floats:
    """The centres with the least weighted squared error over several runs of Lloyd's algorithm."""
    runs = (_lloyd(summary, _spread_seeds(summary, k, random)) for _ in range(restarts))
    return min(runs, key=lambda clusters: clusters.scatters.sum()).centres


def connected_labels(count: int, left: Ints, right: Ints) -> Ints:
    """Number the connected groups of `count` items, given links from each `left` to its `right`."""
    roots = np.arange(count)
    while (roots[left] != roots[right]).any():
        ends = roots[left], roots[right]
        np.minimum.at(roots, np.maximum(*ends), np.minimum(*ends))
        while (roots != roots[roots]).any():
            roots = roots[roots]
    return np.unique(roots, return_inverse=True)[1]


def peak_labels(densities: Floats, left: Ints, right: Ints, saddles: Floats, valley: float) -> Ints:
    """Like `connected_labels`, but two peaks stay apart if the density between them drops too far.

    A link has a density too, its saddle. The densest links come first, and one joins two groups if it
    reaches `valley` times the lower of their peaks.
    """
    parents, heights = list(range(len(densities))), densities.tolist()

    def peak(item: int) -> int:
        while parents[item] != item:
            parents[item] = parents[parents[item]]
            item = parents[item]
        return item

    order = np.argsort(-saddles, kind="stable")
    for one, other, saddle in zip(*(part[order].tolist() for part in (left, right, saddles)), strict=True):
        lower, higher = sorted((peak(one), peak(other)), key=heights.__getitem__)
        if saddle >= valley * heights[lower]:
            parents[lower] = higher
    return np.unique(np.array([peak(item) for item in range(len(parents))], np.int64), return_inverse=True)[1]


def _spread_seeds(summary: MicroClusters, k: int, random: np.random.Generator) -> Floats:
    """Greedy k-means++: draw a few candidates in proportion to their error, and keep the best."""
    weights, points, _ = summary
    chosen = [random.choice(len(points), p=weights / weights.sum())]
    errors = weights * squared_distances(points[chosen], points)[0]
    while len(chosen) < k and errors.any():
        candidates = random.choice(len(points), 4 + int(np.log(k)), p=errors / errors.sum())
        outcomes = np.minimum(errors, weights * squared_distances(points[candidates], points))
        best = outcomes.sum(axis=1).argmin()
        chosen.append(candidates[best])
        errors = outcomes[best]
    return points[chosen]


def _lloyd(summary: MicroClusters, centres: Floats) -> MicroClusters:
    for _ in range(_MAX_ITERATIONS):
        clusters = summary.pool(nearest_centres(summary.centres, centres)[0])
        if np.array_equal(clusters.centres, centres):
            break
        centres = clusters.centres
    return clusters
