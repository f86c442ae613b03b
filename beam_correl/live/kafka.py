"""Kafka: a topic as a live source, and a topic for events.

Client settings may hold secrets. They go to the client and nowhere else, and are blanked in what it says.
"""

import hashlib
import json
import logging
import math
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from beam_correl.core import InputError, counted
from beam_correl.core.paths import absolute
from beam_correl.live.events import Message, key_of, messages_of
from beam_correl.live.source import POLL_BYTES, POLL_SECONDS, Delivery, LiveSource
from beam_correl.model.results import WindowResult
from beam_correl.read.messages import Lane, Messages, Parsed

SCHEME = "kafka://"
CONNECT_SECONDS = 15.0
LATEST = ("latest", "largest", "end")  # as librdkafka spells auto.offset.reset

_SECRET = re.compile(r"password|secret|passphrase|jaas|token|key\.pem|oauthbearer|username")
_CHECK_SECONDS = 0.2  # between looks at the topic, while messages come
_QUIET_CHECK_SECONDS = 1.0  # and while none do
_RECOVERY_SECONDS = 5.0  # after an outage, for producers to send what they kept back
_REPEAT_SECONDS = 30.0
_MOST_MESSAGES = 50_000

Position = tuple[str | None, dict[int, int]]  # the topic's id, and the next offset of each partition


@dataclass(frozen=True)
class Topic:
    servers: str
    name: str

    @classmethod
    def parse(cls, url: str) -> "Topic":
        match = re.fullmatch(r"kafka://([\w.:,\[\]-]+)/([\w.-]+)", url, re.ASCII)
        if not match:  # it is not shown, as it may hold a password
            raise InputError(
                "A topic is written kafka://HOST:PORT/TOPIC. Credentials and settings go in --kafka-config."
            )
        return cls(match[1], match[2])

    def __str__(self) -> str:
        return f"{SCHEME}{self.servers}/{self.name}"


def client_settings(file: str | None, pairs: Sequence[str]) -> dict[str, str]:
    """KEY=VALUE from each line of a file, and then from the command line."""
    lines = Path(file).read_text("utf-8-sig", "replace").splitlines() if file else []
    entries = [(f"{file}, line {number}", line) for number, line in enumerate(lines, 1)]
    settings = {}
    for place, entry in [*entries, *(("Each --kafka-option", pair) for pair in pairs)]:
        key, equals, value = (part.strip() for part in entry.partition("="))
        if entry.strip() and not key.startswith("#"):
            if not equals or not re.fullmatch(r"[a-z0-9._]+", key):
                raise InputError(f"{place} must be KEY=VALUE, such as security.protocol=SASL_SSL.")
            settings[key] = value
    return settings


class _Client(logging.Handler):
    """Makes Kafka's clients, and passes on its complaints, each at most twice a minute."""

    def __init__(self, topic: Topic, settings: dict[str, str], warn: Callable[[str], None]) -> None:
        super().__init__(logging.WARNING)
        try:
            import confluent_kafka.admin
        except ImportError:
            raise InputError("kafka:// needs a client: pip install 'beam-correl[kafka]'") from None
        self.library: Any = confluent_kafka
        self._topic, self._settings, self._warn = topic, settings, warn
        self._secrets = [value for key, value in settings.items() if value and _SECRET.search(key)]
        self._said_at: dict[str, float] = {}
        self._early_complaints: dict[str, str] = {}  # one of each kind: the last is seldom the cause
        self._is_connected = False

    def connect(self, kind: str, defaults: dict[str, Any], fixed: dict[str, Any]) -> Any:
        """A client that has found the topic."""
        logger = logging.Logger("kafka")
        logger.addHandler(self)
        fixed = fixed | {"bootstrap.servers": self._topic.servers, "logger": logger}
        try:
            client = getattr(self.library.admin if kind == "AdminClient" else self.library, kind)(
                defaults | self._settings | fixed
            )
        except (self.library.KafkaException, TypeError, ValueError) as error:
            raise InputError(f"Kafka refuses its settings: {self.words(error)}") from None
        deadline = time.monotonic() + CONNECT_SECONDS
        while True:
            try:
                if problem := client.list_topics(self._topic.name, 3).topics[self._topic.name].error:
                    raise self.library.KafkaException(problem)
                self._is_connected = True
                return client
            except self.library.KafkaException as error:
                is_missing = error.args[0].code() == self.library.KafkaError.UNKNOWN_TOPIC_OR_PART
                if (is_missing and kind == "Consumer") or time.monotonic() > deadline:
                    client.poll(0.2)  # hands over the log
                    cause = ". ".join([self.words(error), *self._early_complaints.values()])
                    raise InputError(f"Cannot open {self._topic}: {cause}") from None
                time.sleep(0.2)

    def words(self, problem: Any) -> str:
        cause = problem.args[0] if isinstance(problem, Exception) and problem.args else problem
        text = cause.str() if isinstance(cause, self.library.KafkaError) else str(cause)
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return str(text)

    def emit(self, record: logging.LogRecord) -> None:
        if not record.getMessage().startswith("CONFWARN"):  # one file serves both consumer and producer
            self.complain(record.getMessage().rpartition("]: ")[2])

    def complain(self, problem: Any) -> None:
        text = self.words(problem)
        kind, now = re.sub(r"\d+|\(.*", "", text), time.monotonic()
        if not self._is_connected:
            self._early_complaints[kind] = text
        elif now > self._said_at.get(kind, -_REPEAT_SECONDS) + _REPEAT_SECONDS:
            self._said_at[kind] = now
            self._warn(f"Kafka: {text}")


