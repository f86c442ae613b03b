"""Follow a live source: feed a job, run a leg whenever there is something to do, and record it."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from beam_correl.core import Clock, Group, counted
from beam_correl.live.absences import ABSENCES, Absences
from beam_correl.live.intake import Intake
from beam_correl.store.checkpoint import Checkpoint
from beam_correl.store.progress import LIVE, live_progress
from beam_correl.store.run import Run
from beam_correl.store.tables import GroupResult
from beam_correl.ticks.feed import Feed, GroupSegment
from beam_correl.ticks.sequencer import Rejected

LEG_SECONDS = 0.25  # how long finished segments wait for others to share their leg, while data keeps coming
CHECKPOINT_SECONDS = 1.0
PREVIEW_SECONDS = 1.0
_LEG_SEGMENTS = 256
_MOST_UNWRITTEN = 50_000  # rejected records


class FedJob(Protocol):
    feed: Feed
    recipes: dict[str, Any]

    def run(self, stretches: Iterable[Sequence[GroupSegment]]) -> Iterator[list[GroupResult]]: ...

    def checkpoint(self) -> Checkpoint: ...


class Recorder(Protocol):
    """It is called on the writer's thread."""

    def record(self, results: Sequence[GroupResult]) -> None:
        """A leg's results, which must have been stored when this returns."""

    def forget(self, group: Group, streams: set[str]) -> None: ...

    def progress(self) -> dict[str, Any]:
        """What it wants the checkpoint to keep."""


