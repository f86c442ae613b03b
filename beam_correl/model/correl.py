"""CORREL-cluster: a ring of segment CCRs, clustered again each time that it turns."""

import copy
from dataclasses import dataclass, field, replace
from functools import partial

from beam_correl.core.fold import Snapshot
from beam_correl.core.options import Options
from beam_correl.model.ccr.forms import Ccr
from beam_correl.model.ccr.ring import Ring
from beam_correl.model.ccr.window import Window
from beam_correl.model.clustering import ClusteredWindow, cluster_window
from beam_correl.model.events.monitor import Monitor
from beam_correl.model.events.surprise import Past
from beam_correl.model.lags.alignment import Alignment
from beam_correl.model.lags.following import Aligner
from beam_correl.model.results import WindowResult
from beam_correl.model.search.find import bounds
from beam_correl.ticks.segmenter import Place


@dataclass(frozen=True, eq=False)
class SegmentCcr:
    place: Place
    ccr: Ccr | None  # None for a segment without ticks


@dataclass(frozen=True, eq=False)
class ModelHead:
    first_segment: int | None = None
    previous: ClusteredWindow | None = None
    monitor: Monitor = field(default_factory=Monitor)
    windows: int = 0
    dormant: ClusteredWindow | None = None  # the last clusters, while a pause in the input leaves none
    alignment: Alignment | None = None  # with `max_lag`
    refilling: int = 0  # after a revision: so many segments only fill the ring again, as their windows stay


class CorrelModel:
    window: Window  # the one that was clustered last; with `max_lag`, its streams are in step

    def __init__(self, options: Options) -> None:
        self.options, self._size = options, options.segments_per_horizon
        self._head, self.ring = ModelHead(), Ring(self._size)
        self._aligner = Aligner(options)

    @property
    def windows(self) -> int:
        """How many have been clustered."""
        return self._head.windows

    def step(self, item: SegmentCcr) -> list[WindowResult]:
        place, options, head = item.place, self.options, self._head
        first = place.number if head.first_segment is None else head.first_segment
        # An incomplete segment joins a whole horizon, in place of pushing the oldest segment out.
        if not self._is_complete(item):
            self.ring = Ring(self._size + 1, self.ring.segments, self.ring.columns)
        dropped = self.ring.advance(place.number, item.ccr)
        alignment = (
            (head.alignment or Alignment()).after(dropped, options.max_lag) if options.max_lag else None
        )
        if head.refilling:
            self._head = replace(head, alignment=alignment, refilling=head.refilling - 1)
            return []
        missing = self.ring.size - (place.number - first + 1)
        if missing > 0:
            # The first window's surprise is measured against the segments before its newest.
            past = Past.of(self.ring.window()) if missing == 1 else Past()
            self._head = ModelHead(first, monitor=Monitor(past=past))
            return []
        previous, is_draining = head.dormant or head.previous, self._is_draining(item)
        cluster = partial(
            cluster_window,
            options=options,
            as_of=place.as_of,
            slots=self._buckets(place),
            previous=previous,
            segment=place.number,
            segments_per_horizon=self._size,
            hold=is_draining,
        )
        if alignment and not is_draining:
            alignment = self._aligner.reviewed(self.ring, alignment, previous, place.number, cluster)
        ring = self._aligner.aligned(self.ring, alignment)
        window = self.window = ring.window()
        clustering = cluster(window)
        # Clusters do not end because all the input has paused. They go on when it does.
        dormant = previous if is_draining and not len(clustering.result.clusters.id) else None
        if dormant:
            clustering = replace(clustering, result=replace(clustering.result, events=[]))
        monitor, result = head.monitor.after(
            ring.segments, place.number, item.ccr, window, clustering, previous
        )
        if alignment:
            assignments = self._aligner.with_lags(result.assignments, self.ring, window, alignment)
            result = replace(result, assignments=assignments)
        looks_for_jumps = place.is_provisional or (place.number - first + 1) % self._size == 0
        result = replace(
            result,
            jumpy=window.jumpy_streams() if looks_for_jumps else (),
            sequence=place.sequence,
            is_provisional=place.is_provisional,
        )
        clustering = replace(clustering, result=result)
        self._head = ModelHead(first, clustering, monitor, head.windows + 1, dormant, alignment)
        return [result]

    def _is_draining(self, item: SegmentCcr) -> bool:
        """Whether the window is short of ticks because all the input has paused, or has only just resumed."""
        pulse = self._head.monitor.pulse
        if item.ccr is None or self._head.dormant or (pulse and pulse.is_silent):
            return True
        was_silent = pulse and pulse.resumed is not None and item.place.number - pulse.resumed < self._size
        return bool(was_silent) and 2 * len(self.ring.segments) <= self._size

    def preview(self, item: SegmentCcr) -> list[WindowResult]:
        """The latest answer: over the newest m complete segments, and this incomplete one if it has ticks."""
        if item.ccr is None:
            if self._head.previous is None:
                return []
            self.window = self._aligner.aligned(self.ring, self._head.alignment).window()
            result = self._head.previous.result
            fewest, most = bounds(self.options, int(result.clusters.size.sum()))
            if not fewest <= len(result.clusters.id) <= most:  # the job has been resumed with other bounds
                result = self._reclustered(self._head.previous)
            results = [replace(result, jumpy=self.window.jumpy_streams())]
        else:
            trial = copy.copy(self)
            trial.ring = self.ring.copy()
            results = trial.step(item)
        gone = tuple((trial if item.ccr else self)._head.monitor.watch.gone)
        return [replace(result, is_latest=True, events=[], gone=gone) for result in results]

    def _reclustered(self, previous: ClusteredWindow) -> WindowResult:
        old = previous.result
        new = cluster_window(self.window, self.options, as_of=old.as_of, previous=previous).result
        assignments = replace(new.assignments, surprise=old.assignments.surprise, alert=old.assignments.alert)
        if alignment := self._head.alignment:
            assignments = self._aligner.with_lags(assignments, self.ring, self.window, alignment)
        return replace(old, assignments=assignments, clusters=new.clusters)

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
        return bucket.number(place.as_of) - bucket.number(segment.start(place.number + 1 - self.ring.size))

    def _is_complete(self, item: SegmentCcr) -> bool:
        """Whether a segment has all its ticks, though it may not have closed yet."""
        place, ccr, segment = item.place, item.ccr, self.options.segment_length
        if not place.is_provisional or ccr is None:
            return True
        if not segment.is_duration:
            return ccr.ticks == segment.size
        # A bucket's `as_of` is its end. Otherwise, the next tick is taken to come at the window's usual pace.
        ccrs = [*self.ring.segments.values(), ccr]
        pace = (ccr.end - ccrs[0].start) / max(1, sum(one.ticks for one in ccrs) - 1)
        return segment.start(place.number + 1) - place.as_of <= (0 if self.options.bucket else 1.1 * pace)
