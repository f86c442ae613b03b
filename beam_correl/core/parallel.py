"""Spread large numpy passes over the cores. How work is cut never depends on how many there are."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

T = TypeVar("T")

_CHUNK_CELLS = 500_000  # stays in the cache between passes, yet threads seldom wait for the interpreter
_WORTH_THREADS = 3_000_000
_THREADS = min(8, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool per process, since a forked child inherits no threads."""
    return ThreadPoolExecutor(_THREADS, thread_name_prefix="beam-correl")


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
