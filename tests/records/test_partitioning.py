"""The invariants of BIRCH, STREAM, streaming k-means and CluStream."""

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import adjusted_rand_score

from beam_correl.records import Birch, CluStream, MicroClusters, Stream, StreamingKMeans, birch, clustream
from beam_correl.records.stream import Facilities, lsearch
from beam_correl.records.summary import WEIGHT
from tests.records.samples import assert_sums_up, blobs


@pytest.mark.parametrize("branching", [3, 7, 50])
def test_each_birch_parent_sums_up_its_children(branching):
    records = np.random.default_rng(0).standard_normal((6000, 3))
    model = Birch(4, branching=branching, max_entries=200).partial_fit(records)

    def check(node, height):
        entries = model._table[:, node * (branching + 1) :][:, : model._sizes[node]]
        assert 1 <= entries.shape[1] <= branching
        assert ((entries[birch.CHILD] == birch.LEAF) == (height == 1)).all()
        summary = MicroClusters.read(entries)
        for i, child in enumerate(entries[birch.CHILD] if height > 1 else []):
            below = check(int(child), height - 1)
            for mine, total in zip(summary.take([i]), below.pool(np.zeros(len(below.weights))), strict=True):
                np.testing.assert_allclose(mine, total, atol=1e-9)
        return summary

    assert model._counters[birch.HEIGHT] > 1
    assert_sums_up(check(model._counters[birch.ROOT], model._counters[birch.HEIGHT]), records - model._origin)
    leaves = model.micro_clusters()
    assert len(leaves.weights) <= 200
    assert 0 < leaves.radii.max() <= model.threshold


def test_birch_is_precise_far_from_zero():
    model = Birch(2, threshold=0.5).partial_fit(np.array([[0], [0.1], [3], [3.1]]) + 1e9)
    np.testing.assert_allclose(model.micro_clusters().centres.ravel() - 1e9, [0.05, 3.05], atol=1e-6)


@pytest.mark.parametrize("algorithm", [Birch, Stream, StreamingKMeans, CluStream])
def test_the_final_step_heeds_weights(algorithm):
    model = algorithm(2).partial_fit(np.repeat([0, 4, 9], [1000, 1000, 1])[:, None])
    zero, four, nine = model.predict([[0], [4], [9]])
    assert zero != four == nine


def test_stream_keeps_every_record_through_reclustering():
    records = np.random.default_rng(0).random((3010, 2))
    summary = Stream(5, chunk=60).partial_fit(records).micro_clusters()
    assert 5 <= len(summary.weights) <= 60
    assert_sums_up(summary, records)


def test_local_search_only_lowers_the_true_cost():
    random = np.random.default_rng(0)
    points = MicroClusters(random.uniform(1, 5, 400), random.random((400, 2)), np.zeros(400))
    solution = Facilities(points, 3.0, random)
    costs = [solution.cost]
    for _ in range(200):
        solution.search(1, 0.99, random)
        errors = points.weights @ ((points.centres - points.centres[solution.homes]) ** 2).sum(axis=1)
        costs.append(3.0 * len(set(solution.homes)) + errors)
        assert costs[-1] == pytest.approx(solution.cost)
        np.testing.assert_array_equal(solution.homes[solution.homes], solution.homes)
    assert (np.diff(costs) <= 1e-9).all()
    assert costs[-1] < 0.9 * costs[0]


@pytest.mark.parametrize("k", [1, 3, 20])
@pytest.mark.parametrize("guess", [0.0, 1e-9, 50.0])
def test_lsearch_opens_k_to_2k_centres(k, guess):
    random = np.random.default_rng(k)
    centres, _ = lsearch(MicroClusters.of(random.random((500, 3))), k, guess, 0.05, random)
    assert k <= len(centres.weights) <= 2 * k


def test_streaming_kmeans_keeps_its_limit_and_every_record():
    records = np.random.default_rng(0).standard_normal((2600, 2)) * np.arange(2600)[:, None]
    model = StreamingKMeans(3, max_facilities=20)
    for end in range(100, 2601, 100):
        summary = model.partial_fit(records[end - 100 : end]).micro_clusters()
        assert len(summary.weights) <= 20
        assert_sums_up(summary, records[:end])


@pytest.mark.parametrize("horizon", [1, 130, 999, 2500, 10_000])
def test_a_clustream_horizon_sums_up_exactly_the_latest_records(horizon):
    records = np.cumsum(np.random.default_rng(0).standard_normal((5030, 2)), axis=0)  # forces many merges
    summary = CluStream(2, snapshot_every=50).partial_fit(records).over(horizon).micro_clusters()
    covered = int(summary.weights.sum())
    assert min(horizon, 5030) <= covered <= 1.25 * horizon + 50
    assert_sums_up(summary, records[-covered:])


def test_clustream_snapshots_form_a_pyramid():
    model = CluStream(1, snapshot_every=1, snapshot_detail=2, max_micro_clusters=2)
    ages = 999 - model.partial_fit(np.zeros((1000, 1)))._snapshot_times
    assert len(ages) <= 5 * np.log2(1000)
    for horizon in range(1, 600):
        assert ((horizon <= ages) & (ages <= 1.5 * horizon)).any()


def test_clustream_keeps_the_moments_of_time():
    table = CluStream(2).partial_fit(np.random.default_rng(0).random((3000, 2)))._table
    times = MicroClusters(table[WEIGHT], table[clustream.MEAN_TIME, :, None], table[clustream.TIME_SCATTER])
    assert_sums_up(times, np.arange(3000.0)[:, None])


def test_clustream_freshness_is_the_upper_quantile():
    times = np.arange(1000.0)
    arrival = clustream.recent_arrival(1000.0, times.mean(), 1000 * times.var())
    assert arrival == pytest.approx(norm.ppf(0.95, times.mean(), times.std()), abs=0.2)
    assert clustream.recent_arrival(150.0, 42.0, 1e6) == 42


def test_clustream_deletes_only_stale_micro_clusters():
    old, new = blobs(1000, 2)[0], np.random.default_rng(0).random((4000, 2)) * np.arange(4000)[:, None] + 1e4
    for forget_after, left in ((500, 0), (10_000, 1000)):
        model = CluStream(2, forget_after=forget_after).partial_fit(old).partial_fit(new)
        summary = model.micro_clusters()
        assert summary.weights[summary.centres[:, 0] < 1000].sum() == left
        assert (model.over(3000).micro_clusters().centres > 9000).all()


def test_clustream_follows_a_drift_within_its_horizon():
    (old, _), (new, labels) = blobs(6000), blobs(6000, seed=1)
    model = CluStream(10).partial_fit(old).partial_fit(new)
    assert adjusted_rand_score(labels, model.over(4000).predict(new)) >= 0.99
    assert adjusted_rand_score(labels, model.predict(new)) < 0.9  # twenty blobs share ten clusters
