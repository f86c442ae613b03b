"""Parquet files that a follower writes again and again while others read them.

A reader takes a file's size, its footer and its rows at different moments, and may meet a new version each time.
So every version has the same size, with the footer at its end, and leaves earlier rows where they were.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import pyarrow as pa

WindowRows = list[tuple[int, int]]  # the sequence number of each window in a file, and how many rows it has
Encode = Callable[[list[pa.Table], WindowRows, int], bytes]  # row groups as a file, after so many empty bytes

_LARGEST_TO_GROW = 2**17
_ROOM_TO_GROW = 20  # times the first version's size
_MOST_ROW_GROUPS = 40  # so that a reader gets the footer in one read
_VERSIONS_KEPT = 5
_FOOTER_SLACK = 1024  # the next footer may be a little longer


@dataclass(eq=False)
class GrowingFile:
    """Each version adds a row group."""

    name: str
    size: int = 0
    _row_groups: list[pa.Table] = field(default_factory=list)
    _contents: WindowRows = field(default_factory=list)

    def with_rows(self, rows: pa.Table, contents: WindowRows, encode: Encode) -> bytes | None:
        """The next version, or None if the file is full."""
        data = encode([*self._row_groups, rows], self._contents + contents, 0)
        self.size = self.size or len(data) * (_ROOM_TO_GROW if len(data) <= _LARGEST_TO_GROW else 1)
        if len(data) > self.size or len(self._row_groups) == _MOST_ROW_GROUPS:
            return None
        self._row_groups.append(rows)
        self._contents += contents
        end = _end_of_rows(data)
        return data[:end] + bytes(self.size - len(data)) + data[end:]


@dataclass(eq=False)
class RenewedFile:
    """Each version has other rows. They go after the last version's, and round to the start when room runs out."""

    _file: bytearray = field(default_factory=lambda: bytearray(b"PAR1"))
    _end: int = 0  # of the last version's rows

    def with_rows(self, rows: pa.Table, encode: Encode) -> bytearray:
        start = self._end
        data = encode([rows], [], start)
        if (size := len(data) - start) * _VERSIONS_KEPT > len(self._file):
            self._file += bytes(max(start + size, size * (_VERSIONS_KEPT + 1)) - len(self._file))
        elif len(data) + _FOOTER_SLACK > len(self._file):
            start, data = 0, encode([rows], [], 0)
        self._end = _end_of_rows(data)
        self._file[start : self._end] = data[start : self._end]
        self._file[self._end - len(data) :] = data[self._end :]
        return self._file


def _end_of_rows(data: bytes) -> int:
    """A Parquet file ends with its footer, that footer's length and four letters."""
    return len(data) - 8 - int.from_bytes(data[-8:-4], "little")
