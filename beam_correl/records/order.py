"""Tell records that were sorted by cluster from records in time order.

An algorithm that forgets takes order for time, and so ends a sorted file knowing only its last clusters.
"""

from collections.abc import Callable

import numpy as np

from beam_correl.core import Floats
from beam_correl.records.denstream import DenStream
from beam_correl.records.final import NOISE

_STRETCHES = 24
_STRETCH = 100
_BETWEEN_SHARE = 0.25  # of the variance; in random order, stretches' means account for 1 / _STRETCH of it


def comes_sorted(read: Callable[[int, int], Floats], count: int) -> bool:
    """Whether short stretches lie in different places, and mostly hold one cluster each.

    A drift also moves from place to place, but has several clusters going at a time.
    """
    if count < 2 * _STRETCH:
        return False
    starts = np.linspace(0, count - _STRETCH, min(_STRETCHES, count // _STRETCH)).astype(int)
    stretches = np.stack([read(start, start + _STRETCH) for start in starts.tolist()])
    if stretches.mean(axis=1).var(axis=0).sum() <= _BETWEEN_SHARE * stretches.var(axis=(0, 1)).sum():
        return False
    return 2 * sum(map(_is_one_cluster, stretches)) >= len(stretches)


def _is_one_cluster(records: Floats) -> bool:
    labels = DenStream(mu=3, beta=0.5).partial_fit(records).predict(records)
    return bool(np.bincount(labels[labels != NOISE], minlength=1).max() > 0.8 * len(records))
