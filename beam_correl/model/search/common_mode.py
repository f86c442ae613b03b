"""The movement that all streams share, such as the market, says little about which belong together."""

import numpy as np

from beam_correl.core.arrays import Floats
from beam_correl.core.parallel import for_each, row_chunks
from beam_correl.model.ccr.profile import Vectors
from beam_correl.model.search import constants


def is_strong(share: float) -> bool:
    """Whether a common mode with this share of the streams' variance may be damped."""
    return _needed(share) >= constants.LEAST_DAMPING


def _needed(share: float) -> float:
    return constants.MOST_DAMPING * min(
        (share - constants.STRONG_MODE[0]) / (constants.STRONG_MODE[1] - constants.STRONG_MODE[0]), 1
    )


def damped(vectors: Vectors, total: Floats, remove: bool) -> tuple[Vectors, Floats | None]:
    """Shrink the part of each vector along `total`, the sum of all; with `remove`, take it out.

    Otherwise only a strong mode is damped, and only as far as every stream follows it: a mode that
    some follow and others oppose, like the seasons of two hemispheres, is structure. Also returns
    each stream's loading on what was hidden.
    """
    length = float(np.sqrt(total @ total))
    share = min((length / len(vectors)) ** 2, 0.999)
    if share < 1e-8:
        return vectors, None
    if not remove and not is_strong(share):
        return vectors, None
    mode = total / length
    loadings = vectors.all_dots(mode[None])[:, 0]
    lowest_decile = float(
        np.partition(loadings, len(loadings) // constants.DISSENTERS)[len(loadings) // constants.DISSENTERS]
    )
    unanimity = min((lowest_decile / share**0.5 - constants.UNANIMITY_FROM) / constants.UNANIMITY_SPAN, 1)
    damping = 1.0 if remove else _needed(share) * unanimity
    if damping < constants.LEAST_DAMPING:
        return vectors, None
    result = np.empty((len(vectors), vectors.width), np.float32)

    def damp(rows: slice) -> None:
        rest = vectors[rows] - np.outer(damping * loadings[rows], mode)
        lengths = np.sqrt(np.vecdot(rest, rest))[:, None]
        nothing_left = lengths[:, 0] < 1e-3
        rest[nothing_left], lengths[nothing_left] = mode, 1
        np.divide(rest, lengths, out=result[rows])

    for_each(damp, row_chunks(*result.shape), vectors.size)
    return Vectors.of(result), np.clip(loadings * (damping * (2 - damping)) ** 0.5, -0.999, 0.999)
