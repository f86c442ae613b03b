"""The product on a real Flink, with a real Kafka broker."""

import json
import signal
import subprocess
import sys
import urllib.parse
from importlib.resources import files

import apache_beam as beam
import pandas as pd
import pytest
from apache_beam.transforms import environments

from beam_correl import cluster
from beam_correl.dataflow.engines import pipeline_options
from beam_correl.dataflow.topics import ReadMessages
from pipelines import cluster_topic
from tests.engines.topics import new_topic, read_all, send, wait_for
from tests.live.support import unruly_fleet
from tests.reference import assert_correlations, assert_same_tables, planted, read_tables

pytestmark = pytest.mark.engine

HISTORY = ("assignments", "clusters", "windows", "events")
RATES = files("currency_converter") / "eurofxref-hist.zip"  # the European Central Bank's reference rates
DAILY = ["--horizon", "252", "--segment", "63", "--transform", "log-return"]


def messages_of(frame):
    return [json.dumps({"time": time.isoformat(), **row.dropna()}).encode() for time, row in frame.iterrows()]


def count(folder, table="windows"):
    return sum(len(pd.read_parquet(file)) for file in (folder / table).glob("[!.]*.parquet"))


def live_flags(flink, name):
    flags = [*flink.pipeline_options(), "--expansion-service", flink.expansion_service, f"--job_name={name}"]
    return [*flags, "--parallelism=2", "--checkpointing_interval=1000", "--idle-timeout", "15s"]


def next_checkpoint(flink, job):
    """Wait for a checkpoint that began after everything seen so far."""
    begun = flink.rest(f"/jobs/{job}/checkpoints")["counts"]["total"]
    wait_for(lambda: (flink.latest_checkpoint(job) or {"id": 0})["id"] > begun)


def metric(flink, job, name):
    """The sum of a Beam metric over the job's tasks."""
    total = 0
    for vertex in flink.rest(f"/jobs/{job}")["vertices"]:
        path = f"/jobs/{job}/vertices/{vertex['id']}/metrics"
        for one in flink.rest(path):
            if one["id"].endswith(f"beam_correl_{name}"):
                found = flink.rest(f"{path}?get={urllib.parse.quote(one['id'], safe='')}")
                total += sum(int(entry["value"]) for entry in found)
    return total


