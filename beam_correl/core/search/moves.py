"""The moves that change k, with estimates of what each would do to the cost: split, merge and birth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from beam_correl.core.arrays import Flags, Floats, Ints
from beam_correl.core.parallel import for_each
from beam_correl.core.search.partition import Partition, misfit, strength
from beam_correl.core.search.penalty import Penalty

_BIRTH_SAMPLE = 1024
_TIGHT = 0.75  # a stream is loose if it would stand apart from its cluster in a group this tight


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
                direction = place @ rows
                direction -= (direction @ centre) * centre
                place = rows @ (direction / np.sqrt(direction @ direction + 1e-20))
            side = place > 0
            for remaining in range(polish, -1, -1):
                half = side.astype(np.float32) @ rows
                with_half = rows @ half
                if remaining:
                    rest = sums[cluster] - half
                    side = with_half * np.sqrt(rest @ rest) > (own[members] - with_half) * np.sqrt(
                        half @ half
                    )
            loadings[members], leaves[members], dots[members] = place, side, with_half

        for_each(bisect, np.flatnonzero(partition.sizes > 1).tolist(), partition.vectors.size)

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
        price = penalty.between((leaving, staying), (leaving_square, staying_square), cross)
        return cls(loadings, leaves, spread, gain, price)

    def widest(self) -> list[int]:
        """The clusters that can be split, those that spread most first."""
        order = np.argsort(-self.spread.round(4), kind="stable")
        return order[np.isfinite(self.spread[order])].tolist()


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
        return cls(similarity, loss, penalty.between((sizes, sizes.T), (squares, squares.T), cross), opposed)

    @property
    def plain(self) -> Flags:
        """The merges that win by so much that they need no trial."""
        return self.loss < self.price / 2

    def closest(self) -> tuple[int, int]:
        return divmod(int(self.similarity.round(5).argmax()), len(self.similarity))

    def cheapest(self, allowed: Flags, most: int) -> list[tuple[int, int]]:
        """Up to `most` of the allowed pairs, cheapest first, with no cluster in two of them."""
        pairs = np.argwhere(np.triu(allowed, 1))
        order = np.argsort(self.loss[pairs[:, 0], pairs[:, 1]].round(5), kind="stable")
        chosen: list[tuple[int, int]] = []
        taken: set[int] = set()
        for a, b in pairs[order[: 8 * len(allowed)]].tolist():
            if len(chosen) < most and a not in taken and b not in taken:
                chosen.append((a, b))
                taken |= {a, b}
        return chosen


def apply(
    partition: Partition,
    splits: Splits,
    merges: Merges,
    split: Sequence[int],
    merge: Sequence[tuple[int, int]],
) -> Partition:
    kept, new = np.arange(partition.k), np.arange(partition.k)
    turn = np.ones(partition.k, np.float32)
    for a, b in merge:
        kept[b] = new[b] = a
        turn[b] = -1 if merges.opposed[a, b] else 1
    new[list(split)] = partition.k + np.arange(len(split))
    labels = np.where(splits.leaves, new[partition.labels], kept[partition.labels])
    signs = None if partition.signs is None else partition.signs * turn[partition.labels]
    return Partition(partition.vectors, labels, signs)


def with_births(partition: Partition, penalty: Penalty, most: int, rng: np.random.Generator) -> Partition:
    """Start clusters from streams that correlate far more with one another than their clusters explain.

    A split cannot see a few related streams among many unrelated ones, as they are no leading direction.
    """
    fits = np.maximum(partition.strengths, 0).astype(np.float32)
    loose: Ints = np.flatnonzero(penalty.stands_apart(np.array(_TIGHT), np.square(fits)))
    if len(loose) < 2 or most < 1:
        return partition
    if len(loose) > _BIRTH_SAMPLE:
        loose = np.sort(rng.choice(loose, _BIRTH_SAMPLE, replace=False))
    rows = partition.vectors[loose]
    correlations = partition.vectors.subset(loose).all_dots(rows)
    closeness = correlations if partition.signs is None else np.abs(correlations)
    explained = np.outer(fits[loose], fits[loose])
    linked = (closeness > penalty.surprise + explained / 2) & penalty.stands_apart(closeness, explained)
    np.fill_diagonal(linked, True)
    links = linked.sum(axis=1)
    labels, k = partition.labels.copy(), partition.k
    signs = None if partition.signs is None else partition.signs.copy()
    free = np.ones(len(loose), bool)
    for seed in np.argsort(-links, kind="stable")[: np.count_nonzero(links > 1)]:
        group = linked[seed] & free
        if free[seed] and group.sum() > 1 and k - partition.k < most:
            labels[loose[group]], free[group], k = k, False, k + 1
            if signs is not None:
                signs[loose[group]] = np.sign(correlations[seed, group])
    if k == partition.k:
        return partition

    born, is_moved = Partition(partition.vectors, labels, signs), labels >= partition.k
    merges = Merges.propose(born, penalty)
    is_old = np.bincount(born.labels, is_moved) == 0
    is_moved &= (
        np.count_nonzero(merges.plain[:, is_old], axis=1)[born.labels] == 0
    )  # these would be merged straight back
    if not is_moved.any():
        return partition
    if signs is not None and partition.signs is not None:
        signs = np.where(is_moved, signs, partition.signs)
    return Partition(partition.vectors, np.where(is_moved, labels, partition.labels), signs)
