"""What the commands that run Beam do around it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module


def import_beam() -> None:
    import_module("beam_correl.dataflow")


@contextmanager
def progress_bar() -> Iterator[Callable[[float, int], None]]:
    """Gives a function of the share done and the windows found. It shows only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda share, windows: None
        return
    from tqdm import tqdm

    with tqdm(
        total=1.0, leave=False, bar_format="{percentage:3.0f}% |{bar}| {elapsed}<{remaining}{postfix}"
    ) as bar:

        def show(share: float, windows: int) -> None:
            bar.n = share
            bar.set_postfix_str(f"{windows:,} windows")

        yield show
