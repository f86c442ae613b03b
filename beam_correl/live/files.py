"""Growing files and folders as a live source.

A file is known by its inode, so that it may be renamed, and by the bytes before the place reached, so that
it can be finished in its copy if it is truncated or compressed. Each file is a lane.
"""

import json
import math
import os
import posixpath
import re
import time
import zlib
from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice
from typing import BinaryIO

from beam_correl.core import Batch, InputError, Notes, listed
from beam_correl.core.paths import absolute, resolve
from beam_correl.live.rotation import fingerprint, holds, is_packed, later_rotations, open_log, rotations
from beam_correl.live.source import POLL_BYTES, POLL_SECONDS, Delivery, LiveSource, TextForm, too_long
from beam_correl.read.archive import open_archive
from beam_correl.read.files import find_files
from beam_correl.read.formats.lines import MAX_LINE_BYTES
from beam_correl.read.messages import Lane, Parsed
from beam_correl.read.options import ReadOptions
from beam_correl.ticks.sequencer import GRACE_SECONDS

# Formats that can be read only once they are complete.
_WHOLE = re.compile(r"\.(parquet|parq|pq|xls[xm]?|ods|gz|bz2|zstd?|lz4|xz|zip)$", re.IGNORECASE)
_WHOLE_START = re.compile(rb"PAR1|\s*\[\s*\{")
_FIRST_READ = 2**16  # enough to learn where in time a file begins
_PATIENCE_SECONDS = 10.0  # for an unreadable file to be finished

Stamp = tuple[int, int]  # a file's size and time
Found = dict[str, tuple[str, Stamp]]  # each file's path and stamp, by its inode


