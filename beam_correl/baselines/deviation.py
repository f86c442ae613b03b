"""Snapshot deviation, after Yang (ICDE 2003) as Chen describes it. The split and merge rules are our own."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from beam_correl.baselines.common import checked_ticks
from beam_correl.core import Floats, Ints
from beam_correl.core.errors import InputError, positive, whole


class SnapshotDeviation:
    """Streams are close if their values are: the distance is a fading mean of |x − y|.

    Args:
        threshold: The largest distance allowed within a cluster.
        k: Instead of a threshold, the number of clusters, made by complete linkage.
        decay: A tick of age a weighs decay^a.
    """

    def __init__(self, threshold: float | None = None, *, k: int | None = None, decay: float = 1.0) -> None:
        if (threshold is None) == (k is None):
            raise InputError("give either threshold or k")
        self.threshold = np.inf if threshold is None else positive("threshold", threshold)
        self.k = None if k is None else whole("k", k, 1)
        self.decay = 1.0 if decay == 1 else positive("decay", decay, below=1)
        self.n_ticks, self._weight = 0, 0.0
        self._sums: Floats = np.empty((0, 0))  # above the diagonal
        self._labels: Ints | None = None

    def partial_fit(self, values: ArrayLike) -> Self:
        """Take the next ticks: a row for each, and a column for each stream."""
        streams = np.ascontiguousarray(checked_ticks(values, len(self._sums), self.n_ticks).T)
        count, ticks = streams.shape
        if not len(self._sums):
            self._sums = np.zeros((count, count))
        weights, fading = self.decay ** np.arange(ticks)[::-1], self.decay**ticks
        self._sums *= fading
        for i in range(count - 1):
            self._sums[i, i + 1 :] += np.abs(streams[i + 1 :] - streams[i]) @ weights
        self._weight = fading * self._weight + float(weights.sum())
        self.n_ticks += ticks
        return self

    def distances(self) -> Floats:
        if not self.n_ticks:
            raise InputError("there are no ticks yet; call partial_fit first")
        return (self._sums + self._sums.T) / self._weight

    def cluster(self) -> Ints:
        """Each stream's cluster. With a threshold, the last call's clusters are split and merged to fit it."""
        distances = self.distances()
        if self.k or self._labels is None:
            labels = np.arange(len(distances))
        else:
            labels = _split(distances, self._labels, self.threshold)
        self._labels = _merge(distances, labels, self.threshold, self.k or 1)
        return self._labels.copy()


def _split(distances: Floats, labels: Ints, threshold: float) -> Ints:
    """Part each cluster that is too wide around its farthest pair, until none is."""
    labels, waiting = labels.copy(), np.unique(labels).tolist()
    while waiting:
        members = np.flatnonzero(labels == (label := waiting.pop()))
        within = distances[np.ix_(members, members)]
        one, other = divmod(int(within.argmax()), len(members))
        if within[one, other] > threshold:
            labels[members[within[other] < within[one]]] = new = labels.max() + 1
            waiting += [label, new]
    return labels


def _merge(distances: Floats, labels: Ints, threshold: float, fewest: int) -> Ints:
    """Join the two clusters whose farthest members are closest, while their union fits."""
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    order, starts = np.argsort(labels), np.cumsum(sizes) - sizes
    widths = np.maximum.reduceat(np.maximum.reduceat(distances[order], starts)[:, order], starts, axis=1)
    np.fill_diagonal(widths, np.inf)
    for _ in range(len(sizes) - fewest):
        kept, gone = divmod(int(widths.argmin()), len(widths))
        if widths[kept, gone] > threshold:
            break
        widths[kept] = widths[:, kept] = np.maximum(widths[kept], widths[gone])
        widths[gone] = widths[:, gone] = np.inf
        labels[labels == gone] = kept
    return np.unique(labels, return_inverse=True)[1]
