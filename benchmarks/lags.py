"""Time `--max-lag 8` on `wide`, beside the same job without it, and beside tslearn's KShape, which is told k.

    pip install tslearn
    python benchmarks/lags.py FOLDER [--runs N] [--windows N]

The streams are first delayed by 0 to 8 ticks. KShape is spared a cold start: it begins from a member of each
planted cluster, then starts each window from the one before, and stops after two rounds. It is timed on a few windows
after the first, and that is scaled to them all.
"""

import argparse
import shutil
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from processes import COMMAND, measure
from sklearn.metrics import adjusted_rand_score
from workloads import SHAPES

MAX_LAG, SHAPE = 8, SHAPES["wide"]


def kshape(frame, truth, windows):
    """Its seconds for a window, and its index in the last."""
    from tslearn.clustering import KShape
    from tslearn.preprocessing import TimeSeriesScalerMeanVariance

    start, seconds = None, []
    for first in range(0, (windows + 1) * SHAPE.segment, SHAPE.segment):
        began = time.perf_counter()
        rows = TimeSeriesScalerMeanVariance().fit_transform(frame[first : first + SHAPE.horizon].T.to_numpy())
        start = rows[np.unique(truth.before, return_index=True)[1]] if start is None else start
        model = KShape(SHAPE.k, init=start, max_iter=2).fit(rows)
        start = model.cluster_centers_
        seconds.append(time.perf_counter() - began)
    return statistics.mean(seconds[1:]), adjusted_rand_score(truth.before, model.labels_)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--windows", type=int, default=2)
    arguments = parser.parse_args()
    folder = arguments.folder / "wide"
    plain, delayed, results = folder / "wide.parquet", folder / "delayed.parquet", folder / "results"
    if not plain.exists():
        measure(sys.executable, Path(__file__).with_name("workloads.py"), "wide", folder)
    frame = pd.read_parquet(plain).set_index("time")
    truth = pd.read_parquet(folder / "truth.parquet").set_index("stream").loc[frame.columns]
    truth["delay"] = np.random.default_rng(0).integers(MAX_LAG + 1, size=len(truth))
    frame = pd.DataFrame({name: np.roll(frame[name], by) for name, by in truth.delay.items()}, frame.index)
    frame.reset_index().to_parquet(delayed, use_dictionary=False, row_group_size=8_000)

    def run(archive, *options):
        shutil.rmtree(results, ignore_errors=True)
        lengths = "--horizon", SHAPE.horizon, "--segment", SHAPE.segment
        return measure(COMMAND, "cluster", archive, *lengths, "--output", results, *options).seconds

    lagged = "--max-lag", MAX_LAG
    turns = [(run(plain), run(plain, *lagged), run(delayed, *lagged)) for _ in range(arguments.runs)]
    without, in_step, with_delays = map(statistics.median, zip(*turns, strict=True))
    latest, count = pd.read_parquet(results / "latest"), len(pd.read_parquet(results / "windows"))
    exact = latest.lag == truth.delay[latest.stream].to_numpy() - truth.delay[latest.medoid].to_numpy()
    index = adjusted_rand_score(truth.after[latest.stream], latest.cluster)
    print(f"without --max-lag: {without:.1f} s\nwith it, and no delays: {in_step:.1f} s")
    print(
        f"with it, and delays: {with_delays:.1f} s, index {index:.3f}, {exact.mean():.1%} of lags exact",
        flush=True,
    )
    if arguments.windows:
        each, index = kshape(frame, truth, arguments.windows)
        print(
            f"KShape: {each:.1f} s a window, {each * count / with_delays:,.0f} times as long, index {index:.3f}"
        )


if __name__ == "__main__":
    main()
