"""Clusters in a continuum, where streams shade into one another and k-means would cut at arbitrary places.

Each stream is linked to its nearest few, and the borders are drawn where links are scarce: the communities of
greatest modularity, found by Louvain's method (Blondel and others, 2008).
"""

from collections import defaultdict

import numpy as np

from beam_correl.core.arrays import Flags, Floats, Ints
from beam_correl.core.parallel import row_chunks
from beam_correl.model.search import constants
from beam_correl.model.search.partition import Partition, members_of
from beam_correl.model.search.taming import to_unit_length
from beam_correl.model.search.view import luckiest


def is_continuum(partition: Partition, worth: Floats) -> bool:
    """Whether many streams have a partner that they follow beyond what the clusters explain."""
    count = len(partition.labels)
    if not constants.FEWEST_IN_GRAPH <= count <= constants.MOST_IN_GRAPH or partition.k == 1:
        return False
    rest, centres = partition.vectors[:], partition.centres[partition.labels]
    rest -= np.vecdot(rest, centres)[:, None] * centres
    probes = np.arange(0, count, -(-count // constants.CONTINUUM_PROBES))
    correlations = _closeness(partition, to_unit_length(rest)[probes] @ rest.T)
    correlations[np.arange(len(probes)), probes] = 0
    if partition.signs is not None:  # taking out a centre leaves its members opposed, the more so the fewer
        correlations -= (partition.labels[probes, None] == partition.labels) / partition.sizes[
            partition.labels
        ]
    correlations[correlations < constants.FAINTEST_PARTNER] = 0
    errors = _errors(correlations, worth[probes], worth).max(axis=1)
    return bool(np.mean(errors > luckiest(count) + constants.PARTNER_MARGIN) > constants.CONTINUUM_SHARE)


def _closeness(partition: Partition, correlations: Floats) -> Floats:
    return correlations if partition.signs is None else np.abs(correlations)


def _errors(correlations: Floats, worth: Floats, partners_worth: Floats) -> Floats:
    """Correlations in standard errors, on Fisher's scale."""
    ticks = np.sqrt(worth[:, None] * partners_worth, dtype=np.float32)
    return np.asarray(np.arctanh(correlations.clip(0, 0.999)) * np.sqrt(np.maximum(ticks - 3, 0)))


def nearest(partition: Partition, streams: Ints, worth: Floats) -> tuple[Ints, Floats]:
    """A row per stream: its nearest others, and the weight of each link, which is zero within chance."""
    count = len(partition.labels)
    most = max(1, min(constants.NEIGHBOURS, count // constants.STREAMS_PER_NEIGHBOUR))
    others, weights = np.empty((len(streams), most), np.intp), np.empty((len(streams), most))
    for some in row_chunks(len(streams), count):
        closeness = _closeness(partition, partition.vectors.all_dots(partition.vectors[streams[some]]).T)
        closeness[np.arange(len(closeness)), streams[some]] = -1
        others[some] = np.argpartition(-closeness, most - 1, axis=1)[:, :most]
        weights[some] = np.take_along_axis(closeness, others[some], axis=1)
    return others, weights * (_errors(weights, worth[streams], worth[others]) > constants.LINK_ERRORS)


def neighbours_agree(partition: Partition, streams: Ints, targets: Ints, worth: Floats) -> Flags:
    """Whether each stream's nearest others are in its target more than in its own cluster."""
    others, weights = nearest(partition, streams, worth)
    labels = partition.labels[others]
    lead = (labels == targets[:, None]).astype(float) - (labels == partition.labels[streams, None])
    return np.asarray(np.vecdot(weights, lead) > 0)


class Graph:
    """Links between a partition's streams, each listed in both directions."""

    def __init__(self, partition: Partition, worth: Floats) -> None:
        self._partition, self._count = partition, len(partition.labels)
        others, weights = nearest(partition, np.arange(self._count), worth)
        streams, which = weights.nonzero()
        ends = np.array([streams, others[streams, which]])
        self._ends, self._weights = np.hstack([ends, ends[::-1]]), np.tile(weights[streams, which], 2)

    def _between(self, labels: Ints) -> tuple[np.ndarray, Floats]:
        """The weight of the links between every two clusters, and what it would be among clusters that just part."""
        k, (first, second) = int(labels.max()) + 1, labels[self._ends]
        links = np.bincount(first * k + second, self._weights, k * k).reshape(k, k)
        degrees = links.sum(axis=1)
        return links, constants.RESOLUTION * np.outer(degrees, degrees) / (degrees.sum() + 1e-12)

    def ties(self, labels: Ints) -> Floats:
        """For every two clusters, a ratio that is above 1 if they would be better as one."""
        links, expected = self._between(labels)
        return links / (expected + 1e-12)

    def communities(self, tries: int, seed: int) -> Partition:
        """The best of several tries. Streams without a community join the nearest."""
        rng, vectors = np.random.default_rng(seed), self._partition.vectors
        found = [self._louvain(rng) for _ in range(tries)]
        labels = max(found, key=lambda labels: round(float(np.subtract(*self._between(labels)).trace()), 4))
        is_member = np.bincount(labels)[labels] >= constants.SMALLEST_COMMUNITY
        if not is_member.any():
            return self._partition
        signs = None if self._partition.signs is None else self._facing(labels)[is_member]
        members = Partition(vectors.subset(np.flatnonzero(is_member)), labels[is_member], signs)
        return members.joined_by(vectors, is_member)

    def _facing(self, labels: Ints) -> Floats:
        """Signs that turn each stream towards its community's best linked member."""
        vectors, degrees = self._partition.vectors, np.bincount(self._ends[0], self._weights, self._count)
        hubs = np.array([members[degrees[members].argmax()] for members in members_of(labels)])
        return np.copysign(1, vectors.paired_dots(slice(None), vectors[hubs[labels]]))

    def _louvain(self, rng: np.random.Generator) -> Ints:
        """Move streams one by one, then whole communities, and again from there until nothing gains."""
        labels = each = np.arange(self._count)
        for _ in range(constants.LOUVAIN_ROUNDS):
            labels = self._moved(each, labels, rng)
            while (joined := self._moved(labels, np.arange(labels.max() + 1), rng)).max() < labels.max():
                labels = joined[labels]
        return self._moved(each, labels, rng)

    def _moved(self, nodes: Ints, start: Ints, rng: np.random.Generator) -> Ints:
        """Each node, a set of streams, joins the community that gains most modularity. Returns their communities."""
        count, (first, second) = len(start), nodes[self._ends]
        degrees = np.bincount(first, self._weights, count)
        rate = constants.RESOLUTION / (float(degrees.sum()) + 1e-12)
        pairs, which = np.unique(first * count + second, return_inverse=True)
        links: list[list[tuple[int, float]]] = [[] for _ in range(count)]
        for pair, weight in zip(pairs.tolist(), np.bincount(which, self._weights).tolist(), strict=True):
            node, other = divmod(pair, count)
            if node != other:
                links[node].append((other, weight))

        labels, totals, own = start.tolist(), np.bincount(start, degrees, count).tolist(), degrees.tolist()
        waiting, is_waiting = rng.permutation(count).tolist(), [True] * count
        for node in waiting:  # it grows: the neighbours of a node that moves are looked at again
            home, is_waiting[node] = labels[node], False
            pull: dict[int, float] = defaultdict(float, {home: 1e-9})
            for other, weight in links[node]:
                pull[labels[other]] += weight
            totals[home] -= own[node]
            best = max((weight - rate * own[node] * totals[label], label) for label, weight in pull.items())[
                1
            ]
            totals[best] += own[node]
            labels[node] = best
            for other, _ in links[node] if best != home else ():
                if not is_waiting[other] and labels[other] != best:
                    is_waiting[other] = True
                    waiting.append(other)
        return np.unique(labels, return_inverse=True)[1]
