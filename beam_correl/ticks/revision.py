"""When a resumed job's input revises ticks that it has had: from where to cut them again, and from what values.

At most the last horizon's windows are made again. They cover two horizons of ticks. A small job keeps those in its
checkpoint, so that its input need hold only the newest few; a large one needs them in the input.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from beam_correl.core import Batch, Options
from beam_correl.ticks.front import FOR_EVER
from beam_correl.ticks.history import LONG_AGO, Difference, History, stream_digests
from beam_correl.ticks.preparer import Preparer
from beam_correl.ticks.segmenter import Segment, SegmenterState, new_resampler
from beam_correl.ticks.transforms import LONGEST_HOLD, REACH

MOST_KEPT_VALUES = 2_000_000  # in a checkpoint, over all groups
_MOST_HELD_VALUES = 250_000_000  # of a group's input, while it may yet turn out to be revised
_MOST_REMOVED_TICKS = 10  # more are more likely a file that was left out


class Closing(NamedTuple):
    """A segment that has been sent."""

    sequence: int
    number: int
    as_of: int
    ticks: int
    edge: int  # the time from which raw values belong to later segments


@dataclass(eq=False)
class Backlog:
    """What a group keeps so that it can be revised."""

    closings: list[Closing] = field(default_factory=list)
    raw: list[Batch] | None = None  # every value since `since`, if there is room
    first: int | None = None  # the job's first tick
    unfinished: int | None = None  # the tick of a revision that has begun to replace windows

    def copy(self) -> "Backlog":
        return replace(self, closings=list(self.closings), raw=self.raw and list(self.raw))

    @property
    def size(self) -> int:
        return sum(batch.values.size for batch in self.raw or ())

    @property
    def start(self) -> int:
        """No revision cuts anything again that is earlier than this, unless there is a season to learn."""
        return self.closings[0].edge if self.closings and self.closings[0].sequence else LONG_AGO

    def since(self, options: Options) -> int:
        return LONG_AGO if options.season else self.start

    def close(self, segments: list[Segment], options: Options, trim: bool = True) -> None:
        bucket, is_duration = options.bucket, options.segment_length.is_duration
        for place, ticks in ((segment.place, len(segment.block)) for segment in segments):
            after = bucket.start(bucket.number(place.as_of) + 1) if bucket else place.as_of + 1
            edge = place.as_of if is_duration else after
            self.closings.append(Closing(place.sequence, place.number, place.as_of, ticks, edge))
        if segments and trim:
            del self.closings[: max(0, _lead_in(self.closings, -options.segments_per_horizon, options))]

    def revise(self, plan: "Replay", filling: list[Segment], options: Options) -> None:
        """Go back to before the segments that are made again."""
        if self.raw is not None:
            self.raw = _between(self.raw, LONG_AGO, plan.start) + list(map(_copied, plan.raw))
        if plan.remakes:
            first = filling[0].place.sequence if filling else 0
            self.closings = [one for one in self.closings if one.sequence < first]
            self.close(filling, options, trim=False)
        self.unfinished = None

    def keep(self, batch: Batch, options: Options, room: int) -> None:
        if self.raw is not None:
            since = self.since(options)
            self.raw = _between([*self.raw, batch], since, FOR_EVER)
            if self.size > room:
                self.raw = None
            elif len(batch) and self.raw and self.raw[-1].times[-1] == batch.times[-1]:
                self.raw[-1] = _copied(self.raw[-1])


@dataclass(eq=False)
class Overlap:
    """The ticks of this run's input that an earlier run has had."""

    batches: list[Batch] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    runs_past: bool = False  # the input goes on after the last tick that was known

    def add(self, old: Batch, differences: list[Difference], since: int) -> None:
        self.batches += _between([old], since, FOR_EVER)
        self.differences += differences
        if sum(batch.values.size for batch in self.batches) > _MOST_HELD_VALUES:
            del self.batches[0]


@dataclass(frozen=True, eq=False)
class Replay:
    """Cut `raw`, which begins at `start`, from `state`. The windows up to `kept` stay."""

    tick: int  # the first that was revised
    state: SegmenterState
    start: int
    raw: list[Batch]
    streams: set[str]  # those that are known to be revised
    kept: Closing | None = None
    remakes: bool = True  # it does not if only the incomplete segment was revised

    @property
    def sequence(self) -> int:
        """Of the first segment that is made again."""
        return self.kept.sequence + 1 if self.kept else 0

    def renumbered(
        self, segments: list[Segment], state: SegmenterState
    ) -> tuple[list[Segment], list[Segment], SegmenterState]:
        """The segments that only fill the ring, those after them, and the state, all numbered to follow `kept`.

        Their own numbers do not, if the revision has added ticks or removed some.
        """
        count = sum(one.place.as_of <= self.kept.as_of for one in segments) if self.kept else 0
        offset = self.sequence - (self.state.sequence + count)
        moved = [
            replace(one, place=replace(one.place, sequence=one.place.sequence + offset)) for one in segments
        ]
        filling = [one for one in moved[:count] if one.place.sequence >= 0]
        return filling, moved[count:], replace(state, sequence=state.sequence + offset)


