"""The binary form of state: dataclasses and numpy arrays, without pickle.

    magic (4 bytes) | version (uint32) | length of the JSON (uint64) | JSON | the arrays' bytes

The JSON is the value with each array replaced by its type, shape and place. Reading builds only the
package's own dataclasses, so the bytes can run no code. Renaming one of them, or one of its fields,
changes the format: raise VERSION and migrate.
"""

import importlib
import json
import math
import struct
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from typing import Any

import numpy as np

from beam_correl.core.errors import InputError

VERSION = 1
_MAGIC = b"BCRL"
_PREFIX = struct.Struct("<4sIQ")
_PACKAGE = "beam_correl."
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
            return _Reader(data, _PREFIX.size + length).build(
                json.loads(bytes(data[_PREFIX.size :][:length]))
            )
    except (ValueError, TypeError, KeyError, AttributeError, ImportError, struct.error) as error:
        raise InputError(f"{source} is damaged: {error}.") from error
    raise InputError(
        f"{source} has format {version}, from a newer beam-correl; this one reads up to {VERSION}."
    )


def stored_fields(value: Any) -> list[str]:
    """Of a named tuple or a dataclass."""
    kind: Any = type(value)
    return _stored_fields(kind)


@cache
def _stored_fields(kind: Any) -> list[str]:
    return list(getattr(kind, "_fields", ())) or [
        f.name for f in fields(kind) if f.metadata.get("stored", True)
    ]


def _name(kind: type) -> str:
    if not kind.__module__.startswith(_PACKAGE):
        raise TypeError(f"cannot store a {kind.__name__}")
    return f"{kind.__module__.removeprefix(_PACKAGE)}:{kind.__name__}"


@cache
def _kind(name: str) -> Any:
    module, _, attribute = name.partition(":")
    kind = getattr(importlib.import_module(_PACKAGE + module), attribute)
    if (
        not isinstance(kind, type)
        or _name(kind) != name
        or not (is_dataclass(kind) or issubclass(kind, Enum | tuple))
    ):
        raise ValueError(f"{name} is not a stored type")
    return kind


def _flatten(value: Any, arrays: list[np.ndarray]) -> Any:
    """Everything but a JSON scalar becomes [tag, ...]."""
    if isinstance(value, Enum):
        return ["new", _name(type(value)), [value.value], {}]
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
    name, names = _name(type(value)), stored_fields(value)
    return ["new", name, [], {field: _flatten(getattr(value, field), arrays) for field in names}]


class _Reader:
    _last_names: tuple[str, ...] = ()  # reused, so that a thousand segments share one list of names

    def __init__(self, data: bytes | memoryview, offset: int) -> None:
        self._data, self._offset = data, offset

    def build(self, node: Any) -> Any:
        match node:
            case ["array", dtype, shape]:
                array = np.frombuffer(self._data, dtype, math.prod(shape), self._offset).reshape(shape)
                self._offset += array.nbytes + -array.nbytes % _ALIGNMENT
                return array
            case ["new", name, arguments, keywords]:
                return _kind(name)(
                    *arguments, **{field: self.build(item) for field, item in keywords.items()}
                )
            case ["bytes", array]:
                return self.build(array).tobytes()
            case ["names", items]:
                last, names = _Reader._last_names, tuple(items)
                _Reader._last_names = names = last if names == last else names
                return names
            case ["tuple", items]:
                return tuple(map(self.build, items))
            case ["list", items]:
                return list(map(self.build, items))
            case ["dict", pairs]:
                return {self.build(key): self.build(item) for key, item in pairs}
            case _:
                return node
