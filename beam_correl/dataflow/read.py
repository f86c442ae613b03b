"""Archives as Beam sources. One worker reads, in time order; the stages after it spread out."""

import os
from collections.abc import Iterator, Sequence

import apache_beam as beam

from beam_correl.core.options import Options
from beam_correl.core.paths import absolute
from beam_correl.read.archive import open_archive
from beam_correl.read.options import ReadOptions
from beam_correl.ticks.feed import Feed
from beam_correl.ticks.segmenter import Segment

Inputs = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


class ReadArchive(beam.PTransform):
    """Reads what the command reads, and gives (group, Segment) for `CorrelCluster` with the same options."""

    def __init__(self, inputs: Inputs, options: Options, read_options: ReadOptions | None = None) -> None:
        super().__init__()
        listed = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        self._inputs = [absolute(path) for path in listed]
        self._options, self._read_options = options, read_options or ReadOptions()

    def expand(self, start: beam.pvalue.PBegin) -> beam.PCollection:
        read = beam.FlatMap(_segments, self._inputs, self._options, self._read_options)
        return start | beam.Impulse() | "Read" >> read.with_output_types(tuple[str | None, Segment])


def _segments(
    _: bytes, inputs: list[str], options: Options, read_options: ReadOptions
) -> Iterator[tuple[str | None, Segment]]:
    feed = Feed(options)
    with open_archive(inputs, read_options) as archive:
        for segments in feed.take(archive.batches()):
            yield from segments
    yield from feed.previews()
