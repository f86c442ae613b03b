"""COD summaries and ADAPTIVE-cluster queries (Dai, Huang, Yeh and Chen, IEEE TKDE 2006)."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from beam_correl.baselines.common import checked_ticks, kmeans
from beam_correl.core import Floats, Ints
from beam_correl.core.errors import InputError, whole


class FittedLines(NamedTuple):
    """Consecutive models of `span` ticks each, up to tick `stop`: a row per model, a column per stream."""

    span: int
    stop: int
    means: Floats
    slopes: Floats

    @property
    def start(self) -> int:
        return self.stop - self.span * len(self.means)

    def newest(self, count: int) -> "FittedLines":
        first = max(0, len(self.means) - count)
        return self._replace(means=self.means[first:].copy(), slopes=self.slopes[first:].copy())

    def then(self, later: "FittedLines") -> "FittedLines":
        means, slopes = np.concatenate([self.means, later.means]), np.concatenate([self.slopes, later.slopes])
        return later._replace(means=means, slopes=slopes)

    def merged(self, fanout: int, start: int) -> "FittedLines":
        """The least-squares line through each whole group of `fanout` models, from tick `start` on."""
        first, span = (start - self.start) // self.span, self.span * fanout
        count = (self.stop - start) // span
        rows, shape = slice(first, first + count * fanout), (count, fanout, self.means.shape[1])
        means, slopes = self.means[rows].reshape(shape), self.slopes[rows].reshape(shape)
        offsets = self.span * (np.arange(fanout) - (fanout - 1) / 2)
        moments = self.span * offsets @ means
        if self.span > 1:
            moments += _time_scatter(self.span) * slopes.sum(axis=1)
        return FittedLines(span, start + count * span, means.mean(axis=1), moments / _time_scatter(span))


class WindowClusters(NamedTuple):
    start: int  # ticks count from 0, and `stop` is not included
    stop: int
    labels: Ints


class AdaptiveCluster:
    """Keeps ever coarser fits to ever older values, and clusters any recent window from them.

    Args:
        bucket: The ticks in a model of the lowest level; the paper's B_t.
        fanout: The models that merge into one of the next level; the paper's B_h.
        kept: The models that each level keeps; the paper's m.
        model: "line" for least-squares lines, or "mean" for the paper's wavelet summary.
    """

    def __init__(self, bucket: int = 8, fanout: int = 2, kept: int = 32, *, model: str = "line") -> None:
        self.bucket, self.fanout = whole("bucket", bucket, 2), whole("fanout", fanout, 2)
        self.kept = whole("kept", kept, fanout)
        if model not in ("line", "mean"):
            raise InputError(f"model must be 'line' or 'mean', not {model!r}")
        self.model = model
        self.levels: list[FittedLines] = []  # finest first, starting with the ticks of the unfinished bucket

    @property
    def n_ticks(self) -> int:
        return self.levels[0].stop if self.levels else 0

    def partial_fit(self, values: ArrayLike) -> Self:
        """Take the next ticks: a row for each, and a column for each stream."""
        ticks = checked_ticks(values, self.levels[0].means.shape[1] if self.levels else 0, self.n_ticks)
        new, depth = FittedLines(1, self.n_ticks + len(ticks), ticks, np.zeros(ticks.shape)), 0
        while len(new.means):
            level = self.levels[depth].then(new) if depth < len(self.levels) else new
            merged_up_to = self.levels[depth + 1].stop if depth + 1 < len(self.levels) else 0
            new = level.merged(self.fanout if depth else self.bucket, merged_up_to)
            if self.model == "mean":
                new.slopes.fill(0)
            self.levels[depth : depth + 1] = [level.newest(self.kept if depth else level.stop - new.stop)]
            depth += 1
        return self

    def query(
        self, k: int, window: int, windows: int = 1, *, standardise: bool = False, seed: int = 0
    ) -> list[WindowClusters]:
        """Cluster up to `windows` consecutive windows, newest first, by Euclidean k-means.

        They go back as far as there are models no longer than a window. `standardise` gives each
        stream's approximation mean 0 and variance 1 first, so that shapes are compared and not levels.
        """
        k, window, windows = whole("k", k, 1), whole("window", window, 1), whole("windows", windows, 1)
        oldest = min((level.start for level in self.levels if level.span <= window), default=0)
        if self.n_ticks - oldest < window:
            raise InputError(
                f"a window of {window} ticks needs more than the {self.n_ticks - oldest} at hand"
            )
        results, random = [], np.random.default_rng(seed)
        for stop in range(self.n_ticks, oldest + window - 1, -window)[:windows]:
            points = self.features(stop - window, stop, standardise)
            labels = kmeans(points - points.mean(axis=0), k, random).labels
            results.append(WindowClusters(stop - window, stop, labels))
        return results

    def approximation(self, start: int, stop: int) -> Floats:
        """The streams over these ticks, as the finest models at hand have them."""
        spans, means, slopes = self._cover(start, stop)
        offsets = np.arange(stop - start) - np.repeat(np.cumsum(spans) - (spans + 1) / 2, spans)
        return np.repeat(means, spans, axis=0) + offsets[:, None] * np.repeat(slopes, spans, axis=0)

    def features(self, start: int, stop: int, standardise: bool = False) -> Floats:
        """A short row per stream. Distances between rows are those between the `approximation`s."""
        spans, means, slopes = self._cover(start, stop)
        if standardise:
            means = means - means[0]  # so that a constant stream comes to exactly zero
            means -= np.average(means, axis=0, weights=spans)
        points = np.hstack([means.T * np.sqrt(spans), slopes.T * np.sqrt(_time_scatter(spans))])
        if standardise:
            deviations = np.linalg.norm(points, axis=1, keepdims=True) / np.sqrt(stop - start)
            points /= np.where(deviations > 0, deviations, 1)
        return points

    def _cover(self, start: int, stop: int) -> tuple[Ints, Floats, Floats]:
        """The spans, means and slopes of the pieces that tile these ticks, oldest first."""
        oldest = min((level.start for level in self.levels), default=0)
        if not oldest <= start < stop <= self.n_ticks:
            raise InputError(f"ticks {start} to {stop} are not within {oldest} to {self.n_ticks}")
        pieces = list(self._pieces(start, stop))[::-1]
        spans, means, slopes = (np.concatenate(parts) for parts in zip(*pieces, strict=True))
        return spans, means, slopes

    def _pieces(self, start: int, stop: int) -> Iterator[tuple[Ints, Floats, Floats]]:
        for level in self.levels:
            edges = np.arange(level.start, level.stop + 1, level.span)
            cut = np.clip(edges, start, stop)
            used = np.diff(cut) > 0
            # A line that is cut short keeps its slope, and its mean moves with its middle.
            moves = (cut[:-1] + cut[1:] - edges[:-1] - edges[1:])[used, None] / 2
            yield np.diff(cut)[used], level.means[used] + moves * level.slopes[used], level.slopes[used]
            stop = int(cut[0])


def _time_scatter(span: int | Ints) -> Floats:
    """Σ (t − mean t)² over this many consecutive ticks."""
    ticks = np.asarray(span, np.float64)
    return ticks * (ticks**2 - 1) / 12
