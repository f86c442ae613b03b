"""What the commands that run Beam do around it."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module

# Beam loads each of these if it is installed, for connectors that a local run never uses.
_UNUSED_BY_LOCAL_RUNS = ("pandas", "boto3", "pymongo", "bson")


def import_beam() -> None:
    """For a local run. On a small job this is a good part of the time, so it is kept short."""
    hidden = [name for name in _UNUSED_BY_LOCAL_RUNS if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    sys.setswitchinterval(0.0005)  # numpy's threads need the interpreter back often, and briefly
    gc.disable()
    try:
        import_module("beam_correl.dataflow.legs")
    finally:
        for name in hidden:
            del sys.modules[name]
        gc.freeze()  # nothing imported is garbage, and every full collection would walk it
        gc.enable()


@contextmanager
def progress_bar() -> Iterator[Callable[[float, str], None]]:
    """Gives a function of the share done and a few words. It shows only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda share, words: None
        return
    from tqdm import tqdm

    layout = "{percentage:3.0f}% |{bar}| {elapsed}<{remaining}{postfix}"
    with tqdm(total=1.0, leave=False, bar_format=layout) as bar:

        def show(share: float, words: str) -> None:
            bar.n = share
            bar.set_postfix_str(words)

        yield show
