"""Turn batches into segments, group by group, going on from where an earlier run stopped."""

import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from beam_correl.core import (
    SECOND,
    Batch,
    Block,
    Clock,
    Group,
    IndexOptions,
    InputError,
    Ints,
    Names,
    Options,
    counted,
    listed,
    tick_starts,
)
from beam_correl.core.parallel import row_chunks
from beam_correl.ticks.choices import LOG_RETURN, UNSEEN, Choices, described
from beam_correl.ticks.cycles import CycleFinder
from beam_correl.ticks.segmenter import BaseSegmenter, Segment
from beam_correl.ticks.survey import require_shared_clock

GroupSegment = tuple[Group, Segment]
Digests = np.ndarray

_SLICE_VALUES = 8_000_000
_TILE_VALUES = 30_000  # a digest's several passes over so many stay in the cache
_MOST_HOLES = 1024
_LONG_AGO = -(2**62)
_STRAY_AHEAD = 30 * 86_400 * SECOND
_STRAY_STEPS = 20
_STEPS_TO_JUDGE_BY = 101
_GROUPS_SEARCHED_FOR_CYCLES = 3


@dataclass(eq=False)
class History:
    """Recognises the ticks that an earlier run has had, and notices if their values have changed.

    It keeps a 64-bit digest of every recent raw tick, whatever the layout that it came in.
    """

    times: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    digests: Digests = field(default_factory=lambda: np.empty(0, np.uint64))
    # Of the ticks that are forgotten: the longest stretches between two of them, a row for each.
    holes: Ints = field(default_factory=lambda: np.empty((0, 2), np.int64))

    def unseen(self, batch: Batch) -> tuple[Batch, int]:
        """The part of `batch` after the last known tick, which it records, and how many ticks came before."""
        times, digests = tick_digests(batch)
        known = int(np.searchsorted(times, self.times[-1], "right")) if len(self.times) else 0
        if known:
            self._verify(times[:known], digests[:known], known < len(times), batch.clock)
        if len(times) and not len(self.times):
            self.holes = np.array([[min(_LONG_AGO, times[0]), times[0]]])
        if len(self.times):
            batch = batch.ticks(slice(int(np.searchsorted(batch.times, self.times[-1], "right")), None))
        self.times, self.digests = (
            np.append(self.times, times[known:]),
            np.append(self.digests, digests[known:]),
        )
        return batch, known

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

    def _verify(self, times: Ints, digests: Digests, runs_past: bool, clock: Clock) -> None:
        remembered = times >= self.times[0]
        start = int(np.searchsorted(self.times, times[0]))
        stop = len(self.times) if runs_past else int(np.searchsorted(self.times, times[-1], "right"))
        given, expected = times[remembered], self.times[start:stop]
        firsts, stops = times.searchsorted(self.holes[:, 0], "right"), times.searchsorted(self.holes[:, 1])
        if (is_filled := firsts < stops).any():
            tick = int(times[firsts[is_filled][0]])
            problem = f"The tick at {clock.format(tick)} is new, but later ticks have already been processed."
        elif not np.array_equal(given, expected):
            tick = int(np.setxor1d(given, expected)[0])
            change = "is new, but later ticks" if tick in given else "is missing, but it and its neighbours"
            problem = f"The tick at {clock.format(tick)} {change} have already been processed."
        elif (differs := digests[remembered] != self.digests[start:stop]).any():
            problem = (
                f"The values at {clock.format(int(given[differs][0]))} differ from those already processed."
            )
        else:
            return
        raise InputError(
            f"{problem} Results cannot be revised: leave it out with `start`, or use `overwrite=True` to start again."
        )


@dataclass(frozen=True, eq=False)
class GroupProgress:
    segmenter: Any = None  # its snapshot
    history: History = field(default_factory=History)


