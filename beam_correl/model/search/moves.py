"""Splits and merges, with estimates of what each would do to the cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from beam_correl.core.arrays import Flags, Floats
from beam_correl.core.parallel import for_each
from beam_correl.model.search import constants
from beam_correl.model.search.grouping import strength
from beam_correl.model.search.partition import Partition, misfit
from beam_correl.model.search.penalty import Penalty


@dataclass(frozen=True)
class Splits:
    """For every cluster, its split along the direction in which its members differ most."""

    loadings: Floats  # each stream's place along that direction: the warm start for next time
    leaves: Flags  # the streams that would form the new cluster
    spread: Floats  # per cluster: the variance along the direction, beyond one stream's share
    gain: np.ndarray
    price: Floats

    @classmethod
    def propose(
        cls, partition: Partition, loadings: Floats, penalty: Penalty, steps: int, polish: int
    ) -> "Splits":
        """Take `steps` power steps from `loadings`, then `polish` rounds of 2-means."""
        labels, own, k = partition.labels, partition.own, partition.k
        clusters, centres, sums = partition.members, partition.centres, partition.sums
        loadings, leaves, dots = loadings.copy(), np.zeros(len(labels), bool), np.zeros(len(labels))

        def bisect(cluster: int) -> None:
            members, centre = clusters[cluster], centres[cluster]
            rows, place = partition.rows(members), loadings[members]
            for _ in range(steps):
                direction = place.dot(rows)
                direction -= direction.dot(centre) * centre
                direction /= _length(direction) + 1e-10
                place = rows.dot(direction)
            side, with_all = place > 0, own[members]
            for remaining in range(polish, -1, -1):
                half = side.astype(np.float32).dot(rows)
                with_half = rows.dot(half)
                if not remaining:
                    break
                nearer = with_half * _length(sums[cluster] - half) > (with_all - with_half) * _length(half)
                if not np.count_nonzero(nearer != side):
                    break
                side = nearer
            loadings[members], leaves[members], dots[members] = place, side, with_half

        for_each(bisect, (partition.sizes > 1).nonzero()[0].tolist(), partition.vectors.size)

        leaving = np.bincount(labels, leaves, k)
        staying = partition.sizes - leaving
        leaving_square, cross = np.bincount(labels, dots * leaves, k), np.bincount(labels, dots * ~leaves, k)
        staying_square = partition.squares - leaving_square - 2 * cross
        after = strength(
            np.where(leaves, dots, own - dots),
            np.where(leaves, leaving_square[labels], staying_square[labels]),
        )
        gain = np.bincount(labels, misfit(partition.strengths) - misfit(after), k)
        one_share = (partition.sizes - partition.squares / partition.sizes) / np.maximum(
            partition.sizes - 1, 1
        )
        spread = np.bincount(labels, np.square(loadings), k) - one_share
        undivided = (leaving == 0) | (staying == 0)
        gain[undivided] = spread[undivided] = -np.inf
        damped = None
        if (hidden := penalty.damped) is not None:
            damped = np.bincount(labels, hidden * leaves, k), np.bincount(labels, hidden * ~leaves, k)
        price = penalty.between((leaving, staying), (leaving_square, staying_square), cross, damped)
        return cls(loadings, leaves, spread, gain, price)

    def widest(self) -> list[int]:
        """The clusters that can be split, those that spread most first."""
        order = np.rint(self.spread * -1e4).argsort(kind="stable")  # rounding decides nothing
        return order[: np.count_nonzero(self.spread > -np.inf)].tolist()


def _length(vector: Floats) -> float:
    return math.sqrt(vector.dot(vector))


@dataclass(frozen=True)
class Merges:
    """For every pair of clusters, as k × k matrices."""

    similarity: Floats
    loss: Floats  # takes each member to be its cluster's average
    price: Floats
    opposed: Flags

    @classmethod
    def propose(cls, partition: Partition, penalty: Penalty) -> "Merges":
        cross = (partition.sums @ partition.sums.T).astype(np.float64)
        opposed = (cross < 0) & (partition.signs is not None)
        cross[opposed] *= -1
        sizes, squares = partition.sizes[:, None].astype(np.float64), partition.squares[:, None]
        merged = misfit(strength((squares + cross) / sizes, squares + squares.T + 2 * cross))
        one_side = sizes * (merged - misfit(strength(squares / sizes, squares)))
        loss, similarity = one_side + one_side.T, cross / np.sqrt(squares * squares.T + 1e-12)
        np.fill_diagonal(loss, np.inf)
        np.fill_diagonal(similarity, -np.inf)
        damped = None
        if penalty.damped is not None:
            hidden = np.bincount(partition.labels, penalty.damped, partition.k)[:, None]
            damped = hidden, hidden.T
        price = penalty.between((sizes, sizes.T), (squares, squares.T), cross, damped)
        return cls(similarity, loss, price, opposed)

    @property
    def plain(self) -> Flags:
        """The merges that win by so much that they need no trial."""
        return self.loss < constants.PLAIN_MERGE * self.price

    def closest(self) -> tuple[int, int]:
        return divmod(int(self.similarity.round(5).argmax()), len(self.similarity))

    def cheapest(self, allowed: Flags, most: int) -> list[tuple[int, int]]:
        """Up to `most` of the allowed pairs, cheapest first, with no cluster in two of them."""
        pairs = np.argwhere(np.triu(allowed, 1))
        order = np.argsort(self.loss[pairs[:, 0], pairs[:, 1]].round(5), kind="stable")
        chosen: list[tuple[int, int]] = []
        taken: set[int] = set()
        for a, b in pairs[order[: constants.MERGES_PER_CLUSTER * len(allowed)]].tolist():
            if len(chosen) < most and a not in taken and b not in taken:
                chosen.append((a, b))
                taken |= {a, b}
        return chosen


def apply(
    partition: Partition,
    splits: Splits,
    merges: Merges | None,
    split: Sequence[int],
    merge: Sequence[tuple[int, int]],
) -> Partition:
    kept, new = np.arange(partition.k), np.arange(partition.k)
    turn = np.ones(partition.k, np.float32)
    for a, b in merge:
        kept[b] = new[b] = a
        turn[b] = -1 if merges and merges.opposed[a, b] else 1
    new[list(split)] = partition.k + np.arange(len(split))
    labels = np.where(splits.leaves, new[partition.labels], kept[partition.labels])
    signs = None if partition.signs is None else partition.signs * turn[partition.labels]
    return Partition(partition.vectors, labels, signs)
