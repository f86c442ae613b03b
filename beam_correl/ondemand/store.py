"""The store: a checkpoint whose head only lists the segments, so that a query loads just those that it needs."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar
from uuid import uuid4

from beam_correl.core import Clock, Group, IndexOptions, InputError, Snapshot
from beam_correl.core.paths import Location
from beam_correl.model.ccr.forms import Ccr
from beam_correl.ondemand.cover import Summaries
from beam_correl.ondemand.model import Entry, running_totals
from beam_correl.ondemand.segmenter import IndexSegmenter
from beam_correl.store.checkpoint import Checkpoint, CheckpointFolder
from beam_correl.store.folder import Folder
from beam_correl.store.guard import STORE
from beam_correl.store.output import OutputFolder

T = TypeVar("T")

STORE_FORMAT = 1
_READ_ATTEMPTS = 50
_TOTAL = "total"


class EmptyStoreError(InputError):
    """There is nothing to query."""


@dataclass(frozen=True, eq=False)
class Listing:
    """One group in the store's head. The names are those of parts."""

    clock: Clock
    entries: tuple[Entry, ...]
    feed: str  # what `resume=True` needs, and a query does not


class _StoreFiles(CheckpointFolder):
    """Takes and gives a job's checkpoints, and lays them out for queries."""

    may_pack = False  # a query reads only what it needs

    def __init__(self, root: Folder, with_totals: bool = False) -> None:
        super().__init__(root / str(STORE.state_folder))
        self._location, self._with_totals, self._is_resumed = root.location, with_totals, False
        # It starts every part's name, so an index that replaces another shares no file with it.
        self._identity = uuid4().hex[:8]

    def save(self, checkpoint: Checkpoint) -> None:
        progress, models = dict(checkpoint.progress), {}
        if "groups" not in progress:
            return  # a run is starting again; the old index serves until the new one is saved
        options = IndexOptions(**checkpoint.settings)
        totals: dict[Group, list[Entry]] = {}
        for group, feed in progress.pop("groups").items():
            if not len(feed.history.times):
                continue
            model = checkpoint.models.get(group, Snapshot(()))
            newest = int(feed.history.times[-1])  # it tells this state of the feed from every other
            entries, parts = model.head, {**model.parts, f"feed{newest}": feed}
            for entry, ccr in IndexSegmenter(options, feed.segmenter).provisional().items():
                entries += (replace(entry, name=f"open{newest}"),)
                parts[entries[-1].name] = ccr
            if self._with_totals:
                for at, ccr in running_totals([parts[entry.name] for entry in entries]).items():
                    total = replace(Entry.of(entries[at].first, ccr), name=f"{_TOTAL}{at}-{uuid4().hex[:8]}")
                    totals.setdefault(group, []).append(total)
                    parts[total.name] = ccr
            listing = Listing(feed.segmenter.clock, entries, f"feed{newest}")
            models[group] = Snapshot(listing, {f"{self._identity}-{name}": parts[name] for name in parts})
        progress |= {"format": STORE_FORMAT, "identity": self._identity, "totals": totals}
        super().save(replace(checkpoint, progress=progress, models=models))

    def load(self, parts: bool = True) -> Checkpoint:
        """Without `parts`, the head as it is stored. With them, the checkpoint that was saved."""
        head = super().load(parts=False)
        if (version := head.progress["format"]) > STORE_FORMAT:
            raise InputError(
                f"{self._location} has format {version}, from a newer beam-correl; "
                f"this one reads up to {STORE_FORMAT}."
            )
        if not parts:
            return head
        self._identity, self._is_resumed = head.progress["identity"], True
        feeds, models = {}, {}
        for group, model in super().load().models.items():
            feeds[group] = model.parts[f"{self._identity}-{model.head.feed}"]
            if entries := tuple(entry for entry in model.head.entries if not entry.is_provisional):
                ccrs = {entry.name: model.parts[f"{self._identity}-{entry.name}"] for entry in entries}
                models[group] = Snapshot(entries, ccrs)
        return replace(head, progress=head.progress | {"groups": feeds}, models=models)

    def _filled(self, group: Group, snapshot: Snapshot) -> Snapshot:
        """Every save makes its totals anew, so a damaged one need not stop a run."""
        files = {name: file for name, file in snapshot.parts.items() if f"-{_TOTAL}" not in name}
        return super()._filled(group, Snapshot(snapshot.head, files))

    def discard_unsaved(self) -> None:
        if self._is_resumed:  # otherwise no name can clash, and the old head may be unreadable
            super().discard_unsaved()


class StoreFolder(OutputFolder):
    """The store as a run's folder. Its only table is `rejected`, once a live record has been."""

    product = STORE

    def __init__(self, location: Location, is_following: bool = False) -> None:
        super().__init__(location)
        # Every update outdates the running totals, and a follower's come too often to write them again.
        self.checkpoints = _StoreFiles(self.root, with_totals=not is_following)

    def prepare(self, clock: Clock, grouped: bool) -> None:
        """There are no tables to start."""


class StoreReader:
    """Each `read` sees the store as one update left it. Parts never change, so those loaded once are kept."""

    def __init__(self, location: Location, use_totals: bool = True) -> None:
        self.location, self._files = os.fspath(location), _StoreFiles(Folder(location))
        self._use_totals = use_totals
        self._loaded: dict[str, Any] = {}
        if not self._files.exists():
            raise EmptyStoreError(f"{self.location} holds no index. Make one with `beam-correl index`.")

    def read(self, ask: Callable[[dict[Group, Summaries]], T]) -> T:
        """`ask` must load all that it needs before it returns. It is called again if an update got in between."""
        for _ in range(_READ_ATTEMPTS):
            try:
                return ask(self._groups(self._files.load(parts=False)))
            except FileNotFoundError as error:
                missing = error
        raise InputError(f"{self.location} is damaged, as a file is missing: {missing}")

    def _groups(self, head: Checkpoint) -> dict[Group, Summaries]:
        options, identity = IndexOptions(**head.settings), head.progress["identity"]
        totals = head.progress.get("totals", {}) if self._use_totals else {}
        current = {file for model in head.models.values() for file in model.parts.values()}
        self._loaded = loaded = {file: ccr for file, ccr in self._loaded.copy().items() if file in current}

        def load(model: Snapshot, entry: Entry) -> Ccr:
            file = model.parts[f"{identity}-{entry.name}"]
            if file not in loaded:
                loaded[file] = self._files.folder.load(file)
            return loaded[file]

        groups = {
            group: Summaries(
                options,
                model.head.clock,
                model.head.entries,
                partial(load, model),
                totals=totals.get(group, ()),
            )
            for group, model in sorted(head.models.items(), key=lambda item: item[0] or "")
            if model.head.entries
        }
        if not groups:
            raise EmptyStoreError(f"{self.location} holds no ticks yet.")
        return groups
