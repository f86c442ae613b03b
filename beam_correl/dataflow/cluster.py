"""CORREL-cluster as PTransforms."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import apache_beam as beam

from beam_correl.core import InputError, LiveOptions, Options, SearchOptions
from beam_correl.core.paths import Location, absolute
from beam_correl.dataflow.graphs import fold_segments
from beam_correl.dataflow.internals import upstream
from beam_correl.dataflow.live import SequenceLive
from beam_correl.dataflow.rows import CutSegments
from beam_correl.dataflow.tables import Tables
from beam_correl.read.archive import open_archive
from beam_correl.read.options import ReadOptions
from beam_correl.ticks.feed import Feed, GroupSegment
from beam_correl.ticks.segmenter import Segment, Segmenter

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
        elif is_cut:
            self._require_cut_alike(elements)
        else:
            segments = elements | CutSegments(self._options)
        return Tables(fold_segments(self._options, segments).results, self.label, rejected)

    def _require_cut_alike(self, segments: beam.PCollection) -> None:
        ours, of_search = self._options.settings(), SearchOptions().settings()
        for elements in upstream(segments):
            theirs = getattr(elements, "cut_with", ours)
            if names := [
                f"`{name}`" for name in ours if name not in of_search and theirs[name] != ours[name]
            ]:
                raise InputError(
                    f"ReadArchive and CorrelCluster differ in {', '.join(names)}. Give both the same options."
                )


class ReadArchive(beam.PTransform):
    """Reads what the command reads, and gives (group, Segment) for `CorrelCluster` with the same options.

    One worker reads, in time order; the stages after it spread out.
    """

    def __init__(
        self, inputs: Location | Sequence[Location], options: Options, read_options: ReadOptions | None = None
    ) -> None:
        super().__init__()
        self._inputs = [absolute(path) for path in ([inputs] if isinstance(inputs, Location) else inputs)]
        self._options, self._read_options = options, read_options or ReadOptions()

    def expand(self, start: beam.pvalue.PBegin) -> beam.PCollection:
        read = beam.FlatMap(_read, self._inputs, self._options, self._read_options)
        segments = start | beam.Impulse() | "Read" >> read.with_output_types(tuple[str | None, Segment])
        segments.cut_with = self._options.settings()
        return segments


def _read(_: bytes, inputs: list[str], options: Options, read_options: ReadOptions) -> Iterator[GroupSegment]:
    with open_archive(inputs, read_options) as archive:
        yield from chain.from_iterable(Feed(options, Segmenter).take(archive.batches(bool(options.resample))))
