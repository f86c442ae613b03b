"""Clustering on demand: how good its answers are, and how quick.

    python benchmarks/ondemand.py quality DATA
    python benchmarks/ondemand.py speed ARCHIVE PEERS

DATA holds city-temperatures/wide.parquet and sp500/wide.parquet. ARCHIVE is the `long` workload's
wide.parquet, and PEERS the script whose `PEERS` maps names to the usual ways of clustering a window.
"""

import argparse
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from memory_index import MemoryIndex

from beam_correl import InputError, index, open_store
from beam_correl.core.block import Block
from beam_correl.core.options import IndexOptions, SearchOptions
from beam_correl.model.ccr.forms import FactorCcr, Fading
from beam_correl.model.results import WindowResult
from beam_correl.ondemand.cover import Cover
from beam_correl.read.archive import open_archive

MAX_HORIZON, SHORTEST = 1024, 16
DRAWS = {
    "uniform": lambda rng, count: rng.integers(SHORTEST, MAX_HORIZON + 1, count),
    "log-uniform": lambda rng, count: np.geomspace(SHORTEST, MAX_HORIZON, 10_000)[
        rng.integers(10_000, size=count)
    ].round(),
}


def planted(streams: int, ticks: int, k: int, seed: int = 0) -> np.ndarray:
    """Every 128 ticks one stream in ten moves to another cluster, so that the range covered matters."""
    rng = np.random.default_rng(seed)
    labels, loading, stretches = np.arange(streams) % k, rng.uniform(0.5, 0.85, (streams, 1)), []
    for _ in range(0, ticks, 128):
        signal, noise = rng.standard_normal((k, 128))[labels], rng.standard_normal((streams, 128))
        stretches.append(loading * signal + np.sqrt(1 - loading**2) * noise)
        labels = np.where(rng.random(streams) < 0.1, rng.integers(k, size=streams), labels)
    return np.concatenate(stretches, axis=1)[:, :ticks]


def distances(result: WindowResult, asked: np.ndarray) -> pd.Series:
    """1 - each clustered stream's correlation with its medoid, computed by pandas on the ticks asked for."""
    rows = np.array(result.assignments.streams, int)
    clustered = result.assignments.medoid >= 0
    streams, medoids = rows[clustered], rows[result.assignments.medoid[clustered]]
    left, right = (pd.DataFrame(asked[which].T, columns=streams) for which in (streams, medoids))
    with np.errstate(all="ignore"):
        return 1 - left.corrwith(right)


def quality_ratios(values: np.ndarray, k: int, segments: int, draw: Callable, count: int) -> np.ndarray:
    """G of the raw ticks over G on demand, at random moments. Columns: whole segments, and the default."""
    rng, options = np.random.default_rng(0), IndexOptions(max_horizon=MAX_HORIZON, segments=segments)
    indexes = [MemoryIndex(options, whole_segments) for whole_segments in (True, False)]
    moments = np.sort(rng.choice(np.arange(MAX_HORIZON, values.shape[1] + 1), count, replace=False))
    names, ratios = tuple(f"{row:06}" for row in range(len(values))), []
    for before, now, horizon in zip([0, *moments], moments, draw(rng, count).astype(int), strict=False):
        asked = values[:, now - horizon : now]
        rows = FactorCcr(Block(np.arange(horizon), names, asked), Fading())
        raw = distances(Cover([rows]).cluster(SearchOptions(k=k)), asked)
        for one in indexes:
            one.append(values[:, before:now])
            try:
                both = pd.concat([raw, distances(one.query(horizon, k), asked)], axis=1).dropna().sum()
            except InputError:  # no whole segments come near the range
                both = [np.nan, 1]
            ratios.append(both[0] / both[1])
    return np.reshape(ratios, (count, 2))


def quality(arguments: argparse.Namespace) -> None:
    def read(name: str) -> pd.DataFrame:
        return pd.read_parquet(arguments.data / name / "wide.parquet").set_index("time").dropna(how="all")

    cases = [
        ("planted", planted(100, 4096, 5), 5),
        ("city temperatures", read("city-temperatures").to_numpy().T, 7),
        ("S&P 500 log-returns", np.log(read("sp500")).diff()[1:].to_numpy().T, 11),
    ]
    print(
        "| data | k | w | whole segments, mean | 5th percentile | refused | default, mean |\n"
        + "|---" * 7
        + "|"
    )
    for name, values, k in cases:
        for kind, draw in DRAWS.items():
            whole, default = quality_ratios(values, k, arguments.segments, draw, arguments.queries).T
            figures = f"{np.nanmean(whole):.3f} | {np.nanpercentile(whole, 5):.3f} | {np.isnan(whole).sum()}"
            figures += f" | {default.mean():.3f}"
            print(f"| {name} | {k} | {kind} | {figures} |", flush=True)


