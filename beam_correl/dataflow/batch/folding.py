"""Segments → CCRs, which wait in scratch files until their group's model takes them in order."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypedDict

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from beam_correl.core import Group, Options, Snapshot
from beam_correl.dataflow.batch.cutting import BEFORE_ALL, ByGroup
from beam_correl.dataflow.batch.numbering import GroupEnd
from beam_correl.dataflow.batch.scratch import Kept, Scratch
from beam_correl.dataflow.combine import CcrCombineFn
from beam_correl.dataflow.fold import Action, Cursor, Turn, act
from beam_correl.dataflow.metrics import MeteredModel
from beam_correl.dataflow.state import Opaque, encoded_size
from beam_correl.model.correl import SegmentCcr
from beam_correl.model.results import WindowResult

_DONE = "done"
_RUN_BYTES = 8 * 2**20

_Run = tuple[int, int, Kept]  # the sequence number and the action of the first of some consecutive turns


class Ending(TypedDict):
    """How a group stands once its input has ended."""

    group: Group
    end: GroupEnd
    model: Snapshot
    sequence: int
    latest: WindowResult | None


class FoldBatch(beam.PTransform):
    """What `CutSegments` gives → (group, result), and among those each group's `Ending` and the remarks.

    Its last step removes `scratch`, and the folders in `used`.
    """

    def __init__(self, options: Options, scratch: Scratch, used: list[Scratch]) -> None:
        super().__init__()
        self._options, self._scratch, self._used = options, scratch, used

    def expand(self, segments: beam.PCollection) -> Any:
        options, scratch = self._options, self._scratch
        outputs = (
            segments
            | "Global" >> beam.WindowInto(GlobalWindows())
            | "Ccr" >> beam.ParDo(_SummariseFn(options, scratch)).with_output_types(ByGroup)
            | "ByGroup" >> beam.GroupByKey()
            | "Fold" >> beam.FlatMap(_fold, options, scratch).with_outputs(_DONE, main="all")
        )
        outputs.all.element_type = beam.typehints.Tuple[beam.typehints.Optional[str], Opaque]
        _ = (
            outputs[_DONE]
            | "Wait" >> beam.CombineGlobally(sum).without_defaults()
            | "Tidy" >> beam.Map(_remove, [scratch, *self._used])
        )
        return outputs.all


class _SummariseFn(beam.DoFn):
    def __init__(self, options: Options, scratch: Scratch) -> None:
        super().__init__()
        self._combiner, self._scratch = CcrCombineFn(options), scratch

    def start_bundle(self) -> None:
        self._turns: list[Turn] = []
        self._bytes = 0

    def process(self, element: tuple[Group, Any]) -> Iterator[Any]:
        group, segment = element
        if isinstance(segment, Turn):
            yield _run([segment], self._scratch)
            return
        place = segment.place
        if self._turns and (self._turns[-1].group, self._turns[-1].sequence + 1) != (group, place.sequence):
            yield from self.finish_bundle()
        item = SegmentCcr(place, self._combiner.apply(segment.blocks()))
        self._turns.append(
            Turn(group, place.sequence, Action.PREVIEW if place.is_provisional else Action.STEP, item)
        )
        self._bytes += encoded_size(item)
        if self._bytes >= _RUN_BYTES:
            yield from self.finish_bundle()

    def finish_bundle(self) -> Iterator[Any]:
        turns = self._turns
        self.start_bundle()
        if turns:
            yield GlobalWindows.windowed_value(_run(turns, self._scratch))


def _run(turns: list[Turn], scratch: Scratch) -> tuple[Group, _Run]:
    return turns[0].group, (turns[0].sequence, int(turns[0].action), scratch.keep(turns))


def _fold(element: tuple[Group, Any], options: Options, scratch: Scratch) -> Iterator[Any]:
    (group, runs), model, cursor, latest = element, MeteredModel(options), Cursor(), None
    for _, _, kept in sorted(runs, key=lambda run: run[:2]):
        for turn in scratch.load(kept):
            if turn.sequence == BEFORE_ALL:
                yield group, turn.item
            elif turn.action == Action.SAVE:
                snapshot = replace(model.snapshot(), cache=None)
                ending = Ending(
                    group=group, end=turn.item, model=snapshot, sequence=cursor.next, latest=latest
                )
                yield group, ending
            elif turn.sequence == cursor.next or turn.action == Action.RESTORE:
                for _, result in act(model, turn, cursor):
                    latest = result if result.is_latest else latest
                    yield group, result
    yield beam.TaggedOutput(_DONE, 1)


def _remove(_: int, folders: list[Scratch]) -> None:
    for folder in folders:
        folder.remove()
