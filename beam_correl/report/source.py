"""What a page is made from: a folder of results, or the same in memory."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from beam_correl.core.results import Sketch
from beam_correl.core.sketch import PART, Album
from beam_correl.core.time import Clock
from beam_correl.io.checkpoint import Checkpoint, Group
from beam_correl.io.stored import StoredResults, in_windows
from beam_correl.io.tables import clock_of
from beam_correl.report.record import RunRecord

RECORD = "_report.bin"

Reader = Callable[[str, Collection[int] | None, Sequence[str] | None], pa.Table]


@dataclass(frozen=True)
class Source:
    clock: Clock
    read: Reader  # a table's rows in some windows or all, with some columns or all
    sketches: Callable[[Group], Sequence[Sketch]]  # of earlier windows
    record: RunRecord
    rejected: pa.Table | None = None

    @classmethod
    def of_folder(cls, location: str) -> "Source":
        stored = StoredResults(location)
        root, checkpoints = stored.output.root, stored.output.checkpoints
        checkpoint = checkpoints.load(parts=False) if checkpoints.exists() else Checkpoint({})
        record = root.load(RECORD) if RECORD in root.names() else RunRecord()

        def sketches(group: Group) -> Sequence[Sketch]:
            files = checkpoint.models[group].parts if group in checkpoint.models else {}
            try:
                parts = {
                    name: checkpoints.folder.load(files[name]) for name in files if name.startswith(PART)
                }
            except FileNotFoundError:  # a run at work has moved on since the head was read
                parts = checkpoints.load().models[group].parts
            return Album().restored(parts).sketches

        rejected = [file.read() for file in stored.output.files("rejected")]
        return cls(
            stored.clock,
            stored.read,
            sketches,
            replace(record, settings=checkpoint.settings or record.settings),
            pa.concat_tables(rejected) if rejected else None,
        )

    @classmethod
    def of_tables(cls, tables: Mapping[str, pa.Table], checkpoint: Checkpoint, record: RunRecord) -> "Source":
        def read(table: str, as_of: Collection[int] | None, columns: Sequence[str] | None) -> pa.Table:
            return in_windows(tables[table] if columns is None else tables[table].select(columns), as_of)

        def sketches(group: Group) -> Sequence[Sketch]:
            return Album().restored(checkpoint.models[group].parts).sketches

        return cls(clock_of(tables["windows"].schema), read, sketches, record)
