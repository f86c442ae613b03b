"""CORREL-COD's online half: the same CombineFn, fold and legs as CORREL-cluster, with another model."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import apache_beam as beam

from beam_correl.core.block import Batch
from beam_correl.core.options import IndexOptions, Options
from beam_correl.dataflow.coders import Opaque
from beam_correl.dataflow.combine import SummariseSegments, join_pieces
from beam_correl.dataflow.fold import OrderedFold
from beam_correl.dataflow.legs import Legs
from beam_correl.ondemand.feed import IndexFeed
from beam_correl.ondemand.model import IndexModel
from beam_correl.store.checkpoint import Checkpoint, Group
from beam_correl.ticks.feed import GroupSegment
from beam_correl.ticks.segmenter import Segment

_LEG_BYTES = 64 * 2**20
_BYTES_PER_PIECE = 40_000  # what Beam holds, whatever the streams


def index_pieces(pieces: beam.PCollection, turns: beam.PCollection, options: IndexOptions) -> Any:
    # As a window of its own, a piece turns dense only where that is smaller even with gaps.
    alone = Options(horizon=3, segment=3, attenuation=options.attenuation, half_life=options.half_life)
    ccrs = (pieces | SummariseSegments(alone), turns) | beam.Flatten()
    return ccrs | OrderedFold(partial(IndexModel, options), Opaque, join_pieces)


class IndexJob:
    def __init__(self, options: IndexOptions, checkpoint: Checkpoint | None = None) -> None:
        self.options, self.is_finished = options, False
        self.feed = IndexFeed(options, checkpoint.progress.get("groups") if checkpoint else None)
        self._legs = Legs(
            partial(index_pieces, options=options),
            Segment,
            lambda piece: piece.place.sequence + 1,
            checkpoint,
        )

    def run(self, batches: Iterable[tuple[Group, Batch]]) -> Iterator[bool]:
        """Pauses often, and says each time whether `checkpoint()` is valid, which it is at the end."""
        leg: list[GroupSegment] = []
        size = 0
        for pieces in self.feed.take(batches):
            leg += pieces or ()
            size += sum(piece.block.values.nbytes + _BYTES_PER_PIECE for _, piece in pieces or ())
            if is_full := size >= _LEG_BYTES:
                self.run_leg(leg)
                leg, size = [], 0
            del pieces  # they would stay in memory while the next are read
            yield is_full
        self.run_leg(leg)
        self.is_finished = True
        yield True

    def run_leg(self, pieces: Iterable[GroupSegment]) -> list[tuple[Group, Any]]:
        return self._legs.run(pieces)

    def checkpoint(self) -> Checkpoint:
        return self._legs.checkpoint(self.options.settings(), {"groups": self.feed.progress()})
