"""Put one group's live records into time order, by the time that they carry.

Records wait until the newest time has passed them by the allowed lateness. What comes after that is
rejected. Both depend on the order of arrival alone, and not on how arrivals are cut into batches.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from beam_correl.core import (
    Batch,
    Block,
    Clock,
    Flags,
    Ints,
    Length,
    LiveOptions,
    Names,
    Rows,
    has_values,
    select,
    tick_starts,
    union,
)
from beam_correl.ticks.order import in_order

NEVER = -(2**63)  # before every time
FOR_EVER = 2**63 - 1

_LEAP_STEPS = 8  # a time that is more than this many usual steps ahead is not believed at once
_WITNESSES = 3  # this many different times, all far ahead and with none in step between them, are believed
_MOST_LANES = 1024


@dataclass(frozen=True)
class Rejected:
    record: str
    reason: str  # begins with late, future or malformed, and a colon
    group: str | None = None


@dataclass(eq=False)
class Front:
    """The newest time that can be believed. One wrong timestamp must not move it; an outage must."""

    time: int = NEVER
    step: float = 0.0  # its usual advance
    leaps: tuple[int, ...] = ()  # times far ahead of it, which are still in doubt

    def see(self, time: int, lateness: int) -> Sequence[int]:
        """Take in a time that is ahead. Returns the leaps that it shows to be wrong."""
        if time - self.time <= lateness + _LEAP_STEPS * self.step and self.time != NEVER:
            self.step += (time - self.time - self.step) / 8
            self.time = time
            if not self.leaps:
                return ()
            reach = time + lateness + _LEAP_STEPS * self.step
            leaps, self.leaps = self.leaps, ()
            self.time = max([time, *(leap for leap in leaps if leap <= reach)])
            return [leap for leap in leaps if leap > reach]
        if time not in self.leaps:
            self.leaps = tuple(sorted((*self.leaps, time)))
        if len(self.leaps) == _WITNESSES:
            *_, before, self.time, last = self.leaps
            self.step, self.leaps = float(self.time - before), ()
            self.see(last, lateness)
        return ()


@dataclass(eq=False)
class SequencerState:
    clock: Clock | None = None
    released: int = NEVER  # every time before this one has been released
    held: list[Batch] = field(default_factory=list)  # in order of arrival
    front: Front = field(default_factory=Front)
    lanes: dict[str, Front] = field(default_factory=dict)
    streams: Names = ()  # those of the last release


class Sequencer:
    """`push` takes Rows or Blocks whose times are in order of arrival, and may repeat.

    With `bucket` (from --resample), a record is late only once its bucket has closed. A lane is a part
    of the input that has an order of its own, such as a partition: lateness is judged within it.
    """

    def __init__(
        self, options: LiveOptions, bucket: Length | None = None, state: SequencerState | None = None
    ) -> None:
        self._options, self._grain = options, bucket.size if bucket else 1
        self._lateness = options.lateness.size if options.lateness else 0
        self._state = state or SequencerState()
        self._state = self.snapshot()

    def snapshot(self) -> SequencerState:
        state = self._state
        lanes = {lane: replace(front) for lane, front in state.lanes.items()}
        return replace(state, held=list(state.held), front=replace(state.front), lanes=lanes)

    @property
    def released(self) -> int:
        return self._state.released

    @property
    def held_values(self) -> int:
        return sum(batch.values.size for batch in self._state.held)

    def push(self, batch: Batch, lane: str | None = None) -> list[Rejected]:
        state = self._state
        if isinstance(batch, Block) and not (used := has_values(batch.values, axis=0)).all():
            batch = batch.ticks(used)
        if not len(batch):
            return []
        if state.clock not in (None, batch.clock):
            return of_another_clock(batch)
        self._options.check_clock(batch.clock)
        state.clock, times = batch.clock, batch.times // self._grain * self._grain
        if lane is None:
            is_late, wrong = self._judge(times, state.front)
        else:
            self._judge(times, state.front)
            state.lanes[lane] = state.lanes.pop(lane, Front())
            is_late, wrong = self._judge(times, state.lanes[lane])
            if len(state.lanes) > _MOST_LANES:
                del state.lanes[next(iter(state.lanes))]
        is_late |= batch.times < state.released
        rejected = as_rejected(batch.ticks(is_late), "late: it is older than the allowed lateness")
        is_future = np.zeros(len(batch), bool)
        for row, time in wrong:
            is_future[:row] |= (times[:row] == time) & ~is_late[:row]
        future = [batch.ticks(is_future)]
        if wrong:
            leaps = [time for _, time in wrong]
            future += self._take([np.isin(b.times // self._grain * self._grain, leaps) for b in state.held])
        for some in future:
            rejected += as_rejected(some, "future: it is far ahead of the records before and after it")
        if (is_kept := ~(is_late | is_future)).any():
            state.held.append(batch if is_kept.all() else batch.ticks(is_kept))
        return rejected

    def mark(self, lane: str | None = None) -> int:
        """The time before which nothing more is expected."""
        front = self._state.front if lane is None else self._state.lanes.get(lane, Front())
        return max(NEVER, (front.time - self._lateness) // self._grain * self._grain)

    def release(self, limit: int = FOR_EVER) -> Batch | None:
        """The whole ticks that are due, in time order. `limit` is the mark of the slowest lane."""
        return self._release_before(min(self.mark(), limit))

    def flush(self) -> Batch | None:
        """Everything that is held, for when the input has ended."""
        held = self._state.held
        return self._release_before(max(int(batch.times.max()) for batch in held) + 1) if held else None

    def release_if_whole(self) -> Batch | None:
        """For when the input is quiet: the newest tick need not wait for the next if no stream is missing."""
        state = self._state
        if self._lateness or self._grain > 1 or not state.streams or state.released != state.front.time:
            return None
        newest = self.peek()
        is_whole = newest is not None and _present(newest) == state.streams
        return self._release_before(state.released + 1) if is_whole else None

    def peek(self) -> Batch | None:
        """What is held, in time order, without the times that are in doubt."""
        before = self._state.front.time + self._grain
        return in_order([batch.ticks(batch.times < before) for batch in self._state.held])

    def next_tick(self) -> int | None:
        """The start of the next tick to be released, once nothing can come before it."""
        held, released = self._state.held, self._state.released
        first = min((int(batch.times.min()) for batch in held), default=FOR_EVER)
        first = first // self._grain * self._grain
        return first if first <= released else None

    def skip_through(self, time: int) -> None:
        """Forget the ticks up to `time`, which have reached the job by another way."""
        self._release_before(time + 1)

    def _judge(self, times: Ints, front: Front) -> tuple[Flags, list[tuple[int, int]]]:
        """Which records are late; and each leap that proved wrong, with the record that showed it."""
        starts, fronts = tick_starts(times), []
        wrong: list[tuple[int, int]] = []
        for start, time in zip(starts.tolist(), times[starts].tolist(), strict=True):
            if time > front.time:
                wrong += ((start, leap) for leap in front.see(time, self._lateness))
            fronts.append(max(NEVER, front.time - self._lateness - self._grain + 1))
        return np.repeat(times[starts] < np.array(fronts), np.diff(starts, append=len(times))), wrong

    def _release_before(self, time: int) -> Batch | None:
        state = self._state
        if time <= state.released:
            return None
        state.released = time
        due = in_order(self._take([batch.times < time for batch in state.held]))
        if due is not None:
            state.streams = union([_present(due), state.streams or _present(due)])
        return due

    def _take(self, chosen: list[Flags]) -> list[Batch]:
        pairs = list(zip(self._state.held, chosen, strict=True))
        self._state.held = [b.ticks(~which) if which.any() else b for b, which in pairs if not which.all()]
        return [batch if which.all() else batch.ticks(which) for batch, which in pairs if which.any()]


def of_another_clock(batch: Batch) -> list[Rejected]:
    return as_rejected(batch, f"malformed: its times are {batch.clock.description}, unlike earlier ones")


def _present(batch: Batch) -> Names:
    if isinstance(batch, Rows):
        return batch.compact().streams
    return select(batch.streams, has_values(batch.values, axis=1))


def as_rejected(batch: Batch, reason: str) -> list[Rejected]:
    """A record for each row, or for each tick of a block, as JSON."""
    times = [
        time if batch.clock is Clock.TICKS else batch.clock.format(time) for time in batch.times.tolist()
    ]
    if isinstance(batch, Rows):
        pairs = zip(batch.codes.tolist(), batch.values.tolist(), strict=True)
        records = [{"stream": batch.streams[code], "value": value} for code, value in pairs]
    else:
        records = [
            {name: value for name, value in zip(batch.streams, tick, strict=True) if abs(value) < np.inf}
            for tick in batch.values.T.tolist()
        ]
    texts = (json.dumps({"time": t} | r, ensure_ascii=False) for t, r in zip(times, records, strict=True))
    return [Rejected(text, reason) for text in texts]
