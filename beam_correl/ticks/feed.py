"""Turn batches into segments, group by group, going on from where an earlier run stopped."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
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
    Names,
    Options,
    counted,
    listed,
    tick_starts,
)
from beam_correl.ticks.choices import LOG_RETURN, UNSEEN, Choices, described
from beam_correl.ticks.cycles import CycleFinder
from beam_correl.ticks.history import History
from beam_correl.ticks.revision import MOST_KEPT_VALUES, Backlog, Overlap, Replay, replay
from beam_correl.ticks.segmenter import BaseSegmenter, Segment
from beam_correl.ticks.survey import require_shared_clock

GroupSegment = tuple[Group, Segment]
# It is told of a revision, and given the segments that fill the ring and those whose windows are made again.
Reviser = Callable[[Group, Replay, list[Segment], list[Segment]], None]

_SLICE_VALUES = 8_000_000
_STRAY_AHEAD = 30 * 86_400 * SECOND
_STRAY_STEPS = 20
_GROUPS_SEARCHED_FOR_CYCLES = 3


@dataclass(frozen=True, eq=False)
class GroupProgress:
    segmenter: Any = None  # its snapshot
    history: History = field(default_factory=History)
    backlog: Backlog = field(default_factory=Backlog)


class Feed:
    """`segmenter` makes one for a group, from the options and a snapshot or None.

    Without a `reviser`, input that differs from what an earlier run had is refused.
    """

    def __init__(
        self,
        options: Options | IndexOptions,
        segmenter: Callable[[Any, Any], BaseSegmenter],
        progress: dict[Group, GroupProgress] | None = None,
        reviser: Reviser | None = None,
    ) -> None:
        self._options, self._make_segmenter, self._reviser = options, segmenter, reviser
        self._backlogs: dict[Group, Backlog] = {}
        self._overlaps: dict[Group, Overlap] = {}  # until the group's first new tick
        self._room = MOST_KEPT_VALUES
        self._segmenters: dict[Group, BaseSegmenter] = {}
        self._histories: dict[Group, History] = {}
        self._cycle_finders: dict[Group, CycleFinder] = {}
        for group, one in (progress or {}).items():
            self._open(group, one)
        self.is_resumed = bool(progress)
        self.known_ticks = 0  # skipped, because an earlier run had them
        self._strays: list[str] = []
        self._columns: set[str] = set()  # of wide input, whether or not they have values
        self._last_columns: Names = ()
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
        yield from map(self._revised, list(self._overlaps))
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
            group: GroupProgress(
                segmenter.snapshot(), replace(self._histories[group]), self._backlogs[group].copy()
            )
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
            progress = progress or GroupProgress(backlog=Backlog(raw=[]))
            backlog = self._backlogs[group] = progress.backlog.copy()
            self._room -= backlog.size
            if len(progress.history.times):
                self._overlaps[group] = Overlap()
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
        old, new = self._histories[group].split(batch)
        known, differences = self._histories[group].compare(old, runs_past=bool(len(new)))
        self.known_ticks += known
        if (overlap := self._overlaps.get(group)) and self._reviser and isinstance(self._options, Options):
            overlap.add(old, differences, self._backlogs[group].since(self._options))
            overlap.runs_past = bool(len(old) and len(new))
        elif differences:
            raise differences[0].refusal()
        if not len(new):
            return []
        if not len(self._histories[group].times):
            self._backlogs[group].first = int(new.times[0])
        segments = self._revised(group) if overlap else []
        segments += self._given(group, self._cut(group, new), new)
        self._not_positive += self._without_logarithm(new, self._segmenters[group].choices())
        return segments

    def _cut(self, group: Group, batch: Batch) -> list[Segment]:
        self._histories[group].record(batch)
        if isinstance(batch, Block) and batch.streams is not self._last_columns:
            self._last_columns = batch.streams
            self._columns.update(batch.streams)
        return list(self._segmenters[group].push(batch))

    def _revised(self, group: Group) -> list[GroupSegment]:
        """If the group's known ticks have changed, cut them again."""
        overlap, backlog, history = self._overlaps.pop(group), self._backlogs[group], self._histories[group]
        if not isinstance(options := self._options, Options):
            return []
        if backlog.unfinished is not None and not self._reviser:
            raise InputError(
                "A revision of these results was interrupted. Resume with the revised archive first."
            )
        if not self._reviser or not (
            plan := replay(options, overlap, backlog, history, self.state_of(group))
        ):
            return []
        history.forget_from(plan.start, [one.tick for one in overlap.differences if one.is_too_old])
        self._segmenters[group] = self._make_segmenter(options, plan.state)
        segments = [segment for batch in plan.raw for segment in self._cut(group, batch)]
        filling, remade = segments[:0], segments
        if plan.remakes:
            filling, remade, state = plan.renumbered(segments, self.state_of(group))
            self._segmenters[group] = self._make_segmenter(options, state)
        self._room += backlog.size
        backlog.revise(plan, filling, options)
        self._room -= backlog.size
        self._reviser(group, plan, filling, remade)
        return [(group, segment) for segment in filling] + self._given(group, remade)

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

    def _given(
        self, group: Group, segments: Iterable[Segment], raw: Batch | None = None
    ) -> list[GroupSegment]:
        """Take note of segments that are about to be sent, and of the new values that they were cut from."""
        segments, backlog, start = (
            list(segments),
            self._backlogs[group],
            self._segmenters[group].horizon_start,
        )
        if finder := self._cycle_finders.get(group):
            for segment in segments:
                finder.add(segment.block)
        if isinstance(self._options, Options):
            backlog.close(segments, self._options)
            start = start if start is None else min(start, backlog.start)
            if raw is not None:
                self._room += backlog.size
                backlog.keep(raw, self._options, self._room if self._reviser else 0)
                self._room -= backlog.size
        if start is not None:
            self._histories[group].forget_before(start)
        return [(group, segment) for segment in segments]
