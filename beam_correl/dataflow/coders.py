"""How the package's values cross between Beam's stages, and into its state."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import is_dataclass
from typing import Any

import apache_beam as beam
import numpy as np

from beam_correl.core.block import Block, Rows
from beam_correl.model.results import WindowResult
from beam_correl.store import codec, schema
from beam_correl.ticks.segmenter import Segment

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
