"""CORREL-cluster as PTransforms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from beam_correl.core import InputError, LiveOptions, Options, SearchOptions
from beam_correl.core.paths import Location, absolute
from beam_correl.dataflow.batch.cutting import ByGroup, CutSegments
from beam_correl.dataflow.batch.finishing import Finish
from beam_correl.dataflow.batch.folding import FoldBatch
from beam_correl.dataflow.batch.reading import ReadPieces, Source
from beam_correl.dataflow.batch.scratch import Scratch
from beam_correl.dataflow.batch.stretches import Setting
from beam_correl.dataflow.graphs import fold_segments
from beam_correl.dataflow.internals import upstream
from beam_correl.dataflow.live import SequenceLive
from beam_correl.dataflow.rows import GatherFn
from beam_correl.dataflow.tables import BatchEnd, Tables
from beam_correl.model.results import WindowResult
from beam_correl.read.options import ReadOptions
from beam_correl.store.output import OutputFolder
from beam_correl.store.run import Run
from beam_correl.ticks.segmenter import Segment

ENGINE_IDLE_TIMEOUT = "30s"  # a busy engine can leave a partition unread for many seconds


@dataclass(frozen=True)
class _Cut:
    """What goes with a batch's segments."""

    setting: Setting
    with_turns: beam.PCollection  # the segments, and among them what restores and saves the models
    resume_from: str | None = None


class CorrelCluster(beam.PTransform):
    """Finds which streams move together, in every window.

    Takes (time, stream, value) rows or `Block`s, each alone or as (group, that), in any order; or
    the output of `ReadArchive`. Returns `Tables`: a PCollection with a schema for each result table.

    An unbounded input may also hold JSON messages, as bytes or from `ReadMessages`, whose fields
    `read_options` can name. `live_options` says how much disorder to wait for; what comes later than
    that, or cannot be read, goes to `tables.rejected`.

    A bounded input's values wait between steps in files under `scratch`, which all workers must share. The
    default is that of its `ReadArchive`, or else the pipeline's `--temp_location`.

        tables = rows | CorrelCluster(Options(horizon=252, transform="log-return"))
        tables.events | beam.Filter(lambda event: event.kind == "split") | beam.Map(print)
    """

    def __init__(
        self,
        options: Options,
        live_options: LiveOptions | None = None,
        read_options: ReadOptions | None = None,
        scratch: Location | None = None,
    ) -> None:
        super().__init__()
        self._options, self._scratch = options, scratch
        self._live_options = live_options or LiveOptions(idle_timeout=ENGINE_IDLE_TIMEOUT)
        self._read_options = read_options or ReadOptions()

    def expand(self, elements: beam.PCollection) -> Any:  # Beam logs a warning about any other hint
        if elements.is_bounded:
            return self._batch(elements)
        segments, rejected = elements | SequenceLive(self._options, self._live_options, self._read_options)
        return Tables(fold_segments(self._options, segments).results, self.label, rejected)

    def _batch(self, elements: beam.PCollection) -> Tables:
        options, pipeline, cut = self._options, elements.pipeline, getattr(elements, "cut", None)
        if getattr(elements.element_type, "tuple_types", (None,))[-1] is Segment:
            cuts = [one.cut for one in upstream(elements) if hasattr(one, "cut")]
        else:
            setting = Setting(options, Scratch.of(pipeline, self._scratch))
            pieces = (
                elements
                | "Global" >> beam.WindowInto(GlobalWindows())
                | "Gather" >> beam.ParDo(GatherFn(setting.scratch)).with_output_types(ByGroup)
            )
            cuts = [cut := _Cut(setting, pieces | CutSegments(setting))]
        for one in cuts:
            self._require_fit(one, is_direct=one is cut)
        used = [one.setting.scratch for one in cuts]
        scratch = (
            Scratch(used[0].location) if used and not self._scratch else Scratch.of(pipeline, self._scratch)
        )
        # If the user's own steps stand between, what was read no longer describes the groups that arrive.
        folded = (cut.with_turns if cut else elements) | FoldBatch(options, scratch, used)
        results = folded | "Results" >> _only(WindowResult)
        if cut is None:
            return Tables(results, self.label)
        finish = Finish(options, cut.setting.reading or ReadOptions(), cut.resume_from)
        return Tables(results, self.label, end=BatchEnd(finish, folded))

    def _require_fit(self, cut: _Cut, is_direct: bool) -> None:
        ours, theirs, of_search = (
            self._options.settings(),
            cut.setting.options.settings(),
            SearchOptions().settings(),
        )
        if names := [f"`{name}`" for name in ours if name not in of_search and theirs[name] != ours[name]]:
            raise InputError(
                f"ReadArchive and CorrelCluster differ in {', '.join(names)}. Give both the same options."
            )
        if cut.resume_from and not is_direct:
            raise InputError("With `resume_from`, ReadArchive's output must go straight to CorrelCluster.")
        if cut.resume_from:  # a Run refuses other options than the folder's
            earlier = Run(OutputFolder(cut.resume_from), ours, True, lambda: None).checkpoint
            groups = earlier.progress.get("groups", {}) if earlier else {}
            if any(one.backlog.unfinished is not None for one in groups.values()):
                raise InputError(
                    f"A revision of {cut.resume_from} was interrupted. Finish it first, with a local run."
                )


class ReadArchive(beam.PTransform):
    """Reads what the command reads, and gives (group, Segment) for `CorrelCluster` with the same options.

    All the workers read, order and cut. In between, values wait in files under `scratch`, which the workers must
    share; the default is the pipeline's `--temp_location`. `resume_from` is a folder of results: if it has a
    checkpoint, the job goes on from there.
    """

    def __init__(
        self,
        inputs: Location | Sequence[Location],
        options: Options,
        read_options: ReadOptions | None = None,
        scratch: Location | None = None,
        resume_from: Location | None = None,
    ) -> None:
        super().__init__()
        paths = [absolute(path) for path in ([inputs] if isinstance(inputs, Location) else inputs)]
        self._source = Source(
            paths, read_options or ReadOptions(), absolute(resume_from) if resume_from else None
        )
        self._options, self._scratch = options, scratch

    def expand(self, start: beam.pvalue.PBegin) -> beam.PCollection:
        setting = Setting(self._options, Scratch.of(start.pipeline, self._scratch), self._source.options)
        with_turns = start | ReadPieces(self._source, setting.scratch) | CutSegments(setting)
        segments = with_turns | "Segments" >> _only(Segment)
        segments.cut = _Cut(setting, with_turns, self._source.resume_from)
        return segments


def _only(kind: type) -> beam.PTransform:
    keep = beam.FlatMap(lambda element: [element] if isinstance(element[1], kind) else [])
    return keep.with_output_types(beam.typehints.Tuple[beam.typehints.Optional[str], kind])
