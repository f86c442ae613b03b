"""Overlap reading with work."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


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
