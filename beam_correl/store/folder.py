"""A folder on any file system, whose files appear whole or not at all."""

import os
import posixpath
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa
from pyarrow import fs
from zlib_ng.zlib_ng import crc32  # the same sums as zlib's, four times as fast

from beam_correl.core import InputError
from beam_correl.core.paths import Location, resolve
from beam_correl.store import codec

UNFINISHED = ".unfinished-"
_READER_PATIENCE_SECONDS = 30.0 if os.name == "nt" else 0.0


class Folder:
    def __init__(self, location: Location) -> None:
        self.location = os.fspath(location)
        self._system, self._path = resolve(location)
        # Files are written here and then moved, even those of folders within: polars reads every file of a table's.
        self._scratch = self._path
        self.is_local = isinstance(self._system, fs.LocalFileSystem)

    def __truediv__(self, name: str) -> "Folder":
        child = object.__new__(Folder)
        vars(child).update(vars(self), location=posixpath.join(self.location, name), _path=self._at(name))
        return child

    def _at(self, name: str) -> str:
        return posixpath.join(self._path, name)

    def names(self) -> list[str]:
        """What is in the folder; nothing if it does not exist."""
        if self._system.get_file_info(self._path).type == fs.FileType.File:
            raise InputError(f"{self.location} is a file, where a folder is needed.")
        if self.is_local:  # Arrow would look at every file, and fail on one that has just been renamed
            return sorted(os.listdir(self._path)) if os.path.isdir(self._path) else []
        entries = self._system.get_file_info(fs.FileSelector(self._path, allow_not_found=True))
        return sorted(entry.base_name for entry in entries)

    def open(self, name: str) -> pa.NativeFile:
        return self._system.open_input_file(self._at(name))

    def modified(self, name: str) -> int:
        """When a file was last written, in nanoseconds."""
        return int(self._system.get_file_info(self._at(name)).mtime_ns or 0)

    def local_path(self, name: str) -> Path:
        return Path(self._at(name))

    @contextmanager
    def create(self, name: str) -> Iterator[pa.NativeFile]:
        """The file appears only if the block ends without an error."""
        if not self.is_local:  # an object store shows whatever has been written once the stream is closed
            yield (whole := pa.BufferOutputStream())
            with self._system.open_output_stream(self._at(name), compression=None) as stream:
                stream.write(whole.getvalue())
            return
        os.makedirs(self._path, exist_ok=True)
        aside = posixpath.join(self._scratch, UNFINISHED + uuid4().hex)
        try:
            with pa.OSFile(aside, "wb") as stream:
                yield stream
            with open(aside, "r+b") as written:
                os.fsync(written.fileno())
            _despite_readers(os.replace, aside, self._at(name))
        finally:
            with suppress(FileNotFoundError):
                os.remove(aside)

    def move(self, name: str, target: "Folder") -> None:
        if self.is_local:
            os.makedirs(target._path, exist_ok=True)
        _despite_readers(os.replace if self.is_local else self._system.move, self._at(name), target._at(name))

    def remove(self) -> None:
        """The folder, with all that is in it."""
        with suppress(FileNotFoundError):
            self._system.delete_dir(self._path)

    def discard_unfinished(self) -> None:
        for name in self.names():
            if name.startswith(UNFINISHED):
                self.delete(name)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            _despite_readers(os.remove if self.is_local else self._system.delete_file, self._at(name))

    def save(self, name: str, value: Any) -> None:
        """Write a value in the codec's format, followed by a CRC-32."""
        checksum = 0
        with self.create(name) as stream:
            for piece in codec.encode_in_pieces(value):
                checksum = crc32(piece, checksum)
                stream.write(piece)
            stream.write(checksum.to_bytes(4, "little"))

    def load(self, name: str) -> Any:
        source = posixpath.join(self.location, name)
        with self.open(name) as stream:
            data = memoryview(stream.read())
        if crc32(data[:-4]).to_bytes(4, "little") != data[-4:]:
            raise InputError(f"{source} is damaged: its checksum is wrong.")
        return codec.decode(data[:-4], source)


def _despite_readers(change: Callable[..., None], *paths: str) -> None:
    """Windows neither replaces nor removes a file while a reader has it open."""
    deadline = time.monotonic() + _READER_PATIENCE_SECONDS
    while True:
        try:
            return change(*paths)
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.05)
