"""A CCR keeps either its rows (the factor form) or their co-moments (the dense form)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import pairwise

import numpy as np

from beam_correl.core.arrays import Floats, Ints, has_nan
from beam_correl.core.block import Block, Names, concatenate, has_values, positions, realign, select, union
from beam_correl.core.errors import InputError
from beam_correl.core.options import SeriesOptions
from beam_correl.core.parallel import row_chunks
from beam_correl.core.time import Clock
from beam_correl.model.ccr.measure import Centred, all_pairs
from beam_correl.model.ccr.moments import Moments
from beam_correl.model.ccr.outline import Outline
from beam_correl.model.ccr.sample import FEWEST_TICKS, TICKS_PER_HORIZON, TICKS_PER_SUMMARY, Sample

_CACHED_CELLS = 2**16
_SHORT_ROW = 28  # numpy reduces shorter rows faster a column at a time


@dataclass(frozen=True)
class Fading:
    """Attenuation: a tick's weight is e^(-rate · age), its age being in ticks or in nanoseconds."""

    rate: float = 0.0
    by_time: bool = False

    @classmethod
    def of(cls, options: SeriesOptions) -> "Fading":
        return cls(options.fading, options.fades_by_time)

    def weights(self, times: Ints) -> Floats:
        if not self.rate:
            return np.ones(len(times))
        ages = (times[-1] - times).astype(np.uint64) if self.by_time else np.arange(len(times))[::-1]
        return np.exp(-self.rate * ages)

    def after(self, ticks: int, nanoseconds: int) -> float:
        return math.exp(-self.rate * (nanoseconds if self.by_time else ticks))


@dataclass(frozen=True, eq=False)
class FactorCcr:
    """The rows themselves: n · l numbers, the smaller form when streams outnumber ticks."""

    block: Block
    fading: Fading

    @property
    def streams(self) -> Names:
        return self.block.streams

    @property
    def ticks(self) -> int:
        return len(self.block)

    @property
    def start(self) -> int:
        return int(self.block.times[0])

    @property
    def end(self) -> int:
        return int(self.block.times[-1])

    @property
    def clock(self) -> Clock:
        return self.block.clock

    @property
    def nbytes(self) -> int:
        return self.block.values.nbytes

    @property
    def sample(self) -> Sample:
        return Sample.of(self.block, self.ticks)

    @cached_property
    def extremes(self) -> Floats:
        return _extremes(self.block.values)

    def dense(self, outline: Outline | None = None, sampled: int = TICKS_PER_SUMMARY) -> "DenseCcr":
        values, weights = self.block.values, self.fading.weights(self.block.times)
        # Its rows may lie far apart, in the array that it was cut from, and a sample must not hold on to that.
        if values.size <= _CACHED_CELLS or self.ticks <= sampled:
            values = values.copy()
        centred, extremes = Centred.of(values, weights), _extremes(values)
        farthest = centred.rows if self.fading.rate else extremes - centred.mean[:, None]
        return DenseCcr(
            self.streams,
            self.clock,
            self.fading,
            self.start,
            self.end,
            self.ticks,
            float(weights.sum()),
            float(weights @ weights),
            all_pairs(values, centred, weights),
            roughness(values, weights),
            values[:, 0].copy(),
            values[:, -1].copy(),
            largest_square(farthest),
            outline,
            Sample.of(replace(self.block, values=values), sampled),
            extremes,
        )


@dataclass(frozen=True, eq=False)
class DenseCcr:
    """Co-moments: n² numbers however many ticks, weighted as seen from the last tick."""

    streams: Names
    clock: Clock
    fading: Fading
    start: int
    end: int
    ticks: int
    weight: float
    squared_weight: float
    moments: Moments
    roughness: Floats
    first_values: Floats  # these two carry roughness across a join
    last_values: Floats
    peaks: Floats  # the most that one tick adds to each stream's m2
    outline: Outline | None = None  # for the report; only a single small block has one
    sample: Sample | None = None  # these two are absent from a ring's running sums, and from format 1
    extremes: Floats | None = None

    @property
    def nbytes(self) -> int:
        """Of the co-moments, which are what grows with the square of the streams."""
        return sum(array.nbytes for array in self.moments.arrays())

    def dense(self) -> "DenseCcr":
        return self

    @cached_property
    def runs(self) -> Outline:
        """The outline; failing that, a single run."""
        if self.outline:
            return self.outline
        count, _, mean, _, _ = self.moments.own()
        return Outline(np.array([self.end]), np.array([self.ticks]), count[:, None], (count * mean)[:, None])

    def followed_by(self, later: "DenseCcr") -> "DenseCcr":
        streams = union([self.streams, later.streams])
        old, new = self._onto(streams), later._onto(streams)
        factor = self.fading.after(later.ticks, later.end - self.end)
        step = new.first_values - old.last_values
        join = np.empty((len(step), 2))
        join[:, 0], join[:, 1] = np.fmax(step * step, 0), step == step
        if self.fading.rate:
            join *= self.fading.after(later.ticks - 1, later.end - later.start)
            old = replace(old, roughness=old.roughness * factor, peaks=old.peaks * factor)
        return DenseCcr(
            streams,
            self.clock,
            self.fading,
            self.start,
            later.end,
            self.ticks + later.ticks,
            self.weight * factor + later.weight,
            self.squared_weight * factor**2 + later.squared_weight,
            old.moments.faded(factor).merged(new.moments),
            old.roughness + new.roughness + join,
            old.first_values,
            new.last_values,
            np.maximum(old.peaks, new.peaks),
        )

    def _onto(self, streams: Names) -> "DenseCcr":
        if len(streams) == len(self.streams):
            return self
        return replace(
            self,
            streams=streams,
            moments=self.moments.among(positions(streams, self.streams)),
            roughness=realign(self.roughness, self.streams, streams, 0),
            first_values=realign(self.first_values, self.streams, streams, np.nan),
            last_values=realign(self.last_values, self.streams, streams, np.nan),
            peaks=realign(self.peaks, self.streams, streams, 0),
        )


