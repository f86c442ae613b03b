"""Each baseline's invariant, against a direct computation on the raw values."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import adjusted_rand_score

from beam_correl.baselines import AdaptiveCluster, DftCluster, SnapshotDeviation
from beam_correl.core.errors import InputError

TRUTH = np.arange(24) % 3


def walks(ticks, streams=6, seed=0):
    return np.random.default_rng(seed).standard_normal((ticks, streams)).cumsum(axis=0)


def planted(ticks):
    """Three waves, each at many levels and scales."""
    random = np.random.default_rng(0)
    waves = np.sin(np.arange(ticks)[:, None] / np.array([9, 14, 23]))[:, TRUTH]
    noisy = waves + 0.3 * random.standard_normal(waves.shape)
    return noisy * random.uniform(1, 9, 24) + random.uniform(-99, 99, 24)


def fed(model, values, size):
    for start in range(0, len(values), size):
        model.partial_fit(values[start : start + size])
    return model


@pytest.mark.parametrize(("window", "block"), [(60, 12), (45, 5), (8, 8)])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_dft_distance_is_correlation_and_truncation_only_lowers_it(window, block, offset):
    values = walks(200) + offset
    full, cut = DftCluster(2, window, block, window), DftCluster(2, window, block, 3)
    for stop in range(7, 200, 7):
        for model in (full, cut):
            model.partial_fit(values[stop - 7 : stop])
        if (end := stop - stop % block) >= window:
            expected = 2 * window * pdist(values[end - window : end].T - offset, "correlation")
            np.testing.assert_allclose(pdist(full.features(), "sqeuclidean"), expected, rtol=1e-8)
            assert (pdist(cut.features(), "sqeuclidean") < expected).all()


def test_dft_recovers_from_a_spike_and_bears_a_constant_stream():
    values = walks(130)
    values[20, 0], values[:, 1] = 1e15, 0.1
    features = DftCluster(2, 40, 10).partial_fit(values).features()
    np.testing.assert_allclose(
        features, DftCluster(2, 40, 10).partial_fit(values[-40:]).features(), atol=1e-9
    )
    assert not features[1].any()


@pytest.mark.parametrize(("k", "adapt_k"), [(3, False), (2, True), (8, True)])
def test_dft_finds_shapes_whatever_their_level(k, adapt_k):
    model = DftCluster(k, 256, 16, adapt_k=adapt_k).partial_fit(planted(700))
    assert adjusted_rand_score(TRUTH, model.labels) == 1


@pytest.mark.parametrize("model", ["line", "mean"])
@pytest.mark.parametrize("size", [1, 37, 1003])
def test_cod_models_equal_direct_fits(model, size):
    values = walks(1003)
    levels = fed(AdaptiveCluster(5, 3, 4, model=model), values, size).levels
    assert [(level.span, len(level.means)) for level in levels] == [
        *[(1, 3), (5, 4), (15, 4), (45, 4), (135, 4), (405, 2)]
    ]
    for level in levels[1:]:
        for i, start in enumerate(range(level.start, level.stop, level.span)):
            times = np.arange(level.span) - (level.span - 1) / 2
            slopes, means = np.polyfit(times, values[start : start + level.span], 1)
            np.testing.assert_allclose(level.means[i], means)
            np.testing.assert_allclose(level.slopes[i], slopes * (model == "line"), atol=1e-12)


def test_cod_storage_grows_logarithmically():
    short, long = (AdaptiveCluster().partial_fit(walks(ticks, 2)).levels for ticks in (2**10, 2**16))
    assert sum(len(level.means) for level in long) - sum(len(level.means) for level in short) == 6 * 32


@pytest.mark.parametrize(("start", "stop"), [(0, 1003), (123, 777), (990, 1002), (1001, 1003)])
def test_cod_rebuilds_straight_lines_and_weighs_models_by_span(start, stop):
    lines = np.arange(1003)[:, None] * [0.5, -2, 0] + [7, 1, 3]
    model = AdaptiveCluster(5, 3, 4).partial_fit(np.hstack([lines, walks(1003)]))
    rebuilt = model.approximation(start, stop)
    np.testing.assert_allclose(rebuilt[:, :3], lines[start:stop])
    np.testing.assert_allclose(pdist(model.features(start, stop)), pdist(rebuilt.T))
    squares = pdist(model.features(start, stop, standardise=True)[3:], "sqeuclidean")
    np.testing.assert_allclose(squares, 2 * (stop - start) * pdist(rebuilt.T[3:], "correlation"), atol=1e-9)


def test_cod_windows_are_consecutive_and_end_where_fine_enough_models_do():
    model = AdaptiveCluster(8, 2, 8).partial_fit(planted(3003))
    assert [(w.start, w.stop) for w in model.query(3, 100, 2)] == [(2903, 3003), (2803, 2903)]
    assert len(model.query(3, 100, 99)) == 5  # eight models of 64 ticks, and the 59 ticks since
    [shapes], [levels] = model.query(3, 150, standardise=True), model.query(3, 150)
    assert adjusted_rand_score(TRUTH, shapes.labels) == 1
    assert adjusted_rand_score(TRUTH, levels.labels) < 0.2


@pytest.mark.parametrize("size", [1, 17, 90])
def test_deviation_is_the_weighted_mean_and_a_metric(size):
    values, weights = walks(90), 0.9 ** np.arange(90)[::-1]
    values[:, 1] = values[:, 0] - 4
    distances = fed(SnapshotDeviation(1, decay=0.9), values, size).distances()
    np.testing.assert_allclose(distances, squareform(pdist(values.T, "cityblock", w=weights / weights.sum())))
    assert distances[0, 1] == pytest.approx(4)
    assert (distances[:, None] <= distances[:, :, None] + distances + 1e-12).all()


def test_deviation_clusters_fit_the_threshold_and_no_two_could_merge():
    model, counts = SnapshotDeviation(8, decay=0.8), set()
    for block in np.split(walks(300, 30), 30):
        labels, distances = model.partial_fit(block).cluster(), model.distances()
        counts.add(count := labels.max() + 1)
        for a, b in np.ndindex(count, count):
            union = np.isin(labels, [a, b])
            assert (distances[np.ix_(union, union)].max() <= 8) == (a == b)
    assert len(counts) > 3


def test_deviation_with_k_is_complete_linkage():
    values = walks(50, 30)
    expected = fcluster(linkage(values.T, "complete", "cityblock"), 4, "maxclust")
    assert adjusted_rand_score(expected, SnapshotDeviation(k=4).partial_fit(values).cluster()) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: DftCluster(2, 10, 3), "multiple"),
        (lambda: DftCluster(2, 10, 5).partial_fit(walks(9)).labels, "needs 10 ticks"),
        (lambda: DftCluster(2, 10, 5).partial_fit(walks(5)).partial_fit(walks(5, 2)), r"\(ticks, 6\)"),
        (lambda: AdaptiveCluster().partial_fit(walks(9)).query(2, 10), "the 9 at hand"),
        (lambda: AdaptiveCluster().partial_fit([[1, 2]]).partial_fit([[1, np.nan]]), "1 has a gap at tick 1"),
        (lambda: SnapshotDeviation(), "either"),
        (lambda: SnapshotDeviation(1).cluster(), "no ticks"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
