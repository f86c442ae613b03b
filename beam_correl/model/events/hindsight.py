"""Look back along a window for the tick at which a correlation changed, and for how sure that is."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from beam_correl.core.arrays import Flags, Floats, Ints
from beam_correl.core.block import positions
from beam_correl.model.ccr.window import Window
from beam_correl.model.clustering import ClusteredWindow
from beam_correl.model.events.usual import among
from beam_correl.model.results import Event
from beam_correl.model.search.taming import tamed
from beam_correl.ticks.order import stable_order

_MEMBERS = 16  # stand for a cluster
_MOST_IN_COHESION = 512
_WILD_ONE_IN = 50  # of a segment's ticks, and one more, may be wild without its correlations having shifted
_SHORTEST_SIDE = 5  # ticks before a change, and after it
_MOST_RUNS = 120  # into which a window is cut; an onset is found no more finely than that
_STRETCHES = 12  # show how widely a correlation swings by itself
_SWING_BY_CHANCE = 1.5  # their variance is believed as far as it is over this many times the theory's
_RESTLESS = 3.0  # from this many times, it is all there is to go by
_OUTRIGHT = 2.5  # a switch scores at most this many times the new cluster's lead since then
_KEPT_STEPS = 9  # of the 11 steps between the stretches, the smallest so many count
_KEPT_MEAN = 0.5  # the mean of the smallest 9 of 11 squared normals


class Hindsight:
    """A window's tamed rows, in its clusters. Each comparison gives scores and onsets, one for each row."""

    def __init__(self, window: Window, clustering: ClusteredWindow) -> None:
        self.window, self._signs = window, clustering.signs
        self._clusters = clustering.result.assignments.cluster
        self._clusters_count = max(1, len(clustering.result.clusters.id))

    def switches(self, streams: Ints, old: Ints, new: Ints) -> tuple[Floats, Ints]:
        """How surely each stream has come to follow the new cluster more than the old one."""
        ids, which = np.unique(np.append(old, new), return_inverse=True)
        rows, centres = self._rows(streams, [self._members(cluster, streams) for cluster in ids.tolist()])
        return self._change(rows, centres[which[len(streams) :]], centres[which[: len(streams)]])

    def falls(self, streams: Ints) -> tuple[Floats, Ints]:
        """How surely each stream has come to follow its cluster less."""
        ids, which = np.unique(self._clusters[streams], return_inverse=True)
        rows, centres = self._rows(streams, [self._members(cluster, streams) for cluster in ids.tolist()])
        return self._change(rows, None, centres[which])

    def between(self, first: Ints, second: Ints, is_rise: bool) -> tuple[float, int]:
        """How surely the correlation between two groups of streams has risen, or fallen."""
        _, (one, other) = self._rows(first[:0], [_some(first), _some(second)])
        is_absolute = self._signs.min(initial=1) < 0
        rising, falling = (other[None], None) if is_rise else (None, other[None])
        scores, onsets = self._change(one[None], rising, falling, is_absolute)
        return float(scores[0]), int(onsets[0])

    def dated(self, events: Sequence[Event], previous: ClusteredWindow | None) -> list[Event]:
        """The events that follow from a change of clusters, with their scores and onsets."""
        streams, before = self.window.streams, np.full(len(self._clusters), -1)
        if previous:
            source = positions(streams, previous.result.assignments.streams)
            before[source >= 0] = previous.result.assignments.cluster[source[source >= 0]]
        dated = [self._of_cluster(event, before) for event in events if event.stream is None]
        if not previous:  # the first clusters have been there all along
            dated = [event._replace(onset=self.window.start) for event in dated]
        if moves := [event for event in events if event.stream is not None]:
            movers = np.array([bisect_left(streams, event.stream or "") for event in moves])
            scores, onsets = self.switches(movers, before[movers], self._clusters[movers])
            rows = zip(moves, scores.tolist(), onsets.tolist(), strict=True)
            looks = len(streams) * _STRETCHES
            dated += [move._replace(score=among(looks, errors), onset=onset) for move, errors, onset in rows]
        return dated

    def _of_cluster(self, event: Event, before: Ints) -> Event:
        now, was = self._clusters == event.cluster, before == event.previous_cluster
        if event.kind == "split":
            score, onset = self.between(now.nonzero()[0], (was & ~now).nonzero()[0], is_rise=False)
        elif event.kind == "merged":
            score, onset = self.between(was.nonzero()[0], (now & ~was).nonzero()[0], is_rise=True)
        else:  # a cluster is born or ends as its members begin or cease to follow one another
            members = (now if event.kind == "born" else before == event.cluster).nonzero()[0]
            score, onset = self.between(members[::2], members[1::2], is_rise=event.kind == "born")
        return event._replace(score=among(self._clusters_count * _STRETCHES, score), onset=onset)

    def _members(self, cluster: int, but: Ints) -> Ints:
        order, edges = self._by_cluster
        members = order[edges.searchsorted(cluster) : edges.searchsorted(cluster, "right")]
        members = _some(members, 2 * _MEMBERS)
        is_other = but[np.minimum(but.searchsorted(members), len(but) - 1)] != members
        return _some(members[is_other])

    @cached_property
    def _by_cluster(self) -> tuple[Ints, Ints]:
        order = np.arange(len(self._clusters))[stable_order(self._clusters)]
        return order, self._clusters[order]

    def _rows(self, streams: Ints, groups: Sequence[Ints]) -> tuple[Floats, Floats]:
        """The streams' rows and the groups' means, all facing their clusters."""
        every = np.concatenate([streams, *groups])
        rows = tamed(self.window.held, every).rows * self._signs[every, None]
        own, *parts = np.split(rows, np.cumsum([len(streams), *map(len, groups)])[:-1])
        return own, np.array([part.sum(axis=0) / max(1, len(part)) for part in parts], np.float32)

    def _change(
        self, rows: Floats, rising: Floats | None, falling: Floats | None, is_absolute: bool = False
    ) -> tuple[Floats, Ints]:
        """The cut at which each row's correlation with `rising` rises most, and that with `falling` falls."""
        held, count = self.window.held, rows.shape[1]
        if count < 2 * _SHORTEST_SIDE:
            return np.zeros(len(rows)), np.full(len(rows), self.window.start)
        runs = min(count, _MOST_RUNS)
        starts = np.arange(runs + 1) * count // runs  # a cut falls only between two runs of ticks
        cuts = np.flatnonzero((starts >= _SHORTEST_SIDE) & (starts <= count - _SHORTEST_SIDE))
        edges = np.arange(_STRETCHES + 1) * runs // _STRETCHES

        def totals(terms: Floats) -> Floats:
            """Sums over every span of ticks that is wanted: before each cut, after it, each stretch, and all."""
            sums = np.zeros((*terms.shape[:-1], runs + 1), terms.dtype)
            np.cumsum(np.add.reduceat(terms, starts[:-1], axis=-1), axis=-1, out=sums[..., 1:])
            before, whole = sums[..., cuts[0] : cuts[-1] + 1], sums[..., -1:]
            return np.concatenate([before, whole - before, np.diff(sums[..., edges]), whole], axis=-1)

        own_squares = totals(rows * rows)
        lead = np.zeros_like(own_squares)
        shared = np.zeros(len(rows))  # the mean of the squared correlations, over the whole window
        for sign, others in (1, rising), (-1, falling):
            if others is not None:
                squares = np.maximum(own_squares * totals(others * others), 1e-12)
                correlations = (totals(rows * others) / np.sqrt(squares)).clip(-0.999, 0.999)
                if is_absolute or (sign < 0 and rising is not None and self._signs.min() < 0):
                    correlations = np.abs(correlations)  # it faced its old cluster in its own way
                lead += sign * np.arctanh(correlations)
                shared += np.square(correlations[:, -1]) / 2
        ticks = totals(held.weights) ** 2 / (totals(held.weights**2) + 1e-300)
        variance = (1 / np.maximum(ticks - 3, 1)).astype(np.float32)
        before, after, stretches = slice(len(cuts)), slice(len(cuts), 2 * len(cuts)), slice(2 * len(cuts), -1)

        # Restless correlations swing more widely than theory says. Two steps may be the change.
        steps = np.square(np.diff(lead[:, stretches])) / (variance[stretches][1:] + variance[stretches][:-1])
        swing = np.sort(steps, axis=1)[:, :_KEPT_STEPS].mean(axis=1) / _KEPT_MEAN
        least = np.ones(len(rows))
        if rising is not None and falling is not None:
            lengths = np.sqrt(np.vecdot(rising, rising) * np.vecdot(falling, falling)) + 1e-12
            apart = np.maximum(1 - np.abs(np.vecdot(rising, falling)) / lengths, 0.05)
            # The variance of a difference between correlated correlations (Meng, Rosenthal and Rubin).
            least = 2 * apart * (1 - np.minimum(apart / (2 - 2 * shared), 1) * shared) / (1 - shared)
        smoothness = (_lag_one(rows) * _lag_one(falling if rising is None else rising)).clip(0, 0.99)
        least = least * (1 + smoothness) / (1 - smoothness)
        errors = (lead[:, after] - lead[:, before]) / np.sqrt(variance[before] + variance[after])
        if rising is not None and falling is not None:  # clusters that merely draw together are no switch
            errors = np.minimum(errors, _OUTRIGHT * lead[:, after] / np.sqrt(variance[after]))
        scores, onsets = errors.max(axis=1), held.times[starts[cuts[errors.argmax(axis=1)]]]
        if rising is not None and falling is not None:  # it may have been nearer the new cluster all along
            throughout = lead[:, -1] / variance[-1] ** 0.5
            scores, onsets = (
                np.maximum(scores, throughout),
                np.where(throughout > scores, self.window.start, onsets),
            )
        squares = np.square(np.maximum(scores, 0))
        # A variance from so few steps makes a t statistic. This is the normal one that is as rare.
        by_swing = _KEPT_STEPS * np.log1p(squares / (_KEPT_STEPS * swing + 1e-9))
        by_theory = squares / np.maximum(least, swing / _SWING_BY_CHANCE)
        return np.sqrt(np.where(swing > _RESTLESS * least, by_swing, by_theory)), onsets

    def calmer_cohesion(self, cluster: int | None, since: int) -> float | None:
        """The mean correlation in a cluster, or among all, from a time on and without its wildest few ticks."""
        held, is_member = (
            self.window.held,
            self._clusters >= 0 if cluster is None else self._clusters == cluster,
        )
        members = _some(is_member.nonzero()[0], _MOST_IN_COHESION)
        values = held.values(members)[:, held.times >= since]
        values *= 1 if cluster is None else self._signs[members, None]
        if values.shape[1] <= _SHORTEST_SIDE:
            return None
        order = np.abs(_standardised(values).sum(axis=0)).argsort()
        rows = _standardised(values[:, order[: -1 - values.shape[1] // _WILD_ONE_IN]])
        count = np.count_nonzero(rows.any(axis=1))
        return float(np.square(rows.sum(axis=0)).sum() - count) / (count * (count - 1)) if count > 1 else None

    def start_of_run(self, is_in_run: Flags) -> Ints:
        """For each row of flags over the held ticks, the time from which all are set."""
        times = np.append(self.window.held.times, self.window.end)
        first = np.where(is_in_run.all(axis=1), 0, is_in_run.shape[1] - is_in_run[:, ::-1].argmin(axis=1))
        return np.asarray(times[first])


def _standardised(values: Floats) -> Floats:
    """Centred unit rows, with zeros in the gaps."""
    count = np.maximum(np.count_nonzero(values == values, axis=1, keepdims=True), 1)
    rows = np.nan_to_num(values - np.nansum(values, axis=1, keepdims=True) / count)
    return np.asarray(rows / (np.sqrt(np.vecdot(rows, rows))[:, None] + 1e-300))


def _lag_one(rows: Floats | None) -> Floats:
    assert rows is not None
    return np.asarray(np.vecdot(rows[:, 1:], rows[:, :-1]) / (np.vecdot(rows, rows) + 1e-12))


def _some(streams: Ints, most: int = _MEMBERS) -> Ints:
    return streams[:: -(-len(streams) // most) or 1]
