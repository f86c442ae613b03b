"""The binary form of state: dataclasses and numpy arrays, without pickle.

    magic (4 bytes) | version (uint32) | length of the JSON (uint64) | JSON | the arrays' bytes

The JSON is the value, with each array replaced by its type and shape, and each object by its tag and fields.
Reading builds only the kinds that `schema` lists, so the bytes can run no code.
"""

import json
import math
import struct
from collections.abc import Callable, Iterator
from enum import Enum
from functools import lru_cache
from typing import Any

import numpy as np

from beam_correl.core import InputError
from beam_correl.store import format1, schema
from beam_correl.store.schema import VERSION

_MAGIC = b"BCRL"
_PREFIX = struct.Struct("<4sIQ")
_ALIGNMENT = 16


def encode(value: Any) -> bytes:
    return b"".join(encode_in_pieces(value))


def encode_in_pieces(value: Any) -> Iterator[bytes | memoryview]:
    """The same bytes as `encode`, without copying the arrays."""
    arrays: list[np.ndarray] = []
    header = json.dumps(_flatten(value, arrays), separators=(",", ":")).encode()
    header += b" " * (-len(header) % _ALIGNMENT)
    yield _PREFIX.pack(_MAGIC, VERSION, len(header)) + header
    for array in arrays:
        yield array.reshape(-1).view(np.uint8).data
        yield bytes(-array.nbytes % _ALIGNMENT)


def decode(data: bytes | memoryview, source: str = "The data") -> Any:
    """Arrays are read-only views of `data`. `source` names it in errors."""
    try:
        magic, version, length = _PREFIX.unpack_from(data)
        if magic != _MAGIC:
            raise ValueError("it has another format")
        if version <= VERSION:
            reader = _Reader(data, _PREFIX.size + length, format1.build if version == 1 else schema.build)
            return reader.build(json.loads(bytes(data[_PREFIX.size :][:length])))
    except (ValueError, TypeError, KeyError, struct.error) as error:
        raise InputError(f"{source} is damaged: {error}.") from error
    raise InputError(
        f"{source} has format {version}, from a newer beam-correl; this one reads up to {VERSION}."
    )


def _flatten(value: Any, arrays: list[np.ndarray]) -> Any:
    """Everything but a JSON scalar becomes [tag, ...]."""
    if isinstance(value, Enum):
        return ["new", schema.describe(value)[0], [value.value], {}]
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, bytes):
        return ["bytes", _flatten(np.frombuffer(value, np.uint8), arrays)]
    if isinstance(value, np.ndarray):
        arrays.append(np.ascontiguousarray(value))
        return ["array", value.dtype.str, value.shape]
    if type(value) is tuple and set(map(type, value)) == {str}:
        return ["names", value]
    if type(value) in (tuple, list):
        return [type(value).__name__, [_flatten(item, arrays) for item in value]]
    if isinstance(value, dict):
        return ["dict", [[_flatten(key, arrays), _flatten(item, arrays)] for key, item in value.items()]]
    tag, names = schema.describe(value)
    return ["new", tag, [], {field: _flatten(getattr(value, field), arrays) for field in names}]


@lru_cache(maxsize=1)
def _shared(names: tuple[str, ...]) -> tuple[str, ...]:
    """So that a thousand segments share one list of names."""
    return names


class _Reader:
    def __init__(self, data: bytes | memoryview, offset: int, make: Callable[..., Any]) -> None:
        self._data, self._offset, self._make = data, offset, make

    def build(self, node: Any) -> Any:
        match node:
            case ["array", dtype, shape]:
                array = np.frombuffer(self._data, dtype, math.prod(shape), self._offset).reshape(shape)
                self._offset += array.nbytes + -array.nbytes % _ALIGNMENT
                return array
            case ["new", tag, arguments, fields]:
                return self._make(tag, arguments, {name: self.build(item) for name, item in fields.items()})
            case ["bytes", array]:
                return self.build(array).tobytes()
            case ["names", items]:
                return _shared(tuple(items))
            case ["tuple", items]:
                return tuple(map(self.build, items))
            case ["list", items]:
                return list(map(self.build, items))
            case ["dict", pairs]:
                return {self.build(key): self.build(item) for key, item in pairs}
            case _:
                return node
