"""Notice within a segment or two that a stream has detached, got stuck or gone silent."""

from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from beam_correl.core.arrays import Flags, Floats, Ints
from beam_correl.core.block import Names, positions, select
from beam_correl.model.events.hindsight import Hindsight
from beam_correl.model.events.newest import FEWEST_VALUES, Newest
from beam_correl.model.events.usual import FEWEST_SEGMENTS, Tail, Usual, among, first_in
from beam_correl.model.results import ALERT_NAMES, Alert, Event
from beam_correl.model.search.view import luckiest

# Three figures of every segment are watched. Each rises when a stream breaks.
# They are minus its `recent` on Fisher's scale, and the logs of its spread and of its steps.
_FALL, _SIZE, _STEPS = range(3)
_LEAST_VARIANCES = np.array([[1], [0.5], [0.75]])  # of those, times the ticks, for independent normal values
_SEGMENTS, _FLAT, _EMPTY, _MISSING = range(4)  # a stream's habits: fading counts of segments, and of gaps

_ATTACHED = 0.3  # the usual `recent` from which a stream has something to detach from
_CLOSEST = 0.9  # a `recent` counts as no higher, since swings above that say nothing of a fall
_LOST = 0.5  # `recent` must fall under this share of that
_ALLOWANCE = 1.0  # standard errors a segment; a run of low `recent`s lasts while it averages more
_LONGEST_RUN = 4  # segments; a slower fall is a drift, and is learnt
_SUSPECT = 2.0  # standard errors of a run, from which it is no longer learnt from
# Of the streams whose `recent` is low, so many and this share of all are checked for a turn to another cluster.
_FEW, _SHARE_LOOKED_INTO = 50, 0.002
_FALL_ERRORS, _FALL_MARGIN = 4.3, 1.2  # a run needs the first, and the second more than the luckiest stream
_SWITCH_MARGIN = 0.2  # a turn to another cluster needs this many more again
_NEARLY = 2.0  # standard errors within which it follows that one as well as it used to follow its own
_LEAP = 0.25  # the unit for the log of a segment's spread over its window's
_JOLT_CHANCE = 0.002  # that any healthy stream's size or steps raise an alert, in one segment
_CALM = 3.0  # standard errors under which its size and steps are back to normal
_OFTEN = 0.1  # a stream that is flat or absent in this share of its segments raises nothing by being so
_UNLIKELY = 14.0  # minus the log of the chance under which a run of repeats or of gaps is no accident
_FEWEST_GAPS = 0.01  # a stream is taken to miss at least this share of the ticks
_COVERED = 0.6  # of the values that it usually has, for a segment to be compared with its others
_HABIT_MEMORY = 0.995
_MOST_GONE = 10_000  # silent streams that are remembered after they have left the window


