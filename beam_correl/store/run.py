"""A run's hold on its output folder: starting or resuming it, and recording results and checkpoints."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import MISSING, fields, replace
from functools import partial
from typing import Any, TypeVar, cast

from beam_correl.core import Clock, Group, InputError, Length
from beam_correl.core.options import SearchOptions, given_fields
from beam_correl.read.recipe import Recipe
from beam_correl.store.checkpoint import Checkpoint
from beam_correl.store.guard import ENGINE_SETTINGS, RESULTS, guard
from beam_correl.store.lock import locked
from beam_correl.store.output import OutputFolder
from beam_correl.store.progress import ARCHIVE, live_progress, stored_recipe
from beam_correl.store.replacing import (
    NEW,
    abandon_replacing,
    finish_replacing,
    nothing_to_replace_with,
    replace_results,
    set_aside,
)
from beam_correl.store.tables import GroupResult

CHECKPOINT_SECONDS = 30.0

# As they are in a job that is older than they are.
_ADDED_OPTIONS = {"transform_for": (), "season": None, "max_lag": None}
_SEARCH_OPTIONS = [one.name for one in fields(SearchOptions)]  # no CCR depends on these

T = TypeVar("T")


class Run:
    """Nothing in the folder changes before the first results are recorded, so bad input loses nothing.

    Results are written before the checkpoint that covers them. After a kill, whatever is newer than
    the checkpoint is removed and made again. Results that replace others are made aside until `publish`.
    """

    def __init__(
        self, output: OutputFolder, settings: dict[str, Any], resume: bool, require_held: Callable[[], None]
    ) -> None:
        self._final, self._settings, self._require_held = output, settings, require_held
        self.checkpoint = output.checkpoints.load() if resume and output.checkpoints.exists() else None
        self.notes = output.missing_files(self.checkpoint) if self.checkpoint else []
        if self.checkpoint:
            _require_same_settings(self.checkpoint.settings, settings, may_change=_SEARCH_OPTIONS)
            output.file_counts.update(self.checkpoint.progress.get("files", {}))
        self._is_replacing = not self.checkpoint and output.product.is_in(output.root)
        # A store holds no windows: saving its head replaces it.
        is_aside = self._is_replacing and output.holds_windows()
        self.output = OutputFolder(output.root / NEW) if is_aside else output
        self.before_changes: Callable[[], None] = lambda: None
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="beam-correl-write")
        self._revised: dict[Group, tuple[int, int]] = {}
        self._writing: Future[None] | None = None
        self._has_begun, self._has_results, self._saved_at = False, False, time.monotonic()

    def begin(self, clock: Clock, grouped: bool) -> None:
        if self._has_begun:
            return
        groups = self.checkpoint.progress.get("groups", ()) if self.checkpoint else ()
        if any((group is not None) != grouped for group in groups):
            raise InputError("`group_column` must be given in every run on this folder, or in none.")
        self._require_held()
        if self.output is self._final:
            self.before_changes()
        if self.checkpoint is None:
            self.output.checkpoints.save(Checkpoint(self._settings))
        sequences = self.checkpoint.sequences if self.checkpoint else {}
        self.output.discard_from(sequences, live_progress(self.checkpoint).rejected)
        self.output.prepare(clock, grouped)
        self._has_begun = True

    def revise(self, group: Group, tick: int, sequence: int) -> None:
        """The next results replace the group's windows from this sequence number on."""
        self._revised[group] = tick, sequence

    def _discard_revised(self, revised: dict[Group, tuple[int, int]], newer: Checkpoint) -> None:
        """The saved checkpoint is marked first, so that after a kill the next run does the revision again."""
        saved = self.output.checkpoints.load()
        for group, (tick, _) in revised.items():
            saved.progress["groups"][group].backlog.unfinished = tick
        self.output.checkpoints.save(saved)
        sequences = newer.sequences | {group: sequence for group, (_, sequence) in revised.items()}
        files = {table: len((self.output.root / table).names()) for table in self.output.file_counts}
        self.output.discard_from(sequences, live_progress(saved).rejected, is_revision=True)
        for table, count in files.items():
            self.output.file_counts[table] -= count - len((self.output.root / table).names())

    def record(self, results: Sequence[GroupResult], checkpoint: Callable[[], Checkpoint]) -> None:
        """Write in the background, with a checkpoint if one is due. A run that replaces another has none midway."""
        revised, self._revised = self._revised, {}
        if revised:
            self.in_background(partial(self._discard_revised, revised, checkpoint()))
        self.in_background(lambda: self.append(results))
        if revised or (time.monotonic() - self._saved_at >= CHECKPOINT_SECONDS and not self._is_replacing):
            self.in_background(partial(self.save, checkpoint()))
            self._saved_at = time.monotonic()

    def finish(self, checkpoint: Checkpoint) -> None:
        self.in_background(partial(self.save, checkpoint))
        self.in_background(self.publish)
        self.wait()

    def in_background(self, write: Callable[[], None]) -> None:
        """Start a write once the one before it is done. The three methods below are such writes."""
        self.wait()
        self._require_held()
        self._writing = self._writer.submit(write)

    def append(self, results: Sequence[GroupResult], grow: bool = False) -> None:
        self.output.append(results, grow)
        self._has_results |= bool(results)

    def save(self, checkpoint: Checkpoint) -> None:
        files = {"files": dict(self.output.file_counts)}  # so that a later run can tell if any have gone
        self.output.checkpoints.save(replace(checkpoint, progress=checkpoint.progress | files))

    def publish(self) -> None:
        """Let results that were made aside replace the old ones, if there are any."""
        if self.output is not self._final and self._has_results:
            self.before_changes()
            replace_results(self._final.root)
            self._final.file_counts, self.output = self.output.file_counts, self._final

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def close(self) -> None:
        with self._writer:
            self.wait()

    def require_published(self) -> None:
        self._require_held()
        if self.output is not self._final:
            raise nothing_to_replace_with(self._final.root)


