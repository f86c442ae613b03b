"""Every command, flag, column and import that the manual of 0.1.0 shows still works.

The lists are copied from that manual. They may grow, but nothing may leave them.
"""

import importlib
import io
import json
import re
import shlex

import apache_beam as beam
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.options.pipeline_options import StandardOptions
from apache_beam.testing.util import assert_that, equal_to

import beam_correl
from tests.formats import jobs
from tests.reference import assert_correlations, groups_of, planted, planted_groups, read_tables

READING = """--layout --time-column --stream-column --value-column --group-column --include --exclude --from --until
    --table --encoding --missing --time-format --keep-last --decimal"""
SERIES = "--transform --clip --attenuation --half-life --min-coverage --resample --aggregate --fill"
SEARCH = "--k --initial-k --min-k --max-k --absolute --remove-common-mode"
FOLLOWING = "--follow --allowed-lateness --idle-timeout --kafka-config --kafka-option"
FLAGS = {
    "cluster": f"""{READING} {SERIES} {SEARCH} {FOLLOWING} --horizon --segment --output --resume --overwrite
        --no-report --events-to --runner --expansion-service""",
    "show": "--at --stream --neighbours --top --match --group --format",
    "report": "--stream-labels --group",
    "inspect": READING,
    "index": f"{READING} {SERIES} {FOLLOWING} --store --max-horizon --segments --resolution --resume --overwrite",
    "query": f"""{SEARCH} --horizon --until --group --correlations --stream --neighbours --top --format --output
        --overwrite""",
    "records": "--algorithm --k --ignore --group-column --set --order --output --overwrite",
}
ASSIGNMENTS = "as_of window_start window_end stream cluster medoid correlation strength status recent"
COLUMNS = {
    "assignments": ASSIGNMENTS,
    "clusters": "as_of window_end cluster size medoid cohesion",
    "windows": "as_of window_start window_end ticks effective_ticks streams k mean_correlation",
    "events": "as_of window_end kind cluster previous_cluster stream",
    "latest": ASSIGNMENTS,
}
IMPORTS = {
    "beam_correl": """cluster index open_store pipeline_options Answer Block CcrCombineFn Clock CorrelCluster
        IndexOptions InputError LiveOptions Options ReadArchive ReadMessages ReadOptions Result Store Tables
        WriteEvents WriteTables""",
    "beam_correl.baselines": "AdaptiveCluster DftCluster SnapshotDeviation",
    "beam_correl.dataflow.records": "ClusterRecords RecordLabel",
    "beam_correl.records": "ALGORITHMS create Birch CluStream DenStream DStream KAP Strap Stream StreamingKMeans",
}

RETURNS = planted([4, 4], 200, loading=0.95, start="2017-01-01", freq="D")
PRICES = 100 * np.exp(RETURNS.cumsum() / 100)
PLANTED = planted_groups(PRICES.columns)


@pytest.fixture
def run(command, tmp_path, monkeypatch):
    """Runs a command line in a folder of sample files."""
    monkeypatch.chdir(tmp_path)
    PRICES.to_csv("prices.csv")
    RETURNS.to_csv("returns.csv")
    jobs.two_sites(RETURNS).to_csv("sites.csv", index=False)
    return lambda line, **expected: command(*shlex.split(line), **expected)


def assert_columns(table, names):
    assert set(names.split()) <= set(table.columns)


def rows_of(printed):
    return pd.read_csv(io.StringIO(printed))


@pytest.mark.parametrize("name", FLAGS)
def test_a_command_lists_its_flags(name, command):
    assert set(FLAGS[name].split()) <= set(re.findall(r"--[a-z-]+", command(name, "--help")))


@pytest.mark.parametrize("module", IMPORTS)
def test_names_are_imported(module):
    assert [
        name for name in IMPORTS[module].split() if not hasattr(importlib.import_module(module), name)
    ] == []


