"""Find what became of a log that was rotated: it may have been renamed, copied and truncated, or compressed."""

import lzma
import os
import re
import shutil
import tempfile
import zlib
from contextlib import suppress
from typing import BinaryIO

import pyarrow as pa

_COMPRESSION = r"\.(gz|bz2|zst|lz4|xz)"
_FINGERPRINT_BYTES = 256


def fingerprint(file: BinaryIO, offset: int) -> int:
    """Of the bytes just before a place."""
    file.seek(max(0, offset - _FINGERPRINT_BYTES))
    return zlib.crc32(file.read(min(offset, _FINGERPRINT_BYTES)))


def is_packed(path: str) -> bool:
    return path != _unpacked_name(path)


def open_log(path: str) -> BinaryIO:
    """A compressed one is unpacked into a temporary file, so that any place in it can be reached."""
    if not is_packed(path):
        return open(path, "rb")
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        with lzma.open(path) if path.endswith(".xz") else pa.input_stream(path) as packed:
            shutil.copyfileobj(packed, copy)
    except (OSError, EOFError, lzma.LZMAError) as error:
        copy.close()
        raise OSError(f"cannot unpack {path}: {error}") from error
    return copy


def holds(path: str, offset: int, expected: int) -> bool:
    """Whether this file has the bytes that were read last, at the same place."""
    with suppress(OSError), open_log(path) as file:
        return fingerprint(file, offset) == expected
    return False


def rotations(origin: str, names: list[str]) -> list[str]:
    """Those of a folder's files that are named as app.csv.1, app.csv.2.gz or app-20240501.csv are. Newest first."""
    folder, name = os.path.split(origin)
    stem, suffix = map(re.escape, os.path.splitext(name))
    mark = r"[._-](\d[\d._T-]*|old)"
    pattern = re.compile(rf"{stem}({suffix}({mark})?|{mark}{suffix})({_COMPRESSION})?")
    paths = (os.path.join(folder, other) for other in names if other != name and pattern.fullmatch(other))
    return sorted(paths, key=_changed_at, reverse=True)


def later_rotations(path: str, candidates: list[str]) -> list[str]:
    """Those that were rotated after `path` and are named like it, as when a follower was down for several rotations."""

    def shape(other: str) -> str:
        return re.sub(r"\d+", "0", _unpacked_name(other))

    return [
        other
        for other in candidates
        if shape(other) == shape(path)
        and _unpacked_name(other) != _unpacked_name(path)
        and _changed_at(other) >= _changed_at(path)
        and not (is_packed(other) and _unpacked_name(other) in candidates)  # it is still being compressed
    ]


def _unpacked_name(path: str) -> str:
    return re.sub(f"{_COMPRESSION}$", "", path)


def _changed_at(path: str) -> int:
    with suppress(OSError):
        return os.stat(path).st_mtime_ns
    return 0
