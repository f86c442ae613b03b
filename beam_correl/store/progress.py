"""How far a checkpoint has got: its recipes, a follower's place, and what becomes of that in other runs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from beam_correl.core import Batch, Clock, Group, Ints
from beam_correl.read.messages import Messages
from beam_correl.read.recipe import Recipe
from beam_correl.store.checkpoint import Checkpoint, CheckpointFolder
from beam_correl.ticks.front import NEVER
from beam_correl.ticks.order import in_order
from beam_correl.ticks.sequencer import SequencerState

LIVE = "live"  # its key in a checkpoint's progress
ARCHIVE = "archive"  # the source of every run that does not follow


@dataclass(eq=False)
class LiveProgress:
    positions: dict[str, Any] = field(default_factory=dict)  # by source
    unread: dict[str, list[Messages]] = field(default_factory=dict)  # likewise: they wait for the recipe
    sequencers: dict[Group, SequencerState] = field(default_factory=dict)
    known: dict[Group, int] = field(default_factory=dict)  # the last tick that came by another way
    rejected: int = 0


def live_progress(checkpoint: Checkpoint | None) -> LiveProgress:
    return (checkpoint and checkpoint.progress.get(LIVE)) or LiveProgress()


def stored_recipe(checkpoint: Checkpoint | None, source: str) -> Recipe | None:
    """How this source was read before or, if it is new, how another was."""
    recipes = checkpoint.progress.get("recipes", {}) if checkpoint else {}
    return recipes.get(source) or next(iter(recipes.values()), None)


def stored_clock(checkpoint: Checkpoint | None) -> Clock | None:
    groups = checkpoint.progress.get("groups", {}) if checkpoint else {}
    states = [one.segmenter for one in groups.values()]
    states += live_progress(checkpoint).sequencers.values()
    return next(filter(None, (state.clock for state in states)), None)


def recent_ticks(checkpoint: Checkpoint | None) -> dict[Group, Ints]:
    groups = checkpoint.progress.get("groups", {}) if checkpoint else {}
    return {group: one.history.times for group, one in groups.items() if len(one.history.times)}


def earlier_ticks(checkpoint: Checkpoint | CheckpointFolder | None) -> Ints | None:
    """The recent times of the group that has got furthest."""
    checkpoint = checkpoint.load(parts=False) if isinstance(checkpoint, CheckpointFolder) else checkpoint
    return max(recent_ticks(checkpoint).values(), key=lambda times: int(times[-1]), default=None)


def with_held(
    batches: Iterable[tuple[Group, Batch]], checkpoint: Checkpoint | None
) -> Iterator[tuple[Group, Batch]]:
    """An archive's batches, with the records that a follower was still holding merged in."""
    held, done = {}, {group: times[-1] for group, times in recent_ticks(checkpoint).items()}
    for group, state in live_progress(checkpoint).sequencers.items():
        if (rows := in_order([b.ticks(b.times > done.get(group, NEVER)) for b in state.held])) is not None:
            held[group] = rows, state.last_credible
    for group, batch in batches:
        if group in held and len(batch):
            rows, credible = held[group]
            is_due = rows.times <= batch.times[-1]
            held[group] = rows.ticks(~is_due), credible
            if is_due.any():
                batch = in_order([rows.ticks(is_due), batch]) or batch
        yield group, batch
        del batch  # so that it is gone before the one after the next is read
    for group, (rows, credible) in held.items():
        # A time that is still in doubt goes on waiting: if it is wrong, it would make all later data old.
        if len(rest := rows.ticks(rows.times <= credible)):
            yield group, rest
