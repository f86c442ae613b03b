"""The graphs that every interface and runner share: segments → a CCR for each → a model that takes them in order."""

from functools import partial
from typing import Any

import apache_beam as beam
import numpy as np

from beam_correl.core import IndexOptions, Options
from beam_correl.dataflow.combine import SummariseSegments, join_pieces, will_be_dense
from beam_correl.dataflow.fold import OrderedFold
from beam_correl.dataflow.legs import Plan
from beam_correl.dataflow.metrics import MeteredModel
from beam_correl.dataflow.state import Opaque
from beam_correl.model.results import WindowResult
from beam_correl.ondemand import model as index
from beam_correl.ticks.segmenter import Segment

_BYTES_PER_SEGMENT = 20_000  # what Beam and a result hold whatever the streams; it also bounds a leg's time
_BYTES_PER_RESULT_ROW = 100
_SQUARES_WITH_GAPS = 6


def fold_segments(
    options: Options | IndexOptions, segments: beam.PCollection, turns: beam.PCollection | None = None
) -> Any:
    """(group, Segment) → the fold's outputs. `turns` restores and saves its models."""
    ccrs = segments | SummariseSegments(
        _summarising(options), 0 if isinstance(options, Options) else index.ALWAYS_ROWS
    )
    if turns is not None:
        ccrs = (ccrs, turns) | beam.Flatten()
    if isinstance(options, Options):
        return ccrs | OrderedFold(partial(MeteredModel, options), WindowResult, join_pieces)
    return ccrs | OrderedFold(partial(index.IndexModel, options), Opaque, join_pieces)


def plan_for(options: Options | IndexOptions) -> Plan:
    return Plan(
        partial(fold_segments, options),
        Segment,
        lambda segment: segment.place.sequence + (not segment.place.is_provisional),
        partial(_bytes_held, _summarising(options)),
    )


def _summarising(options: Options | IndexOptions) -> Options:
    """An index's segment counts as a window of its own, so it turns dense only where that is always smaller."""
    if isinstance(options, Options):
        return options
    return Options(horizon=3, segment=3, attenuation=options.attenuation, half_life=options.half_life)


def _bytes_held(options: Options, segment: Segment) -> int:
    streams, ticks = segment.block.values.shape
    is_dense = will_be_dense(segment.block, options)
    squares = _SQUARES_WITH_GAPS if is_dense and np.isnan(segment.block.values[:8]).any() else 1
    ccr = 8 * streams * (squares * streams if is_dense else ticks)
    return ccr + _BYTES_PER_SEGMENT + _BYTES_PER_RESULT_ROW * streams
