"""`--runner`, as far as it goes without an engine. Every Dataflow command here stops before Beam's runner exists."""

import json
import subprocess
import sys
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path

import pytest
from apache_beam.options.pipeline_options import StandardOptions

from beam_correl import InputError, Options, cluster
from beam_correl.dataflow import engines
from beam_correl.dataflow.topics import java_settings
from beam_correl.live.kafka import Topic
from pipelines import cluster_archive
from pipelines.dataflow import launch
from tests.reference import assert_same_tables, planted, read_tables

ROOT = Path(__file__).parents[2]
CLOUD = ["--runner=DataflowRunner", "--project=p", "--region=r", "--temp_location=gs://b/t"]
FLINK = ["--runner=FlinkRunner", "--environment_type=EXTERNAL"]


@pytest.fixture(autouse=True)
def no_submission(monkeypatch):
    monkeypatch.setattr(engines, "submit", lambda *_: pytest.fail("the command should have been refused"))


@pytest.fixture
def job(tmp_path):
    planted([3, 3], 70).to_csv(tmp_path / "in.csv")
    return ["cluster", tmp_path / "in.csv", "--horizon", "60", "--output", tmp_path / "out"]


def test_the_local_runner_refuses_unknown_options_and_accepts_beams(command, job, tmp_path):
    printed = command(*job, "--kafka-opton=sasl.password=sesame", status=2)
    assert "Unknown option: --kafka-opton. Did you mean --kafka-option?" in printed
    assert "sesame" not in printed
    assert "invalid int value" in command(*job, "--parallelism=many", status=2)
    assert "invalid choice" in command(*job, "--runner=SparkRunner", status=2)
    assert not (tmp_path / "out").exists()
    assert "Wrote 3 windows" in command(*job, "--runner", "DirectRunner", "--job_name", "mine")


def test_a_local_run_checks_its_input_without_beam(tmp_path):
    code = "import sys; from beam_correl.cli.main import main; main(sys.argv[1:]); print('apache_beam' in sys.modules)"
    words = [
        "cluster",
        tmp_path / "missing.csv",
        "--horizon=60",
        "--output",
        tmp_path,
        "--runner=DirectRunner",
    ]
    assert subprocess.run([sys.executable, "-c", code, *words], capture_output=True).stdout == b"False\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--runner=DataflowRunner"], "needs --project, --region, --temp_location"),
        ([*CLOUD, "--num_wrokers=3"], "Did you mean --num_workers"),
        ([*CLOUD, "--temp_location=/tmp"], "gs://BUCKET/FOLDER"),
        (CLOUD, "workers need beam-correl"),
        ([*CLOUD, "--sdk_container_image=image"], "do not share"),
        (["--runner=FlinkRunner", "--flink_master=host:8081"], "do not share"),
        ([*FLINK, "--resume", "--overwrite"], "not both"),
        ([*FLINK, "--follow"], "follow files"),
        (FLINK, "already holds results"),
        ([*FLINK, "--overwrite", "--time-column=nowhere"], "nowhere"),
    ],
)
def test_a_refusal_leaves_earlier_results(command, job, tmp_path, flags, message):
    command(*job, "--no-report")
    before = read_tables(tmp_path / "out")
    assert message in command(*job, *flags, status=2)
    assert_same_tables(read_tables(tmp_path / "out"), before)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["pubsub://projects/p/topics/t"], "needs --runner DataflowRunner"),
        (["pubsub://projects/p/topics/t", *FLINK], "needs --runner DataflowRunner"),
        (["kafka://host:1/t", *FLINK, "--resume"], "--resume and --savepoint_path go together"),
        (["kafka://host:1/t", *FLINK, "--overwrite", "--savepoint_path=x"], "go together"),
        (["kafka://host:1/t", *FLINK, "--resume", "--savepoint_path=x"], "not the --output of the job"),
    ],
)
def test_live_sources_are_refused_where_they_cannot_work(command, tmp_path, words, message):
    assert message in command("cluster", *words, "--horizon=60", "--output", tmp_path, status=2)


def test_a_live_flink_job_gets_the_options_that_correctness_needs():
    options = engines.pipeline_options("FlinkRunner", ["--checkpointing_interval=5"], live=True)
    assert options.view_as(StandardOptions).streaming
    values = options.get_all_options(retain_unknown_options=True)
    assert (values["checkpointing_interval"], values["finish_bundle_before_checkpointing"]) == ("5", True)


def test_kafka_settings_are_translated_for_the_java_client(tmp_path):
    (tmp_path / "ca.pem").write_text("CERTIFICATE")
    settings = {"sasl.mechanisms": "SCRAM-SHA-512", "sasl.username": "me", "sasl.password": 'a"b'}
    settings |= {"security.protocol": "SASL_SSL", "ssl.ca.location": str(tmp_path / "ca.pem")}
    assert java_settings(Topic("host:1", "t"), settings) == {
        "bootstrap.servers": "host:1",
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "SCRAM-SHA-512",
        "sasl.jaas.config": "org.apache.kafka.common.security.scram.ScramLoginModule required "
        'username="me" password="a\\"b";',
        "ssl.truststore.certificates": "CERTIFICATE",
        "ssl.truststore.type": "PEM",
    }


def test_the_flex_template_fits_the_command_and_the_package(command, job, tmp_path):
    folder = ROOT / "pipelines" / "dataflow"
    values = {"input": job[1], "output": tmp_path / "out", "horizon": 60, "options": "--k 3 --segment 10"}
    parameters = json.loads((folder / "metadata.json").read_text())["parameters"]
    flags = [f"--{parameter['name']}={values[parameter['name']]}" for parameter in parameters]
    command(*launch.command([*flags, "--runner=DirectRunner", "--job_name=flex", '--labels={"a":"b"}']))
    assert list(read_tables(tmp_path / "out")["windows"].k) == [3, 3]


def test_the_archive_example(tmp_path):
    returns = planted([6, 6], 480, freq="D")
    returns.iloc[240:, :] = planted([12], 240, seed=1).to_numpy()  # the two clusters become one
    prices = 100 + returns.cumsum() / 10
    prices.to_parquet(tmp_path / "prices.parquet")
    cluster_archive.main([str(tmp_path / "prices.parquet"), str(tmp_path / "out"), "--horizon", "120"])
    expected = cluster(prices, Options(horizon=120, transform="log-return"))
    assert_same_tables(read_tables(tmp_path / "out"), expected)
    lines = (tmp_path / "out" / "changes.txt").read_text().splitlines()
    assert len(lines) == expected.events.kind.isin(["split", "merged"]).sum() > 0


@pytest.mark.parametrize(
    ("image", "is_refused"),
    [
        ("correl:python{python}-beam{beam}", False),
        ("host/py3.10-things/correl:latest", False),
        ("correl:py3.10-beam{beam}", True),
        ("correl:python{python}-beam2.50.0", True),
        ("apache/beam_python3.10_sdk:{beam}", True),
    ],
)
def test_an_image_named_for_other_versions_is_refused(image, is_refused, caplog):
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    flags = ["--project=p", "--region=r", "--temp_location=gs://b/t"]
    flags.append("--sdk_container_image=" + image.format(python=python, beam=version("apache-beam")))
    with pytest.raises(InputError, match=f"Python {python}") if is_refused else nullcontext():
        engines.checked("DataflowRunner", flags)
    assert ("does not show its versions" in caplog.text) == image.endswith("latest")
