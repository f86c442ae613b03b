"""From a live source to whole ticks in time order, for every group.

Lanes run at different speeds, so a segment closes only when every lane has passed it. A lane that has
nothing to read is waited for just as long as the idle timeout.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from beam_correl.core import SECOND, Batch, Clock, Group, IndexOptions, LiveOptions, Options
from beam_correl.live.source import LiveSource, Openness
from beam_correl.read.messages import Lane, MessageReader, Messages, Parsed
from beam_correl.read.options import ReadOptions
from beam_correl.store.checkpoint import Checkpoint
from beam_correl.store.progress import LiveProgress, live_progress, recent_ticks, stored_clock, stored_recipe
from beam_correl.ticks.front import FOR_EVER, NEVER
from beam_correl.ticks.sequencer import CROWDED_VALUES, Rejected, Sequencer, of_another_clock


class Intake:
    def __init__(
        self,
        source: LiveSource,
        reading: ReadOptions,
        options: Options | IndexOptions,
        live: LiveOptions,
        checkpoint: Checkpoint | None,
    ) -> None:
        self.source, self.options, self._live = source, options, live
        self._earlier = earlier = live_progress(checkpoint)
        recipe = stored_recipe(checkpoint, source.identity)
        self.reader = MessageReader(reading, recipe, earlier.unread.get(source.identity, ()))
        is_own = checkpoint and source.identity in checkpoint.progress.get("recipes", ())
        if recipe and is_own and source.can_replay and recipe.suits(reading):
            self.reader.adopt(recipe)
        self._sequencers = {g: Sequencer(options, live, state) for g, state in earlier.sequencers.items()}
        for sequencer in self._sequencers.values():
            sequencer.restart()
        self._known = dict(earlier.known)
        self._past_known: set[tuple[Group, Lane]] = set()
        is_placed = earlier.positions.get(source.identity) is not None
        if is_placed:
            source.seek(earlier.positions[source.identity])
        for group, times in recent_ticks(checkpoint).items():
            last = int(times[-1])
            if not is_placed or group not in earlier.sequencers or earlier.sequencers[group].released <= last:
                self._known[group] = last
            self._sequencer(group).skip_through(times)
        self._marks: dict[Lane, int] = {}  # each lane's, over all groups
        self._recent: deque[tuple[float, dict[Group, int]]] = deque()  # the groups' marks, as they moved
        self._settled: dict[Group, int] = {}  # those of an idle timeout ago
        self._lanes: dict[Lane, bool] = {}
        self._recent.append((time.time(), {g: one.reached() for g, one in self._sequencers.items()}))
        self._ahead: set[Lane] | None = None
        self._rejected: list[Rejected] = []
        self.clock = stored_clock(checkpoint)
        self.known_ticks = 0
        self.polls_with_data = 0
        self.values, self.heard_at = 0, time.monotonic()  # how many have come, and when one was last accepted
        self.step_seconds = self._step_seconds(self._sequencers)
        source.openness = self._openness

    def poll(self, cut_of: Callable[[Group], Any]) -> Iterator[tuple[Group, Batch | None, int | None]]:
        """For each group that has moved: the ticks that are due, and the time of the next, if that is certain.

        `cut_of` gives the state of a group's segmenter.
        """
        began, deliveries = time.time(), self.source.poll(self._ahead)
        read = [
            one
            for some in deliveries
            for one in (self.reader.read(some) if isinstance(some, Messages) else [some])
        ]
        read += self.reader.read(wait=False) if self.source.has_ended else []
        moved = {group: None for parsed in read for group in self._push(parsed)}
        if deliveries or read:
            self.polls_with_data += 1
            self.step_seconds = self._step_seconds(moved) or self.step_seconds
            self._recent.append((time.time(), {g: self._sequencers[g].reached() for g in moved}))
        while self._recent and self._recent[0][0] + self._live.idle_seconds <= began:
            marks = self._recent.popleft()[1]
            self._settled |= marks
            moved |= dict.fromkeys(marks)
        # Waiting is measured up to the start of this poll: the time that it took says nothing of the senders.
        moved |= {group: None for group, one in self._sequencers.items() if one.wake_at <= began}
        lanes, is_crowded = self.source.lanes(), bool(read) and self.held_values > CROWDED_VALUES
        self._marks = {lane: self._mark(lane) for lane in lanes}
        is_for_all = is_crowded or self.source.has_ended or self._ahead is not None or lanes != self._lanes
        self._lanes = lanes
        for group in self._sequencers if is_for_all else moved:
            sequencer = self._sequencers[group]
            if self.source.has_ended:
                due, rejected = sequencer.flush()
                self._rejected += (replace(record, group=group) for record in rejected)
            else:
                due = sequencer.release(cut_of(group), began, self._limit(group), is_crowded)
            yield group, due, sequencer.next_tick()
        self._ahead = None
        if len(lanes) > 1 and self.held_values > CROWDED_VALUES:
            slowest = min((self._marks[lane] for lane in lanes if lanes[lane]), default=FOR_EVER)
            self._ahead = {lane for lane, mark in self._marks.items() if mark > slowest}

    def _limit(self, group: Group) -> int:
        """The time that every lane has reached.

        A lane may never bring this group. So once too much is held, its progress in any group counts.
        """
        limit, settled = FOR_EVER, self._settled.get(group, NEVER)
        for lane, is_busy in self._lanes.items():
            mark = self._sequencers[group].reached(lane) if self._ahead is None else self._marks[lane]
            limit = min(limit, mark if is_busy else max(mark, settled))
        return limit

    def _openness(self) -> Openness:
        """A group that has fallen a horizon behind the others is not waited for."""
        pairs = [one.awaited() for one in self._sequencers.values()] or [(NEVER, NEVER)]
        closed = min((one.released for one in self._sequencers.values()), default=NEVER)
        return Openness(closed, max(min(own for own, _ in pairs), *(oldest for _, oldest in pairs)))

    def _step_seconds(self, groups: Iterable[Group]) -> float:
        steps = (self._sequencers[group].step for group in groups if self.clock is not Clock.TICKS)
        return max(steps, default=0.0) / SECOND

    @property
    def groups(self) -> list[Group]:
        return list(self._sequencers)

    def open_ticks(self, group: Group) -> Batch | None:
        return self._sequencers[group].open_ticks() if group in self._sequencers else None

    @property
    def held_values(self) -> int:
        return sum(sequencer.held_values for sequencer in self._sequencers.values())

    def take_rejected(self) -> list[Rejected]:
        rejected, self._rejected = self._rejected, []
        return rejected

    def progress(self, rejected: int) -> LiveProgress:
        earlier, source = self._earlier, self.source
        return LiveProgress(
            earlier.positions | {source.identity: source.position()},
            earlier.unread | {source.identity: list(self.reader.unread)},
            {group: sequencer.snapshot() for group, sequencer in self._sequencers.items()},
            {g: last for g, last in self._known.items() if self._sequencers[g].released <= last + 1},
            rejected,
        )

    def _sequencer(self, group: Group) -> Sequencer:
        if group not in self._sequencers:
            self._sequencers[group] = Sequencer(self.options, self._live)
        return self._sequencers[group]

    def _mark(self, lane: Lane) -> int:
        if lane in self._marks:
            return self._marks[lane]
        return max((sequencer.reached(lane) for sequencer in self._sequencers.values()), default=NEVER)

    def _push(self, parsed: Parsed) -> Iterator[Group]:
        lane = parsed.lane
        self._rejected += parsed.rejected
        for group, batch in parsed.batches:
            sequencer, self.clock = self._sequencer(group), self.clock or batch.clock
            if batch.clock is not self.clock:
                self._rejected += (replace(record, group=group) for record in of_another_clock(batch))
                continue
            if group in self._known and (group, lane) not in self._past_known:
                batch = self._without_known(group, lane, batch)
            rejected = sequencer.push(batch, lane, time.time())
            self._rejected += (replace(record, group=group) for record in rejected)
            self.values += int(np.count_nonzero(np.isfinite(batch.values)))
            if len(rejected) < len(batch):
                self.heard_at = time.monotonic()
            self._marks[lane] = max(self._mark(lane), sequencer.reached(lane))
            yield group

    def _without_known(self, group: Group, lane: Lane, batch: Batch) -> Batch:
        """An input that starts over repeats what an earlier run had. That is not late, until it has got past it."""
        lateness = self._live.lateness.size if self._live.lateness else 0
        is_past = np.maximum.accumulate(batch.times) > self._known[group] + lateness
        is_known = (batch.times <= self._known[group]) & ~is_past
        if is_past.any():
            self._past_known.add((group, lane))
        self.known_ticks += len(np.unique(batch.times[is_known]))
        return batch.ticks(~is_known)
