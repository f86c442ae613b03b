"""The CCRs of the newest m segments."""

from bisect import bisect_left
from functools import reduce
from itertools import accumulate
from typing import NamedTuple, cast

from beam_correl.model.ccr.forms import Ccr, DenseCcr, FactorCcr
from beam_correl.model.ccr.row_cache import RowCache
from beam_correl.model.ccr.window import Window


class _Stacks(NamedTuple):
    first: int  # the number of the newer stack's first segment
    older: list[DenseCcr]  # the sums of the last one, two, ... segments before that
    newer: DenseCcr  # the sum of `summed` segments from that on
    summed: int


class Ring:
    """Segments enter by number, in order; empty ones need not enter.

    Dense CCRs are never subtracted. They are summed in two stacks that meet at a multiple of m, so
    a window costs three merges, and its rounding does not depend on when the ring was last restored.
    """

    def __init__(
        self, size: int, segments: dict[int, Ccr] | None = None, columns: RowCache | None = None
    ) -> None:
        self.size = size
        self.segments: dict[int, Ccr] = dict(sorted((segments or {}).items()))
        self.columns = columns or RowCache()
        self._stacks: _Stacks | None = None

    def copy(self) -> "Ring":
        ring = Ring(self.size, self.segments, self.columns)
        ring._stacks = self._stacks
        return ring

    def advance(self, number: int, ccr: Ccr | None) -> list[Ccr]:
        """Returns the segments that have left."""
        dropped = []
        while self.segments and (oldest := next(iter(self.segments))) <= number - self.size:
            dropped.append(self.segments.pop(oldest))
        if ccr is not None:
            self.segments[number] = ccr
        return dropped

    def window(self) -> Window:
        ccrs = list(self.segments.values())
        if FactorCcr in map(type, ccrs):
            self._stacks = None
            return Window(ccrs, self.columns)
        numbers, dense = list(self.segments), cast(list[DenseCcr], ccrs)
        split, stacks = bisect_left(numbers, numbers[-1] - numbers[-1] % self.size), self._stacks
        # While the newer stack keeps its first segment, it only grows, and the older one only shrinks.
        if stacks is None or stacks.first != numbers[split]:
            older = accumulate(reversed(dense[:split]), lambda total, ccr: ccr.followed_by(total))
            stacks = _Stacks(first=numbers[split], older=list(older), newer=dense[split], summed=1)
        newer = reduce(DenseCcr.followed_by, dense[split + stacks.summed :], stacks.newer)
        self._stacks = _Stacks(stacks.first, stacks.older[:split], newer, summed=len(dense) - split)
        return Window(ccrs, sums=[*self._stacks.older[-1:], newer])
