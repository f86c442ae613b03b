"""What all eight algorithms promise."""

import io
import json
import pickle

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from beam_correl.core.errors import InputError
from beam_correl.records import ALGORITHMS, NOISE
from tests.records.samples import assert_same_state, blobs_for, default_model, model_for

pytestmark = pytest.mark.parametrize("name", ALGORITHMS)


def index(model, records, labels):
    return adjusted_rand_score(labels, model.predict(records))


def test_any_batch_size_gives_the_same_model(name):
    records, _ = blobs_for(name, 6500)
    whole = model_for(name).partial_fit(records)
    for size in (1, 77, 2000, 4321):
        model = model_for(name)
        for start in range(0, len(records), size):
            model.partial_fit(records[start : start + size]).partial_fit([])
        assert_same_state(model, whole)
    assert whole.n_records == 6500


def test_the_seed_fixes_the_result(name):
    records = np.random.default_rng(0).random((2300, 2))
    one, other = (model_for(name, seed=7).partial_fit(records) for _ in range(2))
    assert_same_state(one, other)
    np.testing.assert_array_equal(one.predict(records), other.predict(records))


def through_files(model):
    state, file = model.state(), io.BytesIO()
    arrays = {key: state.pop(key) for key in list(state) if isinstance(state[key], np.ndarray)}
    assert {type(value) for value in state.values()} <= {int, float, str, type(None)}
    np.savez(file, **arrays)
    file.seek(0)
    plain = json.loads(json.dumps(state, allow_nan=False))
    return type(model).from_state(plain | dict(np.load(file, allow_pickle=False)))


