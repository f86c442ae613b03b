"""Spread large numpy passes over the cores. How work is cut never depends on how many there are."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")

_CHUNK_CELLS = 100_000  # small enough to stay in a core's cache between passes
_WORTH_THREADS = 1_000_000
_THREADS = min(8, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool per process, since a forked child inherits no threads."""
    return ThreadPoolExecutor(_THREADS, thread_name_prefix="beam-correl")


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """BLAS's own threads spin while they wait, which starves ours and the reader's."""
    with _blas().limit(limits=1, user_api="blas"):
        yield


def for_each(work: Callable[[T], None], items: Sequence[T], cells: int) -> None:
    """Call `work` on every item; `cells` is how many values the calls touch in all."""
    pending = iter(items)

    def drain() -> None:
        for item in pending:
            work(item)

    helpers = min(_THREADS, len(items)) - 1 if cells >= _WORTH_THREADS else 0
    futures = [_pool(os.getpid()).submit(drain) for _ in range(helpers)]
    drain()
    for future in futures:
        if not future.cancel():
            future.result()


def row_chunks(rows: int, width: int, *, cells: int = _CHUNK_CELLS) -> list[slice]:
    step = max(1, cells // max(1, width))
    return [slice(start, min(rows, start + step)) for start in range(0, rows, step)]
