"""DFT-cluster (Beringer and Hüllermeier, Data & Knowledge Engineering 2006)."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from beam_correl.baselines.common import Fit, checked_ticks, kmeans, refine, squared_distances
from beam_correl.core import Floats, Ints
from beam_correl.core.errors import InputError, whole


class DftCluster:
    """k-means on the low frequencies of each standardised stream, over a sliding window.

    Args:
        k: The number of clusters, or where it starts if `adapt_k` is set.
        window: The ticks that are compared.
        block: The window slides, and the streams are clustered, once in this many ticks.
        coefficients: How many Fourier coefficients to keep, after the constant one. At most window / 2 exist.
        adapt_k: At each block, also try k − 1 and k + 1, and keep the best separated.
        restarts: Fresh starts of k-means at each block, beside the one from the last block's clusters.
    """

    def __init__(
        self,
        k: int,
        window: int,
        block: int,
        coefficients: int = 30,
        *,
        adapt_k: bool = False,
        restarts: int = 0,
        seed: int = 0,
    ) -> None:
        self.k, self.window, self.block = (
            whole("k", k, 1),
            whole("window", window, 2),
            whole("block", block, 1),
        )
        if window % block:
            raise InputError(f"window {window} must be a multiple of block {block}")
        self.coefficients = min(whole("coefficients", coefficients, 1), window // 2)
        self.adapt_k, self.restarts = adapt_k, whole("restarts", restarts, 0)
        self._random = np.random.default_rng(seed)
        self._blocks = 0
        self._pending: Floats = np.empty((0, 0))
        self._labels: Ints | None = None

    @property
    def labels(self) -> Ints:
        """Each stream's cluster, in the window that ends with the last whole block."""
        self._require_window()
        assert self._labels is not None
        return self._labels.copy()

    def partial_fit(self, values: ArrayLike) -> Self:
        """Take the next ticks: a row for each, and a column for each stream."""
        ticks = checked_ticks(values, self._pending.shape[1], self._blocks * self.block + len(self._pending))
        if len(self._pending):
            ticks = np.concatenate([self._pending, ticks])
        finished = len(ticks) - len(ticks) % self.block
        for start in range(0, finished, self.block):
            self._slide(ticks[start : start + self.block].T)
            if self._blocks * self.block >= self.window:
                self._cluster(self.features())
        self._pending = ticks[finished:].copy()
        return self

    def features(self) -> Floats:
        """A row per stream. With every coefficient, two rows' squared distance is 2 × window × (1 − ρ)."""
        self._require_window()
        deviations = np.sqrt(self._variances.mean(axis=0) + self._means.var(axis=0))
        # A coefficient stands for its conjugate too, except at the highest frequency, which has none.
        counts = np.where(2 * np.arange(1, self.coefficients + 1) == self.window, 1, 2)
        scales = np.sqrt(counts / self.window) / np.where(deviations > 0, deviations, np.inf)[:, None]
        return (self._spectrum * scales).view(np.float64)

    def _require_window(self) -> None:
        if self._blocks * self.block < self.window:
            raise InputError(f"the first window needs {self.window} ticks")

    def _start(self, block: Floats) -> None:
        streams, slots = len(block), self.window // self.block
        self._origin = block[:, :1].copy()
        self._ring = np.zeros((slots, streams, self.block))
        self._means, self._variances = np.zeros((slots, streams)), np.zeros((slots, streams))
        self._spectrum = np.zeros((streams, self.coefficients), complex)
        turns = -2j * np.pi * np.arange(1, self.coefficients + 1) / self.window
        self._basis = np.exp(np.arange(self.block)[:, None] * turns).view(np.float64)
        self._shift = np.exp(-self.block * turns)

    def _slide(self, block: Floats) -> None:
        if not self._blocks:
            self._start(block)
        block, slot = block - self._origin, self._blocks % len(self._ring)
        change = block - self._ring[slot]
        self._ring[slot] = block
        self._means[slot], self._variances[slot] = block.mean(axis=1), block.var(axis=1)
        self._blocks += 1
        if slot + 1 < len(self._ring):
            self._spectrum = self._shift * (self._spectrum + (change @ self._basis).view(complex))
        else:  # the ring is in time order, so this is the moment to shed rounding errors
            self._spectrum = np.fft.rfft(np.hstack(list(self._ring)))[:, 1 : self.coefficients + 1].copy()

    def _cluster(self, points: Floats) -> None:
        if self._labels is None:
            fit = kmeans(points, self.k, self._random)
        else:
            fit = refine(points, self._labels, self.k)
            if self.restarts:
                fit = min(fit, kmeans(points, self.k, self._random, self.restarts), key=lambda f: f.cost)
        if self.adapt_k:
            fit = max([fit, *_neighbouring_fits(points, fit)], key=lambda f: _separation(points, f))
            self.k = len(fit.centres)
        self._labels = fit.labels


def _neighbouring_fits(points: Floats, fit: Fit) -> list[Fit]:
    """With one more cluster, and with the closest two merged. The index needs two clusters, and some error."""
    k = len(fit.centres)
    fits = [refine(points, fit.labels, k + 1)] if k + 1 < len(points) else []
    if k > 2:
        gaps = squared_distances(fit.centres, fit.centres)
        np.fill_diagonal(gaps, np.inf)
        kept, merged = divmod(int(gaps.argmin()), k)
        fits.append(refine(points, np.where(fit.labels == merged, kept, fit.labels), k - 1))
    return fits


def _separation(points: Floats, fit: Fit) -> float:
    """The Calinski–Harabasz index: the variance between clusters over the variance within."""
    count, k = len(points), len(fit.centres)
    between = count * float(points.var(axis=0).sum()) - fit.cost
    return 0.0 if k == 1 else between * (count - k) / ((k - 1) * fit.cost) if fit.cost else np.inf
