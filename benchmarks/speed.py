"""Time `beam-correl cluster`, which finds k, beside the fastest peer, which is told it.

    python benchmarks/speed.py FOLDER [paper wide gaps long huge] [--runs N] [--scripts DIR]

The archives (2.2 GB) are written to FOLDER unless they are there. Times are medians of whole
processes, start-up included. `--scripts` names a folder with other workloads.py and peers.py.
"""

import argparse
import shutil
import statistics
import sys
from pathlib import Path

from processes import COMMAND, measure
from workloads import SHAPES

CASES = {
    "paper": ("paper", 0),
    "wide": ("wide", 0),
    "gaps": ("wide", 0.02),
    "long": ("long", 0),
    "huge": ("huge", 0),
}

SCORE = """
import sys, numpy as np, pandas as pd
from sklearn.metrics import adjusted_rand_score

results, truth = sys.argv[1:]
truth = pd.read_parquet(truth).set_index("stream")
rows = pd.read_parquet(f"{results}/assignments", columns=["window_start", "window_end", "stream", "cluster"])
middle = rows.window_start.min() + (rows.window_end.max() - rows.window_start.min()) / 2
scores = []
for (start, end), window in rows.groupby(["window_start", "window_end"]):
    period = "before" if start + (end - start) / 2 < middle else "after"
    scores.append(adjusted_rand_score(truth[period][window.stream], window.cluster))
print(f"{np.mean(scores):.3f}")
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scripts", type=Path, default=Path(__file__).parent)
    arguments = parser.parse_args()

    print(
        "| workload | beam-correl | fastest peer | ratio | memory | peer's | index |"
        + "\n"
        + "|---" * 7
        + "|"
    )
    for case in arguments.cases:
        (name, gaps), folder = CASES[case], arguments.folder / case
        shape, archive, results = SHAPES[name], folder / "wide.parquet", folder / "results"
        if not archive.exists():
            measure(sys.executable, arguments.scripts / "workloads.py", name, folder, "--gaps", gaps)
        lengths = "--horizon", shape.horizon, "--segment", shape.segment

        def peer(which, archive=archive, lengths=lengths, k=shape.k):
            script, labels = arguments.scripts / "peers.py", archive.with_name("peer.parquet")
            return measure(sys.executable, script, which, archive, labels, *lengths, "--k", k)

        # FasterPAM's matrix of 50,000 streams would take 20 GB.
        tried = {
            p: peer(p) for p in ["sklearn-kmeans", "numpy-fasterpam"][: 1 if shape.streams > 10_000 else 2]
        }
        fastest = min(tried, key=tried.get)
        ours, theirs = [], [tried[fastest]]
        for run in range(arguments.runs):
            shutil.rmtree(results, ignore_errors=True)
            ours.append(measure(COMMAND, "cluster", archive, *lengths, "--output", results))
            theirs += [peer(fastest)] if run else []
        our, their = (statistics.median(cost.seconds for cost in costs) for costs in (ours, theirs))
        index = measure(sys.executable, "-c", SCORE, results, folder / "truth.parquet").printed.strip()
        print(
            f"| {case} | {our:.1f} s | {their:.1f} s, {fastest} | {their / our:.1f}x | "
            f"{max(cost.megabytes for cost in ours):,.0f} MB | {theirs[0].megabytes:,.0f} MB | {index} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
