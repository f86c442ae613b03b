"""Read a folder of results back, without Beam."""

import os
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_correl.core.arrow import filtered, numbers
from beam_correl.core.errors import InputError
from beam_correl.core.time import Clock
from beam_correl.store.checkpoint import Checkpoint
from beam_correl.store.output import OutputFolder
from beam_correl.store.tables import clock_of


class StoredResults:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.output = OutputFolder(location)
        schema = next((file.schema_arrow for file in self.output.files("windows")), None)
        if schema is None:
            raise InputError(
                f"{self.output.root.location} holds no results. Make some with `beam-correl cluster`."
            )
        self.clock: Clock = clock_of(schema)
        self.is_grouped = "group" in schema.names

    def read(
        self,
        table: str,
        as_of: Collection[int] | None = None,
        columns: Sequence[str] | None = None,
        **equal: str | None,
    ) -> pa.Table:
        """A table's rows, in the windows that closed at `as_of`, with these values in these columns."""
        pieces = []
        for file in self.output.files(table):
            pieces.append(
                pa.Table.from_batches([], file.schema_arrow).select(columns or file.schema_arrow.names)
            )
            column = file.schema_arrow.get_field_index("as_of")
            for index in range(file.num_row_groups):
                span = file.metadata.row_group(index).column(column).statistics
                if as_of is None or any(span.min_raw <= time <= span.max_raw for time in as_of):
                    rows = in_windows(file.read_row_group(index, columns), as_of)
                    for name, value in equal.items():
                        rows = rows if value is None else rows.filter(pc.equal(rows[name], value))
                    pieces.append(rows)
        return pa.concat_tables(pieces)

    def checkpoint(self) -> Checkpoint:
        if not self.output.checkpoints.exists():
            raise InputError(f"{self.output.root.location} has no checkpoint: only a local run keeps one.")
        return self.output.checkpoints.load()


def in_windows(rows: pa.Table, as_of: Collection[int] | None) -> pa.Table:
    return rows if as_of is None else filtered(rows, np.isin(numbers(rows["as_of"]), list(as_of)))
