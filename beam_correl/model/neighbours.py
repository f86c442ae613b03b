"""The nearest streams to one, and the strongest pairs of all. Medoids alone hide most close pairs."""

from threading import Lock

import numpy as np

from beam_correl.core.arrays import Floats, Ints
from beam_correl.core.parallel import for_each, row_chunks
from beam_correl.model.ccr.window import Window

_TILE = 1024
_SPARE_CANDIDATES = 20_000


def nearest(window: Window, stream: int, others: Ints) -> tuple[Ints, Floats]:
    """`others` in order of their correlation with `stream`, highest first, less those that have none."""
    others = others[others != stream]
    correlations = window.correlations(others, np.full(len(others), stream))
    order = np.argsort(-correlations, kind="stable")[: np.count_nonzero(~np.isnan(correlations))]
    return others[order], correlations[order]


def strongest_pairs(window: Window, streams: Ints, count: int) -> tuple[Ints, Ints, Floats]:
    """The `count` pairs whose correlation is farthest from zero, of either sign, strongest first.

    Tiles of the matrix nominate candidates, so that it never exists whole; those are then measured exactly.
    """
    # A gap counted as the mean shrinks a correlation. Undoing that errs on the side of nominating.
    boost = np.sqrt(window.ticks / window.profile.count[streams]).astype(np.float32)
    vectors, wanted = window.profile.vectors[streams] * boost[:, None], count + _SPARE_CANDIDATES
    scores, pairs, bar, lock = np.empty(0, np.float32), np.empty(0, np.int64), 0.0, Lock()

    def nominate(tile: tuple[slice, slice]) -> None:
        nonlocal scores, pairs, bar
        rows, columns = tile
        products = np.abs(vectors[rows] @ vectors[columns].T)
        if rows == columns:
            products[np.tri(len(products), dtype=bool)] = -1
        row, column = np.nonzero(products >= bar)
        with lock:
            scores = np.append(scores, products[row, column])
            pairs = np.append(pairs, (row + rows.start) * len(streams) + column + columns.start)
            if len(scores) > 2 * wanted:
                best = np.argpartition(-scores, wanted)[:wanted]
                scores, pairs, bar = scores[best], pairs[best], scores[best].min()

    edges = row_chunks(len(streams), 1, cells=_TILE)
    for_each(nominate, [(a, b) for a in edges for b in edges if a.start <= b.start], len(streams) ** 2)
    first, second = np.divmod(np.sort(pairs), max(1, len(streams)))
    correlations = window.correlations(streams[second], streams[first])
    order = np.argsort(-np.abs(correlations), kind="stable")[
        : min(count, np.count_nonzero(~np.isnan(correlations)))
    ]
    return streams[first[order]], streams[second[order]], correlations[order]
