"""The `labels` table: one Parquet file, which appears whole or not at all."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beam_correl.core.arrays import Ints
from beam_correl.core.errors import InputError
from beam_correl.read import arrow
from beam_correl.store.output import OutputFolder
from beam_correl.store.tables import FORMAT_VERSION

_FILE = "labels.parquet"


class LabelsFolder:
    """Refuses a folder that it may not write to, before any work is done."""

    def __init__(self, location: str, overwrite: bool) -> None:
        output = OutputFolder(location)
        holds_other_results = output.holds_results()
        self._folder = output.root / "labels"
        names = [name for name in self._folder.names() if not name.startswith((".", "_"))]
        if foreign := [name for name in names if name != _FILE]:
            raise InputError(
                f"{self._folder.location} holds {foreign[0]}, which beam-correl did not write. "
                "Move it, or choose another --output."
            )
        if (names or holds_other_results) and not overwrite:
            raise InputError(f"{location} already holds results. Give --overwrite, or another --output.")

    def write(self, stretches: Iterable[tuple[Ints, Ints]], groups: Sequence[str] | None) -> None:
        """A stretch gives its rows' places in `groups`, and their clusters. A negative cluster is noise."""
        fields = [("row", pa.int64()), ("cluster", pa.int64()), *([("group", pa.string())] if groups else [])]
        schema, first = pa.schema(fields, {"beam_correl.format": str(FORMAT_VERSION)}), 0
        with self._folder.create(_FILE) as stream, pq.ParquetWriter(stream, schema) as writer:
            for owners, clusters in stretches:
                is_valid = pa.py_buffer(np.packbits(clusters >= 0, bitorder="little"))
                columns = [
                    arrow.from_ints(first + np.arange(len(clusters))),
                    pa.Array.from_buffers(pa.int64(), len(clusters), [is_valid, pa.py_buffer(clusters)]),
                ]
                if groups:
                    columns.append(arrow.from_texts(groups).take(arrow.from_ints(owners)).cast(pa.string()))
                writer.write_table(pa.Table.from_arrays(columns, schema=schema))
                first += len(clusters)
