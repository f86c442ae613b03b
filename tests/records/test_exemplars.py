"""The invariants of affinity propagation, K-AP and STRAP."""

from itertools import combinations

import numpy as np
import pytest
from sklearn.cluster import AffinityPropagation
from sklearn.metrics import adjusted_rand_score

from beam_correl.records import KAP, NOISE, MicroClusters, Strap
from beam_correl.records.affinity import propagate
from beam_correl.records.strap import has_risen
from tests.records.samples import blobs


@pytest.mark.parametrize("seed", range(3))
def test_weighted_propagation_matches_scikit_learn(seed):
    random = np.random.default_rng(seed)
    points, weights = random.random((80, 2)), random.uniform(1, 4, 80)
    similarity = -weights[:, None] * ((points[:, None] - points) ** 2).sum(axis=2)
    peer = AffinityPropagation(
        affinity="precomputed", preference=-1, damping=0.9, convergence_iter=50, max_iter=1000, random_state=0
    ).fit(similarity)
    homes, converged = propagate(MicroClusters(weights, points, np.zeros(80)), random, price=1.0)
    assert converged
    np.testing.assert_array_equal(homes, peer.cluster_centers_indices_[peer.labels_])


@pytest.mark.parametrize("k", [1, 2, 7, 30, 63, 64])
@pytest.mark.parametrize("ties", [False, True])
def test_kap_gives_exactly_k_exemplars_each_its_own(k, ties):
    random = np.random.default_rng(k)
    points = np.argwhere(np.ones((8, 8))).astype(float) if ties else random.random((64, 2))
    homes, _ = propagate(MicroClusters.of(points), random, k=k)
    assert len(set(homes)) == k
    np.testing.assert_array_equal(homes[homes], homes)
    assert set(KAP(k).partial_fit(points).predict(points)) == set(range(k))


def test_kap_is_typically_near_the_best_exemplars():
    random, excesses = np.random.default_rng(0), []
    for _ in range(10):
        points = random.random((16, 2))
        squares = ((points[:, None] - points) ** 2).sum(axis=2)
        best = min(squares[:, chosen].min(axis=1).sum() for chosen in combinations(range(16), 3))
        homes, _ = propagate(MicroClusters.of(points), random, k=3)
        excesses.append(squares[np.arange(16), homes].sum() / best)
    assert np.median(excesses) < 1.1


def test_kap_reports_when_the_messages_do_not_settle(monkeypatch):
    records, _ = blobs(200)
    assert KAP(10).partial_fit(records).converged
    monkeypatch.setattr("beam_correl.records.affinity._MAX_ITERATIONS", 3)
    model = KAP(10).partial_fit(records)
    assert not model.converged
    assert model.n_clusters == 10


def test_kap_samples_the_whole_stream_evenly():
    sample = KAP(2).partial_fit(np.arange(20_500)[:, None]).micro_clusters().centres
    assert len(sample) == 1000
    assert np.abs(np.histogram(sample, 4, (0, 20_500))[0] - 250).max() < 50


@pytest.mark.parametrize("algorithm", [lambda: KAP(3), Strap])
def test_eight_zeros_are_one_cluster(algorithm):
    assert algorithm().partial_fit(np.zeros((8, 1))).predict(np.zeros((8, 1))).tolist() == [0] * 8


def test_strap_exemplars_are_records():
    records = np.vstack([blobs(3000, seed=seed)[0] for seed in range(3)])
    exemplars = Strap().partial_fit(records).micro_clusters().centres
    assert len(exemplars) >= 25
    assert {tuple(row) for row in exemplars} <= {tuple(row) for row in records}


def test_strap_updates_follow_the_formulas():
    values = np.random.default_rng(0).uniform(-1, 1, 500)
    model = Strap(epsilon=5, reservoir=2, window=100).partial_fit(np.r_[0, 0, values][:, None])
    size, distortion, fading = 2, 0, 100 / 101
    for value in values:
        size, distortion = (
            size * (fading + 1 / (size + 1)),
            fading * distortion + value**2 * size / (size + 1),
        )
    summary = model.micro_clusters()
    np.testing.assert_allclose([summary.weights[0], summary.scatters[0]], [size, distortion])


@pytest.mark.parametrize(("alarm", "needed"), [(30, 30), (1e9, 300)])
def test_strap_rebuilds_on_an_alarm_or_a_full_reservoir_and_empties_it(alarm, needed):
    random = np.random.default_rng(0)
    old, new = random.random((2000, 10)), random.random((needed, 10)) + 100
    model = Strap(epsilon=3, alarm=alarm).partial_fit(old).partial_fit(new[:-1])
    assert (model.predict(new) == NOISE).all()
    model.partial_fit(new[-1:])
    assert adjusted_rand_score([0] * 2000 + [1] * needed, model.predict(np.vstack([old, new]))) == 1
    assert (model.predict(new) != NOISE).all()
    settled = model._settled()
    assert settled._used == settled._exemplars


@pytest.mark.parametrize("scale", [1e-6, 1e6])
@pytest.mark.parametrize(("factor", "fires"), [(1, False), (0.5, False), (2, True)])
def test_page_hinkley_fires_on_a_rise_at_any_scale(scale, factor, fires):
    values = scale * np.random.default_rng(0).uniform(0.5, 1.5, 2100) * np.repeat([1, factor], [2000, 100])
    test = np.zeros(3)
    alarms = [has_risen(test, value, 30.0) for value in values]
    assert not any(alarms[:2000])
    assert any(alarms) == fires


def test_strap_defaults_hold_in_many_dimensions():
    records, labels = blobs(3000, 300)
    assert adjusted_rand_score(labels, Strap().partial_fit(records).predict(records)) >= 0.95


def test_strap_links_the_pieces_of_a_cluster_that_came_alone():
    records, labels = blobs(10_000, 2, seed=1)
    ordered = records[np.argsort(labels, kind="stable")]
    linked, plain = (model.partial_fit(ordered).predict(records) for model in (Strap(), Strap(link=0)))
    assert adjusted_rand_score(labels, linked) >= 0.85 > adjusted_rand_score(labels, plain)
