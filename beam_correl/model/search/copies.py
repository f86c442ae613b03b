"""Copies of a stream count once. Left alone, each set of them would earn a cluster of its own."""

from functools import cache

import numpy as np

from beam_correl.core.arrays import Ints
from beam_correl.core.parallel import for_each
from beam_correl.model.search import constants
from beam_correl.model.search.partition import Partition
from beam_correl.model.search.penalty import Penalty


def originals(partition: Partition, penalty: Penalty, k_is_fixed: bool) -> Ints:
    """For each stream, the one that it copies, or itself. A near copy matters only if k may grow."""
    count = len(partition.labels)
    # Copies share a cluster and nearly a strength, so this order brings them together without n² pairs.
    order = (
        np.lexsort((partition.strengths.round(4), partition.labels))
        if count > constants.COPY_BLOCK
        else np.arange(count)
    )
    blocks = [
        np.sort(order[start : start + constants.COPY_BLOCK + constants.COPY_BLOCK // 4])
        for start in range(0, count, constants.COPY_BLOCK)
    ]
    firsts = list(blocks)
    threshold = cache(lambda: constants.EXACT_COPY if k_is_fixed else _near(partition, penalty))

    def compare(which: int) -> None:
        rows = partition.rows(blocks[which])
        closeness = rows @ rows.T if partition.signs is None else np.abs(rows @ rows.T)
        np.fill_diagonal(closeness, 0)
        if closeness.max() > constants.LOOSEST_COPY:
            np.fill_diagonal(closeness, 1)
            firsts[which] = blocks[which][(closeness > threshold()).argmax(axis=1)]

    for_each(compare, range(len(blocks)), partition.vectors.size)
    original = np.arange(count)
    for block, first in zip(blocks, firsts, strict=True):
        original[block] = np.minimum(original[block], first)
    while (original[original] != original).any():
        original = original[original]

    families = np.sort(np.bincount(original))[:-1]
    tight_clusters_are_the_rule = 2 * families[families >= constants.TIGHT_CLUSTER].sum() > families.sum()
    return np.arange(count) if tight_clusters_are_the_rule else original


def _near(partition: Partition, penalty: Penalty) -> float:
    """The correlation from which a pair is far closer than a cluster's members are."""
    ordinary = partition.strengths[partition.strengths < constants.LOOSEST_COPY]
    far_closer = 1 - (1 - float(np.median(ordinary))) ** 2 / 2 if len(ordinary) else 1
    return min(max(constants.LOOSEST_COPY, far_closer, penalty.surprise), constants.EXACT_COPY)


def with_copies(found: Partition, whole: Partition, original: Ints, penalty: Penalty, most: int) -> Partition:
    """Put the copies back beside their originals, which `found` has clustered.

    Copies that have no company to speak of do move together, so they become a cluster after all.
    """
    _, family, sizes = np.unique(original, return_inverse=True, return_counts=True)
    typical = np.array([np.median(found.strengths[members]) for members in found.members])
    loose = found.strengths < np.maximum(penalty.chance, constants.LOOSE_ORIGINAL * typical[found.labels])
    alone = np.flatnonzero((sizes > 1) & (loose | (found.sizes[found.labels] <= constants.SCANT_COMPANY)))[
        : max(0, most - found.k)
    ]
    labels = found.labels.copy()
    labels[alone] = found.k + np.arange(len(alone))
    signs = None
    if found.signs is not None:
        signs = np.copysign(
            1, found.signs[family] * whole.vectors.paired_dots(slice(None), whole.vectors[original])
        )
    return Partition(whole.vectors, labels[family], signs)
