"""The folder of results: a Parquet folder per table, and the checkpoint."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

import pyarrow as pa
import pyarrow.parquet as pq

from beam_correl.core.errors import InputError
from beam_correl.core.time import Clock
from beam_correl.io.checkpoint import CheckpointFolder, Group, group_tag
from beam_correl.io.folder import UNFINISHED, Folder
from beam_correl.io.tables import FORMAT_VERSION, HISTORY, TABLES, GroupResult, schema, to_table

_ROWS_PER_GROUP = 250_000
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
]
_EMPTY = "empty.parquet"  # lets a table with no rows be opened
_FILE = re.compile(r"(?P<group>all|[0-9a-f]{16})-(?P<sequence>\d{12}|latest)\.parquet")


class OutputFolder:
    """A history file is named after its group and its first window's sequence number."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.root = Folder(location)
        self.checkpoints = CheckpointFolder(self.root / "_checkpoint")

    def holds_results(self) -> bool:
        self.root.names()  # refuses a file in the folder's place
        return self.checkpoints.exists() or any(True for _ in self._own_files())

    def refuse_foreign_files(self) -> None:
        """A stranger's file in a table's folder would be read as part of the table."""
        for table in TABLES:
            for name in (self.root / table).names():
                if not _is_own(name) and not name.startswith((".", "_")):
                    raise InputError(
                        f"{(self.root / table).location} holds {name}, which beam-correl did not write. "
                        "Move it, or choose another --output."
                    )

    def discard_from(self, sequences: Mapping[Group, int]) -> None:
        """Remove the results that are newer than a checkpoint, whose groups have reached `sequences`."""
        reached = {group_tag(group): sequence for group, sequence in sequences.items()}
        for folder, name in self._own_files():
            match = _FILE.fullmatch(name)
            if match and match["sequence"] == "latest":
                is_kept = match["group"] in reached
            else:
                is_kept = name == _EMPTY or bool(
                    match and int(match["sequence"]) < reached.get(match["group"], 0)
                )
            if not is_kept:
                folder.delete(name)
        self.checkpoints.discard_unsaved()

    def prepare(self, clock: Clock, grouped: bool) -> None:
        for table in TABLES:
            self._write(table, _EMPTY, [], clock, grouped)

    def write(self, results: Sequence[GroupResult]) -> None:
        """Add windows, and replace `latest`. Writing the same results again changes nothing."""
        ordered = sorted(results, key=lambda pair: (pair[0] or "", pair[1].is_latest, pair[1].sequence))
        for (group, is_latest), alike in groupby(ordered, lambda pair: (pair[0], pair[1].is_latest)):
            some = list(alike)
            first = some[0][1]
            name = f"{group_tag(group)}-{'latest' if is_latest else format(first.sequence, '012d')}.parquet"
            for table in ("latest",) if is_latest else HISTORY:
                if table != "events" or any(result.events for _, result in some):
                    self._write(table, name, some[-1:] if is_latest else some, first.clock, group is not None)

    def files(self, table: str) -> Iterator[pq.ParquetFile]:
        folder = self.root / table
        for name in filter(_is_own, folder.names()):
            with folder.open(name) as stream:
                file = pq.ParquetFile(stream)
                version = int((file.schema_arrow.metadata or {}).get(b"beam_correl.format", 0))
                if version > FORMAT_VERSION:
                    raise InputError(f"{folder.location} has format {version}, from a newer beam-correl.")
                yield file

    def _write(
        self, table: str, name: str, results: Sequence[GroupResult], clock: Clock, grouped: bool
    ) -> None:
        target = schema(table, clock, grouped)
        options = {"use_dictionary": _DICTIONARY_COLUMNS, "write_statistics": ["as_of", "window_end"]}
        with (
            (self.root / table).create(name) as stream,
            pq.ParquetWriter(stream, target, **options) as writer,
        ):
            for some in _bounded(results) if table == "assignments" else [results]:
                rows: pa.Table = to_table(table, some, clock, grouped)
                if rows.num_rows:
                    writer.write_table(rows)

    def _own_files(self) -> Iterator[tuple[Folder, str]]:
        for table in TABLES:
            folder = self.root / table
            yield from (
                (folder, name) for name in folder.names() if _is_own(name) or name.startswith(UNFINISHED)
            )


def _is_own(name: str) -> bool:
    return name == _EMPTY or bool(_FILE.fullmatch(name))


def _bounded(results: Sequence[GroupResult]) -> Iterator[Sequence[GroupResult]]:
    start = rows = 0
    for stop, (_, result) in enumerate(results, 1):
        rows += len(result.assignments.streams)
        if rows >= _ROWS_PER_GROUP or stop == len(results):
            yield results[start:stop]
            start, rows = stop, 0
