"""The nearest streams to one, and the strongest pairs of all. Medoids alone hide most close pairs."""

from threading import Lock

import numpy as np

from beam_correl.core.arrays import Floats, Ints
from beam_correl.core.parallel import for_each, row_chunks
from beam_correl.model.ccr.measure import Centred
from beam_correl.model.ccr.profile import inverse_root
from beam_correl.model.ccr.window import HeldTicks, Window
from beam_correl.model.lags.alignment import delayed
from beam_correl.model.lags.measuring import correlations_at

_TILE = 1024
_SPARE_CANDIDATES = 20_000


def nearest(window: Window, stream: int, others: Ints, max_lag: int = 0) -> tuple[Ints, Floats, Ints]:
    """`others` in order of their correlation with `stream`, highest first, less those that have none.

    Each is taken at the lag, by which it follows `stream`, that puts its correlation farthest from zero.
    """
    others, lags = others[others != stream], _lags(max_lag)
    partners = np.full(len(others), stream)
    each = np.array([correlations(window, others, partners, np.full(len(others), lag)) for lag in lags])
    best = np.nan_to_num(np.abs(each), nan=-1).round(9).argmax(axis=0)
    found = each[best, np.arange(len(others))]
    order = np.argsort(-found, kind="stable")[: np.count_nonzero(~np.isnan(found))]
    return others[order], found[order], lags[best[order]]


def correlations(window: Window, streams: Ints, partners: Ints, lags: Ints) -> Floats:
    if not lags.any():
        return window.correlations(streams, partners)
    return correlations_at(window.held, window.profile.mean, streams, partners, lags)


def _lags(max_lag: int) -> Ints:
    """The shortest first, so that it wins a tie."""
    return np.array(sorted(range(-max_lag, max_lag + 1), key=abs))


def strongest_pairs(window: Window, streams: Ints, count: int, max_lag: int = 0) -> tuple[np.ndarray, ...]:
    """The `count` pairs whose correlation is farthest from zero, strongest first; those, and the seconds' lags.

    Tiles of the matrix nominate candidates, so that it never exists whole; those are then measured exactly.
    """
    # A gap counted as the mean shrinks a correlation. Undoing that errs on the side of nominating.
    boost = np.sqrt(window.ticks / window.profile.count[streams]).astype(np.float32)
    # Only whole rows can be shifted. Their candidates are dearer to measure, so they get fewer to spare.
    vectors = (_unit_rows(window.held, streams) if max_lag else window.profile.vectors[streams]) * boost[
        :, None
    ]
    wanted, lags = count + _SPARE_CANDIDATES // (2 * max_lag + 1), _lags(max_lag)
    scores, pairs, bar, lock = np.empty(0, np.float32), np.empty(0, np.int64), 0.0, Lock()
    shape = len(streams), len(streams), len(lags)

    def nominate(tile: tuple[slice, slice]) -> None:
        nonlocal scores, pairs, bar
        rows, columns = tile
        products = np.abs(vectors[rows] @ vectors[columns].T)
        which = np.zeros(products.shape, np.int16)
        for index, lag in enumerate(lags[1:].tolist(), 1):
            lagged = np.abs(delayed(vectors[rows], np.full(len(products), lag), 0) @ vectors[columns].T)
            which[lagged > products] = index
            np.maximum(products, lagged, out=products)
        if rows == columns:
            products[np.tri(len(products), dtype=bool)] = -1
        row, column = np.nonzero(products >= bar)
        found = np.ravel_multi_index((row + rows.start, column + columns.start, which[row, column]), shape)
        with lock:
            scores, pairs = np.append(scores, products[row, column]), np.append(pairs, found)
            if len(scores) > 2 * wanted:
                best = np.argpartition(-scores, wanted)[:wanted]
                scores, pairs, bar = scores[best], pairs[best], scores[best].min()

    edges = row_chunks(len(streams), 1, cells=_TILE)
    for_each(nominate, [(a, b) for a in edges for b in edges if a.start <= b.start], len(streams) ** 2)
    first, second, which = np.unravel_index(np.sort(pairs), shape)
    found = correlations(window, streams[second], streams[first], lags[which])
    order = np.argsort(-np.abs(found), kind="stable")[: min(count, np.count_nonzero(~np.isnan(found)))]
    return streams[first[order]], streams[second[order]], found[order], lags[which[order]]


def _unit_rows(held: HeldTicks, streams: Ints) -> Floats:
    centred = Centred.of(held.values(streams), held.weights)
    return (centred.rows * inverse_root(centred.m2)[:, None]).astype(np.float32)
