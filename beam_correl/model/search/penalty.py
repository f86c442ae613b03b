"""What chance can produce in a window, and so what one more cluster has to earn."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from beam_correl.core.arrays import Floats, Ints
from beam_correl.model.search import constants
from beam_correl.model.search.grouping import strength

Pair = tuple[np.ndarray, np.ndarray]


def chance_level(effective_ticks: float) -> float:
    """The strength that an unrelated stream stays under: three standard errors."""
    return constants.CHANCE_ERRORS / math.sqrt(effective_ticks)


@dataclass(frozen=True, eq=False)
class Penalty:
    streams: int
    effective_ticks: float
    damped: Floats | None = None  # each stream's loading on the part of the common mode that is hidden

    @cached_property
    def chance(self) -> float:
        """The chance level, capped so that the search still tells smooth series apart."""
        return min(constants.HIGHEST_CHANCE, chance_level(self.effective_ticks))

    @cached_property
    def surprise(self) -> float:
        """A correlation that chance gives to none of all the pairs of streams."""
        deviations = 2 * math.sqrt(math.log(self.streams + 1)) + constants.PAIR_MARGIN
        return math.tanh(deviations / math.sqrt(max(self.effective_ticks - 3, 0.1)))

    @cached_property
    def per_cluster(self) -> float:
        """A share of what the strongest direction of pure noise explains (the Marchenko–Pastur edge)."""
        edge = constants.SHARE_OF_NOISE_EDGE * ((1 + math.sqrt(self.streams / self.effective_ticks)) ** 2 - 1)
        eased = edge * math.sqrt(self.streams / constants.FEW_STREAMS)
        return min(edge, max(eased, float(self._of_picking(np.array(constants.LUCKY_GROUP)))))

    @cached_property
    def unrelated(self) -> float:
        """A group stands apart from another if they correlate under this share of its own cohesion.

        Among hundreds of groups some correlate by chance, so a short window allows more.
        """
        return min(
            constants.MOST_UNRELATED,
            constants.UNRELATED + chance_level(self.effective_ticks) * constants.UNRELATED_PER_CHANCE,
        )

    def subset(self, streams: Ints) -> "Penalty":
        return Penalty(
            len(streams), self.effective_ticks, None if self.damped is None else self.damped[streams]
        )

    def between(self, sizes: Pair, squares: Pair, cross: np.ndarray, damped: Pair | None) -> Floats:
        """The price of keeping two groups apart, from their sizes and the dot products of their sums.

        `damped` has each group's sum of the loadings of that name, if there are any.

        The full price is right for shades of one signal. A coherent group that is unrelated to the
        other pays only for being significant, so that tiny clusters survive among thousands of streams.
        A few streams that follow nothing are no cluster: they stay, as weak members, while they do little harm.
        """
        first_is_smaller = sizes[0] <= sizes[1]
        small, large = np.maximum(np.minimum(*sizes), 1), np.maximum(np.maximum(*sizes), 1)
        square = np.where(first_is_smaller, *squares)
        large_square = np.where(first_is_smaller, squares[1], squares[0])
        is_coherent = strength(square / small, square) > self.chance
        within, across = (square - small) / np.maximum(small * (small - 1), 1), cross / (small * large)
        if damped:  # whether groups are related is judged on their real correlations, so it is undone
            own = np.where(first_is_smaller, *damped) / small
            other = np.where(first_is_smaller, damped[1], damped[0]) / large
            within = own**2 + (1 - own**2) * within
            across = own * other + np.sqrt((1 - own**2) * (1 - other**2)) * across
        is_distinct = is_coherent & (across < self.unrelated * within)
        is_residue = ~is_coherent & (
            strength(large_square / large, large_square) > constants.FIRM_HOST * self.chance
        )
        price = np.where(is_distinct, np.minimum(self.per_cluster, self._of_picking(small)), self.per_cluster)
        return np.where(is_residue, np.maximum(price, constants.TOLERATED_DILUTION * large), price)

    def _of_picking(self, size: Floats) -> Floats:
        """More than the luckiest `size` streams out of all would gain."""
        return (
            constants.PICKING_PRICE
            * size
            * (np.log(np.maximum(self.streams / size, 1)) + 1)
            / self.effective_ticks
        )
