"""pandas, polars and Arrow tables."""

from typing import Any

import pyarrow as pa

from beam_correl.core import arrow
from beam_correl.core.errors import InputError
from beam_correl.read.formats.table import LEVELS, ArrowTable, RawTable

_NAME = "the table"


def table_in_memory(table: Any) -> RawTable:
    if hasattr(table, "iloc") and hasattr(table, "columns"):
        table = _from_pandas(table)
    elif hasattr(table, "to_arrow"):
        table = table.to_arrow()
    if (
        not hasattr(table, "__arrow_c_stream__")
        or isinstance(table, pa.ChunkedArray)
        or hasattr(table, "iloc")
    ):
        raise InputError(f"Expected a pandas, polars or Arrow table, not {type(table).__name__}.")
    table = table if isinstance(table, pa.Table) else pa.RecordBatchReader.from_stream(table).read_all()
    if not len(table):
        raise InputError("The table has no rows.")
    return ArrowTable(_NAME, table)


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
