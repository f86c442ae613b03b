"""One of a table's files. Its footer lists the windows in it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from beam_correl.core import InputError
from beam_correl.store.folder import Folder
from beam_correl.store.tables import FORMAT_VERSION, file_metadata

# For each window: its sequence number, its number of rows and, in a file that groups share, its group's tag.
Listing = Sequence[Sequence[Any]]

_CONTENTS = "beam_correl.contents"
_DICTIONARY_COLUMNS = [
    "group",
    "window_start",
    "window_end",
    "as_of",
    "stream",
    "cluster",
    "medoid",
    "status",
    "kind",
    "alert",
]


@contextmanager
def opened(folder: Folder, name: str) -> Iterator[pq.ParquetFile]:
    with folder.open(name) as stream:
        try:
            file = pq.ParquetFile(stream)
        except (pa.ArrowException, OSError) as error:
            raise InputError(
                f"{(folder / name).location} is damaged: {error} Restore it, or remove it and lose its windows."
            ) from error
        version = int((file.schema_arrow.metadata or {}).get(b"beam_correl.format", 0))
        if version > FORMAT_VERSION:
            raise InputError(f"{folder.location} has format {version}, from a newer beam-correl.")
        yield file


def listing(folder: Folder, name: str) -> Listing:
    with opened(folder, name) as file:
        return list(json.loads((file.metadata.metadata or {}).get(_CONTENTS.encode(), "[]")))


def read(folder: Folder, name: str) -> pa.Table:
    """With the metadata that it is written again with."""
    with opened(folder, name) as file:
        rows = file.read()
    return rows.replace_schema_metadata(file_metadata(rows.column_names))


def write(
    folder: Folder, name: str, target: pa.Schema, parts: Iterable[pa.Table], contents: Listing = ()
) -> None:
    with folder.create(name) as stream:
        _write_parquet(stream, target, parts, contents)


def _write_parquet(
    stream: pa.NativeFile, target: pa.Schema, parts: Iterable[pa.Table], contents: Listing, skip: int = 0
) -> None:
    options = {
        "use_dictionary": _DICTIONARY_COLUMNS,
        "write_statistics": ["as_of", "window_end"],
        # Measured values do not shrink.
        "compression": {one.name: "none" if one.type == pa.float64() else "snappy" for one in target},
    }
    with pq.ParquetWriter(stream, target, **options) as writer:
        stream.write(bytes(skip))  # the footer says where the rows are, so readers never look here
        for rows in filter(len, parts):
            writer.write_table(rows)
        writer.add_key_value_metadata({_CONTENTS: json.dumps(contents)})


def encoded(parts: list[pa.Table], contents: Listing, start: int) -> bytes:
    stream = pa.BufferOutputStream()
    _write_parquet(stream, parts[0].schema, parts, contents, start)
    return bytes(stream.getvalue())
