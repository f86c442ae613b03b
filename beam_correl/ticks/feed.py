"""Turn batches into segments, group by group, going on from where an earlier run stopped."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from beam_correl.core.arrays import Ints
from beam_correl.core.block import Batch, Group, tick_starts
from beam_correl.core.options import IndexOptions, Options
from beam_correl.core.text import counted
from beam_correl.core.time import Clock
from beam_correl.ticks.history import History
from beam_correl.ticks.segmenter import Segment
from beam_correl.ticks.survey import require_shared_clock

GroupSegment = tuple[Group, Segment]

_SLICE_VALUES = 8_000_000


class AnySegmenter(Protocol):
    """`Segmenter` cuts segments of one length. An index's cuts them longer with age."""

    @property
    def horizon_start(self) -> int | None:
        """The time before which no tick matters any more."""

    def check_clock(self, clock: Clock) -> None: ...

    def slice_starts(self, times: Ints, most: int) -> Ints:
        """Where to slice an archive's ticks, about `most` at a time, so that a leg can end soon after it should."""

    def push(self, batch: Batch) -> Iterable[Segment]:
        """The segments that this batch completes, unless it is cheaper to hold them for now."""

    def flush(self) -> Iterable[Segment]:
        """The segments that are being held."""

    def expect(self, time: int) -> Iterable[Segment]:
        """The segments that are complete, given that the next tick is at `time`."""

    def preview(self) -> Segment | None:
        """The incomplete segment as it stands."""

    def snapshot(self) -> Any: ...


@dataclass(frozen=True, eq=False)
class GroupProgress:
    segmenter: Any = None  # its snapshot
    history: History = field(default_factory=History)


class Feed:
    """`segmenter` makes one for a group, from the options and a snapshot or None."""

    def __init__(
        self,
        options: Options | IndexOptions,
        segmenter: Callable[[Any, Any], AnySegmenter],
        progress: dict[Group, GroupProgress] | None = None,
    ) -> None:
        self._options, self._make_segmenter = options, segmenter
        self._segmenters: dict[Group, AnySegmenter] = {}
        self._histories: dict[Group, History] = {}
        for group, one in (progress or {}).items():
            self._open(group, one)
        self.known_ticks = 0  # skipped, because an earlier run had them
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
            for some in self._slices(group, batch):
                yield self._push(group, some)
            del batch  # so that it is gone before the one after the next is read
        yield self._flush(current) + self.previews()

    def push(self, group: Group, batch: Batch) -> list[GroupSegment]:
        """For live input, which is held no longer than it takes to cut."""
        return self._push(group, batch) + self._flush([group])

    def expect(self, group: Group, time: int) -> list[GroupSegment]:
        """For live input: the next tick is at `time`, so a segment need not wait for the rest of it."""
        return self._given(group, self._segmenters[group].expect(time)) if group in self._segmenters else []

    def previews(self, groups: Iterable[Group] | None = None) -> list[GroupSegment]:
        """The incomplete segment of each group, for the `latest` table."""
        previews = (
            (g, self._segmenters[g].preview()) for g in (self._segmenters if groups is None else groups)
        )
        return [(group, segment) for group, segment in previews if segment]

    def progress(self) -> dict[Group, GroupProgress]:
        return {
            group: GroupProgress(segmenter.snapshot(), replace(self._histories[group]))
            for group, segmenter in self._segmenters.items()
        }

    def notes(self) -> list[str]:
        counts = {
            "Skipped {} that an earlier run has processed.": (self.known_ticks, "tick"),
            "{} at or below zero gave gaps, having no log-return.": (self._not_positive, "value"),
        }
        return [sentence.format(counted(*count)) for sentence, count in counts.items() if count[0]]

    def _open(self, group: Group, progress: GroupProgress | None = None) -> AnySegmenter:
        if group not in self._segmenters:
            progress = progress or GroupProgress()
            self._segmenters[group] = self._make_segmenter(self._options, progress.segmenter)
            self._histories[group] = replace(progress.history)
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
        batch, known = self._histories[group].unseen(batch)
        self.known_ticks += known
        if self._options.transform == "log-return":
            self._not_positive += int(np.count_nonzero(batch.values <= 0))
        return self._given(group, segmenter.push(batch))

    def _flush(self, groups: list[Group]) -> list[GroupSegment]:
        return [one for group in groups for one in self._given(group, self._segmenters[group].flush())]

    def _given(self, group: Group, segments: Iterable[Segment]) -> list[GroupSegment]:
        given = [(group, segment) for segment in segments]
        if (start := self._segmenters[group].horizon_start) is not None:
            self._histories[group].forget_before(start)
        return given
