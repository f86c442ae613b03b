"""A job's state on disk: one head file, replaced atomically, and the immutable parts that it names."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from beam_correl.core import Group, InputError, Snapshot
from beam_correl.store.folder import UNFINISHED, Folder

HEAD = "checkpoint.bin"
REVISIONS = "revisions"  # the key in `progress` of how many each group has had
_PART = "part-"
_PACK = f"{_PART}many-"
_FEW_GROUPS, _GROUPS_PER_PACK = 8, 256
_READ_ATTEMPTS = 20


@dataclass(frozen=True, eq=False)
class Checkpoint:
    settings: dict[str, Any]  # the options that a later run must repeat
    progress: dict[str, Any] = field(default_factory=dict)  # whatever the job needs to go on where it stopped
    models: dict[Group, Snapshot] = field(default_factory=dict)
    sequences: dict[Group, int] = field(default_factory=dict)  # how many items each model has taken


class CheckpointFolder:
    may_pack = True  # the parts of many groups into one file

    def __init__(self, folder: Folder) -> None:
        self.folder, self._pack = folder, cache(folder.load)

    def exists(self) -> bool:
        return HEAD in self.folder.names()

    def save(self, checkpoint: Checkpoint) -> None:
        """Write the parts that are new, then the head; only then remove what the head no longer names."""
        present, revisions = set(self.folder.names()), checkpoint.progress.get(REVISIONS, {})
        models = {group: Snapshot(snapshot.head, {}) for group, snapshot in checkpoint.models.items()}
        new: dict[str, Any] = {}
        for part, groups in _by_file(checkpoint.models, self.may_pack and are_many(checkpoint.models)):
            names = [_file_name(group, part, revisions.get(group, 0)) for group in groups]
            values = {group: checkpoint.models[group].parts[part] for group in groups}
            file = names[0] if len(groups) == 1 else f"{_PACK}{group_tag(' '.join(names))}.bin"
            if file not in present:
                new[file] = values[groups[0]] if len(groups) == 1 else values
            for group in groups:
                models[group].parts[part] = file
        with ThreadPoolExecutor(4) as writers:  # most of the time goes on waiting for the disk
            list(writers.map(self.folder.save, new, new.values()))
        self.folder.save(HEAD, replace(checkpoint, models=models))
        self._delete_all_but(models.values())
        self._pack.cache_clear()

    def load(self, parts: bool = True) -> Checkpoint:
        """Safe while a writer is at work. Without `parts`, the snapshots hold file names in their place."""
        for _ in range(_READ_ATTEMPTS):
            try:
                head: Checkpoint = self.folder.load(HEAD)
                if not parts:
                    return head
                return replace(
                    head, models={group: self._filled(group, one) for group, one in head.models.items()}
                )
            except FileNotFoundError as error:  # the writer may have moved on since the head was read
                missing = error
        raise InputError(f"{self.folder.location} is damaged, as a file is missing: {missing}")

    def discard_unsaved(self) -> None:
        """Remove the parts of a save that never finished: the next run may see other data under their names."""
        models = self.load(parts=False).models.values() if self.exists() else ()
        self._delete_all_but(models)

    def part(self, group: Group, file: str) -> Any:
        return self._pack(file)[group] if file.startswith(_PACK) else self.folder.load(file)

    def _filled(self, group: Group, snapshot: Snapshot) -> Snapshot:
        return Snapshot(
            snapshot.head, {name: self.part(group, file) for name, file in snapshot.parts.items()}
        )

    def _delete_all_but(self, snapshots: Iterable[Snapshot]) -> None:
        needed = {file for snapshot in snapshots for file in snapshot.parts.values()}
        for name in self.folder.names():
            if name.startswith((_PART, UNFINISHED)) and name not in needed:
                self.folder.delete(name)


def are_many(groups: Sized) -> bool:
    """So many share their files, or a thousand groups would make tens of thousands."""
    return len(groups) > _FEW_GROUPS


def _by_file(models: dict[Group, Snapshot], packs: bool) -> Iterator[tuple[str, list[Group]]]:
    """Each file's part, and whose. Groups on one clock gain and drop a part together, so they can share it."""
    owners, step = defaultdict(list), _GROUPS_PER_PACK if packs else 1
    for group, snapshot in models.items():
        for part in snapshot.parts:
            owners[part].append(group)
    return ((part, some[at : at + step]) for part, some in owners.items() for at in range(0, len(some), step))


def group_tag(group: Group) -> str:
    """A group's name is the user's text, so it never goes into a path."""
    return "all" if group is None else hashlib.sha256(group.encode()).hexdigest()[:16]


def _file_name(group: Group, part: str, revisions: int) -> str:
    """A name is never used for other content, and a revision makes parts again."""
    return f"{_PART}{group_tag(group)}-{part}{f'-r{revisions}' if revisions else ''}.bin"
