"""CORREL-cluster on a laptop: legs of bounded size over a feed of segments."""

import time
from collections.abc import Iterable, Iterator

import numpy as np

from beam_correl.core.block import Batch
from beam_correl.core.options import Options
from beam_correl.dataflow.cluster import cluster_segments
from beam_correl.dataflow.legs import Legs
from beam_correl.model.ccr.forms import dense_is_cheaper
from beam_correl.store.checkpoint import Checkpoint, Group
from beam_correl.store.tables import GroupResult
from beam_correl.ticks.feed import Feed, GroupSegment
from beam_correl.ticks.segmenter import Segment

LEG_BYTES = 64 * 2**20
_LEG_SECONDS = 3.0
_BYTES_PER_SEGMENT = 20_000  # what Beam and a result hold whatever the streams; it also bounds a leg's time
_BYTES_PER_RESULT_ROW = 100


class LocalJob:
    def __init__(self, options: Options, checkpoint: Checkpoint | None = None) -> None:
        self.options, self.is_finished = options, False
        self.feed = Feed(options, checkpoint.progress.get("groups") if checkpoint else None)
        self._legs = Legs(
            lambda segments, turns: cluster_segments(segments, options, turns),
            Segment,
            lambda segment: segment.place.sequence + (not segment.place.is_provisional),
            checkpoint,
        )

    def run(self, batches: Iterable[tuple[Group, Batch]]) -> Iterator[list[GroupResult]]:
        """Each leg's results; the last leg's include `latest`. Between legs, `checkpoint()` is valid."""
        pending = self.feed.take(batches)
        self.is_finished = False

        def one_leg() -> Iterator[GroupSegment]:
            held, deadline = 0, time.monotonic() + _LEG_SECONDS
            for segments in pending:
                yield from segments
                held += sum(self._bytes_held(segment) for _, segment in segments)
                if held >= LEG_BYTES or (held and time.monotonic() > deadline):
                    return
            yield from self.feed.previews()
            self.is_finished = True

        while not self.is_finished:
            yield self.run_leg(one_leg())

    def run_leg(self, segments: Iterable[GroupSegment]) -> list[GroupResult]:
        return self._legs.run(segments)

    def checkpoint(self) -> Checkpoint:
        return self._legs.checkpoint(self.options.settings(), {"groups": self.feed.progress()})

    def _bytes_held(self, segment: Segment) -> int:
        """About how much a segment leaves in memory until its leg ends."""
        streams, ticks = segment.block.values.shape
        is_dense = dense_is_cheaper(streams, ticks, self.options.segments_per_horizon)
        squares = 6 if is_dense and np.isnan(segment.block.values[:8]).any() else 1
        ccr = 8 * streams * (squares * streams if is_dense else ticks)
        return ccr + _BYTES_PER_SEGMENT + _BYTES_PER_RESULT_ROW * streams
