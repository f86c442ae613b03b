"""Number one group's ticks, and cut them into segments."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from beam_correl.core import (
    Batch,
    Block,
    Clock,
    InputError,
    Ints,
    Length,
    Options,
    Rows,
    SeriesOptions,
    concatenate,
    has_values,
    tick_starts,
)
from beam_correl.ticks.choices import Choices
from beam_correl.ticks.diagnosis import FEWEST_VALUES, JUDGED_TICKS
from beam_correl.ticks.preparer import Preparer
from beam_correl.ticks.resample import Resampler
from beam_correl.ticks.transforms import LARGEST, cleaned, clipped

MAX_SEGMENT_VALUES = 500_000_000
MAX_EMPTY_SEGMENTS = 100_000
_SLICE_SEGMENTS = 256
_BLOCK_CELLS = 4_000_000  # 32 MB, well under what any runner allows an element


@dataclass(frozen=True)
class Place:
    """Where a segment stands."""

    sequence: int  # counts the segments sent, so that the fold knows which is next
    number: int  # counts from the first tick or, for durations, as `Length.number` does
    as_of: int  # when it closed: its last tick or, for durations, the end of its stretch of time
    is_provisional: bool = False
    has_changes: bool = False  # most of its streams were turned into differences or log-returns


@dataclass(frozen=True, eq=False)
class Segment:
    place: Place
    block: Block  # transformed; it has no ticks if nothing happened in a duration's segment

    def blocks(self) -> list[Block]:
        """Pieces of bounded size, cut at the same ticks whatever the files or the absent streams."""
        block = self.block
        if block.values.size <= _BLOCK_CELLS:
            return [block]
        streams = int(has_values(block.values, axis=1).sum())
        pieces = -(-streams * len(block) // _BLOCK_CELLS)
        step = -(-len(block) // max(1, pieces))
        return [block.ticks(slice(start, start + step)) for start in range(0, len(block), step)]


@dataclass(eq=False)
class SegmenterState:
    """All that a segmenter remembers."""

    resampler: Resampler | None = None
    clock: Clock | None = None
    sequence: int = 0
    number: int | None = None  # of the segment that is open
    # Raw ticks: a block for each of the `early` segments, and then any number for the open one.
    waiting: list[Block] = field(default_factory=list)
    early: tuple[Place, ...] = ()  # the first segments, which are kept back until the transforms are chosen
    preparer: Preparer = field(default_factory=Preparer)
    starts: tuple[int, ...] = ()  # the first tick of each segment in the horizon

    @property
    def open_blocks(self) -> list[Block]:
        return self.waiting[len(self.early) :]

    @property
    def waiting_ticks(self) -> int:
        return sum(map(len, self.open_blocks)) + bool(self.resampler and self.resampler.open_rows)


class BaseSegmenter(ABC):
    """Takes batches of whole ticks in time order."""

    _options: SeriesOptions
    _state: Any

    @property
    @abstractmethod
    def horizon_start(self) -> int | None:
        """The time before which no tick matters any more."""

    @abstractmethod
    def push(self, batch: Batch) -> Iterable[Segment]:
        """The segments that this batch completes, unless it is cheaper to hold them for now."""

    @abstractmethod
    def snapshot(self) -> Any: ...

    @abstractmethod
    def _unprepared(self) -> list[Block]:
        """The raw ticks that are waiting, with the open bucket as it stands."""

    def choices(self, provisional: bool = False) -> Choices:
        """Each stream's transform. With `provisional`, the ticks that are still waiting have their say."""
        choices = self._state.preparer.choices
        return choices.after(self._unprepared(), self._options) if provisional else choices

    def flush(self) -> Iterable[Segment]:
        """The segments that are being held."""
        return ()

    def expect(self, time: int) -> Iterable[Segment]:
        """The segments that are complete, given that the next tick is at `time`, though it is not whole yet."""
        return ()

    def preview(self) -> Segment | None:
        """The incomplete segment as it stands, with no ticks if there is none; None if there is none to show."""
        return None

    def slice_starts(self, times: Ints, most: int) -> Ints:
        """Where to slice an archive's ticks, about `most` at a time, so that a leg can end soon after it should."""
        return np.arange(0, len(times), most)

    def check_clock(self, clock: Clock) -> None:
        self._state.clock = require_clock(clock, self._state.clock, self._options)


