"""CORREL-cluster: a ring of segment CCRs, clustered again each time that it turns."""

import copy
from dataclasses import dataclass, field, replace

from beam_correl.core.alerts import Watch
from beam_correl.core.ccr.forms import Ccr
from beam_correl.core.ccr.ring import Ring
from beam_correl.core.ccr.window import Window
from beam_correl.core.clustering import Clustering, cluster_window
from beam_correl.core.fold import Snapshot
from beam_correl.core.options import Options
from beam_correl.core.parallel import single_threaded_blas
from beam_correl.core.results import Sketch, WindowResult
from beam_correl.core.series.segmenter import Place
from beam_correl.core.sketch import PART, Album, sketch_window


@dataclass(frozen=True, eq=False)
class SegmentCcr:
    place: Place
    ccr: Ccr | None  # None for a segment without ticks


@dataclass(frozen=True, eq=False)
class ModelHead:
    first_segment: int | None = None
    previous: Clustering | None = None
    watch: Watch = field(default_factory=Watch)
    windows: int = 0


class CorrelModel:
    def __init__(self, options: Options) -> None:
        self._options, self._size = options, options.segments_per_horizon
        self._head, self._album, self.ring = ModelHead(), Album.starting(self._size), Ring(self._size)

    def step(self, item: SegmentCcr) -> list[WindowResult]:
        place, options, head = item.place, self._options, self._head
        first = place.number if head.first_segment is None else head.first_segment
        self.ring.advance(place.number, item.ccr)
        if place.number - first + 1 < self._size:
            self._head = ModelHead(first, watch=head.watch.warmed(item.ccr))
            return []
        window = self.ring.window()
        with single_threaded_blas():
            clustering = cluster_window(
                window,
                options,
                as_of=place.as_of,
                slots=self._buckets(place),
                previous=head.previous,
                segment=place.number,
                segments_per_horizon=self._size,
            )
            result, sketch = clustering.result, None
            watch, recent, alerts = head.watch.after(item.ccr, clustering)
            if place.is_provisional:
                sketch = self._sketch(window, result)
            elif self._album.wants(head.windows):
                self._album = self._album.added(self._sketch(window, result))
        looks_for_jumps = place.is_provisional or (place.number - first + 1) % self._size == 0
        result = replace(
            result,
            assignments=replace(result.assignments, recent=recent),
            events=result.events + alerts,
            jumpy=window.jumpy_streams() if looks_for_jumps else (),
            sequence=place.sequence,
            is_provisional=place.is_provisional,
            sketch=sketch,
        )
        self._head = ModelHead(first, replace(clustering, result=result), watch, head.windows + 1)
        return [result]

    def preview(self, item: SegmentCcr) -> list[WindowResult]:
        """The latest answer: over the newest m segments, counting this incomplete one if it has ticks."""
        if item.ccr is None:
            if self._head.previous is None:
                return []
            window, result = self.ring.window(), self._head.previous.result
            with single_threaded_blas():
                results = [replace(result, jumpy=window.jumpy_streams(), sketch=self._sketch(window, result))]
        else:
            trial = copy.copy(self)
            trial.ring = self.ring.copy()
            results = trial.step(item)
        return [replace(result, is_latest=True, events=[]) for result in results]

    def snapshot(self) -> Snapshot:
        parts = {str(number): ccr for number, ccr in self.ring.segments.items()}
        return Snapshot(self._head, {**parts, **self._album.parts()}, cache=self.ring.columns)

    def restore(self, snapshot: Snapshot) -> None:
        segments = {int(number): ccr for number, ccr in snapshot.parts.items() if not number.startswith(PART)}
        self._album = self._album.restored(snapshot.parts)
        self._head, self.ring = snapshot.head, Ring(self._size, segments, snapshot.cache)

    def _sketch(self, window: Window, result: WindowResult) -> Sketch:
        accumulate = self._options.transform in ("diff", "log-return")
        return sketch_window(window, list(self.ring.segments.values()), result, accumulate)

    def _buckets(self, place: Place) -> int | None:
        bucket, segment = self._options.bucket, self._options.segment_length
        if not bucket or not segment.is_duration:
            return None
        return (
            place.as_of - (place.number + 1) * segment.size + self._options.horizon_length.size
        ) // bucket.size