@dataclass(eq=False)
class Bookmark:
    """How far a file has been read."""

    path: str
    offset: int = 0  # in bytes; for a whole file, in batches
    fingerprint: int = 0
    done: Stamp = (0, 0)  # when there was last nothing more to take
    form: TextForm = field(default_factory=TextForm)
    origin: str = ""  # its path before any rotation

    def __post_init__(self) -> None:
        self.origin = self.origin or self.path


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
        self._unread: dict[str, Stamp] = {}  # in the order of their turns
        self._archives: dict[str, Generator[tuple[str | None, Batch], None, None]] = {}
        self._failed: dict[str, tuple[Stamp, float]] = {}
        self._unpacked: dict[str, BinaryIO] = {}
        self._losses, self._was_down = Parsed(), False
        self._next_look, self._is_crowded, self._first_read_at = 0.0, False, math.inf
        self._refuse_file_per_stream()

    def seek(self, position: dict[str, Bookmark]) -> None:
        self._bookmarks, self._was_down = _copied(position), True

    def position(self) -> dict[str, Bookmark]:
        return _copied(self._bookmarks)

    def lanes(self) -> dict[Lane, bool]:
        waiting = (lane for lane in self._unread if self._bookmarks[lane].offset or not self._is_crowded)
        # At first nothing is known of the streams in a file that is still empty, so nothing else would wait for it.
        is_awaited = time.monotonic() < self._first_read_at + GRACE_SECONDS and any(
            one.form.head or not one.done[0]
            for lane, one in self._bookmarks.items()
            if lane not in self._unread
        )
        lanes: dict[Lane, bool] = {} if self._is_one_file else {"a file yet to be written": is_awaited}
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
        deliveries: list[Delivery] = []
        size = 0
        for lane in lanes:
            if size >= POLL_BYTES:
                break
            stamp = self._unread[lane] = self._unread.pop(lane)
            try:
                delivery, nbytes = self._read(lane, stamp, max(_FIRST_READ, POLL_BYTES // len(lanes)))
            except FileNotFoundError:
                self._next_look = 0.0
            else:
                deliveries += [delivery] if delivery else []
                size += max(nbytes, _FIRST_READ // 4)
        if self._losses.rejected:
            deliveries.append(self._losses)
            self._losses = Parsed()
        if any(not isinstance(some, Parsed) or some.batches for some in deliveries):
            self._first_read_at = min(self._first_read_at, time.monotonic())
        if not deliveries:
            time.sleep(POLL_SECONDS)
        return deliveries

    def notes(self) -> list[str]:
        unfinished = [
            p.path
            for p in self._bookmarks.values()
            if p.form.is_known and p.offset < p.done[0] and not is_packed(p.path)
        ]
        return [f"Waiting for the end of the last line of {listed(unfinished)}."] if unfinished else []

    def close(self) -> None:
        for archive in self._archives.values():
            archive.close()
        for file in self._unpacked.values():
            file.close()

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
        began, earlier = time.monotonic(), self._bookmarks
        wanted = _stamps(self._paths())
        found = dict(wanted)
        for folder in {os.path.dirname(p.path) for lane, p in earlier.items() if lane not in found}:
            with suppress(OSError):  # a rotated file is finished under its new name
                found = _stamps([e.path for e in os.scandir(folder) if str(e.inode()) in earlier]) | found
        self._bookmarks = {
            lane: one
            for lane, one in earlier.items()
            if lane in found and self._is_intact(lane, *found[lane])
        }
        forms = self._follow_rotations(earlier, found)
        replaced = {p.path: p for lane, p in earlier.items() if lane not in found and not p.form.is_known}
        for lane, (path, _) in wanted.items():
            if lane not in self._bookmarks:
                form = forms.get(path, TextForm()).anew()
                self._bookmarks[lane] = replaced.get(path) or Bookmark(path, form=form)
        for lane, (path, stamp) in found.items():
            if bookmark := self._bookmarks.get(lane):
                bookmark.path = path
                if stamp != bookmark.done and lane not in self._archives:
                    self._unread[lane] = stamp
        self._unread = {lane: stamp for lane, stamp in self._unread.items() if lane in self._bookmarks}
        for lane in [lane for lane in self._unpacked if self._bookmarks.get(lane) is not earlier[lane]]:
            self._unpacked.pop(lane).close()
        self._next_look, self._was_down = began + max(POLL_SECONDS, 10 * (time.monotonic() - began)), False

    def _follow_rotations(self, earlier: dict[str, Bookmark], found: Found) -> dict[str, TextForm]:
        """Add the files that logs were rotated into to `found`. Returns each rotated log's form, by its first path."""
        in_place = {lane for lane, one in self._bookmarks.items() if found[lane][0] == one.path}
        moved = {lane: one for lane, one in earlier.items() if one.form.is_known and lane not in in_place}
        names_in = cache(_names_in)
        # Every file that was begun is found first, so that none is taken for a rotation that was missed.
        for one in filter(None, [self._trace(lane, one, found, names_in) for lane, one in moved.items()]):
            candidates = rotations(one.origin, names_in(os.path.dirname(one.origin)))
            missed = _stamps(later_rotations(one.path, candidates) if one.path in candidates else [])
            found |= missed
            for lane, (path, _) in missed.items():
                self._bookmarks.setdefault(lane, Bookmark(path, form=one.form.anew(), origin=one.origin))
        return {one.origin: one.form for one in moved.values()}

    def _is_intact(self, lane: str, path: str, stamp: Stamp) -> bool:
        """Whether the file still has what was read of it. It may be truncated, or another with the same inode."""
        bookmark = self._bookmarks[lane]
        if not bookmark.form.is_known or stamp == bookmark.done or lane in self._unpacked:
            return True
        return holds(path, bookmark.offset, bookmark.fingerprint)

    def _trace(
        self, lane: str, bookmark: Bookmark, found: Found, names_in: Callable[[str], list[str]]
    ) -> Bookmark | None:
        """Move a bookmark to where its file's bytes are now, or report what may have been lost with them."""
        if self._bookmarks.get(lane) is bookmark:
            bookmark.path = found[lane][0]
            return bookmark
        candidates = [
            bookmark.origin,
            *rotations(bookmark.origin, names_in(os.path.dirname(bookmark.origin))),
        ]
        for other, (path, stamp) in _stamps(candidates if bookmark.offset else []).items():
            if other not in self._bookmarks and holds(path, bookmark.offset, bookmark.fingerprint):
                found[other], self._bookmarks[other] = (
                    (path, stamp),
                    replace(bookmark, path=path, done=(0, 0)),
                )
                return self._bookmarks[other]
        is_replaced = bookmark.path == bookmark.origin and os.path.exists(bookmark.origin)
        if lane in self._unread or (self._was_down and is_replaced):
            self._losses.lose(
                bookmark.path,
                "the file was truncated or removed, and no copy of it was found, so whatever it held "
                f"after byte {bookmark.offset:,} is gone",
            )
        return None

    def _read(self, lane: str, stamp: Stamp, size: int) -> tuple[Delivery | None, int]:
        bookmark = self._bookmarks[lane]
        with open(bookmark.path, "rb") as file:
            if str(os.fstat(file.fileno()).st_ino) != lane:
                raise FileNotFoundError  # it was rotated since the last look
            if is_packed(bookmark.path) and not is_packed(bookmark.origin):
                return self._read_packed(lane, size)
            if _WHOLE.search(bookmark.path) or _WHOLE_START.match(file.read(64)):
                return self._read_whole(lane, stamp)
            if fingerprint(file, bookmark.offset) != bookmark.fingerprint:
                if bookmark.form.is_known:
                    raise FileNotFoundError  # it was truncated since the last look
                self._bookmarks[lane] = Bookmark(bookmark.path)
            return self._read_lines(lane, file, size)

    def _read_packed(self, lane: str, size: int) -> tuple[Delivery | None, int]:
        bookmark = self._bookmarks[lane]
        try:
            if lane not in self._unpacked:
                self._unpacked[lane] = open_log(bookmark.path)
        except OSError as error:  # if it is only half written, it is tried again once it has grown
            bookmark.done = self._unread.pop(lane)
            self._losses.reject(os.fsencode(bookmark.path), error)
            return None, 0
        read = self._read_lines(lane, self._unpacked[lane], size)
        if lane not in self._unread:
            self._unpacked.pop(lane).close()
        return read

    def _read_lines(self, lane: str, file: BinaryIO, size: int) -> tuple[Delivery | None, int]:
        bookmark = self._bookmarks[lane]
        file.seek(bookmark.offset)
        data = file.read(size)
        data += file.readline(MAX_LINE_BYTES) if len(data) == size else b""
        # A writer that does not append goes on at its old place in a truncated file, after a run of zeros.
        start = len(data) - len(data.lstrip(b"\0"))
        end = max(start, data.rfind(b"\n") + 1)
        is_too_long = not end and len(data) > MAX_LINE_BYTES
        if is_too_long or (not bookmark.form.dialect and _is_json(data[end:])):
            end = len(data)
        if not file.read(1):
            bookmark.done = self._unread.pop(lane)
        bookmark.offset += end
        bookmark.fingerprint = fingerprint(file, bookmark.offset)
        if is_too_long:
            return too_long(lane, data), end
        return bookmark.form.deliver(data[start:end], lane, self._options) if end > start else None, end

    def _read_whole(self, lane: str, stamp: Stamp) -> tuple[Delivery | None, int]:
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
                # Groups come in turn, so they cannot be paced by time.
                if size >= POLL_BYTES and group is None:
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


def _stamps(paths: list[str]) -> Found:
    found = {}
    for path in paths:
        with suppress(FileNotFoundError):
            status = os.stat(path)
            found[str(status.st_ino)] = path, (status.st_size, status.st_mtime_ns)
    return found


def _names_in(folder: str) -> list[str]:
    with suppress(OSError):
        return os.listdir(folder)
    return []


def _is_json(line: bytes) -> bool:
    """An object that is closed is whole, even without a line end. No such thing can be said of CSV."""
    with suppress(ValueError, RecursionError):
        return line.rstrip().endswith(b"}") and isinstance(json.loads(line), dict)
    return False


def _copied(bookmarks: dict[str, Bookmark]) -> dict[str, Bookmark]:
    return {lane: replace(bookmark, form=replace(bookmark.form)) for lane, bookmark in bookmarks.items()}
