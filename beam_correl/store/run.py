"""A run's hold on its output folder: starting or resuming it, and recording results and checkpoints."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from beam_correl.core.errors import InputError
from beam_correl.core.options import flag
from beam_correl.core.time import Clock
from beam_correl.live.progress import LIVE, live_progress
from beam_correl.store.checkpoint import Checkpoint
from beam_correl.store.output import OutputFolder
from beam_correl.store.tables import GroupResult

CHECKPOINT_SECONDS = 30.0


class Run:
    """Nothing in the folder changes before the first results are recorded, so bad input loses nothing.

    Results are written before the checkpoint that covers them. After a kill, whatever is newer than
    the checkpoint is removed and made again.
    """

    def __init__(self, output: OutputFolder, settings: dict[str, Any], resume: bool, overwrite: bool) -> None:
        self.output, self._settings = output, settings
        self.checkpoint: Checkpoint | None = None  # the one to go on from
        if resume and overwrite:
            raise InputError("Give --resume or --overwrite, not both.")
        output.refuse_foreign_files()
        if resume and output.checkpoints.exists():
            self.checkpoint = output.checkpoints.load()
            require_same_settings(self.checkpoint.settings, settings)
        elif output.holds_results() and not overwrite:
            advice = "has no checkpoint to resume" if resume else "can be continued with --resume"
            raise InputError(
                f"{output.root.location} already holds results. It {advice}; --overwrite starts again."
            )
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="beam-correl-write")
        self._writing: Future[None] | None = None
        self._has_begun, self._saved_at = False, time.monotonic()

    def begin(self, clock: Clock, grouped: bool) -> None:
        if self._has_begun:
            return
        if self.checkpoint is None:
            self.output.checkpoints.save(
                Checkpoint(self._settings)
            )  # disowns any earlier results in one step
        elif any((group is not None) != grouped for group in self.checkpoint.progress.get("groups", ())):
            raise InputError("--group-column must be given in every run on this folder, or in none.")
        sequences = self.checkpoint.sequences if self.checkpoint else {}
        self.output.discard_from(sequences, live_progress(self.checkpoint).rejected)
        self.output.prepare(clock, grouped)
        self._has_begun = True

    def record(
        self, results: Sequence[GroupResult], checkpoint: Callable[[], Checkpoint], force: bool = False
    ) -> None:
        """Write in the background, with a checkpoint if one is due."""
        self.wait()
        state = None
        if force or time.monotonic() - self._saved_at >= CHECKPOINT_SECONDS:
            state, self._saved_at = checkpoint(), time.monotonic()
            if self.checkpoint and LIVE in self.checkpoint.progress:  # a follower may come back to it
                state = replace(state, progress={LIVE: self.checkpoint.progress[LIVE]} | state.progress)
        self.in_background(lambda: self._write(results, state))

    def in_background(self, write: Callable[[], None]) -> None:
        """Start a write once the one before it is done."""
        self.wait()
        self._writing = self._writer.submit(write)

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def _write(self, results: Sequence[GroupResult], checkpoint: Checkpoint | None) -> None:
        self.output.append(results)
        if checkpoint:
            self.output.checkpoints.save(checkpoint)


@contextmanager
def open_run(output: OutputFolder, settings: dict[str, Any], resume: bool, overwrite: bool) -> Iterator[Run]:
    output.root.names()  # refuses a file in the folder's place
    with output.checkpoints.folder.locked():
        run = Run(output, settings, resume, overwrite)
        try:
            yield run
        finally:
            run.wait()


def require_same_settings(stored: dict[str, Any], given: dict[str, Any]) -> None:
    def shown(value: Any) -> str:
        return "not given" if value is None or value is False else "given" if value is True else str(value)

    changes = [
        f"{flag(name)} was {shown(stored[name])} and is now {shown(value)}"
        for name, value in given.items()
        if stored.get(name, value) != value
    ]
    if changes:
        raise InputError(
            f"Cannot resume with other options: {'; '.join(changes)}. Use --overwrite to start again."
        )
