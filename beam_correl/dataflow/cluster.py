"""CORREL-cluster as PTransforms."""

from functools import partial
from typing import Any

import apache_beam as beam

from beam_correl.core.options import Options
from beam_correl.core.results import WindowResult
from beam_correl.core.series.segmenter import Segment
from beam_correl.dataflow.combine import SummariseSegments, join_pieces
from beam_correl.dataflow.fold import OrderedFold
from beam_correl.dataflow.metrics import MeteredModel
from beam_correl.dataflow.sequence import CutSegments
from beam_correl.dataflow.tables import Tables


class CorrelCluster(beam.PTransform):
    """Finds which streams move together, in every window.

    Takes (time, stream, value) rows or `Block`s, each alone or as (group, that), in any order; or
    the output of `ReadArchive`. Returns `Tables`: a PCollection with a schema for each result table.

        tables = rows | CorrelCluster(Options(horizon=252, transform="log-return"))
        tables.events | beam.Filter(lambda event: event.kind == "split") | beam.Map(print)
    """

    def __init__(self, options: Options) -> None:
        super().__init__()
        self._options = options

    def expand(self, elements: beam.PCollection) -> Tables:
        is_cut = getattr(elements.element_type, "tuple_types", (None,))[-1] is Segment
        segments = elements if is_cut else elements | CutSegments(self._options)
        return Tables(cluster_segments(segments, self._options).results, self.label)


def cluster_segments(
    segments: beam.PCollection, options: Options, turns: beam.PCollection | None = None
) -> Any:
    """The graph that every interface and runner shares. `turns` restores and saves the fold's models."""
    ccrs = segments | SummariseSegments(options)
    if turns is not None:
        ccrs = (ccrs, turns) | beam.Flatten()
    return ccrs | OrderedFold(partial(MeteredModel, options), WindowResult, join_pieces)
