"""One group's newest strips, as many as fit, in the form that page/pairs.js reads."""

from functools import lru_cache
from typing import Any

import numpy as np

from beam_correl.core import Flags, Group, Ints, Names, Options
from beam_correl.report.contents import Contents
from beam_correl.report.sketch import MOST_STREAMS
from beam_correl.report.strips import MOST_ON_A_PAGE, Strip, size_of


class Values:
    """`streams` and `ticks` are the newest window's. `share` is the part of a page's budget that may be used."""

    def __init__(self, source: Contents, group: Group, streams: int, ticks: float, share: float) -> None:
        room, self._settings = MOST_ON_A_PAGE * share, source.record.settings
        # A provisional window's ticks are NaN, and then only loading the segments tells.
        segments = [] if streams <= MOST_STREAMS or streams * ticks > room else source.segments(group)
        sizes = np.cumsum([size_of(segment) for segment in reversed(segments)])
        self._strips = list(map(Strip.of, segments[np.count_nonzero(sizes > room) :]))
        self.size = sum(map(size_of, self._strips))
        self.times = np.concatenate([np.empty(0, np.int64), *(strip.times for strip in self._strips)])

    def cover(self, starts: Ints, ends: Ints) -> Flags:
        """Which of these windows have all their values here."""
        return (
            (self.times[0] <= starts) & (ends <= self.times[-1]) if self.size else np.zeros(len(starts), bool)
        )

    def content(self, starts: Ints, ends: Ints, index: dict[str, int]) -> dict[str, Any]:
        """With where each of these windows lies among the ticks, or -1."""
        times, options = self.times, Options(**self._settings)
        ages = times[-1] - times if options.fades_by_time else np.arange(len(times))[::-1]

        @lru_cache(maxsize=1)
        def places(names: Names) -> Ints:
            return np.array([index.get(name, -1) for name in names], np.int32)

        return {
            "first": np.where(self.cover(starts, ends), times.searchsorted(starts), -1).astype(np.int32),
            "stop": times.searchsorted(ends, "right").astype(np.int32),
            "logWeights": -options.fading * ages,
            "strips": [
                {
                    "streams": places(strip.streams),
                    "centres": strip.centres,
                    "high": (strip.deviations >> 8).astype(np.uint8),  # apart, they compress better
                    "low": strip.deviations.astype(np.uint8),
                }
                for strip in self._strips
            ],
        }
