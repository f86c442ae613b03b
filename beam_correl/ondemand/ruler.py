"""Where an index's segments begin."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from beam_correl.core import IndexOptions, Ints


def paper_partition(max_horizon: int, segments: int) -> list[int]:
    """The segment lengths of Chen's section 4, newest first. They add up to `max_horizon` - 1.

    Lengths start as 1, 2, 4, ..., and the newest of the longest is halved until there are enough. Two
    cases go beyond the paper: the oldest length is cut short if the horizon is no power of two, and
    the newest are joined if even the starting lengths are too many.
    """
    lengths: list[int] = []
    while (left := max_horizon - 1 - sum(lengths)) > 0:
        lengths.append(min(left, 2 ** len(lengths)))
    while len(lengths) > segments:
        lengths[:2] = [sum(lengths[:2])]
    while len(lengths) < segments and (longest := max(lengths)) > 1:
        at, half = lengths.index(longest), _power_of_two_from(longest) // 2
        lengths[at : at + 1] = [half, longest - half]
    return lengths


def _power_of_two_from(length: int) -> int:
    return 1 << (length - 1).bit_length()


@dataclass(frozen=True)
class Ruler:
    """Segments that only ever merge, and so can be kept as ticks arrive, which the paper's cannot.

    Think of a ruler. Its longest marks are the multiples of `cap`, and the marks of level j are the odd
    multiples of 2^j. Segments begin at the newest few marks of each level. That is a formula in the
    position alone, so no tick has to be stepped through. A position is a tick's number or, if the
    horizon is a duration, its time in units of `resolution`.
    """

    cap: int  # the paper's 2^k: no segment is longer
    longest_marks: int
    marks: tuple[int, ...]  # how many are kept of each level
    resolution: int | None = None

    @staticmethod
    @lru_cache(maxsize=64)
    def plan(max_horizon: int, segments: int, resolution: int | None = None) -> "Ruler":
        """The longest marks reach back over the horizon, and the levels share the other segments equally.

        With c marks a level, two segments merge when their length is 1/c of their age, whatever the age.
        """
        cap = _power_of_two_from(max(paper_partition(max_horizon, segments)))
        longest = min(segments, -(-(max_horizon - 1) // cap) + 1)
        marks = [0] * (cap.bit_length() - 1)
        for _ in range(segments - longest):
            wanting = [level for level, kept in enumerate(marks) if kept * 2 ** (level + 1) < longest * cap]
            if wanting:
                marks[min(reversed(wanting), key=marks.__getitem__)] += 1
        return Ruler(cap, longest, tuple(marks), resolution)

    @staticmethod
    def of(options: IndexOptions) -> "Ruler":
        return Ruler.plan(options.positions, options.segment_count, options.resolution_size)

    def positions(self, numbers: Ints, times: Ints) -> Ints:
        return times // self.resolution if self.resolution else numbers

    def oldest(self, newest: int) -> int:
        """The first position that is still kept, once there is a tick at `newest`."""
        return (newest // self.cap - self.longest_marks + 1) * self.cap

    def starts(self, newest: int) -> Ints:
        """Each segment's first position, oldest first. In a young index some come before the first tick."""
        oldest = self.oldest(newest)
        starts = list(range(oldest, newest + 1, self.cap))
        for level, kept in enumerate(self.marks):
            step = 2 ** (level + 1)
            last = newest - (newest - step // 2) % step
            starts += range(last, max(oldest, last - kept * step), -step)
        return np.array(sorted(starts), np.int64)
