import pytest

from pipelines.engines.kafka import Kafka
from pipelines.engines.servers import EngineError
from tests.engines.topics import new_topic, read_all, send

pytestmark = pytest.mark.engine


@pytest.mark.parametrize("kill", [False, True])
def test_messages_survive_a_restart(kafka, kill):
    topic = new_topic(kafka)
    values = [str(number).encode() for number in range(200)]
    send(kafka, topic, values[:100])
    kafka.restart(kill)
    send(kafka, topic, values[100:])
    assert read_all(kafka, topic) == values


def test_a_running_broker_is_found_by_its_folder(kafka):
    again = Kafka(kafka.folder)
    assert again.address == kafka.address
    with pytest.raises(EngineError, match="already running"):
        again.start()


def test_a_taken_port_is_named(kafka, tmp_path):
    port = kafka.ports["broker"]
    with pytest.raises(EngineError, match=f"port {port}"):
        Kafka(tmp_path, port).start()
