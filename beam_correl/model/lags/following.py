"""One window under `max_lag`: when the shifts are reviewed, for which streams, and the lags that are reported."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from beam_correl.core.arrays import Floats, Ints
from beam_correl.core.block import realign
from beam_correl.core.options import TICKS_PER_LAG, Options
from beam_correl.model.ccr.ring import Ring
from beam_correl.model.ccr.window import HeldTicks, Window
from beam_correl.model.clustering import ClusteredWindow
from beam_correl.model.lags.alignment import AlignedSegments, Alignment
from beam_correl.model.lags.finding import Families
from beam_correl.model.lags.measuring import correlations_at
from beam_correl.model.results import Assignments, Status
from beam_correl.model.search import constants
from beam_correl.model.search.partition import members_of


class Aligner:
    def __init__(self, options: Options) -> None:
        self._options, self._max_lag = options, options.max_lag or 0
        self._segments = AlignedSegments(self._max_lag)

    def aligned(self, ring: Ring, alignment: Alignment | None) -> Ring:
        if alignment is None:
            return ring
        return Ring(ring.size, self._segments.of(ring.segments, alignment), ring.columns)

    def reviewed(
        self,
        ring: Ring,
        alignment: Alignment,
        previous: ClusteredWindow | None,
        segment: int,
        cluster: Callable[[Window], ClusteredWindow],
    ) -> Alignment:
        """The first window is reviewed twice, as pairs give rough shifts, and clusters then give sure ones."""
        rng = np.random.default_rng(segment % 2**32)
        if previous and len(previous.result.clusters.id):
            is_due = (
                segment % max(1, self._options.segments_per_horizon // constants.LAG_LOOKS_PER_HORIZON) == 0
            )
            return (
                self._review(ring, alignment, previous, rng, constants.REVIEWED_VALUES)
                if is_due
                else alignment
            )
        rough = self._review(ring, alignment, None, rng, constants.REVIEWED_VALUES)
        return self._review(ring, rough, cluster(self.aligned(ring, rough).window()), rng, None)

    def with_lags(
        self, assignments: Assignments, ring: Ring, window: Window, alignment: Alignment
    ) -> Assignments:
        """`window` is the aligned one. The correlations are measured again on the ticks as they came.

        A weak stream has shown no lag.
        """
        shifts, streams = alignment.of(window.streams), np.flatnonzero(assignments.cluster >= 0)
        medoids, lags, correlation = (
            assignments.medoid[streams],
            np.zeros_like(shifts),
            assignments.correlation,
        )
        lags[streams] = (shifts[medoids] - shifts[streams]) * (assignments.status[streams] == Status.OK)
        if shifts.any():
            held, correlation = HeldTicks(list(ring.segments.values()), window.streams), correlation.copy()
            means = window.profile.mean
            correlation[streams] = correlations_at(held, means, streams, medoids, lags[streams])
        return replace(assignments, correlation=correlation, lag=lags)

    def _review(
        self,
        ring: Ring,
        alignment: Alignment,
        clustering: ClusteredWindow | None,
        rng: np.random.Generator,
        most_values: int | None,
    ) -> Alignment:
        window = self.aligned(ring, alignment).window()
        streams, count = window.streams, len(window.streams)
        if not count or window.ticks < TICKS_PER_LAG * self._max_lag:
            return alignment
        families, signs, strengths = np.full(count, -1), np.ones(count, np.float32), np.zeros(count)
        if clustering:
            old = clustering.result.assignments
            families = realign(np.where(old.status == Status.OK, old.cluster, -1), old.streams, streams, -1)
            signs = realign(clustering.signs, old.streams, streams, 1)
            strengths = realign(np.nan_to_num(old.strength), old.streams, streams, 0)
        most = max(constants.FEWEST_REVIEWED, most_values // window.ticks) if most_values else count
        seen = np.arange(count) if count <= most else _worth_seeing(families, strengths, most, rng)
        facing, shifts = signs if self._options.absolute else None, alignment.of(streams)
        found = Families(window.held, seen, shifts, families, facing, self._max_lag).shifts(rng)
        return alignment.with_shifts(streams, found)


def _worth_seeing(families: Ints, strengths: Floats, most: int, rng: np.random.Generator) -> Ints:
    """Some who stand for each family, those who fit theirs worst, and some who have none."""
    loose, *clusters = members_of(np.unique(np.append(-1, families), return_inverse=True)[1][1:])
    shortfall = np.full(len(families), -np.inf)
    chosen = [rng.permutation(loose)[:most]]
    for members in clusters:
        shortfall[members] = strengths[members].mean() - strengths[members]
        chosen.append(rng.permutation(members)[: constants.STAND_INS])
    worst = np.argsort(-shortfall.round(4), kind="stable")[: min(most // 2, len(families) - len(loose))]
    return np.unique(np.concatenate([*chosen, worst]))
