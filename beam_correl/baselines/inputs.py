"""What the baselines accept."""

import numpy as np
from numpy.typing import ArrayLike

from beam_correl.core.arrays import Floats
from beam_correl.core.errors import InputError


def checked_ticks(values: ArrayLike, streams: int, first_tick: int) -> Floats:
    """A matrix with a row per tick. `streams` is 0 if any number will do."""
    try:
        matrix = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"values must be rows of numbers, all of one length: {error}") from error
    if matrix.ndim != 2 or not matrix.shape[1] or matrix.shape[1] != (streams or matrix.shape[1]):
        raise InputError(f"values must have the shape (ticks, {streams or 'streams'}), not {matrix.shape}")
    if not np.isfinite(matrix).all():
        tick, stream = np.argwhere(~np.isfinite(matrix))[0]
        raise InputError(
            f"stream {stream} has a gap at tick {first_tick + tick} (counting from 0); the baselines take none"
        )
    return matrix
