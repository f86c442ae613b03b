"""`beam-correl records` and `ClusterRecords`, against the models run directly."""

import subprocess
import sys

import apache_beam as beam
import numpy as np
import pandas as pd
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to
from sklearn.metrics import adjusted_rand_score

from beam_correl.dataflow.records import ClusterRecords
from beam_correl.records import ALGORITHMS, NOISE, Birch, DenStream, KClusterer
from beam_correl.records.fold import RecordBatch, RecordModel
from beam_correl.store import codec
from tests.records.samples import blobs, blobs_for, model_for


@pytest.fixture
def label(command, tmp_path):
    """Saves a table, runs the command on it, and gives the labels (-1 for noise) and what was printed."""

    def run(table, *options):
        path = tmp_path / "input"
        if isinstance(table, str):
            path.write_text(table)
        else:
            pd.DataFrame(table).rename(columns=str).to_parquet(path)
        printed = command("records", path, "--output", tmp_path / "out", "--overwrite", *options)
        labels = pd.read_parquet(tmp_path / "out/labels")
        assert labels.row.tolist() == list(range(len(labels)))
        assert not (labels.cluster < 0).any()
        return labels.cluster.fillna(NOISE).to_numpy(int), printed

    return run


@pytest.fixture
def small_legs(monkeypatch):
    monkeypatch.setattr("beam_correl.read.records._BATCH_CELLS", 15_000)
    monkeypatch.setattr("beam_correl.dataflow.legs.LEG_BYTES", 200_000)


@pytest.mark.parametrize("name", ["birch", "clustream", "dstream"])
def test_legs_give_the_labels_of_the_model_run_directly(label, small_legs, name):
    records, _ = blobs_for(name, 4500)
    k = ["--k", 10] if issubclass(ALGORITHMS[name], KClusterer) else []
    labels, _ = label(records, "--algorithm", name, *k)
    np.testing.assert_array_equal(labels, model_for(name).partial_fit(records).predict(records))


def test_groups_are_clustered_apart_with_the_given_parameters(label, small_legs, tmp_path):
    records, _ = blobs(6000, 3)
    records[::500] += 1000 * np.arange(12)[:, None]
    sites = np.random.default_rng(0).choice(["b", "a", "007"], 6000)
    table = pd.DataFrame(records, columns=list("xyz")).assign(site=sites, note="text")
    options = "--algorithm denstream --set epsilon=1.5 --set half-life=900 --group-column site --ignore note"
    labels, _ = label(table.to_csv(index=False), *options.split())
    assert pd.read_parquet(tmp_path / "out/labels").group.tolist() == sites.tolist()
    assert NOISE in labels
    for site in set(sites):
        own = records[sites == site]
        expected = DenStream(epsilon=1.5, half_life=900).partial_fit(own).predict(own)
        np.testing.assert_array_equal(labels[sites == site], expected)


@pytest.mark.parametrize("name", ["denstream", "dstream", "strap"])
def test_a_long_sorted_file_keeps_its_early_clusters(label, monkeypatch, name):
    monkeypatch.setattr("beam_correl.read.records._BATCH_CELLS", 100_000)
    records, truth = blobs(80_000, 3)
    order = np.argsort(truth, kind="stable")
    labels, printed = label(records[order], "--algorithm", name)
    assert adjusted_rand_score(truth[order], labels) >= 0.95
    assert "learnt them shuffled" in printed


def test_forgotten_clusters_are_explained(label):
    records, truth = blobs(5000, 3)
    _, printed = label(records[np.argsort(truth)], "--algorithm", "dstream", "--set", "half_life=200")
    assert "has forgotten" in printed


def test_a_drift_is_not_taken_for_sorting(label):
    records, _ = blobs(6000, 3)
    records[:, 0] += np.linspace(0, 300, len(records))
    labels, printed = label(records, "--algorithm", "denstream")
    assert "learnt them shuffled" not in printed
    np.testing.assert_array_equal(labels, DenStream().partial_fit(records).predict(records))


@pytest.mark.parametrize("names", [None, ["x", "y"]])
@pytest.mark.parametrize(
    "saved", [{}, {"index": False}, {"index": False, "header": False}, {"sep": ";", "decimal": ","}]
)
def test_a_table_as_pandas_saves_it(label, names, saved):
    records, truth = blobs(300, 2)
    labels, _ = label(pd.DataFrame(records, columns=names).to_csv(**saved), "--algorithm", "birch", "--k", 10)
    assert adjusted_rand_score(truth, labels) == 1


