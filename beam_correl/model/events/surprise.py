"""How far each stream's newest segment departs from its past, in standard deviations."""

from dataclasses import dataclass, field

import numpy as np

from beam_correl.core.arrays import Floats
from beam_correl.core.block import Names, realign
from beam_correl.model.ccr.forms import Ccr
from beam_correl.model.ccr.moments import SMALLEST
from beam_correl.model.ccr.window import Window

_SHARE_OF_RANGE = (
    0.02  # is added to the standard deviation, or a stream that hardly varies would top every list
)


@dataclass(frozen=True, eq=False)
class Past:
    """For each stream: its mean and standard deviation over the last window, and its extremes so far."""

    streams: Names = ()
    mean: Floats = field(default_factory=lambda: np.empty(0))
    deviation: Floats = field(default_factory=lambda: np.empty(0))
    lowest: Floats = field(default_factory=lambda: np.empty(0))
    highest: Floats = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, window: Window) -> "Past":
        lowest, highest = np.full((2, len(window.streams)), np.nan)
        for ccr in window.segments:
            if ccr.extremes is not None:
                low, high = realign(ccr.extremes, ccr.streams, window.streams, np.nan).T
                lowest, highest = np.fmin(lowest, low), np.fmax(highest, high)
        return cls._of(window, lowest, highest)

    @classmethod
    def _of(cls, window: Window, lowest: Floats, highest: Floats) -> "Past":
        profile = window.profile
        return cls(
            window.streams, profile.mean, np.sqrt(profile.m2 / (profile.weight + SMALLEST)), lowest, highest
        )

    def after(self, ccr: Ccr | None, window: Window) -> tuple["Past", Floats]:
        """The next past, and the surprise of `ccr`, which is the window's newest segment."""
        streams = window.streams
        mean, deviation, lowest, highest = (
            realign(array, self.streams, streams, np.nan)
            for array in (self.mean, self.deviation, self.lowest, self.highest)
        )
        if ccr is None or ccr.extremes is None:
            surprise = np.full(len(streams), np.nan)
        else:
            low, high = realign(ccr.extremes, ccr.streams, streams, np.nan).T
            lowest, highest = np.fmin(lowest, low), np.fmax(highest, high)
            scale = deviation + _SHARE_OF_RANGE * (highest - lowest)
            surprise = np.maximum(high - mean, mean - low) / np.where(scale > 0, scale, np.inf)
        return self._of(window, lowest, highest), surprise
