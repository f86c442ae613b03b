"""A window as the search sees it, and how much each stream's correlations there can be trusted."""

import math
from functools import cached_property

import numpy as np

from beam_correl.core.arrays import Flags, Floats, Ints
from beam_correl.core.parallel import for_each, row_chunks
from beam_correl.model.ccr.profile import Vectors
from beam_correl.model.ccr.window import Window
from beam_correl.model.search import constants
from beam_correl.model.search.grouping import Grouping
from beam_correl.model.search.partition import Partition
from beam_correl.model.search.taming import Tamed, filled, tamed, to_unit_length

_MEDIAN_OF_NORMAL = 0.6745  # of its absolute value


class View:
    """Some of a window's streams. Everything here counts them from 0, in the order given.

    A plain window has no wild value, no smooth stream and no uneven gaps. The textbook's standard errors hold
    for it, and it is searched as it is. Any other is searched on tamed rows.
    """

    def __init__(self, window: Window, streams: Ints) -> None:
        self.window, self.streams = window, streams
        self._probes = streams[:: -(-len(streams) // (256 if window.ticks < 512 else 64)) or 1]
        self._lag_one = window.autocorrelations(self._probes)
        self.is_plain = not len(streams) or self._looks_plain() or not window.held.is_spread

    def _looks_plain(self) -> bool:
        window, profile, streams = self.window, self.window.profile, self.streams
        if window.ticks < constants.FEWEST_TO_TAME:
            return True
        if (
            np.abs(self._lag_one).max()
            > constants.SMOOTH + constants.PLAIN_ERRORS / window.weighted_ticks**0.5
        ):
            return False
        farthest = luckiest(len(streams) * window.ticks) + constants.WILD_MARGIN
        if np.count_nonzero((window.peaks * profile.weight > farthest**2 * profile.m2)[streams]):
            return False
        return _are_scattered(window.ticks - profile.count[streams], window.ticks)

    @cached_property
    def _tamed(self) -> Tamed:
        return tamed(self.window.held, self.streams)

    @cached_property
    def vectors(self) -> Vectors:
        if self.is_plain:
            return self.window.profile.vectors.subset(self.streams)
        return Vectors.of(filled(self._tamed, self.worth))

    @cached_property
    def by_tick(self) -> Vectors:
        """Vectors with a column for each of the window's held ticks, in order."""
        if not self.is_plain:
            return self.vectors
        if self.window.is_in_rows:
            return self.vectors.columns(slice(self.window.ticks))
        return Vectors.of(self._tamed.rows)

    @cached_property
    def effective_ticks(self) -> float:
        """How many independent ticks the window is worth, given its weights and the streams' smoothness."""
        return self._from_smoothness * self._allowance

    @cached_property
    def _from_smoothness(self) -> float:
        smoothness = float(self._lag_one @ self._lag_one) / max(1, len(self._lag_one))
        return max(1.0, self.window.weighted_ticks * (1 - smoothness) / (1 + smoothness))

    @cached_property
    def _allowance(self) -> float:
        """A filtered series looks smoother from tick to tick than it is, and is worth this many times more.

        The typical correlation between streams shows how far chance really goes. Any structure only makes
        that look farther.
        """
        ticks, count = self.window.weighted_ticks, len(self._probes)
        is_smooth = np.abs(self._lag_one).min(initial=1) ** 2 > constants.FILTERED
        if not is_smooth or count < constants.FEWEST_TO_SHOW_CHANCE:
            return 1.0
        typical = float(np.median(np.abs(self.window.profile.among(self._probes))[np.triu_indices(count, 1)]))
        allowance = min(ticks, (_MEDIAN_OF_NORMAL / max(typical, 1e-6)) ** 2) / self._from_smoothness
        return allowance if allowance > constants.LEAST_ALLOWANCE else 1.0

    @cached_property
    def worth(self) -> Floats:
        """Each stream's own effective ticks: fewer if it has gaps, is smooth, or varies in only a few ticks."""
        if self.is_plain:
            return self.window.profile.count[self.streams] * (self.effective_ticks / self.window.ticks)
        (rows, _, missing), weights = self._tamed, self.window.held.weights
        ticks = weights.sum() ** 2 / (weights @ weights + 1e-300)
        present = 1 - missing / rows.shape[1]
        return worth_of(rows, ticks, present, self._allowance)

    @cached_property
    def typical_worth(self) -> float:
        return self.effective_ticks if self.is_plain else float(self.worth.mean())

    def follows(self, grouping: Grouping, strictness: Floats | float = 1.0) -> Flags:
        """Whether each stream follows the rest of its cluster beyond chance. `grouping` is of `vectors`.

        `strictness` multiplies the evidence that a stream needs.
        """
        follows = grouping.strengths * np.sqrt(self.worth) >= constants.CHANCE_ERRORS * strictness
        if not self.is_plain and isinstance(grouping, Partition):
            doubtful = np.flatnonzero(~follows & (grouping.sizes[grouping.labels] > 1))
            errors = np.zeros(len(follows))

            def judge(some: slice) -> None:
                errors[doubtful[some]] = self._steadiness(grouping, doubtful[some])

            width = grouping.vectors.width
            for_each(judge, row_chunks(len(doubtful), width, cells=100_000), len(doubtful) * width)
            follows |= errors > constants.STRETCH_ERRORS * strictness
        return follows

    def _steadiness(self, partition: Partition, streams: Ints) -> Floats:
        """A second way to show it, for streams that are worth few ticks: a t statistic over stretches of the window.

        Drifting streams correlate widely by chance, but not with the same sign in stretch after stretch.
        """
        count = constants.STRETCHES
        length = partition.vectors.width // count
        if length < constants.SHORTEST_STRETCH:
            return np.zeros(len(streams))
        own = partition.rows(streams)
        pair = np.stack([own, partition.sums[partition.labels[streams]] - own])
        pair = pair[..., -count * length :].reshape(2, len(streams), count, length)
        pair -= pair.mean(axis=-1, keepdims=True)
        squares = np.vecdot(pair, pair)
        squares[squares < 1e-10] = np.inf  # flat but for rounding
        correlations = np.vecdot(pair[0], pair[1]) / np.sqrt(squares[0] * squares[1])
        error = correlations.std(axis=1, ddof=1) / count**0.5
        return np.asarray(correlations.mean(axis=1) / (error + 1e-6))


def worth_of(rows: Floats, ticks: float, present: Floats | float = 1.0, allowance: float = 1.0) -> Floats:
    """How many independent ticks each tamed row is worth, of so many. It has values at the `present` share."""
    lag_one, peakedness = np.empty((2, len(rows)), rows.dtype)

    def measure(some: slice) -> None:
        part, squares = rows[some], np.square(rows[some])
        lag_one[some] = np.vecdot(part[:, 1:], part[:, :-1]) + (squares[:, 0] + squares[:, -1]) / 2
        peakedness[some] = np.vecdot(squares, squares)

    for_each(measure, row_chunks(*rows.shape, cells=100_000), rows.size)
    smoothness = np.minimum(np.square(lag_one), 1)
    independent = np.minimum(allowance * (1 - smoothness) / (1 + smoothness), 1)
    varying = 3 / np.maximum(peakedness, 3 / ticks)  # all the ticks, for normal values
    return np.asarray(np.maximum(np.minimum(ticks * present, varying) * independent, 1.0))


def _are_scattered(missing: Floats, ticks: int) -> bool:
    """Whether the streams' numbers of gaps are few, and spread as they are when gaps fall at random."""
    if not np.count_nonzero(missing):
        return True
    usual = float(missing.mean())
    if usual > constants.FEW_GAPS * ticks or missing.max() > 1 + usual + constants.PLAIN_ERRORS * usual**0.5:
        return False
    return bool(usual / 2 < missing.var() < 2 * usual)


def luckiest(count: float) -> float:
    """About how many standard errors chance gives to the luckiest of so many."""
    return math.sqrt(2 * math.log(max(count, 1)))


def lucky_correlation(count: float, ticks: Floats | float) -> Floats:
    """The correlation that chance gives to the luckiest of so many pairs."""
    return np.asarray(np.tanh(luckiest(count) / np.sqrt(ticks)))


def stretch(partition: Partition, ticks: slice) -> Partition:
    """The same clusters over some columns of their vectors."""
    rows = to_unit_length(partition.vectors.columns(ticks)[:])
    return Partition(Vectors.of(rows), partition.labels, partition.signs)
