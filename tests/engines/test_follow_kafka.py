"""The local follower against a real broker."""

import json
import random
import shutil
import subprocess
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import pandas as pd
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions

from beam_correl import cluster
from pipelines.engines.kafka import Kafka
from pipelines.engines.servers import LOOPBACK, assign_ports
from tests.engines.topics import new_topic, read_all, recreate, send, wait_for
from tests.live.support import (
    WINDOWS,
    changing,
    following,
    long,
    rows_in,
    start,
    wait_for_latest,
    wait_until,
    wide,
)
from tests.reference import assert_same_tables, read_tables

pytestmark = pytest.mark.engine


def url(kafka, topic):
    return f"kafka://{kafka.address}/{topic}"


def partition_of(message, partitions):
    return zlib.crc32(json.loads(message)["stream"].encode()) % partitions


def test_exchange_rates_give_the_batch_tables(kafka, tmp_path):
    """The ECB's rates, as a backlog in three partitions that are filled one after another, and an idle one."""
    source = files("currency_converter") / "eurofxref-hist.zip"
    rates = pd.read_csv(source, index_col=0, parse_dates=True).sort_index().rename_axis("time")
    rates = rates.loc["2010":"2019"].dropna(axis=1, how="all")
    topic, output, messages = new_topic(kafka, 4), tmp_path / "out", long(rates)
    for number in range(3):
        send(kafka, topic, [m for m in messages if partition_of(m, 3) == number], partition=number)
    expected = cluster(rates, horizon=252, segment=21, transform="log-return")
    words = "--horizon", 252, "--segment", 21, "--transform", "log-return", "--kafka-option", "group.id=rates"
    with following(url(kafka, topic), *words, "--output", output) as job:
        wait_for_latest(job, output, rates.index[-1])  # though some currencies have ended
    assert "Rejected 0 records" in job.printed
    assert_same_tables(read_tables(output), expected)
    watcher = Consumer({"bootstrap.servers": kafka.address, "group.id": "rates"})
    committed = watcher.committed([TopicPartition(topic, number) for number in range(4)], 60)
    watcher.close()
    assert sum(partition.offset for partition in committed) == len(messages)


def test_partitions_that_are_far_ahead_are_paused(kafka, tmp_path):
    frame, topic, output = changing(3000), new_topic(kafka, 2), tmp_path / "out"
    send(kafka, topic, long(frame.iloc[:, :15]), partition=0)
    send(kafka, topic, long(frame.iloc[:, 15:]), partition=1)
    crowded = (
        "from beam_correl.live import intake, kafka; intake.CROWDED_VALUES = kafka._MOST_MESSAGES = 3000"
    )
    with following(url(kafka, topic), *WINDOWS, "--output", output, first=crowded) as job:
        wait_for_latest(job, output, frame.index[-1])
    assert_same_tables(read_tables(output), cluster(frame, horizon=60, segment=20))


def test_twenty_kills_and_a_broker_restart(kafka, tmp_path):
    frame, output, rng = changing(4200), tmp_path / "out", random.Random(0)
    topic, events, messages = new_topic(kafka, 3), new_topic(kafka), long(frame)
    producer = Producer({"bootstrap.servers": kafka.address, "enable.idempotence": True, "log_level": 0})
    share = len(messages) // 21

    def produce(turn):
        """A turn's share of the messages, over two seconds, to two of the three partitions."""
        for count in range(turn * share, (turn + 1) * share):
            producer.produce(topic, messages[count], partition=partition_of(messages[count], 2))
            if count % 10_000 == 0:
                producer.produce(topic, b"{bad %d" % count, partition=0)
            if count % 90 == 0:
                time.sleep(0.05)

    words = url(kafka, topic), *WINDOWS, "--output", output, "--resume", "--events-to", url(kafka, events)
    reached = [0]
    for turn in range(20):
        with start(*words) as job, ThreadPoolExecutor(1) as sender:
            try:
                assert b"following" in job.stderr.readline()
                sender.submit(produce, turn)
                if turn == 10:
                    time.sleep(1)
                    kafka.restart(kill=True)
                if turn % 2 == 0:  # however slow the machine, these kills fall among the writes
                    wait_until(job, lambda: rows_in(output, "windows") > max(reached))
                time.sleep(rng.uniform(0, 1.5))
                assert job.poll() is None, job.stderr.read().decode()
            finally:
                job.kill()
        reached.append(rows_in(output, "windows"))
    produce(20)
    assert producer.flush(120) == 0
    with following(*words) as job:
        wait_for_latest(job, output, frame.index[-1])

    expected = cluster(frame, horizon=60, segment=20)
    assert_same_tables(read_tables(output), expected)
    rejected = pd.read_parquet(output / "rejected").record
    assert sorted(rejected) == sorted(f"{{bad {count}" for count in range(0, len(messages), 10_000))
    sent = [json.loads(value) for value in set(read_all(kafka, events))]
    assert len(expected["events"]) > 20
    assert sorted((pd.Timestamp(e["as_of"]), e["kind"], e["stream"] or "") for e in sent) == sorted(
        zip(
            expected["events"].as_of,
            expected["events"].kind,
            expected["events"].stream.fillna(""),
            strict=True,
        )
    )


def assert_follows_to_the_end(words, output, frame, then=lambda job: None):
    """Returns what the table `rejected` gives as reasons."""
    with following(*words) as job:
        then(job)
        wait_for_latest(job, output, frame.index[-1])
    assert "Rejected 0 records" in job.printed
    assert_same_tables(read_tables(output), cluster(frame, horizon=60, segment=20))
    reasons = pd.read_parquet(output / "rejected").reason.tolist()
    assert all(reason in job.printed for reason in reasons)
    return reasons


