"""Time the `wide` workload in a user's own Beam pipeline, beside the command.

    python benchmarks/own_pipeline.py FOLDER [--workload NAME] [--runs N]

The archive is written to FOLDER unless it is there. Times are medians of whole processes, start-up included. The
pipeline runs with one BLAS thread, as docs/beam.md advises and the command does. Neither makes a report.
"""

import argparse
import os
import shutil
import statistics
import sys
from pathlib import Path

from processes import COMMAND, measure
from workloads import SHAPES

PIPELINE = """
import sys
import apache_beam as beam
from beam_correl import CorrelCluster, Options, ReadArchive, WriteTables

archive, horizon, segment, output = sys.argv[1:]
options = Options(horizon=horizon, segment=segment)
with beam.Pipeline("FnApiRunner") as pipeline:
    pipeline | ReadArchive(archive, options) | CorrelCluster(options) | WriteTables(output)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--workload", choices=SHAPES, default="wide")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    shape, folder = SHAPES[arguments.workload], arguments.folder / arguments.workload
    archive, results = folder / "wide.parquet", folder / "results"
    if not archive.exists():
        measure(sys.executable, Path(__file__).with_name("workloads.py"), arguments.workload, folder)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    lengths = f"--horizon={shape.horizon}", f"--segment={shape.segment}"
    ways = {
        "the command": (COMMAND, "cluster", archive, *lengths, "--no-report", "--output"),
        "a pipeline": (sys.executable, "-c", PIPELINE, archive, shape.horizon, shape.segment),
    }
    costs = {way: [] for way in ways}
    for _ in range(arguments.runs):
        for way, words in ways.items():
            shutil.rmtree(results, ignore_errors=True)
            costs[way].append(measure(*words, results))
    seconds = {way: statistics.median(cost.seconds for cost in some) for way, some in costs.items()}
    print(f"| `{arguments.workload}` through | time | ratio | memory |\n|---|---|---|---|")
    for way, some in costs.items():
        ratio, megabytes = seconds[way] / seconds["the command"], max(cost.megabytes for cost in some)
        print(f"| {way} | {seconds[way]:.1f} s | {ratio:.2f} | {megabytes:,.0f} MB |")


if __name__ == "__main__":
    main()
