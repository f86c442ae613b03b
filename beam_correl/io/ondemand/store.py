"""The store: a checkpoint whose head only lists the segments, so that a query loads just those that it needs."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar
from uuid import uuid4

from beam_correl.core.ccr.forms import Ccr
from beam_correl.core.errors import InputError
from beam_correl.core.fold import Snapshot
from beam_correl.core.ondemand.cover import Summaries
from beam_correl.core.ondemand.cutter import Cutter
from beam_correl.core.ondemand.model import Entry
from beam_correl.core.options import IndexOptions
from beam_correl.core.time import Clock
from beam_correl.io.checkpoint import Checkpoint, CheckpointFolder, Group
from beam_correl.io.folder import Folder
from beam_correl.io.run import require_same_settings

T = TypeVar("T")
Location = str | os.PathLike[str]

STORE_FORMAT = 1
_READ_ATTEMPTS = 50


@dataclass(frozen=True, eq=False)
class Listing:
    """One group in the store's head. The names are those of parts."""

    clock: Clock
    entries: tuple[Entry, ...]
    feed: str  # what --resume needs, and a query does not


def _checkpoints(location: Location) -> CheckpointFolder:
    root = Folder(location)
    root.names()  # refuses a file in the folder's place
    return CheckpointFolder(root / "_summaries")


def _checked(head: Checkpoint, location: Location) -> Checkpoint:
    if (version := head.progress["format"]) > STORE_FORMAT:
        raise InputError(
            f"{os.fspath(location)} has format {version}, from a newer beam-correl; "
            f"this one reads up to {STORE_FORMAT}."
        )
    return head


class StoreWriter:
    """Takes and gives a job's checkpoints. The store changes only in `save`, and then in one step."""

    def __init__(self, location: Location, options: IndexOptions, resume: bool, overwrite: bool) -> None:
        self._files, self._options = _checkpoints(location), options
        # It starts every part's name, so an index that replaces another shares no file with it.
        self._identity = uuid4().hex[:8]
        self.checkpoint: Checkpoint | None = None  # the one to go on from
        if resume and overwrite:
            raise InputError("Give --resume or --overwrite, not both.")
        if resume and self._files.exists():
            head = _checked(self._files.load(parts=False), location)
            require_same_settings(head.settings, options.settings())
            self._identity = head.progress["identity"]
            self.checkpoint = self._unpacked(self._files.load())
            self._files.discard_unsaved()
        elif self._files.exists() and not overwrite:
            raise InputError(
                f"{os.fspath(location)} already holds an index. --resume adds to it; --overwrite starts again."
            )

    def save(self, checkpoint: Checkpoint) -> None:
        progress, models = dict(checkpoint.progress), {}
        for group, feed in progress.pop("groups").items():
            if not len(feed.history.times):
                continue
            model = checkpoint.models.get(group, Snapshot(()))
            newest = int(feed.history.times[-1])  # it tells this state of the feed from every other
            entries, parts = model.head, {**model.parts, f"feed{newest}": feed}
            for entry, ccr in Cutter(self._options, feed.cutter).provisional().items():
                entries += (replace(entry, name=f"open{newest}"),)
                parts[entries[-1].name] = ccr
            listing = Listing(feed.cutter.clock, entries, f"feed{newest}")
            models[group] = Snapshot(listing, {f"{self._identity}-{name}": parts[name] for name in parts})
        progress |= {"format": STORE_FORMAT, "identity": self._identity}
        self._files.save(replace(checkpoint, progress=progress, models=models))

    def _unpacked(self, stored: Checkpoint) -> Checkpoint:
        feeds, models = {}, {}
        for group, model in stored.models.items():
            feeds[group] = model.parts[f"{self._identity}-{model.head.feed}"]
            if entries := tuple(entry for entry in model.head.entries if not entry.is_provisional):
                ccrs = {entry.name: model.parts[f"{self._identity}-{entry.name}"] for entry in entries}
                models[group] = Snapshot(entries, ccrs)
        return replace(stored, progress=stored.progress | {"groups": feeds}, models=models)


@contextmanager
def writing(
    location: Location, options: IndexOptions, resume: bool, overwrite: bool
) -> Iterator[StoreWriter]:
    with _checkpoints(location).folder.locked():
        yield StoreWriter(location, options, resume, overwrite)


class StoreReader:
    """Each `read` sees the store as one update left it. Parts never change, so those loaded once are kept."""

    def __init__(self, location: Location) -> None:
        self.location, self._files = os.fspath(location), _checkpoints(location)
        self._loaded: dict[str, Any] = {}
        if not self._files.exists():
            raise InputError(f"{self.location} holds no index. Make one with `beam-correl index`.")

    def read(self, ask: Callable[[dict[Group, Summaries]], T]) -> T:
        """`ask` must load all that it needs before it returns. It is called again if an update got in between."""
        for _ in range(_READ_ATTEMPTS):
            try:
                return ask(self._groups(_checked(self._files.load(parts=False), self.location)))
            except FileNotFoundError as error:
                missing = error
        raise InputError(f"{self.location} is damaged, as a file is missing: {missing}")

    def _groups(self, head: Checkpoint) -> dict[Group, Summaries]:
        options, identity = IndexOptions(**head.settings), head.progress["identity"]
        current = {file for model in head.models.values() for file in model.parts.values()}
        self._loaded = loaded = {file: ccr for file, ccr in self._loaded.copy().items() if file in current}

        def load(model: Snapshot, entry: Entry) -> Ccr:
            file = model.parts[f"{identity}-{entry.name}"]
            if file not in loaded:
                loaded[file] = self._files.folder.load(file)
            return loaded[file]

        groups = {
            group: Summaries(options, model.head.clock, model.head.entries, partial(load, model))
            for group, model in sorted(head.models.items(), key=lambda item: item[0] or "")
            if model.head.entries
        }
        if not groups:
            raise InputError(f"{self.location} holds no ticks yet.")
        return groups
