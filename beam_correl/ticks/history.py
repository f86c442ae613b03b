"""Recognise the ticks that an earlier run has processed, and notice if their values have changed."""

import zlib
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from beam_correl.core.arrays import Ints
from beam_correl.core.block import Batch, Block, Names, tick_starts
from beam_correl.core.errors import InputError
from beam_correl.core.parallel import row_chunks
from beam_correl.core.time import Clock

Digests = np.ndarray


@dataclass(eq=False)
class History:
    """A 64-bit digest of every recent raw tick, whatever the layout that it came in."""

    times: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    digests: Digests = field(default_factory=lambda: np.empty(0, np.uint64))

    def unseen(self, batch: Batch) -> tuple[Batch, int]:
        """The part of `batch` after the last known tick, which it records, and how many ticks came before."""
        times, digests = tick_digests(batch)
        known = int(np.searchsorted(times, self.times[-1], "right")) if len(self.times) else 0
        if known:
            self._verify(times[:known], digests[:known], known < len(times), batch.clock)
        if len(self.times):
            batch = batch.ticks(slice(int(np.searchsorted(batch.times, self.times[-1], "right")), None))
        self.times, self.digests = (
            np.append(self.times, times[known:]),
            np.append(self.digests, digests[known:]),
        )
        return batch, known

    def forget_before(self, time: int) -> None:
        first = min(int(np.searchsorted(self.times, time)), len(self.times) - 1)
        self.times, self.digests = self.times[first:], self.digests[first:]

    def _verify(self, times: Ints, digests: Digests, runs_past: bool, clock: Clock) -> None:
        remembered = times >= self.times[0]
        start = int(np.searchsorted(self.times, times[0]))
        stop = len(self.times) if runs_past else int(np.searchsorted(self.times, times[-1], "right"))
        given, expected = times[remembered], self.times[start:stop]
        if not np.array_equal(given, expected):
            time = int(np.setxor1d(given, expected)[0])
            change = "is new, but later ticks" if time in given else "is missing, but it and its neighbours"
            problem = f"The tick at {clock.format(time)} {change} have already been processed."
        elif (differs := digests[remembered] != self.digests[start:stop]).any():
            problem = (
                f"The values at {clock.format(int(given[differs][0]))} differ from those already processed."
            )
        else:
            return
        raise InputError(f"{problem} Results cannot be revised: use `overwrite=True` to start again.")


def tick_digests(batch: Batch) -> tuple[Ints, Digests]:
    """The times that have a value, and for each a sum over its streams, which no order of columns affects."""
    keys = _keys(batch.streams)
    if not isinstance(batch, Block):
        starts = tick_starts(batch.times)
        terms = _scrambled(batch.values) * keys[batch.codes]
        return batch.times[starts], np.add.reduceat(terms, starts) if len(starts) else terms
    digests = np.zeros(len(batch), np.uint64)
    for rows in row_chunks(*batch.values.shape, cells=100_000):
        digests += np.einsum("i,ij->j", keys[rows], _scrambled(batch.values[rows]))
    return batch.times[digests != 0], digests[digests != 0]


def _scrambled(values: np.ndarray) -> Digests:
    """Zero for a gap. The high bits are folded down, or two flipped signs would cancel in the sum."""
    bits = (values + 0.0).view(np.uint64)  # adding zero makes -0.0 into 0.0
    bits ^= bits >> np.uint64(29)
    bits += np.uint64(0x9E3779B97F4A7C15)
    finite = np.isfinite(values)
    if not finite.all():
        bits *= finite
    return bits


@lru_cache(maxsize=4)
def _keys(streams: Names) -> Digests:
    checksums = np.fromiter((zlib.crc32(name.encode()) for name in streams), np.uint64, len(streams))
    keys = (checksums + np.uint64(1)) * np.uint64(0xD6E8FEB86659FD93)
    return (keys ^ (keys >> np.uint64(31))) | np.uint64(1)
