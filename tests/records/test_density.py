"""The invariants of DenStream and D-Stream, and how the fading algorithms follow a drift."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from beam_correl.records import NOISE, CluStream, DenStream, DStream, create
from tests.records.samples import assert_sums_up, blobs_for, model_for


def test_denstream_weights_are_sums_of_faded_records():
    random = np.random.default_rng(0)
    sides = random.integers(2, size=4500)
    records = random.random((4500, 2)) + 100 * sides[:, None]
    summary = DenStream(epsilon=2, half_life=700).partial_fit(records).micro_clusters()
    weights = 0.5 ** (np.arange(4500)[::-1] / 700)
    for side in (0, 1):
        mine = summary.take((summary.centres[:, 0] > 50) == side)
        assert_sums_up(mine, records[sides == side], weights[sides == side])


def test_an_insertion_does_not_undo_fading():
    records = np.repeat([0, 500, 1], [100, 900, 1])[:, None]
    summary = DenStream(epsilon=1, half_life=200).partial_fit(records).micro_clusters()
    old = sum(0.5 ** (age / 200) for age in range(901, 1001))
    assert summary.weights[0] == pytest.approx(old + 1)
    assert summary.centres[0, 0] == pytest.approx(1 / (old + 1))


@pytest.mark.parametrize("shift", [0, 23_000, 1e9])
def test_the_radius_does_not_depend_on_position(shift):
    square = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]]) + shift
    radii = DenStream(epsilon=2, half_life=1e12).partial_fit(square).micro_clusters().radii
    np.testing.assert_allclose(radii, [np.sqrt(2)])


def test_a_chain_of_micro_clusters_is_one_cluster_however_often_asked():
    records = np.tile([0, 0.25, 0.5, 0.75, 5], 20)[:, None]
    model = DenStream(epsilon=0.11).partial_fit(records)
    before = model.micro_clusters()
    assert len(before.weights) == 5
    for _ in range(2):
        assert model.predict(records[:5]).tolist() == [0, 0, 0, 0, 1]
    np.testing.assert_equal(model.micro_clusters(), before)


@pytest.mark.parametrize("model", [DenStream(), DenStream(epsilon=1), DStream(), DStream(cell_width=1)])
def test_lone_records_are_noise(model):
    records = [[0, 0], [50, 50], [100, 100]]
    assert model.partial_fit(records).predict(records).tolist() == [NOISE] * 3
    assert model.n_clusters == 0


@pytest.mark.parametrize("model", [DenStream(), DStream(), CluStream(3)])
def test_defaults_cluster_plain_random_vectors(model):
    records = np.random.default_rng(0).random((1500, 2))
    assert (model.partial_fit(records.tolist()).predict(records) != NOISE).mean() > 0.9


@pytest.mark.parametrize("model", [DenStream(epsilon=1, half_life=500), DStream(cell_width=1, half_life=500)])
def test_stray_records_are_pruned(model):
    model.partial_fit([[30.0], [60.0]])
    assert len(model.micro_clusters().weights) == 2
    assert len(model.partial_fit(np.zeros((8000, 1))).micro_clusters().weights) == 1


@pytest.mark.parametrize(
    "model", [DenStream(epsilon=0.1, max_micro_clusters=50), DStream(cell_width=0.1, max_cells=50)]
)
def test_at_the_limit_the_heaviest_stay(model):
    records = np.random.default_rng(0).uniform(1, 1000, (3000, 2))
    records[:100] = 0
    assert len(model.partial_fit(records).micro_clusters().weights) == 50
    assert model.predict([[0, 0]]) == [0]


def test_dstream_densities_follow_the_recurrence_on_both_sides_of_zero():
    records = np.random.default_rng(0).integers(-2, 2, (4500, 2)) + 0.5
    records += np.random.default_rng(1).choice([0, 0.25], (4500, 2), p=[0.99, 0.01])
    decay, densities = 0.5 ** (1 / 300), np.zeros((4, 4))
    for x, y in np.floor(records).astype(int):
        densities *= decay
        densities[x, y] += 1
    cells = DStream(cell_width=1, half_life=300).partial_fit(records).micro_clusters()
    assert len(cells.weights) == 16
    np.testing.assert_allclose(cells.weights, densities[*np.floor(cells.centres).astype(int).T])
    assert cells.weights.sum() <= 1 / (1 - decay)


def test_transitional_cells_attach_but_do_not_bridge():
    records = np.repeat([0, 1, 2, 3, 4, 5, 30], [300, 300, 60, 60, 300, 1, 1])[:, None]
    model = DStream(cell_width=1, dense=1, sparse=0.2, reach=0.5).partial_fit(records)
    a, b, c, d, e, sparse = model.predict(np.arange(6)[:, None])
    assert NOISE != a == b == c != d == e != NOISE == sparse


@pytest.mark.parametrize("algorithm", [DenStream, DStream])
def test_defaults_find_rings(algorithm):
    random = np.random.default_rng(0)
    labels, angles = random.integers(2, size=6000), random.uniform(0, 2 * np.pi, 6000)
    radii = 1 + labels + 0.05 * random.standard_normal(6000)
    records = radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    assert adjusted_rand_score(labels, algorithm().partial_fit(records).predict(records)) >= 0.95


@pytest.mark.parametrize("name", ["denstream", "dstream", "strap"])
def test_defaults_follow_a_jump_and_forget_the_past(name):
    (old, _), (new, labels) = blobs_for(name, 10_000), blobs_for(name, 80_000, seed=1)
    model = model_for(name).partial_fit(old + 200).partial_fit(new)
    assert adjusted_rand_score(labels, model.predict(new)) >= 0.95
    assert (model.predict(old + 200) == NOISE).all()


@pytest.mark.parametrize("name", ["denstream", "dstream", "strap", "clustream"])
def test_a_gradual_drift_is_followed(name):
    records, labels = blobs_for(name, 60_000)
    records[:, 0] += np.linspace(0, 12, len(records))
    model = model_for(name).partial_fit(records)
    model = model.over(5000) if name == "clustream" else model
    assert adjusted_rand_score(labels[-3000:], model.predict(records[-3000:])) >= 0.9


@pytest.mark.parametrize("algorithm", [DenStream, DStream])
def test_touching_clusters_part_at_the_valley(algorithm):
    random = np.random.default_rng(0)
    labels = random.integers(6, size=8000)
    records = 5 * np.column_stack([labels % 3, labels // 3]) + random.standard_normal((8000, 2))
    assert adjusted_rand_score(labels, algorithm().partial_fit(records).predict(records)) >= 0.9
    assert algorithm(valley=0).partial_fit(records).n_clusters < 6


@pytest.mark.parametrize("name", ["denstream", "dstream"])
@pytest.mark.parametrize("side", [7, 9, 10, 12])
def test_many_small_clusters_on_a_grid_stay_apart(name, side):
    random = np.random.default_rng(side)
    truth = random.integers(side**2, size=20_000)
    records = 12 * np.stack(np.divmod(truth, side), axis=1) + random.standard_normal((len(truth), 2))
    assert adjusted_rand_score(truth, create(name).partial_fit(records).predict(records)) > 0.95
