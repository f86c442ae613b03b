"""Compilation of the inner loops."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

try:
    import numba
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "record-level clustering needs numba, from the 'records' extra: pip install 'beam-correl[records]'",
        name="numba",
    ) from error

# numba's disk cache watches only the file that defines a function, not those of its callees. Compiled
# code calls into no other file than summary.py, so that file's checksum goes into every cache name.
_SUMMARY_CHECKSUM = zlib.crc32(Path(__file__).with_name("summary.py").read_bytes())


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, and keep the result on disk."""
    function.__qualname__ += f"_{_SUMMARY_CHECKSUM:08x}"
    return numba.njit(cache=True, nogil=True, error_model="numpy")(function)
