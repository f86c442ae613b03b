"""Options, imports and the parts that the algorithms share."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from beam_correl.core.errors import InputError
from beam_correl.records import KAP, Birch, DenStream, DStream, MicroClusters, Strap, create
from beam_correl.records.final import connected_labels


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: create("birch"), "birch needs k"),
        (lambda: create("strap", k=3), "leave k out"),
        (lambda: create("dbscan"), "choose from birch"),
        (lambda: Birch(0), "k must be a whole number"),
        (lambda: Birch(2.5), "k must be a whole number"),
        (lambda: Birch(2, threshold=-1), "threshold"),
        (lambda: Birch(2, seed=-1), "seed"),
        (lambda: DenStream(mu=1, beta=0.2), "must exceed 1"),
        (lambda: DenStream(epsilon=float("nan")), "epsilon"),
        (lambda: DStream(dense=1, sparse=2), "sparse"),
        (lambda: KAP(4000), "at most 5000"),
        (lambda: Strap(reservoir=10**6), "at most 5000"),
    ],
)
def test_bad_options_are_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


def import_without(package):
    code = f"import sys; sys.modules[{package!r}] = None; import beam_correl.records"
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_without_numba_the_extra_is_named():
    assert "beam-correl[records]" in import_without("numba").stderr.splitlines()[-1]


def test_beam_is_not_needed():
    assert import_without("apache_beam").returncode == 0


def test_pooling_matches_a_direct_computation():
    random = np.random.default_rng(0)
    records, labels = random.random((300, 4)), random.integers(12, size=300)
    pooled = MicroClusters.of(records).pool(labels).pool(np.arange(12) // 4)
    for group in range(3):
        members = records[labels // 4 == group]
        assert pooled.weights[group] == len(members)
        np.testing.assert_allclose(pooled.centres[group], members.mean(axis=0))
        np.testing.assert_allclose(pooled.radii[group] ** 2, members.var(axis=0).sum())


@pytest.mark.parametrize("links", [0, 100, 200, 400])
def test_connected_labels_match_scipy(links):
    left, right = np.random.default_rng(links).integers(300, size=(2, links))
    expected = connected_components(coo_array((np.ones(links), (left, right)), (300, 300)), directed=False)[1]
    np.testing.assert_array_equal(connected_labels(300, left, right), expected)
