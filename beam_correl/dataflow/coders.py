"""How the package's values cross between Beam's stages, and into its state."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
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
_one_run_at_a_time = threading.RLock()
_shelf: dict[int, Any] | None = None


@contextmanager
def passing_by_reference(run: Any) -> Iterator[None]:
    """Let a run that stays in this process encode a value as a token for it.

    The in-process runner copies every element several times between stages, which would cost more
    than the mathematics. Values are never changed once they are in the graph, so sharing them is safe.
    """
    global _shelf
    with _one_run_at_a_time:
        _shelf = {0: run}
        try:
            yield
        finally:
            _shelf = None


def run_in_progress() -> Any:
    """What `passing_by_reference` was given: how DoFns reach the local job that they run for."""
    return _value_of(bytes(_TOKEN_BYTES))


def _token_for(value: Any) -> bytes:
    assert _shelf is not None
    _shelf[id(value)] = value
    return id(value).to_bytes(_TOKEN_BYTES)


def _value_of(token: bytes) -> Any:
    assert _shelf is not None
    return _shelf[int.from_bytes(token)]


def encoded_size(value: Any) -> int:
    """About how many bytes `ValueCoder` makes of a value, found without encoding it."""
    return _TOKEN_BYTES if _shelf is not None else _size(value)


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
        return codec.encode(value) if _shelf is None else _token_for(value)

    def decode(self, encoded: bytes) -> Any:
        return _value_of(encoded) if len(encoded) == _TOKEN_BYTES else codec.decode(encoded, "Beam's state")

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
