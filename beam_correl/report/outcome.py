"""What a run found and what it passed over, kept small enough to hold for any length of run."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from beam_correl.core import Group, Names, Options, counted, listed
from beam_correl.model.results import Status, WindowResult
from beam_correl.store.tables import GroupResult
from beam_correl.ticks.choices import in_group
from beam_correl.ticks.feed import Feed
from beam_correl.ticks.segmenter import SegmenterState
from beam_correl.ticks.transforms import REACH


@dataclass
class Outcome:
    options: Options
    windows: int = 0
    events: int = 0
    latest: dict[Group, WindowResult] = field(default_factory=dict)
    jumpy: dict[str, None] = field(default_factory=dict)  # an ordered set
    _listed: dict[Group, set[str]] = field(default_factory=dict)  # the streams that any window had
    _newest: Names = ()

    def add(self, results: Sequence[GroupResult]) -> None:
        for group, result in results:
            self.jumpy.update(dict.fromkeys(in_group(group, name) for name in result.jumpy))
            if result.is_latest or result.assignments.streams != self._newest or group not in self._listed:
                self._newest = result.assignments.streams
                self._listed.setdefault(group, set()).update(self._newest)
            if result.is_latest:
                self.latest[group] = result
            else:
                self.windows += 1
                self.events += len(result.events)

    def forget(self, group: Group, streams: set[str]) -> None:
        """A follower does not keep the names that have left its horizon."""
        self._listed.get(group, set()).difference_update(streams)
        for name in streams:
            self.jumpy.pop(in_group(group, name), None)

    def notes(self, feed: Feed) -> list[str]:
        """Plain sentences about what was skipped, what is waiting, and what may mislead."""
        options = self.options
        states = {group: progress.segmenter for group, progress in feed.progress().items()}
        notes = feed.notes()
        if short := [group for group in states if group not in self.latest]:
            which = "The input does" if len(states) == 1 else f"{len(short):,} of {len(states):,} groups do"
            lacks = [f"{'It' if one is None else one} {_shortfall(states[one], options)}" for one in short]
            notes.append(
                f"{which} not fill one horizon of {options.horizon} yet, so there are no clusters for it. "
                f"{listed(lacks, 3, str)}."
            )
        waiting = sum(state.waiting_ticks for state in states.values())
        notes.append(f"{counted(waiting, 'tick')} waiting for a segment of {options.segment} to complete.")
        if self.jumpy and not options.clip:
            names = listed(list(reversed(self.jumpy)), show=str)
            notes.append(
                f"One tick makes most of the variance of {names} in some window. `clip=5` limits such jumps."
            )
        for group, result in self.latest.items():
            if gone := [in_group(group, name) for name in reversed(result.gone)]:
                notes.append(f"Silent for more than a horizon: {listed(gone, show=str)}.")
        return notes + self._vanished(feed) + self.why_weak()

    def _vanished(self, feed: Feed) -> list[str]:
        """Only a run that has seen every window can tell that a stream was in none."""
        names = [
            in_group(group, name)
            for group, choices in ({} if feed.is_resumed else feed.choices(provisional=False)).items()
            if group in self.latest
            for name in choices.streams
            if name not in self._listed[group]
        ]
        sentence = (
            f"No window has {listed(names, 3, str)}, as preparing their values left only gaps. A transform looks "
            f"back {REACH} ticks at most: if they report less often than other streams, use `resample`."
        )
        return [sentence] if names else []

    def why_weak(self) -> list[str]:
        for result in self.latest.values():
            status = result.assignments.status
            if not self.options.resample and len(status) and (status == Status.SPARSE).mean() > 0.5:
                which = "Every stream is" if (status == Status.SPARSE).all() else "Most streams are"
                return [f"{which} sparse. If each has its own clock, put them on one with `resample`."]
            if 2 * (status == Status.WEAK).sum() <= (status <= Status.WEAK).sum():
                continue
            worth = f"{result.ticks:,} ticks are worth {result.effective_ticks:,.0f} independent ones"
            if self.options.transform in ("none", "auto") and result.effective_ticks < result.ticks / 5:
                return [
                    f"Most streams are weak because they drift: their {worth}, so they correlate by chance. "
                    "Correlate their changes: `transform='log-return'` for prices, diff for levels, rate for counters."
                ]
            if result.effective_ticks < 30:
                return [f"Most streams are weak: the window's {worth}. A longer `horizon` would show more."]
            return [
                "Most streams are weak: they are no closer to their clusters than chance would bring them."
            ]
        return []


def _shortfall(state: SegmenterState, options: Options) -> str:
    horizon, segment = options.horizon_length, options.segment_length
    if not horizon.is_duration:
        ticks = (state.number or 0) * segment.size + state.waiting_ticks
        return f"has {counted(ticks, 'tick')} and lacks {horizon.size - ticks:,}"
    if state.clock is None or state.number is None:
        return f"lacks nearly all of {horizon}"
    first = segment.number(state.starts[0]) if state.starts else state.number
    return f"needs data up to {state.clock.format(segment.start(first + options.segments_per_horizon))}"
