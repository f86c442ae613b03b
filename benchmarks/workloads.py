"""Archives with planted clusters, in which one stream in twenty changes cluster halfway.

    python benchmarks/workloads.py NAME DIR [--seed N] [--gaps SHARE]

Writes DIR/wide.parquet, and DIR/truth.parquet with each stream's cluster `before` and `after`.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

COMMON_SHARE = 0.1
ROW_GROUP_VALUES = 16_000_000


class Shape(NamedTuple):
    streams: int
    ticks: int
    horizon: int
    segment: int
    k: int


SHAPES = {
    "paper": Shape(100, 65_536, 2_048, 64, 5),
    "wide": Shape(2_000, 20_480, 1_024, 64, 20),
    "long": Shape(200, 524_288, 65_536, 4_096, 8),
    "huge": Shape(50_000, 1_440, 360, 15, 40),
}


def row_groups(shape, truth, gaps, rng):
    """Unit-variance mixtures of a cluster's signal, a common one and noise, each moved and stretched."""
    own_share = rng.uniform(0.5, 0.85, (shape.streams, 1)) ** 2
    centre, stretch = rng.uniform(-1000, 1000, own_share.shape), np.exp(rng.standard_normal(own_share.shape))
    for period, seconds in zip(("before", "after"), np.split(np.arange(shape.ticks), 2), strict=True):
        height = ROW_GROUP_VALUES // shape.streams
        for some in np.split(seconds, range(height, len(seconds), height)):
            signals = rng.standard_normal((shape.k + 1, len(some)))
            values = rng.standard_normal((shape.streams, len(some))) * np.sqrt(1 - COMMON_SHARE - own_share)
            values += signals[truth[period]] * np.sqrt(own_share) + signals[-1] * np.sqrt(COMMON_SHARE)
            values = values * stretch + centre
            values[rng.random(values.shape) < gaps] = np.nan
            times = np.datetime64("2024-01-01", "ms") + 1000 * some
            yield pa.table([times, *values], ["time", *truth["stream"]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", choices=SHAPES)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--gaps", type=float, default=0)
    arguments = parser.parse_args()
    shape, rng = SHAPES[arguments.name], np.random.default_rng(arguments.seed)

    before = rng.permuted(np.resize(np.arange(shape.k), shape.streams))
    after, movers = before.copy(), rng.choice(shape.streams, shape.streams // 20, replace=False)
    after[movers] = rng.integers(shape.k, size=len(movers))
    truth = {"stream": [f"stream-{i:05}" for i in range(shape.streams)], "before": before, "after": after}
    arguments.folder.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(truth), arguments.folder / "truth.parquet")

    tables = row_groups(shape, truth, arguments.gaps, rng)
    first = next(tables)
    with pq.ParquetWriter(arguments.folder / "wide.parquet", first.schema, use_dictionary=False) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


if __name__ == "__main__":
    main()
