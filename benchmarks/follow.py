"""Measure `cluster --follow`: latency, throughput from wide and long JSON messages, and memory.

    python benchmarks/follow.py [--kafka HOST:PORT] [--partitions 1] [--only latency|wide|long|memory] [--scale 1]

Messages go to standard input, or with --kafka through new topics of that broker, which
`python -m pipelines.engines start kafka` provides. Every clock starts once the follower says that it is
following, and stops when this script sees the window in the `windows` table.

latency      1,000 streams, 20 ticks a second: from sending a segment's last tick to its window
wide, long   1,000 streams, horizon 1,200 and segment 100: values a second over a backlog
memory       100 streams, 10,000 segments: resident memory as the windows are written
"""

import argparse
import os
import subprocess
import tempfile
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq
from processes import COMMAND

CLUSTERS = 8
EPOCH = 1_700_000_000
DISTINCT_TICKS = 1_500  # the values repeat after this many, so that writing them takes no time


def messages(streams: int, ticks: int, layout: str) -> Iterator[list[bytes]]:
    """Each tick's messages, from planted clusters."""
    rng, distinct = np.random.default_rng(0), min(ticks, DISTINCT_TICKS)
    values = rng.standard_normal((distinct, CLUSTERS))[:, np.arange(streams) % CLUSTERS]
    values += 0.75 * rng.standard_normal(values.shape)
    field = b'"s%04d":%.6f' if layout == "wide" else b'"stream":"s%04d","value":%.6f'
    fields = ([field % pair for pair in enumerate(row)] for row in values.tolist())
    bodies = [[b",".join(row)] if layout == "wide" else row for row in fields]
    return ([b'{"time":%d,%s}' % (EPOCH + t, body) for body in bodies[t % distinct]] for t in range(ticks))


class Bench:
    """One follower, its input and its output."""

    def __init__(self, arguments: argparse.Namespace, output: Path) -> None:
        self._output, self._rows = output, {}
        self.input, self._producer, self._sent = "-", None, 0
        self._partitions = arguments.partitions
        if arguments.kafka:
            from confluent_kafka import Producer
            from confluent_kafka.admin import AdminClient, NewTopic

            self._topic, settings = (
                f"benchmark-{uuid.uuid4().hex[:8]}",
                {"bootstrap.servers": arguments.kafka},
            )
            self._admin = AdminClient(settings)
            self._admin.create_topics([NewTopic(self._topic, self._partitions, 1)])[self._topic].result(60)
            self.input, self._producer = f"kafka://{arguments.kafka}/{self._topic}", Producer(settings)

    def start(self, horizon: int, segment: int) -> None:
        words = ["--horizon", horizon, "--segment", segment, "--output", self._output, "--no-report"]
        command = [COMMAND, "cluster", self.input, "--follow", *map(str, words)]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe)
        if b"following" not in (line := self.process.stderr.readline()):
            raise SystemExit(line.decode())

    def send(self, ticks: Iterable[list[bytes]]) -> None:
        for tick in ticks:
            if self._producer is None:
                self.process.stdin.write(b"\n".join(tick) + b"\n")
                continue
            for message in tick:
                self._sent += 1
                self._producer.produce(self._topic, message, partition=self._sent % self._partitions)
            while len(self._producer) > 20_000:
                self._producer.poll(0.01)
        self.process.stdin.flush() if self._producer is None else self._producer.flush()

    def start_on_backlog(self, ticks: Iterable[list[bytes]], horizon: int, segment: int) -> None:
        """The messages are made, and in the topic if there is one, before the follower starts."""
        if self._producer is not None:
            self.send(ticks)
            return self.start(horizon, segment)
        backlog = [[b"\n".join(tick)] for tick in ticks]
        self.start(horizon, segment)
        threading.Thread(target=self.send, args=[backlog], daemon=True).start()

    def windows(self) -> int:
        if self.process.poll() is not None:
            raise SystemExit(self.process.stderr.read().decode())
        for path in self._output.glob("windows/all-*"):
            if self._rows.get(path, (None,))[0] != (changed := path.stat().st_mtime_ns):
                self._rows[path] = changed, pq.read_metadata(path).num_rows
        return sum(rows for _, rows in self._rows.values())

    def wait_for(self, windows: int) -> None:
        while self.windows() < windows:
            time.sleep(0.01)

    def stop(self) -> None:
        self.process.terminate()
        printed = self.process.stdout.read().decode()
        if self._producer is not None:
            self._admin.delete_topics([self._topic])[self._topic].result(60)
        if self.process.wait() or "Rejected 0 records" not in printed:
            raise SystemExit(printed + self.process.stderr.read().decode())

    def file_count(self) -> int:
        return sum(len(names) for _, _, names in os.walk(self._output))


@contextmanager
def bench(arguments: argparse.Namespace) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory() as folder:
        one = Bench(arguments, Path(folder, "out"))
        try:
            yield one
        finally:
            if hasattr(one, "process"):
                one.stop()


def latency(one: Bench, scale: float) -> str:
    horizon, segment, windows = 60, 5, max(2, round(100 * scale))
    ticks, closed = messages(1000, horizon + segment * (windows - 1) + 1, "wide"), []

    def send_on_time() -> None:
        began = time.monotonic()
        for count, tick in enumerate(ticks, 1):
            time.sleep(max(0, began + count / 20 - time.monotonic()))
            if count >= horizon and count % segment == 0:
                closed.append(time.monotonic())
            one.send([tick])

    one.start(horizon, segment)
    sender = threading.Thread(target=send_on_time, daemon=True)
    sender.start()
    seen = []
    for count in range(1, windows + 1):
        one.wait_for(count)
        seen.append(time.monotonic())
    sender.join()
    median, p99, most = np.percentile(np.subtract(seen, closed), [50, 99, 100])
    return f"median {median:.2f} s, p99 {p99:.2f} s, most {most:.2f} s over {windows} windows"


def throughput(one: Bench, layout: str, ticks: float) -> str:
    segments = max(12, round(ticks / 100))
    one.start_on_backlog(messages(1000, 100 * segments + 1, layout), 1200, 100)
    began = time.monotonic()
    one.wait_for(segments - 11)
    return (
        f"{100_000 * segments / (time.monotonic() - began):,.0f} values/s over {100_000 * segments:,} values"
    )


def memory(one: Bench, scale: float) -> str:
    windows, sizes = max(10, round(10_000 * scale)), []
    one.start_on_backlog(messages(100, 5 * (windows + 11) + 1, "wide"), 60, 5)
    for tenth in range(1, 11):
        one.wait_for(windows * tenth // 10)
        sizes.append(f"{psutil.Process(one.process.pid).memory_info().rss / 2**20:.0f}")
    return f"{' '.join(sizes)} MB at each tenth of {windows:,} windows, in {one.file_count()} files"


def main() -> None:
    measures = {
        "latency": latency,
        "wide": lambda one, scale: throughput(one, "wide", 12_000 * scale),
        "long": lambda one, scale: throughput(one, "long", 3_000 * scale),
        "memory": memory,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kafka", metavar="HOST:PORT")
    parser.add_argument("--partitions", type=int, default=1)
    parser.add_argument("--only", choices=measures, action="append")
    parser.add_argument("--scale", type=float, default=1.0, help="a share of the full length of each run")
    arguments = parser.parse_args()
    for name in arguments.only or measures:
        with bench(arguments) as one:
            print(f"{name:8} {measures[name](one, arguments.scale)}", flush=True)


if __name__ == "__main__":
    main()
