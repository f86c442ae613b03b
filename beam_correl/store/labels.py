"""The `labels` table: one Parquet file, which appears whole or not at all."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beam_correl.core import Ints, arrow
from beam_correl.store.folder import Folder
from beam_correl.store.guard import LABELS, guard
from beam_correl.store.tables import FORMAT_VERSION

_FILE = "labels.parquet"


class LabelsFolder:
    """Refuses a folder that it may not write to, before any work is done."""

    def __init__(self, location: str, overwrite: bool) -> None:
        guard(Folder(location), LABELS, overwrite=overwrite)
        self._folder = Folder(location) / "labels"

    def write(self, stretches: Iterable[tuple[Ints, Ints]], groups: Sequence[str] | None) -> None:
        """A stretch gives its rows' places in `groups`, and their clusters. A negative cluster is noise."""
        fields = [("row", pa.int64()), ("cluster", pa.int64()), *([("group", pa.string())] if groups else [])]
        schema, first = pa.schema(fields, {"beam_correl.format": str(FORMAT_VERSION)}), 0
        with self._folder.create(_FILE) as stream, pq.ParquetWriter(stream, schema) as writer:
            for owners, clusters in stretches:
                columns = [arrow.from_numpy(first + np.arange(len(clusters))), arrow.from_ids(clusters)]
                if groups:
                    columns.append(arrow.from_texts(groups).take(arrow.from_numpy(owners)))
                writer.write_table(pa.Table.from_arrays(columns, schema=schema))
                first += len(clusters)
