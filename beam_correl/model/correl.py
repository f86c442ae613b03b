"""CORREL-cluster: a ring of segment CCRs, clustered again each time that it turns."""

import copy
from dataclasses import dataclass, field, replace

from beam_correl.core.fold import Snapshot
from beam_correl.core.options import Options
from beam_correl.model.alerts import Watch
from beam_correl.model.ccr.forms import Ccr
from beam_correl.model.ccr.ring import Ring
from beam_correl.model.ccr.window import Window
from beam_correl.model.clustering import ClusteredWindow, cluster_window
from beam_correl.model.results import WindowResult
from beam_correl.ticks.segmenter import Place


@dataclass(frozen=True, eq=False)
class SegmentCcr:
    place: Place
    ccr: Ccr | None  # None for a segment without ticks


@dataclass(frozen=True, eq=False)
class ModelHead:
    first_segment: int | None = None
    previous: ClusteredWindow | None = None
    watch: Watch = field(default_factory=Watch)
    windows: int = 0


class CorrelModel:
    window: Window  # the one that was clustered last

    def __init__(self, options: Options) -> None:
        self.options, self._size = options, options.segments_per_horizon
        self._head, self.ring = ModelHead(), Ring(self._size)

    @property
    def windows(self) -> int:
        """How many have been clustered."""
        return self._head.windows

    def step(self, item: SegmentCcr) -> list[WindowResult]:
        place, options, head = item.place, self.options, self._head
        first = place.number if head.first_segment is None else head.first_segment
        self.ring.advance(place.number, item.ccr)
        if place.number - first + 1 < self._size:
            self._head = ModelHead(first, watch=head.watch.warmed(item.ccr))
            return []
        window = self.window = self.ring.window()
        clustering = cluster_window(
            window,
            options,
            as_of=place.as_of,
            slots=self._buckets(place),
            previous=head.previous,
            segment=place.number,
            segments_per_horizon=self._size,
        )
        result = clustering.result
        watch, recent, alerts = head.watch.after(item.ccr, clustering)
        looks_for_jumps = place.is_provisional or (place.number - first + 1) % self._size == 0
        result = replace(
            result,
            assignments=replace(result.assignments, recent=recent),
            events=result.events + alerts,
            jumpy=window.jumpy_streams() if looks_for_jumps else (),
            sequence=place.sequence,
            is_provisional=place.is_provisional,
        )
        self._head = ModelHead(first, replace(clustering, result=result), watch, head.windows + 1)
        return [result]

    def preview(self, item: SegmentCcr) -> list[WindowResult]:
        """The latest answer: over the newest m segments, counting this incomplete one if it has ticks."""
        if item.ccr is None:
            if self._head.previous is None:
                return []
            self.window, result = self.ring.window(), self._head.previous.result
            results = [replace(result, jumpy=self.window.jumpy_streams())]
        else:
            trial = copy.copy(self)
            trial.ring = self.ring.copy()
            results = trial.step(item)
        return [replace(result, is_latest=True, events=[]) for result in results]

    def snapshot(self) -> Snapshot:
        parts = {str(number): ccr for number, ccr in self.ring.segments.items()}
        return Snapshot(self._head, parts, cache=self.ring.columns)

    def restore(self, snapshot: Snapshot) -> None:
        segments = {
            int(number): ccr for number, ccr in snapshot.parts.items() if number.lstrip("-").isdigit()
        }
        self._head, self.ring = snapshot.head, Ring(self._size, segments, snapshot.cache)

    def _buckets(self, place: Place) -> int | None:
        bucket, segment = self.options.bucket, self.options.segment_length
        if not bucket or not segment.is_duration:
            return None
        return (
            place.as_of - (place.number + 1) * segment.size + self.options.horizon_length.size
        ) // bucket.size
