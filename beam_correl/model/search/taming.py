"""Rows that no bad tick, burst of volatility or shared gap dominates. Only the search and the tests see them."""

from typing import NamedTuple

import numpy as np

from beam_correl.core.arrays import Flags, Floats, Ints
from beam_correl.core.parallel import for_each, row_chunks
from beam_correl.model.ccr.window import HeldTicks
from beam_correl.model.search import constants

_MAD_TO_SIGMA = 1.4826


class Tamed(NamedTuple):
    rows: Floats  # centred, weighted and of unit length, with zeros in the gaps
    gaps: Flags
    missing: Ints  # how many gaps each row has


def tamed(held: HeldTicks, streams: Ints) -> Tamed:
    rows = np.empty((len(streams), len(held.times)), np.float32)
    gaps, missing = np.zeros(rows.shape, bool), np.zeros(len(rows), np.intp)
    if not rows.size:
        return Tamed(rows, gaps, missing)
    chunks = row_chunks(*rows.shape, cells=200_000)

    def standardise(some: slice) -> None:
        values, part = held.values(streams[some]), rows[some]
        centre, scale = _centre_and_scale(values)
        values -= centre
        with np.errstate(over="ignore"):
            np.multiply(values, 1 / np.maximum(scale, 1e-300), out=part, casting="same_kind")
        np.clip(part, -constants.FARTHEST_VALUE, constants.FARTHEST_VALUE, out=part)
        if np.isnan(part.max()):
            places = np.flatnonzero(np.isnan(part, out=gaps[some]))
            part.ravel()[places] = 0
            missing[some] = np.bincount(places // part.shape[1], minlength=len(part))

    for_each(standardise, chunks, 3 * rows.size)
    calming, weights = _calming(rows, gaps), held.weights.astype(np.float32)

    def limit(some: slice) -> None:
        part, is_whole = rows[some], not missing[some].any()
        part *= calming
        np.clip(part, -constants.LIMIT, constants.LIMIT, out=part)
        weight = weights.sum() if is_whole else ~gaps[some] @ weights + np.float32(1e-30)
        part -= (part @ weights / weight)[:, None]
        if not is_whole:
            part.ravel()[np.flatnonzero(gaps[some])] = 0
        if weights[0] != 1:
            part *= np.sqrt(weights)
        to_unit_length(part)

    for_each(limit, chunks, 3 * rows.size)
    return Tamed(rows, gaps, missing)


def to_unit_length(rows: Floats) -> Floats:
    """In place. A row of zeros stays one."""
    rows *= 1 / (np.sqrt(np.vecdot(rows, rows))[:, None] + np.float32(1e-20))
    return rows


def _centre_and_scale(values: Floats) -> tuple[Floats, Floats]:
    """The median, and the median distance from it as a standard deviation, as columns."""
    step = values.shape[1] // constants.SCALE_TICKS | 1
    centre, scale = _median_and_distance(values[:, ::step])
    if step > 1 and (unseen := np.flatnonzero(~(scale > 0))).size:  # it varies only between those ticks
        centre[unseen], scale[unseen] = _median_and_distance(values[unseen])
    return centre[:, None], _MAD_TO_SIGMA * np.where(scale > 0, scale, 1)[:, None]


def _median_and_distance(values: Floats) -> tuple[Floats, Floats]:
    """Distances of zero do not count, or a stream that is mostly idle would be flattened."""
    ordered, each = np.sort(values, axis=1), np.arange(len(values))  # gaps go last
    count = np.count_nonzero(ordered == ordered, axis=1)
    centre = ordered[each, (count - 1) // 2]
    distances = np.abs(ordered - centre[:, None])
    distances.sort(axis=1)
    zeros = np.count_nonzero(distances == 0, axis=1)
    return centre, distances[each, (zeros + count - 1) // 2]


def _calming(rows: Floats, gaps: Flags) -> Floats:
    """A factor for each tick, under 1 where the streams as a whole are far wilder than usual."""
    some = slice(None, None, len(rows) // constants.SCALE_STREAMS + 1)
    sizes = np.abs(rows[some]).sum(axis=0) / np.maximum(np.count_nonzero(~gaps[some], axis=0), 1)
    # A tick at which nearly every value is as far out as can be is a glitch, and counts for nothing.
    calming = np.minimum(2 * (1 - sizes / constants.FARTHEST_VALUE), 1)
    limited = rows[some].clip(-constants.LIMIT, constants.LIMIT)
    lag_one = np.vecdot(limited[:, 1:], limited[:, :-1]).sum() / (np.vecdot(limited, limited).sum() + 1e-9)
    if lag_one < constants.SWINGING:  # smooth streams that are all far out are in a swing, not a burst
        usual = max(float(np.median(sizes)), constants.CALM_SIZE)  # among rare counts most ticks are still
        calming /= np.maximum(sizes / (constants.WILD_TICK * usual), 1)
    return np.asarray(calming, np.float32)


def filled(tame: Tamed, worth: Floats) -> Floats:
    """Each gap takes what the stream's relatives did then. Otherwise streams that share gaps would look alike."""
    rows, gaps, missing = tame
    gappy = np.flatnonzero(missing > constants.HARMLESS_GAPS * gaps.shape[1])
    if not len(gappy):
        return rows
    step = -(-len(rows) // constants.DONORS)
    donors, has_value, result = rows[::step], (~gaps[::step]).astype(np.float32), rows.copy()

    def fill(some: slice) -> None:
        streams = gappy[some]
        own, is_missing = rows[streams], gaps[streams]
        correlations = own @ donors.T
        is_donor = streams % step == 0
        correlations[is_donor, streams[is_donor] // step] = 0
        chance = np.minimum(constants.CHANCE_ERRORS / np.sqrt(worth[streams, None]), constants.HIGHEST_CHANCE)
        votes = np.square(np.maximum(np.abs(correlations) - chance.astype(np.float32), 0))
        guess = np.copysign(votes, correlations) @ donors / (votes @ has_value + np.float32(1e-12))
        seen = guess * ~is_missing
        slope = np.vecdot(own, seen) / (np.vecdot(seen, seen) + np.float32(1e-12))
        result[streams] = to_unit_length(own + slope.clip(0, 2)[:, None] * (guess - seen))

    for_each(fill, row_chunks(len(gappy), rows.shape[1]), len(gappy) * rows.shape[1])
    return result
