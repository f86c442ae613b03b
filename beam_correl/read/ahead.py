"""Overlap reading with work."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from beam_correl.core.block import Batch

T = TypeVar("T")

_AHEAD_BYTES = 32 * 2**20
_AHEAD_BATCHES = 64


@contextmanager
def read_ahead(items: Iterable[T]) -> Iterator[Iterator[T]]:
    """Fetch the next item on another thread while the caller works on this one, starting at once."""
    iterator, reader = iter(items), ThreadPoolExecutor(1, thread_name_prefix="beam-correl-read")
    coming = deque([reader.submit(next, iterator, None)])

    def arrivals() -> Iterator[T]:
        while (item := coming.pop().result()) is not None:
            coming.append(reader.submit(next, iterator, None))
            yield item

    with reader:
        yield arrivals()


@contextmanager
def batches_ahead(batches: Iterable[tuple[T, Batch]]) -> Iterator[Iterator[tuple[T, Batch]]]:
    """`read_ahead`, with small batches fetched several at a time: work on them comes in bursts."""

    def in_bulk() -> Iterator[deque[tuple[T, Batch]]]:
        some, size = deque[tuple[T, Batch]](), 0
        for pair in batches:
            some.append(pair)
            size += pair[1].values.nbytes
            del pair  # it would stay in memory while the next is read
            if size >= _AHEAD_BYTES or len(some) == _AHEAD_BATCHES:
                yield some
                some, size = deque(), 0
        yield some

    with read_ahead(in_bulk()) as bulks:
        yield (some.popleft() for some in bulks for _ in range(len(some)))
