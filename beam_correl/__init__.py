"""Find which parallel time series move together, and when that changed.

Names are imported when first used, so that what needs no Beam does not wait for it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from beam_correl.api import Result, cluster
    from beam_correl.core.block import Block
    from beam_correl.core.errors import InputError
    from beam_correl.core.options import IndexOptions, Options
    from beam_correl.core.time import Clock
    from beam_correl.dataflow.cluster import CorrelCluster
    from beam_correl.dataflow.combine import CcrCombineFn
    from beam_correl.dataflow.engines import pipeline_options
    from beam_correl.dataflow.read import ReadArchive
    from beam_correl.dataflow.tables import Tables, WriteTables
    from beam_correl.dataflow.topics import ReadMessages, WriteEvents
    from beam_correl.ondemand.api import Answer, Store, index, open_store
    from beam_correl.read.options import ReadOptions
    from beam_correl.ticks.sequencer import LiveOptions

_MODULES = {
    "Answer": "ondemand.api",
    "Block": "core.block",
    "CcrCombineFn": "dataflow.combine",
    "Clock": "core.time",
    "CorrelCluster": "dataflow.cluster",
    "IndexOptions": "core.options",
    "InputError": "core.errors",
    "LiveOptions": "ticks.sequencer",
    "Options": "core.options",
    "ReadArchive": "dataflow.read",
    "ReadMessages": "dataflow.topics",
    "ReadOptions": "read.options",
    "Result": "api",
    "Store": "ondemand.api",
    "Tables": "dataflow.tables",
    "WriteEvents": "dataflow.topics",
    "WriteTables": "dataflow.tables",
    "cluster": "api",
    "index": "ondemand.api",
    "open_store": "ondemand.api",
    "pipeline_options": "dataflow.engines",
}

__all__ = [
    "Answer",
    "Block",
    "CcrCombineFn",
    "Clock",
    "CorrelCluster",
    "IndexOptions",
    "InputError",
    "LiveOptions",
    "Options",
    "ReadArchive",
    "ReadMessages",
    "ReadOptions",
    "Result",
    "Store",
    "Tables",
    "WriteEvents",
    "WriteTables",
    "cluster",
    "index",
    "open_store",
    "pipeline_options",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
