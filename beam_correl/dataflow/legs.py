"""Legs: successive runs of one graph, in this process, each over a stretch of the input.

The in-process runner holds a whole run in memory and cannot follow a live source. So a local job is
a series of legs, and the fold's models go from each to the next as snapshots.
"""

import copy
import gc
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.transforms.environments import EmbeddedPythonEnvironment

from beam_correl.core.parallel import single_threaded_blas
from beam_correl.dataflow.coders import passing_by_reference, run_in_progress
from beam_correl.dataflow.fold import Action, Turn
from beam_correl.dataflow.tuning import LegOptions, tuned_beam
from beam_correl.store.checkpoint import Checkpoint, Group

_TURNS = "turns"


class Legs:
    """`graph` takes a PCollection of (group, item) and one of turns, and returns an OrderedFold's outputs.

    `item_type` must be registered in `coders`. `sequence_after` says which sequence number comes next after an item.
    """

    def __init__(
        self,
        graph: Callable[[beam.PCollection, beam.PCollection], Any],
        item_type: type,
        sequence_after: Callable[[Any], int],
        checkpoint: Checkpoint | None = None,
    ) -> None:
        self._sequence_after = sequence_after
        self._models: dict[Group, Turn] = {}
        if checkpoint:
            for group, snapshot in checkpoint.models.items():
                self._models[group] = Turn(group, checkpoint.sequences[group], Action.RESTORE, snapshot)

        self._options = LegOptions([], save_main_session=False, disable_beartype=True)
        with tuned_beam():
            # Beam's DirectRunner would first try to download Prism; this is the runner that it falls back on.
            pipeline = beam.Pipeline(FnApiRunner(), self._options)
            source = pipeline | beam.Impulse() | beam.FlatMap(_emit).with_outputs(_TURNS, main="items")
            source.items.element_type = beam.typehints.Tuple[beam.typehints.Optional[str], item_type]
            source.turns.element_type = Turn
            outputs = graph(source.items, source.turns)
            _ = outputs.results | "Results" >> beam.Map(_keep_result)
            _ = outputs.snapshots | "Snapshots" >> beam.Map(_keep_snapshot)
            # Building the graph takes longer than a short leg does, so it is done once.
            self._graph = pipeline.to_runner_api(default_environment=EmbeddedPythonEnvironment.default())

    def run(self, items: Iterable[tuple[Group, Any]]) -> list[tuple[Group, Any]]:
        """One leg. `items` is read lazily, from within the graph."""
        leg = _Leg(items, self._sequence_after, self._models)
        with tuned_beam(), passing_by_reference(leg), single_threaded_blas():
            FnApiRunner().run_via_runner_api(copy.deepcopy(self._graph), self._options).wait_until_finish()
        if gc.get_freeze_count():  # then it is quick. The runner's cycles would hold on to the leg's arrays.
            gc.collect()
        if leg.failure:
            raise leg.failure
        return leg.results

    def checkpoint(self, settings: dict[str, Any], progress: dict[str, Any]) -> Checkpoint:
        models = {group: turn.item for group, turn in self._models.items()}
        return Checkpoint(settings, progress, models, {g: turn.sequence for g, turn in self._models.items()})


@dataclass
class _Leg:
    items: Iterable[tuple[Group, Any]]
    sequence_after: Callable[[Any], int]
    models: dict[Group, Turn]
    results: list[tuple[Group, Any]] = field(default_factory=list)
    failure: Exception | None = None


def _emit(_: bytes) -> Iterator[Any]:
    leg: _Leg = run_in_progress()
    reached: dict[Group, int] = {}
    try:
        for group, item in leg.items:
            if group not in reached and group in leg.models:
                yield beam.TaggedOutput(_TURNS, leg.models[group])
            reached[group] = leg.sequence_after(item)
            yield group, item
    except Exception as error:  # raised again outside Beam, which would rewrite its message
        leg.failure = error
    for group, sequence in reached.items():
        yield beam.TaggedOutput(_TURNS, Turn(group, sequence, Action.SAVE))


def _keep_result(result: tuple[Group, Any]) -> None:
    run_in_progress().results.append(result)


def _keep_snapshot(turn: Turn) -> None:
    run_in_progress().models[turn.group] = turn