class Feed:
    """`segmenter` makes one for a group, from the options and a snapshot or None."""

    def __init__(
        self,
        options: Options | IndexOptions,
        segmenter: Callable[[Any, Any], BaseSegmenter],
        progress: dict[Group, GroupProgress] | None = None,
    ) -> None:
        self._options, self._make_segmenter = options, segmenter
        self._segmenters: dict[Group, BaseSegmenter] = {}
        self._histories: dict[Group, History] = {}
        self._cycle_finders: dict[Group, CycleFinder] = {}
        for group, one in (progress or {}).items():
            self._open(group, one)
        self.is_resumed = bool(progress)
        self.known_ticks = 0  # skipped, because an earlier run had them
        self._strays: list[str] = []
        self._columns: set[str] = set()  # of wide input, whether or not they have values
        self._not_positive = 0  # values that have no log-return

    def take(self, batches: Iterable[tuple[Group, Batch]]) -> Iterator[list[GroupSegment]]:
        """A whole archive's segments, a few at a time. After any that are given, `progress()` is valid."""
        current: list[Group] = []
        for group, batch in batches:
            if not self._options.resample:
                require_shared_clock(batch, self._options.min_coverage)
            if current != [group]:
                yield self._flush(current)
                current = [group]
            yield from map(
                partial(self._push, group), self._slices(group, self._without_strays(group, batch))
            )
            del batch  # so that it is gone before the one after the next is read
        yield self._flush(current) + self.previews()

    def push(self, group: Group, batch: Batch) -> list[GroupSegment]:
        """For live input, which is held no longer than it takes to cut."""
        return self._push(group, batch) + self._flush([group])

    def expect(self, group: Group, time: int) -> list[GroupSegment]:
        """For live input: the next tick is at `time`, so a segment need not wait for the rest of it."""
        return self._given(group, self._segmenters[group].expect(time)) if group in self._segmenters else []

    def forget(self, group: Group, streams: set[str]) -> None:
        """For live input: if these come again, they are new streams."""
        state = self.state_of(group)
        state.preparer = state.preparer.without(streams)
        self._segmenters[group] = self._make_segmenter(self._options, state)

    def state_of(self, group: Group) -> Any:
        """A snapshot of the group's segmenter, if it has one."""
        return self._segmenters[group].snapshot() if group in self._segmenters else None

    def previews(self) -> list[GroupSegment]:
        """The incomplete segment of each group, for the `latest` table."""
        return [one for group in self._segmenters for one in self.preview(group)]

    def preview(self, group: Group, held: Batch | None = None) -> list[GroupSegment]:
        """Likewise for one group, as it would be with the live ticks that are `held` until their segment closes."""
        segmenter = self._segmenters.get(group)
        if held is not None:
            segmenter = self._make_segmenter(self._options, self.state_of(group))
            if list(segmenter.push(held)):
                return []  # they close it, so its own result is about to come
        segment = segmenter.preview() if segmenter else None
        return [(group, segment)] if segment else []

    def progress(self) -> dict[Group, GroupProgress]:
        return {
            group: GroupProgress(segmenter.snapshot(), replace(self._histories[group]))
            for group, segmenter in self._segmenters.items()
        }

    def choices(self, provisional: bool = True) -> dict[Group, Choices]:
        """Without `provisional`, another thread may ask too."""
        return {group: one.choices(provisional) for group, one in self._segmenters.copy().items()}

    def notes(self) -> list[str]:
        counts = {
            "Skipped {} that an earlier run has processed.": (self.known_ticks, "tick"),
            "{} at or below zero gave gaps, having no log-return.": (self._not_positive, "value"),
        }
        notes = [sentence.format(counted(*count)) for sentence, count in counts.items() if count[0]]
        if cycle := next(filter(None, (finder.cycle() for finder in self._cycle_finders.values())), None):
            notes.append(
                f"The streams repeat every {cycle}{'' if cycle.is_duration else ' ticks'}, so they cluster by the "
                f"timing of that cycle. To cluster what is left without it, give `season='{cycle}'`."
            )
        strays = (
            f"Left out times that lie in the future, far beyond the rest: {listed(self._strays, show=str)}."
        )
        choices = self.choices()
        if empty := sorted(self._columns.difference(*(one.streams for one in choices.values()))):
            notes.append(f"Left out for having no values at all: {listed(empty, show=str)}.")
        return described(choices, self._options) + notes + [strays] * bool(self._strays)

    def _without_strays(self, group: Group, batch: Batch) -> Batch:
        """One row that is dated years ahead would make all later data old. A forecast gets there step by step."""
        limit = time.time_ns() + _STRAY_AHEAD
        if batch.clock is Clock.TICKS or not len(batch) or batch.times[-1] <= limit:
            return batch
        self._open(group)
        ticks = np.union1d(self._histories[group].times, batch.times)
        steps = np.diff(ticks)
        is_leap = steps[1:] > np.maximum(
            _STRAY_AHEAD, _STRAY_STEPS * np.maximum.accumulate(steps[:-1]).astype(float)
        )
        leaps = ticks[2:][is_leap & (ticks[2:] > limit)]
        if not len(leaps) or len(strays := ticks[ticks >= leaps[0]]) > _STRAY_STEPS:
            return batch
        self._strays += map(batch.clock.format, strays.tolist())
        return batch.ticks(slice(int(batch.times.searchsorted(leaps[0]))))

    def _open(self, group: Group, progress: GroupProgress | None = None) -> BaseSegmenter:
        if group not in self._segmenters:
            progress = progress or GroupProgress()
            self._segmenters[group] = self._make_segmenter(self._options, progress.segmenter)
            self._histories[group] = replace(progress.history)
            if not self._options.season and len(self._cycle_finders) < _GROUPS_SEARCHED_FOR_CYCLES:
                self._cycle_finders[group] = CycleFinder()
        return self._segmenters[group]

    def _slices(self, group: Group, batch: Batch) -> Iterator[Batch]:
        segmenter, starts = self._open(group), tick_starts(batch.times)
        segmenter.check_clock(batch.clock)
        most = max(1, _SLICE_VALUES * len(starts) // max(1, batch.values.size))
        bounds = [*starts[segmenter.slice_starts(batch.times[starts], most)].tolist(), len(batch)]
        return (batch.ticks(slice(*pair)) for pair in pairwise(bounds))

    def _push(self, group: Group, batch: Batch) -> list[GroupSegment]:
        segmenter = self._open(group)
        segmenter.check_clock(batch.clock)
        batch, known = self._histories[group].unseen(batch)
        self.known_ticks += known
        if isinstance(batch, Block) and len(batch):
            self._columns.update(batch.streams)
        segments = self._given(group, segmenter.push(batch))
        self._not_positive += self._without_logarithm(batch, segmenter.choices())
        return segments

    def _without_logarithm(self, batch: Batch, choices: Choices) -> int:
        is_default = self._options.transform == "log-return"
        if not (is_default or LOG_RETURN in choices.codes):
            return 0
        codes, _ = choices.of(batch.streams)
        is_log = (codes == LOG_RETURN) | (is_default & (codes == UNSEEN))
        is_log = is_log[:, None] if isinstance(batch, Block) else is_log[batch.codes]
        return int(np.count_nonzero((batch.values <= 0) & is_log))

    def _flush(self, groups: list[Group]) -> list[GroupSegment]:
        return [one for group in groups for one in self._given(group, self._segmenters[group].flush())]

    def _given(self, group: Group, segments: Iterable[Segment]) -> list[GroupSegment]:
        given = [(group, segment) for segment in segments]
        if finder := self._cycle_finders.get(group):
            for _, segment in given:
                finder.add(segment.block)
        if (start := self._segmenters[group].horizon_start) is not None:
            self._histories[group].forget_before(start)
        return given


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
