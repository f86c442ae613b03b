"""A result's earlier windows. Keeping them would take as much memory as the input, so its segments are cut again."""

from collections import deque
from collections.abc import Callable, Iterator
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa

from beam_correl.core import Group, InputError, Ints, Options, arrow, positions
from beam_correl.model import neighbours
from beam_correl.model.ccr.forms import Ccr
from beam_correl.model.ccr.window import Window
from beam_correl.read.archive import Archive
from beam_correl.store.results import Neighbourhood, ccr_of
from beam_correl.ticks.feed import Feed
from beam_correl.ticks.segmenter import Segment, Segmenter

Opener = Callable[[Options], Archive]


class EarlierWindows:
    """It goes on from the last window that was asked for, so a walk through them all reads the input once."""

    def __init__(self, open_input: Opener | None = None) -> None:
        self._open_input, self._lock = open_input, Lock()
        self._walk: Iterator[Segment] = iter(())
        self._newest: deque[Segment] = deque()
        self._ccrs: dict[Segment, Ccr | None] = {}
        self._group: Group = None

    def __reduce__(self) -> tuple[Any, ...]:
        return EarlierWindows, (self._open_input,)

    def at(self, as_of: int, group: Group, rows: pa.Table, options: Options) -> Neighbourhood:
        """The group's window that closed at `as_of`, and got these assignments."""
        if self._open_input is None:
            raise InputError(
                "A folder keeps the values of its latest window only. For earlier ones, cluster the whole input."
            )
        with self._lock:
            if not self._newest or self._newest[-1].place.as_of > as_of or group != self._group:
                self._walk, self._group = _segments(self._open_input, options, group), group
                self._newest = deque(maxlen=options.segments_per_horizon)
            try:
                return self._walked_to(as_of, rows, options)
            except BaseException:  # the walk may have ended, and the input may be mended
                self._newest.clear()
                raise

    def _walked_to(self, as_of: int, rows: pa.Table, options: Options) -> Neighbourhood:
        newest = self._newest
        while (not newest or newest[-1].place.as_of < as_of) and (segment := next(self._walk, None)):
            newest.append(segment)
        within = [one for one in newest if newest[-1].place.number - one.place.number < len(newest)]
        self._ccrs = {one: self._ccrs.get(one) or ccr_of(one, options) for one in within}
        ccrs, lags = list(filter(None, self._ccrs.values())), arrow.numbers(rows["lag"].fill_null(0))
        if not ccrs or newest[-1].place.as_of != as_of or not _agrees(window := Window(ccrs), rows, lags):
            raise InputError("The input has changed since it was clustered. Cluster it again.")
        return Neighbourhood(window, arrow.numbers(rows["cluster"]), False, lags, options.max_lag or 0)


def _segments(open_input: Opener, options: Options, group: Group) -> Iterator[Segment]:
    with open_input(options) as archive:
        batches = (pair for pair in archive.batches(bool(options.resample)) if pair[0] == group)
        yield from (segment for some in Feed(options, Segmenter).take(batches) for _, segment in some)


def _agrees(window: Window, assignments: pa.Table, lags: Ints) -> bool:
    """Whether a window has the streams of these rows, and their correlations."""
    if window.streams != tuple(arrow.to_texts(assignments["stream"])):
        return False
    medoids = positions(arrow.to_texts(assignments["medoid"]), window.streams)
    streams, reported = np.flatnonzero(medoids >= 0), arrow.numbers(assignments["correlation"])
    found = neighbours.correlations(window, streams, medoids[streams], lags[streams])
    return np.allclose(found, reported[streams], rtol=0, atol=1e-5, equal_nan=True)
