"""The array types that the package passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.signedinteger[Any]]
Flags = NDArray[np.bool_]


def within_one(values: Floats) -> Floats:
    """Correlations that rounding has taken past ±1, put back. np.clip costs a small window more."""
    return np.minimum(np.maximum(values, -1.0), 1.0)


def has_nan(values: Floats) -> bool:
    return bool(np.count_nonzero(np.isnan(values)))  # on a small array, several times as quick as any()
