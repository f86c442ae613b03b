"""Clustering of a stream of records (rows of numbers), by eight published algorithms.

`base` holds the interface, `summary` the micro-cluster they share and `final` the step from
micro-clusters to clusters. Each algorithm has a file of its own. Nothing here imports Beam.
"""

from typing import Any

from beam_correl.core import InputError
from beam_correl.records.base import KClusterer, StreamClusterer
from beam_correl.records.birch import Birch
from beam_correl.records.clustream import CluStream
from beam_correl.records.denstream import DenStream
from beam_correl.records.dstream import DStream
from beam_correl.records.final import NOISE
from beam_correl.records.kap import KAP
from beam_correl.records.strap import Strap
from beam_correl.records.stream import Stream
from beam_correl.records.streaming_kmeans import StreamingKMeans
from beam_correl.records.summary import MicroClusters

__all__ = [
    "ALGORITHMS",
    "KAP",
    "NOISE",
    "Birch",
    "CluStream",
    "DStream",
    "DenStream",
    "KClusterer",
    "MicroClusters",
    "Strap",
    "Stream",
    "StreamClusterer",
    "StreamingKMeans",
    "create",
]

ALGORITHMS: dict[str, type[StreamClusterer]] = {
    algorithm.name: algorithm
    for algorithm in (Birch, Stream, CluStream, DenStream, DStream, KAP, StreamingKMeans, Strap)
}


def create(name: str, k: int | None = None, seed: int = 0, **settings: Any) -> StreamClusterer:
    """A model by its name. `k` must be given exactly when the algorithm takes it."""
    if name not in ALGORITHMS:
        raise InputError(f"unknown algorithm {name!r}; choose from {', '.join(ALGORITHMS)}")
    algorithm = ALGORITHMS[name]
    if unknown := sorted(settings.keys() - set(algorithm.parameters())):
        raise InputError(f"{name} has no parameter {unknown[0]!r}, only {', '.join(algorithm.parameters())}")
    if issubclass(algorithm, KClusterer):
        return algorithm(k, seed=seed, **settings)
    if k is not None:
        raise InputError(f"{name} finds the number of clusters itself; leave k out")
    return algorithm(seed=seed, **settings)
