"""Kafka and Pub/Sub on an engine: messages in, and events out."""

import json
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.io.gcp.pubsub import ReadFromPubSub
from apache_beam.io.kafka import ReadFromKafka, WriteToKafka, default_io_expansion_service
from apache_beam.options.pipeline_options import StandardOptions
from apache_beam.transforms.window import GlobalWindows

from beam_correl.core import InputError
from beam_correl.dataflow.arrivals import PARSED_AT_ONCE_BYTES, Message
from beam_correl.dataflow.internals import apply_in_confidence
from beam_correl.live.kafka import LATEST, Topic, event_messages
from beam_correl.read.messages import Messages

PUBSUB = "pubsub://"

_CONSUMER = {"auto.offset.reset": "earliest", "isolation.level": "read_committed"}
_RESETS = dict.fromkeys(LATEST, "latest") | {"smallest": "earliest", "beginning": "earliest", "error": "none"}
_PEM_SETTINGS = {
    "ssl.ca": "ssl.truststore.certificates",
    "ssl.certificate": "ssl.keystore.certificate.chain",
    "ssl.key": "ssl.keystore.key",
}


class ReadMessages(beam.PTransform):
    """An unbounded PCollection for `CorrelCluster`, from a topic of JSON messages.

    `source` is kafka://HOST:PORT/TOPIC, pubsub://projects/P/subscriptions/S or pubsub://projects/P/topics/T.
    Kafka is read by Beam's Java connector, which `expansion_service` (HOST:PORT) builds.
    """

    def __init__(
        self,
        source: str,
        kafka_settings: Mapping[str, str] | None = None,
        expansion_service: str | None = None,
    ) -> None:
        super().__init__()
        self._source, self._settings, self._service = source, dict(kafka_settings or {}), expansion_service

    def expand(self, start: beam.pvalue.PBegin) -> beam.PCollection:
        if self._source.startswith(PUBSUB):
            return start | _read_pubsub(self._source) | "Messages" >> beam.Map(_from_pubsub)
        topic, runner = Topic.parse(self._source), start.pipeline.options.view_as(StandardOptions).runner
        # Beam's own timestamps stay processing time: with any other policy, an idle partition stops timers.
        read = ReadFromKafka(
            _CONSUMER | java_settings(topic, self._settings),
            [topic.name],
            commit_offset_in_finalize="group.id" in self._settings,
            with_metadata=True,
            expansion_service=self._service or _service_for(runner),
        )
        gather = beam.ParDo(_ByPartitionFn()).with_output_types(Messages)
        return apply_in_confidence(start, "Kafka", read) | "Messages" >> gather


class WriteEvents(beam.PTransform):
    """Sends events to kafka://HOST:PORT/TOPIC, at least once: `tables | WriteEvents(topic)`."""

    def __init__(
        self,
        topic: str,
        kafka_settings: Mapping[str, str] | None = None,
        expansion_service: str | None = None,
    ) -> None:
        super().__init__()
        self._topic, self._settings, self._service = (
            Topic.parse(topic),
            kafka_settings or {},
            expansion_service,
        )

    def expand(self, results: beam.PCollection) -> Any:
        messages = results | "Messages" >> beam.FlatMapTuple(event_messages).with_output_types(
            tuple[bytes, bytes]
        )
        settings = java_settings(self._topic, self._settings)
        write = WriteToKafka(settings, self._topic.name, expansion_service=self._service)
        return apply_in_confidence(messages, "Kafka", write)


def java_settings(topic: Topic, settings: Mapping[str, str]) -> dict[str, str]:
    """The local follower's (librdkafka's) TLS and SASL settings, as Kafka's Java client spells them."""
    java = {**settings, "bootstrap.servers": topic.servers}
    if "sasl.mechanisms" in java:
        java["sasl.mechanism"] = java.pop("sasl.mechanisms")
    if "sasl.username" in java:
        is_scram = java.get("sasl.mechanism", "").startswith("SCRAM")
        module = "scram.ScramLoginModule" if is_scram else "plain.PlainLoginModule"
        user, password = (
            json.dumps(java.pop(f"sasl.{n}", ""), ensure_ascii=False) for n in ("username", "password")
        )
        java["sasl.jaas.config"] = (
            f"org.apache.kafka.common.security.{module} required username={user} password={password};"
        )
    for stem, name in _PEM_SETTINGS.items():  # the files are read here, as workers may not have them
        if f"{stem}.location" in java:
            java[f"{stem}.pem"] = Path(java.pop(f"{stem}.location")).read_text()
        if f"{stem}.pem" in java:
            java[name] = java.pop(f"{stem}.pem")
            java[".".join([*name.split(".")[:2], "type"])] = "PEM"
    if "ssl.keystore.key" in java:
        java["ssl.keystore.key"] = _as_pkcs8(java["ssl.keystore.key"])
    if reset := java.get("auto.offset.reset"):
        java["auto.offset.reset"] = _RESETS.get(reset, reset)
    if java.get("ssl.endpoint.identification.algorithm") == "none":
        java["ssl.endpoint.identification.algorithm"] = ""
    return java


def _as_pkcs8(pem: str) -> str:
    """Java reads only PKCS#8."""
    if not re.search("-----BEGIN (RSA|EC) PRIVATE KEY-----", pem):
        return pem
    from cryptography.hazmat.primitives import serialization as forms

    try:
        key = forms.load_pem_private_key(pem.encode(), password=None)
    except (ValueError, TypeError):
        raise InputError(
            "Kafka's Java client cannot read this private key, which may be encrypted in an older way. "
            "Convert it with: openssl pkcs8 -topk8 -in KEY -out NEW_KEY"
        ) from None
    return key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption()).decode()


def _service_for(runner: str | None) -> Any:
    """On Flink the bundles of Beam's default Kafka read never end, so no checkpoint would ever complete."""
    is_flink = "flink" in str(runner).lower()
    return default_io_expansion_service(["--experiments=use_deprecated_read"]) if is_flink else None


def _read_pubsub(source: str) -> ReadFromPubSub:
    path = source.removeprefix(PUBSUB)
    match = re.fullmatch(r"projects/[^/]+/(subscription|topic)s/[^/]+", path)
    try:
        if not match:
            raise ValueError("write it as pubsub://projects/PROJECT/subscriptions/NAME, or with topics")
        return ReadFromPubSub(**{match[1]: path})
    except ValueError as error:
        raise InputError(f"Cannot read {source}: {error}") from None


class _ByPartitionFn(beam.DoFn):
    """Kafka's records → `Messages` of one partition. Every step that a lone record takes costs more than parsing it."""

    def start_bundle(self) -> None:
        self._texts: dict[int, list[bytes]] = defaultdict(list)
        self._bytes, self._began = 0, 0.0

    def process(self, record: Any) -> Iterator[Any] | None:
        if not self._bytes:
            self._began = time.time()  # the records' own timestamps are the time of reading too
        text = record.value or b""
        self._texts[record.partition].append(text)
        self._bytes += len(text) + 1
        return self.finish_bundle() if self._bytes >= PARSED_AT_ONCE_BYTES else None

    def finish_bundle(self) -> Iterator[Any]:
        texts, began = self._texts, self._began
        self.start_bundle()
        return (
            GlobalWindows.windowed_value(Messages(some, str(lane)), began) for lane, some in texts.items()
        )


def _from_pubsub(data: bytes) -> Message:
    return Message(data, unordered=True)