@pytest.mark.parametrize("restore", [through_files, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_restored_model_continues_identically(name, restore):
    records = np.vstack([blobs_for(name, 4100)[0], blobs_for(name, 4100, seed=1)[0]])
    model = restore(model_for(name))
    for part in np.split(records, [30, 2000, 4500, 8100]):
        model = restore(model.partial_fit(part))
    unbroken = model_for(name).partial_fit(records)
    assert_same_state(model, unbroken)
    np.testing.assert_array_equal(model.predict(records), unbroken.predict(records))


def test_queries_change_nothing(name):
    records, _ = blobs_for(name, 4400)
    asked = model_for(name).partial_fit(records[:2100])
    first = asked.predict(records)
    for array in (*asked.micro_clusters(), *(v for v in asked.state().values() if isinstance(v, np.ndarray))):
        array.fill(0)
    np.testing.assert_array_equal(asked.predict(records), first)
    assert_same_state(asked.partial_fit(records[2100:]), model_for(name).partial_fit(records))


def test_the_input_is_neither_changed_nor_kept(name):
    records, _ = blobs_for(name, 2100)
    lent = np.asfortranarray(records)
    model = model_for(name).partial_fit(lent)
    np.testing.assert_array_equal(lent, records)
    lent.fill(0)
    assert_same_state(model, model_for(name).partial_fit(records))


def test_a_shift_changes_nothing(name):
    records, _ = blobs_for(name, 4500)
    near, far = (model_for(name).partial_fit(records + shift) for shift in (0, 1e9))
    np.testing.assert_array_equal(near.predict(records), far.predict(records + 1e9))
    np.testing.assert_array_equal(near.micro_clusters().scatters, far.micro_clusters().scatters)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_defaults_find_separate_blobs_at_any_scale(name, scale):
    records, labels = blobs_for(name, 5000, seed=2)
    assert index(default_model(name).partial_fit(scale * records), scale * records, labels) >= 0.95


def test_defaults_survive_input_sorted_by_label(name):
    records, labels = blobs_for(name, 10_000, seed=3)
    model = model_for(name).partial_fit(records[np.argsort(labels, kind="stable")])
    assert index(model, records, labels) >= 0.95


@pytest.mark.parametrize("repeats", [1990, 4000, 5700])
def test_defaults_survive_an_identical_start(name, repeats):
    records, labels = blobs_for(name, 8000, seed=4)
    model = model_for(name).partial_fit(np.tile(records[0], (repeats, 1))).partial_fit(records)
    assert index(model, records, labels) >= 0.95


def test_defaults_survive_a_start_with_much_tighter_clusters(name):
    records, labels = blobs_for(name, 10_000, seed=3)
    for label in (0, 1):
        members = records[labels == label]
        records[labels == label] = 0.01 * members + 0.99 * members.mean(axis=0)
    model = model_for(name).partial_fit(records[np.argsort(labels, kind="stable")])
    assert index(model, records, labels) >= 0.95


def test_defaults_find_the_blobs_after_a_jump(name):
    (old, _), (new, labels) = blobs_for(name, 4500, seed=50), blobs_for(name, 6000)
    assert index(model_for(name, k=20).partial_fit(old + 100).partial_fit(new), new, labels) >= 0.95


def test_a_wild_first_record_does_not_set_the_scale(name):
    records, labels = blobs_for(name, 4000, seed=5)
    model = model_for(name, k=11).partial_fit(np.full_like(records[:1], 1e20)).partial_fit(records)
    assert index(model, records, labels) >= 0.9  # k-ap's sample may miss the record, and so split a blob


@pytest.mark.parametrize("count", [20, 2500])
def test_identical_records_are_one_cluster(name, count):
    records = np.full((count, 3), 0.1)
    assert set(model_for(name).partial_fit(records).predict(records)) == {0}


def test_a_few_repeated_values_are_a_cluster_each(name):
    labels = np.arange(2400) % 3
    records = np.array([[0.1, 0.3], [5.1, 0.3], [0.1, 7.7]])[labels]
    assert index(model_for(name, k=3).partial_fit(records), records, labels) == 1


def test_it_answers_from_the_first_record_on(name):
    records, model = np.random.default_rng(0).random((12, 1)), model_for(name, k=2)
    for record in records:
        labels = model.partial_fit([record]).predict(records)
        assert set(labels) <= {NOISE, *range(model.n_clusters)}
    assert model.predict([]).shape == (0,)


def test_memory_is_bounded_on_an_endless_walk(name):
    random, model, sizes = np.random.default_rng(0), model_for(name, k=3), []
    walk = np.cumsum(random.standard_normal((100_000, 2)), axis=0)
    for part in np.split(walk, 50):
        sizes.append(len(pickle.dumps(model.partial_fit(part).state())))
    assert max(sizes) < walk.nbytes / 2
    assert sizes[-1] < 2 * max(sizes[:12]) + 25_000


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ([[1, 2], [3, np.nan]], "row 4, column 1 .* is nan"),
        ([[-np.inf, 2]], "row 3, column 0 .* is -inf"),
        ([[1e200, 2]], "between"),
        ([[1, None]], "is nan"),
        ([[1, 2, 3]], "3 columns, but the model was fitted on 2"),
        ([1, 2], "shape"),
        ([[1, 2], [3]], "all of one length"),
        ([["a", "b"]], "real numbers"),
        ([[1j, 2]], "real numbers"),
    ],
)
def test_a_bad_batch_is_refused_whole(name, batch, message):
    model, untouched = (model_for(name).partial_fit([[0, 0], [1, 1], [5, 5]]) for _ in range(2))
    with pytest.raises(InputError, match=message):
        model.partial_fit(batch)
    with pytest.raises(InputError):
        model.predict(batch)
    assert_same_state(model, untouched)


def test_predicting_needs_records(name):
    with pytest.raises(InputError, match="no records yet"):
        model_for(name).predict([[0.0]])


@pytest.mark.parametrize("change", [{"version": 99}, {"algorithm": "another"}])
def test_a_foreign_state_is_refused(name, change):
    with pytest.raises(InputError, match="saved model"):
        ALGORITHMS[name].from_state(model_for(name).state() | change)
