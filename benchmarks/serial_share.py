"""How much of an engine's batch is serial, and what that leaves for 100 workers.

    python benchmarks/serial_share.py [--streams N] [--ticks N]

It runs the engine's graph in this process, on one core, and takes each step's time from Beam's own metrics. The input
is one group with a tick a minute, as long Parquet and as long CSV. The figures for a year scale the fold by windows
and all else by ticks. They leave out the engine's own costs, and assume that storage keeps up.
"""

import argparse
import os
import re
import tempfile
from collections import Counter
from pathlib import Path

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from apache_beam.metrics import monitoring_infos
from threadpoolctl import threadpool_limits

from beam_correl import CorrelCluster, Options, ReadArchive, WriteTables

HORIZON, SEGMENT, CLUSTERS, TICKS_PER_FILE = 120, 60, 40, 20
YEAR, WORKERS = 525_600, 100
STEPS = {  # by what their labels hold; any other step is spread over the workers
    "fold": r"FoldBatch/Fold$|/Results$|WriteTables/Write$",
    "planning": r"/Stretches$|/Number$|/Split$",
    "once": r"/Open$|/Finish$|/Tidy$",
}


def write_archive(folder: Path, kind: str, streams: int, ticks: int) -> None:
    folder.mkdir()
    rng, names = np.random.default_rng(0), pa.array([f"host-{number:06}.cpu" for number in range(streams)])
    for first in range(0, ticks, TICKS_PER_FILE):
        signals = rng.standard_normal((TICKS_PER_FILE, CLUSTERS))[:, np.arange(streams) % CLUSTERS]
        values = (50 + signals + rng.standard_normal(signals.shape)).round(3).ravel()
        rows = np.arange(len(values))
        times = np.datetime64("2024-01-01", "s") + 60 * (first + rows // streams)
        table = pa.table({"time": times, "stream": names.take(rows % streams), "value": values})
        (pq.write_table if kind == "parquet" else pyarrow.csv.write_csv)(
            table, folder / f"part-{first}.{kind}"
        )


def seconds_by_kind(archive: Path, output: Path) -> Counter[str]:
    options, pipeline = Options(horizon=HORIZON, segment=SEGMENT), beam.Pipeline("FnApiRunner")
    _ = pipeline | ReadArchive(archive, options) | CorrelCluster(options) | WriteTables(output)
    seconds = Counter[str]()
    for info in pipeline.run().monitoring_infos():
        if info.urn == monitoring_infos.TOTAL_MSECS_URN:
            label = info.labels[monitoring_infos.PTRANSFORM_LABEL]
            kind = next((kind for kind, pattern in STEPS.items() if re.search(pattern, label)), "spread")
            seconds[kind] += monitoring_infos.extract_counter_value(info) / 1000
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--streams", type=int, default=100_000)
    parser.add_argument("--ticks", type=int, default=480)
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    threadpool_limits(1)
    pa.set_cpu_count(1)
    windows = (arguments.ticks - HORIZON) // SEGMENT + 1
    print(f"{arguments.streams:,} streams, {arguments.ticks} ticks, horizon {HORIZON}, segment {SEGMENT}")
    print(
        f"| Input | Spread | Planning | Fold | Serial share | A year on 1 worker | On {WORKERS} | "
        f"On {WORKERS}, in {WORKERS} groups |\n" + "|---" * 8 + "|"
    )
    for kind in "parquet", "csv":
        with tempfile.TemporaryDirectory() as folder:
            write_archive(Path(folder, "in"), kind, arguments.streams, arguments.ticks)
            took = seconds_by_kind(Path(folder, "in"), Path(folder, "out"))
        spread = took["spread"] * YEAR / arguments.ticks / 3600
        serial = (took["planning"] * YEAR / arguments.ticks + took["fold"] * YEAR / SEGMENT / windows) / 3600
        print(
            f"| long {kind} | {took['spread']:.1f} s | {took['planning']:.1f} s | {took['fold']:.1f} s | "
            f"{serial / (serial + spread):.0%} | {serial + spread:.1f} h | {serial + spread / WORKERS:.1f} h | "
            f"{(serial + spread) / WORKERS * 60:.0f} min |",
            flush=True,
        )


if __name__ == "__main__":
    main()