Ccr = FactorCcr | DenseCcr


def roughness(values: Floats, weights: Floats) -> Floats:
    """Per row, the weighted sum of squared steps from tick to tick, and the weight of those steps."""
    result, weights = np.empty((len(values), 2)), weights[1:]
    is_faded = len(weights) and weights[0] != 1
    for rows in row_chunks(*values.shape, cells=_CACHED_CELLS):
        steps = values[rows, 1:] - values[rows, :-1]
        sums, weight = np.vecdot(steps, steps * weights if is_faded else steps), weights.sum()
        if has_nan(sums):
            sums, weight = np.fmax(np.square(steps), 0) @ weights, (steps == steps) @ weights
        result[rows, 0], result[rows, 1] = sums, weight
    return result


def _extremes(values: Floats) -> Floats:
    """Each row's lowest value and its highest."""
    if values.shape[1] < _SHORT_ROW:
        return np.array([np.fmin.reduce(columns := values.T.copy()), np.fmax.reduce(columns)]).T
    if values.flags.c_contiguous:  # this costs less for each row
        flat, starts = values.ravel(), np.arange(0, values.size, values.shape[1])
        return np.array([np.fmin.reduceat(flat, starts), np.fmax.reduceat(flat, starts)]).T
    return np.array([np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)]).T


def largest_square(rows: Floats) -> Floats:
    return np.square(np.fmax.reduce(np.abs(rows), axis=1, initial=0))


def dense_is_cheaper(streams: int, ticks: int, segments_per_horizon: int) -> bool:
    """Dense must cost a window less work than the rows do, and the ring not much more memory."""
    return ticks >= 16 and streams <= 2 * ticks and 8 * streams <= ticks * segments_per_horizon


def summarise(block: Block, fading: Fading, segments_per_horizon: int, form: str | None = None) -> Ccr:
    """A block's CCR, in the cheaper form unless `form` says "dense" or "factor"."""
    if has_nan(block.values[:, 0]):
        is_present = has_values(block.values, axis=1)
        if not is_present.all():
            block = replace(block, streams=select(block.streams, is_present), values=block.values[is_present])
    is_dense = (
        form == "dense" if form else dense_is_cheaper(len(block.streams), len(block), segments_per_horizon)
    )
    if is_dense and block.streams:
        sampled = max(FEWEST_TICKS, TICKS_PER_HORIZON // segments_per_horizon)
        return FactorCcr(block, fading).dense(Outline.of(block, segments_per_horizon), sampled)
    # A copy lets go of the larger array that the block was cut from.
    return FactorCcr(replace(block, values=np.ascontiguousarray(block.values)), fading)


def combine(parts: Sequence[Ccr]) -> Ccr:
    """Join CCRs of separate stretches, given in any order."""
    parts = sorted(parts, key=lambda part: part.start)
    if any(earlier.end >= later.start for earlier, later in pairwise(parts)):
        raise InputError("Blocks overlap in time. Each must hold consecutive, whole ticks.")
    blocks = [part.block for part in parts if isinstance(part, FactorCcr)]
    if len(blocks) == len(parts):
        return FactorCcr(concatenate(blocks), parts[0].fading)
    dense = [part.dense() for part in parts]
    total = reduce(DenseCcr.followed_by, dense)
    samples = [part.sample for part in dense if part.sample]
    ranges = [realign(p.extremes, p.streams, total.streams, np.nan) for p in dense if p.extremes is not None]
    if len(dense) == 1 or len(samples) < len(dense):
        return total
    sample = Sample.joined(samples, [part.ticks for part in dense])
    return replace(total, sample=sample, extremes=_extremes(np.hstack(ranges)))
