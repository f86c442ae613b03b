"""Recognise the ticks that an earlier run has had, and notice if they have changed."""

import zlib
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from beam_correl.core import Batch, Block, InputError, Ints, Names, tick_starts
from beam_correl.core.parallel import row_chunks

Digests = np.ndarray

LONG_AGO = -(2**62)
_TILE_VALUES = 30_000  # a digest's several passes over so many stay in the cache
_MOST_HOLES = 1024
_STEPS_TO_JUDGE_BY = 101


class Difference(NamedTuple):
    tick: int
    sentence: str
    is_too_old: bool = False  # it lies before all the ticks that are remembered

    def refusal(self, reason: str = "It cannot be revised") -> InputError:
        return InputError(
            f"{self.sentence} {reason}: leave it out with `start`, or use `overwrite=True` to start again."
        )


@dataclass(eq=False)
class History:
    """A 64-bit digest of every recent raw tick, whatever the layout that it came in."""

    times: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    digests: Digests = field(default_factory=lambda: np.empty(0, np.uint64))
    # Of the ticks that are forgotten: the longest stretches between two of them, a row for each.
    holes: Ints = field(default_factory=lambda: np.empty((0, 2), np.int64))

    def split(self, batch: Batch) -> tuple[Batch, Batch]:
        """The part of `batch` up to the last known tick, and the rest."""
        cut = int(batch.times.searchsorted(self.times[-1], "right")) if len(self.times) else 0
        return batch.ticks(slice(cut)), batch.ticks(slice(cut, None))

    def record(self, new: Batch) -> None:
        times, digests = tick_digests(new)
        if len(times) and not len(self.times) and not len(self.holes):
            self.holes = np.array([[min(LONG_AGO, times[0]), times[0]]])
        self.times, self.digests = np.append(self.times, times), np.append(self.digests, digests)

    def forget_from(self, start: int, but_holes: list[int]) -> None:
        """So that these ticks can be taken again. The holes that have these times in them are filled."""
        stop, filled = self.times.searchsorted(start), np.array(but_holes, np.int64)[:, None]
        self.times, self.digests = self.times[:stop], self.digests[:stop]
        self.holes = self.holes[~((self.holes[:, 0] < filled) & (filled < self.holes[:, 1])).any(axis=0)]

    def forget_before(self, start: int) -> None:
        first = min(int(np.searchsorted(self.times, start)), len(self.times) - 1)
        if first > 0:
            steps = np.diff(self.times)
            at = np.flatnonzero(steps[:first] > 1.5 * np.median(steps[:_STEPS_TO_JUDGE_BY]))
            holes = (
                np.concatenate([self.holes, self.times[np.stack([at, at + 1], axis=1)]])
                if len(at)
                else self.holes
            )
            self.holes = (
                holes[np.sort(np.diff(holes.astype(float))[:, 0].argsort()[-_MOST_HOLES:])]
                if len(at)
                else holes
            )
        self.times, self.digests = self.times[first:], self.digests[first:]

    def compare(self, old: Batch, runs_past: bool) -> tuple[int, list[Difference]]:
        """How many ticks `old` has, and how it differs. With `runs_past`, the input goes on after it."""
        (times, digests), at = tick_digests(old), old.clock.format
        if not len(times):
            return 0, []
        firsts, stops = times.searchsorted(self.holes[:, 0], "right"), times.searchsorted(self.holes[:, 1])
        is_new = "The tick at {} is new, but later ticks have already been processed."
        found = [
            Difference(tick, is_new.format(at(tick)), True) for tick in times[firsts[firsts < stops]].tolist()
        ]
        start = int(np.searchsorted(self.times, times[0]))
        stop = len(self.times) if runs_past else int(np.searchsorted(self.times, times[-1], "right"))
        given, expected = times[times >= self.times[0]], self.times[start:stop]
        for tick in np.setxor1d(given, expected, assume_unique=True)[:1].tolist():
            is_missing = "The tick at {} is missing, but it and its neighbours have already been processed."
            found.append(Difference(tick, (is_new if tick in given else is_missing).format(at(tick))))
        shared, ours, theirs = np.intersect1d(times, expected, assume_unique=True, return_indices=True)
        for tick in shared[digests[ours] != self.digests[start:stop][theirs]][:1].tolist():
            found.append(Difference(tick, f"The values at {at(tick)} differ from those already processed."))
        return len(times), sorted(found)


def tick_digests(batch: Batch) -> tuple[Ints, Digests]:
    """The times that have a value, and for each a sum over its streams, which no order of columns affects."""
    keys = _keys(batch.streams)
    if not isinstance(batch, Block):
        starts = tick_starts(batch.times)
        terms = _scrambled(batch.values) * keys[batch.codes]
        return batch.times[starts], np.add.reduceat(terms, starts) if len(starts) else terms
    digests = np.zeros(len(batch), np.uint64)
    for ticks in row_chunks(len(batch), 1, cells=_TILE_VALUES):
        for rows in row_chunks(len(keys), ticks.stop - ticks.start, cells=_TILE_VALUES):
            digests[ticks] += np.einsum("i,ij->j", keys[rows], _scrambled(batch.values[rows, ticks]))
    return batch.times[digests != 0], digests[digests != 0]


def stream_digests(batches: list[Batch]) -> dict[str, int]:
    """For each stream that has a value, a sum over its ticks."""
    totals: Counter[str] = Counter()
    for rows in (batch.rows() for batch in batches):
        sums = np.zeros(len(rows.streams), np.uint64)
        np.add.at(sums, rows.codes, _scrambled(rows.values) * (2 * rows.times + 1).view(np.uint64))
        totals.update(dict(zip(rows.streams, sums.tolist(), strict=True)))
    return {name: total % 2**64 for name, total in totals.items() if total}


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
