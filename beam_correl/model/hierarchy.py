"""A tree of the streams that agrees with a window's clusters: cut at their number, it gives them back."""

import numpy as np

from beam_correl.core.arrays import Floats, Ints

_APART = 4.0  # more than any distance, so that no cluster is joined to another before it is whole
_LEAST_RISE = 1e-6


def linkage(distances: Floats, clusters: Ints) -> Floats:
    """Average linkage within each cluster, and then between them, in scipy's form.

    A merge's height is the mean distance between its two sides. If that would put a merge between clusters below
    one within a cluster, all the former are raised by the same amount.
    """
    count = len(clusters)
    merges = _average_linkage(distances + _APART * (clusters[:, None] != clusters))
    merges.sort(key=lambda merge: merge[2])
    tree, node, size = np.empty((count - 1, 4)), np.arange(count), np.ones(count)
    for row, (kept, joined, height) in enumerate(merges):
        size[kept] += size[joined]
        tree[row] = *sorted(node[[kept, joined]]), height, size[kept]
        node[kept] = count + row
    within, between = np.split(tree[:, 2], [count - len(np.unique(clusters))])
    between -= _APART
    between += max(0, within.max(initial=0) + _LEAST_RISE - between.min(initial=np.inf))
    return tree


def cut(tree: Floats, k: int) -> Ints:
    """Each stream's place among `k` branches, which are numbered from 0 in the order of their first streams."""
    count = len(tree) + 1
    branch = np.arange(2 * count - 1)
    for row in reversed(range(count - k)):
        branch[tree[row, :2].astype(np.intp)] = branch[count + row]
    _, first, labels = np.unique(branch[:count], return_index=True, return_inverse=True)
    return np.asarray(first.argsort().argsort()[labels])


def _average_linkage(distances: Floats) -> list[tuple[int, int, float]]:
    """By a chain of nearest neighbours. Each merge names a stream of each side; the first stands for both after it."""
    np.fill_diagonal(distances, np.inf)
    sizes, heights = np.ones(len(distances)), np.zeros(len(distances))
    merges: list[tuple[int, int, float]] = []
    chain: list[int] = []
    while len(merges) < len(distances) - 1:
        chain = chain or [int(sizes.argmax())]
        row = distances[last := chain[-1]]
        if len(chain) < 2 or row.min() < row[chain[-2]]:
            chain.append(int(row.argmin()))
            continue
        other, chain = chain[-2], chain[:-2]
        heights[last] = max(row[other], heights[last], heights[other])  # rounding must not undo their order
        merges.append((last, other, float(heights[last])))
        mean = (sizes[last] * row + sizes[other] * distances[other]) / (sizes[last] + sizes[other])
        distances[last] = distances[:, last] = mean
        distances[other] = distances[:, other] = np.inf
        sizes[last], sizes[other] = sizes[last] + sizes[other], 0
    return merges
