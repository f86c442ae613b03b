"""Some of a dense CCR's ticks. Co-moments cannot say which tick was bad, or when a change began."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from beam_correl.core.arrays import Ints
from beam_correl.core.block import Block, concatenate

TICKS_PER_HORIZON = 2048
TICKS_PER_SUMMARY = 384  # for a CCR that is no single segment of a horizon, as in an index
FEWEST_TICKS = 16
_MIXERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)  # those of SplitMix64


@dataclass(frozen=True, eq=False)
class Sample:
    block: Block
    places: Ints  # of the block's ticks among all the CCR's, counted from 0

    @classmethod
    def of(cls, block: Block, most: int) -> "Sample":
        return cls(block, np.arange(len(block))).thinned(most)

    @classmethod
    def joined(cls, samples: Sequence["Sample"], ticks: Sequence[int]) -> "Sample":
        """For consecutive CCRs of these many ticks."""
        starts = np.cumsum([0, *ticks])
        places = np.concatenate([one.places + start for one, start in zip(samples, starts, strict=False)])
        return cls(concatenate([one.block for one in samples]), places).thinned(TICKS_PER_SUMMARY)

    def thinned(self, most: int) -> "Sample":
        """The ticks whose times hash lowest: as good as random, yet the same in whatever order CCRs are joined."""
        if len(self.places) <= most:
            return self
        hashes = self.block.times.astype(np.uint64)
        for multiplier in _MIXERS:
            hashes = (hashes ^ (hashes >> np.uint64(31))) * multiplier
        kept = np.sort(hashes.argpartition(most)[:most])
        return Sample(self.block.ticks(kept), self.places[kept])
