"""Let each stretch be cut into segments by itself, just as it would be after all those before it.

A segmenter's state depends on the ticks' times, on the first values of each stream, and on the last few ticks. So
one segmenter goes through a group's ticks with only the streams that still lack a transform, which is soon none.
At each stretch it hands out its state, and the worker that takes that fills in the last few ticks.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, TypedDict

import numpy as np

from beam_correl.core import Batch, Block, Group, Ints, concatenate, select
from beam_correl.dataflow.batch.pieces import Piece, keep_piece
from beam_correl.dataflow.batch.scratch import Kept
from beam_correl.dataflow.batch.stretches import (
    LastStretches,
    Setting,
    Stretch,
    Tally,
    Ticks,
    ordered,
    require_plausible,
)
from beam_correl.read.layout import MAX_STREAMS, too_many_streams
from beam_correl.ticks.feed import Feed, GroupProgress
from beam_correl.ticks.history import History
from beam_correl.ticks.segmenter import Segment, Segmenter, SegmenterState


@dataclass(frozen=True, eq=False)
class Task:
    progress: Kept  # as it is before the task, but with few of the streams in its ticks
    recent: list[Piece]  # which have those ticks whole
    ticks: list[Piece] = field(default_factory=list)
    tail: list[Stretch] = field(default_factory=list)
    tally: Tally | None = None  # of all the stretches before; only a group's last task has it


class GroupEnd(TypedDict):
    """Plain values, so that a scratch file can hold them."""

    progress: GroupProgress
    repeats: dict[str, Any]  # the fields of Repeats
    known_ticks: int
    notes: list[str]


def tasks(_: Group, found: list[Ticks | LastStretches], setting: Setting) -> Iterator[Task]:
    options, scratch = setting.options, setting.scratch
    (tail,) = (one for one in found if isinstance(one, LastStretches))
    progress: GroupProgress = scratch.load(tail.earlier) if tail.earlier else GroupProgress()
    segmenter, history, backlog = Segmenter(options, progress.segmenter), progress.history, progress.backlog
    resampler, tally = segmenter.snapshot().resampler, Tally(setting.repeats())
    with scratch.file() as write:
        recent = [keep_piece(write, block) for block in _remembered(segmenter.snapshot())]

    for ticks in sorted((one for one in found if isinstance(one, Ticks)), key=lambda one: one.first):
        tally.add(ticks.tally)
        require_plausible(tally, setting)
        outlines, raw, resampler = scratch.load(ticks.outline)
        before, closed = segmenter.snapshot(), list[Segment]()
        for piece, (times, has_value) in zip(ticks.pieces, outlines, strict=True):
            segmenter.check_clock(piece.clock)
            segmenter.require_ticks_in_segments(times)
            thin = _still_judged(piece, times, has_value, segmenter, setting)
            closed += segmenter.push_ticks(thin)
            segmenter.require_room(int(has_value.sum()) * sum(map(len, segmenter.snapshot().open_blocks)))
        if len(segmenter.choices().streams) > MAX_STREAMS:
            raise too_many_streams("The input")
        if closed:
            yield Task(scratch.keep(GroupProgress(before)), recent, ticks.pieces)
        needed = min((int(block.times[0]) for block in _remembered(segmenter.snapshot())), default=None)
        recent = [piece for piece in recent + ticks.pieces if needed is not None and piece.last >= needed]
        if len(raw.times):
            backlog.raw = None  # to revise these ticks, a later run must be given them again
            backlog.first = backlog.first if len(history.times) else int(raw.times[0])
        history = _joined(history, raw)
        backlog.close(closed, options)
        if segmenter.horizon_start is not None:
            history.forget_before(min(segmenter.horizon_start, backlog.start))

    progress = GroupProgress(replace(segmenter.snapshot(), resampler=resampler), history, backlog)
    yield Task(scratch.keep(progress), recent, tail=tail.stretches, tally=tally)


def _still_judged(
    piece: Piece, times: Ints, has_value: np.ndarray, segmenter: Segmenter, setting: Setting
) -> Block:
    """The piece, with only the streams whose values the segmenter has yet to learn from."""
    streams = piece.streams(setting.scratch)
    if not setting.options.season:  # whose profile learns from every value
        presence = Block(times[:1], streams, np.where(has_value, 0.0, np.nan)[:, None])
        has_value = segmenter.choices().unsettled(presence)
    if not has_value.any():
        return Block(times, (), np.empty((0, len(times))), piece.clock)
    return Block(times, select(streams, has_value), _whole(piece, setting).values[has_value], piece.clock)


def _joined(history: History, later: History) -> History:
    if not len(history.times):
        return later
    times, digests = np.append(history.times, later.times), np.append(history.digests, later.digests)
    return replace(history, times=times, digests=digests)


def _remembered(state: SegmenterState) -> list[Block]:
    return [block for block in (state.preparer.previous, *state.waiting) if block]


def _whole(piece: Piece, setting: Setting, times: Ints | None = None) -> Block:
    first, last = (piece.first, piece.last) if times is None else times[[0, -1]].tolist()
    block, _ = piece.read(setting.scratch, first, last)
    assert isinstance(block, Block)
    return block


def segments(group: Group, task: Task, setting: Setting) -> Iterator[Segment | GroupEnd]:
    def filled(thin: Block) -> Block:
        if not len(thin):
            return thin
        pieces = (one for one in task.recent if one.first <= thin.times[-1] and one.last >= thin.times[0])
        return concatenate([_whole(piece, setting, thin.times) for piece in pieces])

    progress: GroupProgress = setting.scratch.load(task.progress)
    state: SegmenterState = progress.segmenter
    state.waiting = list(map(filled, state.waiting))
    state.preparer.previous = state.preparer.previous and filled(state.preparer.previous)
    if task.tally is None:
        segmenter = Segmenter(setting.options, state)
        for piece in task.ticks:
            segmenter.check_clock(piece.clock)
            yield from segmenter.push_ticks(_whole(piece, setting))
        return

    tally = Tally(setting.repeats())
    tally.add(task.tally)

    def batches() -> Iterator[tuple[Group, Batch]]:
        for stretch in task.tail:
            for batch, _ in ordered(stretch, setting, tally):
                require_plausible(tally, setting)
                yield group, batch

    feed = Feed(setting.options, Segmenter, {group: progress})
    yield from (segment for _, segment in chain.from_iterable(feed.take(batches())))
    notes = [note for note in feed.notes() if note.startswith("Left out")]  # its others are of the tail alone
    yield GroupEnd(
        progress=feed.progress()[group],
        repeats=vars(tally.repeats),
        known_ticks=tally.known_ticks + feed.known_ticks,
        notes=[*filter(None, [tally.suspicion]), *notes],
    )
