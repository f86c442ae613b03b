"""Between Arrow and numpy, through buffers. pyarrow's own conversions import pandas, which doubles a query's time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from beam_correl.core.arrays import Flags, Ints

Column = Any  # an Array or a ChunkedArray


def whole(column: Column) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def to_numpy(array: pa.Array, dtype: type, null: float) -> np.ndarray:
    """The values of an array whose storage is `dtype`. The result may be read-only."""
    if array.null_count == len(array):
        return np.full(len(array), null, dtype)
    validity, data = array.buffers()
    rows = slice(array.offset, array.offset + len(array))
    values: np.ndarray = np.frombuffer(data, dtype, rows.stop)[rows]
    if not array.null_count:
        return values
    is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), count=rows.stop, bitorder="little")[rows]
    return np.where(is_valid, values, dtype(null))


def numbers(column: Column) -> np.ndarray:
    """Floats with NaN for null, or else int64 with -1."""
    is_float = pa.types.is_floating(column.type)
    kind, dtype, null = (pa.float64(), np.float64, np.nan) if is_float else (pa.int64(), np.int64, -1)
    return to_numpy(whole(column.cast(kind)), dtype, null) if len(column) else np.empty(0, dtype)


def from_numpy(
    values: np.ndarray, kind: pa.DataType | None = None, is_valid: Flags | None = None
) -> pa.Array:
    """As a 64-bit `kind`, by default whole numbers. NaN is null."""
    is_float = kind is not None and pa.types.is_floating(kind)
    values = np.ascontiguousarray(values, np.float64 if is_float else np.int64)
    buffers = [_bitmap(~np.isnan(values) if is_float else is_valid), pa.py_buffer(values)]
    return pa.Array.from_buffers(kind or pa.int64(), len(values), buffers)


def from_ids(values: Ints) -> pa.Array:
    """Whole numbers, of which the negative ones are null."""
    return from_numpy(values, is_valid=values >= 0)


def from_texts(texts: Sequence[str | None]) -> pa.Array:
    encoded = [(text or "").encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    is_valid = np.array([text is not None for text in texts]) if None in texts else None
    buffers = [_bitmap(is_valid), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers).cast(pa.string())


def repeated(text: str, rows: int) -> pa.Array:
    return pa.DictionaryArray.from_arrays(from_numpy(np.zeros(rows)), from_texts([text]), safe=False)


def filtered(rows: Any, keep: Flags) -> Any:
    """The rows of a table or a column at which `keep` is true."""
    return (
        rows
        if keep.all()
        else rows.filter(pa.Array.from_buffers(pa.bool_(), len(keep), [None, _bitmap(keep)]))
    )


def _bitmap(flags: Flags | None) -> pa.Buffer | None:
    return None if flags is None or flags.all() else pa.py_buffer(np.packbits(flags, bitorder="little"))


def distinct(column: Column) -> tuple[Ints, list[str]]:
    """Any column as texts, each converted once: row i holds `texts[codes[i]]`. A null is an empty text."""
    array = whole(column)
    if pa.types.is_null(array.type):
        return np.zeros(len(array), np.int32), [""]
    encoded = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
    texts = [text or "" for text in encoded.dictionary.cast(pa.large_string()).to_pylist()]
    codes = to_numpy(encoded.indices.cast(pa.int32()), np.int32, len(texts))
    return codes, [*texts, ""] if encoded.null_count else texts


def to_texts(column: Column) -> list[str]:
    codes, texts = distinct(column)
    return [texts[code] for code in codes.tolist()]


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_temporal(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_duration(kind)
