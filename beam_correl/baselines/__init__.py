"""Three other ways to cluster whole streams, to compare CORREL-cluster with. They need only numpy.

Each takes values with a row per tick and a column per stream, in batches of any size.
"""

from beam_correl.baselines.cod import AdaptiveCluster, WindowClusters
from beam_correl.baselines.deviation import SnapshotDeviation
from beam_correl.baselines.dft import DftCluster

__all__ = ["AdaptiveCluster", "DftCluster", "SnapshotDeviation", "WindowClusters"]