class KafkaSource(LiveSource):
    """Reads every partition. The checkpoint's offsets are the truth; the group's are for monitoring lag."""

    def __init__(
        self, topic: Topic, settings: dict[str, str], output: str, warn: Callable[[str], None]
    ) -> None:
        self.name, self._topic, self._warn = str(topic), topic.name, warn
        self.identity = SCHEME + topic.name  # brokers' addresses change
        self._client = _Client(topic, settings, warn)
        self._kafka = self._client.library
        defaults = {
            "group.id": "beam-correl-" + hashlib.sha256(absolute(output).encode()).hexdigest()[:12],
            "fetch.wait.max.ms": 100,
            "fetch.queue.backoff.ms": 10,
            "reconnect.backoff.max.ms": 1000,
        }
        # The user's choice says only where a new job starts. An offset that has expired must skip nothing more.
        self._starts_at_end = settings.get("auto.offset.reset") in LATEST
        fixed = {"auto.offset.reset": "earliest", "enable.auto.commit": False, "enable.partition.eof": True}
        self._is_cut_off, self._recovered_at = False, 0.0
        self._consumer = self._client.connect("Consumer", defaults, fixed | {"error_cb": self._note_outage})
        # It has a connection of its own, on which a question does not queue behind a fetch.
        self._admin = self._client.connect("AdminClient", {"reconnect.backoff.max.ms": 1000}, {})
        self._topic_id: str | None = None
        self._offsets: dict[int, int] = {}  # of the next message
        self._assigned: set[int] = set()
        self._paused: set[int] = set()
        self._checked_at, self._is_checked, self._count = -math.inf, False, 100

    def seek(self, position: Position) -> None:
        self._topic_id, self._offsets = position[0], dict(position[1])
        self._starts_at_end &= not self._offsets

    def position(self) -> Position:
        return self._topic_id, dict(self._offsets)

    def commit(self, position: Position) -> None:
        with suppress(self._kafka.KafkaException):
            if position[1]:
                self._consumer.commit(offsets=[self._at(*pair) for pair in position[1].items()])

    def lanes(self) -> dict[Lane, bool]:
        in_doubt = self._is_cut_off or time.monotonic() < self._recovered_at  # silence then proves nothing
        lanes: dict[Lane, bool] = {} if self._is_checked else {"a partition that may have been added": True}
        for number in self._assigned:
            end = self._bounds(number)[1]
            lanes[str(number)] = in_doubt or end < 0 or self._offsets.get(number, -1) < end
        return lanes

    def poll(self, ahead: Collection[Lane] | None) -> list[Delivery]:
        self._pause({number for number in self._assigned if str(number) in (ahead or ())})
        values: dict[int, list[bytes]] = defaultdict(list)
        newest, losses = {}, Parsed()
        for message in self._consumer.consume(self._count, POLL_SECONDS):
            if (error := message.error()) is None:
                values[message.partition()].append(message.value())
            elif error.code() != self._kafka.KafkaError._PARTITION_EOF:
                self._fail_or_complain(error)
                continue
            newest[message.partition()] = message
        reached = {number: last.offset() + (last.error() is None) for number, last in newest.items()}
        self._is_checked &= not values
        went_back = any(offset < self._offsets.get(number, 0) for number, offset in reached.items())
        pause = _QUIET_CHECK_SECONDS if self._is_checked else _CHECK_SECONDS
        if went_back or time.monotonic() > self._checked_at + pause:
            self._check_topic(losses)
            if losses.rejected:  # the topic is new, and is read again from its start
                return [losses]
        for number, offset in reached.items():
            self._advance(number, offset, len(values.get(number, ())), losses)
        if sizes := [len(value or b"") for some in values.values() for value in some[:20]]:
            self._count = max(1, min(_MOST_MESSAGES, POLL_BYTES * len(sizes) // max(1, sum(sizes))))
        deliveries: list[Delivery] = [Messages(some, str(number)) for number, some in values.items()]
        return [*deliveries, losses] if losses.rejected else deliveries

    def close(self) -> None:
        """Closing waits for the last commit, which a broker that is down would hold up."""
        closing = threading.Thread(target=self._consumer.close, daemon=True)
        closing.start()
        closing.join(5)

    def _at(self, *partition_and_offset: int) -> Any:
        return self._kafka.TopicPartition(self._topic, *partition_and_offset)

    def _bounds(self, partition: int) -> Any:
        """Its first offset and its end, as of the last fetch."""
        return self._consumer.get_watermark_offsets(self._at(partition), cached=True)

    def _note_outage(self, error: Any) -> None:
        self._is_cut_off = True
        self._client.complain(error)

    def _advance(self, partition: int, offset: int, messages: int, losses: Parsed) -> None:
        """Offsets are also skipped by transactions and compaction, but those leave the partition's start alone."""
        expected, self._offsets[partition] = self._offsets.get(partition), offset
        if expected is None or not (skipped := offset - expected - messages):
            return
        place = f"{self.name}, partition {partition}"
        if skipped < 0:
            losses.lose(
                place, f"it was truncated or made again, so whatever followed offset {expected:,} is gone"
            )
        elif (expired := min(skipped, self._bounds(partition)[0] - expected)) > 0:
            losses.lose(place, f"{counted(expired, 'message')} expired unread, from offset {expected:,}")

    def _check_topic(self, losses: Parsed) -> None:
        """Look for new partitions, and for a new topic of the same name. No segment closes on data read since."""
        try:
            asked = self._admin.describe_topics(self._kafka.TopicCollection([self._topic]), request_timeout=2)
            topic = asked[self._topic].result()
        except self._kafka.KafkaException as error:
            self._is_checked |= error.args[0].code() == self._kafka.KafkaError.UNKNOWN_TOPIC_OR_PART
            self._client.complain(error)
            return
        finally:
            self._admin.poll(0)
            self._checked_at = time.monotonic()
        if self._is_cut_off:
            self._is_cut_off, self._recovered_at = False, time.monotonic() + _RECOVERY_SECONDS
        if self._topic_id not in (None, str(topic.topic_id)):
            reached = ", ".join(f"{number}: {offset:,}" for number, offset in sorted(self._offsets.items()))
            what = f"the topic was made again, so whatever the old one held after these offsets is gone ({reached})"
            losses.lose(self.name, what)
            self._pause(set())
            self._consumer.incremental_unassign([self._at(number) for number in self._assigned])
            self._offsets, self._assigned = {}, set()
        self._topic_id, self._is_checked = str(topic.topic_id), True
        if new := {partition.id for partition in topic.partitions} - self._assigned:
            start = self._kafka.OFFSET_END if self._starts_at_end else self._kafka.OFFSET_BEGINNING
            self._consumer.incremental_assign([self._at(n, self._offsets.get(n, start)) for n in new])
            self._assigned, self._starts_at_end = self._assigned | new, False

    def _pause(self, paused: set[int]) -> None:
        if paused != self._paused:
            self._consumer.pause([self._at(number) for number in paused - self._paused])
            self._consumer.resume([self._at(number) for number in self._paused - paused])
            self._paused = paused

    def _fail_or_complain(self, error: Any) -> None:
        if error.fatal() or error.code() == self._kafka.KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise InputError(f"Cannot read {self.name}: {self._client.words(error)}")
        self._client.complain(error)


class KafkaSink:
    def __init__(self, topic: Topic, settings: dict[str, str], warn: Callable[[str], None]) -> None:
        self._topic, self._client = topic, _Client(topic, settings, warn)
        defaults = {"enable.idempotence": True, "message.timeout.ms": 0, "reconnect.backoff.max.ms": 1000}
        self._producer = self._client.connect("Producer", defaults, {})

    def send(self, messages: Iterable[tuple[bytes, bytes]], stop: threading.Event) -> None:
        """Returns once the broker has every (key, value), however long it is down, unless told to stop."""
        errors: list[Any] = []
        try:
            for count, (key, value) in enumerate(messages, 1):
                self._producer.produce(
                    self._topic.name, value, key, on_delivery=lambda e, _: errors.append(e)
                )
                if count % 10_000 == 0:
                    self._flush(stop)
            self._flush(stop)
        except (self._client.library.KafkaException, BufferError) as error:
            errors.append(error)
        for failure in filter(None, errors):
            raise InputError(
                f"Cannot send events to {self._topic}: {self._client.words(failure)}. --resume sends them again."
            )

    def _flush(self, stop: threading.Event) -> None:
        while self._producer.flush(1):
            if stop.is_set() and self._producer.flush(5):
                raise self._client.library.KafkaException("the broker does not answer")


def encoded(message: Message) -> tuple[bytes, bytes]:
    return key_of(message).encode(), json.dumps(message).encode()


def event_messages(group: str | None, result: WindowResult) -> Iterator[tuple[bytes, bytes]]:
    """The key and the JSON of each event."""
    return map(encoded, messages_of(group, result))
