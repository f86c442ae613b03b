"""The folder of results: a Parquet folder per table, and the checkpoint."""

import hashlib
import json
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby

import pyarrow as pa
import pyarrow.parquet as pq

from beam_correl.core import Clock, Group, InputError
from beam_correl.core.arrow import numbers
from beam_correl.core.paths import Location
from beam_correl.store.checkpoint import Checkpoint, CheckpointFolder, group_tag
from beam_correl.store.folder import UNFINISHED, Folder
from beam_correl.store.guard import EMPTY, RESULTS, TABLE_FILE
from beam_correl.store.renewal import GrowingFile, RenewedFile, WindowRows
from beam_correl.store.retention import Retention
from beam_correl.store.tables import (
    COLUMNS,
    FORMAT_VERSION,
    REJECTED,
    TRANSFORMS_TABLE,
    GroupResult,
    clock_of,
    file_metadata,
    rejected_table,
    row_count,
    schema,
    to_table,
    transforms_table,
    widened,
)
from beam_correl.ticks.choices import Choices
from beam_correl.ticks.sequencer import Rejected

_HISTORY = ("assignments", "clusters", "events", "windows")  # once `windows` has a window, they all do
_CONTENTS = "beam_correl.contents"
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
    "alert",
]
_MOST_BYTES_GROWING = 256 * 2**20  # of all the files whose rows a follower keeps in memory


