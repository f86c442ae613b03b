"""Kafka and Pub/Sub on an engine: messages in, and events out."""

import base64
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.io.gcp.pubsub import ReadFromPubSub
from apache_beam.io.kafka import ReadFromKafka, WriteToKafka, default_io_expansion_service
from apache_beam.options.pipeline_options import StandardOptions

from beam_correl.core import InputError
from beam_correl.dataflow.arrivals import Message
from beam_correl.dataflow.internals import apply_in_confidence
from beam_correl.live.kafka import LATEST, Topic, event_messages

PUBSUB = "pubsub://"

_CONSUMER = {"auto.offset.reset": "earliest", "isolation.level": "read_committed"}
_RESETS = dict.fromkeys(LATEST, "latest") | {"smallest": "earliest", "beginning": "earliest", "error": "none"}
_RSA, _ELLIPTIC = bytes.fromhex("06092a864886f70d0101010500"), bytes.fromhex("06072a8648ce3d0201")  # in DER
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
        return apply_in_confidence(start, "Kafka", read) | "Messages" >> beam.Map(_from_kafka)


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
    """Java reads only PKCS#8, which is the older forms of a key under the name of their algorithm."""
    found = re.search(r"-----BEGIN (RSA|EC) PRIVATE KEY-----(.*?)-----END", pem, re.DOTALL)
    if not found:
        return pem
    try:
        key = base64.b64decode("".join(found[2].split()), validate=True)
        algorithm = _RSA if found[1] == "RSA" else _ELLIPTIC + _der_items(_der_items(key)[0x30])[0xA0]
    except (ValueError, LookupError):
        raise InputError(
            "Kafka's Java client cannot read this private key, which may be encrypted in an older way. "
            "Convert it with: openssl pkcs8 -topk8 -in KEY -out NEW_KEY"
        ) from None
    body = base64.encodebytes(
        _der(0x30, _der(0x02, b"\0") + _der(0x30, algorithm) + _der(0x04, key))
    ).decode()
    return f"-----BEGIN PRIVATE KEY-----\n{body}-----END PRIVATE KEY-----\n"


def _der(tag: int, content: bytes) -> bytes:
    size = len(content).to_bytes(4).lstrip(b"\0")
    return bytes([tag, *([] if len(content) < 128 else [128 + len(size)])]) + size + content


def _der_items(data: bytes) -> dict[int, bytes]:
    """The contents of consecutive items, by their tags."""
    items = {}
    while data:
        start = 2 + max(0, data[1] - 128)
        end = start + (int.from_bytes(data[2:start]) or data[1])
        items[data[0]], data = data[start:end], data[end:]
    return items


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


def _from_kafka(record: Any) -> Message:
    return Message(record.value, str(record.partition))


def _from_pubsub(data: bytes) -> Message:
    return Message(data, unordered=True)
