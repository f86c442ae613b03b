"""Turn an archive's batches into segments, group by group, going on from where an earlier run stopped."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from beam_correl.core.block import Batch, Block, tick_starts
from beam_correl.core.errors import InputError
from beam_correl.core.options import Options, SeriesOptions
from beam_correl.core.time import Clock
from beam_correl.store.checkpoint import Group
from beam_correl.ticks.history import History
from beam_correl.ticks.segmenter import Segment, Segmenter, SegmenterState
from beam_correl.ticks.survey import Survey

GroupSegment = tuple[Group, Segment]

MAX_EMPTY_SEGMENTS = 100_000
_SLICE_VALUES = 8_000_000
_SLICE_SEGMENTS = 256
_FEWEST_TICKS_TO_JUDGE = 20


@dataclass(eq=False)
class GroupProgress:
    segmenter: SegmenterState
    history: History = field(default_factory=History)
    segment_starts: list[int] = field(default_factory=list)  # of those in the horizon


class BaseFeed:
    """What every feed does with a raw batch: pass over the ticks that it has had, and count."""

    def __init__(self, options: SeriesOptions) -> None:
        self._needs_positive = options.transform == "log-return"
        self.known_ticks = 0  # skipped, because an earlier run had them
        self.not_positive = 0  # values that have no log-return

    def _unseen(self, batch: Batch, history: History) -> Batch:
        batch, known = history.unseen(batch)
        self.known_ticks += known
        if self._needs_positive:
            self.not_positive += int(np.count_nonzero(batch.values <= 0))
        return batch


class Feed(BaseFeed):
    def __init__(self, options: Options, progress: dict[Group, GroupProgress] | None = None) -> None:
        super().__init__(options)
        self._options = options
        self._progress = {group: _copied(one) for group, one in (progress or {}).items()}
        self._segmenters = {group: Segmenter(options, one.segmenter) for group, one in self._progress.items()}

    def take(self, batches: Iterable[tuple[Group, Batch]]) -> Iterator[list[GroupSegment]]:
        """The completed segments, a few at a time. Between any two lists, `progress()` is a place to resume."""
        for group, batch in batches:
            if not self._options.resample:
                require_shared_clock(batch, self._options.min_coverage)
            _refuse_mostly_empty_segments(batch, self._options)
            for some in self._slices(batch):
                yield self.push(group, some)
            del batch  # so that it is gone before the one after the next is read

    def push(self, group: Group, batch: Batch) -> list[GroupSegment]:
        if group not in self._segmenters:
            self._segmenters[group] = Segmenter(self._options)
            self._progress[group] = GroupProgress(self._segmenters[group].snapshot())
        progress, segmenter = self._progress[group], self._segmenters[group]
        segmenter.check_clock(batch.clock)
        return self._completed(group, list(segmenter.push(self._unseen(batch, progress.history))))

    def expect(self, group: Group, time: int) -> list[GroupSegment]:
        """For live input: the next tick is at `time`, so a segment need not wait for the rest of it."""
        return (
            self._completed(group, list(self._segmenters[group].expect(time)))
            if group in self._progress
            else []
        )

    def _completed(self, group: Group, segments: list[Segment]) -> list[GroupSegment]:
        progress = self._progress[group]
        starts = progress.segment_starts + [int(one.block.times[0]) for one in segments if len(one.block)]
        progress.segment_starts = starts[-self._options.segments_per_horizon :]
        if starts:
            progress.history.forget_before(progress.segment_starts[0])
        return [(group, segment) for segment in segments]

    def previews(self, groups: Iterable[Group] | None = None) -> list[GroupSegment]:
        """The incomplete segment of each group, for the `latest` table."""
        previews = (
            (g, self._segmenters[g].preview()) for g in (self._segmenters if groups is None else groups)
        )
        return [(group, segment) for group, segment in previews if segment]

    def progress(self) -> dict[Group, GroupProgress]:
        return {
            g: replace(_copied(one), segmenter=self._segmenters[g].snapshot())
            for g, one in self._progress.items()
        }

    def _slices(self, batch: Batch) -> Iterator[Batch]:
        """Whole ticks, few enough values and segments that a leg can end soon after it should."""
        length, times = self._options.segment_length, batch.times
        starts = tick_starts(times)
        most = max(1, _SLICE_VALUES * len(starts) // max(1, batch.values.size))
        if length.is_duration:
            segments = tick_starts(times[starts] // length.size)
            edges = np.union1d(segments[::_SLICE_SEGMENTS], np.arange(0, len(starts), most))
        else:
            step = length.size * min(_SLICE_SEGMENTS, max(1, most // length.size))
            edges = np.arange(0, len(starts), step)
        bounds = [*starts[edges].tolist(), len(times)]
        for start, stop in pairwise(bounds):
            yield batch.ticks(slice(start, stop))


def _copied(progress: GroupProgress) -> GroupProgress:
    return replace(progress, history=replace(progress.history))


def _refuse_mostly_empty_segments(batch: Batch, options: Options) -> None:
    """A segment far shorter than the spacing of ticks would repeat each window thousands of times."""
    segment = options.segment_length
    if not segment.is_duration or batch.clock is Clock.TICKS:
        return
    steps = np.diff(batch.times[tick_starts(batch.times)] // segment.size)
    empty = int(np.clip(steps - 1, 0, options.segments_per_horizon - 1).sum())
    if empty > max(MAX_EMPTY_SEGMENTS, 20 * len(steps)):
        raise InputError(
            f"--segment {segment} is far shorter than the time between ticks: from "
            f"{batch.clock.format(int(batch.times[0]))}, {len(steps) + 1:,} ticks would give {empty:,} windows "
            f"with nothing new in them, and the limit is {MAX_EMPTY_SEGMENTS:,}. Use a longer --segment."
        )


def require_shared_clock(batch: Batch, min_coverage: float) -> None:
    """Refuse streams that hardly ever have a value at the same time: every one would be `sparse`."""
    if len(batch.streams) < 2 or not len(batch):
        return
    if isinstance(batch, Block):
        if (np.isfinite(batch.values[:16]).mean(axis=1) >= min_coverage).any():
            return
        batch = batch.rows()
    ticks, counts = tick_starts(batch.times), np.bincount(batch.codes, minlength=len(batch.streams))
    if len(ticks) < _FEWEST_TICKS_TO_JUDGE or counts.max() >= max(min_coverage, 0.5) * len(ticks) + 1:
        return
    # A stream is judged on its own lifetime, since others may come before it and after.
    tick_of_row = np.repeat(np.arange(len(ticks)), np.diff(ticks, append=len(batch)))
    first, last = np.full(len(counts), len(ticks)), np.zeros(len(counts), np.intp)
    np.minimum.at(first, batch.codes, tick_of_row)
    np.maximum.at(last, batch.codes, tick_of_row)
    judged = counts >= 5
    is_covered = counts[judged] >= min_coverage * (last - first + 1)[judged]
    if judged.sum() < 2 or counts[judged][is_covered].sum() > 0.1 * len(batch):
        return
    survey = Survey()
    survey.add(batch)
    length = survey.suggested_resample(batch.clock)
    advice = f"Put them on one clock with --resample {length}" if length else "Give --resample"
    raise InputError(
        f"From {batch.clock.format(survey.first)}, the streams rarely have values at the same times "
        f"({survey.gap_share:.0%} of the table is gaps), so nearly all would be sparse. "
        f"{advice}, or lower --min-coverage."
    )