class OutputFolder:
    """A history file is named after its group and its first window's sequence number, and lists its windows."""

    product = RESULTS

    def __init__(self, location: Location | Folder) -> None:
        self.root = location if isinstance(location, Folder) else Folder(location)
        self.checkpoints = CheckpointFolder(self.root / str(self.product.state_folder))
        self.file_counts: Counter[str] = Counter()  # of each history table: how many `append` has made
        self.retention: Retention | None = None
        self._growing: dict[tuple[str, Group], GrowingFile] = {}
        self._growing_bytes = 0
        self._latest: dict[Group, RenewedFile] = defaultdict(RenewedFile)
        self._choices: dict[Group, Choices] = {}

    def discard_from(self, sequences: Mapping[Group, int], rejected: int = 0) -> None:
        """Remove what is newer than a checkpoint: one that has reached `sequences`, and `rejected` records."""
        for table in self.product.tables:
            folder, newest = self.root / table, {}
            counts = {None: rejected} if table == REJECTED else sequences
            reached = {group_tag(group): count for group, count in counts.items()}
            for name in folder.names():
                match = TABLE_FILE.fullmatch(name)
                if not match:
                    is_kept = not name.startswith(UNFINISHED)
                elif match["sequence"] == "latest":
                    is_kept = match["group"] in reached
                elif is_kept := int(match["sequence"]) < reached.get(match["group"], 0):
                    newest[match["group"]] = name
                if not is_kept:
                    folder.delete(name)
            for tag, name in newest.items():
                self._shorten(table, name, reached[tag])
        self.checkpoints.discard_unsaved()
        self.root.discard_unfinished()

    def prepare(self, clock: Clock, grouped: bool) -> None:
        for table in RESULTS.tables:
            self._upgrade(table)
            self._write(table, EMPTY, schema(table, clock, grouped), [], [])

    def _upgrade(self, table: str) -> None:
        """Give an earlier format's files today's columns, so that any tool reads the folder as one table.

        Each file is replaced in one step, and the empty one last. After a kill, the next run does the rest.
        """
        folder = self.root / table
        names = folder.names()

        def is_narrow(name: str) -> bool:
            try:
                with self._opened(table, name) as file:
                    return not COLUMNS[table].keys() <= set(file.schema_arrow.names)
            except InputError:  # whoever reads a damaged file is told; the empty one is about to be replaced
                return name == EMPTY

        if EMPTY in names and not is_narrow(EMPTY):
            return
        for name in filter(is_narrow, filter(TABLE_FILE.fullmatch, names)):
            with folder.open(name) as stream:
                file = pq.ParquetFile(pa.BufferReader(stream.read()))
            target = schema(table, clock_of(file.schema_arrow), "group" in file.schema_arrow.names)
            parts = (widened(file.read_row_group(index), target) for index in range(file.num_row_groups))
            self._write(table, name, target, parts, self._contents(table, name))

    def write(self, results: Sequence[GroupResult]) -> None:
        """Add the windows that the folder lacks, and replace `latest`.

        A runner may give windows in any order, and give them again in other bundles.
        """
        for group, windows in self._without_latest(results):
            for table in _HISTORY:
                written = self._written(table, group, min(windows), max(windows))
                missing = enumerate(sequence for sequence in windows if sequence not in written)
                for _, consecutive in groupby(missing, lambda pair: pair[1] - pair[0]):
                    self._add(table, group, [windows[sequence] for _, sequence in consecutive], grow=False)

    def append(self, results: Sequence[GroupResult], grow: bool = False) -> None:
        """`write` for a sole writer whose windows are all new, so that it need not list the folder.

        With `grow`, which is for a follower, a few windows join the newest file in place of making another
        small one, and files are replaced in a way that does not disturb their readers.
        """
        for group, windows in self._without_latest(results, grow):
            every = list(windows.values())
            for is_new, some in (
                self.retention.by_period(group, every) if self.retention else [(False, every)]
            ):
                for table in _HISTORY:
                    if is_new:
                        self._close(table, group)
                    self._add(table, group, some, grow)

    @contextmanager
    def expiring(self) -> Iterator[None]:
        """Save a checkpoint within this, and old files go after it. It counts those that will be left."""

        def last_closing(name: str) -> int:
            with self._opened("windows", name) as file:
                return int(numbers(file.read(["as_of"])[0])[-1])

        retention = self.retention
        expired = (
            retention.expired(self.root, self._contents, last_closing, self.file_counts) if retention else {}
        )
        yield
        for table, names in expired.items():
            for name in names:
                (self.root / table).delete(name)

    def write_transforms(self, groups: Mapping[Group, Choices]) -> None:
        """Replace the file of each group whose choices have changed since this run last wrote it."""
        for group, choices in groups.items():
            if self._choices.get(group) is not choices:
                rows = transforms_table({group: choices}, group is not None)
                self._write(TRANSFORMS_TABLE, f"{group_tag(group)}-latest.parquet", rows.schema, [rows], [])
                self._choices[group] = choices

    def append_rejected(self, records: Sequence[Rejected], first: int, grouped: bool) -> None:
        """For a sole writer, which has written `first` records before."""
        if records:
            self._extend(REJECTED, None, rejected_table(records, grouped), [(first, len(records))])

    def write_rejected(self, records: Sequence[Rejected], grouped: bool) -> None:
        """For a runner. A bundle that is retried replaces its file; a replay cut otherwise repeats records."""
        if records:
            digest = hashlib.sha256(repr(records).encode()).hexdigest()[:16]
            rows = rejected_table(records, grouped)
            self._write(REJECTED, f"{digest}-{0:012d}.parquet", rows.schema, [rows], [])

    def files(self, table: str) -> Iterator[pq.ParquetFile]:
        for name in (self.root / table).names():
            if name == EMPTY or TABLE_FILE.fullmatch(name):
                with suppress(FileNotFoundError), self._opened(table, name) as file:  # it has just expired
                    yield file

    def holds_windows(self) -> bool:
        return any(
            TABLE_FILE.fullmatch(name)
            for table in ("windows", "latest")
            for name in (self.root / table).names()
        )

    def missing_files(self, checkpoint: Checkpoint) -> list[str]:
        """A sentence for each table that has fewer files than it had at the checkpoint."""
        sentences = []
        for table, count in checkpoint.progress.get("files", {}).items():
            if (
                missing := count - sum(map(bool, map(TABLE_FILE.fullmatch, (self.root / table).names())))
            ) > 0:
                location = (self.root / table).location
                sentences.append(
                    f"{location} lacks {missing:,} of its {count:,} files, so some windows are missing."
                )
        return sentences

    @contextmanager
    def _opened(self, table: str, name: str) -> Iterator[pq.ParquetFile]:
        folder = self.root / table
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

    def _without_latest(
        self, results: Sequence[GroupResult], grow: bool = False
    ) -> Iterator[tuple[Group, dict[int, GroupResult]]]:
        """Each group's windows by sequence number, in order. Its `latest` is written after them."""
        ordered = sorted(results, key=lambda pair: (pair[0] or "", pair[1].is_latest, pair[1].sequence))
        for (group, is_latest), alike in groupby(ordered, lambda pair: (pair[0], pair[1].is_latest)):
            some = list(alike)
            if is_latest:
                rows = to_table("latest", some[-1:], some[-1][1].clock, group is not None)
                data = self._latest[group].with_rows(rows, _encoded) if grow else _encoded([rows], [], 0)
                with (self.root / "latest").create(f"{group_tag(group)}-latest.parquet") as stream:
                    stream.write(data)
            else:
                yield group, {pair[1].sequence: pair for pair in some}

    def _add(self, table: str, group: Group, windows: list[GroupResult], grow: bool) -> None:
        contents = [(result.sequence, row_count(table, result)) for _, result in windows]
        clock, grouped, size = windows[0][1].clock, group is not None, sum(rows for _, rows in contents)
        if not size and table == "events":
            return
        if grow and size < _ROWS_PER_GROUP:
            self._extend(table, group, to_table(table, windows, clock, grouped), contents)
            return
        self._close(table, group)
        parts = _bounded(windows) if table == "assignments" else [windows]
        tables = (to_table(table, some, clock, grouped) for some in parts)
        self._write(table, _name(group, contents[0][0]), schema(table, clock, grouped), tables, contents)
        self.file_counts[table] += 1

    def _extend(self, table: str, group: Group, rows: pa.Table, contents: WindowRows) -> None:
        file = self._close(table, group)
        if file is None or (data := file.with_rows(rows, contents, _encoded)) is None:
            has_room = self._growing_bytes < _MOST_BYTES_GROWING
            file = GrowingFile(_name(group, contents[0][0]))
            data = file.with_rows(rows, contents, _encoded) if has_room else _encoded([rows], contents, 0)
            self.file_counts[table] += 1
        with (self.root / table).create(file.name) as stream:
            stream.write(data)
        if file.size:
            self._growing[table, group] = file
            self._growing_bytes += file.size

    def _close(self, table: str, group: Group) -> GrowingFile | None:
        file = self._growing.pop((table, group), None)
        self._growing_bytes -= file.size if file else 0
        return file

    def _shorten(self, table: str, name: str, sequence: int) -> None:
        """Cut off the windows from `sequence` on."""
        contents = self._contents(table, name)
        kept = [entry for entry in contents if entry[0] < sequence]
        if len(kept) < len(contents):
            with self._opened(table, name) as file:
                rows = file.read().slice(0, sum(count for _, count in kept))
            metadata = file_metadata(rows.column_names)
            self._write(table, name, rows.schema.with_metadata(metadata), [rows], kept)

    def _written(self, table: str, group: Group, first: int, last: int) -> set[int]:
        """Which windows the table has, looking only at the files that may hold `first` to `last`."""
        names = [name for name in (self.root / table).names() if name.startswith(f"{group_tag(group)}-")]
        start, stop = (bisect_right(names, _name(group, sequence)) for sequence in (first, last))
        nearby = names[max(0, start - 1) : stop]
        return {sequence for name in nearby for sequence, _ in self._contents(table, name)}

    def _contents(self, table: str, name: str) -> WindowRows:
        with self._opened(table, name) as file:
            listed = (file.metadata.metadata or {}).get(_CONTENTS.encode(), "[]")
        return [(sequence, rows) for sequence, rows in json.loads(listed)]

    def _write(
        self, table: str, name: str, target: pa.Schema, parts: Iterable[pa.Table], contents: WindowRows
    ) -> None:
        with (self.root / table).create(name) as stream:
            _write_parquet(stream, target, parts, contents)


def _write_parquet(
    stream: pa.NativeFile, target: pa.Schema, parts: Iterable[pa.Table], contents: WindowRows, skip: int = 0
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


def _encoded(parts: list[pa.Table], contents: WindowRows, start: int) -> bytes:
    stream = pa.BufferOutputStream()
    _write_parquet(stream, parts[0].schema, parts, contents, start)
    return bytes(stream.getvalue())


def _name(group: Group, sequence: int) -> str:
    return f"{group_tag(group)}-{sequence:012d}.parquet"


def _bounded(results: Sequence[GroupResult]) -> Iterator[Sequence[GroupResult]]:
    start = rows = 0
    for stop, (_, result) in enumerate(results, 1):
        rows += len(result.assignments.streams)
        if rows >= _ROWS_PER_GROUP or stop == len(results):
            yield results[start:stop]
            start, rows = stop, 0
