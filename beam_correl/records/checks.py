"""Checks of records, with messages for the person who supplied them."""

import numpy as np
from numpy.typing import ArrayLike

from beam_correl.core.arrays import Floats
from beam_correl.core.errors import InputError

LARGEST_VALUE = 1e100  # weighted sums of squares stay finite


def checked_records(records: ArrayLike, dimensions: int, first_row: int = 0) -> Floats:
    """The records as a matrix. `dimensions` is 0 if any will do; messages count rows from `first_row`."""
    try:
        matrix = np.asarray(records)
        matrix = matrix.astype(
            np.float64, casting="same_kind" if matrix.dtype.kind in "cmM" else "unsafe", copy=False
        )
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"records must be rows of real numbers, all of one length: {error}") from error
    if matrix.shape == (0,):
        return matrix.reshape(0, dimensions)
    if matrix.ndim != 2 or matrix.shape[1] == 0:
        raise InputError(f"records must have the shape (rows, columns), not {matrix.shape}")
    if dimensions and matrix.shape[1] != dimensions:
        raise InputError(
            f"row {first_row} has {matrix.shape[1]} columns, but the model was fitted on {dimensions}"
        )
    if len(matrix) and not -LARGEST_VALUE <= matrix.min() <= matrix.max() <= LARGEST_VALUE:
        row, column = np.argwhere(~(np.abs(matrix) <= LARGEST_VALUE))[0]
        raise InputError(
            f"row {first_row + row}, column {column} (counting from 0) is {matrix[row, column]}; "
            f"every value must be a number between -{LARGEST_VALUE:g} and {LARGEST_VALUE:g}"
        )
    return matrix
