"""All that is remembered from window to window in order to say what changed."""

from dataclasses import dataclass, field, replace

import numpy as np

from beam_correl.core.block import realign
from beam_correl.model.ccr.forms import Ccr
from beam_correl.model.ccr.window import Window
from beam_correl.model.clustering import ClusteredWindow
from beam_correl.model.events.alerts import Watch
from beam_correl.model.events.hindsight import Hindsight
from beam_correl.model.events.newest import Newest
from beam_correl.model.events.shifts import Level, shifts
from beam_correl.model.events.surprise import Past
from beam_correl.model.events.usual import first_in
from beam_correl.model.results import Alert, Event, WindowResult

_PRIMING_SEGMENTS = 12
_OFTEN_EMPTY = (
    0.1  # an input that lacks this share of its segments, such as nights, raises nothing by pausing
)
_FEWEST_MISSED = 3  # ticks, at its usual pace, for a pause to be a silence


@dataclass(frozen=True)
class Pulse:
    """Whether the input as a whole is arriving."""

    segments: int = 0
    empty: int = 0  # of those, apart from silences that were reported
    ticks: int = 0
    last_number: int = 0  # of the newest segment that had ticks
    is_silent: bool = False
    resumed: int | None = None  # the number of the segment that ended the last silence

    def after(self, number: int, ccr: Ccr | None, last_tick: int) -> tuple["Pulse", list[Event]]:
        pause = number - self.last_number
        if ccr is None:
            is_unusual = self.empty < _OFTEN_EMPTY * self.segments
            if self.is_silent or not is_unusual or pause * self.ticks < _FEWEST_MISSED * self.segments:
                return self, []
            event = Event("silent", None, score=first_in(self.segments, self.empty), onset=last_tick)
            return replace(self, is_silent=True), [event]
        if self.is_silent:
            pulse = Pulse(self.segments + 1, self.empty, self.ticks + ccr.ticks, number, resumed=number)
            return pulse, [Event("recovered", None, score=first_in(pause - 1), onset=ccr.start)]
        segments, empty = self.segments + pause, self.empty + pause - 1
        return Pulse(segments, empty, self.ticks + ccr.ticks, number, resumed=self.resumed), []


@dataclass(frozen=True, eq=False)
class Monitor:
    watch: Watch = field(default_factory=Watch)
    levels: dict[int, Level] = field(default_factory=dict)
    past: Past = field(default_factory=Past)
    pulse: Pulse | None = None  # None until the first window

    def after(
        self,
        segments: dict[int, Ccr],
        number: int,
        arrived: Ccr | None,
        window: Window,
        clustering: ClusteredWindow,
        previous: ClusteredWindow | None,
    ) -> tuple["Monitor", WindowResult]:
        """The next monitor, and the window's result with its events in full.

        `segments` are the window's. `arrived` is the newest as it came, before any stream was held back.
        """
        result, ccr = clustering.result, segments.get(number)
        assignments, hindsight = result.assignments, Hindsight(window, clustering)
        monitor = self if self.pulse else self._primed(segments, number, clustering)
        assert monitor.pulse
        watch, levels = monitor.watch.onto(window.streams), monitor.levels
        events = hindsight.dated(result.events, previous) if result.events else []
        if previous and events:
            old = previous.result.assignments
            before = realign(old.cluster, old.streams, window.streams, -1)
            watch = watch.resettled(
                np.flatnonzero((before != assignments.cluster) & (assignments.cluster >= 0))
            )

        pulse, pauses = monitor.pulse.after(number, ccr, window.end)
        past, surprise = monitor.past.after(arrived, window)
        recent = assignments.recent
        if ccr is not None:
            newest = Newest(ccr, window.streams, assignments.cluster, clustering.signs)
            spreads = realign(monitor.past.deviation, monitor.past.streams, window.streams, np.nan)
            (watch, alerts), recent = watch.after(newest, spreads, hindsight), newest.recent
            levels, shifted = shifts(
                levels, newest, assignments.cluster[watch.alert != Alert.NONE], hindsight
            )
            events += shifted + alerts
        alert = np.full_like(watch.alert, Alert.SILENT) if pulse.is_silent else watch.alert
        assignments = replace(assignments, recent=recent, surprise=surprise, alert=alert)
        return Monitor(watch, levels, past, pulse), replace(
            result, assignments=assignments, events=pauses + events
        )

    def _primed(self, segments: dict[int, Ccr], number: int, clustering: ClusteredWindow) -> "Monitor":
        """Learn what is usual from the first window's earlier segments, now that there are clusters."""
        assignments, earlier = (
            clustering.result.assignments,
            [ccr for at, ccr in segments.items() if at < number],
        )
        watch, levels = self.watch.onto(assignments.streams), self.levels
        past = self.past if self.past.streams or not earlier else Past.of(Window(earlier))
        spreads = realign(past.deviation, past.streams, assignments.streams, np.nan)
        for ccr in earlier[-_PRIMING_SEGMENTS:]:
            newest = Newest(ccr, assignments.streams, assignments.cluster, clustering.signs)
            watch, levels = (
                watch.after(newest, spreads, None)[0],
                shifts(levels, newest, assignments.cluster[:0], None)[0],
            )
        numbers = [at for at in segments if at < number] or [number - 1]
        span = numbers[-1] - numbers[0] + 1
        pulse = Pulse(span, span - len(numbers), sum(ccr.ticks for ccr in earlier), numbers[-1])
        return Monitor(watch, levels, past, pulse)
