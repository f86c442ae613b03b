"""Spread large numpy passes over the cores. How work is cut never depends on how many there are."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

T = TypeVar("T")

_CHUNK_CELLS = 500_000  # stays in the cache between passes, yet threads seldom wait for the interpreter
_WORTH_THREADS = 1_000_000
_THREADS = min(8, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
_limit: Any = None
_limit_holders = 0
_limit_lock = Lock()

# Freeing one large block teaches glibc's malloc to keep smaller ones. Otherwise it hands every chunk's
# temporaries back to the system, and a third of a pass goes on page faults.
np.empty(24 * 2**20, np.uint8)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool per process, since a forked child inherits no threads."""
    return ThreadPoolExecutor(_THREADS, thread_name_prefix="beam-correl")


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """BLAS's own threads spin while they wait, which starves ours and the reader's.

    The limit is the whole process's, so it holds until the last thread that wants it is done.
    """
    global _limit, _limit_holders
    with _limit_lock:
        _limit = _limit or _blas().limit(limits=1, user_api="blas")
        _limit_holders += 1
    try:
        yield
    finally:
        with _limit_lock:
            _limit_holders -= 1
            if not _limit_holders:
                _limit.restore_original_limits()
                _limit = None


def for_each(work: Callable[[T], None], items: Sequence[T], cells: int) -> None:
    """Call `work` on every item; `cells` is how many values the calls touch in all."""
    pending = iter(items)

    def drain() -> None:
        for item in pending:
            work(item)

    if cells < _WORTH_THREADS:
        return drain()
    futures = [_pool(os.getpid()).submit(drain) for _ in range(min(_THREADS, len(items)) - 1)]
    drain()
    for future in futures:
        if not future.cancel():
            future.result()


def row_chunks(rows: int, width: int, *, cells: int = _CHUNK_CELLS) -> list[slice]:
    step = max(1, cells // max(1, width))
    return [slice(start, min(rows, start + step)) for start in range(0, rows, step)]