def test_every_way_to_run_gives_the_same_tables(flink, kafka, command, tmp_path):
    command("cluster", RATES, *DAILY, "--output", tmp_path / "local")
    expected = read_tables(tmp_path / "local")
    rates = pd.read_csv(RATES, index_col="Date", parse_dates=True).dropna(axis=1, how="all").sort_index()
    windows = len(rates) // 63 - 3
    assert len(expected["windows"]) == windows > 100

    batch = [*flink.pipeline_options(), "--parallelism=2"]
    printed = command("cluster", RATES, *DAILY, "--output", tmp_path / "batch", *batch)
    assert f"Wrote {windows} windows" in printed
    assert (tmp_path / "batch" / "report.html").exists()
    assert_same_tables(read_tables(tmp_path / "batch"), expected)

    # A backlog, dealt out over two partitions beside one that stays empty.
    topic, messages = new_topic(kafka, partitions=3), messages_of(rates)
    for partition in 0, 1:
        send(kafka, topic, messages[partition::2], partition=partition)
    send(kafka, topic, [b"not JSON"], partition=1)
    job = ["cluster", f"kafka://{kafka.address}/{topic}", *DAILY, "--output"]

    command(*job, tmp_path / "stream", *live_flags(flink, "rates"), "--no_wait_until_finish")
    wait_for(lambda: count(tmp_path / "stream") >= windows and count(tmp_path / "stream", "rejected"))
    streamed = read_tables(tmp_path / "stream")
    assert_same_tables(streamed, expected, HISTORY)
    assert list(pd.read_parquet(tmp_path / "stream" / "rejected").record) == ["not JSON"]
    identity = flink.job("rates")["jid"]
    for name, value in {"ticks": len(rates) // 63 * 63, "windows": windows, "rejected": 1}.items():
        wait_for(lambda name=name, value=value: metric(flink, identity, name) == value, 60)
    flink.cancel(identity)

    words = [sys.executable, "-m", "beam_correl", *job, tmp_path / "follow", "--follow"]
    with subprocess.Popen(words) as follower:
        try:
            wait_for(lambda: count(tmp_path / "follow") >= windows or follower.poll() is not None)
        finally:
            follower.send_signal(signal.SIGTERM)
    assert follower.returncode == 0
    assert_same_tables(read_tables(tmp_path / "follow"), expected, HISTORY)


def test_a_restored_job_loses_and_doubles_no_window(flink, kafka, command, tmp_path):
    frame, topic = planted([5, 5, 5], 1205), new_topic(kafka)
    messages, output = messages_of(frame), tmp_path / "out"
    job = ["cluster", f"kafka://{kafka.address}/{topic}", "--horizon", "60", "--output", output]
    job += ["--segment", "20", "--no_wait_until_finish"]

    def feed(start, stop):
        """Each stretch ends inside a segment, so the checkpoints hold waiting rows too."""
        send(kafka, topic, messages[start:stop])
        wait_for(lambda: count(output) >= stop // 20 - 2)

    # Checkpoints are taken only on request here, so each restore has to replay windows that are written.
    flags = ["--checkpointing_interval=3600000", "--idle-timeout", "1s"]

    def checkpoint(identity):
        before = (flink.latest_checkpoint(identity) or {"id": 0})["id"]
        flink.rest(f"/jobs/{identity}/checkpoints", method="POST")
        wait_for(lambda: (flink.latest_checkpoint(identity) or {"id": 0})["id"] > before)

    command(*job, *live_flags(flink, "broken"), *flags)
    first = wait_for(lambda: flink.job("broken"))["jid"]
    feed(0, 205)
    checkpoint(first)
    feed(205, 410)
    flink.task_managers[0].stop(kill=True)
    flink.start_task_managers()
    feed(410, 615)
    assert flink.rest(f"/jobs/{first}/checkpoints")["counts"]["restored"] >= 1
    checkpoint(first)
    feed(615, 810)
    flink.cancel(first)

    second = [*job, *live_flags(flink, "restored"), *flags]
    restore = ["--resume", f"--savepoint_path={flink.latest_checkpoint(first)['external_path']}"]
    assert "already holds results" in command(*second, status=2)
    assert "--transform was auto" in command(*second, *restore, "--transform", "diff", status=2)
    command(*second, *restore)
    feed(810, 1205)
    identity = flink.job("restored")["jid"]
    wait_for(lambda: metric(flink, identity, "ticks") == 600, 60)  # it went on from the checkpoint

    tables = read_tables(output)
    assert_same_tables(tables, cluster(frame, horizon=60, segment=20), HISTORY)
    assert_correlations(tables["assignments"], frame)
    assert count(output, "rejected") == 0
    wait_for(lambda: set(pd.read_parquet(output / "latest").as_of) == {frame.index[1199]})


@pytest.mark.parametrize("options", [{"horizon": 60, "segment": 20}, {"horizon": "10min", "segment": "2min"}])
def test_skewed_late_and_misdated_hosts_lose_no_good_record(flink, kafka, command, tmp_path, options):
    (frame, messages), topic, output = unruly_fleet(), new_topic(kafka, 2), tmp_path / "out"
    expected = cluster(frame, **options)
    words = [word for name, value in options.items() for word in (f"--{name}", value)]
    words += [
        *flink.pipeline_options(),
        "--expansion-service",
        flink.expansion_service,
        "--max_bundle_size=20",
    ]
    for partition in 0, 1:
        some = [m for m in messages if int(json.loads(m)["stream"][-1]) % 2 == partition]
        send(kafka, topic, some, partition=partition)
    command(
        "cluster", f"kafka://{kafka.address}/{topic}", *words, "--output", output, "--no_wait_until_finish"
    )
    wait_for(lambda: count(output) >= len(expected.windows) and count(output, "rejected") >= 5)
    assert_same_tables(read_tables(output), expected, HISTORY)
    assert [reason[:7] for reason in pd.read_parquet(output / "rejected").reason] == ["future:"] * 5


def test_groups_spread_over_workers_and_mistakes_change_nothing(flink, command, tmp_path):
    frames = {f"site {n}": planted([3, 3], 100, seed=n).stack() for n in range(8)}
    long = pd.concat(frames).rename_axis(["site", "time", "stream"]).rename("value").reset_index()
    long.to_parquet(tmp_path / "long.parquet")
    job = ["cluster", tmp_path / "long.parquet", "--group-column", "site", "--horizon", "60", "--output"]
    job += [tmp_path / "out"]
    command(*job, "--transform", "diff")
    before = read_tables(tmp_path / "out")

    job += [*flink.pipeline_options(), "--overwrite", "--job_name=groups"]
    assert "Did you mean --parallelism?" in command(*job, "--paralellism=2", status=2)
    assert_same_tables(read_tables(tmp_path / "out"), before)

    command(*job, "--parallelism=2", "--max_bundle_size=500")
    assert_same_tables(read_tables(tmp_path / "out"), cluster(long, horizon=60, group_column="site"))
    identity = flink.job("groups")["jid"]
    vertices = flink.rest(f"/jobs/{identity}")["vertices"]
    (fold,) = [vertex for vertex in vertices if "{CorrelCluster, WriteTables}" in vertex["name"]]
    tasks = flink.rest(f"/jobs/{identity}/vertices/{fold['id']}")["subtasks"]
    assert [task["metrics"]["read-records"] > 0 for task in tasks] == [True, True]


def test_bad_input_that_a_worker_finds_is_a_message_and_overwrites_nothing(flink, command, tmp_path):
    before = cluster(planted([3, 3], 100), horizon=60, output=tmp_path / "out")
    times = pd.date_range("2024", periods=600, freq="s")
    rows = pd.DataFrame({"time": times, "stream": list("abcdef") * 100, "value": range(600)})
    rows.to_csv(tmp_path / "own_clocks.csv", index=False)
    job = ["cluster", tmp_path / "own_clocks.csv", "--horizon", "60", "--output", tmp_path / "out"]
    printed = command(*job, *flink.pipeline_options(), "--overwrite", status=2)
    assert "--resample" in printed
    assert "Traceback" not in printed
    assert_same_tables(read_tables(tmp_path / "out"), before)


def test_the_topic_example_sends_events(flink, kafka, tmp_path):
    counters = (planted([4, 4], 480, freq="30s", start="2024-01-01T00:00Z") + 10).cumsum()
    steps = counters.diff()
    steps.iloc[240:, 0] = steps.iloc[240:, -1] + 0.3 * steps.iloc[240:, 0]  # one stream changes sides
    counters = steps.fillna(0).cumsum()
    source, events = new_topic(kafka), new_topic(kafka)
    send(kafka, source, messages_of(counters))
    topics = [f"kafka://{kafka.address}/{topic}" for topic in (source, events)]
    cluster_topic.main([*topics, str(tmp_path), *live_flags(flink, "example"), "--idle-timeout", "1s"])

    expected = cluster(counters, cluster_topic.OPTIONS)
    assert set(expected.events.kind) > {"born"}
    wait_for(lambda: count(tmp_path) >= len(expected.windows))
    assert_same_tables(read_tables(tmp_path), expected, HISTORY)
    wait_for(lambda: len(set(read_all(kafka, events))) == len(expected.events))


def test_a_password_is_in_no_display_data(flink, kafka):
    settings = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanisms": "PLAIN"}
    settings |= {"sasl.username": "reader", "sasl.password": "open-sesame"}
    pipeline = beam.Pipeline(options=pipeline_options("FlinkRunner", flink.pipeline_options(), live=True))
    _ = pipeline | ReadMessages(f"kafka://{kafka.address}/topic", settings, flink.expansion_service)
    graph = pipeline.to_runner_api(default_environment=environments.EmbeddedPythonEnvironment.default())
    parts = graph.components.transforms.values()
    assert not any(b"open-sesame" in item.payload for part in parts for item in part.display_data)
    assert "open-sesame" not in str(pipeline.options.display_data())