def seconds(work: Callable[[], object], repeats: int) -> float:
    """The median."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def last_ticks(archive: Path, ticks: int) -> np.ndarray:
    """Streams by ticks, reading only the row groups that hold them."""
    file, groups, rows = pq.ParquetFile(archive), [], 0
    while rows < ticks:
        groups.insert(0, file.num_row_groups - 1 - len(groups))
        rows += file.metadata.row_group(groups[0]).num_rows
    table = file.read_row_groups(groups).slice(rows - ticks)
    return np.stack([column.to_numpy() for column in table.columns[1:]])


def query_speed(arguments: argparse.Namespace, store: Path) -> None:
    archive, horizon, k = arguments.archive, arguments.horizon, arguments.k

    def read_all() -> None:
        with open_archive([str(archive)]) as opened:
            for _ in opened.batches():
                pass

    build = partial(index, archive, store, overwrite=True, max_horizon=horizon, segments=arguments.segments)
    print(f"Reading the archive: {seconds(read_all, 3):.2f} s. Indexing it: {seconds(build, 3):.2f} s.")
    size = sum(file.stat().st_size for file in store.rglob("*") if file.is_file())
    print(f"The store: {size / 1e6:.1f} MB, {size / archive.stat().st_size:.2%} of the archive.")

    window, makers = last_ticks(archive, horizon), runpy.run_path(str(arguments.peers))["PEERS"]
    for make in makers.values():
        make(k)(window[:, :100])  # so that no import is timed
    tried = {name: seconds(partial(make(k), window), 1) for name, make in makers.items()}
    fastest = min(tried, key=tried.__getitem__)
    peer = seconds(lambda: makers[fastest](k)(last_ticks(archive, horizon)), 5)
    print(f"Reading {horizon:,} ticks and running {fastest} once: {1000 * peer:.0f} ms.")

    opened = open_store(store)
    for name, get in (
        ("a store opened for it", partial(open_store, store)),
        ("a store kept open", lambda: opened),
    ):
        for given in k, None:
            ours = seconds(lambda get=get, given=given: get().query(horizon, k=given).assignments, 21)
            print(
                f"A query on {name}, k {given or 'found'}: {1000 * ours:.1f} ms, {peer / ours:.0f}x quicker."
            )
    words = [sys.executable, "-m", "beam_correl", "query", str(store), "--horizon", str(horizon)]
    print(
        f"The query command: {seconds(partial(subprocess.run, words, check=True, capture_output=True), 5):.2f} s."
    )


def indexing_speed(arguments: argparse.Namespace, folder: Path) -> None:
    """With the horizon as long as the archive, no tick can be passed over."""
    streams, archive = 50, folder / "ticks.parquet"
    print(
        f"\n| ticks of {streams} streams | L = 1,024 | µs a tick | L = all | µs a tick |\n|---|---|---|---|---|"
    )
    for ticks in (size for size in (10**3, 10**4, 10**5, 10**6) if size <= arguments.most_ticks):
        columns = {f"s{row}": values for row, values in enumerate(planted(streams, ticks, 5))}
        pq.write_table(
            pa.table({"time": np.arange(ticks), **columns}), archive, 100_000, use_dictionary=False
        )
        build = partial(index, archive, folder / "ticks", overwrite=True, segments=20)
        times = [seconds(partial(build, max_horizon=horizon), 3) for horizon in (1024, ticks)]
        print(f"| {ticks:,} |", *(f"{t:.2f} s | {1e6 * t / ticks:.1f} |" for t in times), flush=True)


def speed(arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        query_speed(arguments, Path(folder) / "store")
        indexing_speed(arguments, Path(folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    modes = parser.add_subparsers(required=True)
    of_quality, of_speed = modes.add_parser("quality"), modes.add_parser("speed")
    of_quality.add_argument("data", type=Path)
    of_quality.add_argument("--queries", type=int, default=200, help="for each row of the table")
    of_speed.add_argument("archive", type=Path)
    of_speed.add_argument("peers", type=Path)
    of_speed.add_argument("--horizon", type=int, default=65_536)
    of_speed.add_argument("--k", type=int, default=8)
    of_speed.add_argument("--most-ticks", type=int, default=10**6)
    for mode, run in (of_quality, quality), (of_speed, speed):
        mode.add_argument("--segments", type=int, default=20)
        mode.set_defaults(run=run)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
