"""Between Arrow and numpy through buffers, because pyarrow's own conversions import pandas, which is slow."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from beam_correl.core.arrays import Ints


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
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


def from_texts(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers)


def from_ints(values: Ints) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(values, np.int64))
    return pa.Array.from_buffers(pa.int64(), len(values), [None, buffer])


def repeated(text: str, rows: int) -> pa.Array:
    zeros = pa.Array.from_buffers(pa.int32(), rows, [None, pa.py_buffer(np.zeros(rows, np.int32))])
    return pa.DictionaryArray.from_arrays(zeros, from_texts([text]), safe=False)


def distinct(column: pa.Array | pa.ChunkedArray) -> tuple[Ints, list[str]]:
    """Any column as texts, each converted once: row i holds `texts[codes[i]]`. A null is an empty text."""
    array = whole(column)
    if pa.types.is_null(array.type):
        return np.zeros(len(array), np.int32), [""]
    encoded = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
    texts = [text or "" for text in encoded.dictionary.cast(pa.large_string()).to_pylist()]
    codes = to_numpy(encoded.indices.cast(pa.int32()), np.int32, len(texts))
    return codes, [*texts, ""] if encoded.null_count else texts


def to_texts(column: pa.Array | pa.ChunkedArray) -> list[str]:
    codes, texts = distinct(column)
    return [texts[code] for code in codes.tolist()]


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())
