"""The newest segment by itself. A change shows here at once, while the window takes most of a horizon."""

from functools import cached_property

import numpy as np

from beam_correl.core.arrays import Floats, Ints
from beam_correl.core.block import Names, positions, realign
from beam_correl.model.ccr.forms import Ccr
from beam_correl.model.ccr.moments import SMALLEST
from beam_correl.model.ccr.profile import Vectors
from beam_correl.model.ccr.window import Window
from beam_correl.model.search.grouping import Grouping, MatrixGrouping
from beam_correl.model.search.partition import Partition

FEWEST_VALUES = 5  # in a segment, to judge a stream by it


class Newest:
    """A segment's figures for a window's streams, in that window's clusters."""

    def __init__(self, ccr: Ccr, streams: Names, clusters: Ints, signs: Floats) -> None:
        window = Window([ccr])
        profile, steps = window.profile, window.roughness(slice(None))
        self.ccr, self.streams, self.clusters, self.signs = ccr, streams, clusters, signs
        self.count = realign(profile.count, ccr.streams, streams, 0)
        self.variance = realign(profile.m2 / (profile.weight + SMALLEST), ccr.streams, streams, 0)
        self.step_variance = realign(steps[:, 0] / (steps[:, 1] + SMALLEST), ccr.streams, streams, 0)

        self._members = members = ((clusters >= 0) & (self.variance > 0) & (self.count >= 3)).nonzero()[0]
        # Correlation with the mean of the cluster's other members.
        self.recent = np.full(len(streams), np.nan)
        self.grouping: Grouping | None = None
        if len(members):
            source = members if len(ccr.streams) == len(streams) else positions(streams, ccr.streams)[members]
            labels, facing = clusters[members], signs[members] if signs.min() < 0 else None
            labels = labels - labels.min()
            if isinstance(profile.correlations, Vectors):
                self.grouping = Partition(profile.vectors.subset(source), labels, facing)
            else:
                self.grouping = MatrixGrouping(profile.among(source), labels, facing)
            self.recent[members] = self.grouping.reported_strengths()

    @cached_property
    def ids(self) -> Ints:
        """Of the grouping's clusters."""
        assert self.grouping
        ids = np.empty(self.grouping.k, np.int64)
        ids[self.grouping.labels] = self.clusters[self._members]
        return ids

    @cached_property
    def lag_one(self) -> Floats:
        lag_one = 1 - np.minimum(self.step_variance, 4 * self.variance) / (2 * self.variance + SMALLEST)
        return np.minimum(lag_one * (1 + 4 / self.ccr.ticks), 1)  # a short segment understates it

    @property
    def independence(self) -> Floats:
        """The share of each stream's ticks that count towards a correlation, given how smooth it is."""
        smoothness = np.square(np.maximum(self.lag_one, 0))
        return np.maximum((1 - smoothness) / (1 + smoothness), 0.01)

    @property
    def typical_ticks(self) -> float:
        """What the segment is worth for the variance that its streams share, which their slowest swing decides."""
        count = max(1, len(self._members))
        lag_one = max(float(self.lag_one[self._members].sum()) / count, 0)
        return float(self.count[self._members].sum()) / count * (1 - lag_one) / (1 + lag_one)

    def rivals(self, streams: Ints) -> tuple[Ints, Floats]:
        """For streams that have a `recent`: the other cluster that each follows most, and that correlation."""
        assert self.grouping
        places, each = self._members.searchsorted(streams), np.arange(len(streams))
        correlations = self.grouping.with_centres(places)
        if self.grouping.signs is not None:
            correlations = np.abs(correlations)
        correlations[each, self.grouping.labels[places]] = -1
        best = correlations.argmax(axis=1)
        return self.ids[best], correlations[each, best]
