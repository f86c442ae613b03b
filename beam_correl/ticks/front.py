"""The newest time that can be believed. A few wrong timestamps must not move it; an outage must."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from beam_correl.core import Ints, tick_starts

NEVER = -(2**63)  # before every time
FOR_EVER = 2**63 - 1

_LEAP_STEPS = 8  # a time that is more than this many usual steps ahead is not believed at once
_SKEW_STEPS = 20
# How many different times, all ahead and with no ordinary advance between them, make a leap believed:
FEWEST_WITNESSES = 3  # one that a skewed clock could explain
_WITNESSES = 11  # a longer one, if most streams take it; and the first time of all, which is their median
_LONE_WITNESSES = 200  # a longer one that few streams take, as when the rest did not outlive an outage


@dataclass(frozen=True)
class Tolerance:
    """In the records' own time."""

    lateness: int
    bucket: int
    least_skew: int


@dataclass(eq=False)
class Front:
    time: int = NEVER
    step: float = 0.0  # its usual advance
    leaps: tuple[int, ...] = ()  # times well ahead of it, which are still in doubt

    @property
    def reached(self) -> int:
        """Its time or, before there is one, the earliest that it may turn out to be."""
        return self.leaps[0] if self.time == NEVER and self.leaps else self.time

    def skew(self, tolerance: Tolerance) -> int:
        """How far apart the clocks of good senders can be."""
        return tolerance.lateness + max(tolerance.least_skew, int(_SKEW_STEPS * self.step))

    def follow(
        self, times: Ints, tolerance: Tolerance, do_most_pass: Callable[[int], bool]
    ) -> tuple[Ints, list[tuple[int, int]]]:
        """Take in times, in their order of arrival.

        Returns where the front stood after each; and each leap that proved wrong, with the row that showed it.
        """
        fronts = np.maximum(np.maximum.accumulate(times), self.time)
        if self.time != NEVER and not self.leaps:
            advances = np.diff(fronts, prepend=self.time)
            if advances.min() >= 0 and advances.max() <= self._reach(tolerance):  # nearly always
                for advance in advances[advances > 0][-32:].tolist():
                    self.step += (advance - self.step) / 8
                self.time = int(fronts[-1])
                return fronts, []
        starts, stood = tick_starts(times), []
        wrong: list[tuple[int, int]] = []
        for start, time in zip(starts.tolist(), times[starts].tolist(), strict=True):
            if time > self.time:
                wrong += ((start, leap) for leap in self._see(time, tolerance, do_most_pass))
            stood.append(self.time)
        return np.repeat(stood, np.diff(starts, append=len(times))), wrong

    def believe(self, witnesses: int, tolerance: Tolerance) -> None:
        """Go to the median of the first few leaps, and on through those that follow from it."""
        leaps, middle = self.leaps, witnesses // 2
        steps = sorted(b - a for a, b in pairwise(leaps[:witnesses]))
        self.time, self.step = leaps[middle], float(steps[(len(steps) - 1) // 2])
        for leap in leaps[middle:]:
            self.time = leap if leap - self.time <= self._reach(tolerance) else self.time
        self.leaps = tuple(leap for leap in leaps if leap > self.time)

    def _reach(self, tolerance: Tolerance) -> float:
        return tolerance.lateness + _LEAP_STEPS * max(self.step, tolerance.bucket)

    def _see(self, time: int, tolerance: Tolerance, do_most_pass: Callable[[int], bool]) -> list[int]:
        """Take in a time that is ahead. Returns the leaps that it shows to be wrong."""
        if self.time != NEVER and time - self.time <= self._reach(tolerance):
            self.step += (time - self.time - self.step) / 8
            leaps, self.leaps = self.leaps, ()
            self.time = max([time, *(leap for leap in leaps if leap - time <= self._reach(tolerance))])
            return [leap for leap in leaps if leap - self.time > self.skew(tolerance)]
        if time in self.leaps:
            return []
        self.leaps = tuple(sorted((*self.leaps, time)))
        count, edge = len(self.leaps), self.time + self.skew(tolerance)
        if count >= FEWEST_WITNESSES and self.leaps[FEWEST_WITNESSES - 1] <= edge:
            self.believe(FEWEST_WITNESSES, tolerance)
        elif count >= _LONE_WITNESSES or (count >= _WITNESSES and (self.time == NEVER or do_most_pass(edge))):
            self.believe(count, tolerance)
        return []
