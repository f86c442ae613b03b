"""By how many ticks each stream is held back, and a ring's segments as they look with that done."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from beam_correl.core.arrays import Floats, Ints
from beam_correl.core.block import Block, Names, concatenate, has_values, realign, select
from beam_correl.model.ccr.forms import Ccr, FactorCcr
from beam_correl.model.results import Assignments


@dataclass(frozen=True, eq=False)
class Alignment:
    """Each shift is from 0 to `max_lag`, so no two streams are ever farther apart than that."""

    streams: Names = ()
    shifts: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    lead_in: Block | None = None  # the ticks just before the window, with which a held-back stream begins

    @classmethod
    def behind(cls, assignments: Assignments) -> "Alignment":
        """The least shifts that give these lags."""
        lags = np.zeros_like(assignments.cluster) if assignments.lag is None else assignments.lag
        last = np.zeros(assignments.cluster.max(initial=0) + 2, np.int64)
        np.maximum.at(last, assignments.cluster, lags)
        return cls(assignments.streams, last[assignments.cluster] - lags)

    def of(self, streams: Names) -> Ints:
        return realign(self.shifts, self.streams, streams, 0)

    def after(self, dropped: Iterable[Ccr], max_lag: int) -> "Alignment":
        """Once these segments have left the window."""
        lead_in = self.lead_in
        for ccr in dropped:
            lead_in = _last_ticks(lead_in, cast(FactorCcr, ccr).block, max_lag)
        return replace(self, lead_in=lead_in)

    def with_shifts(self, streams: Names, shifts: Ints) -> "Alignment":
        is_same = np.array_equal(shifts, self.of(streams))
        return self if is_same else replace(self, streams=streams, shifts=shifts)


class AlignedSegments:
    """A cache. While the shifts stay, each segment is shifted once, and the row cache knows it again."""

    def __init__(self, max_lag: int) -> None:
        self._max_lag = max_lag
        self._shifts: Ints | None = None
        self._known: dict[Ccr, tuple[Ccr, Block]] = {}  # with the ticks that lead into the next segment

    def of(self, segments: dict[int, Ccr], alignment: Alignment) -> dict[int, Ccr]:
        if not alignment.shifts.any():
            return segments
        known = self._known if alignment.shifts is self._shifts else {}
        self._shifts, self._known, before = alignment.shifts, {}, alignment.lead_in
        for ccr in cast(Iterable[FactorCcr], segments.values()):
            self._known[ccr] = known.get(ccr) or (
                replace(ccr, block=_held_back(ccr.block, before, alignment.of(ccr.streams))),
                _last_ticks(before, ccr.block, self._max_lag),
            )
            before = self._known[ccr][1]
        return {number: self._known[ccr][0] for number, ccr in segments.items()}


def delayed(rows: Floats, ticks: Ints, fill: float) -> Floats:
    """Each row later by its own number of ticks, or earlier if that is negative."""
    result, width = np.full_like(rows, fill), rows.shape[1]
    for by in np.unique(ticks[np.abs(ticks) < width]).tolist():
        which, start, stop = np.flatnonzero(ticks == by), max(by, 0), width + min(by, 0)
        result[which, start:stop] = rows[which, start - by : stop - by]
    return result


def _held_back(block: Block, before: Block | None, shifts: Ints) -> Block:
    earlier = realign(before.values, before.streams, block.streams, np.nan) if before else block.values[:, :0]
    values = delayed(np.concatenate([earlier, block.values], axis=1), shifts, np.nan)
    return replace(block, values=np.ascontiguousarray(values[:, earlier.shape[1] :]))


def _last_ticks(before: Block | None, block: Block, count: int) -> Block:
    last = (concatenate([before, block]) if before and len(block) < count else block).ticks(
        slice(-count, None)
    )
    is_present = has_values(last.values, axis=1)
    return replace(last, streams=select(last.streams, is_present), values=last.values[is_present])
