"""CORREL-cluster as PTransforms."""

from functools import partial
from typing import Any

import apache_beam as beam

from beam_correl.core.options import Options
from beam_correl.dataflow.combine import SummariseSegments, join_pieces
from beam_correl.dataflow.fold import OrderedFold
from beam_correl.dataflow.live import SequenceLive
from beam_correl.dataflow.metrics import MeteredModel
from beam_correl.dataflow.sequence import CutSegments
from beam_correl.dataflow.tables import Tables
from beam_correl.model.results import WindowResult
from beam_correl.read.options import ReadOptions
from beam_correl.ticks.segmenter import Segment
from beam_correl.ticks.sequencer import LiveOptions

ENGINE_IDLE_TIMEOUT = "30s"  # a busy engine can leave a partition unread for many seconds


class CorrelCluster(beam.PTransform):
    """Finds which streams move together, in every window.

    Takes (time, stream, value) rows or `Block`s, each alone or as (group, that), in any order; or
    the output of `ReadArchive`. Returns `Tables`: a PCollection with a schema for each result table.

    An unbounded input may also hold JSON messages, as bytes or from `ReadMessages`, whose fields
    `read_options` can name. `live_options` says how much disorder to wait for; what comes later than
    that, or cannot be read, goes to `tables.rejected`.

        tables = rows | CorrelCluster(Options(horizon=252, transform="log-return"))
        tables.events | beam.Filter(lambda event: event.kind == "split") | beam.Map(print)
    """

    def __init__(
        self,
        options: Options,
        live_options: LiveOptions | None = None,
        read_options: ReadOptions | None = None,
    ) -> None:
        super().__init__()
        self._options = options
        self._live_options = live_options or LiveOptions(idle_timeout=ENGINE_IDLE_TIMEOUT)
        self._read_options = read_options or ReadOptions()

    def expand(self, elements: beam.PCollection) -> Any:  # Beam logs a warning about any other hint
        is_cut = getattr(elements.element_type, "tuple_types", (None,))[-1] is Segment
        segments, rejected = elements, None
        if not elements.is_bounded:
            segments, rejected = elements | SequenceLive(
                self._options, self._live_options, self._read_options
            )
        elif not is_cut:
            segments = elements | CutSegments(self._options)
        return Tables(cluster_segments(segments, self._options).results, self.label, rejected)


def cluster_segments(
    segments: beam.PCollection, options: Options, turns: beam.PCollection | None = None
) -> Any:
    """The graph that every interface and runner shares. `turns` restores and saves the fold's models."""
    ccrs = segments | SummariseSegments(options)
    if turns is not None:
        ccrs = (ccrs, turns) | beam.Flatten()
    return ccrs | OrderedFold(partial(MeteredModel, options), WindowResult, join_pieces)
