"""Recent segments' values in 16 bits each, from which the page correlates any two streams.

A sketch's matrix has room for about a hundred streams. Where there are more, the values are smaller than a matrix for
each window would be, as windows share most of their segments.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from beam_correl.core import Floats, Ints, Names
from beam_correl.model.ccr.forms import Ccr, FactorCcr

PART = "strip-"  # how strips are named among a snapshot's parts
MOST_ON_A_PAGE = 2_300_000  # values

_MOST_KEPT = 1_200_000  # values, in a window and the strips before it
_MOST_STRIPS = 120  # each is a file of the checkpoint
_PER_ROW = 6  # what a stream's centre and name weigh, in values
_DROPPED_BITS = 18  # of a float32, which leaves six significant ones


@dataclass(frozen=True, eq=False)
class Strip:
    """One segment. A value is its stream's median there, plus a deviation that is right to one part in 64."""

    streams: Names
    times: Ints
    centres: Floats
    deviations: Ints  # uint16, a row per stream: the upper half of a float32, which is NaN in a gap

    @classmethod
    def of(cls, segment: "FactorCcr | Strip") -> "Strip":
        if isinstance(segment, Strip):
            return segment
        values = segment.block.values
        middles = np.count_nonzero(values == values, axis=1) // 2
        centres = np.sort(values, axis=1)[np.arange(len(values)), middles]  # gaps are sorted last
        with np.errstate(over="ignore"):
            bits = (values - centres[:, None]).astype(np.float32).view(np.uint32)
        rounded = (bits + (1 << _DROPPED_BITS - 1)) >> _DROPPED_BITS << _DROPPED_BITS - 16
        return cls(segment.streams, segment.block.times, centres, rounded.astype(np.uint16))

    @property
    def ticks(self) -> int:
        return len(self.times)


def size_of(segment: Ccr | Strip) -> int:
    return len(segment.streams) * (segment.ticks + _PER_ROW)


def in_rows(ccrs: Sequence[Ccr], most: float = MOST_ON_A_PAGE) -> list[FactorCcr]:
    """The segments, if all still have their values, and there are no more than `most`; otherwise none."""
    rows = [ccr for ccr in ccrs if isinstance(ccr, FactorCcr)]
    return rows if len(rows) == len(ccrs) and sum(map(size_of, rows)) <= most else []


def restored(parts: Mapping[str, Any]) -> list[tuple[int, Strip]]:
    """The strips among a snapshot's parts, with their segments' numbers, in order."""
    return sorted((int(name.removeprefix(PART)), parts[name]) for name in parts if name.startswith(PART))


def trail(
    earlier: Mapping[int, FactorCcr | Strip], before: Mapping[int, Ccr], after: Mapping[int, Ccr]
) -> dict[int, FactorCcr | Strip]:
    """The segments to keep behind a ring that has turned from `before` to `after`. They lead up to it unbroken."""
    rows, first = in_rows(list(before.values()), _MOST_KEPT / 2), min(after, default=0)
    if (
        not rows
    ):  # but after a revision of the data, the ring fills again from a segment that the trail leads to
        return {n: one for n, one in earlier.items() if n < first} if first - 1 in earlier else {}
    kept = {n: one for n, one in {**earlier, **dict(zip(before, rows, strict=True))}.items() if n < first}
    excess = sum(map(size_of, [*kept.values(), *after.values()])) - _MOST_KEPT
    while kept and (excess > 0 or len(kept) > _MOST_STRIPS):
        excess -= size_of(kept.pop(next(iter(kept))))
    return kept
