"""Exact correlations at a lag, over the pairs of ticks that both lie in the window."""

import numpy as np

from beam_correl.core.arrays import Floats, Ints
from beam_correl.core.parallel import for_each
from beam_correl.model.ccr import measure
from beam_correl.model.ccr.moments import Moments
from beam_correl.model.ccr.parts import by_partner
from beam_correl.model.ccr.window import HeldTicks
from beam_correl.model.lags.alignment import delayed


def correlations_at(held: HeldTicks, means: Floats, streams: Ints, partners: Ints, lags: Ints) -> Floats:
    """Each stream with its partner as that was `lags` ticks earlier. `means` need only be near the streams' own."""
    reach, ticks = int(np.abs(lags).max(initial=0)), len(held.times)
    distinct, which = np.unique(partners * (2 * reach + 1) + lags + reach, return_inverse=True)
    others, delays = np.divmod(distinct, 2 * reach + 1)
    rows, arrays = delayed(held.values(others), delays - reach, np.nan), np.empty((6, 2, len(streams)))

    def measure_some(job: tuple[int, Ints]) -> None:
        other, pairs = job
        own = held.values(streams[pairs]), means[streams[pairs]]
        arrays[:, :, pairs] = measure.with_one(*own, rows[other], means[others[other]], held.weights).arrays()

    for_each(measure_some, by_partner(which, ticks), len(streams) * ticks)
    correlations = Moments.of(arrays, is_square=False).correlations()
    correlations[(streams == partners) & (lags == 0) & (correlations > 0)] = 1
    return correlations
