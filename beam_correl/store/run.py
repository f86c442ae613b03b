"""A run's hold on its output folder: starting or resuming it, and recording results and checkpoints."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from beam_correl.core import Clock, InputError
from beam_correl.read.recipe import Recipe
from beam_correl.store.checkpoint import HEAD, Checkpoint
from beam_correl.store.guard import ENGINE_SETTINGS, guard
from beam_correl.store.output import OutputFolder
from beam_correl.store.progress import ARCHIVE, live_progress, stored_recipe
from beam_correl.store.tables import GroupResult

CHECKPOINT_SECONDS = 30.0


class Run:
    """Nothing in the folder changes before the first results are recorded, so bad input loses nothing.

    Results are written before the checkpoint that covers them. After a kill, whatever is newer than
    the checkpoint is removed and made again.
    """

    def __init__(self, output: OutputFolder, settings: dict[str, Any], checkpoint: Checkpoint | None) -> None:
        self.output, self._settings = output, settings
        self.checkpoint = checkpoint  # the one to go on from
        self.before_changes: Callable[[], None] = lambda: None
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="beam-correl-write")
        self._writing: Future[None] | None = None
        self._has_begun, self._saved_at = False, time.monotonic()

    def begin(self, clock: Clock, grouped: bool) -> None:
        if self._has_begun:
            return
        groups = self.checkpoint.progress.get("groups", ()) if self.checkpoint else ()
        if any((group is not None) != grouped for group in groups):
            raise InputError("`group_column` must be given in every run on this folder, or in none.")
        self.before_changes()
        if self.checkpoint is None:  # disowns any earlier results in one step
            self.output.checkpoints.save(Checkpoint(self._settings))
        sequences = self.checkpoint.sequences if self.checkpoint else {}
        self.output.discard_from(sequences, live_progress(self.checkpoint).rejected)
        self.output.prepare(clock, grouped)
        self._has_begun = True

    def record(self, results: Sequence[GroupResult], checkpoint: Callable[[], Checkpoint]) -> None:
        """Write in the background, with a checkpoint if one is due."""
        self.in_background(lambda: self.output.append(results))
        if time.monotonic() - self._saved_at >= CHECKPOINT_SECONDS:
            self.save(checkpoint())

    def save(self, checkpoint: Checkpoint) -> None:
        self.in_background(lambda: self.output.checkpoints.save(checkpoint))
        self._saved_at = time.monotonic()

    def in_background(self, write: Callable[[], None]) -> None:
        """Start a write once the one before it is done."""
        self.wait()
        self._writing = self._writer.submit(write)

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def close(self) -> None:
        with self._writer:
            self.wait()


@contextmanager
def open_run(output: OutputFolder, settings: dict[str, Any], resume: bool, overwrite: bool) -> Iterator[Run]:
    output.root.names()  # refuses a file in the folder's place
    with output.checkpoints.folder.locked():
        guard(output.root, output.product, resume=resume, overwrite=overwrite)
        checkpoint = output.checkpoints.load() if resume and output.checkpoints.exists() else None
        if checkpoint:
            _require_same_settings(checkpoint.settings, settings)
        run = Run(output, settings, checkpoint)
        try:
            yield run
        finally:
            run.close()


def earlier_recipe(output: OutputFolder, resume: bool) -> Recipe | None:
    """How the run that is to be resumed read its input."""
    is_resumed = resume and output.root.names() and output.checkpoints.exists()
    return stored_recipe(output.checkpoints.load(parts=False), ARCHIVE) if is_resumed else None


def check_for_engine(output: OutputFolder, settings: dict[str, Any], resume: bool, overwrite: bool) -> None:
    """An engine's checkpoints are its own. Its folder keeps only the options."""
    guard(output.root, output.product, resume=resume, overwrite=overwrite, on_engine=True)
    if resume:
        _require_same_settings(output.checkpoints.folder.load(ENGINE_SETTINGS), settings)


def clear_for_engine(output: OutputFolder, settings: dict[str, Any]) -> None:
    folder = output.checkpoints.folder
    with folder.locked():
        folder.delete(HEAD)
        output.discard_from({}, 0)
        folder.save(ENGINE_SETTINGS, settings)


def _require_same_settings(stored: dict[str, Any], given: dict[str, Any]) -> None:
    def shown(value: Any) -> str:
        return "not given" if value is None or value is False else "given" if value is True else str(value)

    changes = [
        f"`{name}` was {shown(stored[name])} and is now {shown(value)}"
        for name, value in given.items()
        if stored.get(name, value) != value
    ]
    if changes:
        raise InputError(
            f"Cannot resume with other options: {'; '.join(changes)}. Use `overwrite=True` to start again."
        )
