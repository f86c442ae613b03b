"""Values in Beam's state, each entry small enough for any runner: Dataflow stalls on one over 80 MB."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from beam_correl.core.fold import Snapshot
from beam_correl.dataflow.coders import encoded_size
from beam_correl.dataflow.internals import Weightless
from beam_correl.store import codec

ENTRY_BYTES = 32 * 2**20


@dataclass(frozen=True, eq=False)
class Stored(Weightless):
    """A named value or, if `offset` is set, the stretch of its encoding that starts there."""

    name: str
    value: Any
    offset: int | None = None


def add(bag: Any, name: str, value: Any) -> None:
    if encoded_size(value) <= ENTRY_BYTES:
        bag.add(Stored(name, value))
        return
    data = codec.encode(value)
    for offset in range(0, len(data), ENTRY_BYTES):
        bag.add(Stored(name, data[offset : offset + ENTRY_BYTES], offset))


def read(entries: Iterable[Stored], names: Collection[str]) -> dict[str, Any]:
    """The values that `add` stored under these names. A bag gives its entries in any order."""
    values: dict[str, Any] = {}
    stretches: dict[str, dict[int, bytes]] = defaultdict(dict)
    for entry in entries:
        if entry.name in names and entry.offset is None:
            values[entry.name] = entry.value
        elif entry.name in names and entry.offset is not None:
            stretches[entry.name][entry.offset] = entry.value
    for name, pieces in stretches.items():
        values[name] = codec.decode(b"".join(pieces.pop(offset) for offset in sorted(pieces)), "Beam's state")
    return values


@dataclass(eq=False)
class Shelves:
    """Which parts of a snapshot are in which of two bags.

    A bag cannot drop one entry. So new parts fill one bag while those in the other go stale, and then
    the bags change places. A ring's parts are thus written once, and no commit holds the whole ring.
    """

    filling: int = 0  # the index of the bag that takes new parts
    newer: list[str] = field(default_factory=list)  # its parts, whether still needed or not
    older: list[str] = field(default_factory=list)
    live: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SnapshotState:
    """One key's snapshot, in three bags. The caller keeps `shelves` in state of its own."""

    shelves: Shelves
    head: Any
    parts: tuple[Any, Any]

    def save(self, snapshot: Snapshot) -> None:
        shelves = self.shelves
        self.head.clear()
        add(self.head, "head", snapshot.head)
        if len(shelves.newer) >= len(snapshot.parts) > 0:
            shelves.filling, shelves.older, shelves.newer = 1 - shelves.filling, shelves.newer, []
            self.parts[shelves.filling].clear()
        stored = {*shelves.older, *shelves.newer}
        for name in snapshot.parts:
            if name not in stored:
                add(self.parts[shelves.filling], name, snapshot.parts[name])
                shelves.newer.append(name)
        shelves.live = list(snapshot.parts)

    def load(self) -> Snapshot:
        parts = read(self._entries(), set(self.shelves.live))
        head = read(self.head.read(), {"head"})["head"]
        return Snapshot(head, {name: parts[name] for name in self.shelves.live})

    def _entries(self) -> Iterator[Stored]:
        for bag in self.parts:
            yield from bag.read()
