"""What the program does to its own process. No call from Python does any of it."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

INTERRUPTED = "beam-correl: interrupted."

_PATIENCE_SECONDS = 5.0  # for tidying up after Ctrl-C; a folder resumes even if that is cut short
_is_owned = False


@contextmanager
def owning_the_process() -> Iterator[None]:
    global _is_owned
    _is_owned = True
    # These libraries' threads spin as they wait, starving ours.
    for library in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(library, "1")
    for stream in sys.stdout, sys.stderr:  # a Windows pipe cannot hold every name
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with _ending_on_ctrl_c():
        yield


def import_beam() -> None:
    """For a local run, to which the program also suits its interpreter."""
    if not _is_owned:
        return
    import numpy as np

    # Freeing one large block teaches glibc's malloc to keep smaller ones. Otherwise it hands every chunk's
    # temporaries back to the system, and a third of a pass goes on page faults.
    np.empty(24 * 2**20, np.uint8)
    sys.setswitchinterval(0.0005)  # numpy's threads need the interpreter back often, and briefly
    gc.disable()  # nothing that an import makes is garbage, yet collections would walk it again and again
    try:
        import_module("beam_correl.dataflow.graphs")
    finally:
        gc.freeze()
        gc.set_threshold(20_000)  # a leg makes few cycles, and collects them when it ends
        gc.enable()


@contextmanager
def _ending_on_ctrl_c() -> Iterator[None]:
    """Ctrl-C leaves as a KeyboardInterrupt, even if a library that is being imported swallows or rewrites it."""
    watchdog = threading.Timer(_PATIENCE_SECONDS, _end_now)
    watchdog.daemon = True

    def interrupt(*_: Any) -> None:
        signal.signal(signal.SIGINT, _end_now)
        sys.unraisablehook = lambda _: None
        watchdog.start()
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # all that is left is to exit
        watchdog.cancel()
        if watchdog.ident and not isinstance(sys.exception(), KeyboardInterrupt):
            raise KeyboardInterrupt


def _end_now(*_: Any) -> None:
    os.write(2, f"{INTERRUPTED}\n".encode())
    os._exit(130)


@contextmanager
def stop_signal() -> Iterator[threading.Event]:
    """Ctrl-C, SIGTERM or a closed terminal sets the event, in place of interrupting whatever is under way."""
    stop = threading.Event()
    kinds = [
        getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)
    ]
    # Under nohup, SIGHUP is ignored and stays so.
    kinds = [kind for kind in kinds if kind == signal.SIGINT or signal.getsignal(kind) is not signal.SIG_IGN]
    earlier = {kind: signal.signal(kind, lambda *_: stop.set()) for kind in kinds}
    try:
        yield stop
    finally:
        for kind, handler in earlier.items():
            signal.signal(kind, handler)
