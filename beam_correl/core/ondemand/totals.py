"""Running totals of an index's newest segments, so that a long query reads a few files and not all."""

import math
from collections.abc import Sequence

from beam_correl.core.ccr.forms import Ccr, DenseCcr
from beam_correl.core.ondemand.model import are_narrow, merged

_MOST_TOTALS = 4
_MOST_BYTES = 2_200_000  # a larger one is dear to write anew, and its queries spend their time elsewhere


def running_totals(ccrs: Sequence[Ccr]) -> dict[int, Ccr]:
    """For a few evenly spaced dense segments, by their index: the sum of that one and all that are newer."""
    # The oldest segment is partly beyond the horizon, so few queries take it.
    dense = [at for at, ccr in enumerate(ccrs[:-1]) if at and isinstance(ccr, DenseCcr)]
    if not dense or not are_narrow(ccrs):  # otherwise a query may not merge its parts, and a total would show
        return {}
    totals: dict[int, Ccr] = {}
    rest, spacing = list(ccrs), math.ceil(len(dense) / _MOST_TOTALS)
    for at in reversed(dense[::spacing]):
        rest[at:] = [merged(rest[at:])]
        if rest[at].nbytes > _MOST_BYTES:
            break
        totals[at] = rest[at]
    return totals
