"""Real engines as fixtures. Each is started once, when a test first asks for it."""

import pytest

from pipelines.engines.flink import Flink
from pipelines.engines.kafka import Kafka


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    with Kafka(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture(scope="session")
def flink_cluster(tmp_path_factory):
    with Flink(tmp_path_factory.mktemp("flink")) as cluster:
        yield cluster


@pytest.fixture
def flink(flink_cluster):
    """The cluster, with every slot free again after the test, whatever it left running."""
    yield flink_cluster
    flink_cluster.start_task_managers()
    for job in flink_cluster.rest("/jobs/overview")["jobs"]:
        if job["end-time"] < 0:
            flink_cluster.cancel(job["jid"])