@pytest.mark.parametrize(
    "words",
    [
        "prices.csv --horizon 60 --transform log-return --clip 5 --k 2 --no-report",
        "prices.csv --horizon 8w --segment 7d --transform diff --half-life 30d --initial-k 3 --min-k 2 --max-k 4",
        "returns.csv --horizon 60 --segment 10 --attenuation 0.99 --absolute --min-coverage 0.8",
        "returns.csv --horizon 60 --remove-common-mode --k 2 --runner DirectRunner",
        "returns.csv --horizon 120d --segment 20d --resample 2d --aggregate sum --fill 1",
        "counters.csv --horizon 60d --segment 10d --resample 1d --aggregate last --transform rate",
    ],
)
def test_cluster_takes_its_options_and_writes_its_columns(words, run, tmp_path):
    (RETURNS + 10).cumsum().to_csv("counters.csv")
    run(f"cluster {words} --output out")
    tables = read_tables(tmp_path / "out")
    assert groups_of(tables["latest"]) == PLANTED
    for name, columns in COLUMNS.items():
        assert_columns(tables[name], columns)
    assert b"beam_correl.format" in pq.read_metadata(next(tmp_path.glob("out/windows/*.parquet"))).metadata
    assert (tmp_path / "out" / "report.html").exists() == ("--no-report" not in words)


def test_a_folder_is_resumed_overwritten_shown_and_reported(run, tmp_path):
    words = "cluster sites.csv --group-column site --horizon 60 --output out"
    run(f"{words} --until 2017-05 --resume")
    assert "--resume" in run(words, status=2)
    run(f"{words} --resume")
    resumed = read_tables(tmp_path / "out")
    run(f"{words} --overwrite")
    for name, table in read_tables(tmp_path / "out").items():
        assert_columns(table, f"{COLUMNS[name]} group")
        assert len(table) == len(resumed[name])

    assert "c1_03" in run("show out")
    assert groups_of(rows_of(run("show out --group east --at 2017-04-01 --format csv"))) == PLANTED
    history = rows_of(run("show out --group east --stream c0_00 --format csv"))
    assert_columns(history, "window_end cluster medoid correlation strength recent status")
    assert "note" in run("show out --group east --stream c0_00")
    neighbours = rows_of(run("show out --group east --stream c0_00 --neighbours --top 2 --format csv"))
    assert_columns(neighbours, "rank stream neighbour correlation same_cluster")
    pairs = json.loads(run("show out --group east --neighbours --top 3 --match 'c1_*' --format json"))
    assert [pair["neighbour"][:2] for pair in pairs] == ["c1"] * 3

    (tmp_path / "sectors.csv").write_text("stream,label\nc0_01,Energy\nc1_01,Utilities\n")
    before = (tmp_path / "out" / "report.html").read_bytes()
    run("report out --stream-labels sectors.csv --group west")
    assert (tmp_path / "out" / "report.html").read_bytes() != before


def test_the_reading_options(run, tmp_path):
    rows = jobs.long_rows(RETURNS).set_axis(["día", "sensor", "level"], axis=1).assign(other=1.5)
    rows.loc[::17, "level"] = -200
    text = rows.to_csv(sep=";", decimal=",", date_format="%d/%m/%Y", index=False)
    (tmp_path / "export.csv").write_text(text, encoding="latin-1")
    words = """export.csv --layout long --time-column día --stream-column sensor --value-column level --table 1
        --encoding latin-1 --decimal comma --time-format day-first --missing -200 --keep-last
        --include 'c*' --exclude c1_03 --from 2017-02-01 --until 2017-06"""
    assert re.search(r"Streams +7\b", run(f"inspect {words}"))
    run(f"cluster {words} --horizon 60 --segment 10 --output out")
    assignments = read_tables(tmp_path / "out")["assignments"]
    kept = rows[rows.level != -200].pivot(index="día", columns="sensor", values="level").drop(columns="c1_03")
    assert_correlations(assignments, kept)
    assert (assignments.window_start.min(), assignments.window_end.max()) == tuple(
        kept["2017-02":"2017-06"].index[[0, -1]]
    )


