"""An index's segments, as a model for the ordered fold, and running totals of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from beam_correl.core import IndexOptions, Snapshot, realign, union
from beam_correl.model.ccr.forms import Ccr, DenseCcr, FactorCcr, combine
from beam_correl.model.ccr.sample import TICKS_PER_SUMMARY
from beam_correl.model.correl import SegmentCcr
from beam_correl.ondemand.ruler import Ruler

ALWAYS_ROWS = 2**14  # a segment of so few values costs little as rows, and can then be cut at any tick
_NARROW = 512
_FEWEST_DENSE_TICKS = 16
_SQUARES_WITH_GAPS = 6  # each pair then has its own count, weight, means and variances


@dataclass(frozen=True)
class Entry:
    """What is known of a segment without loading its CCR."""

    name: str
    first: int  # its first tick's number
    ticks: int
    start: int  # the times of its first tick and its last
    end: int
    is_provisional: bool = False  # not a segment yet: later rows may change its ticks

    @classmethod
    def of(cls, first: int, ccr: Ccr) -> "Entry":
        return cls(f"{first}-{first + ccr.ticks}", first, ccr.ticks, ccr.start, ccr.end)


class IndexModel:
    """Takes the CCRs of an `IndexSegmenter`'s segments. It gives no results: its snapshot is the product."""

    def __init__(self, options: IndexOptions) -> None:
        self._ruler = Ruler.of(options)
        self.entries: tuple[Entry, ...] = ()  # oldest first
        self.ccrs: dict[str, Ccr] = {}

    def step(self, item: SegmentCcr) -> tuple[()]:
        assert item.ccr is not None
        newest = Entry.of(item.place.number, item.ccr)
        entries, ccrs = (*self.entries, newest), self.ccrs | {newest.name: smallest_form(item.ccr)}
        *firsts, last = self._ruler.positions(
            np.array([*(entry.first for entry in entries), newest.first + newest.ticks - 1]),
            np.array([*(entry.start for entry in entries), newest.end]),
        ).tolist()
        segment_of = dict(zip(entries, self._ruler.starts(last).searchsorted(firsts, "right"), strict=True))
        kept = {}
        for segment, alike in groupby(entries, segment_of.get):
            if segment:  # the others are beyond the horizon
                run = list(alike)
                ccr = merged([ccrs[entry.name] for entry in run])
                kept[Entry.of(run[0].first, ccr)] = ccr
        self.entries, self.ccrs = tuple(kept), {entry.name: ccr for entry, ccr in kept.items()}
        return ()

    def preview(self, item: SegmentCcr) -> tuple[()]:
        return ()

    def snapshot(self) -> Snapshot:
        return Snapshot(self.entries, self.ccrs)

    def restore(self, snapshot: Snapshot) -> None:
        self.entries, self.ccrs = snapshot.head, snapshot.parts


def merged(ccrs: Sequence[Ccr]) -> Ccr:
    """Consecutive CCRs as one, in its smallest form."""
    if len(ccrs) == 1:
        return ccrs[0]
    streams, parts = union([ccr.streams for ccr in ccrs]), list[Ccr]()
    for form, alike in groupby(ccrs, type):  # rows are joined first, to be multiplied out in one product
        run = list(alike)
        parts += run if form is DenseCcr else [combine(run)]
    for at, part in enumerate(parts):
        if isinstance(part, FactorCcr) and not part.streams:  # ticks that are all gaps have no dense form
            values = realign(part.block.values, (), streams, np.nan)
            parts[at] = replace(part, block=replace(part.block, streams=streams, values=values))
    return smallest_form(combine(parts))


def are_narrow(ccrs: Sequence[Ccr]) -> bool:
    """Whether they have so few streams that merging them all is cheap."""
    return len(union([ccr.streams for ccr in ccrs])) <= _NARROW


def smallest_form(ccr: Ccr) -> Ccr:
    streams = len(ccr.streams)
    if isinstance(ccr, DenseCcr):  # its sample is then the same whether it came whole or in pieces
        return replace(ccr, sample=ccr.sample and ccr.sample.thinned(TICKS_PER_SUMMARY))
    if not streams or ccr.ticks < max(_FEWEST_DENSE_TICKS, streams):
        return ccr
    if ccr.block.values.size <= ALWAYS_ROWS:
        return ccr
    has_fewer_rows = ccr.ticks < _SQUARES_WITH_GAPS * streams and np.isnan(ccr.block.values).any()
    return ccr if has_fewer_rows else ccr.dense()


def is_always_rows(ccr: FactorCcr) -> bool:
    """Whether these ticks are kept as rows however they were appended.

    A stretch with few streams turns dense on its own, and stays so when it is merged. Such a stretch
    is made of ticks that have no more values than the segment has ticks.
    """
    if ccr.block.values.size <= ALWAYS_ROWS:
        return True
    values_per_tick = np.count_nonzero(~np.isnan(ccr.block.values), axis=0)
    return bool(np.count_nonzero(values_per_tick <= ccr.ticks) < _FEWEST_DENSE_TICKS)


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
