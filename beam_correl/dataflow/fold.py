"""The one stateful DoFn: it runs a model per group over items in order, however they arrive.

Items are numbered without holes, so the fold knows when the next one is there and needs no timers.
Early items wait in state, and repeats are dropped.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import apache_beam as beam
from apache_beam.runners.worker.statecache import CacheAware
from apache_beam.transforms.userstate import BagStateSpec, ReadModifyWriteStateSpec

from beam_correl.core.fold import Model, Snapshot
from beam_correl.dataflow.coders import ValueCoder, register

SNAPSHOTS = "snapshots"
_DRAIN_BYTES = 256 * 2**20
_CACHED_MODELS = 1024


class Action(IntEnum):
    """In the order in which they act, when they have the same sequence number."""

    RESTORE = 0  # the item is a snapshot, taken when this sequence number was next
    PREVIEW = 1
    SAVE = 2  # put a RESTORE turn on the SNAPSHOTS output
    STEP = 3


@dataclass(frozen=True, eq=False)
class Turn:
    group: str | None
    sequence: int
    action: Action
    item: Any = None
    nbytes: int = 0


register(Turn)


@dataclass(eq=False)
class Cursor:
    next: int = 0
    early: dict[int, int] = field(default_factory=dict)  # bytes waiting, by sequence number
    stored_parts: list[str] = field(default_factory=list)  # in the bag, whether still needed or not
    live_parts: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Stored(CacheAware):
    """A value in state. Beam's state cache would walk every stream's name in it just to weigh it."""

    name: str
    value: Any

    def get_referents_for_cache(self) -> list[Any]:
        return []


class OrderedFold(beam.PTransform):
    """Turns → `.results`, which holds (group, result), and `.snapshots`."""

    def __init__(self, make_model: Callable[[], Model], result_type: type) -> None:
        super().__init__()
        self._make_model, self._result_type = make_model, result_type

    def expand(self, turns: beam.PCollection) -> Any:
        outputs = (
            turns
            | "ByGroup" >> beam.Map(lambda turn: (repr(turn.group), turn)).with_output_types(tuple[str, Turn])
            | "Fold" >> beam.ParDo(_FoldFn(self._make_model)).with_outputs(SNAPSHOTS, main="results")
        )
        outputs.results.element_type = beam.typehints.Tuple[beam.typehints.Optional[str], self._result_type]
        outputs.snapshots.element_type = Turn
        return outputs


class _FoldFn(beam.DoFn):
    CURSOR = ReadModifyWriteStateSpec("cursor", ValueCoder())
    EARLY = BagStateSpec("early", ValueCoder())
    HEAD = ReadModifyWriteStateSpec("head", ValueCoder())
    PARTS = BagStateSpec("parts", ValueCoder())

    def __init__(self, make_model: Callable[[], Model]) -> None:
        super().__init__()
        self._make_model = make_model

    def setup(self) -> None:
        # Decoding a model for every item would cost more than the step. State stays the truth: a
        # cached model is used only if it stands at the sequence number that the cursor does.
        self._models: dict[str, tuple[int, Model]] = {}

    def process(
        self,
        element: tuple[str, Turn],
        cursor_state: Any = beam.DoFn.StateParam(CURSOR),
        early: Any = beam.DoFn.StateParam(EARLY),
        head: Any = beam.DoFn.StateParam(HEAD),
        parts: Any = beam.DoFn.StateParam(PARTS),
    ) -> Iterator[Any]:
        key, turn = element
        cursor: Cursor = cursor_state.read() or Cursor()
        if turn.sequence < cursor.next:
            return
        if turn.sequence > cursor.next and turn.action != Action.RESTORE:
            early.add(turn)
            cursor.early[turn.sequence] = cursor.early.get(turn.sequence, 0) + turn.nbytes
            cursor_state.write(cursor)
            return

        model = self._model(key, cursor, head, parts)
        yield from _act(model, turn, cursor)
        while cursor.next in cursor.early:
            for due in _due(cursor, early):
                if due.sequence == cursor.next:
                    yield from _act(model, due, cursor)
            if not cursor.early:
                early.clear()
        _store(model.snapshot(), cursor, head, parts)
        cursor_state.write(cursor)
        self._models[key] = cursor.next, model
        if len(self._models) > _CACHED_MODELS:
            del self._models[next(iter(self._models))]

    def _model(self, key: str, cursor: Cursor, head: Any, parts: Any) -> Model:
        sequence, model = self._models.pop(key, (None, None))
        if model is None or sequence != cursor.next:
            model = self._make_model()
            if cursor.next:
                live = set(cursor.live_parts)
                model.restore(
                    Snapshot(head.read().value, {p.name: p.value for p in parts.read() if p.name in live})
                )
        return model


def _act(model: Model, turn: Turn, cursor: Cursor) -> Iterator[Any]:
    match turn.action:
        case Action.RESTORE:
            model.restore(turn.item)
            cursor.next = turn.sequence
        case Action.PREVIEW:
            yield from ((turn.group, result) for result in model.preview(turn.item))
        case Action.SAVE:
            yield beam.TaggedOutput(
                SNAPSHOTS, Turn(turn.group, cursor.next, Action.RESTORE, model.snapshot())
            )
        case Action.STEP:
            yield from ((turn.group, result) for result in model.step(turn.item))
            cursor.next += 1


def _due(cursor: Cursor, early: Any) -> list[Turn]:
    """The waiting turns that follow on without a hole, as many as memory allows: a whole archive may wait."""
    stop, size = cursor.next, 0
    while stop in cursor.early and size < _DRAIN_BYTES:
        size += cursor.early[stop]
        stop += 1
    due = sorted(
        (t for t in early.read() if cursor.next <= t.sequence < stop), key=lambda t: (t.sequence, t.action)
    )
    steps = {turn.sequence for turn in due if turn.action == Action.STEP}
    for sequence in range(cursor.next, stop):
        del cursor.early[sequence]
        if sequence not in steps:  # the turns after this one must go on waiting
            break
    return due


def _store(snapshot: Snapshot, cursor: Cursor, head: Any, parts: Any) -> None:
    """Append the new parts. A bag cannot drop one entry, so it is written anew once half of it is stale."""
    head.write(Stored("head", snapshot.head))
    if len(cursor.stored_parts) >= 2 * len(snapshot.parts) > 0:
        parts.clear()
        cursor.stored_parts = []
    stored = set(cursor.stored_parts)
    for name in snapshot.parts:
        if name not in stored:
            parts.add(Stored(name, snapshot.parts[name]))
            cursor.stored_parts.append(name)
    cursor.live_parts = list(snapshot.parts)
