"""From a live source to whole ticks in time order, for every group.

Lanes run at different speeds, so a tick is released only when every lane has passed it. A lane that has
nothing to read is waited for just as long as the idle timeout.
"""

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from beam_correl.core import Batch, Group, Length, LiveOptions
from beam_correl.live.source import LiveSource
from beam_correl.read.messages import Lane, MessageReader, Messages, Parsed
from beam_correl.read.options import ReadOptions
from beam_correl.store.checkpoint import Checkpoint
from beam_correl.store.progress import LiveProgress, last_ticks, live_progress, stored_clock, stored_recipe
from beam_correl.ticks.sequencer import FOR_EVER, NEVER, Rejected, Sequencer, of_another_clock

CROWDED_VALUES = 8_000_000  # with more than this held, the lanes that are ahead must wait


class Intake:
    def __init__(
        self,
        source: LiveSource,
        reading: ReadOptions,
        options: LiveOptions,
        bucket: Length | None,
        checkpoint: Checkpoint | None,
    ) -> None:
        self.source, self._options, self._bucket = source, options, bucket
        self._earlier = earlier = live_progress(checkpoint)
        recipe = stored_recipe(checkpoint, source.identity)
        self.reader = MessageReader(reading, recipe, earlier.unread.get(source.identity, ()))
        is_own = checkpoint and source.identity in checkpoint.progress.get("recipes", ())
        if recipe and is_own and source.can_replay and recipe.suits(reading):
            self.reader.adopt(recipe)
        self._sequencers = {g: Sequencer(options, bucket, state) for g, state in earlier.sequencers.items()}
        self._known = dict(earlier.known)
        self._past_known: set[tuple[Group, Lane]] = set()
        is_placed = earlier.positions.get(source.identity) is not None
        if is_placed:
            source.seek(earlier.positions[source.identity])
        for group, last in last_ticks(checkpoint).items():
            if not is_placed or group not in earlier.sequencers or earlier.sequencers[group].released <= last:
                self._known[group] = last
            self._sequencer(group).skip_through(last)
        self._marks: dict[Lane, int] = {}  # each lane's, over all groups
        self._recent: deque[tuple[float, dict[Group, int]]] = deque()  # the groups' marks, as they moved
        self._settled: dict[Group, int] = {}  # those of an idle timeout ago
        self._lanes: dict[Lane, bool] = {}
        self._is_quiet = False
        self._recent.append((time.monotonic(), {g: one.mark() for g, one in self._sequencers.items()}))
        self._ahead: set[Lane] | None = None
        self._rejected: list[Rejected] = []
        self.clock = stored_clock(checkpoint)
        self.known_ticks = 0
        self.polls_with_data = 0

    def poll(self) -> Iterator[tuple[Group, Batch | None, int | None]]:
        """For each group that has moved: the ticks that are due, and the time of the next, if that is certain."""
        began, deliveries = time.monotonic(), self.source.poll(self._ahead)
        read = [
            one
            for some in deliveries
            for one in (self.reader.read(some) if isinstance(some, Messages) else [some])
        ]
        read += self.reader.read(wait=False) if self.source.has_ended else []
        moved = {group: None for parsed in read for group in self._push(parsed)}
        if deliveries or read:
            self.polls_with_data += 1
            self._is_quiet = False
            self._recent.append((time.monotonic(), {g: self._sequencers[g].mark() for g in moved}))
        while self._recent and self._recent[0][0] + self._options.idle_seconds <= began:
            marks = self._recent.popleft()[1]
            self._settled |= marks
            moved |= dict.fromkeys(marks)
        lanes = self.source.lanes()
        self._marks = {lane: self._mark(lane) for lane in lanes}
        has_gone_quiet = not (self._is_quiet or deliveries or self._recent or any(lanes.values()))
        is_for_all = (
            has_gone_quiet or self.source.has_ended or self._ahead is not None or lanes != self._lanes
        )
        self._is_quiet, self._lanes = self._is_quiet or has_gone_quiet, lanes
        for group in self._sequencers if is_for_all else moved:
            sequencer = self._sequencers[group]
            yield group, sequencer.release(self._limit(group)), None
            last = sequencer.flush() if self.source.has_ended else None
            yield group, sequencer.release_if_whole() if has_gone_quiet else last, sequencer.next_tick()
        self._ahead = None
        if len(lanes) > 1 and self.held_values > CROWDED_VALUES:
            slowest = min((self._marks[lane] for lane in lanes if lanes[lane]), default=FOR_EVER)
            self._ahead = {lane for lane, mark in self._marks.items() if mark > slowest}

    def _limit(self, group: Group) -> int:
        """The time that every lane has passed.

        A lane may never bring this group. So once too much is held, its progress in any group counts.
        """
        limit, settled = FOR_EVER, self._settled.get(group, NEVER)
        for lane, is_busy in self._lanes.items():
            mark = self._sequencers[group].mark(lane) if self._ahead is None else self._marks[lane]
            limit = min(limit, mark if is_busy else max(mark, settled))
        return limit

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
            self._sequencers[group] = Sequencer(self._options, self._bucket)
        return self._sequencers[group]

    def _mark(self, lane: Lane) -> int:
        if lane in self._marks:
            return self._marks[lane]
        return max((sequencer.mark(lane) for sequencer in self._sequencers.values()), default=NEVER)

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
            self._rejected += (replace(record, group=group) for record in sequencer.push(batch, lane))
            self._marks[lane] = max(self._mark(lane), sequencer.mark(lane))
            yield group

    def _without_known(self, group: Group, lane: Lane, batch: Batch) -> Batch:
        """An input that starts over repeats what an earlier run had. That is not late, until it has got past it."""
        lateness = self._options.lateness.size if self._options.lateness else 0
        is_past = np.maximum.accumulate(batch.times) > self._known[group] + lateness
        is_known = (batch.times <= self._known[group]) & ~is_past
        if is_past.any():
            self._past_known.add((group, lane))
        self.known_ticks += len(np.unique(batch.times[is_known]))
        return batch.ticks(~is_known)
