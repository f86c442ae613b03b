"""Time each feature through the command, the Python API and the PTransforms, on a small input and a large one.

    python benchmarks/features.py [small large] [--only FEATURE ...]

The inputs are prices with heavy tails, a common mode, a daily cycle and 1% of gaps. The command's times include its
start-up, and the others do not.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import apache_beam as beam
import numpy as np
import pandas as pd
from processes import COMMAND, measure

import beam_correl
from beam_correl.core.options import flag
from beam_correl.sklearn import CorrelAgglomeration

SIZES = {"small": (60, 2_400), "large": (1_200, 7_200)}  # streams and hours
LENGTHS = {"horizon": 480, "segment": 40}
JOBS = {
    "defaults": {},
    "no transform": {"transform": "none"},
    "transform_for": {"transform_for": "s00*=diff"},
    "season": {"season": "1d"},
    "calendar lengths": {"horizon": "2mo", "segment": "1mo"},
    "max_lag": {"max_lag": 4},
}


def prices(streams, ticks):
    rng = np.random.default_rng(streams)
    signals = rng.standard_t(4, (ticks, 9))
    changes = signals[:, np.arange(streams) % 8] + 0.5 * signals[:, 8:] + rng.standard_t(4, (ticks, streams))
    changes += 0.3 * np.sin(np.arange(ticks) * np.pi / 12)[:, None]
    values = np.where(rng.random(changes.shape) < 0.01, np.nan, 50 * np.exp(changes.cumsum(axis=0) / 300))
    times = pd.date_range("2023-01-01", periods=ticks, freq="h", name="time")
    return pd.DataFrame(values, times, [f"s{i:04}" for i in range(streams)])


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def command(*words, **options):
    flags = (word for name, value in options.items() for word in (flag(name), value))
    return measure(COMMAND, *words, *flags).seconds


def pipeline(path, output, options):
    options = beam_correl.Options(**options)
    with beam.Pipeline() as running:
        rows = running | beam_correl.ReadArchive([str(path)], options)
        _ = rows | beam_correl.CorrelCluster(options) | beam_correl.WriteTables(output)


def rows_of(frame, folder):
    """Each feature, with a way to time it through each interface that has it."""
    path, revised, out = folder / "prices.parquet", frame.copy(), folder / "out"
    frame.to_parquet(path)
    revised.iloc[-200, 0] *= 1.1
    revised.to_parquet(folder / "revised.parquet")
    frame.reset_index().to_feather(folder / "prices.feather")
    np.save(folder / "prices.npy", frame.to_numpy())

    def fresh():
        shutil.rmtree(out, ignore_errors=True)
        return out

    def job(source, table, options):
        return (
            lambda: command("cluster", source, output=fresh(), **options),
            lambda: seconds(lambda: beam_correl.cluster(table, **options)),
            lambda: seconds(lambda: pipeline(source, fresh(), options)),
        )

    yield from ((name, job(path, frame, LENGTHS | options)) for name, options in JOBS.items())
    yield "Feather", job(folder / "prices.feather", folder / "prices.feather", LENGTHS)
    yield "numpy", job(folder / "prices.npy", frame.to_numpy(), LENGTHS)
    result, day = beam_correl.cluster(frame, output=fresh(), **LENGTHS), frame.index[-900]

    def walk():
        return [result.covariances(at=end) for end in result.windows.window_end[:: len(result.windows) // 12]]

    for name, (words, work) in {
        "changes": (("show", out, "--changes"), result.changes),
        "neighbours": (("show", out, "--neighbours"), result.neighbours),
        "report": (("report", out), lambda: result.save_report(folder / "page.html")),
        "a revision": (
            ("cluster", folder / "revised.parquet", "--output", out, "--resume"),
            lambda: beam_correl.cluster(frame, output=out, resume=True),
        ),
        "open_results": ((), lambda: beam_correl.open_results(out)),
        "correlations": ((), result.correlations),
        "an earlier linkage": ((), lambda: result.linkage(at=day)),
        "a walk through 13 windows": ((), walk),
        "heatmap": ((), result.plot.heatmap),
        "CorrelAgglomeration": ((), lambda: CorrelAgglomeration().fit_transform(frame.diff())),
    }.items():
        yield name, (words and (lambda words=words: command(*words)), lambda work=work: seconds(work), None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sizes", nargs="*", default=list(SIZES))
    parser.add_argument("--only", nargs="*", default=[])
    arguments = parser.parse_args()
    print("| input | feature | command | API | PTransform |\n|---|---|--:|--:|--:|")
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as folder:
            for name, ways in rows_of(prices(*SIZES[size]), Path(folder)):
                if name in (arguments.only or [name]):
                    cells = (f"{way():.2f} s" if way else "" for way in ways)
                    print(f"| {size} | {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
