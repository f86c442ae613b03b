"""A follower's newest files, kept in memory while they are small enough to write again with more rows."""

from dataclasses import dataclass

import pyarrow as pa

from beam_correl.core.block import Group

MOST_ROWS = 50_000
_MOST_BYTES = 8 * 2**20
_MOST_WINDOWS = 1_000
_MOST_BYTES_IN_ALL = 64 * 2**20

Contents = list[tuple[int, int]]  # the sequence number of each window in a file, and how many rows it has


@dataclass(frozen=True)
class TableFile:
    name: str
    rows: pa.Table
    contents: Contents
    nbytes: int


class GrowingFiles:
    """At most one for each table and group."""

    def __init__(self) -> None:
        self._files: dict[tuple[str, Group], TableFile] = {}
        self._bytes = 0

    def extended(self, table: str, group: Group, file: TableFile) -> TableFile:
        """The file to write: the growing one with these rows added or, if there is none, this one."""
        if earlier := self.close(table, group):
            rows = pa.concat_tables([earlier.rows, file.rows]).combine_chunks()
            return TableFile(
                earlier.name, rows, earlier.contents + file.contents, earlier.nbytes + file.nbytes
            )
        return file

    def keep(self, table: str, group: Group, file: TableFile) -> None:
        """Let a file that has been written grow further, if there is room."""
        is_small = (
            len(file.rows) < MOST_ROWS and file.nbytes < _MOST_BYTES and len(file.contents) < _MOST_WINDOWS
        )
        if is_small and self._bytes + file.nbytes < _MOST_BYTES_IN_ALL:
            self._files[table, group] = file
            self._bytes += file.nbytes

    def close(self, table: str, group: Group) -> TableFile | None:
        file = self._files.pop((table, group), None)
        self._bytes -= file.nbytes if file else 0
        return file
