"""A job's state on disk: one head file, replaced atomically, and the immutable parts that it names."""

import hashlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

from beam_correl.core import Group, InputError, Snapshot
from beam_correl.store.folder import UNFINISHED, Folder

HEAD = "checkpoint.bin"
REVISIONS = "revisions"  # the key in `progress` of how many each group has had
_PART = "part-"
_READ_ATTEMPTS = 20


@dataclass(frozen=True, eq=False)
class Checkpoint:
    settings: dict[str, Any]  # the options that a later run must repeat
    progress: dict[str, Any] = field(default_factory=dict)  # whatever the job needs to go on where it stopped
    models: dict[Group, Snapshot] = field(default_factory=dict)
    sequences: dict[Group, int] = field(default_factory=dict)  # how many items each model has taken


class CheckpointFolder:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder

    def exists(self) -> bool:
        return HEAD in self.folder.names()

    def save(self, checkpoint: Checkpoint) -> None:
        """Write the parts that are new, then the head; only then remove what the head no longer names."""
        present, models = set(self.folder.names()), {}
        new: dict[str, Any] = {}
        for group, snapshot in checkpoint.models.items():
            revisions = checkpoint.progress.get(REVISIONS, {}).get(group, 0)
            files = {name: _file_name(group, name, revisions) for name in snapshot.parts}
            new |= {file: snapshot.parts[name] for name, file in files.items() if file not in present}
            models[group] = Snapshot(snapshot.head, dict(files))
        with ThreadPoolExecutor(4) as writers:  # most of the time goes on waiting for the disk
            list(writers.map(self.folder.save, new, new.values()))
        self.folder.save(HEAD, replace(checkpoint, models=models))
        self._delete_all_but(models.values())

    def load(self, parts: bool = True) -> Checkpoint:
        """Safe while a writer is at work. Without `parts`, the snapshots hold file names in their place."""
        for _ in range(_READ_ATTEMPTS):
            try:
                head: Checkpoint = self.folder.load(HEAD)
                return (
                    replace(head, models={g: self._filled(s) for g, s in head.models.items()})
                    if parts
                    else head
                )
            except FileNotFoundError as error:  # the writer may have moved on since the head was read
                missing = error
        raise InputError(f"{self.folder.location} is damaged, as a file is missing: {missing}")

    def discard_unsaved(self) -> None:
        """Remove the parts of a save that never finished: the next run may see other data under their names."""
        models = self.load(parts=False).models.values() if self.exists() else ()
        self._delete_all_but(models)

    def part(self, group: Group, file: str) -> Any:
        return self.folder.load(file)

    def _filled(self, snapshot: Snapshot) -> Snapshot:
        return Snapshot(
            snapshot.head, {name: self.folder.load(file) for name, file in snapshot.parts.items()}
        )

    def _delete_all_but(self, snapshots: Iterable[Snapshot]) -> None:
        needed = {file for snapshot in snapshots for file in snapshot.parts.values()}
        for name in self.folder.names():
            if name.startswith((_PART, UNFINISHED)) and name not in needed:
                self.folder.delete(name)


def group_tag(group: Group) -> str:
    """A group's name is the user's text, so it never goes into a path."""
    return "all" if group is None else hashlib.sha256(group.encode()).hexdigest()[:16]


def _file_name(group: Group, part: str, revisions: int) -> str:
    """A name is never used for other content, and a revision makes parts again."""
    return f"{_PART}{group_tag(group)}-{part}{f'-r{revisions}' if revisions else ''}.bin"
