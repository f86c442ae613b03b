"""Keep a second writer out of a folder, and notice if the folder is taken away."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from uuid import uuid4

from filelock import FileLock, Timeout

from beam_correl.core import InputError
from beam_correl.store.folder import Folder

_LOCK = ".lock"
_HEARTBEAT_SECONDS = 2.0
_MISSED_HEARTBEATS = 8  # after so many, the writer is taken to be dead


@contextmanager
def locked(folder: Folder, name: str) -> Iterator[Callable[[], None]]:
    """Gives a function that raises unless the folder is still held. `name` is what messages call it."""
    busy = InputError(f"Another run is writing to {name}.")
    with _file_lock(folder, busy) if folder.is_local else _lease(folder, busy) as is_held:

        def require_held() -> None:
            if not is_held():
                raise InputError(f"{name} was removed, or taken by another run, while this one wrote to it.")

        yield require_held


@contextmanager
def _file_lock(folder: Folder, busy: InputError) -> Iterator[Callable[[], bool]]:
    """The lock goes with the process, however that ends."""
    path = folder.local_path(_LOCK)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(path).acquire(blocking=False):
            ours = path.stat().st_ino
            yield lambda: path.exists() and path.stat().st_ino == ours
    except Timeout:
        raise busy from None


@contextmanager
def _lease(folder: Folder, busy: InputError) -> Iterator[Callable[[], bool]]:
    """An object store has no locks. So the writer keeps changing a file, and a newcomer watches it."""
    owner, is_over = uuid4().hex, threading.Event()

    def lease() -> tuple[str, int] | None:
        with suppress(FileNotFoundError):
            return tuple(folder.load(_LOCK))
        return None

    def is_ours() -> bool:
        return (lease() or [None])[0] == owner

    def beat() -> None:
        for number in count(1):
            with suppress(OSError, InputError):  # the next beat may get through
                if is_over.wait(_HEARTBEAT_SECONDS) or not is_ours():
                    return is_over.set()
                folder.save(_LOCK, (owner, number))

    for _ in range(_MISSED_HEARTBEATS if (found := lease()) else 0):
        time.sleep(_HEARTBEAT_SECONDS)
        if lease() not in (found, None):
            raise busy
    folder.save(_LOCK, (owner, 0))
    time.sleep(_HEARTBEAT_SECONDS / 2)  # of two that start together, the later to write goes on
    if not is_ours():
        raise busy
    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield lambda: not is_over.is_set()
    finally:
        is_over.set()
        heart.join()
        if is_ours():
            folder.delete(_LOCK)
