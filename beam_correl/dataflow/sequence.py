"""Put a user's rows or blocks into time order, and cut them into numbered segments."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms import window

from beam_correl.core.block import Batch, in_time_order
from beam_correl.core.options import Options
from beam_correl.dataflow.coders import Opaque
from beam_correl.dataflow.rows import GatherRowsFn
from beam_correl.ticks.feed import Feed
from beam_correl.ticks.segmenter import Segment


class CutSegments(beam.PTransform):
    """Rows or blocks, keyed by group or not → (group, Segment)."""

    def __init__(self, options: Options) -> None:
        super().__init__()
        self._options = options

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        return (
            elements
            | "Global" >> beam.WindowInto(window.GlobalWindows())
            | "Gather" >> beam.ParDo(GatherRowsFn()).with_output_types(tuple[str | None, Opaque])
            | "ByGroup" >> beam.GroupByKey()
            | "Cut" >> beam.FlatMap(_segments, self._options).with_output_types(tuple[str | None, Segment])
        )


def _segments(element: tuple[str | None, Any], options: Options) -> Iterator[tuple[str | None, Segment]]:
    group, batches = element
    feed = Feed(options)
    ordered: Iterator[Batch] = in_time_order(list(batches))
    for segments in feed.take((group, batch) for batch in ordered):
        yield from segments
    yield from feed.previews()
