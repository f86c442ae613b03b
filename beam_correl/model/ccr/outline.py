"""The shape of a block's curves, which a dense CCR would otherwise forget."""

from dataclasses import dataclass

import numpy as np

from beam_correl.core.arrays import Floats, Ints
from beam_correl.core.block import Block, tick_starts

POINTS_PER_HORIZON = 96
_MOST_VALUES = 2**17  # beyond the processor's cache, another pass over the values would show


@dataclass(frozen=True, eq=False)
class Outline:
    """A column for each run of ticks. `counts` and `sums` have a row per stream."""

    times: Ints  # when each run ends
    ticks: Ints
    counts: Ints | Floats
    sums: Floats

    @classmethod
    def of(cls, block: Block, segments_per_horizon: int) -> "Outline | None":
        runs, values = POINTS_PER_HORIZON // segments_per_horizon, block.values
        if runs < 4 or values.size > _MOST_VALUES:
            return None
        starts = tick_starts(np.arange(len(block)) * runs // len(block))
        stops, is_present = np.append(starts[1:], len(block)), values == values
        counts = np.add.reduceat(is_present, starts, axis=1, dtype=np.int32)
        sums = np.add.reduceat(np.where(is_present, values, 0), starts, axis=1)
        return cls(block.times[stops - 1], stops - starts, counts, sums)