ROWS = "1.5,2.5,a\n3.5,4.5,b\n" * 3


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (ROWS, "--k 2", "no numbers in 'kind'. Add --ignore 'kind'"),
        (ROWS + "5.5,,a\n" + ROWS, "--k 2 --ignore kind", "line 8 has no finite value in column 'y'"),
        (ROWS + "5.5,abc,a\n" + ROWS, "--k 2 --ignore kind", "line 8: 'abc' in column 'y' is not a number."),
        (ROWS + "5.5,1,\n" + ROWS, "--k 2 --group-column kind", "line 8: it has no name in column 'kind'"),
        (ROWS + "5.5,1e200,a\n" + ROWS, "--k 2 --ignore kind", "line 8 has 1e+200 in column 'y'"),
        (ROWS, "--k 2 --ignore knid", "no such column"),
        (ROWS, "--k 2 --ignore *", "no columns left"),
        (ROWS, "", "needs k"),
        (ROWS, "--k 2 --set radius=1", "only threshold, branching"),
        (ROWS, "--k 2 --set threshold", "must be a name, = and a number"),
        (ROWS, "--k 2 --set branching=1", "at least 3"),
        ("", "--k 2", "no rows of data"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(command, tmp_path, text, options, message):
    (tmp_path / "in.csv").write_text("x,y,kind\n" + text)
    words = ["records", tmp_path / "in.csv", "--algorithm", "birch", "--output", tmp_path / "out"]
    assert message in command(*words, *options.split(), status=2)
    assert not (tmp_path / "out").exists()


def test_files_join_by_column_name_and_results_are_protected(command, tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n0.5,9.5\n9.5,0.5\n")
    (tmp_path / "b.csv").write_text("y,x\n0.5,9.5\n9.5,0.5\n")
    words = ["records", tmp_path / "*.csv", "--algorithm", "birch", "--k", 2, "--output", tmp_path / "out"]
    command(*words)
    assert "--overwrite" in command(*words, status=2)
    (tmp_path / "c.csv").write_text("x,z\n0.5,9.5\n9.5,0.5\n")
    assert "differ in the columns 'y', 'z'" in command(*words, "--overwrite", status=2)
    a, b, c, d = pd.read_parquet(tmp_path / "out/labels").cluster
    assert a == d != b == c


def test_without_numba_the_command_names_the_extra(tmp_path):
    code = "import sys; sys.modules['numba'] = None; from beam_correl.cli.main import main; sys.exit(main())"
    words = ["records", "in.csv", "--algorithm", "strap", "--output", str(tmp_path)]
    done = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)
    assert done.returncode == 2
    assert "beam-correl[records]" in done.stderr
    assert "Traceback" not in done.stderr


def test_the_transform_learns_in_order_of_row_number():
    elements, expected = [], []
    for seed, group in enumerate([None, "a", "b"]):
        records, rows = (
            np.random.default_rng(seed).random((900, 2)),
            np.arange(900) ** 2 // 9 + np.arange(900),
        )
        model = DenStream(epsilon=0.03, half_life=300, mu=4, beta=0.5)
        labels = model.from_state(model.state()).partial_fit(records).predict(records)
        assert len(set(labels)) > 2
        for row, record, cluster in zip(rows.tolist(), records.tolist(), labels.tolist(), strict=True):
            elements.append((group, row, record) if group else (row, record))
            expected.append((row, None if cluster == NOISE else cluster, group))
    with beam.Pipeline(FnApiRunner()) as pipeline:
        labelled = pipeline | beam.Create(elements[::-1]) | ClusterRecords(model)
        assert_that(labelled | beam.Map(tuple), equal_to(expected))


@pytest.mark.parametrize("name", ALGORITHMS)
def test_a_model_goes_on_from_the_bytes_of_its_state(name):
    records, _ = blobs_for(name, 4200)
    first, second = RecordModel(model_for(name)), RecordModel(model_for(name))
    first.step(RecordBatch(0, records[:2100]))
    second.restore(codec.decode(codec.encode(first.snapshot())))
    [final] = second.step(codec.decode(codec.encode(RecordBatch(1, records[2100:], is_last=True))))
    expected = model_for(name).partial_fit(records).predict(records)
    np.testing.assert_array_equal(codec.decode(codec.encode(final)).label(records), expected)


def test_a_preview_changes_nothing():
    model, batch = RecordModel(Birch(1)), RecordBatch(0, np.ones((3, 1)), is_last=True)
    assert len(model.preview(batch)) == 1
    np.testing.assert_equal(model.snapshot().head, Birch(1).state())
