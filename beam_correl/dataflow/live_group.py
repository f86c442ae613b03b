"""When a group's live records may go on: the policy that an engine adds to the shared `Sequencer`."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any
from uuid import uuid4

import numpy as np

from beam_correl.core import Batch, Block, InputError, LiveOptions, Options, Snapshot
from beam_correl.dataflow.arrivals import Arrival, rejection
from beam_correl.ticks.front import FOR_EVER, NEVER
from beam_correl.ticks.order import stable_order
from beam_correl.ticks.segmenter import Segment, Segmenter, SegmenterState, require_clock
from beam_correl.ticks.sequencer import CROWDED_VALUES, Rejected, Sequencer, SequencerState, as_rejected


@dataclass(eq=False)
class Pace:
    """When each lane (a partition) was last heard, in seconds of the wall clock.

    An engine reads partitions at different speeds, so a group waits for the slowest one that is not idle.
    """

    first: float  # lanes that are still unknown may appear for a while after this
    last: float
    heard: dict[str, float] = field(default_factory=dict)

    def hear(self, lane: str | None, now: float, patience: float) -> None:
        if now - self.last >= patience:
            self.heard = dict.fromkeys(self.heard, now)  # a pause of the whole input says nothing of one lane
        self.last = now
        if lane is not None:
            self.heard[lane] = now

    def restart(self, now: float) -> None:
        """A job that was not running has heard nothing, so no lane is idle yet."""
        self.first, self.last, self.heard = now, now, dict.fromkeys(self.heard, now)

    def limit(self, sequencer: Sequencer, now: float, patience: float) -> int:
        if self.heard and now - self.first < patience:
            return NEVER
        marks = (sequencer.reached(lane) for lane, heard in self.heard.items() if now - heard < patience)
        return min(marks, default=FOR_EVER)


@dataclass(frozen=True, eq=False)
class LiveHead:
    """A group's state, with the names of its parts in place of its rows."""

    group: str | None
    sequencer: SequencerState
    segmenter: SegmenterState
    held: list[str]
    waiting: list[str]
    pace: Pace
    newest_sent: dict[int, int]


class LiveGroup:
    """One group's sequencer and segmenter, and when to let the first feed the second."""

    def __init__(
        self, options: Options, live: LiveOptions, name: str | None, stored: Snapshot | None
    ) -> None:
        self._options, self._live, now = options, live, time.time()
        fresh = LiveHead(name, SequencerState(), Segmenter(options).snapshot(), [], [], Pace(now, now), {})
        head, self._parts = (stored.head, stored.parts) if stored else (fresh, {})
        held, waiting = ([self._parts[part] for part in parts] for parts in (head.held, head.waiting))
        self._sequencer = Sequencer(options, live, replace(head.sequencer, held=held))
        self._segmenter = Segmenter(options, replace(head.segmenter, waiting=waiting))
        self._name, self.pace = head.group, replace(head.pace, heard=dict(head.pace.heard))
        # For an unordered source: the newest time in what was sent in each second that may be incomplete.
        self.newest_sent: dict[int, int] = dict(head.newest_sent)

    def snapshot(self) -> Snapshot:
        """Rows that have not changed keep their names, so they are stored once."""
        sequencer, segmenter = self._sequencer.snapshot(), self._segmenter.snapshot()
        known = {id(batch): name for name, batch in self._parts.items()}
        batches = [*sequencer.held, *segmenter.waiting]
        names = [known.get(id(batch)) or uuid4().hex for batch in batches]
        self._parts, split = dict(zip(names, batches, strict=True)), len(sequencer.held)
        head = LiveHead(
            self._name,
            replace(
                sequencer, held=[], lanes={k: v for k, v in sequencer.lanes.items() if k in self.pace.heard}
            ),
            replace(segmenter, waiting=[]),
            names[:split],
            names[split:],
            replace(self.pace, heard=dict(self.pace.heard)),
            dict(self.newest_sent),
        )
        return Snapshot(head, self._parts)

    def take(self, arrival: Arrival) -> Iterator[Any]:
        batch, lane = arrival.batch, arrival.lane
        if arrival.sent is not None and len(batch):
            # Its place among other arrivals means nothing, so it is judged in a lane of its own.
            batch, lane = batch.ticks(stable_order(batch.times)), uuid4().hex
            self.newest_sent[arrival.sent] = max(
                int(batch.times.max()), self.newest_sent.get(arrival.sent, NEVER)
            )
        try:
            require_clock(batch.clock, None, self._options)
            rejected = self._sequencer.push(batch, lane, time.time())
        except InputError as error:  # its times are of a kind that the options do not fit
            rejected = as_rejected(batch, f"malformed: {error}")
        yield from self._rejections(rejected)
        self.pace.hear(arrival.lane, time.time(), self._live.idle_seconds)
        yield from self.release()

    def release(self, limit: int | None = None) -> Iterator[Any]:
        """Without a `limit`, as far as the lanes allow."""
        sequencer, now = self._sequencer, time.time()
        if limit is None and self.newest_sent:
            return
        if limit is None:
            limit = self.pace.limit(sequencer, now, self._live.idle_seconds)
        is_crowded = sequencer.held_values > CROWDED_VALUES
        yield from self._cut(sequencer.release(self._segmenter.snapshot(), now, limit, is_crowded))

    def wake_at(self) -> float:
        """When more may be released though nothing arrives, by the wall clock. It is infinite if never."""
        now, patience = time.time(), self._live.idle_seconds
        idle = [heard + patience for heard in (self.pace.first, *self.pace.heard.values())]
        times = [self._sequencer.wake_at, *(at for at in idle if at > now and self.pace.heard)]
        return min(times) if self._sequencer.held_values and not self.newest_sent else math.inf

    def restart(self) -> None:
        self.pace.restart(time.time())
        self._sequencer.restart()

    def release_sent_before(self, second: int) -> Iterator[Any]:
        """Beam's watermark says that everything sent before this second is here."""
        if newest := [self.newest_sent.pop(sent) for sent in list(self.newest_sent) if sent < second]:
            yield from self.release(max(newest))

    def finish(self) -> Iterator[Any]:
        due, rejected = self._sequencer.flush()
        yield from self._rejections(rejected)
        yield from self._cut(due, is_last=True)
        if preview := self._segmenter.preview():
            yield self._name, preview

    def _rejections(self, rejected: list[Rejected]) -> Iterator[Any]:
        return (rejection(replace(record, group=self._name), self._name is not None) for record in rejected)

    def _cut(self, batch: Batch | None, is_last: bool = False) -> Iterator[Any]:
        segment, next_tick = None, self._sequencer.next_tick()
        for segment in chain(
            self._segmenter.push(batch) if batch is not None else (),
            self._segmenter.expect(next_tick) if next_tick is not None else (),
        ):
            yield self._name, segment
        if segment and not is_last:  # a preview without ticks makes the newest window the `latest` table
            nothing = Block(np.empty(0, np.int64), (), np.empty((0, 0)), segment.block.clock)
            place = replace(segment.place, sequence=segment.place.sequence + 1, is_provisional=True)
            yield self._name, Segment(place, nothing)
