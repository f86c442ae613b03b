"""Take a repeating profile out of each stream, knowing only its past."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from beam_correl.core import Block, Floats, InputError, Ints, Length, Names, realign, select, union
from beam_correl.ticks.transforms import usual_step

REMEMBERED_CYCLES = 8  # after so many, the profile is a moving average, so that it follows slow change
MAX_PROFILE_VALUES = 100_000_000


@dataclass(frozen=True, eq=False)
class SeasonProfile:
    """A cycle has a slot for each tick, and each stream has its mean so far in every slot."""

    origin: int  # the time of a tick in the first slot or, for a cycle of ticks, the slot of the next tick
    streams: Names
    means: Floats
    counts: Ints

    @classmethod
    def empty(cls, season: Length, times: Ints, bucket: Length | None) -> "SeasonProfile":
        """`times` are the first ticks, which show how many a cycle has."""
        step = bucket.size if bucket else usual_step(times)
        slots = round(season.size / step) if season.is_duration else season.size
        if slots < 2:
            raise InputError(f"`season` {season} must hold at least two ticks.")
        origin = int(times[0]) if season.is_duration else 0
        return cls(origin, (), np.empty((0, slots)), np.empty((0, slots), np.int8))

    def without(self, gone: Collection[str]) -> "SeasonProfile":
        keep = np.array([name not in gone for name in self.streams], bool)
        return SeasonProfile(self.origin, select(self.streams, keep), self.means[keep], self.counts[keep])

    def removed_from(self, block: Block, season: Length) -> tuple[Block, "SeasonProfile"]:
        """What is left of `block`, and the profile that has learnt from it. A slot's first value gives a gap."""
        streams, width = union([block.streams, self.streams]), self.means.shape[1]
        if len(streams) * width > MAX_PROFILE_VALUES:
            raise InputError(
                f"`season` {season} has {width:,} ticks, which for {len(streams):,} streams is more than "
                f"{MAX_PROFILE_VALUES:,} values to remember. Use `resample` to make fewer ticks."
            )
        if season.is_duration:
            phases = _phases(block.times, season) - _phases(np.array([self.origin]), season)
            slots, origin = np.rint(phases * width).astype(np.intp) % width, self.origin
        else:
            slots, origin = (self.origin + np.arange(len(block))) % width, (self.origin + len(block)) % width
        means, counts = (
            np.array(realign(old, self.streams, streams, 0)) for old in (self.means, self.counts)
        )
        values = realign(block.values, block.streams, streams, np.nan)
        left = np.empty(values.shape)
        cycle_starts = np.flatnonzero(np.diff(slots, prepend=width) <= 0)
        for ticks in (slice(*pair) for pair in pairwise([*cycle_starts, len(block)])):
            at = slots[ticks]
            departures = values[:, ticks] - means[:, at]
            left[:, ticks] = np.where(counts[:, at] > 0, departures, np.nan)
            counts[:, at] = np.minimum(counts[:, at] + np.isfinite(departures), REMEMBERED_CYCLES)
            means[:, at] += np.nan_to_num(departures) / np.maximum(counts[:, at], 1)
        block = replace(block, values=realign(left, streams, block.streams, np.nan))
        return block, SeasonProfile(origin, streams, means, counts)


def _phases(times: Ints, season: Length) -> Floats:
    """How much of its cycle has passed at each time."""
    cycles = season.number(times)
    return (times - season.start(cycles)) / (season.start(cycles + 1) - season.start(cycles))