@dataclass(frozen=True, eq=False)
class Watch:
    """What has been normal for each stream, and which alert it is under. Streams run along the last axis."""

    streams: Names = ()
    alert: Ints = field(default_factory=lambda: np.zeros(0, np.int8))
    since: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # the turn at which that began
    usual: Usual = field(default_factory=lambda: Usual(*np.zeros((3, 3, 0), np.float32)))
    # Of low `recent`s: their summed errors, and their number.
    run: Floats = field(default_factory=lambda: np.zeros((2, 0), np.float32))
    habits: Floats = field(default_factory=lambda: np.zeros((4, 0)))
    # Ticks, in consecutive segments without a value.
    missed: Floats = field(default_factory=lambda: np.zeros(0))
    tails: tuple[Tail, ...] = (Tail(),) * 3  # of the two ways to measure a jolt, and of falls
    # Silent streams that have left the window, and since when.
    gone: dict[str, int] = field(default_factory=dict)
    turn: int = 0  # segments seen

    def onto(self, streams: Names) -> "Watch":
        if len(self.since) == len(streams) and (streams is self.streams or streams == self.streams):
            return self if streams is self.streams else replace(self, streams=streams)
        source = positions(streams, self.streams)

        def aligned(array: np.ndarray) -> np.ndarray:
            result = np.zeros((*array.shape[:-1], len(streams)), array.dtype)
            if array.shape[-1]:  # of all these arrays, format 1 had only the alerts
                result[..., source >= 0] = array[..., source[source >= 0]]
            return result

        alert, since, gone = aligned(self.alert), aligned(self.since), dict(self.gone)
        for stream in np.flatnonzero(source < 0).tolist() if gone else ():
            if streams[stream] in gone:
                alert[stream], since[stream] = Alert.SILENT, gone.pop(streams[stream])
        is_leaving = self.alert == Alert.SILENT
        is_leaving[source[source >= 0]] = False
        if is_leaving.any():
            gone.update(zip(select(self.streams, is_leaving), self.since[is_leaving].tolist(), strict=True))
        usual = Usual(aligned(self.usual.mean), aligned(self.usual.variance), aligned(self.usual.count))
        run, habits, missed = aligned(self.run), aligned(self.habits), aligned(self.missed)
        for name in list(islice(gone, max(0, len(gone) - _MOST_GONE))):
            del gone[name]
        return Watch(streams, alert, since, usual, run, habits, missed, self.tails, gone, self.turn)

    def rewound(self, streams: Names, alert: Ints | None) -> "Watch":
        """Back at a window that had these alerts. What is usual is learnt again; habits change too slowly to matter."""
        kept, fresh = self.onto(streams), Watch().onto(streams)
        alert = kept.alert if alert is None else alert
        return replace(fresh, alert=alert, habits=kept.habits, tails=self.tails, gone=kept.gone)

    def resettled(self, streams: Ints) -> "Watch":
        """These streams have changed cluster. That event ends their detachment, and their past says little now."""
        alert, run, count = self.alert.copy(), self.run.copy(), self.usual.count.copy()
        alert[streams[alert[streams] == Alert.DETACHED]] = Alert.NONE
        run[:, streams] = count[_FALL, streams] = 0
        return replace(self, alert=alert, run=run, usual=replace(self.usual, count=count))

    def after(
        self, newest: Newest, spreads: Floats, hindsight: Hindsight | None
    ) -> tuple["Watch", list[Event]]:
        """The next watch, and the segment's alerts. Without hindsight it only learns.

        `spreads` are the streams' standard deviations over the window before.
        """
        look = _Look(self, newest, spreads)
        if hindsight:
            look.judge(hindsight)
        return look.learned(), look.events


