"""A length taken from the data, for the algorithms that need one."""

import numpy as np

from beam_correl.core import Floats
from beam_correl.records.summary import squared_distances

STEADY_WITHIN = 1.3  # a new estimate within this factor of the old one is sampling noise
_PROBES = 48
_LEAP = 1.2
_FEWEST_RECORDS = 200  # to overrule an earlier estimate


def neighbourhood_radius(records: Floats, earlier: float, random: np.random.Generator) -> float:
    """The distance within which three records in four, of n, have √n / 2 neighbours; or a quarter as many,
    if clusters are so numerous that none has that many records.

    Being local, it changes little whether the records come from one cluster or from many. Much-repeated
    records say nothing of scale and are left out; if too few others remain, the earlier value stands.
    """
    if earlier and len(records) < _FEWEST_RECORDS:
        return earlier
    probes = random.choice(len(records), min(_PROBES, len(records)), replace=False)
    squares = squared_distances(records[probes], records)
    squares = squares[np.count_nonzero(squares == 0, axis=1) <= _neighbours(len(records))]
    share = len(squares) / len(probes)
    if share < 0.1:
        return earlier
    rank = _neighbours(share * len(records))
    ranks = [max(1, rank // 4), rank]
    squares.partition(ranks, axis=1)
    nearer, radius = np.sqrt(np.sort(squares[:, ranks], axis=0)[3 * len(squares) // 4]).tolist()
    # Within a cluster, a radius grows with a root of its neighbours. If it leaps, they are another cluster's.
    expected = nearer * (ranks[1] / ranks[0]) ** (1 / min(2, records.shape[1]))
    return (nearer if 0 < _LEAP * expected < radius else radius) or earlier


def _neighbours(count: float) -> int:
    return int(np.sqrt(count) / 2)
