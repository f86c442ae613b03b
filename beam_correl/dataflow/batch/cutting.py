"""The steps from pieces to segments."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam

from beam_correl.core import Group
from beam_correl.dataflow import metrics
from beam_correl.dataflow.batch.numbering import segments, tasks
from beam_correl.dataflow.batch.scratch import Kept
from beam_correl.dataflow.batch.stretches import Setting, Stretch, cut, to_ticks
from beam_correl.dataflow.fold import Action, Turn
from beam_correl.dataflow.state import Opaque
from beam_correl.read.archive import no_values
from beam_correl.ticks.segmenter import Segment

ByGroup = tuple[str | None, Any]
BEFORE_ALL = -1  # the sequence number of the turn that holds the remarks


@dataclass(frozen=True)
class Passing:
    """A turn on its way to the fold."""

    turn: Kept


@dataclass(eq=False)
class Remarks:
    """What reading has to say, beside the values."""

    has_values: bool = False
    notes: dict[str, str] = field(default_factory=dict)  # by topic
    progress: dict[str, Any] = field(default_factory=dict)  # a checkpoint's, without its groups


class CutSegments(beam.PTransform):
    """(group, Piece) → (group, Segment), and among those (group, Turn) to restore a model or to save it."""

    def __init__(self, setting: Setting) -> None:
        super().__init__()
        self._setting = setting

    def expand(self, pieces: beam.PCollection) -> Any:
        setting = self._setting
        return (
            pieces
            | "PiecesByGroup" >> beam.GroupByKey()
            | "Stretches" >> beam.FlatMap(_for_group, cut, setting).with_output_types(ByGroup)
            | "SpreadStretches" >> beam.Reshuffle()
            | "Order" >> beam.Map(_order, setting).with_output_types(ByGroup)
            | "TicksByGroup" >> beam.GroupByKey()
            | "Number" >> beam.FlatMap(_for_group, tasks, setting).with_output_types(ByGroup)
            | "SpreadTasks" >> beam.Reshuffle()
            | "Segments" >> beam.FlatMap(_segments, setting).with_output_types(tuple[str | None, Opaque])
        )


def _for_group(
    element: tuple[Group, Iterable[Any]], step: Callable[..., Iterator[Any]], setting: Setting
) -> Iterator[Any]:
    group, found = element[0], list(element[1])
    if remarks := [one for one in found if isinstance(one, Remarks)]:
        yield group, _merged(remarks, setting)
    yield from ((group, one) for one in found if isinstance(one, Passing))
    if own := [one for one in found if not isinstance(one, Remarks | Passing)]:
        yield from ((group, output) for output in step(group, own, setting))


def _merged(remarks: list[Remarks], setting: Setting) -> Passing:
    if setting.reading and not any(one.has_values for one in remarks):
        raise no_values(setting.reading)
    by_topic = dict(sorted((pair for one in remarks for pair in one.notes.items()), reverse=True))
    progress = {name: value for one in remarks for name, value in one.progress.items()}
    item = {"notes": sorted(set(by_topic.values())), "progress": progress}
    return Passing(setting.scratch.keep(Turn(None, BEFORE_ALL, Action.SAVE, item)))


def _order(element: tuple[Group, Any], setting: Setting) -> tuple[Group, Any]:
    group, one = element
    return group, to_ticks(one, setting) if isinstance(one, Stretch) else one


def _segments(element: tuple[Group, Any], setting: Setting) -> Iterator[Any]:
    group, task = element
    if isinstance(task, Passing):
        yield group, setting.scratch.load(task.turn)
        return
    for output in segments(group, task, setting):
        if isinstance(output, Segment):
            yield group, output
        else:
            metrics.REPEATS.inc(output["repeats"]["replaced"])
            yield group, Turn(group, output["progress"].segmenter.sequence, Action.SAVE, output)
