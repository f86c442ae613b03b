"""Put one group's live records into time order, by the time that they carry.

A record is accepted for as long as its segment is open, and a segment closes once every stream has passed its
end. Most of the streams, and not the fastest, say when to stop waiting for one that is silent or far behind.
A follower and an engine both go by this rule. They differ only in how they learn which lanes are still to be read.
"""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from beam_correl.core import (
    Batch,
    Block,
    Clock,
    Flags,
    IndexOptions,
    Ints,
    Length,
    LiveOptions,
    Names,
    Options,
    Rows,
    concatenate,
    has_values,
    join_rows,
    select,
    tick_starts,
)
from beam_correl.core.time import SECOND
from beam_correl.ticks.front import FEWEST_WITNESSES, FOR_EVER, NEVER, Front, Tolerance
from beam_correl.ticks.order import in_order
from beam_correl.ticks.roll import Patience, Roll
from beam_correl.ticks.segmenter import SegmenterState

CROWDED_VALUES = 8_000_000  # with more than this held, nothing waits longer than it must
GRACE_SECONDS = 5.0  # the least time that an overdue stream is given
SETTLE_SECONDS = 0.5  # for which the newest tick waits for corrections, and for streams that are new

_LEAST_SKEW = 300 * SECOND
_SILENCES_PER_SKEW = 5
_LONGEST_LAST_GAP = 30 * 86_400 * SECOND
_MOST_LANES = 1024
_SMALL_BATCH_VALUES = 20_000
_FUTURE = "future: it is far ahead of the records before and after it"


@dataclass(frozen=True)
class Rejected:
    record: str
    reason: str  # begins with late, future, malformed or lost, and a colon
    group: str | None = None


@dataclass(eq=False)
class SequencerState:
    clock: Clock | None = None
    released: int = NEVER  # every time before this one has been released
    held: list[Batch] = field(default_factory=list)  # in order of arrival
    front: Front = field(default_factory=Front)
    lanes: dict[str, Front] = field(default_factory=dict)
    roll: Roll = field(default_factory=Roll)
    moved_at: float = 0.0  # wall clock: when the front last moved
    due: int = NEVER  # the ticks before this time were whole, when that was last asked

    def open_ticks(self, after: int = NEVER) -> Batch | None:
        """The whole ticks that wait only for their segment to close."""
        return in_order([b.ticks((after < b.times) & (b.times < self.due)) for b in self.held])

    @property
    def last_credible(self) -> int:
        """For when no more records will come to settle a doubt: a night or a holiday is believed, a year is not."""
        front = replace(self.front)
        tolerance = Tolerance(0, 0, 0 if self.clock is Clock.TICKS else _LONGEST_LAST_GAP)
        if front.time == NEVER and len(front.leaps) >= FEWEST_WITNESSES:
            front.believe(len(front.leaps), tolerance)
        if front.time == NEVER:
            return FOR_EVER
        gap, last = max(tolerance.least_skew, 10 * front.skew(Tolerance(0, 0, 0))), front.time
        for time in _distinct([batch.times for batch in self.held]).tolist():
            last = time if last < time <= last + gap else last
        return last


