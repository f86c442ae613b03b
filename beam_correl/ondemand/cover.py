"""Choose the ticks that answer a question, from the places where an index can be cut."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from beam_correl.core import Clock, IndexOptions, InputError, Length, SearchOptions, listed
from beam_correl.model.ccr.forms import Ccr, DenseCcr, FactorCcr, summarise
from beam_correl.model.ccr.window import Window
from beam_correl.model.clustering import cluster_window
from beam_correl.model.results import WindowResult
from beam_correl.ondemand.model import Entry, are_narrow, is_always_rows, merged

_FEWEST_TICKS = 3
_LEAST_OVERLAP = 0.5  # of the ticks that are asked for or covered, the share that must be both


class NothingHeldError(InputError):
    """The index has no ticks in the range that was asked for."""


@dataclass(frozen=True, eq=False)
class Cover:
    """Consecutive CCRs that stand for the range asked for."""

    ccrs: list[Ccr]
    bucket: int | None = None  # if coverage is judged on the buckets of `resample`

    @cached_property
    def window(self) -> Window:
        # The search takes a gap for its part's mean. As one part, the answer does not depend on the cuts.
        # With many streams that is too dear, unless a square as wide has to be made in any case.
        widest = max((len(ccr.streams) for ccr in self.ccrs if isinstance(ccr, DenseCcr)), default=0)
        is_square = widest and all(len(ccr.streams) <= widest for ccr in self.ccrs)
        return Window([merged(self.ccrs)] if is_square or are_narrow(self.ccrs) else self.ccrs)

    def cluster(self, options: SearchOptions) -> WindowResult:
        window = self.window
        slots = round((window.end - window.start) / self.bucket) + 1 if self.bucket else None
        return cluster_window(window, options, as_of=window.end, slots=slots).result


@dataclass(frozen=True, eq=False)
class Summaries:
    """One group's segments, oldest first. `load` is called only for those that a question touches.

    A segment that is kept as rows can be cut at any tick, unless `whole_segments` forbids it.
    """

    options: IndexOptions
    clock: Clock
    entries: Sequence[Entry]
    load: Callable[[Entry], Ccr]
    whole_segments: bool = False
    totals: Sequence[Entry] = ()  # each stands for a segment and all that are newer

    def cover(self, horizon: Length, until: int | None = None) -> Cover:
        """Ends at the last place by `until`, and begins at the place that brings it nearest `horizon` long.

        No tick after `until` is used, and a range far from the one asked for is refused.
        """
        self._check(horizon)
        until = self.entries[-1].end if until is None else until
        if until < self.entries[0].start:
            raise self._nothing_held(f"by {self.clock.format(until)}")
        stop = self._ticks_by(until)
        end, later = self._places_around(stop)
        if horizon.is_duration:
            first = self._ticks_by(horizon.before(until))
            if first == stop and end == later:  # within a whole segment, the ticks' times are unknown
                raise self._nothing_held(f"in the {horizon} up to {self.clock.format(until)}")
        else:
            first = stop - horizon.size
        start = self._start_near(first if horizon.is_duration else end - horizon.size, end)
        first = max(first, self.entries[0].first)
        if min(end, stop) - max(start, first) < _LEAST_OVERLAP * (stop - min(start, first)):
            raise self._too_coarse(horizon, until, first, stop)
        ccrs = [self._cut(entry, start, end) for entry in self._fewest_entries(start, end)]
        bucket = self.options.bucket
        return Cover(ccrs, bucket.size if bucket and horizon.is_duration else None)

    def __str__(self) -> str:
        ticks = sum(entry.ticks for entry in self.entries)
        start, end = self.clock.format(self.entries[0].start), self.clock.format(self.entries[-1].end)
        return f"{start} to {end} (ticks: {ticks:,}, segments: {sum(not e.is_provisional for e in self.entries)})"

    def _check(self, horizon: Length) -> None:
        most = self.options.max_length
        if horizon.is_duration and self.clock is Clock.TICKS:
            raise InputError(f"`horizon` {horizon} is a duration, but the times are plain numbers.")
        if horizon.is_duration == most.is_duration and horizon.size > most.longest:
            raise InputError(f"`horizon` {horizon} is beyond the index's `max_horizon` of {most}.")
        if not horizon.is_duration and horizon.size < _FEWEST_TICKS:
            raise InputError("`horizon` must be at least 3 ticks: fewer have no correlation.")

    def _nothing_held(self, when: str) -> InputError:
        return NothingHeldError(f"The index has no ticks {when}. It holds {self}.")

    def _too_coarse(self, horizon: Length, until: int, first: int, stop: int) -> InputError:
        near = [entry for entry in self.entries if first < entry.first + entry.ticks and entry.first < stop]
        spans = [f"{self.clock.format(entry.start)} to {self.clock.format(entry.end)}" for entry in near]
        return InputError(
            f"The index cannot tell the {horizon} up to {self.clock.format(until)} from the ticks around them: there "
            f"it keeps only the sums of {listed(spans, 3, str)}. Ask for those, or index with more `segments`."
        )

    def _rows(self, entry: Entry) -> FactorCcr | None:
        ccr = None if self.whole_segments else self.load(entry)
        return ccr if isinstance(ccr, FactorCcr) and (entry.is_provisional or is_always_rows(ccr)) else None

    def _ticks_by(self, time: int) -> int:
        """The number of the first tick after `time`. Within a whole segment, ticks count as evenly spaced."""
        entry = next((entry for entry in self.entries if time < entry.end), None)
        if entry is None:
            return self.entries[-1].first + self.entries[-1].ticks
        if time < entry.start:
            return entry.first
        if rows := self._rows(entry):
            return entry.first + int(np.searchsorted(rows.block.times, time, "right"))
        return entry.first + 1 + (time - entry.start) * (entry.ticks - 1) // (entry.end - entry.start)

    def _places_around(self, number: int) -> tuple[int, int]:
        """The nearest places to cut, at or before a tick and at or after it."""
        for entry in self.entries:
            if entry.first < number < entry.first + entry.ticks and not self._rows(entry):
                return entry.first, entry.first + entry.ticks
        return number, number

    def _start_near(self, number: int, end: int) -> int:
        number = max(number, self.entries[0].first)
        before, after = self._places_around(number)
        return after if after - number < number - before and end - after >= _FEWEST_TICKS else before

    def _fewest_entries(self, start: int, end: int) -> list[Entry]:
        totals = [total for total in self.totals if start <= total.first and total.first + total.ticks == end]
        longest = sorted(totals, key=lambda total: total.first)[:1]
        stop = longest[0].first if longest else end
        return [e for e in self.entries if start < e.first + e.ticks and e.first < stop] + longest

    def _cut(self, entry: Entry, start: int, end: int) -> Ccr:
        ccr = self.load(entry)
        if start <= entry.first and entry.first + entry.ticks <= end:
            return ccr
        assert isinstance(ccr, FactorCcr)
        block = ccr.block.ticks(slice(max(0, start - entry.first), end - entry.first))
        return summarise(block, ccr.fading, 1, "factor")