@contextmanager
def open_run(output: OutputFolder, settings: dict[str, Any], resume: bool, overwrite: bool) -> Iterator[Run]:
    root = output.root
    root.names()  # refuses a file in the folder's place
    with locked(output.checkpoints.folder, root.location) as require_held:
        finish_replacing(root)
        guard(root, output.product, resume=resume, overwrite=overwrite)
        run = Run(output, settings, resume, require_held)
        if NEW in root.names() and resume:
            run.notes.append(
                "An overwrite did not finish, so the results from before it were kept and continued."
            )
        (root / NEW).remove()
        try:
            with closing(run):
                yield run
            run.require_published()
        finally:
            abandon_replacing(root)


def earlier_recipe(output: OutputFolder, resume: bool) -> Recipe | None:
    """How the run that is to be resumed read its input."""
    is_resumed = resume and output.root.names() and output.checkpoints.exists()
    return stored_recipe(output.checkpoints.load(parts=False), ARCHIVE) if is_resumed else None


def options_for(declared: type[T], given: Mapping[str, Any], output: OutputFolder, resume: bool) -> T:
    """The options of a run. One that a resumed run is not given keeps its stored value, whatever today's default."""
    stored: Mapping[str, Any] = {}
    if resume and output.root.names():
        if output.checkpoints.exists():
            stored = output.checkpoints.load(parts=False).settings
        elif output.product.has_state(output.root, ENGINE_SETTINGS):
            stored = output.checkpoints.folder.load(ENGINE_SETTINGS)
    required = {one.name: None for one in fields(cast(Any, declared)) if one.default is MISSING}
    changed = {
        name: value
        for name, value in given_fields(given, declared).items()
        if not _is_in_days(value, stored.get(name))
    }
    if changed.keys() & {"k", "initial_k", "min_k", "max_k"}:  # a fixed k would overrule or contradict them
        stored = {name: value for name, value in stored.items() if name not in ("k", "initial_k")}
    return declared(**required | given_fields(stored, declared) | changed)


def _is_in_days(given: Any, stored: Any) -> bool:
    """Format 1 stored weeks as days, which are not cut on Mondays. Its jobs go on as they began."""
    try:
        weeks, days = Length.parse(str(given), "given"), Length.parse(str(stored), "stored")
    except InputError:
        return False
    return weeks.calendar == "w" and days == Length(weeks.size, is_duration=True)


def check_for_engine(output: OutputFolder, settings: dict[str, Any], resume: bool, overwrite: bool) -> None:
    """An engine's checkpoints are its own. Its folder keeps only the options."""
    guard(output.root, output.product, resume=resume, overwrite=overwrite, on_engine=True)
    if resume:
        _require_same_settings(output.checkpoints.folder.load(ENGINE_SETTINGS), settings)


def start_on_engine(output: OutputFolder, settings: dict[str, Any]) -> None:
    """Make way for a new live job. Earlier results are set aside, and not removed yet."""
    with locked(output.checkpoints.folder, output.root.location):
        finish_replacing(output.root)
        (output.root / NEW).remove()
        if RESULTS.is_in(output.root):
            set_aside(output.root)
        output.checkpoints.folder.save(ENGINE_SETTINGS, settings)


def _require_same_settings(
    stored: dict[str, Any], given: dict[str, Any], may_change: Collection[str] = ()
) -> None:
    def shown(value: Any) -> str:
        if isinstance(value, tuple):
            return ", ".join(value) or "not given"
        return "not given" if value is None or value is False else "given" if value is True else str(value)

    stored = _ADDED_OPTIONS | stored
    changes = [
        f"`{name}` was {shown(stored[name])} and is now {shown(value)}"
        for name, value in given.items()
        if stored.get(name, value) != value and name not in may_change
    ]
    if changes:
        raise InputError(
            f"Cannot resume with other options: {'; '.join(changes)}. Use `overwrite=True` to start again."
        )
