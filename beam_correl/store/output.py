"""The folder of results: a Parquet folder per table, and the checkpoint."""

import hashlib
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import compress, groupby

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beam_correl.core import Clock, Group, InputError
from beam_correl.core.arrow import filtered
from beam_correl.core.paths import Location
from beam_correl.store import parquet, sharing
from beam_correl.store.checkpoint import Checkpoint, CheckpointFolder, are_many, group_tag
from beam_correl.store.folder import UNFINISHED, Folder
from beam_correl.store.guard import EMPTY, RESULTS, TABLE_FILE
from beam_correl.store.renewal import GrowingFile, RenewedFile, WindowRows
from beam_correl.store.retention import Retention
from beam_correl.store.sharing import SHARED
from beam_correl.store.tables import (
    COLUMNS,
    REJECTED,
    TRANSFORMS_TABLE,
    GroupResult,
    clock_of,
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
_ROWS_PER_GROUP = 250_000
_MOST_BYTES_GROWING = 256 * 2**20  # of all the files whose rows a follower keeps in memory


class OutputFolder:
    """A history file is named after its group and its first window's sequence number.

    A batch with many groups writes files that they share, which are numbered in turn.
    """

    product = RESULTS

    def __init__(self, location: Location | Folder) -> None:
        self.root = location if isinstance(location, Folder) else Folder(location)
        self.checkpoints = CheckpointFolder(self.root / str(self.product.state_folder))
        self.file_counts: Counter[str] = Counter()  # of each history table: how many `append` has made
        self.retention: Retention | None = None
        self._growing: dict[tuple[str, Group], GrowingFile] = {}
        self._growing_bytes = 0
        self._latest: dict[Group, RenewedFile] = defaultdict(RenewedFile)
        self._unshared: set[str] = set()
        self._choices: dict[Group, Choices] = {}

    def discard_from(
        self, sequences: Mapping[Group, int], rejected: int = 0, is_revision: bool = False
    ) -> None:
        """Remove what is newer than a checkpoint: one that has reached `sequences`, and `rejected` records.

        A revision takes some groups further back, into files that a checkpoint covers.
        """
        for table in self.product.tables:
            folder, newest, shared = self.root / table, {}, []
            counts = {None: rejected} if table == REJECTED else sequences
            reached = {group_tag(group): count for group, count in counts.items()}
            for name in folder.names():
                match = TABLE_FILE.fullmatch(name)
                if not match:
                    is_kept = not name.startswith(UNFINISHED)
                elif match["sequence"] == "latest":
                    is_kept = match["group"] in reached or (match["group"] == SHARED and bool(reached))
                elif is_kept := match["group"] == SHARED:
                    shared.append(name)
                elif is_kept := int(match["sequence"]) < reached.get(match["group"], 0):
                    newest[match["group"]] = name
                if not is_kept:
                    folder.delete(name)
            for name in newest.values():
                _shorten(folder, name, reached)
            for name in reversed(shared):
                if not _shorten(folder, name, reached) and not is_revision:
                    break
        self.checkpoints.discard_unsaved()
        self.root.discard_unfinished()

    def prepare(self, clock: Clock, grouped: bool) -> None:
        for table in RESULTS.tables:
            self._upgrade(table)
            parquet.write(self.root / table, EMPTY, schema(table, clock, grouped), [], [])

    def _upgrade(self, table: str) -> None:
        """Give an earlier format's files today's columns, so that any tool reads the folder as one table.

        Each file is replaced in one step, and the empty one last. After a kill, the next run does the rest.
        """
        folder = self.root / table
        names = folder.names()

        def is_narrow(name: str) -> bool:
            try:
                with parquet.opened(self.root / table, name) as file:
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
            parquet.write(self.root / table, name, target, parts, parquet.listing(self.root / table, name))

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
        if not grow and not self.retention:
            results = self._without_shared(results)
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
        expired = self.retention.expired(self.root, self.file_counts) if self.retention else {}
        yield
        for table, names in expired.items():
            for name in names:
                (self.root / table).delete(name)

    def write_transforms(self, groups: Mapping[Group, Choices]) -> None:
        """Replace the file of each group whose choices have changed since this run last wrote it."""
        changed = {group: one for group, one in groups.items() if self._choices.get(group) is not one}
        if changed and are_many(groups):
            sharing.replace_latest(self.root / TRANSFORMS_TABLE, transforms_table(groups, True))
        else:
            for group, choices in changed.items():
                self._unshare(TRANSFORMS_TABLE)
                rows = transforms_table({group: choices}, group is not None)
                parquet.write(self.root / TRANSFORMS_TABLE, sharing.latest_name(group), rows.schema, [rows])
        self._choices |= changed

    def append_rejected(self, records: Sequence[Rejected], first: int, grouped: bool) -> None:
        """For a sole writer, which has written `first` records before."""
        if records:
            self._extend(REJECTED, None, rejected_table(records, grouped), [(first, len(records))])

    def write_rejected(self, records: Sequence[Rejected], grouped: bool) -> None:
        """For a runner. A bundle that is retried replaces its file; a replay cut otherwise repeats records."""
        if records:
            digest = hashlib.sha256(repr(records).encode()).hexdigest()[:16]
            rows = rejected_table(records, grouped)
            parquet.write(self.root / REJECTED, f"{digest}-{0:012d}.parquet", rows.schema, [rows])

    def files(self, table: str) -> Iterator[pq.ParquetFile]:
        for name in (self.root / table).names():
            if name == EMPTY or TABLE_FILE.fullmatch(name):
                with (
                    suppress(FileNotFoundError),
                    parquet.opened(self.root / table, name) as file,
                ):  # it has just expired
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

    def _without_shared(self, results: Sequence[GroupResult]) -> Sequence[GroupResult]:
        """If many groups have windows, or `latest`, this writes those."""
        ordered = sorted(results, key=lambda pair: (pair[0] or "", pair[1].sequence))
        windows, latest = ([pair for pair in ordered if pair[1].is_latest == kind] for kind in (False, True))
        if are_many({group for group, _ in windows}):
            name, clock = sharing.next_name(self.root), windows[0][1].clock
            for table in _HISTORY:
                contents = [(one.sequence, row_count(table, one), group_tag(group)) for group, one in windows]
                tables = (to_table(table, some, clock, True) for some in _bounded(windows))
                parquet.write(self.root / table, name, schema(table, clock, True), tables, contents)
                self.file_counts[table] += 1
            windows = []
        if are_many(latest):
            sharing.replace_latest(self.root / "latest", to_table("latest", latest, latest[0][1].clock, True))
            latest = []
        return windows + latest

    def _without_latest(
        self, results: Sequence[GroupResult], grow: bool = False
    ) -> Iterator[tuple[Group, dict[int, GroupResult]]]:
        """Each group's windows by sequence number, in order. Its `latest` is written after them."""
        ordered = sorted(results, key=lambda pair: (pair[0] or "", pair[1].is_latest, pair[1].sequence))
        for (group, is_latest), alike in groupby(ordered, lambda pair: (pair[0], pair[1].is_latest)):
            some = list(alike)
            if is_latest:
                self._unshare("latest")
                rows = to_table("latest", some[-1:], some[-1][1].clock, group is not None)
                data = (
                    self._latest[group].with_rows(rows, parquet.encoded)
                    if grow
                    else parquet.encoded([rows], [], 0)
                )
                with (self.root / "latest").create(sharing.latest_name(group)) as stream:
                    stream.write(data)
            else:
                yield group, {pair[1].sequence: pair for pair in some}

    def _unshare(self, table: str) -> None:
        if table not in self._unshared:
            sharing.split_latest(self.root / table)
            self._unshared.add(table)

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
        parquet.write(
            self.root / table, _name(group, contents[0][0]), schema(table, clock, grouped), tables, contents
        )
        self.file_counts[table] += 1

    def _extend(self, table: str, group: Group, rows: pa.Table, contents: WindowRows) -> None:
        file = self._close(table, group)
        if file is None or (data := file.with_rows(rows, contents, parquet.encoded)) is None:
            has_room = self._growing_bytes < _MOST_BYTES_GROWING
            file = GrowingFile(_name(group, contents[0][0]))
            data = (
                file.with_rows(rows, contents, parquet.encoded)
                if has_room
                else parquet.encoded([rows], contents, 0)
            )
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

    def _written(self, table: str, group: Group, first: int, last: int) -> set[int]:
        """Which windows the table has, looking only at the files that may hold `first` to `last`."""
        names = [name for name in (self.root / table).names() if name.startswith(f"{group_tag(group)}-")]
        start, stop = (bisect_right(names, _name(group, sequence)) for sequence in (first, last))
        nearby = names[max(0, start - 1) : stop]
        return {sequence for name in nearby for sequence, _ in parquet.listing(self.root / table, name)}


def _shorten(folder: Folder, name: str, reached: Mapping[str, int]) -> bool:
    """Cut off each group's windows from the sequence number that it has reached. Returns whether there were any."""
    contents, owner = parquet.listing(folder, name), name.partition("-")[0]
    is_kept = [sequence < reached.get(tag[0] if tag else owner, 0) for sequence, _, *tag in contents]
    if all(is_kept):
        return False
    if any(is_kept):
        rows = filtered(parquet.read(folder, name), np.repeat(is_kept, [entry[1] for entry in contents]))
        parquet.write(folder, name, rows.schema, [rows], list(compress(contents, is_kept)))
    else:
        folder.delete(name)
    return True


def _name(group: Group, sequence: int) -> str:
    return f"{group_tag(group)}-{sequence:012d}.parquet"


def _bounded(results: Sequence[GroupResult]) -> Iterator[Sequence[GroupResult]]:
    start = rows = 0
    for stop, (_, result) in enumerate(results, 1):
        rows += len(result.assignments.streams)
        if rows >= _ROWS_PER_GROUP or stop == len(results):
            yield results[start:stop]
            start, rows = stop, 0
