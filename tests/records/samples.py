"""Data and models for the tests of the record-level algorithms."""

import numpy as np

from beam_correl.records import ALGORITHMS, KClusterer, create


def default_model(name, k=10, seed=0, **settings):
    return create(name, k if issubclass(ALGORITHMS[name], KClusterer) else None, seed, **settings)


def model_for(name, k=10, seed=0):
    """With defaults, but for a smaller sample in K-AP, whose time grows with its square."""
    return default_model(name, k, seed, **({"sample": 250} if name == "kap" else {}))


def blobs(count, dimensions=10, seed=0):
    """Ten unit Gaussians at least 10 apart. Values are multiples of 2^-16, so adding 1e9 loses nothing."""
    random, half_side = np.random.default_rng(seed), 10 if dimensions >= 10 else 40
    while True:
        centres = random.uniform(-half_side, half_side, (10, dimensions))
        if np.linalg.norm(centres[:, None] - centres, axis=2)[np.triu_indices(10, 1)].min() >= 10:
            labels = random.integers(10, size=count)
            records = centres[labels] + random.standard_normal((count, dimensions))
            return np.round(records * 2**16) / 2**16, labels


def blobs_for(name, count, seed=0):
    return blobs(count, 3 if name == "dstream" else 10, seed)


def assert_same_state(one, other):
    np.testing.assert_equal(one.state(), other.state())


def assert_sums_up(summary, records, weights=None):
    """The micro-clusters together have the records' weight, mean and scatter."""
    weights = np.ones(len(records)) if weights is None else weights
    mean = np.average(records, axis=0, weights=weights)
    np.testing.assert_allclose(summary.weights.sum(), weights.sum(), rtol=1e-9)
    np.testing.assert_allclose(np.average(summary.centres, axis=0, weights=summary.weights), mean, atol=1e-8)
    between = summary.weights @ ((summary.centres - mean) ** 2).sum(axis=1)
    direct = weights @ ((records - mean) ** 2).sum(axis=1)
    np.testing.assert_allclose(summary.scatters.sum() + between, direct, rtol=1e-8)