def test_following_a_pipe(tmp_path):
    words = ["cluster", "-", "--horizon", 60, "--group-column", "site", "--output", tmp_path / "out"]
    with jobs.following(*words, "--allowed-lateness", "2d", "--idle-timeout", "2s") as process:
        process.communicate(jobs.lines([*jobs.messages(jobs.two_sites(RETURNS)), b"{"]), timeout=120)
    assert groups_of(pd.read_parquet(tmp_path / "out" / "latest").query("group == 'east'")) == PLANTED
    assert_columns(pd.read_parquet(tmp_path / "out" / "rejected"), "record reason group")


def test_index_and_query(run, tmp_path):
    run(
        "index prices.csv --store prices.index --max-horizon 1024 --transform log-return --segments 20 --resume"
    )
    assert groups_of(rows_of(run("query prices.index --horizon 90 --format csv"))) == PLANTED
    assert "2017-03" in run("query prices.index --horizon 90d --until 2017-03 --format table")
    for flags in ("--k 2", "--min-k 2 --max-k 3 --absolute --overwrite", "--remove-common-mode --overwrite"):
        run(f"query prices.index --horizon 21,63 --horizon 126 {flags} --output answer")
        for name in ("assignments", "clusters", "windows"):
            table = pd.read_parquet(tmp_path / "answer" / name)
            assert_columns(table, f"{COLUMNS[name]} horizon")
            assert table.horizon.nunique() == 3
    assert "c1_03" in run("query prices.index --horizon 90 --correlations --stream c0_00 --stream 'c1*'")
    assert json.loads(
        run("query prices.index --horizon 90 --neighbours --stream c0_00 --top 1 --format json")
    )

    run("""index sites.csv --store prices.index --overwrite --max-horizon 365d --resolution 1d --resample 1d
        --half-life 90d --clip 5 --min-coverage 0.6 --group-column site""")
    assert groups_of(rows_of(run("query prices.index --horizon 90d --group east --format csv"))) == PLANTED


def test_records(run, tmp_path):
    label = np.arange(600) % 2
    points = pd.DataFrame(
        np.random.default_rng(0).normal(size=(600, 2)) + 30 * label[:, None], columns=["x", "y"]
    )
    points.assign(label=label, site=np.where(np.arange(600) < 300, "a", "b")).to_csv(
        "points.csv", index=False
    )
    run("records points.csv --algorithm birch --k 2 --ignore label --ignore site --order given --output out")
    labels = pd.read_parquet(tmp_path / "out" / "labels").sort_values("row")
    assert (labels.cluster.to_numpy() == labels.cluster.iloc[0] ^ label).all()
    run("""records points.csv --algorithm birch --k 2 --set seed=1 --ignore label --group-column site
        --order shuffled --output out --overwrite""")
    assert_columns(pd.read_parquet(tmp_path / "out" / "labels"), "row cluster group")


def test_cluster_from_python(tmp_path):
    result = beam_correl.cluster(PRICES, horizon=60, transform="log-return", min_coverage=0.6, exclude=["x*"])
    assert groups_of(result.latest) == PLANTED
    for name, columns in COLUMNS.items():
        assert_columns(getattr(result, name), columns)
    assert result.neighbours("c0_00", top=5).neighbour[0].startswith("c0")
    assert isinstance(result.notes, list)
    assert "sandbox" in result._repr_html_()
    result.save_report(tmp_path / "report.html", stream_labels={"c0_00": "Energy"})
    assert (tmp_path / "report.html").stat().st_size > 10_000
    assert isinstance(beam_correl.cluster(pa.table(RETURNS.reset_index()), horizon=60).latest, pa.Table)
    with pytest.raises(ValueError, match="horizon") as refusal:
        beam_correl.cluster(PRICES, horizon="soon")
    assert isinstance(refusal.value, beam_correl.InputError)


def test_a_store_from_python(tmp_path):
    beam_correl.index(PRICES, tmp_path / "store", max_horizon=1024, transform="log-return")
    store = beam_correl.open_store(tmp_path / "store", thorough=True)
    answer = store.query([30, "60d"], until="2017-03", k=2)
    assert list(answer.windows.k) == [2, 2]
    assert (len(answer.assignments), len(answer.clusters)) == (16, 4)
    matrix = store.correlations(["c0_00", "c1*"], horizon=90)
    assert (matrix.shape, matrix.attrs["window_end"]) == ((5, 5), PRICES.index[-1])
    assert store.neighbours("c0_00", horizon=90, top=5).neighbour[0].startswith("c0")
    assert beam_correl.open_store(tmp_path / "store", tables="polars").query(90).clusters.height == 2


