"""What the baselines share: the check of their input, and k-means."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from beam_correl.core import Floats, InputError, Ints


def checked_ticks(values: ArrayLike, streams: int, first_tick: int) -> Floats:
    """A matrix with a row per tick. `streams` is 0 if any number will do."""
    try:
        matrix = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"values must be rows of numbers, all of one length: {error}") from error
    if matrix.ndim != 2 or not matrix.shape[1] or matrix.shape[1] != (streams or matrix.shape[1]):
        raise InputError(f"values must have the shape (ticks, {streams or 'streams'}), not {matrix.shape}")
    if not np.isfinite(matrix).all():
        tick, stream = np.argwhere(~np.isfinite(matrix))[0]
        raise InputError(
            f"stream {stream} has a gap at tick {first_tick + tick} (counting from 0); the baselines take none"
        )
    return matrix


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
