"""Turn batches into an index's pieces, group by group, going on from where an earlier run stopped."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

from beam_correl.core.block import Batch, tick_starts
from beam_correl.core.options import IndexOptions
from beam_correl.core.time import Clock
from beam_correl.ondemand.cutter import Cutter, CutterState
from beam_correl.store.checkpoint import Group
from beam_correl.store.outcome import counted
from beam_correl.ticks.feed import BaseFeed, GroupSegment, require_shared_clock
from beam_correl.ticks.history import History

_SLICE_VALUES = 8_000_000
_HELD_BYTES = 192 * 2**20  # a horizon that is larger is summarised in stretches, which are then merged


@dataclass(frozen=True, eq=False)
class IndexProgress:
    cutter: CutterState | None = None
    history: History = field(default_factory=History)

    @property
    def clock(self) -> Clock | None:
        return self.cutter.clock if self.cutter else None


class IndexFeed(BaseFeed):
    def __init__(self, options: IndexOptions, progress: dict[Group, IndexProgress] | None = None) -> None:
        super().__init__(options)
        self._options = options
        self._groups = {group: self._opened(one) for group, one in (progress or {}).items()}

    def take(self, batches: Iterable[tuple[Group, Batch]]) -> Iterator[list[GroupSegment] | None]:
        """None while ticks are being held. After each list of pieces, `progress()` is a place to resume."""
        holding: list[Group] = []
        for group, batch in batches:
            if not self._options.resample:
                require_shared_clock(batch, self._options.min_coverage)
            if holding and holding != [group]:
                yield self._flush(holding.pop())
            for some in self._slices(batch):
                holding = [group]
                yield self._flush(group) if self._hold(group, some) >= _HELD_BYTES else None
            del batch
        yield from map(self._flush, holding)

    def push(self, group: Group, batch: Batch) -> list[GroupSegment]:
        """For live input, which is held no longer than it takes to cut."""
        self._hold(group, batch)
        return self._flush(group)

    def previews(self, groups: Iterable[Group] | None = None) -> list[GroupSegment]:
        """None: ticks that may still change go into the store as they are."""
        return []

    def progress(self) -> dict[Group, IndexProgress]:
        return {
            group: IndexProgress(cutter.snapshot(), replace(history))
            for group, (cutter, history) in self._groups.items()
        }

    def notes(self) -> list[str]:
        counts = {
            "Skipped {} that the index has had.": (self.known_ticks, "tick"),
            "{} at or below zero gave gaps, having no log-return.": (self.not_positive, "value"),
        }
        return [sentence.format(counted(*count)) for sentence, count in counts.items() if count[0]]

    def _opened(self, progress: IndexProgress) -> tuple[Cutter, History]:
        return Cutter(self._options, progress.cutter), replace(progress.history)

    def _hold(self, group: Group, batch: Batch) -> int:
        if group not in self._groups:
            self._groups[group] = self._opened(IndexProgress())
        cutter, history = self._groups[group]
        cutter.check_clock(batch.clock)
        cutter.push(self._unseen(batch, history))
        if cutter.horizon_start is not None:
            history.forget_before(cutter.horizon_start)
        return cutter.held_bytes

    def _flush(self, group: Group) -> list[GroupSegment]:
        return [(group, piece) for piece in self._groups[group][0].flush()]

    def _slices(self, batch: Batch) -> Iterator[Batch]:
        """Whole ticks, few enough that they are of bounded size even as a block."""
        starts = tick_starts(batch.times)[:: max(1, _SLICE_VALUES // max(1, len(batch.streams)))]
        return (batch.ticks(slice(*bounds)) for bounds in pairwise([*starts.tolist(), len(batch)]))
