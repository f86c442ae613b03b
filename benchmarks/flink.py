"""Flink's throughput from Kafka: 1,000 streams, in wide and in long JSON messages.

    python -m benchmarks.flink

It starts a broker and a one-machine Flink. For each layout it warms a job up, then produces a backlog
and times from the first message to the last window's file. Producing shares the cores, but not the
making of messages. The rate counts only if every window is there and nothing was rejected.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from beam_correl.cli.main import main as beam_correl
from beam_correl.store.output import OutputFolder
from pipelines.engines.flink import Flink
from pipelines.engines.kafka import Kafka

STREAMS, HORIZON, SEGMENT = 1000, 60, 20
WARM_UP = HORIZON + SEGMENT + 1  # ticks; the last one closes the segment before it
PATIENCE_SECONDS = 300


def ticks_of(layout: str, count: int) -> list[list[bytes]]:
    """The messages of each tick."""
    rng, names = np.random.default_rng(0), [f"s{n:04}" for n in range(STREAMS)]
    values = rng.standard_normal((count, 10))[:, np.arange(STREAMS) % 10] + rng.standard_normal(
        (count, STREAMS)
    )
    rows = [dict(zip(names, row, strict=True)) for row in values.round(4).tolist()]
    if layout == "wide":
        return [[json.dumps({"time": tick} | row).encode()] for tick, row in enumerate(rows)]
    return [
        [f'{{"time":{tick},"stream":"{name}","value":{value}}}'.encode() for name, value in row.items()]
        for tick, row in enumerate(rows)
    ]


def rows_in(output: Path, table: str) -> int:
    return sum(file.metadata.num_rows for file in OutputFolder(output).files(table))


def values_per_second(flink: Flink, kafka: Kafka, output: Path, layout: str, timed_ticks: int) -> float:
    ticks = ticks_of(layout, WARM_UP + timed_ticks)
    admin = AdminClient({"bootstrap.servers": kafka.address})
    admin.create_topics([NewTopic(layout, 1, 1)])[layout].result(60)
    producer = Producer({"bootstrap.servers": kafka.address, "queue.buffering.max.messages": 10_000_000})

    def feed(start: int, stop: int) -> None:
        for messages in ticks[start:stop]:
            for message in messages:
                producer.produce(layout, message)
        producer.flush()
        deadline = time.monotonic() + PATIENCE_SECONDS
        while rows_in(output, "windows") < (stop - 1 - HORIZON) // SEGMENT + 1:
            if time.monotonic() > deadline:
                raise SystemExit(f"No result in {PATIENCE_SECONDS} s.")
            time.sleep(0.1)

    words = ["cluster", f"kafka://{kafka.address}/{layout}", f"--output={output}", f"--horizon={HORIZON}"]
    words += [f"--segment={SEGMENT}", "--idle-timeout=1s", f"--expansion-service={flink.expansion_service}"]
    words += [*flink.pipeline_options(), "--parallelism=1", f"--job_name={layout}", "--no_wait_until_finish"]
    if status := beam_correl(words):
        raise SystemExit(status)
    feed(0, WARM_UP)
    began = time.perf_counter()
    feed(WARM_UP, len(ticks))
    seconds = time.perf_counter() - began
    job = flink.job(layout)
    assert job and not rows_in(output, "rejected")
    flink.cancel(job["jid"])
    return timed_ticks * STREAMS / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wide-segments", type=int, default=400)
    parser.add_argument("--long-segments", type=int, default=20)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Kafka(Path(folder, "kafka")) as kafka,
        Flink(Path(folder, "flink")) as flink,
    ):
        for layout, segments in ("wide", arguments.wide_segments), ("long", arguments.long_segments):
            rate = values_per_second(flink, kafka, Path(folder, layout), layout, segments * SEGMENT)
            print(
                f"{layout}: {rate:,.0f} values a second, over {segments} segments, on {os.cpu_count()} cores"
            )


if __name__ == "__main__":
    main()
