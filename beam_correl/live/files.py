"""Growing files and folders as a live source.

A file is known by its inode, so that it may be renamed, and by the bytes before the place reached, so that
one that was truncated or replaced is read again from its start. Each file is a lane.
"""

import json
import os
import posixpath
import re
import time
import zlib
from collections.abc import Collection, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import BinaryIO

from beam_correl.core import Batch, InputError, Notes, listed
from beam_correl.core.paths import absolute, resolve
from beam_correl.live.source import POLL_BYTES, POLL_SECONDS, Delivery, LiveSource, TextForm, too_long
from beam_correl.read.archive import open_archive
from beam_correl.read.files import find_files
from beam_correl.read.formats.lines import MAX_LINE_BYTES
from beam_correl.read.messages import Lane, Parsed
from beam_correl.read.options import ReadOptions

# Formats that can be read only once they are complete.
_WHOLE = re.compile(r"\.(parquet|parq|pq|xls[xm]?|ods|gz|bz2|zstd?|lz4|xz|zip)$", re.IGNORECASE)
_WHOLE_START = re.compile(rb"PAR1|\s*\[\s*\{")
_FIRST_READ = 2**16  # enough to learn where in time a file begins
_FINGERPRINT_BYTES = 256
_PATIENCE_SECONDS = 10.0  # for an unreadable file to be finished


@dataclass(eq=False)
class Bookmark:
    """How far a file has been read."""

    path: str
    offset: int = 0  # in bytes; for a whole file, in batches
    fingerprint: int = 0
    done: tuple[int, int] = (0, 0)  # its size and time when there was last nothing more to take
    form: TextForm = field(default_factory=TextForm)


