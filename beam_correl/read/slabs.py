"""The quick way through wide Parquet and wide tables in memory: times now, values when their turn comes."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from beam_correl.read.ahead import read_ahead
from beam_correl.read.decode import Extractor, Piece, is_invalid
from beam_correl.read.formats.table import Part
from beam_correl.read.sort import Deferred

# Few enough columns to be copied while they are still in the cache, and for Arrow to reuse their memory.
_SLAB_COLUMNS = 128


def defer(part: Part, extractor: Extractor) -> Sequence[tuple[str | None, Deferred | Piece]]:
    """The span of a part, with the means to read it later."""
    layout = extractor.layout
    times = extractor.times(part(layout.times))
    times = times[extractor.in_period(times)]
    if is_invalid(times).any():  # only the values can tell whether that matters
        return list(extractor.pieces(part([*layout.times, *layout.values])))
    if not len(times):
        return []
    size = len(times) * len(layout.values)
    return [(None, Deferred(int(times.min()), int(times.max()), size, partial(_read, part, extractor)))]


def _read(part: Part, extractor: Extractor) -> Piece:
    columns = extractor.layout.values
    times = extractor.times(part(extractor.layout.times))
    wanted = extractor.in_period(times)
    values = np.empty((len(columns), np.count_nonzero(wanted)))
    slabs = [slice(first, first + _SLAB_COLUMNS) for first in range(0, len(columns), _SLAB_COLUMNS)]
    with read_ahead(part(columns[slab]) for slab in slabs) as chunks:
        for slab, chunk in zip(slabs, chunks, strict=True):
            extractor.numbers.read(chunk.where(wanted), columns[slab], out=values[slab])
    return extractor.wide_piece(times[wanted], values)
