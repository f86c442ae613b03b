"""What the commands that run Beam do around it."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module

from beam_correl.cli.imports import long_lived_objects, without_unused_libraries


def import_beam() -> None:
    """For a local run, to which it also suits the interpreter."""
    sys.setswitchinterval(0.0005)  # numpy's threads need the interpreter back often, and briefly
    gc.set_threshold(20_000)  # a leg makes few cycles, and collects them when it ends
    with long_lived_objects(), without_unused_libraries():
        import_module("beam_correl.dataflow.legs")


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
