"""Notice when a cycle makes most of the streams' variance, so that the summary can suggest `season`."""

import numpy as np

from beam_correl.core import Block, Clock, Floats, Ints, Length, Names, positions
from beam_correl.ticks.transforms import usual_step

_STREAMS, _TICKS = 16, 4096  # the size of the sample
_THINNING, _WIDEST_STRIDE = 4, 256
_FEWEST_TICKS = 48
_LEAST_SHARE = 0.3
_COMMON_CYCLES = [
    Length.parse(text, "cycle")
    for text in ("1s", "1min", "5min", "10min", "15min", "30min", "1h", "2h", "6h", "12h", "1d", "1w", "1y")
]


class CycleFinder:
    """Samples a few streams. Each time that the sample is full and shows no cycle, it is thinned to span longer."""

    def __init__(self) -> None:
        self._streams: Names = ()
        self._rows: tuple[Names, Ints] = (), np.empty(0, np.intp)  # where they were in the last block
        self._times, self._values = np.empty(_TICKS, np.int64), np.empty((0, _TICKS))
        self._kept, self._seen, self._stride = 0, 0, 1
        self._clock = Clock.TICKS
        self._found: Length | None = None

    def add(self, block: Block) -> None:
        if not block.streams or self._found or self._stride > _WIDEST_STRIDE:
            return
        if not self._streams:
            self._streams, self._clock = block.streams[:: len(block.streams) // _STREAMS + 1], block.clock
            self._values = np.empty((len(self._streams), _TICKS))
        if block.streams != self._rows[0]:
            self._rows = block.streams, positions(self._streams, block.streams)
        rows = self._rows[1][:, None]
        ticks = np.arange(-self._seen % self._stride, len(block), self._stride)[: _TICKS - self._kept]
        room = slice(self._kept, self._kept + len(ticks))
        self._times[room] = block.times[ticks]
        self._values[:, room] = np.where(rows < 0, np.nan, block.values[rows, ticks])
        used = int(ticks[-1]) + 1 if room.stop == _TICKS else len(block)
        self._kept, self._seen = room.stop, self._seen + used
        if self._kept == _TICKS:
            self._found = self.cycle()
            self._kept, self._stride = _TICKS // _THINNING, self._stride * _THINNING
            self._times[: self._kept] = self._times[::_THINNING]
            self._values[:, : self._kept] = self._values[:, ::_THINNING]
            self.add(block.ticks(slice(used, None)))

    def cycle(self) -> Length | None:
        if self._found or self._kept < _FEWEST_TICKS:
            return self._found
        times, values = self._times[: self._kept], self._values[:, : self._kept]
        steps = np.diff(times)
        step = steps[steps <= 1.5 * usual_step(times)].mean()
        slots = np.arange(len(times)) if self._clock is Clock.TICKS else np.rint((times - times[0]) / step)
        is_near = slots < 4 * _TICKS
        lag = _period(slots[is_near].astype(np.intp), values[:, is_near])
        if lag is None:
            return None
        if self._clock is Clock.TICKS:
            return Length(round(lag * self._stride))
        common = (one for one in _COMMON_CYCLES if abs(one.size / (lag * step) - 1) < 0.04)
        unit = max(1, usual_step(times) // self._stride)
        return next(common, Length(round(lag * step / unit) * unit, is_duration=True))


def _period(slots: Ints, values: Floats) -> float | None:
    """The lag at which the streams' mean autocorrelation, having fallen, comes back to a clear peak."""
    values = values[np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)]
    if not len(values):
        return None
    span = int(slots[-1]) + 1
    series, present = np.zeros((len(values), span)), np.zeros(span)
    with np.errstate(all="ignore"):
        scores = (values - np.nanmean(values, axis=1)[:, None]) / np.nanstd(values, axis=1)[:, None]
    series[:, slots], present[slots] = (
        np.nan_to_num(scores, posinf=0, neginf=0),
        np.isfinite(values).mean(axis=0),
    )
    sums, pairs = (_lagged_products(rows)[: span * 11 // 20] for rows in (series, present[None]))
    correlation = sums / np.maximum(pairs, 1)
    correlation /= max(correlation[0], 1e-9)
    # Chance makes peaks where few values overlap, and slow wandering makes them where few cycles fit.
    needed = _LEAST_SHARE + 3 / np.sqrt(np.maximum(pairs, 1)) + 1.6 * (np.arange(len(pairs)) / span) ** 2
    lowest = np.minimum.accumulate(np.where(pairs > _FEWEST_TICKS / 4, correlation, 1))
    is_peak = (correlation > needed) & (correlation - lowest > needed)
    if not is_peak.any():
        return None
    first = int(np.argmax(is_peak & (correlation > 0.85 * correlation[is_peak].max())))
    lag, cycles = first + int(correlation[first : first * 3 // 2].argmax()), 1
    # A later peak gives the period more exactly.
    while 2 * lag + (slack := max(1, lag // cycles // 4)) < len(correlation):
        lag, cycles = (
            2 * lag - slack + int(correlation[2 * lag - slack : 2 * lag + slack + 1].argmax()),
            2 * cycles,
        )
    return lag / cycles


def _lagged_products(rows: Floats) -> Floats:
    """For each lag, the sum of a row's products with itself that much later, averaged over the rows."""
    size = 1 << (2 * rows.shape[1] - 1).bit_length()
    spectrum = np.fft.rfft(rows, size)
    return np.fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=0), size)