@pytest.mark.parametrize("source", ["rows", "blocks", "archive"])
def test_the_transforms(source, tmp_path):
    options, live = (
        beam_correl.Options(horizon=60),
        beam_correl.LiveOptions(allowed_lateness="30s", idle_timeout="30s"),
    )
    RETURNS.to_csv(tmp_path / "returns.csv")
    block = beam_correl.Block(RETURNS.index.to_numpy(), tuple(RETURNS.columns), RETURNS.to_numpy().T)
    read = {
        "rows": beam.Create(list(jobs.long_rows(RETURNS).itertuples(index=False, name=None))),
        "blocks": beam.Create([block]),
        "archive": beam_correl.ReadArchive(str(tmp_path / "returns.csv"), options, beam_correl.ReadOptions()),
    }
    with beam.Pipeline("FnApiRunner") as pipeline:
        tables = pipeline | read[source] | beam_correl.CorrelCluster(options, live)
        _ = tables | beam_correl.WriteTables(str(tmp_path / "results"), resume=False)
        births = tables.events | beam.Filter(lambda event: event.kind == "born")
        assert_that(
            births | beam.Map(lambda event: (event.group, event.cluster)), equal_to([(None, 0), (None, 1)])
        )
        assert_that(tables.rejected, equal_to([]), label="Nothing rejected")
    assert groups_of(read_tables(tmp_path / "results")["latest"]) == PLANTED


def test_what_a_job_on_an_engine_is_built_from():
    """Running one is for the engine tests."""
    options = beam_correl.pipeline_options("FlinkRunner", ["--parallelism=4"], live=True)
    assert options.view_as(StandardOptions).streaming
    kafka = {"kafka_settings": {"group.id": "mine"}, "expansion_service": "127.0.0.1:1"}
    assert isinstance(beam_correl.ReadMessages("kafka://127.0.0.1:1/metrics", **kafka), beam.PTransform)
    assert isinstance(beam_correl.WriteEvents("kafka://127.0.0.1:1/events", **kafka), beam.PTransform)


def test_records_from_python():
    from beam_correl.dataflow.records import ClusterRecords
    from beam_correl.records import ALGORITHMS, Birch, create

    assert set(jobs.RECORD_MODELS) <= set(ALGORITHMS)
    rows = [(0, [0.0, 0.1]), (1, [9.0, 9.1]), (2, [0.2, 0.0])]
    model = Birch.from_state(create("birch", k=2, seed=0).partial_fit([values for _, values in rows]).state())
    first, second, third = model.predict([values for _, values in rows]).tolist()
    assert first == third != second
    assert (model.n_records, model.n_clusters, model.micro_clusters().weights.sum()) == (3, 2, 3)
    with beam.Pipeline("FnApiRunner") as pipeline:
        labels = pipeline | beam.Create(rows) | ClusterRecords(Birch(k=2))
        fields = labels | beam.Map(lambda label: (label.row, label.cluster, label.group))
        assert_that(fields, equal_to([(0, first, None), (1, second, None), (2, third, None)]))


def test_baselines():
    from beam_correl.baselines import AdaptiveCluster, DftCluster, SnapshotDeviation

    values = np.sin(np.arange(720)[:, None] / np.array([9, 9, 9, 23, 23, 23])) + np.array(
        [0, 0, 50, 0, 50, 50]
    )

    def with_the_first(labels):
        return [stream for stream, label in enumerate(labels) if label == labels[0]]

    assert with_the_first(DftCluster(k=2, window=360, block=30).partial_fit(values).labels) == [0, 1, 2]
    assert with_the_first(SnapshotDeviation(threshold=5).partial_fit(values).cluster()) == [0, 1, 3]
    windows = AdaptiveCluster().partial_fit(values).query(k=2, window=200, windows=3, standardise=True)
    assert [with_the_first(labels) for _, _, labels in windows] == [[0, 1, 2]] * 3
