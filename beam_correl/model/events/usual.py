"""What is usual for a figure that every segment gives, and how rare a departure from that is."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from beam_correl.core.arrays import Flags, Floats

MEMORY = 24  # segments
FEWEST_SEGMENTS = 4  # before anything is unusual
FARTHEST = 3.0  # standard deviations; no departure teaches more, or one fault would hide the next

_TAIL_FROM = 2.0  # standard deviations
_TAIL_MEMORY = 0.99
_FARTHEST_EXCESS = 6.0
_PRIOR = 10, 5.0, 250  # departures into the tail, their summed excess and all departures, before any are seen


@dataclass(frozen=True, eq=False)
class Usual:
    """Fading means and variances, for an array of figures."""

    mean: Floats
    variance: Floats
    count: Floats

    def departures(self, figures: Floats, least_variance: Floats) -> tuple[Floats, Floats]:
        """How far each figure is above its mean, and the standard deviation of that distance."""
        return figures - self.mean, np.sqrt(
            np.maximum(self.variance, least_variance) * (1 + 1 / (self.count + 0.01))
        )

    def learned(self, distances: Floats, deviations: Floats, is_known: Flags) -> "Usual":
        reach = np.where(self.count < FEWEST_SEGMENTS, np.inf, FARTHEST * deviations)
        distances = np.minimum(np.maximum(distances, -reach), reach)
        count = np.minimum(self.count + is_known, MEMORY)
        rate = is_known / np.maximum(count, 1)
        # Welford's update. The first figure sets the mean, and says nothing of the variance.
        variance_rate = (is_known & (count > 1)) / np.maximum(count - 1, 1)
        variance = self.variance + variance_rate * (distances * distances * (1 - rate) - self.variance)
        return Usual(self.mean + rate * distances, variance, count)


@dataclass(frozen=True)
class Tail:
    """How often and how far this data's figures go beyond two standard deviations, taken to fall off exponentially.

    Shares jump and servers spike far more often than a normal law allows. Such data needs a larger departure.
    """

    beyond: float = 0.0
    excess: float = 0.0
    seen: float = 0.0

    def learned(self, departures: Floats) -> "Tail":
        """A departure of exactly zero is unknown."""
        excess = np.minimum(departures[departures > _TAIL_FROM] - _TAIL_FROM, _FARTHEST_EXCESS)
        return Tail(
            _TAIL_MEMORY * self.beyond + len(excess),
            _TAIL_MEMORY * self.excess + float(excess.sum()),
            _TAIL_MEMORY * self.seen + int(np.count_nonzero(departures)),
        )

    @property
    def _law(self) -> tuple[float, float]:
        beyond = self.beyond + _PRIOR[0]
        return beyond / (self.seen + _PRIOR[2]), (self.excess + _PRIOR[1]) / beyond

    def reached_with(self, chance: float) -> float:
        """The departure that is exceeded with this chance."""
        share, scale = self._law
        return _TAIL_FROM + scale * math.log(share / chance)

    def errors(self, departure: float) -> float:
        """The departure that would be as rare under a normal law."""
        share, scale = self._law
        return min(departure, normal_errors(share * math.exp(min((_TAIL_FROM - departure) / scale, 0))))


def normal_errors(chance: float) -> float:
    """The standard errors that a normal figure exceeds with this chance, either way."""
    return abs(NormalDist().inv_cdf(min(max(chance, 1e-300), 1) / 2))


def among(looks: int, errors: float) -> float:
    """A score: the standard errors that one look would need, to be as rare as the best of so many looks."""
    chance = math.erfc(errors / math.sqrt(2)) / 2
    if chance < 1e-200:
        return errors
    return normal_errors(-math.expm1(looks * math.log1p(-chance)))


def first_in(segments: float, times_before: float = 0) -> float:
    """The score of something certain, such as a silence: its rarity, by Laplace's rule of succession."""
    return normal_errors((times_before + 1) / (segments + 2))
