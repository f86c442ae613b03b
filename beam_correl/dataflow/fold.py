"""The one stateful DoFn: it runs a model per group over items in order, however they arrive.

Items are numbered without holes, so the fold knows when the next one is there and needs no timers.
Early items wait in state, and repeats are dropped.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import groupby
from typing import Any

import apache_beam as beam
from apache_beam.transforms.userstate import BagStateSpec, ReadModifyWriteStateSpec

from beam_correl.core import Model
from beam_correl.dataflow.state import Shelves, SnapshotState, ValueCoder, register

SNAPSHOTS = "snapshots"
_DRAIN_BYTES = 256 * 2**20
_CACHED_MODELS = 1024

Join = Callable[[list[Any]], Any]


class Action(IntEnum):
    """In the order in which they act, when they have the same sequence number."""

    RESTORE = 0  # the item is a snapshot, taken when this sequence number was next
    PREVIEW = 1
    SAVE = 2  # put a RESTORE turn on the SNAPSHOTS output
    STEP = 3
    SEVERAL = 4  # the item is a list of turns, which travel together so that state is written once for all


@dataclass(frozen=True, eq=False)
class Turn:
    group: str | None
    sequence: int
    action: Action
    item: Any = None
    nbytes: int = 0
    piece: int = 0  # an item that is too large for one element comes as several turns
    pieces: int = 1


register(Turn)


@dataclass(eq=False)
class Cursor:
    next: int = 0
    early: dict[int, int] = field(default_factory=dict)  # bytes waiting, by sequence number
    pieces: dict[tuple[int, ...], dict[int, int]] = field(default_factory=dict)  # of incomplete turns
    shelves: Shelves = field(default_factory=Shelves)

    def note(self, turn: Turn) -> None:
        """Record a turn that has gone to wait. It counts once all of its pieces have."""
        sizes = self.pieces.setdefault(_identity(turn), {})
        sizes[turn.piece] = turn.nbytes
        if len(sizes) == turn.pieces:
            del self.pieces[_identity(turn)]
            self.early[turn.sequence] = self.early.get(turn.sequence, 0) + sum(sizes.values())


class OrderedFold(beam.PTransform):
    """Turns → `.results`, which holds (group, result), and `.snapshots`. `join` makes an item of its pieces."""

    def __init__(self, make_model: Callable[[], Model], result_type: type, join: Join = list) -> None:
        super().__init__()
        self._make_model, self._result_type, self._join = make_model, result_type, join

    def expand(self, turns: beam.PCollection) -> Any:
        outputs = (
            turns
            | "ByGroup" >> beam.Map(lambda turn: (repr(turn.group), turn)).with_output_types(tuple[str, Turn])
            | "Fold"
            >> beam.ParDo(_FoldFn(self._make_model, self._join)).with_outputs(SNAPSHOTS, main="results")
        )
        outputs.results.element_type = beam.typehints.Tuple[beam.typehints.Optional[str], self._result_type]
        outputs.snapshots.element_type = Turn
        return outputs


class _FoldFn(beam.DoFn):
    CURSOR = ReadModifyWriteStateSpec("cursor", ValueCoder())
    EARLY = BagStateSpec("early", ValueCoder())
    HEAD = BagStateSpec("head", ValueCoder())
    PARTS = BagStateSpec("parts", ValueCoder())
    MORE_PARTS = BagStateSpec("more_parts", ValueCoder())

    def __init__(self, make_model: Callable[[], Model], join: Join) -> None:
        super().__init__()
        self._make_model, self._join = make_model, join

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
        more_parts: Any = beam.DoFn.StateParam(MORE_PARTS),
    ) -> Iterator[Any]:
        key, arrival = element
        cursor: Cursor = cursor_state.read() or Cursor()
        state, model = SnapshotState(cursor.shelves, head, (parts, more_parts)), None
        for turn in arrival.item if arrival.action == Action.SEVERAL else [arrival]:
            for due in self._in_order(turn, cursor, early):
                model = model or self._model(key, cursor, state)
                yield from act(model, due, cursor)
        if model:
            state.save(model.snapshot())
            self._models[key] = cursor.next, model
            if len(self._models) > _CACHED_MODELS:
                del self._models[next(iter(self._models))]
        cursor_state.write(cursor)

    def _in_order(self, turn: Turn, cursor: Cursor, early: Any) -> Iterator[Turn]:
        """The turns that can act now that this one has come. Each must act before the next is taken."""
        if turn.sequence < cursor.next:
            return
        if turn.pieces > 1 or (turn.sequence > cursor.next and turn.action != Action.RESTORE):
            early.add(turn)
            cursor.note(turn)
        else:
            yield turn
        while cursor.next in cursor.early:
            yield from (due for due in _due(cursor, early, self._join) if due.sequence == cursor.next)
            cursor.pieces = {at: sizes for at, sizes in cursor.pieces.items() if at[0] >= cursor.next}
            if not cursor.early and not cursor.pieces:
                early.clear()

    def _model(self, key: str, cursor: Cursor, state: SnapshotState) -> Model:
        sequence, model = self._models.pop(key, (None, None))
        if model is None or sequence != cursor.next:
            model = self._make_model()
            if cursor.next:
                model.restore(state.load())
        return model


def act(model: Model, turn: Turn, cursor: Cursor) -> Iterator[Any]:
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


def _due(cursor: Cursor, early: Any, join: Join) -> list[Turn]:
    """The waiting turns that follow on without a hole, as many as memory allows: a whole archive may wait."""
    stop, size = cursor.next, 0
    while stop in cursor.early and size < _DRAIN_BYTES:
        size += cursor.early[stop]
        stop += 1
    due = list(_whole([turn for turn in early.read() if cursor.next <= turn.sequence < stop], join))
    steps = {turn.sequence for turn in due if turn.action == Action.STEP}
    for sequence in range(cursor.next, stop):
        del cursor.early[sequence]
        if sequence not in steps:  # the turns after this one must go on waiting
            break
    return due


def _identity(turn: Turn) -> tuple[int, int, int]:
    return turn.sequence, int(turn.action), turn.pieces


def _whole(turns: list[Turn], join: Join) -> Iterator[Turn]:
    """In order and once each, the turns that have all of their pieces."""
    for _, alike in groupby(sorted(turns, key=lambda turn: (_identity(turn), turn.nbytes)), _identity):
        pieces = {turn.piece: turn for turn in alike}  # of two previews, the fuller one stays
        first = next(iter(pieces.values()))
        if first.pieces == 1:
            yield first
        elif len(pieces) == first.pieces:
            yield replace(first, item=join([pieces[index].item for index in range(first.pieces)]))
