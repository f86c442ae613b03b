"""What the commands that run Beam do around it."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

# Beam loads these for connectors that a local run never uses. It does without the first kind if they are
# not installed; the second it only needs later, if at all.
_OPTIONAL = ("pandas", "boto3", "pymongo", "bson")
_DEFERRED = ("httplib2", "requests", "yaml")


class _Deferred(ModuleType):
    """Stands in for a module, and imports it at the first use."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


def import_beam() -> None:
    """For a local run. On a small job this is a good part of the time, so it is kept short."""
    stand_ins: dict[str, Any] = dict.fromkeys(_OPTIONAL) | {name: _Deferred(name) for name in _DEFERRED}
    for name, stand_in in stand_ins.items():
        sys.modules.setdefault(name, stand_in)
    sys.setswitchinterval(0.0005)  # numpy's threads need the interpreter back often, and briefly
    gc.set_threshold(20_000)  # a leg makes few cycles, and collects them when it ends
    try:
        with long_lived_objects():
            import_module("beam_correl.dataflow.job")
    finally:
        for name, stand_in in stand_ins.items():
            if sys.modules.get(name) is stand_in:
                del sys.modules[name]


@contextmanager
def long_lived_objects() -> Iterator[None]:
    """For imports. Nothing that they make is garbage, yet collections would walk it again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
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