class Segmenter(BaseSegmenter):
    """Cuts segments of one length."""

    _options: Options
    _state: SegmenterState

    def __init__(self, options: Options, state: SegmenterState | None = None) -> None:
        self._options = options
        self._length = options.segment_length
        self._state = state or SegmenterState(new_resampler(options))
        self._state = self.snapshot()

    def snapshot(self) -> SegmenterState:
        state = self._state
        return replace(copied(state), waiting=list(state.waiting))

    @property
    def horizon_start(self) -> int | None:
        return self._state.starts[0] if self._state.starts else None

    def slice_starts(self, times: Ints, most: int) -> Ints:
        size = self._length.size
        if not self._length.is_duration:
            return np.arange(0, len(times), size * min(_SLICE_SEGMENTS, max(1, most // size)))
        self.require_ticks_in_segments(times)
        return np.union1d(
            tick_starts(self._length.number(times))[::_SLICE_SEGMENTS], np.arange(0, len(times), most)
        )

    def push(self, batch: Batch) -> Iterator[Segment]:
        self.check_clock(batch.clock)
        resampler = self._state.resampler
        for block in ticks_of(batch, resampler):
            yield from self.push_ticks(block)
        if resampler and resampler.open_time is not None and self._length.is_duration:
            yield from self._open(self._length.number(resampler.open_time))

    def expect(self, time: int) -> Iterator[Segment]:
        for block in self._state.resampler.close_before(time) if self._state.resampler else ():
            yield from self.push_ticks(cleaned(block))
        if self._length.is_duration and self._state.number is not None:
            yield from self._open(self._length.number(time))

    def preview(self) -> Segment | None:
        state = self._state
        if state.clock is None or state.early:
            return None
        blocks = self._unprepared()
        as_of = int(blocks[-1].times[-1]) if blocks else 0
        if blocks and (bucket := self._options.bucket):
            as_of = bucket.start(bucket.number(as_of) + 1)
        place = Place(state.sequence, state.number or 0, as_of, is_provisional=True)
        return self._prepared([place], [self._joined(blocks)], replace(state.preparer))[0]

    def _unprepared(self) -> list[Block]:
        state = self._state
        return list(filter(len, state.waiting)) + (state.resampler.preview() if state.resampler else [])

    def push_ticks(self, block: Block) -> Iterator[Segment]:
        """`push`, for ticks that have been through `ticks_of` already."""
        state, size = self._state, self._length.size
        if self._length.is_duration:
            numbers = self._length.number(block.times)
        else:
            numbers = (state.number or 0) + (sum(map(len, state.open_blocks)) + np.arange(len(block))) // size
        starts = tick_starts(numbers).tolist()
        for start, stop in zip(starts, [*starts[1:], len(block)], strict=False):
            number = int(numbers[start])
            yield from self._open(number)
            state.waiting.append(block.ticks(slice(start, stop)))
            if not self._length.is_duration and sum(map(len, state.open_blocks)) == size:
                yield from self._open(number + 1)
        if state.open_blocks and len(block):
            self._keep_waiting()

    def _keep_waiting(self) -> None:
        waiting = self._state.waiting
        waiting[-1] = replace(waiting[-1], values=waiting[-1].values.copy())  # lets go of the batch
        while (
            len(self._state.open_blocks) > 1
            and len(waiting[-2]) <= len(waiting[-1])
            and waiting[-1].values.size < _BLOCK_CELLS
        ):
            waiting[-2:] = [concatenate(waiting[-2:])]  # live ticks come one by one; keep the list short
        self.require_room(sum(block.values.size for block in self._state.open_blocks))

    def require_room(self, values: int) -> None:
        """Refuse before memory runs out, given how many values the open segment has so far."""
        if values > MAX_SEGMENT_VALUES // 20 and not self._length.is_duration:
            values = values * self._length.size // sum(map(len, self._state.open_blocks))
        if values > MAX_SEGMENT_VALUES:
            raise InputError(
                f"A segment of {self._length} holds more than {MAX_SEGMENT_VALUES:,} values. "
                "Use a shorter `segment`, or `resample`."
            )

    def _open(self, number: int) -> Iterator[Segment]:
        """Close the segments before `number`. Of the empty ones, only those whose window has ticks matter."""
        state = self._state
        first, state.number = state.number, number
        if first is None:
            return
        for closing in range(first, min(number, first + self._options.segments_per_horizon)):
            block = self._joined(state.open_blocks)
            as_of = self._length.start(closing + 1) if self._length.is_duration else int(block.times[-1])
            state.waiting[len(state.early) :] = [block]
            state.early += (Place(state.sequence, closing, as_of),)
            state.sequence += 1
            state.starts = (*state.starts, *block.times[:1].tolist())[-self._options.segments_per_horizon :]
            if not self._is_too_early():
                places, raw, state.early, state.waiting = state.early, state.waiting, (), []
                yield from self._prepared(places, raw, state.preparer)

    def _is_too_early(self) -> bool:
        """Whether to see more before choosing transforms. It delays nothing, as no window is due yet."""
        state, options = self._state, self._options
        if not options.learns_from_data or state.early[0].sequence:
            return False
        ticks, missing = sum(map(len, state.waiting)), options.segments_per_horizon - len(state.early)
        # A duration or a bucket is complete only once a later tick comes, and `latest` cannot wait for that.
        closes_late = self._length.is_duration or options.bucket is not None
        is_nearly_full = closes_late and missing == 1 and ticks >= FEWEST_VALUES
        return missing > 0 and ticks < JUDGED_TICKS and not is_nearly_full

    def _joined(self, raw: list[Block]) -> Block:
        nothing = Block(np.empty(0, np.int64), (), np.empty((0, 0)), self._state.clock or Clock.TICKS)
        return concatenate(raw) if raw else nothing

    def _prepared(self, places: Sequence[Place], raw: list[Block], preparer: Preparer) -> list[Segment]:
        blocks, sigmas = preparer.prepare(raw, self._options), self._options.clip
        blocks = [clipped(block, sigmas) if sigmas and len(block) else block for block in blocks]
        if preparer.choices.are_mostly_changes:
            places = [replace(place, has_changes=True) for place in places]
        return list(map(Segment, places, blocks))

    def require_ticks_in_segments(self, times: Ints) -> None:
        """A segment far shorter than the spacing of ticks would repeat each window thousands of times."""
        if not self._length.is_duration:
            return
        steps = np.diff(self._length.number(times))
        empty = int(np.clip(steps - 1, 0, self._options.segments_per_horizon - 1).sum())
        if empty > max(MAX_EMPTY_SEGMENTS, 20 * len(steps)):
            first = (self._state.clock or Clock.TICKS).format(int(times[0]))
            raise InputError(
                f"`segment` {self._length} is far shorter than the time between ticks: from {first}, "
                f"{len(times):,} ticks would give {empty:,} windows with nothing new in them, and the limit "
                f"is {MAX_EMPTY_SEGMENTS:,}. Use a longer `segment`."
            )


def copied(state: Any) -> Any:
    """A segmenter's state, with its own resampler and preparer."""
    return replace(
        state, resampler=state.resampler and replace(state.resampler), preparer=replace(state.preparer)
    )


def new_resampler(options: SeriesOptions) -> Resampler | None:
    if not (bucket := options.bucket):
        return None
    return Resampler(bucket.size, options.aggregate, options.fill, calendar=bucket.calendar)


def ticks_of(batch: Batch, resampler: Resampler | None) -> Iterator[Block]:
    """The raw ticks that a batch completes."""
    if resampler:
        rows = batch.rows()
        blocks = resampler.push(rows.ticks(np.abs(rows.values) < LARGEST))
    else:
        blocks = batch.blocks() if isinstance(batch, Rows) else iter([batch])
    return map(cleaned, blocks)


def require_clock(clock: Clock, known: Clock | None, options: SeriesOptions) -> Clock:
    """Refuse times that are of another kind than the earlier ones, or than the options' lengths."""
    if known is not None and known is not clock:
        raise InputError(f"These times are {clock.description}, but earlier ones were {known.description}.")
    if clock is Clock.TICKS:
        for name in ("horizon", "max_horizon", "half_life", "resample", "season"):
            if isinstance(length := getattr(options, name, None), Length) and length.is_duration:
                raise InputError(
                    f"`{name}` {length} is a duration, but the times are plain numbers. "
                    "Give it in ticks, or say what the numbers mean with `time_format`."
                )
    elif options.bucket and not options.bucket.is_duration:
        raise InputError(f"`resample` {options.bucket} needs a unit, such as {options.bucket}s.")
    return clock
