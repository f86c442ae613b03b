"""Notice within one segment that a stream has broken. The window takes most of a horizon to show it."""

from dataclasses import dataclass, field, replace

import numpy as np

from beam_correl.core.arrays import Flags, Floats, Ints
from beam_correl.core.block import Names, positions, realign, union
from beam_correl.model.ccr.forms import Ccr
from beam_correl.model.ccr.profile import Vectors
from beam_correl.model.ccr.window import Window
from beam_correl.model.clustering import ClusteredWindow
from beam_correl.model.identity import Event
from beam_correl.model.search.grouping import Grouping, MatrixGrouping
from beam_correl.model.search.partition import Partition

_REMEMBERED = 12  # segments of `recent` that say what is usual for a stream
_FEWEST_VALUES = 5  # in a segment, to judge a stream by it
_ATTACHED = 0.4  # the strength from which a stream has something to detach from
_OFTEN_FLAT = 0.1  # of its segments
_QUIET, _DETACHED, _STUCK = range(3)


@dataclass(frozen=True, eq=False)
class Watch:
    """What has been normal for each stream, and which alarm it is under."""

    streams: Names = ()
    recents: Floats = field(default_factory=lambda: np.empty((0, _REMEMBERED), np.float32))
    strength: Floats = field(default_factory=lambda: np.empty(0))
    smoothness: Floats = field(default_factory=lambda: np.empty(0))  # lag-1 autocorrelation within segments
    judged: Floats = field(default_factory=lambda: np.empty(0))  # segments, slowly forgotten
    flat: Floats = field(default_factory=lambda: np.empty(0))  # those of them without any change
    alarm: Ints = field(default_factory=lambda: np.empty(0, np.int8))
    turn: int = 0

    def warmed(self, ccr: Ccr | None) -> "Watch":
        """Learn from a segment that comes before the first window."""
        if ccr is None:
            return self
        watch = self._onto(union([self.streams, ccr.streams]))
        smoothness, judged, flat = watch._learned(_Newest(ccr, watch.streams), watch.alarm)
        return replace(watch, smoothness=smoothness, judged=judged, flat=flat)

    def after(self, ccr: Ccr | None, clustering: ClusteredWindow) -> tuple["Watch", Floats, list[Event]]:
        """The next watch, and a window's `recent` and alerts; `ccr` is its newest segment."""
        assignments = clustering.result.assignments
        watch = self._onto(assignments.streams)
        if ccr is None:
            return watch, assignments.recent, []
        newest = _Newest(ccr, watch.streams)
        recent = newest.with_clusters(assignments.cluster, clustering.signs)
        alarm = watch._alarms(newest, recent)
        events = [
            Event(
                ("recovered", "detached", "stuck")[alarm[stream]],
                int(assignments.cluster[stream]) if assignments.cluster[stream] >= 0 else None,
                stream=watch.streams[stream],
            )
            for stream in (alarm != watch.alarm).nonzero()[0].tolist()
        ]
        recents, slot = watch.recents.copy(), watch.turn % _REMEMBERED
        recents[:, slot] = np.where(alarm == _QUIET, recent, recents[:, slot])
        learned = watch._learned(newest, alarm)
        watch = Watch(watch.streams, recents, assignments.strength, *learned, alarm, watch.turn + 1)
        return watch, recent, events

    def _alarms(self, newest: "_Newest", recent: Floats) -> Ints:
        alarm = self.alarm.copy()
        alarm[(alarm == _STUCK) & newest.varies] = _QUIET
        if np.count_nonzero(newest.is_flat):
            alarm[newest.is_flat & (self.judged > 2) & (self.flat < _OFTEN_FLAT * self.judged)] = _STUCK
        chance = 2 / np.sqrt(np.maximum(newest.count, 1))
        is_suspect = (self.strength > _ATTACHED) & (recent < np.maximum(chance, 1 / 3)) & (alarm == _QUIET)
        streams = (newest.varies & (is_suspect | (alarm == _DETACHED))).nonzero()[0]
        if not len(streams):
            return alarm

        usual, now = self._usual(streams), recent[streams]
        chance, smoothness = chance[streams], np.maximum(newest.smoothness[streams], 0)
        # A smooth stream shows little in one segment: its correlation swings widely by itself.
        evidence = np.sqrt(newest.count[streams] - 3) * (1 - smoothness) / (1 + smoothness)
        has_fallen = (np.arctanh(np.clip(usual, 0, 0.99)) - np.arctanh(np.clip(now, 0, 0.99))) * evidence > 3
        is_now_noise = (self.smoothness[streams] > np.maximum(0.5, 2 * chance)) & (smoothness < chance)
        is_lost = (has_fallen & (now < usual / 3)) | (is_now_noise & (usual > 0.3) & (now < 1.25 * chance))
        is_back = now > np.maximum(1.5 * chance, usual / 2)
        was_detached = alarm[streams] == _DETACHED
        alarm[streams] = np.where(np.where(was_detached, ~is_back, is_lost), _DETACHED, _QUIET)
        return alarm

    def _usual(self, streams: Ints) -> Floats:
        """The median of the remembered `recent`s, or the strength while there are none."""
        ordered = np.sort(self.recents[streams], axis=1)  # unknown ones go last
        known = np.count_nonzero(~np.isnan(ordered), axis=1)
        return np.where(known > 0, ordered[np.arange(len(streams)), (known - 1) // 2], self.strength[streams])

    def _learned(self, newest: "_Newest", alarm: Ints) -> tuple[Floats, Floats, Floats]:
        """`smoothness`, `judged` and `flat`, with the newest segment."""
        rate = (newest.varies & (alarm == _QUIET)) / np.minimum(self.judged + 1, _REMEMBERED / 2)
        return (
            self.smoothness + rate * (newest.smoothness - self.smoothness),
            0.995 * self.judged + (newest.varies | newest.is_flat),
            0.995 * self.flat + newest.is_flat,
        )

    def _onto(self, streams: Names) -> "Watch":
        if streams is self.streams:
            return self
        arrays = (self.recents, self.strength, self.smoothness, self.judged, self.flat, self.alarm)
        fills = (np.nan, np.nan, 0, 0, 0, _QUIET)
        recents, strength, smoothness, judged, flat, alarm = (
            realign(array, self.streams, streams, fill) for array, fill in zip(arrays, fills, strict=True)
        )
        return Watch(streams, recents, strength, smoothness, judged, flat, alarm, self.turn)


class _Newest:
    """The newest segment by itself, seen over the watched streams."""

    def __init__(self, ccr: Ccr, streams: Names) -> None:
        window = Window([ccr])
        profile = window.profile
        self._profile, self._source = profile, positions(streams, window.streams)
        arrays = profile.count, profile.m2, window.autocorrelations(slice(None))
        self.count, self._m2, self.smoothness = (realign(a, window.streams, streams, 0) for a in arrays)
        is_judged = self.count >= _FEWEST_VALUES
        self.varies: Flags = is_judged & (self._m2 > 0)
        self.is_flat: Flags = is_judged & (self._m2 == 0)

    def with_clusters(self, clusters: Ints, signs: Floats) -> Floats:
        """Each stream's correlation with the mean of its cluster's other members."""
        recent = np.full(len(clusters), np.nan)
        streams = ((clusters >= 0) & (self._m2 > 0) & (self.count >= 3)).nonzero()[0]
        if len(streams):
            labels, source = clusters[streams], self._source[streams]
            labels -= labels.min()
            facing = signs[streams] if signs.min() < 0 else None
            grouping: Grouping
            if isinstance(self._profile.correlations, Vectors):
                grouping = Partition(self._profile.vectors.subset(source), labels, facing)
            else:
                grouping = MatrixGrouping(self._profile.among(source), labels, facing)
            recent[streams] = grouping.reported_strengths()
        return recent