class _Look:
    """One segment, against a watch."""

    def __init__(self, watch: Watch, newest: Newest, spreads: Floats) -> None:
        self._watch, self._newest = watch, newest
        self._alert, self._since = watch.alert, watch.since
        self.events: list[Event] = []
        count, ticks, habits = newest.count, newest.ccr.ticks, watch.habits
        is_judged = count >= FEWEST_VALUES
        self._is_flat, self._is_empty = is_judged & (newest.variance == 0), count == 0
        self._missing = habits[_MISSING] / (habits[_SEGMENTS] - habits[_EMPTY] + 1e-9)
        self._missed = (watch.missed + ticks) * self._is_empty

        figures = np.empty((3, len(count)), np.float32)
        with np.errstate(divide="ignore"):
            np.arctanh(-newest.recent.clip(-_CLOSEST, _CLOSEST), out=figures[_FALL])
            np.log(newest.variance, out=figures[_SIZE])
            np.log(newest.step_variance, out=figures[_STEPS])
            np.log(spreads, out=(leaps := np.empty(len(count))))
        figures[_SIZE:] /= 2
        self._is_known = np.isfinite(figures) & (
            is_judged & (count >= _COVERED * ticks * (1 - self._missing))
        )
        least = np.divide(_LEAST_VARIANCES, np.maximum(count - 3, 1), dtype=np.float32)
        least[_FALL] /= newest.independence
        figures = np.where(self._is_known, figures, watch.usual.mean)
        self._distances, self._deviations = watch.usual.departures(figures, least)
        self._errors = self._distances / self._deviations * (watch.usual.count >= FEWEST_SEGMENTS)

        # A stream whose spread wanders has a wide `usual`. A leap far beyond its whole window's still counts.
        leaps = (figures[_SIZE] - leaps) / _LEAP
        self._leaps = np.where(np.isfinite(leaps) & self._is_known[_SIZE], leaps, 0)
        self._jolts = np.maximum(self._errors[_SIZE], self._errors[_STEPS])

        run = watch.run + np.array([self._errors[_FALL], self._is_known[_FALL]])
        self._run = run * ((run[0] > _ALLOWANCE * run[1]) & (run[1] <= _LONGEST_RUN))
        # The error of the usual level is the same in every segment of a run, so it does not average out.
        length = np.maximum(self._run[1], 1)
        self._run_errors = self._run[0] / np.sqrt(
            length * (1 + (length - 1) / (watch.usual.count[_FALL] + 1))
        )
        self._is_suspect = self._run_errors > _SUSPECT

    def judge(self, hindsight: Hindsight) -> None:
        if np.count_nonzero(self._alert):
            self._find_recovered()
        if np.count_nonzero(self._is_empty):
            self._find_silent(hindsight)
        if np.count_nonzero(self._is_flat):
            self._find_stuck(hindsight)
        self._find_jolted(hindsight)
        self._find_fallen(hindsight)

    def learned(self) -> Watch:
        watch, newest, is_known = self._watch, self._newest, self._is_known.copy()
        is_known[_FALL] &= ~self._is_suspect & (self._alert == Alert.NONE)
        has_values = ~self._is_empty
        # An absence that has been reported is no habit, or a second one would pass unremarked.
        is_habit = has_values | (self._alert != Alert.SILENT)
        seen = [
            is_habit,
            self._is_flat,
            is_habit & self._is_empty,
            has_values * (1 - newest.count / newest.ccr.ticks),
        ]
        return Watch(
            watch.streams,
            self._alert,
            self._since,
            watch.usual.learned(self._distances, self._deviations, is_known),
            self._run,
            _HABIT_MEMORY * watch.habits + seen,
            self._missed,
            tuple(map(Tail.learned, watch.tails, (self._jolts, self._leaps, self._errors[_FALL]))),
            watch.gone,
            watch.turn + 1,
        )

    def _find_recovered(self) -> None:
        newest, streams = self._newest, self._alert.nonzero()[0]
        alert, errors = self._alert[streams], self._errors[:, streams]
        is_back = np.where(alert == Alert.SILENT, newest.count[streams] > 0, newest.variance[streams] > 0)
        is_detached = alert == Alert.DETACHED
        is_back &= ~is_detached | (self._is_known[_SIZE, streams] & (errors[_SIZE:].max(axis=0) < _CALM))
        must_follow = is_detached & (self._usual_recent(streams) > _ATTACHED) & self._is_known[_FALL, streams]
        is_back &= ~must_follow | (errors[_FALL] < _ALLOWANCE)
        if (doubtful := is_back & must_follow).any():
            is_back[doubtful] = newest.rivals(streams[doubtful])[1] < newest.recent[streams[doubtful]]
        streams = streams[is_back]
        self._run[:, streams], self._is_suspect[streams] = 0, False
        scores = [first_in(turns) for turns in (self._watch.turn - self._since[streams]).tolist()]
        self._raise(Alert.NONE, streams, scores, np.full(len(streams), newest.ccr.start))

    def _find_silent(self, hindsight: Hindsight) -> None:
        is_unlikely = self._missed * -np.log(np.maximum(self._missing, _FEWEST_GAPS)) > _UNLIKELY
        streams = (is_unlikely & self._is_rarely(_EMPTY) & (self._alert != Alert.SILENT)).nonzero()[0]
        if len(streams):
            onsets = hindsight.start_of_run(np.isnan(hindsight.window.held.values(streams)))
            self._raise(Alert.SILENT, streams, self._rarity(_EMPTY, streams), onsets)

    def _find_stuck(self, hindsight: Hindsight) -> None:
        streams = (self._is_flat & self._is_rarely(_FLAT) & (self._alert != Alert.STUCK)).nonzero()[0]
        if not len(streams) or not len(times := hindsight.window.held.times):
            return
        values = hindsight.window.held.values(streams)
        last = np.fmax.reduce(values[:, times >= self._newest.ccr.start], axis=1, initial=-np.inf)[:, None]
        # Rare counts repeat their zeros for whole segments by chance.
        steps = np.diff(values[:, times < self._newest.ccr.start])
        repeats = (np.count_nonzero(steps == 0, axis=1) + 1) / (np.count_nonzero(steps == steps, axis=1) + 2)
        is_stuck = (self._newest.count[streams] - 1) * -np.log(repeats) > _UNLIKELY
        onsets = hindsight.start_of_run((values == last) | np.isnan(values))
        self._raise(Alert.STUCK, streams[is_stuck], self._rarity(_FLAT, streams[is_stuck]), onsets[is_stuck])

    def _find_jolted(self, hindsight: Hindsight) -> None:
        """Streams that vary far more than usual, and than the rest of their cluster does: an outage or a jump."""
        tails, clusters = self._watch.tails, self._newest.clusters
        needed = [tail.reached_with(_JOLT_CHANCE / max(1, len(clusters))) for tail in tails[:2]]
        is_jolted = (self._jolts > needed[0]) | (self._leaps > needed[1])
        if not np.count_nonzero(is_jolted):
            return
        streams = (is_jolted & (self._alert == Alert.NONE)).nonzero()[0]
        shared = np.zeros((2, len(streams)))
        for cluster in np.unique(clusters[streams]).tolist():
            is_peer = (clusters == cluster) & self._is_known[_SIZE]
            is_peer = is_peer if cluster >= 0 and np.count_nonzero(is_peer) > 2 else self._is_known[_SIZE]
            if np.count_nonzero(is_peer) > 1:
                quartiles = np.quantile(self._distances[_SIZE:, is_peer], 0.25, axis=1, method="lower")
                shared[:, clusters[streams] == cluster] = np.maximum(quartiles, 0)[:, None]
        jolts = (self._errors[_SIZE:, streams] - shared / self._deviations[_SIZE:, streams]).max(axis=0)
        leaps = self._leaps[streams] - shared[0] / _LEAP
        is_jolted = (jolts > needed[0]) | (leaps > needed[1])
        streams, pairs = (
            streams[is_jolted],
            zip(jolts[is_jolted].tolist(), leaps[is_jolted].tolist(), strict=True),
        )
        if len(streams):
            scores = [max(tails[0].errors(jolt), tails[1].errors(leap)) for jolt, leap in pairs]
            self._raise(Alert.DETACHED, streams, scores, self._first_large_steps(hindsight, streams))

    def _first_large_steps(self, hindsight: Hindsight, streams: Ints) -> Ints:
        held, start = hindsight.window.held, self._newest.ccr.start
        first = max(int(held.times.searchsorted(start)) - 1, 0)
        if len(held.times) - first < 2:
            return np.full(len(streams), start)
        steps = np.fmax(np.abs(np.diff(held.values(streams)[:, first:])), 0)
        return np.asarray(
            held.times[first + 1 + (2 * steps >= steps.max(axis=1, keepdims=True)).argmax(axis=1)]
        )

    def _find_fallen(self, hindsight: Hindsight) -> None:
        """Streams whose `recent` has been far too low, or which have turned to another cluster."""
        newest, count = self._newest, len(self._alert)
        streams = ((self._run_errors > 0) & self._is_known[_FALL] & (self._alert == Alert.NONE)).nonzero()[0]
        streams = streams[self._usual_recent(streams) > _ATTACHED]
        if not len(streams):
            return
        needed, errors = max(_FALL_ERRORS, luckiest(count) + _FALL_MARGIN), self._run_errors[streams]
        if len(streams) > (most := _FEW + int(_SHARE_LOOKED_INTO * count)):
            streams = streams[errors >= min(needed, np.partition(errors, -most)[-most])]
        recent, usual, errors = newest.recent[streams], self._usual_recent(streams), self._run_errors[streams]
        errors = np.maximum(errors, (errors + self._roughening(streams)) / 2**0.5)
        has_fallen = (errors > needed) & (recent < _LOST * usual)
        rivals, offered = newest.rivals(streams)
        may_switch = offered > recent
        if may_switch.any():  # it should follow that one about as well as it used to follow its own
            shortfall = np.arctanh(0.999 * usual) - np.arctanh(0.999 * offered)
            may_switch &= shortfall < _NEARLY * self._deviations[_FALL, streams]
        if may_switch.any():
            some = streams[may_switch]
            scores, onsets = hindsight.switches(some, newest.clusters[some], rivals[may_switch])
            is_sure = (scores > needed + _SWITCH_MARGIN) & (onsets > hindsight.window.start)
            self._raise(Alert.DETACHED, some[is_sure], scores[is_sure].tolist(), onsets[is_sure])
            has_fallen &= self._alert[streams] == Alert.NONE
        if has_fallen.any():
            onsets = hindsight.falls(streams[has_fallen])[1]
            rarities = list(map(self._watch.tails[2].errors, errors[has_fallen].tolist()))
            self._raise(Alert.DETACHED, streams[has_fallen], rarities, onsets)

    def _roughening(self, streams: Ints) -> Floats:
        """The standard errors by which a smooth stream has turned to plain noise; 0 if it has not.

        Its correlations swing so widely from segment to segment that a fall alone says little.
        """
        mean, root = self._watch.usual.mean[:, streams], np.sqrt(self._newest.count[streams] - 3)
        usual = (1 - np.exp(2 * (mean[_STEPS] - mean[_SIZE])) / 2).clip(0, _CLOSEST)
        now = self._newest.lag_one[streams].clip(0, _CLOSEST)
        is_noise = (now * root < _SUSPECT) & (self._errors[_SIZE, streams] < _SUSPECT)  # and not one spike
        return np.asarray((np.arctanh(usual) - np.arctanh(now)) * root * is_noise)

    def _usual_recent(self, streams: Ints) -> Floats:
        return np.tanh(-self._watch.usual.mean[_FALL, streams])

    def _is_rarely(self, habit: int) -> Flags:
        habits = self._watch.habits
        # Of a silence that is under way, the segments before it became unlikely have been counted already.
        so_far = self._watch.missed / self._newest.ccr.ticks if habit == _EMPTY else 0
        return np.asarray((habits[_SEGMENTS] > 2) & (habits[habit] - so_far < _OFTEN * habits[_SEGMENTS]))

    def _rarity(self, habit: int, streams: Ints) -> list[float]:
        return list(map(first_in, *self._watch.habits[[_SEGMENTS, habit]][:, streams].tolist()))

    def _raise(self, alert: Alert, streams: Ints, scores: list[float], onsets: Ints) -> None:
        if not len(streams):
            return
        if alert == Alert.DETACHED:
            scores = [among(3 * len(self._alert), errors) for errors in scores]
        self._alert, self._since = self._alert.copy(), self._since.copy()
        self._alert[streams], self._since[streams] = alert, self._watch.turn
        kind = ALERT_NAMES[alert] if alert else "recovered"
        rows = zip(
            streams.tolist(), self._newest.clusters[streams].tolist(), scores, onsets.tolist(), strict=True
        )
        self.events += [
            Event(kind, cluster if cluster >= 0 else None, None, self._watch.streams[stream], score, onset)
            for stream, cluster, score, onset in rows
        ]
