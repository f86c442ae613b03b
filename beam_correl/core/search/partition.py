"""Correlation k-means: each stream joins the cluster whose mean series it correlates with most."""

from functools import cached_property

import numpy as np

from beam_correl.core.arrays import Flags, Floats, Ints
from beam_correl.core.parallel import for_each, row_chunks

TIE = 1e-5  # correlations this close are equal, so that rounding decides nothing
_MAX_ROUNDS = 30
_PRODUCT_CELLS = 500_000
_TINY = 1e-12


def strength(own: Floats, square: Floats) -> Floats:
    """Correlation with the other members' mean, from the dot with the cluster's sum and that sum's square."""
    others = square - 2 * own + 1
    return np.where(others > 1e-4, (own - 1) / np.sqrt(np.maximum(others, 1e-4)), 0.0)


def misfit(strengths: Floats) -> Floats:
    """Each stream's cost: the log of the share of its variance that its cluster leaves unexplained."""
    return np.log1p(-np.square(np.minimum(np.maximum(strengths, 0.0), 0.9995)))


def members_of(labels: Ints) -> list[Ints]:
    order = np.argsort(labels.astype(np.uint16) if len(labels) < 2**16 else labels, kind="stable")
    edges = np.bincount(labels).cumsum().tolist()
    return [order[start:end] for start, end in zip([0, *edges], edges, strict=False)]


def renumber(labels: Ints) -> Ints:
    """Close the holes that emptied clusters leave."""
    return (np.bincount(labels) > 0).cumsum()[labels] - 1


def products(vectors: Floats, others: Floats) -> Floats:
    result = np.empty((len(vectors), len(others)), np.float32)

    def multiply(rows: slice) -> None:
        np.matmul(vectors[rows], others.T, out=result[rows])

    for_each(multiply, row_chunks(*vectors.shape, _PRODUCT_CELLS), vectors.size)
    return result


class Partition:
    """Streams with a cluster each, numbered from 0.

    `signs` is None when mirror images are far apart. Otherwise it holds +1 or -1 for each stream,
    which turns the stream to face its cluster.
    """

    def __init__(self, vectors: Floats, labels: Ints, signs: Floats | None = None) -> None:
        self.vectors = vectors
        self.labels = renumber(labels)
        self.signs = signs
        self.sizes = np.bincount(self.labels)
        self.k = len(self.sizes)

    @cached_property
    def members(self) -> list[Ints]:
        return members_of(self.labels)

    def rows(self, streams: Ints) -> Floats:
        """A copy of these streams' vectors, facing their clusters."""
        rows = self.vectors.take(streams, axis=0)
        if self.signs is not None:
            rows *= self.signs[streams, None]
        return rows

    @cached_property
    def sums(self) -> Floats:
        sums = np.zeros((self.k, self.vectors.shape[1]), np.float32)
        weights = np.ones(len(self.labels), np.float32) if self.signs is None else self.signs
        clusters = self.members

        def add_up(cluster: int) -> None:
            members = clusters[cluster]
            for chunk in row_chunks(len(members), sums.shape[1]):
                sums[cluster] += weights[members[chunk]] @ self.vectors.take(members[chunk], axis=0)

        for_each(add_up, range(self.k), self.vectors.size)
        return sums

    @cached_property
    def squares(self) -> Floats:
        return np.square(self.sums, dtype=np.float64).sum(axis=1)

    @cached_property
    def centres(self) -> Floats:
        return (self.sums / np.sqrt(self.squares + _TINY)[:, None]).astype(np.float32)

    @cached_property
    def own(self) -> Floats:
        """Each stream's summed correlation with its cluster's members, itself included."""
        own, sums = np.empty(len(self.labels)), self.sums

        def multiply(rows: slice) -> None:
            own[rows] = np.vecdot(self.vectors[rows], sums.take(self.labels[rows], axis=0))

        for_each(multiply, row_chunks(*self.vectors.shape), self.vectors.size)
        return own if self.signs is None else own * self.signs

    @cached_property
    def strengths(self) -> Floats:
        return strength(self.own, self.squares[self.labels])

    def reported_strengths(self) -> Floats:
        """A lone stream has none."""
        return np.where(self.sizes[self.labels] > 1, np.clip(self.strengths, -1, 1), np.nan)

    @cached_property
    def cost(self) -> float:
        return float(misfit(self.strengths).sum())

    def relabelled(self, labels: Ints) -> "Partition":
        return Partition(self.vectors, labels, self.signs)

    def joined_by(self, vectors: Floats, is_member: Flags) -> "Partition":
        """Extend to all of `vectors`: those that are not members yet join their nearest cluster."""
        scores = products(vectors[~is_member], self.centres)
        best = (scores if self.signs is None else np.abs(scores)).argmax(axis=1)
        labels = np.empty(len(vectors), np.intp)
        labels[is_member], labels[~is_member] = self.labels, best
        if self.signs is None:
            return Partition(vectors, labels)
        signs = np.empty(len(vectors), np.float32)
        signs[is_member], signs[~is_member] = self.signs, np.copysign(1, scores[np.arange(len(best)), best])
        return Partition(vectors, labels, signs)

    def refined(self, chance: float, rounds: int = _MAX_ROUNDS) -> "Partition":
        """Run k-means until no stream moves. No cluster is emptied.

        A correlation under `chance` takes no stream into a much smaller cluster, or unrelated streams
        would swamp every small one.
        """
        current = self
        for _ in range(rounds):
            following = current._reassigned(chance)
            if following is current:
                break
            current = following
        return current

    def _reassigned(self, chance: float) -> "Partition":
        if self.k == 1 and self.signs is None:
            return self
        held, best, offered = self._offers()
        self.own = held * np.sqrt(self.squares)[self.labels]
        appeal = offered if self.signs is None else np.abs(offered)
        moves = appeal > held + TIE
        if moves.any():
            moves &= (appeal > chance) | (4 * self.sizes[best] >= self.sizes[self.labels])
            for emptied in np.flatnonzero(np.bincount(self.labels[~moves], minlength=self.k) == 0):
                moves[self.members[emptied][held[self.members[emptied]].argmax()]] = False
        moved = np.flatnonzero(moves)
        if not len(moved):
            return self
        signs = None if self.signs is None else np.where(moves, np.copysign(1, offered), self.signs)
        following = Partition(self.vectors, np.where(moves, best, self.labels), signs)
        if len(moved) * self.k < 8 * len(moves):  # cheaper than adding everything up again
            clusters = np.arange(self.k)[:, None]
            arrivals = (clusters == best[moved]).astype(np.float32) @ following.rows(moved)
            departures = (clusters == self.labels[moved]).astype(np.float32) @ self.rows(moved)
            following.sums = self.sums + arrivals - departures
        return following

    def _offers(self) -> tuple[Floats, Ints, Floats]:
        """Each stream's correlation with its own centre, the nearest centre, and the correlation with that."""
        count = len(self.labels)
        held, best, offered = (
            np.empty(count, np.float32),
            np.empty(count, np.intp),
            np.empty(count, np.float32),
        )
        centres = self.centres

        def score(rows: slice) -> None:
            scores = self.vectors[rows] @ centres.T
            each = np.arange(len(scores))
            best[rows] = (scores if self.signs is None else np.abs(scores)).argmax(axis=1)
            held[rows], offered[rows] = scores[each, self.labels[rows]], scores[each, best[rows]]

        for_each(score, row_chunks(*self.vectors.shape, _PRODUCT_CELLS), self.vectors.size)
        return held if self.signs is None else held * self.signs, best, offered
