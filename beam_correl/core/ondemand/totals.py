"""Running totals of an index's newest segments, so that a long query reads a few files and not all."""

from collections.abc import Sequence

from beam_correl.core.block import union
from beam_correl.core.ccr.forms import Ccr, DenseCcr
from beam_correl.core.ondemand.model import merged

_MOST_TOTALS = 4
# Only a small index spends its time on the number of files, and only there is a total cheap to write anew.
_MOST_STREAMS = 512
_MOST_BYTES = 8 * _MOST_STREAMS * (_MOST_STREAMS + 16)


def running_totals(ccrs: Sequence[Ccr]) -> dict[int, Ccr]:
    """For a few evenly spaced dense segments, by their index: the sum of that one and all that are newer."""
    # The oldest segment is partly beyond the horizon, so few queries take it.
    dense = [at for at, ccr in enumerate(ccrs[:-1]) if at and isinstance(ccr, DenseCcr)]
    totals: dict[int, Ccr] = {}
    rest = list(ccrs)
    for at in reversed(dense[:: -(-len(dense) // _MOST_TOTALS) or 1]):
        if len(union([ccr.streams for ccr in rest[at:]])) > _MOST_STREAMS:
            break
        rest[at:] = [merged(rest[at:])]
        if rest[at].nbytes > _MOST_BYTES:
            break
        totals[at] = rest[at]
    return totals