class Follower:
    """First the recorder has each leg's results.

    Then come the checkpoint, which holds the source's position, and last the commit to the source. So
    whatever a kill interrupts is done again.
    """

    def __init__(
        self,
        job: FedJob,
        intake: Intake,
        run: Run,
        recorder: Recorder,
        grouped: bool,
        warn: Callable[[str], None],
    ) -> None:
        self._job, self.intake, self._run, self._recorder = job, intake, run, recorder
        self._grouped, self._warn = grouped, warn
        self._absences = Absences(intake.options, run.checkpoint)
        self._gone: dict[Group, set[str]] = {}  # the recorder has yet to forget these
        self._items: list[GroupSegment] = []
        self._rejected: list[Rejected] = []
        self._rejected_before = live_progress(run.checkpoint).rejected
        self._stale = dict.fromkeys(run.checkpoint.progress.get("groups", ()) if run.checkpoint else ())
        self._is_saved, self._has_begun = True, False
        self._has_doubted, self.losses = False, 0
        self._clock: Clock | None = None
        self._next_leg = self._next_preview = self._next_checkpoint = 0.0
        self.rejected: Counter[str] = Counter()  # by kind, in this run

    def follow(self, stop: threading.Event) -> None:
        """Until the source ends, or `stop` is set. Records that are still held then go into the checkpoint."""
        while not (stop.is_set() or self.intake.source.has_ended):
            is_flowing = self._take()
            is_full = len(self._items) >= _LEG_SEGMENTS or len(self._rejected) >= _MOST_UNWRITTEN
            if is_full or not is_flowing or time.monotonic() >= self._next_leg:
                self._advance()
            if not is_flowing:
                self._run.wait()  # so that a failed write is known at once
        self._advance(is_last=True)
        self._run.wait()

    def notes(self) -> list[str]:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in sorted(self.rejected.items()))
        where = f" ({kinds}). The table 'rejected' has each, with the reason" if kinds else ""
        notes = [f"Rejected {counted(self.rejected.total(), 'record')}{where}."]
        if self.losses:
            notes.append(
                f"Input was lost before it could be read, in {counted(self.losses, 'place')}. "
                "The table 'rejected' says where."
            )
        if self.intake.known_ticks:
            notes.append(
                f"Skipped {counted(self.intake.known_ticks, 'tick')} that an earlier run has processed."
            )
        if held := self.intake.held_values:
            notes.append(f"The checkpoint holds {counted(held, 'value')} whose segments are still open.")
        if unread := sum(len(some.texts) for some in self.intake.reader.unread):
            notes.append(
                f"The checkpoint holds {counted(unread, 'record')} that later ones will help to read."
            )
        return notes + self.intake.source.notes()

    def _take(self) -> bool:
        """Poll once. Returns whether anything came."""
        feed, polls = self._job.feed, self.intake.polls_with_data
        for group, batch, next_tick in self.intake.poll(feed.state_of):
            items = [] if batch is None else feed.push(group, batch)
            if next_tick is not None:
                items += feed.expect(group, next_tick)
            if batch is not None and len(batch) and (heard := self._absences.hear(group, batch)):
                self._forget_all_but(group, heard)
            self._items += items
            self._stale[group], self._is_saved = None, False
        for record in self.intake.take_rejected():
            kind = record.reason.partition(":")[0]
            self._rejected.append(record)
            if kind == "lost":
                self.losses += 1
                self._warn(f"Input from {record.record} was {record.reason}.")
                continue
            if not self.rejected[kind]:
                self._warn(
                    f"Rejected {record.record[:100]!r} as {record.reason}. More like it are only counted."
                )
            self.rejected[kind] += 1
        if (doubt := self.intake.reader.doubt) and not self._has_doubted:
            self._has_doubted = True
            self._warn(f"Records are waiting for later ones to show how they are written. {doubt}")
        is_flowing = self.intake.polls_with_data > polls
        self._is_saved &= not is_flowing
        return is_flowing

    def _forget_all_but(self, group: Group, heard: set[str]) -> None:
        feed = self._job.feed
        if gone := set(feed.state_of(group).preparer.choices.streams) - heard:
            feed.forget(group, gone)
            self.intake.reader.forget(gone)
            self._gone.setdefault(group, set()).update(gone)

    def _advance(self, is_last: bool = False) -> None:
        now, items, self._items = time.monotonic(), self._items, []
        # What cannot be read again is saved with every result.
        is_urgent = is_last or (bool(items) and not self.intake.source.can_replay)
        must_save = not self._is_saved and (is_urgent or now >= self._next_checkpoint)
        if is_last:
            items += self._previews(self.intake.groups)
        elif self._stale and now >= self._next_preview:
            items += self._previews(self._stale)
            self._stale, self._next_preview = {}, now + PREVIEW_SECONDS
        if not (items or self._rejected or must_save) or not self._begin():
            return
        for results in filter(None, self._job.run([item] for item in items)):
            self._run.in_background(partial(self._recorder.record, results))
        while self._gone:
            self._run.in_background(partial(self._recorder.forget, *self._gone.popitem()))
        if rejected := self._rejected:
            first, self._rejected = self._rejected_before, []
            self._rejected_before += len(rejected)
            self._run.in_background(lambda: self._run.output.append_rejected(rejected, first, self._grouped))
        if must_save:
            if recipe := self.intake.source.recipe or self.intake.reader.recipe:
                self._job.recipes[self.intake.source.identity] = recipe
            state, live = self._job.checkpoint(), self.intake.progress(self._rejected_before)
            own = {LIVE: live, ABSENCES: self._absences.progress()}
            self._run.in_background(partial(self._save, replace(state, progress=state.progress | own)))
            self._is_saved, self._next_checkpoint = True, max(self._next_checkpoint, now + CHECKPOINT_SECONDS)
        self._next_leg = time.monotonic() + LEG_SECONDS

    def _previews(self, groups: Iterable[Group]) -> list[GroupSegment]:
        feed, intake = self._job.feed, self.intake
        return [one for group in groups for one in feed.preview(group, intake.open_ticks(group))]

    def _begin(self) -> bool:
        """Take over the folder. Until a good record has come, results that --overwrite would remove are kept."""
        run, clock = self._run, self.intake.clock
        if clock and run.output.retention:
            run.output.retention.check_clock(clock)
        if not self._has_begun:
            if clock is None and run.checkpoint is None and run.output.product.is_in(run.output.root):
                del self._rejected[_MOST_UNWRITTEN - 1 :]
                return False
            self._clock = clock
            run.begin(self._clock or Clock.TICKS, self._grouped)
            self._has_begun = True
        elif self._clock is None and clock:
            self._clock = clock
            run.in_background(lambda: run.output.prepare(clock, self._grouped))
        return True

    def _save(self, checkpoint: Checkpoint) -> None:
        began, source = time.monotonic(), self.intake.source
        with self._run.output.expiring():
            self._run.save(replace(checkpoint, progress=checkpoint.progress | self._recorder.progress()))
        source.commit(checkpoint.progress[LIVE].positions[source.identity])
        # A large checkpoint is saved less often, so that saving takes a tenth of the time at most.
        self._next_checkpoint = began + max(CHECKPOINT_SECONDS, 10 * (time.monotonic() - began))