def replay(
    options: Options, overlap: Overlap, backlog: Backlog, history: History, state: SegmenterState
) -> Replay | None:
    """None if nothing was revised. Raises InputError if the revision cannot be applied."""
    recent = [difference for difference in overlap.differences if not difference.is_too_old]
    if backlog.unfinished is not None and state.clock:
        sentence = f"A revision from {state.clock.format(backlog.unfinished)} on was interrupted."
        recent.append(Difference(backlog.unfinished, sentence))
    if not recent:
        if overlap.differences:
            raise overlap.differences[0].refusal("That is too long ago to be revised")
        return None
    first, waiting = min(recent), [] if options.bucket else list(filter(len, state.waiting))
    if waiting and not state.early and first.tick >= (start := int(waiting[0].times[0])):
        plan = Replay(first.tick, replace(state, waiting=[]), start, [], set(), remakes=False)
    else:
        plan = _from_closed_segment(first, options, backlog, state)

    given = _between(overlap.batches, plan.start, FOR_EVER)
    stored: list[Batch] = list(waiting) if backlog.raw is None else backlog.raw
    low, high = (int(given[0].times[0]), int(given[-1].times[-1])) if given else (FOR_EVER, FOR_EVER - 1)
    high = FOR_EVER - 1 if overlap.runs_past else high
    raw = _between(stored, plan.start, low) + given + _between(stored, high + 1, FOR_EVER)

    known, at = history.times[history.times >= plan.start], state.clock.format if state.clock else str
    needed = backlog.first if plan.start == LONG_AGO and backlog.first is not None else int(known[0])
    missing = np.setdiff1d(known, np.concatenate([known[:0], *(batch.times for batch in raw)]))
    is_short = plan.remakes and backlog.raw is None and (not raw or raw[0].times[0] > needed)
    if is_short or len(missing) > _MOST_REMOVED_TICKS or (missing > high).any():
        raise first.refusal(
            f"To revise it, give all the input from {at(needed)} to {at(int(known[-1]))}. Otherwise"
        )
    before, now = stream_digests(_between(stored, low, high + 1)), stream_digests(given)
    if 2 * len(before.keys() - now.keys()) > len(before):
        raise first.refusal("The input lacks most of the streams, so it may not be meant to replace them")
    if stored and backlog.raw is None:
        now = stream_digests(_between(given, int(stored[0].times[0]), FOR_EVER))
    streams = {name for name, _ in before.items() ^ now.items()} if stored else set()
    return replace(plan, raw=raw, streams=streams)


def _from_closed_segment(
    first: Difference, options: Options, backlog: Backlog, state: SegmenterState
) -> Replay:
    closings, size = backlog.closings, options.segments_per_horizon
    is_whole = closings[0].sequence == 0 if closings else len(state.early) == state.sequence
    kept = max(sum(closing.edge <= first.tick for closing in closings), len(closings) - size)
    lead_in = -1 if options.season else _lead_in(closings, kept - len(closings), options)
    if lead_in < 0 and (backlog.first is None or not (is_whole or options.season)):
        raise first.refusal("This job has not yet kept what it needs to revise so far back")
    has_window = kept and (not is_whole or closings[kept - 1].number - closings[0].number >= size - 1)
    fresh = SegmenterState(new_resampler(options), state.clock, preparer=Preparer(state.preparer.choices))
    if lead_in >= 0:
        fresh.sequence = closings[lead_in].sequence + 1
        fresh.number = None if options.segment_length.is_duration else closings[lead_in].number + 1
    start = closings[lead_in].edge if lead_in >= 0 else LONG_AGO
    return Replay(first.tick, fresh, start, [], set(), closings[kept - 1] if has_window else None)


def _lead_in(closings: list[Closing], remade: int, options: Options) -> int:
    """The closing after which cutting must begin, if so many before the end are to be remade; negative if none is."""
    ticks = REACH + LONGEST_HOLD + options.fill + (options.max_lag or 0)  # that a value may depend on
    index = len(closings) + remade - options.segments_per_horizon
    while index >= 0 and ticks > 0:
        ticks, index = ticks - closings[index].ticks, index - 1
    return index


def _between(batches: list[Batch], start: int, stop: int) -> list[Batch]:
    parts = (batch.ticks(slice(*batch.times.searchsorted([start, stop]))) for batch in batches)
    return list(filter(len, parts))


def _copied(batch: Batch) -> Batch:
    """It lets go of the input that it was cut from."""
    return batch.ticks(np.arange(len(batch)))
