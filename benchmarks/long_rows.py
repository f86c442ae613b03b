"""Time `beam-correl cluster` on shuffled long rows, beside pandas read and pivot followed by a peer.

    python benchmarks/long_rows.py FOLDER [--peer-script PEERS.py] [--peer NAME] [--rows 50000000]

The rows are written to FOLDER as Parquet and as CSV, unless they are there already. The peer script is
called as `PEERS.py NAME WIDE.parquet OUT.parquet --horizon L --segment l --k K`. Each figure is for whole
processes. The pivot's writing of WIDE.parquet, which a single script would not need, is left out.
"""

import argparse
import multiprocessing
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from processes import COMMAND, measure

CLUSTERS = 8
ROWS_PER_WRITE = 1_000_000

PIVOT = """
import sys, time
import pandas as pd

source, target = sys.argv[1:]
if source.endswith(".csv"):
    rows = pd.read_csv(source, engine="pyarrow")
else:
    rows = pd.read_parquet(source)
wide = rows.pivot(index="time", columns="stream", values="value").reset_index()
started = time.perf_counter()
wide.to_parquet(target, index=False, compression=None, use_dictionary=False)
print(time.perf_counter() - started)
"""


def write_rows(stem: Path, streams: int, ticks: int) -> None:
    """Planted clusters, one value a second, in a random order of rows."""
    rng = np.random.default_rng(0)
    signals = rng.standard_normal((CLUSTERS, ticks))
    names = pa.array([f"s{i:05d}" for i in range(streams)])
    schema = pa.schema({"time": pa.timestamp("s"), "stream": pa.string(), "value": pa.float64()})
    cells = rng.permutation(streams * ticks)
    with (
        pq.ParquetWriter(stem.with_suffix(".parquet"), schema) as parquet,
        pyarrow.csv.CSVWriter(
            stem.with_suffix(".csv"), schema, write_options=pyarrow.csv.WriteOptions(quoting_style="none")
        ) as csv,
    ):
        for first in range(0, len(cells), ROWS_PER_WRITE):
            tick, stream = np.divmod(cells[first : first + ROWS_PER_WRITE], streams)
            values = (100 + signals[stream % CLUSTERS, tick] + rng.standard_normal(len(tick))).round(4)
            table = pa.table([np.datetime64("2024-01-01", "s") + tick, names.take(stream), values], schema)
            parquet.write_table(table)
            csv.write_table(table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer-script", type=Path, default=Path(__file__).with_name("peers.py"))
    parser.add_argument("--peer", default="numpy-fasterpam")
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--streams", type=int, default=200)
    parser.add_argument("--horizon", type=int, default=65_536)
    parser.add_argument("--segment", type=int, default=4_096)
    args = parser.parse_args()

    args.folder.mkdir(parents=True, exist_ok=True)
    stem = args.folder / f"long-{args.rows}-{args.streams}"
    if not stem.with_suffix(".done").exists():
        # In a process of its own, because a child's peak memory starts from its parent's.
        writer = multiprocessing.Process(
            target=write_rows, args=(stem, args.streams, args.rows // args.streams)
        )
        writer.start()
        writer.join()
        if writer.exitcode:
            sys.exit("writing the rows failed")
        stem.with_suffix(".done").touch()

    lengths = ("--horizon", args.horizon, "--segment", args.segment)
    wide, labels, results = (args.folder / name for name in ("wide.parquet", "labels.parquet", "results"))
    print("| format | beam-correl | peak | pandas and peer | peak | ratio |\n|---|---|---|---|---|---|")
    for form in ("parquet", "csv"):
        rows = stem.with_suffix(f".{form}")
        ours, our_peak, _ = measure(COMMAND, "cluster", rows, *lengths, "--output", results, "--overwrite")
        pivot, pivot_peak, writing = measure(sys.executable, "-c", PIVOT, rows, wide)
        peer, peer_peak, _ = measure(
            sys.executable, args.peer_script, args.peer, wide, labels, *lengths, "--k", CLUSTERS
        )
        theirs = pivot - float(writing) + peer
        print(
            f"| {form} | {ours:.1f} s | {our_peak:.0f} MB | {theirs:.1f} s | "
            f"{max(pivot_peak, peer_peak):.0f} MB | {theirs / ours:.1f}x |"
        )


if __name__ == "__main__":
    main()
