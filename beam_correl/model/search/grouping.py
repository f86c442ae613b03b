"""Streams in given clusters, and how well they sit there."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from beam_correl.core.arrays import Floats, Ints, within_one

TIE = 1e-5  # correlations this close are equal, so that rounding decides nothing
TINY = 1e-12


def strength(own: Floats, square: Floats) -> Floats:
    """Correlation with the other members' mean, from the dot with the cluster's sum and that sum's square."""
    with_others = own - 1
    others = square - own - with_others
    others[others <= 1e-4] = np.inf
    return with_others / np.sqrt(others)


class Grouping(ABC):
    """Streams with a cluster each, numbered from 0.

    `signs` is None when mirror images are far apart. Otherwise it holds +1 or -1 for each stream,
    which turns the stream to face its cluster.
    """

    def __init__(self, labels: Ints, signs: Floats | None) -> None:
        self.labels, self.signs, self.sizes = labels, signs, np.bincount(labels)
        if np.count_nonzero(self.sizes) < len(self.sizes):  # close the holes that emptied clusters leave
            self.labels, self.sizes = ((self.sizes > 0).cumsum() - 1)[labels], self.sizes[self.sizes > 0]
        self.k = len(self.sizes)

    @property
    @abstractmethod
    def own(self) -> Floats:
        """Each stream's summed correlation with its cluster's members, itself included."""

    @property
    @abstractmethod
    def squares(self) -> Floats:
        """For each cluster, the sum of its members' `own`."""

    @property
    @abstractmethod
    def grand_square(self) -> float:
        """The sum of every stream's correlation with every stream, whatever their signs."""

    @abstractmethod
    def with_centres(self, streams: Ints) -> Floats:
        """These streams' correlations with every cluster's mean, as they are and not turned by their signs."""

    @cached_property
    def strengths(self) -> Floats:
        return strength(self.own, self.squares[self.labels])

    def reported_strengths(self) -> Floats:
        """A lone stream has none."""
        strengths = within_one(self.strengths)
        if 1 in self.sizes.tolist():
            strengths[self.sizes[self.labels] == 1] = np.nan
        return strengths


class MatrixGrouping(Grouping):
    """Judged from a matrix of correlations. It cannot be searched, but it needs no vectors."""

    def __init__(self, correlations: Floats, labels: Ints, signs: Floats | None) -> None:
        super().__init__(labels, signs)
        self._correlations, home = correlations, np.arange(len(labels)) * self.k + self.labels
        membership = np.zeros((len(labels), self.k))
        membership.put(home, 1.0 if signs is None else signs)
        self._dots = correlations.dot(membership)  # of each stream with each cluster's sum
        self._own = self._dots.take(home) if signs is None else self._dots.take(home) * signs
        self._squares = np.asarray(np.bincount(self.labels, self._own), np.float64)

    @property
    def own(self) -> Floats:
        return self._own

    @property
    def squares(self) -> Floats:
        return self._squares

    @cached_property
    def grand_square(self) -> float:
        return float((self._dots if self.signs is None else self._correlations).sum())

    def with_centres(self, streams: Ints) -> Floats:
        return np.asarray(self._dots[streams] / np.sqrt(np.abs(self.squares) + TINY))

    def is_settled(self, luck: float) -> bool:
        """Whether no stream is nearer another centre, but for correlations within `luck` of zero."""
        lengths = np.sqrt(np.abs(self.squares) + TINY)
        offers = (self._dots if self.signs is None else np.abs(self._dots)) / lengths
        if self.strengths.min() < -luck:
            return False
        return not np.count_nonzero(np.maximum(self.own / lengths[self.labels] + TIE, luck) < offers.T)
