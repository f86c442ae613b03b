"""What chance can produce in a window, and so what one more cluster has to earn."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from beam_correl.core.arrays import Flags, Floats
from beam_correl.core.search.partition import strength

Pair = tuple[np.ndarray, np.ndarray]

_SHARE_OF_NOISE_EDGE = 0.6
_FEW_STREAMS = 150  # below this, gains shrink faster than the noise edge does
_UNRELATED = 0.35  # a group stands apart if it correlates with the other this much less than with itself
_TOLERATED_DILUTION = 0.15  # misfit per member that unrelated streams may add to a cluster


def chance_level(effective_ticks: float) -> float:
    """The strength that an unrelated stream stays under: three standard errors."""
    return 3 / math.sqrt(effective_ticks)


@dataclass(frozen=True)
class Penalty:
    streams: int
    effective_ticks: float
    damped_share: float = 0.0  # variance that all streams share, and that the search does not see

    @cached_property
    def chance(self) -> float:
        """The chance level, capped so that the search still tells smooth series apart."""
        return min(0.5, chance_level(self.effective_ticks))

    @cached_property
    def surprise(self) -> float:
        """A correlation that chance gives to none of all the pairs of streams."""
        deviations = 2 * math.sqrt(math.log(self.streams + 1)) + 1.5
        return math.tanh(deviations / math.sqrt(max(self.effective_ticks - 3, 0.1)))

    @cached_property
    def per_cluster(self) -> float:
        """A share of what the strongest direction of pure noise explains (the Marchenko–Pastur edge)."""
        edge = _SHARE_OF_NOISE_EDGE * ((1 + math.sqrt(self.streams / self.effective_ticks)) ** 2 - 1)
        eased = edge * math.sqrt(self.streams / _FEW_STREAMS)
        return min(edge, max(eased, float(self._of_picking(np.array(4.0)))))

    def stands_apart(self, within: Floats, across: Floats) -> Flags:
        """Whether a correlation `across` groups is slight beside the one `within`, before any damping."""
        shared, rest = self.damped_share, 1 - self.damped_share
        return shared + rest * across < _UNRELATED * (shared + rest * within)

    def between(self, sizes: Pair, squares: Pair, cross: np.ndarray) -> Floats:
        """The price of keeping two groups apart, from their sizes and the dot products of their sums.

        The full price is right for shades of one signal. A coherent group that is unrelated to the
        other pays only for being significant, so that tiny clusters survive among thousands of streams.
        A few streams that follow nothing are no cluster: they stay, as weak members, while they do little harm.
        """
        first_is_smaller = sizes[0] <= sizes[1]
        small, large = np.maximum(np.minimum(*sizes), 1), np.maximum(np.maximum(*sizes), 1)
        square = np.where(first_is_smaller, *squares)
        large_square = np.where(first_is_smaller, squares[1], squares[0])
        is_coherent = strength(square / small, square) > self.chance
        cohesion = (square - small) / np.maximum(small * (small - 1), 1)
        is_distinct = is_coherent & self.stands_apart(cohesion, cross / (small * large))
        is_residue = ~is_coherent & (strength(large_square / large, large_square) > 2 * self.chance)
        price = np.where(is_distinct, np.minimum(self.per_cluster, self._of_picking(small)), self.per_cluster)
        return np.where(is_residue, np.maximum(price, _TOLERATED_DILUTION * large), price)

    def _of_picking(self, size: Floats) -> Floats:
        """More than the luckiest `size` streams out of all would gain."""
        return 6 * size * (np.log(np.maximum(self.streams / size, 1)) + 1) / self.effective_ticks
