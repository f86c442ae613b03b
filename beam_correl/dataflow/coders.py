"""How the package's values cross between Beam's stages, and into its state."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import apache_beam as beam

from beam_correl.core.block import Block, Rows
from beam_correl.core.results import WindowResult
from beam_correl.core.series.segmenter import Segment
from beam_correl.io import codec

_TOKEN_BYTES = 8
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


class ValueCoder(beam.coders.Coder):
    """Raw array buffers in the versioned format of `io.codec`."""

    def encode(self, value: Any) -> bytes:
        return codec.encode(value) if _shelf is None else _token_for(value)

    def decode(self, encoded: bytes) -> Any:
        return _value_of(encoded) if len(encoded) == _TOKEN_BYTES else codec.decode(encoded, "Beam's state")

    def estimate_size(self, value: Any) -> int:
        return _TOKEN_BYTES if _shelf is not None else sum(map(len, codec.encode_in_pieces(value)))

    @classmethod
    def from_type_hint(cls, typehint: Any, registry: Any) -> "ValueCoder":
        return cls()


class Opaque:
    """A type hint that picks `ValueCoder`. Beam pickles what has no hint, even just to sample its size."""


def register(*kinds: type) -> None:
    for kind in kinds:
        beam.coders.registry.register_coder(kind, ValueCoder)


register(Opaque, Block, Rows, Segment, WindowResult)
