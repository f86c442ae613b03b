"""From what the user typed (files, folders, globs, URIs, standard input) to files and their bytes."""

import lzma
import os
import re
import shutil
import sys
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import BinaryIO, cast
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from beam_correl.core import InputError, Notes, listed
from beam_correl.core.paths import resolve

_SUFFIXES = re.compile(
    r"(\.(csv|tsv|tab|txt|dat|parquet|parq|pq|jsonl?|ndjson|xlsx|xlsm|xls|ods|snappy|gz|bz2|zstd?|lz4|xz|zip))+$",
    re.IGNORECASE,
)
# An output folder may lie within an input folder.
_RESULTS = re.compile(
    r"[^/]+/((all|[0-9a-f]{16})-(\d{12}|latest)|empty|query)\.parquet$|labels/labels\.parquet$|report\.html$"
)
_PAPERWORK = re.compile(r"readme|licen[cs]e|changelog", re.IGNORECASE)
_CODECS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4"}


@dataclass(frozen=True)
class File:
    system: fs.FileSystem = field(compare=False)
    path: str
    name: str  # as messages show it

    def open(self) -> pa.NativeFile:
        return self.system.open_input_file(self.path)

    @contextmanager
    def decompressed(self) -> Iterator[BinaryIO]:
        with ExitStack() as stack:
            stream = stack.enter_context(self.open())
            magic = stream.read(6)
            stream.seek(0)
            if codecs := [codec for start, codec in _CODECS.items() if magic.startswith(start)]:
                stream = pa.CompressedInputStream(stream, codecs[0])
            elif magic == b"\xfd7zXZ\x00":
                stream = stack.enter_context(lzma.open(stream))
            elif magic.startswith(b"PK\x03\x04"):
                bundle = zipfile.ZipFile(stream)
                members = [n for n in bundle.namelist() if not _is_hidden(n) and _is_data(n.split("/")[-1])]
                if len(members) != 1:
                    raise InputError(f"{self.name} must hold one data file, not {len(members)}. Unzip it.")
                stream = stack.enter_context(bundle.open(members[0]))
            yield cast(BinaryIO, stream)

    def partitions(self) -> dict[str, str]:
        """The key=value folders on the file's path."""
        pairs = (folder.partition("=") for folder in self.path.split("/")[:-1])
        return {unquote(key): unquote(value) for key, equals, value in pairs if key and equals}


def find_files(inputs: Sequence[str], scratch: Callable[[], str], notes: Notes) -> list[File]:
    """Each file once: inputs in the order given, and the files of a folder or glob in order of name."""
    files: list[File] = []
    for location in map(os.fspath, inputs):
        try:
            files += [_spool_standard_input(scratch())] if location == "-" else _expand(location, notes)
        except OSError as error:
            raise InputError(f"Cannot read {location}: {error}") from error
    if not files:
        raise InputError("No input was given.")
    return list({file.path: file for file in files}.values())


def stream_names(files: Sequence[File]) -> dict[File, str]:
    """What to call the stream of each file: AAPL for AAPL.csv, and for AAPL/2024.csv too."""
    paths = [PurePosixPath(file.path) for file in files]
    names = [_SUFFIXES.sub("", path.name) for path in paths]
    if len(set(names)) < len(names) and len({path.parent for path in paths}) > 1:
        are_pieces = len(set(names)) == 1 or all(re.fullmatch(r"(part)?[\d_-]+", name) for name in names)
        names = [
            path.parent.name if are_pieces else f"{path.parent.name}/{name}"
            for path, name in zip(paths, names, strict=True)
        ]
    return dict(zip(files, names, strict=True))


def _spool_standard_input(folder: str) -> File:
    system, path = resolve(os.path.join(folder, "stdin"))
    if not os.path.exists(path):
        with open(path, "wb") as copy:
            shutil.copyfileobj(sys.stdin.buffer, copy)
    return File(system, path, "standard input")


def _expand(location: str, notes: Notes) -> list[File]:
    system, path = resolve(location)
    kind = system.get_file_info(path).type
    if kind == fs.FileType.File:
        return [File(system, path, location.partition("?")[0] if "://" in location else location)]
    if kind == fs.FileType.Unknown:
        raise InputError(f"{location} is not a regular file. Send a pipe to standard input, and name it -.")
    is_glob = kind == fs.FileType.NotFound and re.search(r"[*?[]", path)
    if kind == fs.FileType.NotFound and not is_glob:
        raise InputError(f"{location} does not exist.")
    files: list[str] = []
    others: list[str] = []
    for match in _glob(system, path) if is_glob else [system.get_file_info(path)]:
        if match.type == fs.FileType.File:
            files.append(match.path)
            continue
        for entry in system.get_file_info(fs.FileSelector(match.path, recursive=True)):
            if entry.type == fs.FileType.File and not _is_hidden(entry.path[len(match.path) :]):
                (files if _is_data(entry.base_name) else others).append(entry.path)
    if others:
        names = sorted(PurePosixPath(other).name for other in others)
        notes.add("other files", f"Skipped files that are not tables: {listed(names)}.")
    if not files:
        raise InputError(f"{location} {'matches' if is_glob else 'holds'} no data files.")
    scheme = location.partition("://")[0] + "://" if "://" in location else None
    here = os.getcwd() + "/"
    found = (File(system, name, name) for name in sorted(files, key=_natural_order))
    return [replace(f, name=scheme + f.path if scheme else f.path.removeprefix(here)) for f in found]


def _glob(system: fs.FileSystem, pattern: str) -> list[fs.FileInfo]:
    parts = pattern.rstrip("/").split("/")
    fixed = next(i for i, part in enumerate(parts) if re.search(r"[*?[]", part))
    base = "/".join(parts[:fixed]) or "/"
    selector = fs.FileSelector(base, allow_not_found=True, recursive=fixed < len(parts) - 1)
    below = ((entry, entry.path[len(base) :].strip("/")) for entry in system.get_file_info(selector))
    return [e for e, path in below if not _is_hidden(path) and _fits(path.split("/"), parts[fixed:])]


def _fits(parts: list[str], patterns: list[str]) -> bool:
    if not parts or not patterns:
        return parts == patterns
    if patterns[0] == "**":
        return patterns == ["**"] or _fits(parts, patterns[1:]) or _fits(parts[1:], patterns)
    is_same = parts[0] == patterns[0] or fnmatchcase(parts[0], patterns[0])
    return is_same and _fits(parts[1:], patterns[1:])


def _is_hidden(relative_path: str) -> bool:
    return bool(_RESULTS.search(relative_path)) or any(
        part.startswith((".", "_", "~$")) and "=" not in part for part in relative_path.split("/")
    )


def _is_data(name: str) -> bool:
    return bool(name and (_SUFFIXES.search(name) or "." not in name) and not _PAPERWORK.match(name))


def _natural_order(path: str) -> list[str]:
    """So that part-9 comes before part-10."""
    return [piece.zfill(20) if piece.isdigit() else piece for piece in re.split(r"(\d+)", path)]
