"""Tables whose columns have types: Feather and numpy files, and tables in memory."""

import json
import uuid
from typing import Any

import numpy as np
import pyarrow as pa

from beam_correl.core import InputError, arrow, quoted
from beam_correl.read.files import File
from beam_correl.read.formats.table import LEVELS, ArrowTable, RawTable


def read_feather(file: File, is_stream: bool) -> RawTable:
    with file.open() as raw:
        table = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(raw).read_all()
    return ArrowTable(file.name, simplified(table))


def read_npy(file: File) -> RawTable:
    try:
        with file.open() as raw:
            array = np.load(raw, allow_pickle=False)
    except ValueError as error:
        raise InputError(f"Cannot read {file.name} as an array of numbers: {error}") from None
    return ArrowTable(file.name, _from_numpy(array, file.name))


def table_in_memory(table: Any) -> RawTable:
    """A pandas, polars or Arrow table, or a numpy array."""
    if hasattr(table, "iloc") and hasattr(table, "columns"):
        table = _from_pandas(table)
    elif isinstance(table, np.ndarray):
        table = _from_numpy(table, "The array")
    elif hasattr(table, "to_arrow"):
        table = table.to_arrow()
    if (
        not hasattr(table, "__arrow_c_stream__")
        or isinstance(table, pa.ChunkedArray)
        or hasattr(table, "iloc")
    ):
        raise InputError(
            f"Expected a pandas, polars or Arrow table or a numpy array, not {type(table).__name__}."
        )
    table = table if isinstance(table, pa.Table) else pa.RecordBatchReader.from_stream(table).read_all()
    if not len(table):
        raise InputError("The table has no rows.")
    return ArrowTable("the table", simplified(table))


def is_simple(schema: pa.Schema) -> bool:
    """Whether `simplified` has nothing to do. It looks at as little as it can, as there may be a million columns."""
    kinds = {kind.id: kind for kind in schema.types}.values()
    if any(
        pa.types.is_struct(kind) or _is_uuid(kind) or isinstance(kind, pa.BaseExtensionType) for kind in kinds
    ):
        return False
    return pa.int64() not in kinds or not any(map(_period, schema))


def simplified(table: pa.Table) -> pa.Table:
    """With the fields of structs as columns such as tags.host, UUIDs as text, and pandas' periods as their starts."""
    if is_simple(table.schema):
        return table
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return pa.table(list(map(_simple_column, table.schema, table.columns)), table.column_names)


def _simple_column(field: pa.Field, column: pa.ChunkedArray) -> arrow.Column:
    stored = arrow.whole(column)
    stored = stored.storage if isinstance(field.type, pa.BaseExtensionType) else stored
    if frequency := _period(field):
        try:
            from pandas import PeriodIndex
        except ImportError:
            raise InputError(f"Column {quoted(field.name)} holds pandas' periods. Install pandas.") from None
        ordinals = arrow.to_numpy(stored, np.int64, np.iinfo(np.int64).min)
        return pa.array(PeriodIndex.from_ordinals(ordinals, freq=frequency).to_timestamp())
    if _is_uuid(stored.type):
        encoded = stored.dictionary_encode()
        texts = [str(uuid.UUID(bytes=value)) for value in encoded.dictionary.to_pylist()]
        return arrow.from_texts(texts).take(encoded.indices)
    return stored


def _is_uuid(kind: pa.DataType) -> bool:
    return bool(pa.types.is_fixed_size_binary(kind) and kind.byte_width == 16)


def _period(field: pa.Field) -> str | None:
    """The frequency. Arrow knows the type only once pandas has registered it."""
    if getattr(field.type, "extension_name", None) == "pandas.period":
        return str(field.type.freq)
    metadata = field.metadata or {}
    is_period = metadata.get(b"ARROW:extension:name") == b"pandas.period"
    return str(json.loads(metadata[b"ARROW:extension:metadata"])["freq"]) if is_period else None


def _from_numpy(array: np.ndarray, name: str) -> pa.Table:
    if array.dtype.names and array.ndim == 1:
        return pa.table({field: array[field] for field in array.dtype.names})
    if array.ndim != 2 or array.dtype.kind not in "fiub":
        raise InputError(
            f"{name} has shape {array.shape} and type {array.dtype}. It needs numbers, with a row for each "
            "tick and a column for each stream."
        )
    columns = np.ma.filled(array.astype(np.float64, order="F"), np.nan).T
    # Without ticks, a first column of whole numbers would pass for them.
    arrays = [
        arrow.from_numpy(np.arange(len(array))),
        *(arrow.from_numpy(one, pa.float64()) for one in columns),
    ]
    return pa.table(arrays, ["tick", *(f"column {i + 1}" for i in range(len(columns)))])


def _from_pandas(frame: Any) -> pa.Table:
    """The index becomes columns, under the names that pandas gives it in Parquet."""
    names, arrays = [], []
    for level, name in enumerate(frame.index.names):
        names.append(f"__index_level_{level}__" if name is None or name in frame.columns else str(name))
        arrays.append(_array(frame.index.get_level_values(level)))
    for name, column in frame.items():
        names.append(LEVELS.join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name))
        arrays.append(_array(column))
    return pa.Table.from_arrays(arrays, names)


def _array(column: Any) -> pa.Array:
    if str(column.dtype).startswith("period"):
        column = column.array.to_timestamp()
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):  # mixed objects, read as they are spelled
        return arrow.from_texts([str(cell) for cell in column])
