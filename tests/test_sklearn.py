import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from beam_correl.sklearn import CorrelAgglomeration
from tests.reference import planted, with_gaps

FRAME = planted([5, 5, 5], 300, loading=0.9, noise_streams=2)


@parametrize_with_checks([CorrelAgglomeration(), CorrelAgglomeration(2, pooling="mean")])
def test_it_is_an_estimator(estimator, check):
    check(estimator)


def test_each_cluster_keeps_its_medoid_and_unrelated_features_stay():
    frame = FRAME.assign(flat=1.0, empty=np.nan)
    reducer = CorrelAgglomeration().set_output(transform="pandas")
    reduced = reducer.fit_transform(frame)
    medoids = [FRAME.filter(like=f"c{at}").corr().sum().idxmax() for at in range(3)]
    assert reduced.equals(frame[[*medoids, "noise_00", "noise_01", "flat", "empty"]])
    assert reducer.labels_.tolist() == [0] * 5 + [1] * 5 + [2] * 5 + [3, 4, 5, 6]


@pytest.mark.parametrize("floor", [0.5, 0.8, 0.99])
def test_every_dropped_feature_is_represented_as_well_as_was_asked(floor):
    reducer, matrix = CorrelAgglomeration(min_correlation=floor).fit(FRAME), FRAME.corr().to_numpy()
    found = matrix[np.arange(len(matrix)), reducer.medoids_[reducer.labels_]]
    np.testing.assert_allclose(reducer.correlations_, found, atol=1e-6)
    assert found.min() >= floor
    assert (reducer.n_clusters_ == len(matrix)) == (floor == 0.99)


def test_a_mean_skips_gaps_and_turns_mirror_images():
    frame = with_gaps(FRAME, 0.1)
    reducer = CorrelAgglomeration(pooling="mean", absolute=True).fit(frame * ([-1] + [1] * 16))
    means = reducer.transform(frame * ([-1] + [1] * 16))
    np.testing.assert_allclose(np.abs(means[:, 0]), frame.filter(like="c0").mean(axis=1).abs())
    assert [name[:2] + name[5:] for name in reducer.get_feature_names_out()[:3]] == [
        "c0_mean",
        "c1_mean",
        "c2_mean",
    ]


def test_in_a_pipeline():
    target = FRAME.filter(like="c1").mean(axis=1) + FRAME.noise_00
    model = make_pipeline(CorrelAgglomeration(pooling="mean"), LinearRegression()).fit(FRAME, target)
    assert model.score(FRAME, target) == pytest.approx(1)
