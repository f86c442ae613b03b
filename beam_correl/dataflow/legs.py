"""One leg: a run of the graph, in this process, over a stretch of the input.

The in-process runner holds a whole run in memory and cannot follow a live source. So a local job is
a series of legs, and the fold's models go from each to the next as snapshots.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from beam_correl.core.parallel import single_threaded_blas
from beam_correl.dataflow.coders import passing_by_reference, token_for, value_of
from beam_correl.dataflow.fold import Action, Turn
from beam_correl.io.checkpoint import Group

_TURNS = "turns"

# (items, turns) → the outputs of an OrderedFold
Graph = Callable[[beam.PCollection, beam.PCollection], Any]


@dataclass
class Leg:
    """`items` gives (group, item). `sequence_after` says which sequence number is next after an item."""

    items: Iterable[tuple[Group, Any]]
    sequence_after: Callable[[Any], int]
    models: dict[Group, Turn]  # a RESTORE turn for each group so far; updated by the run
    results: list[tuple[Group, Any]] = field(default_factory=list)
    failure: BaseException | None = None

    def run(self, graph: Graph) -> list[tuple[Group, Any]]:
        with passing_by_reference(), single_threaded_blas():
            token = token_for(self)
            # Beam's DirectRunner would first try to download Prism; this is the runner that it falls back on.
            pipeline = beam.Pipeline(FnApiRunner(), PipelineOptions([], save_main_session=False))
            source = pipeline | beam.Impulse() | beam.FlatMap(_emit, token).with_outputs(_TURNS, main="items")
            source.turns.element_type = Turn
            outputs = graph(source.items, source.turns)
            _ = outputs.results | "Results" >> beam.Map(_keep_result, token)
            _ = outputs.snapshots | "Snapshots" >> beam.Map(_keep_snapshot, token)
            pipeline.run().wait_until_finish()
        if self.failure:
            raise self.failure
        return self.results


def _emit(_: bytes, token: bytes) -> Iterator[Any]:
    leg: Leg = value_of(token)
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


def _keep_result(result: tuple[Group, Any], token: bytes) -> None:
    value_of(token).results.append(result)


def _keep_snapshot(turn: Turn, token: bytes) -> None:
    value_of(token).models[turn.group] = turn
