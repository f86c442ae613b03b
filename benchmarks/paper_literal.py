"""CORREL-cluster with Chen's formulas as printed: raw sums, add and subtract, the distance 1/ρ, the least G.

One slip is mended, as nothing works with it: Theorem 3.2 divides by the ticks here, not by the streams.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

MAX_ITERATIONS = 100


class Partition(NamedTuple):
    objective: float  # G
    centres: np.ndarray
    labels: np.ndarray


def literal_windows(
    values: np.ndarray, horizon: int, segment: int, k: int, adjust: bool
) -> Iterator[np.ndarray]:
    """The labels of each window."""
    ring, sums, products = deque(), 0.0, 0.0
    centres = np.random.default_rng(0).choice(values.shape[1], k, replace=False)
    for stop in range(segment, len(values) + 1, segment):
        new = values[stop - segment : stop]
        ring.append((new.sum(axis=0), new.T @ new))
        old = ring.popleft() if stop > horizon else (0.0, 0.0)
        sums, products = sums + ring[-1][0] - old[0], products + ring[-1][1] - old[1]
        if stop >= horizon:
            scatter = products - np.outer(sums, sums) / horizon
            distances = np.sqrt(np.outer(scatter.diagonal(), scatter.diagonal())) / scatter
            best = correlation_kmeans(distances, centres)
            best = adjust_k(distances, best) if adjust else best
            centres = best.centres
            yield best.labels


def correlation_kmeans(distances: np.ndarray, centres: np.ndarray) -> Partition:
    for _ in range(MAX_ITERATIONS):
        labels = distances[:, centres].argmin(axis=1)
        labels[centres] = np.arange(len(centres))  # a negative 1/ρ would draw a centre out of its own cluster
        previous, centres = centres, np.array([_centre(distances, labels == c) for c in range(len(centres))])
        if np.array_equal(previous, centres):
            break
    return Partition(distances[np.arange(len(labels)), centres[labels]].sum(), centres, labels)


def adjust_k(distances: np.ndarray, current: Partition) -> Partition:
    _, centres, labels = current
    options = [current]
    if len(centres) < len(labels):
        own = distances[np.arange(len(labels)), centres[labels]]
        own[centres] = -np.inf
        options.append(correlation_kmeans(distances, np.append(centres, own.argmax())))
    if len(centres) > 1:
        between = distances[np.ix_(centres, centres)] + np.diag(np.full(len(centres), np.inf))
        pair = list(divmod(between.argmin(), len(centres)))
        merged = _centre(distances, np.isin(labels, pair))
        options.append(correlation_kmeans(distances, np.append(np.delete(centres, pair), merged)))
    return min(options, key=lambda partition: partition.objective)


def _centre(distances: np.ndarray, is_member: np.ndarray) -> int:
    members = np.flatnonzero(is_member)
    return members[distances[np.ix_(members, members)].sum(axis=0).argmin()]