class Files(LiveSource):
    def __init__(self, inputs: Sequence[str], options: ReadOptions, output: str) -> None:
        self._inputs, self._options = [absolute(location) for location in inputs], options
        self._output = posixpath.join(resolve(output)[1], "")
        self.name, self.identity = ", ".join(inputs), "files"
        for location, path in zip(inputs, self._inputs, strict=True):
            if "://" in location:
                raise InputError("--follow reads local files, standard input or kafka://, and no other URI.")
            if not os.path.exists(path) and not re.search(r"[*?[]", path):
                raise InputError(f"{location} does not exist.")
            if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
                raise InputError(
                    f"{location} is not a regular file. Send a pipe to standard input, and name it -."
                )
        self._is_one_file = len(inputs) == 1 and os.path.isfile(self._inputs[0])
        self._bookmarks: dict[str, Bookmark] = {}
        self._unread: dict[str, tuple[int, int]] = {}  # size and time, in the order of their turns
        self._archives: dict[str, Generator[tuple[str | None, Batch], None, None]] = {}
        self._failed: dict[str, tuple[tuple[int, int], float]] = {}
        self._next_look, self._is_crowded = 0.0, False
        self._refuse_file_per_stream()

    def seek(self, position: dict[str, Bookmark]) -> None:
        self._bookmarks = _copied(position)

    def position(self) -> dict[str, Bookmark]:
        return _copied(self._bookmarks)

    def lanes(self) -> dict[Lane, bool]:
        waiting = (lane for lane in self._unread if self._bookmarks[lane].offset or not self._is_crowded)
        lanes: dict[Lane, bool] = {} if self._is_one_file else {"a file yet to appear": False}
        lanes.update(dict.fromkeys(waiting, True))
        return lanes

    def poll(self, ahead: Collection[Lane] | None) -> list[Delivery]:
        if time.monotonic() >= self._next_look:
            self._look()
        lanes, self._is_crowded = list(self._unread), ahead is not None
        if ahead is not None:
            lanes = [lane for lane in lanes if self._bookmarks[lane].offset and lane not in ahead] or lanes[
                :1
            ]
        deliveries, size = [], 0
        for lane in lanes:
            if size >= POLL_BYTES:
                break
            stamp = self._unread[lane] = self._unread.pop(lane)
            try:
                delivery, nbytes = self._read(lane, stamp, max(_FIRST_READ, POLL_BYTES // len(lanes)))
            except FileNotFoundError:
                self._unread.pop(lane, None)
            else:
                deliveries += [delivery] if delivery else []
                size += max(nbytes, _FIRST_READ // 4)
        if not deliveries:
            time.sleep(POLL_SECONDS)
        return deliveries

    def notes(self) -> list[str]:
        unfinished = [
            p.path
            for p in self._bookmarks.values()
            if (p.form.is_json or p.form.dialect) and p.offset < p.done[0]
        ]
        return [f"Waiting for the end of the last line of {listed(unfinished)}."] if unfinished else []

    def close(self) -> None:
        for archive in self._archives.values():
            archive.close()

    def _paths(self) -> list[str]:
        paths = []
        for location in self._inputs:
            with suppress(InputError):  # there is no file yet, or just now
                paths += [file.path for file in find_files([location], str, Notes())]
        return [path for path in paths if not path.startswith(self._output)]

    def _refuse_file_per_stream(self) -> None:
        layout, paths = self._options.layout, self._paths()
        if len(paths) > 1 and not layout:
            with suppress(InputError), open_archive(paths[:3], self._options) as archive:
                layout = archive.recipe.layout.name
        if layout in ("files", "transposed"):
            raise InputError(
                f"--follow needs wide or long records, but the layout here is {layout}. "
                "Give the streams a column each, or name them in a column."
            )

    def _look(self) -> None:
        """Find the files that have changed. A large folder is looked at less often."""
        began, found = time.monotonic(), _stamps(self._paths())
        for folder in {os.path.dirname(p.path) for lane, p in self._bookmarks.items() if lane not in found}:
            with suppress(OSError):  # a rotated file is finished under its new name
                moved = _stamps([e.path for e in os.scandir(folder) if str(e.inode()) in self._bookmarks])
                found = moved | found
        replaced = {
            bookmark.path: bookmark for lane, bookmark in self._bookmarks.items() if lane not in found
        }
        bookmarks = {}
        for lane, (path, stamp) in found.items():
            bookmark = bookmarks[lane] = self._bookmarks.get(lane) or replaced.get(path) or Bookmark(path)
            bookmark.path = path
            if stamp != bookmark.done and lane not in self._archives:
                self._unread[lane] = stamp
        self._bookmarks = bookmarks
        self._unread = {lane: stamp for lane, stamp in self._unread.items() if lane in bookmarks}
        self._next_look = began + max(POLL_SECONDS, 10 * (time.monotonic() - began))

    def _read(self, lane: str, stamp: tuple[int, int], size: int) -> tuple[Delivery | None, int]:
        bookmark = self._bookmarks[lane]
        with open(bookmark.path, "rb") as file:
            if str(os.fstat(file.fileno()).st_ino) != lane:
                raise FileNotFoundError  # it was rotated since the last look
            if _WHOLE.search(bookmark.path) or _WHOLE_START.match(file.read(64)):
                return self._read_whole(lane, stamp)
            if _fingerprint(file, bookmark.offset) != bookmark.fingerprint:
                bookmark = self._bookmarks[lane] = Bookmark(bookmark.path)
            file.seek(bookmark.offset)
            data = file.read(size)
            data += file.readline(MAX_LINE_BYTES) if len(data) == size else b""
            end = data.rfind(b"\n") + 1
            is_too_long = not end and len(data) > MAX_LINE_BYTES
            if is_too_long or (not bookmark.form.dialect and _is_json(data[end:])):
                end = len(data)
            if bookmark.offset + len(data) >= stamp[0] or len(data) < size:
                bookmark.done = self._unread.pop(lane)
            bookmark.offset += end
            bookmark.fingerprint = _fingerprint(file, bookmark.offset)
        if is_too_long:
            return too_long(lane, data), end
        return bookmark.form.deliver(data[:end], lane, self._options) if end else None, end

    def _read_whole(self, lane: str, stamp: tuple[int, int]) -> tuple[Delivery | None, int]:
        bookmark, delivery, size = self._bookmarks[lane], Parsed(lane), 0
        failed_stamp, failed_at = self._failed.get(lane, (None, 0.0))
        if failed_stamp == stamp and time.monotonic() < failed_at + _PATIENCE_SECONDS:
            del self._unread[lane]
            return None, 0
        if lane not in self._archives:
            version = zlib.crc32(repr(stamp).encode())
            bookmark.offset, bookmark.fingerprint = (
                bookmark.offset * (bookmark.fingerprint == version),
                version,
            )
            self._archives[lane] = self._batches(bookmark.path, bookmark.offset)
        try:
            for group, batch in self._archives[lane]:
                delivery.batches.append((group, batch))
                bookmark.offset, size = bookmark.offset + 1, size + batch.values.nbytes
                if (
                    size >= POLL_BYTES and group is None
                ):  # groups come in turn, so they cannot be paced by time
                    return delivery, size
        except InputError as error:
            if failed_stamp != stamp:  # it may be half written
                self._failed[lane] = stamp, time.monotonic()
                del self._archives[lane], self._unread[lane]
                return delivery if size else None, size
            delivery.reject(os.fsencode(bookmark.path), error)
        del self._archives[lane]
        self._failed.pop(lane, None)
        bookmark.done = self._unread.pop(lane)
        return delivery, size

    def _batches(self, path: str, skip: int) -> Generator[tuple[str | None, Batch], None, None]:
        with open_archive([path], self._options) as archive:
            yield from islice(archive.batches(), skip, None)


def _stamps(paths: list[str]) -> dict[str, tuple[str, tuple[int, int]]]:
    """Each file's path, size and time, by its inode."""
    found = {}
    for path in paths:
        with suppress(FileNotFoundError):
            status = os.stat(path)
            found[str(status.st_ino)] = path, (status.st_size, status.st_mtime_ns)
    return found


def _fingerprint(file: BinaryIO, offset: int) -> int:
    file.seek(max(0, offset - _FINGERPRINT_BYTES))
    return zlib.crc32(file.read(min(offset, _FINGERPRINT_BYTES)))


def _is_json(line: bytes) -> bool:
    """An object that is closed is whole, even without a line end. No such thing can be said of CSV."""
    with suppress(ValueError, RecursionError):
        return line.rstrip().endswith(b"}") and isinstance(json.loads(line), dict)
    return False


def _copied(bookmarks: dict[str, Bookmark]) -> dict[str, Bookmark]:
    return {lane: replace(bookmark, form=replace(bookmark.form)) for lane, bookmark in bookmarks.items()}
