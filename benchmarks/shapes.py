"""Time long input of awkward shapes: many groups, names that keep changing, and a million streams.

    python benchmarks/shapes.py FOLDER [fleet churn million] [--runs N] [--scale X]

fleet    1,000 groups of 30 streams for 1,440 ticks, beside a script that is told k.
churn    50 streams at a time for 40,000 ticks, each renamed after 100; beside the same values under 50 names.
million  1,000,000 streams for 180 ticks.

The archives (2.5 GB) are written to FOLDER unless they are there. Times are medians of whole processes.
"""

import argparse
import shutil
import statistics
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from processes import COMMAND, measure

OPTIONS = {
    "fleet": ("--group-column", "site", "--horizon", 360, "--segment", 60),
    "churn": ("--horizon", 120, "--segment", 60),
    "stable": ("--horizon", 120, "--segment", 60),
    "million": ("--horizon", 120),
}
FLEET_STREAMS, FLEET_K = 30, 3
ROWS_PER_WRITE = 4_000_000


def write(name: str, path: str, scale: str) -> None:
    """Rows in time order. Each column follows one signal, and has a name at each tick."""
    columns, ticks, signals = {
        "fleet": (int(1_000 * float(scale)) * FLEET_STREAMS, 1_440, int(1_000 * float(scale)) * FLEET_K),
        "million": (int(1_000_000 * float(scale)), 180, 20),
    }.get(name, (50, int(40_000 * float(scale)), 3))
    rng, column = np.random.default_rng(0), np.arange(columns)
    site = column // FLEET_STREAMS
    followed = FLEET_K * site + column % FLEET_K if name == "fleet" else column % signals
    lives = ticks // 100 + 2 if name == "churn" else 1
    names = pa.array([f"series-{i}" for i in range(FLEET_STREAMS if name == "fleet" else columns * lives)])
    writer = None
    for some in np.array_split(np.arange(ticks), -(-ticks * columns // ROWS_PER_WRITE)):
        values = rng.standard_normal((len(some), signals))[:, followed]
        values += 100 + 0.7 * rng.standard_normal(values.shape)
        life = (some[:, None] + 2 * column) // 100 if name == "churn" else np.zeros((len(some), 1), int)
        rows = {"time": (np.datetime64("2024-01-01", "ms") + 60_000 * some).repeat(columns)}
        if name == "fleet":
            rows["site"] = pa.array([f"site-{i}" for i in site]).take(np.tile(column, len(some)))
        rows |= {
            "stream": names.take((life * columns + column).ravel() % len(names)),
            "value": values.ravel(),
        }
        writer = writer or pq.ParquetWriter(path, pa.table(rows).schema)
        writer.write_table(pa.table(rows))
    writer.close()


def fleet_peer(path: str, output: str) -> None:
    """One pivot for all groups; then a matrix and FasterPAM for each window, starting from the one before."""
    import kmedoids

    rows = pq.read_table(path, read_dictionary=["site", "stream"]).unify_dictionaries().combine_chunks()
    keys = [rows[name].chunk(0).dictionary_encode() for name in ("site", "stream", "time")]
    cube = np.full([len(key.dictionary) for key in keys], np.nan)
    cube[tuple(key.indices.to_numpy() for key in keys)] = rows["value"].to_numpy()
    horizon, segment, labels = OPTIONS["fleet"][3], OPTIONS["fleet"][5], []
    for values in cube:
        start = FLEET_K
        for first in range(0, values.shape[1] - horizon + 1, segment):
            found = kmedoids.fasterpam(1 - np.corrcoef(values[:, first : first + horizon]), start, n_cpu=1)
            start = found.medoids
            labels.append(found.labels)
    pq.write_table(pa.table({"cluster": np.concatenate(labels)}), output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", default=["fleet", "churn", "million"])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    results = arguments.folder / "results"

    def archive(name):
        path = arguments.folder / f"{name}-{arguments.scale:g}.parquet"
        if not path.exists():  # in a process of its own, so that this one stays small
            measure(sys.executable, __file__, "write", name, path, arguments.scale)
        return path

    def run(name):
        if name == "peer":
            return measure(
                sys.executable, __file__, "fleet_peer", archive("fleet"), arguments.folder / "peer"
            )
        shutil.rmtree(results, ignore_errors=True)
        return measure(COMMAND, "cluster", archive(name), *OPTIONS[name], "--output", results)

    print("| workload | time | memory | files |\n|---|--:|--:|--:|")
    for case in arguments.cases:
        names = {"fleet": ["peer", "fleet"], "churn": ["stable", "churn"]}.get(case, [case])
        turns = [[run(name) for name in names] for _ in range(arguments.runs)]
        for name, costs in zip(names, zip(*turns, strict=True), strict=True):
            seconds, megabytes = (
                statistics.median(one.seconds for one in costs),
                max(one.megabytes for one in costs),
            )
            files = f"{sum(path.is_file() for path in results.rglob('*')):,}" if name == case else ""
            print(f"| {name} | {seconds:.1f} s | {megabytes:,.0f} MB | {files} |", flush=True)


if __name__ == "__main__":
    step = {"write": write, "fleet_peer": fleet_peer}.get(sys.argv[1] if len(sys.argv) > 1 else "")
    step(*sys.argv[2:]) if step else main()
