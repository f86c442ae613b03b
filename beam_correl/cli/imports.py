"""Import less of what Beam would. On a small job, imports are a quarter of the time."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

# Beam loads these for connectors and checks that a local run never uses. It does without the first kind
# if they are not installed. The second it only calls later, if at all; it names some of their functions.
_OPTIONAL = ("pandas", "boto3", "pymongo", "bson")
_DEFERRED = {"httplib2": (), "requests": (), "yaml": (), "beartype": (), "beartype.door": ("is_subhint",)}


class _Deferred(ModuleType):
    """Stands in for a module, and imports it at the first use."""

    def __init__(self, name: str, functions: tuple[str, ...]) -> None:
        super().__init__(name)
        vars(self).update({function: partial(self._call, function) for function in functions})

    def _call(self, function: str, *arguments: Any) -> Any:
        return self.__getattr__(function)(*arguments)

    def __getattr__(self, name: str) -> Any:
        if name == "__path__" and (spec := PathFinder.find_spec(self.__name__)):
            return spec.submodule_search_locations  # a submodule can be imported without its package
        if name.startswith("__"):
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


@contextmanager
def without_unused_libraries() -> Iterator[None]:
    """Afterwards, they can be imported as usual."""
    stand_ins: dict[str, Any] = dict.fromkeys(_OPTIONAL)
    stand_ins |= {name: _Deferred(name, functions) for name, functions in _DEFERRED.items()}
    for name, stand_in in stand_ins.items():
        sys.modules.setdefault(name, stand_in)
    try:
        yield
    finally:
        for name, stand_in in stand_ins.items():
            if sys.modules.get(name) is stand_in:
                sys.modules.pop(name, None)


@contextmanager
def long_lived_objects() -> Iterator[None]:
    """Nothing that an import makes is garbage, yet collections would walk it again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
