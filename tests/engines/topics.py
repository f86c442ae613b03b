"""Create, fill and read topics of the test broker."""

import time
import uuid

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic


def wait_for(condition, seconds=180):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.25)
    return value


def new_topic(kafka, partitions=1):
    name = f"topic-{uuid.uuid4().hex[:8]}"
    admin = AdminClient({"bootstrap.servers": kafka.address})
    admin.create_topics([NewTopic(name, partitions, 1)])[name].result(60)
    return name


def recreate(kafka, topic):
    admin = AdminClient({"bootstrap.servers": kafka.address})
    admin.delete_topics([topic])[topic].result(60)
    admin.create_topics([NewTopic(topic, 1, 1)])[topic].result(60)


def send(kafka, topic, values, **message):
    """Append the values. `message` may give their `key`, `partition` or `timestamp`."""
    producer = Producer({"bootstrap.servers": kafka.address, "enable.idempotence": True})
    errors = []
    for value in values:
        producer.produce(topic, value, on_delivery=lambda error, _: errors.append(error), **message)
    assert producer.flush(60) == 0
    assert not any(errors)


def read_all(kafka, topic):
    """Every value that the topic holds now, one partition after another."""
    consumer = Consumer(
        {"bootstrap.servers": kafka.address, "group.id": "reader", "enable.auto.commit": False}
    )
    values = []
    try:
        for number in sorted(consumer.list_topics(topic, 60).topics[topic].partitions):
            partition = TopicPartition(topic, number, OFFSET_BEGINNING)
            first, end = consumer.get_watermark_offsets(partition, 60)
            consumer.assign([partition])
            if end > first:
                values += [message.value() for message in consumer.consume(end - first, 60)]
    finally:
        consumer.close()
    return values