class Sequencer:
    """`push` takes Rows or Blocks whose times are in order of arrival, and may repeat.

    A lane is a part of the input that has an order of its own, such as a partition. `wall` is the time of day in
    seconds. An index has no segments to wait for, so its ticks are released one by one.
    """

    def __init__(
        self, options: Options | IndexOptions, live: LiveOptions, state: SequencerState | None = None
    ) -> None:
        self._options, self._live = options, live
        self._bucket = options.bucket or Length(1)
        self._grain = self._bucket.longest
        self._lateness = live.lateness.size if live.lateness else 0
        self._state = state or SequencerState()
        self._state = self.snapshot()
        self._ticks = _distinct([self._floor(batch.times) for batch in self._state.held])
        self.wake_at = math.inf  # when `release` may give more, even if nothing is pushed

    def snapshot(self) -> SequencerState:
        state = self._state
        lanes = {lane: replace(front) for lane, front in state.lanes.items()}
        return replace(
            state, held=list(state.held), front=replace(state.front), lanes=lanes, roll=state.roll.copy()
        )

    def restart(self) -> None:
        """While the job was not running, no stream could be heard."""
        self._state.roll.missed[:] = np.inf

    @property
    def released(self) -> int:
        return self._state.released

    @property
    def held_values(self) -> int:
        return sum(batch.values.size for batch in self._state.held)

    @property
    def step(self) -> float:
        """The usual distance between two times."""
        return self._state.front.step

    def awaited(self) -> tuple[int, int]:
        """The earliest time at which a record is still to be expected; and the time a horizon before the newest."""
        front, horizon = self._state.front, horizon_of(self._options)
        if front.time == NEVER:
            return NEVER, NEVER
        edge = front.time - self._patience.skew
        span = horizon.size if horizon.is_duration else int(horizon.size * max(front.step, self._grain))
        return min(self.released, edge), edge - span

    def reached(self, lane: str | None = None) -> int:
        """How far a lane, or the whole input, has been read."""
        return (self._state.front if lane is None else self._state.lanes.get(lane, Front())).reached

    def push(self, batch: Batch, lane: str | None = None, wall: float = 0.0) -> list[Rejected]:
        state = self._state
        if isinstance(batch, Block) and not (used := has_values(batch.values, axis=0)).all():
            batch = batch.ticks(used)
        if not len(batch):
            return []
        if state.clock not in (None, batch.clock):
            return of_another_clock(batch)
        self._live.check_clock(batch.clock)
        state.clock, before = batch.clock, state.front.time
        fronts, wrong = self._follow(batch, lane)
        if state.front.time != before:
            state.moved_at = wall
        self._call_roll(batch, before)

        is_late = (batch.times < state.released) | self._is_stale(batch.times, fronts)
        is_future = np.zeros(len(batch), bool)
        for row, time in wrong:
            is_future[:row] |= (batch.times[:row] == time) & ~is_late[:row]
        future = [batch.ticks(is_future)]
        if wrong:
            future += self._take(lambda times: np.isin(times, [time for _, time in wrong]))
        if (is_kept := ~(is_late | is_future)).any():
            self._hold(batch if is_kept.all() else batch.ticks(is_kept))
        rejected = as_rejected(
            batch.ticks(is_late), "late: most streams had long passed it, or its segment had closed"
        )
        return rejected + [
            record for some in future + self._overflow() for record in as_rejected(some, _FUTURE)
        ]

    def release(
        self, cut: SegmenterState | None, wall: float, limit: int = FOR_EVER, is_crowded: bool = False
    ) -> Batch | None:
        """The ticks of the segments that can close, in time order.

        `cut` is the state of the segmenter that takes them, and `limit` is how far the slowest lane has been read.
        """
        self._begin_early()
        self._state.due = self._find_due(wall, limit, self._patience)
        if is_crowded and 2 * self._values_before(self._state.due) < self.held_values:
            self._state.due = self._find_due(wall, limit, replace(self._patience, seconds=0.0))
        if isinstance(self._options, Options) and not is_crowded:
            return self._release_before(self._last_edge(self._options, cut or SegmenterState()))
        return self._release_before(self._state.due)

    def open_ticks(self) -> Batch | None:
        return self._state.open_ticks()

    def flush(self) -> tuple[Batch | None, list[Rejected]]:
        """Everything that is held, for when the input has ended."""
        last = self._state.last_credible
        rejected = [r for some in self._take(lambda times: times > last) for r in as_rejected(some, _FUTURE)]
        newest = max((int(batch.times.max()) for batch in self._state.held), default=NEVER)
        return self._release_before(newest + 1) if self._state.held else None, rejected

    def next_tick(self) -> int | None:
        """The start of the next tick to be released, once no stream is expected before it."""
        is_known = len(self._ticks) and self._ticks[0] <= min(self._state.due, self._state.front.time)
        return int(self._ticks[0]) if is_known and self._is_next(int(self._ticks[0])) else None

    def skip_through(self, times: Ints) -> None:
        """Forget the ticks up to the last of these, which have reached the job by another way."""
        front, last = self._state.front, int(times[-1])
        self._release_before(last + 1)
        if front.time < last and len(times) > 1:
            front.time, front.step = last, float(np.median(np.diff(times[-100:])))
            front.leaps = tuple(leap for leap in front.leaps if leap > last)

    @property
    def _tolerance(self) -> Tolerance:
        return Tolerance(self._lateness, self._grain, 0 if self._state.clock is Clock.TICKS else _LEAST_SKEW)

    @property
    def _patience(self) -> Patience:
        skew = self._state.front.skew(self._tolerance)
        silence = self._lateness + (skew - self._lateness) // _SILENCES_PER_SKEW
        return Patience(silence, skew, max(GRACE_SECONDS, self._live.idle_seconds))

    def _floor(self, times: Ints) -> Ints:
        return self._bucket.floor(times)

    def _follow(self, batch: Batch, lane: str | None) -> tuple[Ints, list[tuple[int, int]]]:
        """Move the group's front, and the lane's. Only a lane's own order can show that a time is wrong."""
        state = self._state

        @cache
        def do_most_pass(time: int) -> bool:
            ahead = {name for b in (*state.held, batch) for name in present(b.ticks(b.times > time))}
            return state.front.time > time or 2 * len(ahead) > len(state.roll.names)

        fronts, wrong = state.front.follow(batch.times, self._tolerance, do_most_pass)
        if lane is not None:
            state.lanes[lane] = state.lanes.pop(lane, Front())
            fronts, wrong = state.lanes[lane].follow(batch.times, self._tolerance, do_most_pass)
            if len(state.lanes) > _MOST_LANES:
                del state.lanes[next(iter(state.lanes))]
        return fronts, wrong

    def _begin_early(self) -> None:
        """A first window that is very short need not wait for more witnesses, if those that it has agree."""
        front, options = self._state.front, self._options
        if front.time != NEVER or len(front.leaps) < FEWEST_WITNESSES:
            return
        if isinstance(options, Options):
            horizon = options.horizon_length
            if (front.leaps[-1] - front.leaps[0] if horizon.is_duration else len(self._ticks)) < horizon.size:
                return
        trial = replace(front)
        trial.believe(len(front.leaps), self._tolerance)
        if not trial.leaps and trial.time - front.leaps[0] <= trial.skew(self._tolerance):
            self._state.front = trial
            self._call_roll(None, NEVER)

    def _call_roll(self, batch: Batch | None, front_before: int) -> None:
        """Only times that are believed count. So after a leap, those that were held in doubt count now."""
        state, skew = self._state, self._patience.skew
        if state.front.time == NEVER:
            return
        batches = [] if batch is None else [batch]
        if state.front.time - front_before > skew:
            batches[:0] = (held.ticks(held.times > front_before + skew) for held in state.held)
        for some in batches:
            is_believed = some.times <= state.front.time + skew
            believed = some if is_believed.all() else some.ticks(is_believed)
            state.roll.hear(believed, state.front.time, repeats_count=self._grain > 1)

    def _is_stale(self, times: Ints, fronts: Ints) -> Flags:
        """A backlog is read faster than its segments close. That must not let in what no live job would take."""
        state, skew = self._state, self._patience.skew
        length = self._options.segment_length if isinstance(self._options, Options) else None
        ticks = max(state.front.step, self._grain) if length and not length.is_duration else 1
        margin = skew + (int(length.size * ticks) if length else 0)
        is_stale = (fronts > times) & (fronts - times.astype(float) > margin)
        return (
            is_stale & (times < state.roll.now(state.front.time, skew) - margin)
            if is_stale.any()
            else is_stale
        )

    def _hold(self, batch: Batch) -> None:
        held = self._state.held
        held.append(batch)
        self._ticks = _distinct([self._ticks, self._floor(batch.times)])
        # Live records come a few at a time: keep the list short.
        while len(held) > 1 and held[-2].values.size <= 2 * held[-1].values.size <= _SMALL_BATCH_VALUES:
            match held[-2:]:
                case Rows() as older, Rows() as newer:
                    held[-2:] = [join_rows([older, newer])]
                case Block() as older, Block() as newer:
                    held[-2:] = [concatenate([older, newer])]
                case _:
                    break

    def _overflow(self) -> list[Batch]:
        """A lane whose every time is far ahead never contradicts itself, so only its size can tell against it."""
        edge = self._state.front.time + self._patience.skew
        if self._state.front.time == NEVER or self.held_values <= CROWDED_VALUES or self._ticks[-1] <= edge:
            return []
        is_too_much = self.held_values - self._values_before(edge + 1) > CROWDED_VALUES
        return self._take(lambda times: times > edge) if is_too_much else []

    def _find_due(self, wall: float, limit: int, patience: Patience) -> int:
        """The time before which every tick is whole."""
        state, front = self._state, self._state.front.time
        self.wake_at = math.inf
        if NEVER in (front, limit):
            return state.released
        passed = state.roll.passed(min(front, limit), patience, wall)
        is_settled = wall >= state.moved_at + SETTLE_SECONDS
        due = min(passed, front + (is_settled and not self._lateness) - self._lateness)
        if limit < front:  # a stream may be spread over lanes, and is then as far behind in the slowest
            due = min(due, limit - max(self._lateness, min(front - passed, patience.skew)))
        times = np.append(state.roll.missed + patience.seconds, state.moved_at + SETTLE_SECONDS)
        self.wake_at = float(times[times > wall].min(initial=math.inf))
        return max(state.released, self._bucket.floor(due))

    def _last_edge(self, options: Options, cut: SegmenterState) -> int:
        """Where the last segment ends that a batch run would close, on the ticks that are whole."""
        length, ticks = options.segment_length, self._ticks
        begun = ticks[ticks <= min(self._state.due, self._state.front.time)]
        if cut.resampler and cut.resampler.open_time is not None:
            begun = _distinct([begun, np.array([cut.resampler.open_time])])
        if not len(begun):
            return NEVER
        if length.is_duration:
            numbers = length.number(begun)
            if numbers[-1] == (numbers[0] if cut.number is None else cut.number):
                return NEVER
            # How far a value is carried forward depends on the next tick, so that must be certain too.
            return int(
                begun[numbers.searchsorted(numbers[-1])] if options.fill else length.start(int(numbers[-1]))
            )
        waiting = sum(map(len, cut.open_blocks))
        if not options.bucket:
            whole = int(begun.searchsorted(self._state.due))
            taken = whole - (waiting + whole) % length.size
            return int(begun[taken - 1]) + 1 if taken > 0 else NEVER
        # The resampler lets go of a bucket only when it knows the next one.
        buckets = self._bucket.number(begun)
        made = np.minimum(np.diff(buckets, prepend=buckets[0]), options.fill + 1)
        numbers = (waiting + made.cumsum()) // length.size
        return int(begun[numbers.searchsorted(numbers[-1])]) if numbers[-1] else NEVER

    def _is_next(self, tick: int) -> bool:
        """Whether nothing that may still be accepted can change what the segmenter does on hearing of this tick."""
        if tick <= self.released:
            return True
        length = self._options.segment_length if isinstance(self._options, Options) else None
        is_by_time = length is not None and length.is_duration and not self._options.fill
        return is_by_time and length is not None and length.floor(tick) == self.released

    def _values_before(self, time: int) -> int:
        return sum(b.values.size // len(b) * int((b.times < time).sum()) for b in self._state.held)

    def _release_before(self, time: int) -> Batch | None:
        state = self._state
        if time <= state.released:
            return None
        state.released, self._state.due = time, max(self._state.due, time)
        if state.front.time != NEVER:
            state.roll = state.roll.without_gone(time, state.front.time, self._patience)
        return in_order(self._take(lambda times: times < time))

    def _take(self, choose: Callable[[Ints], Flags]) -> list[Batch]:
        pairs = [(batch, choose(batch.times)) for batch in self._state.held]
        self._state.held = [
            _compact(b.ticks(~which)) if which.any() else b for b, which in pairs if not which.all()
        ]
        self._ticks = _distinct([self._floor(batch.times) for batch in self._state.held])
        return [batch if which.all() else batch.ticks(which) for batch, which in pairs if which.any()]


def _distinct(parts: list[Ints]) -> Ints:
    times = np.sort(np.concatenate([np.empty(0, np.int64), *(part[tick_starts(part)] for part in parts)]))
    return times[tick_starts(times)]


def horizon_of(options: Options | IndexOptions) -> Length:
    return options.horizon_length if isinstance(options, Options) else options.max_length


def _compact(batch: Batch) -> Batch:
    """Without the names that have no value in it. What is held joins what comes next, so they would pile up."""
    if isinstance(batch, Rows):
        return batch.compact()
    keep = has_values(batch.values, axis=1)
    return (
        batch
        if keep.all()
        else replace(batch, streams=select(batch.streams, keep), values=batch.values[keep])
    )


def of_another_clock(batch: Batch) -> list[Rejected]:
    return as_rejected(batch, f"malformed: its times are {batch.clock.description}, unlike earlier ones")


def present(batch: Batch) -> Names:
    return _compact(batch).streams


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
