"""Legs: successive runs of one graph, in this process, each over a stretch of the input.

The in-process runner holds a whole run in memory and cannot follow a live source. So a local job is
a series of legs, and the fold's models go from each to the next as snapshots.
"""

import gc
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import Context, ContextVar
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from queue import SimpleQueue
from threading import Semaphore
from typing import Any

import apache_beam as beam

from beam_correl.core import Group, Snapshot
from beam_correl.dataflow.fold import Action, Turn
from beam_correl.dataflow.internals import LocalGraph, stop_timing_this_bundle
from beam_correl.dataflow.state import passing_by_reference
from beam_correl.store.checkpoint import Checkpoint

LEG_BYTES = 64 * 2**20
_LEG_SECONDS = 3.0
_ELEMENTS_AHEAD = 2
_TURNS = "turns"

Grouped = tuple[Group, Any]  # an item or a result, with its group


@dataclass(frozen=True)
class Plan:
    """What a job runs."""

    # Takes a PCollection of (group, item) and one of turns, and returns an OrderedFold's outputs.
    graph: Callable[[beam.PCollection, beam.PCollection], Any]
    item_type: type  # registered in `coders`
    sequence_after: Callable[[Any], int]  # the sequence number that comes next after an item
    bytes_held: Callable[[Any], int]  # about how much an item leaves in memory until its leg ends


class Legs:
    def __init__(self, plan: Plan, checkpoint: Checkpoint | None = None) -> None:
        self._plan, self._graph = plan, LocalGraph(partial(_build, plan))
        self._models: dict[Group, Turn] = {}
        # One for all legs, since the allocator keeps memory for each thread. It ends when this object goes.
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="beam-correl-leg")
        if checkpoint:
            for group, snapshot in checkpoint.models.items():
                self.restore(group, snapshot, checkpoint.sequences[group])

    def restore(self, group: Group, snapshot: Snapshot, sequence: int) -> None:
        """The group goes on from this model. It must have had no item in the leg that is running."""
        self._models[group] = Turn(group, sequence, Action.RESTORE, snapshot)

    def run(self, stretches: Iterable[Sequence[Grouped]]) -> Iterator[list[Grouped]]:
        """Each leg's results. A leg ends only after a stretch that has items, or after the last."""
        pending, is_finished = iter(stretches), False

        def one_leg() -> Iterator[Grouped]:
            nonlocal is_finished
            held, deadline = 0, time.monotonic() + _LEG_SECONDS
            for items in filter(None, pending):
                yield from items
                held += sum(self._plan.bytes_held(item) for _, item in items)
                del items  # they would stay in memory while the next are read
                if held >= LEG_BYTES or time.monotonic() > deadline:
                    return
            is_finished = True

        while not is_finished:
            yield self._run_leg(one_leg())

    def forget(self, group: Group) -> None:
        """Let go of a model that has had its last item."""
        del self._models[group]

    def checkpoint(self, settings: dict[str, Any], progress: dict[str, Any]) -> Checkpoint:
        models = {group: turn.item for group, turn in self._models.items()}
        return Checkpoint(settings, progress, models, {g: turn.sequence for g, turn in self._models.items()})

    def _run_leg(self, items: Iterator[Grouped]) -> list[Grouped]:
        """Beam runs on a thread of its own, as it would rewrite an error or a Ctrl-C that came up inside it."""
        if (first := next(items, None)) is None:
            return []
        leg, items = _Leg(self._models), chain(iter([first]), items)  # a list would be kept to the end
        del first
        running = self._thread.submit(Context().run, leg.run, self._graph)
        try:
            for element in self._with_turns(items):
                if not leg.send(element):
                    break
            leg.send(None)
            running.result()
        finally:
            leg.close()
            wait([running])
        if gc.get_freeze_count():  # then it is quick. The runner's cycles would hold on to the leg's arrays.
            gc.collect()
        return leg.results

    def _with_turns(self, items: Iterator[Grouped]) -> Iterator[Any]:
        """The items, between turns that restore each group's model and save it."""
        reached: dict[Group, int] = {}
        for group, item in items:
            if group not in reached and group in self._models:
                yield beam.TaggedOutput(_TURNS, self._models[group])
            reached[group] = self._plan.sequence_after(item)
            yield group, item
        for group, sequence in reached.items():
            yield beam.TaggedOutput(_TURNS, Turn(group, sequence, Action.SAVE))


@dataclass(eq=False)
class _Leg:
    """What the caller's thread and the runner's share."""

    models: dict[Group, Turn]
    results: list[Grouped] = field(default_factory=list)
    _elements: SimpleQueue[Any] = field(default_factory=SimpleQueue)
    _room: Semaphore = field(default_factory=lambda: Semaphore(_ELEMENTS_AHEAD))
    _is_closed: bool = False

    def run(self, graph: LocalGraph) -> None:
        _current.set(self)
        try:
            with passing_by_reference():
                graph.run()
        finally:
            self.close()

    def send(self, element: Any) -> bool:
        """None ends the leg's input. Returns whether the leg takes any more."""
        if not self._is_closed:
            self._room.acquire()
            self._elements.put(element)
        return not self._is_closed

    def elements(self) -> Iterator[Any]:
        while (element := self._elements.get()) is not None:
            self._room.release()
            yield element

    def close(self) -> None:
        """Either thread says that it has finished or failed, and wakes the other."""
        self._is_closed = True
        self._room.release()
        self._elements.put(None)


_current: ContextVar[_Leg] = ContextVar("leg")  # how the DoFns below reach the leg whose thread they are on


def _build(plan: Plan, pipeline: beam.Pipeline) -> None:
    source = pipeline | beam.Impulse() | beam.ParDo(_EmitFn()).with_outputs(_TURNS, main="items")
    source.items.element_type = beam.typehints.Tuple[beam.typehints.Optional[str], plan.item_type]
    source.turns.element_type = Turn
    outputs = plan.graph(source.items, source.turns)
    _ = outputs.results | "Results" >> beam.ParDo(_KeepFn())
    _ = outputs.snapshots | "Snapshots" >> beam.ParDo(_KeepFn())


class _LegFn(beam.DoFn):
    def start_bundle(self) -> None:
        stop_timing_this_bundle()


class _EmitFn(_LegFn):
    def process(self, _: bytes) -> Iterator[Any]:
        return _current.get().elements()


class _KeepFn(_LegFn):
    def process(self, output: Any) -> None:
        leg = _current.get()
        if isinstance(output, Turn):
            leg.models[output.group] = output
        else:
            leg.results.append(output)
