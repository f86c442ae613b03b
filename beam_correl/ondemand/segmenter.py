"""Number one group's ticks, and cut them where an index's segments begin."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from beam_correl.core import Batch, Block, Clock, IndexOptions, concatenate
from beam_correl.model.ccr.forms import Ccr, Fading, summarise
from beam_correl.ondemand.model import Entry
from beam_correl.ondemand.ruler import Ruler
from beam_correl.ticks.resample import Resampler
from beam_correl.ticks.segmenter import BaseSegmenter, Place, Segment, new_resampler, ticks_of
from beam_correl.ticks.transforms import clipped, transformed

_HELD_BYTES = 192 * 2**20  # a horizon that is larger is summarised in stretches, which are then merged
CLIP_TICKS = 64  # segments merge, so `clip` takes its medians over fixed stretches instead


@dataclass(eq=False)
class IndexSegmenterState:
    """All that an index's segmenter remembers after a flush."""

    resampler: Resampler | None = None
    clock: Clock | None = None
    sequence: int = 0
    ticks: int = 0  # that are final
    previous: Block | None = None  # the last raw tick
    unclipped: Block | None = None  # transformed, and waiting for their stretch to fill
    mark_times: tuple[int, ...] = ()  # of the ruler's longest marks


class IndexSegmenter(BaseSegmenter):
    """Holds ticks until `flush`. So the cuts are known first, and no CCR is made only to be merged or dropped."""

    _options: IndexOptions
    _state: IndexSegmenterState

    def __init__(self, options: IndexOptions, state: IndexSegmenterState | None = None) -> None:
        self._options, self._ruler = options, Ruler.of(options)
        self._state = _copied(state or IndexSegmenterState(new_resampler(options)))
        self._held: deque[tuple[np.ndarray, Block]] = deque()  # with their positions
        self._held_bytes = 0

    def snapshot(self) -> IndexSegmenterState:
        assert not self._held
        return _copied(self._state)

    @property
    def horizon_start(self) -> int | None:
        return self._state.mark_times[0] if self._state.mark_times else None

    def push(self, batch: Batch) -> list[Segment]:
        """Nothing or, once too much is held, everything."""
        self.check_clock(batch.clock)
        state, segments = self._state, list[Segment]()
        for raw in filter(len, ticks_of(batch, state.resampler)):
            block = transformed(raw, state.previous, self._options.transform)
            if self._options.transform != "none":
                state.previous = raw.ticks(np.array([-1]))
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
        """The newest ticks as they stand, if later rows may change them: an open bucket, or a stretch to clip."""
        state = self._state
        blocks = [state.unclipped] if state.unclipped else []
        if state.resampler and (raw := state.resampler.preview()):
            blocks.append(transformed(concatenate(raw), state.previous, self._options.transform))
        if not blocks:
            return {}
        ccr = summarise(self._clipped(concatenate(blocks)), Fading.of(self._options), 1, "factor")
        return {replace(Entry.of(state.ticks, ccr), is_provisional=True): ccr}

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
        """Whole stretches, or a single shorter one. Each becomes a row of its own, so that one call clips all."""
        if not self._options.clip or not len(block):
            return block
        stretches = replace(block, values=block.values.reshape(-1, min(CLIP_TICKS, len(block))))
        return replace(block, values=clipped(stretches, self._options.clip).values.reshape(-1, len(block)))


def _copied(state: IndexSegmenterState) -> IndexSegmenterState:
    return replace(state, resampler=state.resampler and replace(state.resampler))
