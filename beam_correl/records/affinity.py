"""Weighted affinity propagation, with a price for each exemplar (STRAP) or a set number of them (K-AP)."""

from typing import NamedTuple

import numpy as np

from beam_correl.core import Floats, InputError, Ints
from beam_correl.records.jit import compiled
from beam_correl.records.summary import MicroClusters, squared_distances

_MOST_POINTS = 5000  # the messages take 40 bytes for each pair: 1 GB
_DAMPING = 0.9
_MAX_ITERATIONS = 1000
_STEADY_ITERATIONS = 50  # heavy points declare at once, while light ones need some 35 iterations


class Exemplars(NamedTuple):
    homes: Ints  # the index of each point's exemplar
    converged: bool  # if not, the exemplars are the best-supported points of the last iteration


def check_size(what: str, count: int) -> None:
    if count > _MOST_POINTS:
        raise InputError(f"{what} is {count}, but affinity propagation takes at most {_MOST_POINTS} points")


def propagate(
    points: MicroClusters, random: np.random.Generator, *, k: int | None = None, price: float = 0.0
) -> Exemplars:
    """Choose exemplars among distinct points. Point i pays its weight × squared distance to its exemplar."""
    count = len(points.weights)
    if count <= (k or 1):
        return Exemplars(np.arange(count), True)
    costs = points.weights[:, None] * squared_distances(points.centres, points.centres)
    if k == 1:
        return Exemplars(np.full(count, costs.sum(axis=0).argmin()), True)
    similarity = costs * (1e-6 * random.random(costs.shape) - 1)  # exact ties would oscillate
    np.fill_diagonal(similarity, (similarity / points.weights[:, None]).min() if k else -price)
    responsibility, availability = np.zeros_like(costs), np.zeros_like(costs)
    support, confidence = np.zeros(count), np.empty(count)
    chosen, steady = np.empty(0, np.int64), 0
    for _ in range(_MAX_ITERATIONS):
        previous, support = support, np.zeros(count)
        _exchange(similarity, responsibility, availability, previous, support, confidence, np.empty(count))
        if k:
            # Each point's preference is minus the k-th largest confidence among the others.
            runner_up, kth = np.sort(confidence)[count - k - 1 : count - k + 1]
            np.fill_diagonal(similarity, np.where(confidence >= kth, -runner_up, -kth))
        evidence = responsibility.diagonal() + availability.diagonal()
        before, chosen = chosen, np.flatnonzero(evidence > 0)
        plausible = len(chosen) == k if k else len(chosen) > 0
        steady = steady + 1 if plausible and np.array_equal(before, chosen) else 0
        if steady == _STEADY_ITERATIONS:
            break
    chosen = np.argsort(-evidence, kind="stable")[: k or max(1, len(chosen))]
    return Exemplars(_assign(costs, _medoids(costs, _assign(costs, chosen))), steady == _STEADY_ITERATIONS)


def _assign(costs: Floats, exemplars: Ints) -> Ints:
    return exemplars[costs[:, exemplars].argmin(axis=1)]


def _medoids(costs: Floats, homes: Ints) -> Ints:
    """The member that serves each cluster most cheaply."""
    clusters = (np.flatnonzero(homes == exemplar) for exemplar in np.unique(homes))
    return np.array([members[costs[np.ix_(members, members)].sum(axis=0).argmin()] for members in clusters])


@compiled
def _exchange(
    similarity: Floats,
    responsibility: Floats,
    availability: Floats,
    support: Floats,
    next_support: Floats,
    confidence: Floats,
    scores: Floats,
) -> None:
    """Update both kinds of message in one pass over the rows.

    support[j] is r(j,j) plus the positive r(i,j) of all other i; confidence is K-AP's inward message.
    """
    count, step = len(support), 1 - _DAMPING
    for i in range(count):
        s, r, a = similarity[i], responsibility[i], availability[i]
        own = _DAMPING * a[i] + step * (support[i] - r[i])
        for j in range(count):
            a[j] = _DAMPING * a[j] + step * min(0.0, support[j] - max(0.0, r[j]))
            scores[j] = a[j] + s[j]
        a[i], scores[i] = own, own + s[i]

        choice, best, second = 0, -np.inf, -np.inf
        for j in range(count):
            if scores[j] > second:
                if scores[j] > best:
                    choice, best, second = j, scores[j], best
                else:
                    second = scores[j]
        confidence[i] = own - (second if choice == i else best)

        chosen = _DAMPING * r[choice] + step * (s[choice] - second)
        for j in range(count):
            r[j] = _DAMPING * r[j] + step * (s[j] - best)
        r[choice] = chosen
        for j in range(count):
            next_support[j] += max(0.0, r[j])
        next_support[i] += min(0.0, r[i])
