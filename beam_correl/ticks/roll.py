"""The roll of a group's live streams: how far each has got, and which of them are still waited for."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from beam_correl.core import Batch, Block, Flags, Floats, Ints, Names, Rows, select, tick_starts
from beam_correl.ticks.front import FOR_EVER, NEVER
from beam_correl.ticks.order import stable_order

_UNKNOWN = FOR_EVER  # the step of a stream that has given one value


def _no_times() -> Ints:
    return np.empty(0, np.int64)


@dataclass(frozen=True)
class Patience:
    """A stream is overdue once it is silent or behind by these, in the records' own time."""

    silence: int
    skew: int
    seconds: float  # of the wall clock, that it is then still given: a burst can hold hours of records


@dataclass(eq=False)
class Roll:
    names: Names = ()
    newest: Ints = field(default_factory=_no_times)
    step: Ints = field(default_factory=_no_times)  # the shortest between two of its values
    heard: Ints = field(default_factory=_no_times)  # the group's newest time when it last gave a value
    missed: Floats = field(default_factory=lambda: np.empty(0))  # wall clock: since when it is overdue

    def copy(self) -> "Roll":
        return Roll(self.names, self.newest.copy(), self.step.copy(), self.heard.copy(), self.missed.copy())

    def hear(self, batch: Batch, front: int, repeats_count: bool) -> None:
        """With `repeats_count`, a stream that has given two values for one time is expected to do so again."""
        if not len(batch):
            return
        is_used, first, last, step = _spans(batch, 0 if repeats_count else 1)
        rows = self._rows(select(batch.streams, is_used))
        is_known = self.newest[rows] != NEVER
        gap = np.where(is_known, np.abs(first - self.newest[rows] * is_known), _UNKNOWN)
        step = np.minimum(step, gap if repeats_count else np.where(gap > 0, gap, _UNKNOWN))
        self.step[rows] = np.minimum(self.step[rows], step)
        self.newest[rows], self.heard[rows] = np.maximum(self.newest[rows], last), front

    def now(self, front: int, skew: int) -> int:
        """What time it is, by most of the streams that have spoken lately."""
        votes = self._marks()[self._silences(front) <= skew]
        return int(np.partition(votes, middle := (len(votes) - 1) // 2)[middle]) if len(votes) else front

    def passed(self, front: int, patience: Patience, wall: float) -> int:
        """The time before which no stream is expected to bring anything. `front` is how far the input is read."""
        marks, now = self._marks(), min(self.now(front, patience.skew), front + 1)
        is_behind = marks < now - patience.skew
        is_overdue = is_behind | (self._silences(front) > patience.silence)
        self.missed = np.where(is_overdue, np.minimum(self.missed, wall), np.inf)
        is_given_up = self.missed + patience.seconds <= wall
        marks = np.where(is_given_up, np.maximum(marks, max(NEVER, now - patience.silence)), marks)
        return int(marks[~(is_given_up & is_behind)].min(initial=FOR_EVER))

    def without_gone(self, released: int, front: int, patience: Patience) -> "Roll":
        """A silent stream holds up one result, and is then forgotten until it speaks again."""
        is_kept = (self._marks() >= released) | (self._silences(front) <= patience.silence)
        if is_kept.all():
            return self
        newest, step, heard = (array[is_kept] for array in (self.newest, self.step, self.heard))
        return Roll(select(self.names, is_kept), newest, step, heard, self.missed[is_kept])

    def _steps(self) -> Ints:
        return np.where(self.step == _UNKNOWN, 0, self.step)

    def _silences(self, front: int) -> Ints:
        return front - self.heard - self._steps()

    def _marks(self) -> Ints:
        """The earliest that each stream's next value can be. One that is not on a grid may come a little early."""
        steps = self._steps()
        is_on_grid = self.newest % np.maximum(steps, 1) == 0
        return self.newest + np.where(is_on_grid, steps, steps - steps // 10)

    @cached_property
    def _index(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names)}

    def _rows(self, names: Names) -> Ints | slice:
        if names == self.names:
            return slice(None)
        if new := [name for name in names if name not in self._index]:
            self._index.update({name: row for row, name in enumerate(new, len(self.names))})
            self.names += tuple(new)
            self.newest, self.step, self.heard, self.missed = (
                np.append(array, np.full(len(new), fill))
                for array, fill in zip(
                    (self.newest, self.step, self.heard, self.missed),
                    (NEVER, _UNKNOWN, NEVER, np.inf),
                    strict=True,
                )
            )
        return np.fromiter(map(self._index.__getitem__, names), np.intp, len(names))


def _spans(batch: Batch, least_step: int) -> tuple[Flags, Ints, Ints, Ints]:
    """Which streams have a value; and for those, the first time, the last, and no more than the shortest step."""
    batch = batch.ticks(stable_order(batch.times))
    if isinstance(batch, Block):
        has_value, steps = ~np.isnan(batch.values), np.diff(batch.times)
        is_used = np.asarray(has_value.any(axis=1))
        first, last = (
            batch.times[has_value.argmax(axis=1)],
            batch.times[::-1][has_value[:, ::-1].argmax(axis=1)],
        )
        step = np.where(first < last, steps[steps >= least_step].min(initial=_UNKNOWN), _UNKNOWN)
        return is_used, first[is_used], last[is_used], step[is_used]
    rows: Rows = replace(batch, codes=batch.codes.astype(np.int64, copy=False))
    rows = rows.ticks(stable_order(rows.codes))
    starts, steps = tick_starts(rows.codes), np.diff(rows.times, prepend=rows.times[0])
    steps[starts] = _UNKNOWN
    steps[steps < least_step] = _UNKNOWN
    last = rows.times[np.append(starts[1:], len(rows)) - 1]
    is_used = np.bincount(rows.codes[starts], minlength=len(rows.streams)) > 0
    return is_used, rows.times[starts], last, np.minimum.reduceat(steps, starts)
