"""New clusters from streams that correlate far more with one another than their clusters explain.

A split cannot see a few related streams among many others, as they are no leading direction.
"""

import numpy as np

from beam_correl.model.search import constants
from beam_correl.model.search.moves import Merges
from beam_correl.model.search.partition import Partition
from beam_correl.model.search.penalty import Penalty


def with_births(partition: Partition, penalty: Penalty, most: int, rng: np.random.Generator) -> Partition:
    """The partition with up to `most` new clusters that earn their price; or itself, if there are none."""
    loose = np.flatnonzero(partition.strengths < constants.LOOSE)
    if len(loose) < 2 or most < 1:
        return partition
    if len(loose) > constants.BIRTH_SAMPLE:
        loose = np.sort(rng.choice(loose, constants.BIRTH_SAMPLE, replace=False))
    correlations = partition.vectors.subset(loose).all_dots(partition.vectors[loose])
    closeness = correlations if partition.signs is None else np.abs(correlations)
    fits = np.maximum(partition.strengths[loose], 0).astype(np.float32)
    explained = np.outer(fits, fits)
    linked = closeness > np.maximum(
        penalty.surprise + constants.EXPLAINED_SHARE * explained, explained / penalty.unrelated
    )
    np.fill_diagonal(linked, True)

    labels, k = partition.labels.copy(), partition.k
    signs = None if partition.signs is None else partition.signs.copy()
    links, free = linked.sum(axis=1), np.ones(len(loose), bool)
    for seed in np.argsort(-links, kind="stable")[: np.count_nonzero(links > 1)]:
        group = linked[seed] & free
        if free[seed] and group.sum() > 1 and k - partition.k < most:
            labels[loose[group]], free[group], k = k, False, k + 1
            if signs is not None:
                signs[loose[group]] = np.sign(correlations[seed, group])
    if k == partition.k:
        return partition

    born, is_moved = Partition(partition.vectors, labels, signs), labels >= partition.k
    merges, is_old = Merges.propose(born, penalty), np.bincount(born.labels, is_moved) == 0
    is_host = is_old & (born.sizes > born.sizes[:, None])  # not the scraps that the births have left
    closest = np.arange(born.k), np.where(is_host, merges.similarity, -np.inf).argmax(axis=1)
    is_moved &= (~is_host[closest] | (merges.loss[closest] > merges.price[closest]))[born.labels]
    if not is_moved.any():
        return partition
    if signs is not None and partition.signs is not None:
        signs = np.where(is_moved, signs, partition.signs)
    return Partition(partition.vectors, np.where(is_moved, labels, partition.labels), signs)
