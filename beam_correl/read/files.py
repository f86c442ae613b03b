"""From what the user typed (files, folders, globs, URIs, standard input) to files and their bytes."""

import lzma
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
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
from beam_correl.read.lakes import current_files, refuse_files_of_lakes

_SUFFIXES = re.compile(
    r"(\.(csv|tsv|tab|txt|dat|parquet|parq|pq|jsonl?|ndjson|xlsx|xlsm|xls|ods"
    r"|feather|arrows?|ipc|npy|snappy|gz|bz2|zstd?|lz4|xz|zip))+$",
    re.IGNORECASE,
)
# An output folder may lie within an input folder.
_RESULTS = re.compile(
    r"[^/]+/((all|[0-9a-f]{16})-(\d{12}|latest)|empty|query)\.parquet$|labels/labels\.parquet$|report\.html$"
)
_DATE_IN_NAME = re.compile(
    r"(^|[-_. ])(19|20)\d\d([-_.]?(0[1-9]|1[0-2]|Q[1-4])([-_.]?[0-3]\d)?)?(?=$|[-_. ])"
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
                members = _data_members(bundle)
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


def unzipped(files: Sequence[File], scratch: Callable[[], str], notes: Notes) -> list[File]:
    """With the files of each zip in its place, unless it holds just one text, which is read where it is."""
    found: list[File] = []
    for file in files:
        is_zip = file.path.lower().endswith(".zip")
        found += _unzip(file, scratch, notes) if is_zip else [file]
    return found


def _unzip(file: File, scratch: Callable[[], str], notes: Notes) -> list[File]:
    try:
        with file.open() as raw, zipfile.ZipFile(raw) as bundle:
            members = _data_members(bundle)
            if len(members) == 1 and members[0].lower().endswith((".csv", ".tsv", ".txt", ".json", ".jsonl")):
                return [file]
            system, folder = resolve(tempfile.mkdtemp(dir=scratch()))
            paths = [resolve(bundle.extract(member, folder))[1] for member in members]
            others = [name for name in bundle.namelist() if name not in members and not _is_hidden(name)]
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read {file.name}: {error}") from error
    if any("_delta_log/" in name for name in bundle.namelist()):
        raise InputError(f"{file.name} holds a Delta table. Unzip it, and give the table's folder.")
    if not members:
        raise InputError(f"{file.name} holds no data files.")
    if others := [name for name in others if not name.endswith("/")]:
        notes.add("other files", f"Skipped files that are not tables: {listed(others)}.")
    return [File(system, path, f"{file.name}/{member}") for path, member in zip(paths, members, strict=True)]


def _data_members(bundle: zipfile.ZipFile) -> list[str]:
    names = (name for name in bundle.namelist() if not _is_hidden(name) and _is_data(name.split("/")[-1]))
    return sorted(names, key=_natural_order)


def stream_names(files: Sequence[File]) -> dict[File, str]:
    """What to call the stream of each file: AAPL for AAPL.csv, and for AAPL/2024.csv and AAPL-2024-01.csv too."""
    paths = [PurePosixPath(file.path) for file in files]
    names = [_SUFFIXES.sub("", path.name) for path in paths]
    undated = [_DATE_IN_NAME.sub("", name).strip("-_. ") for name in names]
    are_dated = len(set(names)) == len(names) and all(map(_DATE_IN_NAME.search, names)) and all(undated)
    if are_dated and 1 < len(set(undated)) < len(names):
        return dict(zip(files, undated, strict=True))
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
    is_in_order = False
    for match in _glob(system, path) if is_glob else [system.get_file_info(path)]:
        if match.type == fs.FileType.File:
            files.append(match.path)
            continue
        entries = system.get_file_info(fs.FileSelector(match.path, recursive=True))
        if (current := current_files(entries, "" if is_glob else match.path, location)) is not None:
            files, is_in_order = current, True
            break
        for entry in entries:
            if entry.type == fs.FileType.File and not _is_hidden(entry.path[len(match.path) :]):
                (files if _is_data(entry.base_name) else others).append(entry.path)
    if others:
        names = sorted(PurePosixPath(other).name for other in others)
        notes.add("other files", f"Skipped files that are not tables: {listed(names)}.")
    if not files:
        only = f", only {listed(names)}. Name a file itself to have it tried" if others else ""
        raise InputError(f"{location} {'matches' if is_glob else 'holds'} no data files{only}.")
    scheme = location.partition("://")[0] + "://" if "://" in location else None
    here = os.getcwd() + "/"
    found = (
        File(system, name, name) for name in (files if is_in_order else sorted(files, key=_natural_order))
    )
    return [replace(f, name=scheme + f.path if scheme else f.path.removeprefix(here)) for f in found]


def _glob(system: fs.FileSystem, pattern: str) -> list[fs.FileInfo]:
    parts = pattern.rstrip("/").split("/")
    fixed = next(i for i, part in enumerate(parts) if re.search(r"[*?[]", part))
    base = "/".join(parts[:fixed]) or "/"
    selector = fs.FileSelector(base, allow_not_found=True, recursive=fixed < len(parts) - 1)
    entries = system.get_file_info(selector)
    below = ((entry, entry.path[len(base) :].strip("/")) for entry in entries)
    found = [e for e, path in below if not _is_hidden(path) and _fits(path.split("/"), parts[fixed:])]
    refuse_files_of_lakes([entry.path for entry in found], entries)
    return found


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
