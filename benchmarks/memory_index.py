"""An index of an array, without Beam or files: for experiments and tests."""

from dataclasses import replace

import numpy as np

from beam_correl.core.arrays import Floats
from beam_correl.core.block import Block
from beam_correl.core.options import IndexOptions, SearchOptions
from beam_correl.core.time import Clock, Length, LengthLike
from beam_correl.model.ccr.forms import Fading, summarise
from beam_correl.model.correl import SegmentCcr
from beam_correl.model.results import WindowResult
from beam_correl.ondemand.cover import Cover, Summaries
from beam_correl.ondemand.model import IndexModel
from beam_correl.ondemand.segmenter import IndexSegmenter


class MemoryIndex:
    """Ticks are numbered from 0, and streams keep the order of the rows.

    With `whole_segments` an answer is made of whole segments, as in the paper, even those kept as rows.
    """

    def __init__(self, options: IndexOptions, whole_segments: bool = False) -> None:
        self._options, self._whole_segments, self._ticks = options, whole_segments, 0
        self._segmenter, self.model = IndexSegmenter(options), IndexModel(options)

    def append(self, values: Floats) -> None:
        """`values` has a row per stream and a column per new tick."""
        streams, ticks = values.shape
        names = tuple(f"{row:06}" for row in range(streams))
        new = Block(self._ticks + np.arange(ticks), names, np.asarray(values, np.float64))
        self._ticks += ticks
        for segment in [*self._segmenter.push(new), *self._segmenter.flush()]:
            block = replace(
                segment.block, values=segment.block.values.copy()
            )  # the caller may reuse its array
            self.model.step(
                SegmentCcr(segment.place, summarise(block, Fading.of(self._options), 1, "factor"))
            )

    def cover(self, horizon: LengthLike, until: int | None = None) -> Cover:
        ccrs = {entry: self.model.ccrs[entry.name] for entry in self.model.entries}
        ccrs |= self._segmenter.provisional()
        summaries = Summaries(self._options, Clock.TICKS, list(ccrs), ccrs.__getitem__, self._whole_segments)
        return summaries.cover(Length.parse(horizon, "`horizon`"), until)

    def query(self, horizon: LengthLike, k: int | None = None, until: int | None = None) -> WindowResult:
        return self.cover(horizon, until).cluster(SearchOptions(k=k))
