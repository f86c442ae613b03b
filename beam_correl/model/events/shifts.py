"""Notice that a cluster's cohesion, or the mean correlation of all streams, has changed."""

import math
from typing import NamedTuple

import numpy as np

from beam_correl.core.arrays import Ints
from beam_correl.model.events.hindsight import Hindsight
from beam_correl.model.events.newest import FEWEST_VALUES, Newest
from beam_correl.model.events.usual import FARTHEST, FEWEST_SEGMENTS, MEMORY, among
from beam_correl.model.results import Event
from beam_correl.model.search.view import luckiest

_ALL = -1  # stands where a cluster's id would, for all streams together
_ERRORS = 3.5  # that a shift of all streams needs
_CLUSTER_MARGIN = 2.0  # a cluster's needs this many more than the luckiest of the clusters gets
_SMALLEST_SHIFT = 0.05  # in correlation
# This many suffice for a cluster to start anew along with all streams. A rise must also keep this many without
# its wildest ticks.
_CARRIED = 2.0
_SAME_SIZE = 0.8  # a group is compared with its past while its size is within this factor
_FEW_ALERTS = 0.1  # with a larger share of its members under an alert, their own events tell the story


class Level(NamedTuple):
    """What is usual for one group, on the scale of `_ratio`."""

    size: int
    mean: float
    variance: float = 0.0
    segments: int = 1  # behind the mean, which starts anew after a shift
    spreads: int = 0  # behind the variance, which does not
    direction: float = 0.0  # of a shift in the last segment, which may have begun too late to show in full


def shifts(
    levels: dict[int, Level], newest: Newest, alerts: Ints, hindsight: Hindsight | None
) -> tuple[dict[int, Level], list[Event]]:
    """The next levels, and the segment's `shifted` events. `alerts` lists the cluster of each stream under one."""
    grouping = newest.grouping
    if not grouping or newest.ccr.ticks < FEWEST_VALUES:
        return levels, []
    groups = [(_ALL, len(grouping.labels), grouping.grand_square)]
    if grouping.k > 1:
        groups += zip(newest.ids.tolist(), grouping.sizes.tolist(), grouping.squares.tolist(), strict=True)
    troubled = dict(zip(*np.unique(alerts, return_counts=True), strict=True)) if len(alerts) else {}
    troubled[_ALL] = len(alerts)
    least_variance = 2 / max(newest.typical_ticks - 1, 1)
    needed_by_cluster = max(_ERRORS, luckiest(grouping.k) + _CLUSTER_MARGIN)

    following: dict[int, Level] = {}
    events: list[Event] = []
    have_all_shifted = False
    for group, size, square in groups:
        if size < 2:
            continue
        correlation, level = (square - size) / (size * (size - 1)), levels.get(group)
        now = _ratio(correlation, size)
        if level is None or not _SAME_SIZE <= size / level.size <= 1 / _SAME_SIZE:
            following[group] = Level(size, now)
            continue
        deviation = math.sqrt(
            max(level.variance, least_variance * size / (size - 1)) * (1 + 1 / level.segments)
        )
        errors = _errors(now - level.mean, deviation)
        needed = _ERRORS if group == _ALL else _CARRIED if have_all_shifted else needed_by_cluster
        is_shift = abs(errors) > needed and level.spreads >= FEWEST_SEGMENTS
        is_shift = is_shift and abs(correlation - _correlation(level.mean, size)) > _SMALLEST_SHIFT
        if is_shift and errors > 0 and hindsight:
            calmer = hindsight.calmer_cohesion(None if group == _ALL else group, newest.ccr.start)
            is_shift = calmer is None or _errors(_ratio(calmer, size) - level.mean, deviation) > _CARRIED
        is_settling = errors * level.direction > 0
        if not is_shift and not is_settling and troubled.get(group, 0) > _FEW_ALERTS * size:
            following[group] = level._replace(direction=0.0)
        elif is_shift or is_settling:
            following[group] = Level(
                size, now, level.variance, 1, level.spreads, 0.0 if is_settling else errors
            )
            is_explained = errors < 0 and troubled.get(group, 0) > _FEW_ALERTS * size
            if not is_settling and not have_all_shifted and not is_explained:
                cluster, looks = (None, 2) if group == _ALL else (group, 2 * grouping.k)  # up, or down
                events.append(
                    Event("shifted", cluster, score=among(looks, abs(errors)), onset=newest.ccr.start)
                )
            have_all_shifted |= group == _ALL
        else:
            following[group] = _learned(level, now, deviation)
    return following, events


def _errors(distance: float, deviation: float) -> float:
    """The cube root of a ratio of variances is nearly normal (Wilson and Hilferty)."""
    return 3 * math.expm1(distance / 3) / deviation


def _learned(level: Level, now: float, deviation: float) -> Level:
    distance = now - level.mean
    if level.spreads >= FEWEST_SEGMENTS:
        distance = min(max(distance, -FARTHEST * deviation), FARTHEST * deviation)
    segments, spreads = min(level.segments + 1, MEMORY // 2), min(level.spreads + 1, MEMORY)
    variance = level.variance + (distance * distance * (1 - 1 / segments) - level.variance) / spreads
    return Level(level.size, level.mean + distance / segments, variance, segments, spreads)


def _ratio(correlation: float, size: int) -> float:
    """The log of shared variance over separate variance. Its standard error is the same at any correlation."""
    return math.log(max(correlation + 1 / (size - 1), 1e-6) / max(1 - correlation, 1e-3))


def _correlation(ratio: float, size: int) -> float:
    return (math.exp(ratio) - 1 / (size - 1)) / (1 + math.exp(ratio))
