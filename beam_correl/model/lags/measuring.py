"""Exact correlations at a lag, over the pairs of ticks that both lie in the window."""

import numpy as np

from beam_correl.core.arrays import Floats, Ints
from beam_correl.model.ccr import measure
from beam_correl.model.ccr.window import HeldTicks
from beam_correl.model.lags.alignment import delayed


def correlations_at(held: HeldTicks, means: Floats, streams: Ints, partners: Ints, lags: Ints) -> Floats:
    """Each stream with its partner as that was `lags` ticks earlier. `means` need only be near the streams' own."""
    reach = int(np.abs(lags).max(initial=0))
    distinct, which = np.unique(partners * (2 * reach + 1) + lags + reach, return_inverse=True)
    others, delays = np.divmod(distinct, 2 * reach + 1)
    theirs = delayed(held.values(others), delays - reach, np.nan), means[others], which
    moments = measure.paired(lambda some: held.values(streams[some]), means[streams], *theirs, held.weights)
    correlations = moments.correlations()
    correlations[(streams == partners) & (lags == 0) & (correlations > 0)] = 1
    return correlations
