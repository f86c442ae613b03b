"""How values cross between Beam's stages, and into its state.

Each entry of state is small enough for any runner: Dataflow stalls on one over 80 MB.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, is_dataclass
from typing import Any

import apache_beam as beam
import numpy as np

from beam_correl.core import Block, Rows, Snapshot
from beam_correl.dataflow.internals import Weightless
from beam_correl.model.results import WindowResult
from beam_correl.store import codec, schema
from beam_correl.ticks.segmenter import Segment

ENTRY_BYTES = 32 * 2**20
_TOKEN_BYTES = 8
_SAMPLED_ITEMS = 64
_shelf: ContextVar[dict[int, Any] | None] = ContextVar("shelf", default=None)


@contextmanager
def passing_by_reference() -> Iterator[None]:
    """Let a run that stays on this thread encode a value as a token for it. Other threads see no change.

    The in-process runner copies every element several times between stages, which would cost more
    than the mathematics. Values are never changed once they are in the graph, so sharing them is safe.
    """
    outer = _shelf.set({})
    try:
        yield
    finally:
        _shelf.reset(outer)


def encoded_size(value: Any) -> int:
    """About how many bytes `ValueCoder` makes of a value, found without encoding it."""
    return _size(value) if _shelf.get() is None else _TOKEN_BYTES


def _size(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, str | bytes):
        return len(value) + 3
    if isinstance(value, dict):
        return _size(list(value)) + _size(list(value.values()))
    if isinstance(value, tuple | list):  # a long one, such as the streams' names, is sampled
        sample = value[:: len(value) // _SAMPLED_ITEMS + 1]
        are_names = set(map(type, sample)) == {str}
        size = sum(map(len, sample)) + 3 * len(sample) if are_names else sum(map(_size, sample))
        return size * len(value) // max(1, len(sample))
    if is_dataclass(value):
        return sum(_size(getattr(value, name)) for name in schema.describe(value)[1])
    return 8


class ValueCoder(beam.coders.Coder):
    """Raw array buffers in the versioned format of `store.codec`."""

    def encode(self, value: Any) -> bytes:
        if (shelf := _shelf.get()) is None:
            return codec.encode(value)
        shelf[id(value)] = value
        return id(value).to_bytes(_TOKEN_BYTES)

    def decode(self, encoded: bytes) -> Any:
        shelf = _shelf.get()
        return codec.decode(encoded, "Beam's state") if shelf is None else shelf[int.from_bytes(encoded)]

    def estimate_size(self, value: Any) -> int:
        return encoded_size(value)

    @classmethod
    def from_type_hint(cls, typehint: Any, registry: Any) -> "ValueCoder":
        return cls()


class Opaque:
    """A type hint that picks `ValueCoder`. Beam pickles what has no hint, even just to sample its size."""


def register(*kinds: type) -> None:
    for kind in kinds:
        beam.coders.registry.register_coder(kind, ValueCoder)


register(Opaque, Block, Rows, Segment, WindowResult)


@dataclass(frozen=True, eq=False)
class Stored(Weightless):
    """A named value or, if `offset` is set, the stretch of its encoding that starts there."""

    name: str
    value: Any
    offset: int | None = None


def add(bag: Any, name: str, value: Any) -> None:
    for entry in entries(name, value):
        bag.add(entry)


def entries(name: str, value: Any) -> Iterator[Stored]:
    if encoded_size(value) <= ENTRY_BYTES:
        yield Stored(name, value)
        return
    data = codec.encode(value)
    for offset in range(0, len(data), ENTRY_BYTES):
        yield Stored(name, data[offset : offset + ENTRY_BYTES], offset)


def read(stored: Iterable[Stored], names: Collection[str]) -> dict[str, Any]:
    """The values that `add` stored under these names. A bag gives its entries in any order."""
    values: dict[str, Any] = {}
    stretches: dict[str, dict[int, bytes]] = defaultdict(dict)
    for entry in stored:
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
