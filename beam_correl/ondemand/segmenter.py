"""Number one group's ticks, and cut them where an index's segments begin."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from beam_correl.core import Batch, Block, Clock, IndexOptions, concatenate, has_values
from beam_correl.model.ccr.forms import Ccr, Fading, summarise
from beam_correl.ondemand.model import Entry
from beam_correl.ondemand.ruler import Ruler
from beam_correl.ticks.choices import TRIAL_TICKS
from beam_correl.ticks.diagnosis import FEWEST_VALUES, JUDGED_TICKS
from beam_correl.ticks.preparer import Preparer
from beam_correl.ticks.resample import Resampler
from beam_correl.ticks.segmenter import BaseSegmenter, Place, Segment, copied, new_resampler, ticks_of
from beam_correl.ticks.transforms import clipped

_HELD_BYTES = 192 * 2**20  # a horizon that is larger is summarised in stretches, which are then merged
CLIP_TICKS = 64  # segments merge, so `clip` takes its medians over fixed stretches instead


@dataclass(eq=False)
class IndexSegmenterState:
    """All that an index's segmenter remembers after a flush."""

    resampler: Resampler | None = None
    clock: Clock | None = None
    sequence: int = 0
    ticks: int = 0  # that are final
    unjudged: Block | None = None  # raw, and waiting for enough ticks to choose transforms from
    preparer: Preparer = field(default_factory=Preparer)
    unclipped: Block | None = None  # transformed, and waiting for their stretch to fill
    mark_times: tuple[int, ...] = ()  # of the ruler's longest marks


class IndexSegmenter(BaseSegmenter):
    """Holds ticks until `flush`. So the cuts are known first, and no CCR is made only to be merged or dropped."""

    _options: IndexOptions
    _state: IndexSegmenterState

    def __init__(self, options: IndexOptions, state: IndexSegmenterState | None = None) -> None:
        self._options, self._ruler = options, Ruler.of(options)
        self._state = copied(state or IndexSegmenterState(new_resampler(options)))
        self._held: deque[tuple[np.ndarray, Block]] = deque()  # with their positions
        self._held_bytes = 0

    def snapshot(self) -> IndexSegmenterState:
        assert not self._held
        return copied(self._state)

    @property
    def horizon_start(self) -> int | None:
        return self._state.mark_times[0] if self._state.mark_times else None

    def push(self, batch: Batch) -> list[Segment]:
        """Nothing or, once too much is held, everything."""
        self.check_clock(batch.clock)
        state, segments = self._state, list[Segment]()
        for raw in self._stretches(ticks_of(batch, state.resampler)):
            (block,) = state.preparer.prepare([raw], self._options)
            if self._options.clip:
                block = concatenate([state.unclipped, block]) if state.unclipped else block
                whole = len(block) - len(block) % CLIP_TICKS
                state.unclipped = block.ticks(np.arange(whole, len(block)))
                block = self._clipped(block.ticks(slice(whole)))
            if len(block):
                self._hold(block)
            if self._held_bytes >= _HELD_BYTES:
                segments += self.flush()
        return segments and [*segments, *self.flush()]

    def flush(self) -> Iterator[Segment]:
        """The ticks held, cut at the ruler's marks. Each segment's number is its first tick's."""
        held, state = list(self._held), self._state
        self._held, self._held_bytes = deque(), 0
        if not held:
            return
        edges = [*self._ruler.starts(int(held[-1][0][-1])).tolist(), int(held[-1][0][-1]) + 1]
        cuts = np.array([positions.searchsorted(edges) for positions, _ in held])
        numbers = state.ticks - (cuts[:, -1:] - cuts).sum(axis=0)
        for number, (starts, stops) in zip(numbers.tolist(), pairwise(cuts.T), strict=False):
            blocks = [held[i][1].ticks(slice(starts[i], stops[i])) for i in np.flatnonzero(stops > starts)]
            if blocks:
                state.sequence += 1
                block = concatenate(blocks)
                yield Segment(Place(state.sequence - 1, number, int(block.times[-1])), block)

    def provisional(self) -> dict[Entry, Ccr]:
        """The newest ticks as they stand, if later rows may change them: an open bucket, or a short stretch."""
        state = self._state
        blocks = [state.unclipped] if state.unclipped else []
        blocks += replace(state.preparer).prepare(self._unprepared(), self._options)
        if not blocks:
            return {}
        ccr = summarise(self._clipped(concatenate(blocks)), Fading.of(self._options), 1, "factor")
        return {replace(Entry.of(state.ticks, ccr), is_provisional=True): ccr}

    def _unprepared(self) -> list[Block]:
        state = self._state
        blocks = [state.unjudged] if state.unjudged else []
        return blocks + (state.resampler.preview() if state.resampler else [])

    def _stretches(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """The raw ticks, cut so that a new stream is always judged on the same ones. The rest wait."""
        state = self._state
        for block in filter(len, blocks):
            block, state.unjudged = concatenate([state.unjudged, block]) if state.unjudged else block, None
            while len(block):
                if (ticks := self._next_stretch(block)) > len(block):
                    state.unjudged = replace(block, values=block.values.copy())  # lets go of the batch
                    break
                yield block.ticks(slice(ticks))
                block = block.ticks(slice(ticks, None))

    def _next_stretch(self, block: Block) -> int:
        """How many ticks to prepare next: those before any stream needs judging, or else enough to judge it."""
        options, choices = self._options, self._state.preparer.choices
        if not options.learns_from_data:
            return len(block)
        if choices.usual is None:
            horizon = options.max_length
            is_within = block.times - block.times[0] < horizon.size
            ticks = int(is_within.sum() + is_within.all()) if horizon.is_duration else horizon.size
            return min(max(ticks, FEWEST_VALUES), JUDGED_TICKS)
        is_new = has_values(block.values[choices.unsettled(block)], axis=0)
        return (int(is_new.argmax()) or TRIAL_TICKS) if is_new.any() else len(block)

    def _hold(self, block: Block) -> None:
        state, ruler = self._state, self._ruler
        positions = ruler.positions(state.ticks + np.arange(len(block)), block.times)
        oldest = ruler.oldest(int(positions[-1]))
        if ruler.resolution:
            state.mark_times = (oldest * ruler.resolution,)
        else:
            marks = block.times[-state.ticks % ruler.cap :: ruler.cap][-ruler.longest_marks :]
            state.mark_times = (*state.mark_times, *marks.tolist())[-ruler.longest_marks :]
        state.ticks += len(block)
        self._held.append((positions, block))
        self._held_bytes += block.values.nbytes
        while self._held[0][0][-1] < oldest:
            self._held_bytes -= self._held.popleft()[1].values.nbytes

    def _clipped(self, block: Block) -> Block:
        """Each stretch becomes a row of its own, so that one call clips all."""
        if not self._options.clip or not len(block):
            return block
        if (whole := len(block) - len(block) % CLIP_TICKS) not in (0, len(block)):
            return concatenate(
                [self._clipped(block.ticks(part)) for part in (slice(whole), slice(whole, None))]
            )
        stretches = replace(block, values=block.values.reshape(-1, min(CLIP_TICKS, len(block))))
        return replace(block, values=clipped(stretches, self._options.clip).values.reshape(-1, len(block)))
