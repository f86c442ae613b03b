"""Answer in the kind of table that the caller uses."""

from importlib import import_module
from typing import Any

import pyarrow as pa

LIBRARIES = ("pandas", "polars", "pyarrow")


def library_of(table: Any) -> str | None:
    library = "pandas" if hasattr(table, "iloc") else type(table).__module__.partition(".")[0]
    return library if library in LIBRARIES else None


def converted(table: pa.Table, library: str | None) -> Any:
    if library == "polars":
        return import_module("polars").from_arrow(table)
    is_large = table.num_rows > 100_000  # threads cost a small table more than they save
    return table.to_pandas(use_threads=is_large) if library == "pandas" else table