@pytest.mark.parametrize("is_running", [False, True])
@pytest.mark.parametrize("ticks", [150, 400], ids=["shorter", "longer"])
def test_a_topic_that_is_made_again_is_read_from_its_start(kafka, tmp_path, is_running, ticks):
    frame, topic, output = changing(ticks), new_topic(kafka), tmp_path / "out"
    words = url(kafka, topic), *WINDOWS, "--output", output, "--resume"
    send(kafka, topic, wide(frame[:110]))

    def make_again(job=None):
        if job:
            wait_for_latest(job, output, frame.index[109])
        recreate(kafka, topic)
        send(kafka, topic, wide(frame[110:]))

    if not is_running:
        assert not assert_follows_to_the_end(words, output, frame[:110])
        make_again()
    reasons = assert_follows_to_the_end(words, output, frame, make_again if is_running else lambda job: None)
    assert any("topic was made again" in reason and "0: 110" in reason for reason in reasons)


def test_expired_offsets_skip_nothing_that_is_retained(kafka, tmp_path):
    frame, topic, output = changing(400), new_topic(kafka), tmp_path / "out"
    words = url(kafka, topic), *WINDOWS, "--output", output, "--resume"
    send(kafka, topic, wide(frame[:110]))
    assert_follows_to_the_end(words, output, frame[:110])
    send(kafka, topic, wide(frame[110:]))
    admin = AdminClient({"bootstrap.servers": kafka.address})
    for deletion in admin.delete_records([TopicPartition(topic, 0, 150)]).values():
        deletion.result(60)
    words += "--kafka-option", "auto.offset.reset=latest"
    reasons = assert_follows_to_the_end(words, output, frame.drop(frame.index[110:150]))
    assert reasons == ["lost: 40 messages expired unread, from offset 110"]


def test_a_partition_that_is_added_loses_nothing(kafka, tmp_path):
    frame, topic, output = changing(400), new_topic(kafka), tmp_path / "out"
    send(kafka, topic, wide(frame[:110]))

    def add_partition(job):
        wait_for_latest(job, output, frame.index[109])
        admin = AdminClient({"bootstrap.servers": kafka.address})
        admin.create_partitions([NewPartitions(topic, 2)])[topic].result(60)
        wait_for(lambda: len(admin.list_topics(topic, 60).topics[topic].partitions) == 2)
        for partition in 1, 0:  # every other tick, so that no stream is missed in the old partition
            send(kafka, topic, wide(frame[110:])[partition::2], partition=partition)

    words = url(kafka, topic), *WINDOWS, "--output", output, "--idle-timeout", "5s"
    assert not assert_follows_to_the_end(words, output, frame, add_partition)


def test_a_missing_topic_is_refused(kafka, command, tmp_path):
    words = url(kafka, "no-such-topic"), "--follow", *WINDOWS, "--output", tmp_path / "out"
    assert "Unknown topic" in command("cluster", *words, status=2)


class SecureKafka(Kafka):
    """A broker with a second listener, which asks for TLS and a password."""

    PASSWORD = "correct-horse-battery"

    def __init__(self, folder):
        super().__init__(folder)
        self.ports = assign_ports(self.folder, {**self.ports, "secure": None})
        self.secure_address = f"{LOOPBACK}:{self.ports['secure']}"
        self.certificate, key = folder / "certificate.pem", folder / "key.pem"
        subject = "-subj", "/CN=broker", "-addext", f"subjectAltName=IP:{LOOPBACK}"
        request = "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject
        subprocess.run([*request, "-keyout", key, "-out", self.certificate], check=True, capture_output=True)
        (folder / "store.pem").write_text(key.read_text() + self.certificate.read_text())

    def _settings(self):
        settings = super()._settings()
        for name in "listeners", "advertised.listeners":
            settings[name] += f",SASL_SSL://{self.secure_address}"
        login = "org.apache.kafka.common.security.plain.PlainLoginModule"
        return settings | {
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.folder / "store.pem",
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": f'{login} required user_reader="{self.PASSWORD}";',
        }


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls_and_sasl_pass_through_and_leak_nothing(tmp_path):
    frame, output, config = changing(400), tmp_path / "out", tmp_path / "client.properties"
    with SecureKafka(tmp_path) as kafka:
        topic = new_topic(kafka)
        send(kafka, topic, wide(frame))
        config.write_text(
            f"# the test broker\nsecurity.protocol=SASL_SSL\nssl.ca.location={kafka.certificate}\n"
            f"sasl.mechanism=PLAIN\nsasl.username=reader\nsasl.password={kafka.PASSWORD}\n"
        )
        secure = f"kafka://{kafka.secure_address}"
        words = f"{secure}/{topic}", *WINDOWS, "--output", output, "--kafka-config", config
        with start(*words, "--kafka-option", "sasl.password=wrong-guess") as job:
            refusal = job.stderr.read().decode()
        assert job.returncode == 2 and "uthentication" in refusal and "wrong-guess" not in refusal
        with following(*words, "--events-to", f"{secure}/made-on-demand", report=True) as job:
            wait_for_latest(job, output, frame.index[-1])
        assert len(read_all(kafka, "made-on-demand")) == rows_in(output, "events") > 0
    assert kafka.PASSWORD not in job.printed and (output / "report.html").exists()
    assert not any(
        kafka.PASSWORD.encode() in path.read_bytes() for path in output.rglob("*") if path.is_file()
    )
