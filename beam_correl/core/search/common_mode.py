"""The movement that all streams share, such as the market, says little about which belong together."""

import numpy as np

from beam_correl.core.arrays import Floats
from beam_correl.core.parallel import for_each, row_chunks
from beam_correl.core.vectors import Vectors

_TOLERATED_SHARE = 0.14  # of the streams' variance
_MOST_DAMPING = 0.45
_LEAST_DAMPING = 0.2  # less is not worth a pass


def damped(vectors: Vectors, total: Floats, remove: bool) -> tuple[Vectors, float]:
    """Shrink the part of each vector along `total`, the sum of all; with `remove`, take it out.

    Otherwise only a strong mode is damped, and only as far as every stream follows it: a mode that
    some follow and others oppose, like the seasons of two hemispheres, is structure. Also returns
    the share of variance that this damping hid.
    """
    length = float(np.linalg.norm(total))
    share = min((length / len(vectors)) ** 2, 0.999)
    if share < 1e-8:
        return vectors, 0.0
    needed = 1 - (_TOLERATED_SHARE / (1 - _TOLERATED_SHARE) * (1 - share) / share) ** 0.5
    if not remove and needed < _LEAST_DAMPING:
        return vectors, 0.0
    mode = total / length
    loadings = vectors.all_dots(mode[None])[:, 0]
    lowest_decile = float(np.partition(loadings, len(loadings) // 10)[len(loadings) // 10])
    unanimity = min((lowest_decile / share**0.5 - 0.2) / 0.3, 1)
    damping = 1.0 if remove else min(needed, _MOST_DAMPING) * unanimity
    if damping < _LEAST_DAMPING:
        return vectors, 0.0
    result = np.empty((len(vectors), vectors.width), np.float32)

    def damp(rows: slice) -> None:
        rest = vectors[rows] - np.outer(damping * loadings[rows], mode)
        lengths = np.sqrt(np.vecdot(rest, rest))[:, None]
        nothing_left = lengths[:, 0] < 1e-3
        rest[nothing_left], lengths[nothing_left] = mode, 1
        np.divide(rest, lengths, out=result[rows])

    for_each(damp, row_chunks(*result.shape), vectors.size)
    return Vectors.of(result), 0.0 if remove else share * damping * (2 - damping)
