"""Euclidean k-means, which DFT-cluster and ADAPTIVE-cluster end with."""

from typing import NamedTuple

import numpy as np

from beam_correl.core.arrays import Floats, Ints

_MAX_ITERATIONS = 100


class Fit(NamedTuple):
    labels: Ints  # from 0, with none left out
    centres: Floats
    errors: Floats  # each point's squared distance to its centre

    @property
    def cost(self) -> float:
        return float(self.errors.sum())


def squared_distances(points: Floats, centres: Floats) -> Floats:
    """By a matrix product, so the points should lie near zero."""
    lengths = np.einsum("ij,ij->i", points, points)[:, None] + np.einsum("ij,ij->i", centres, centres)
    return np.maximum(lengths - 2 * points @ centres.T, 0)


def refine(points: Floats, labels: Ints, k: int) -> Fit:
    """Lloyd's algorithm from a partition. While there are under k clusters, the worst-served point opens one."""
    for _ in range(_MAX_ITERATIONS):
        present, labels = np.unique(labels, return_inverse=True)
        members = labels == np.arange(len(present))[:, None]
        centres = (members / members.sum(axis=1, keepdims=True)) @ points
        squares = squared_distances(points, centres)
        fit = Fit(labels, centres, squares[np.arange(len(points)), labels])
        labels, worst = squares.argmin(axis=1), fit.errors.argmax()
        if len(present) < k and (points[members[fit.labels[worst]]] != points[worst]).any():
            labels[worst] = len(present)
        if np.array_equal(labels, fit.labels):
            break
    return fit


def kmeans(points: Floats, k: int, random: np.random.Generator, starts: int = 10) -> Fit:
    """The best of several runs from k-means++ seeds."""
    return min((refine(points, _seeded(points, k, random), k) for _ in range(starts)), key=lambda f: f.cost)


def _seeded(points: Floats, k: int, random: np.random.Generator) -> Ints:
    squares = squared_distances(points, points[random.integers(len(points), size=1)])
    while squares.shape[1] < k and (errors := squares.min(axis=1)).any():
        seed = random.choice(len(points), 1, p=errors / errors.sum())
        squares = np.hstack([squares, squared_distances(points, points[seed])])
    return squares.argmin(axis=1)
