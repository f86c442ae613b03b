"""Find which parallel time series move together, and when that changed.

Names are imported when first used, so that what needs no Beam does not wait for it.
"""

# ruff: noqa: F401
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # for editors and type checkers
    from beam_correl.api import cluster, index
    from beam_correl.core.block import Block
    from beam_correl.core.errors import InputError
    from beam_correl.core.options import IndexOptions, LiveOptions, Options
    from beam_correl.core.time import Clock
    from beam_correl.dataflow.cluster import CorrelCluster, ReadArchive
    from beam_correl.dataflow.combine import CcrCombineFn
    from beam_correl.dataflow.engines import pipeline_options
    from beam_correl.dataflow.tables import Tables, WriteTables
    from beam_correl.dataflow.topics import ReadMessages, WriteEvents
    from beam_correl.ondemand.query import Answer, Store, open_store
    from beam_correl.read.options import ReadOptions
    from beam_correl.result import Result, open_results

_NAMES_IN = {
    "api": ("cluster", "index"),
    "core.block": ("Block",),
    "core.errors": ("InputError",),
    "core.options": ("IndexOptions", "LiveOptions", "Options"),
    "core.time": ("Clock",),
    "dataflow.cluster": ("CorrelCluster", "ReadArchive"),
    "dataflow.combine": ("CcrCombineFn",),
    "dataflow.engines": ("pipeline_options",),
    "dataflow.tables": ("Tables", "WriteTables"),
    "dataflow.topics": ("ReadMessages", "WriteEvents"),
    "ondemand.query": ("Answer", "Store", "open_store"),
    "read.options": ("ReadOptions",),
    "result": ("Result", "open_results"),
}

__all__ = sorted(name for names in _NAMES_IN.values() for name in names)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("beam-correl")
    for module, names in _NAMES_IN.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
