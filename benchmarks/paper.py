"""Figures 13 to 18 of Chen's "Clustering Parallel Data Streams" (2009), done again.

    python benchmarks/paper.py [all|quality|timing] [--cities FOLDER] [--images DIR] [--tiny]

`quality` is figures 13, 15, 16 and 18, and `timing` is 14 and 17. Each prints a table and writes a plot.
FOLDER holds wide.parquet (time, and a column per city) and labels.csv (stream, label), for figure 13.
"""

import argparse
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import paper_methods as methods
from matplotlib.figure import Figure
from memory_index import MemoryIndex
from paper_data import VARIANTS, cities, synthetic
from paper_literal import literal_windows
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix
from threadpoolctl import threadpool_limits

import beam_correl
from beam_correl.baselines import AdaptiveCluster
from beam_correl.core.options import IndexOptions

K = 5
NOISE_SHARES = (0.5, 1, 1.5, 2, 3, 4)  # one for each of the six synthetic sets
INITIAL_KS = (2, 3, 4, 6, 8, 10, 20)
MAX_HORIZON = 1024
OURS, OURS_FINDING_K, LITERAL = "beam-correl", "beam-correl, finding k", "Chen's formulas as printed"


@dataclass(frozen=True)
class Size:
    streams: int = 100
    ticks: int = 65_536
    horizon: int = 2048
    segment: int = 256
    repeats: int = 20

    def synthetic(self, k: int, seed: int, **options):
        return synthetic(self.streams, self.ticks, k, seed, **options)


TINY = Size(streams=24, ticks=1280, horizon=512, segment=128, repeats=1)


@dataclass(frozen=True)
class Panel:
    title: str
    table: pd.DataFrame  # a row for each line, and a column for each x; the columns' name labels the axis
    is_plotted: bool = True
    is_logarithmic: bool = False
    shares_scale: bool = False
    printed: slice | None = None  # the columns to print, if not all


def frame(rows: dict, name: str, columns) -> pd.DataFrame:
    return pd.DataFrame(rows.values(), list(rows), pd.Index(columns, name=name))


def contenders(coefficients: int) -> dict[str, Callable]:
    return {
        OURS: methods.product,
        OURS_FINDING_K: methods.product_finding_k,
        LITERAL: methods.literal,
        "DFT-cluster": partial(methods.dft, coefficients=coefficients),
        "DFT-cluster, with restarts": partial(methods.dft, coefficients=coefficients, restarts=3),
        "DFT-cluster, finding k from 5": partial(methods.dft, coefficients=coefficients, adapt_k=True),
        "ADAPTIVE-cluster": methods.adaptive,
        "ADAPTIVE-cluster, standardised": partial(methods.adaptive, standardise=True),
        "Snapshot deviation": methods.deviation,
    }


def mean_index(truth: np.ndarray, windows) -> float:
    return float(np.mean([adjusted_rand_score(truth, labels) for labels in windows]))


def mean_purity(truth: np.ndarray, windows) -> float:
    """The share of streams that have their cluster's commonest label."""
    return float(np.mean([contingency_matrix(truth, w).max(axis=0).sum() / len(truth) for w in windows]))


def figure_13(folder: Path) -> list[Panel]:
    (values, regions), counts = cities(folder), (2, 4, 6, 12, 24)
    print(f"{values.shape[1]} cities, {len(values):,} days, {regions.max() + 1} regions")
    runs = {
        name: [list(method(values, 360, 360 // count, K)) for count in counts]
        for name, method in contenders(30).items()
    }
    found = np.mean([len(set(labels)) for run in runs[OURS_FINDING_K] for labels in run])
    print(f"When it finds k, beam-correl has {found:.1f} clusters on average")
    return [
        Panel(title, frame({n: [score(regions, run) for run in runs[n]] for n in runs}, "segments", counts))
        for title, score in (("Purity", mean_purity), ("Adjusted Rand index", mean_index))
    ]


def figure_14(size: Size) -> list[Panel]:
    """Over the whole of each set. Ours is the whole job, with reading the table, Beam and the result tables."""
    timed = {name: contenders(250)[name] for name in (OURS, OURS_FINDING_K, LITERAL, "DFT-cluster")}
    timed["DFT-cluster, 1,024 coefficients"] = partial(methods.dft, coefficients=1024)
    timed[f"{OURS}, core model"] = methods.core_model
    rows: dict[str, list[float]] = {name: [] for name in timed}
    for seed, share in enumerate(NOISE_SHARES):
        values, _ = size.synthetic(K, seed, share=share)
        for name, method in timed.items():

            def run(some: np.ndarray, method: Callable = method) -> None:
                deque(method(some, size.horizon, size.segment, K), 0)

            run(values[: size.horizon])  # pays for imports
            rows[name].append(milliseconds(partial(run, values)) / (size.ticks // size.segment))
    return [Panel("Milliseconds per segment", frame(rows, "data set", range(1, 7)), is_logarithmic=True)]


def figure_15(size: Size) -> list[Panel]:
    def scores(sets: list) -> dict[str, list[float]]:
        return {
            name: [mean_index(truth, method(values, size.horizon, size.segment, K)) for values, truth in sets]
            for name, method in contenders(250).items()
        }

    by_noise = scores([size.synthetic(K, seed, share=share) for seed, share in enumerate(NOISE_SHARES)])
    by_variant = scores([size.synthetic(K, 0, variant=variant) for variant in VARIANTS[1:]])
    return [
        Panel("Adjusted Rand index", frame(by_noise, "noise ÷ prototype", NOISE_SHARES)),
        Panel("Adjusted Rand index", frame(by_variant, "generator", VARIANTS[1:]), is_plotted=False),
    ]


def figure_16(size: Size) -> list[Panel]:
    values, _ = synthetic(size.streams, size.horizon + 59 * size.segment, 3, seed=0)
    lengths = values, size.horizon, size.segment
    runs = {
        OURS: lambda k: methods.product(*lengths, None, initial_k=k),
        LITERAL: lambda k: literal_windows(*lengths, k, adjust=True),
    }
    panels = []
    for name, run in runs.items():
        rows = {f"from k = {k}": [len(set(labels)) for labels in run(k)] for k in INITIAL_KS}
        table = frame(rows, "window", range(1, 61))
        print(f"{name}: k = 3 in {(table == 3).mean(axis=None):.0%} of the windows")
        panels.append(Panel(f"Clusters: {name}", table, shares_scale=True, printed=slice(0, None, 11)))
    return panels


def figure_17(size: Size) -> list[Panel]:
    """Both take 100 ticks at a time. The query is for the last 1,000 ticks; times are the best of five."""

    def ours(pieces: list[np.ndarray]) -> Callable:
        index = MemoryIndex(IndexOptions(max_horizon=MAX_HORIZON, segments=20), whole_segments=True)
        for piece in pieces:
            index.append(piece.T)
        return partial(index.query, 1000, k=K)

    def rival(pieces: list[np.ndarray]) -> Callable:
        model = AdaptiveCluster()
        for piece in pieces:
            model.partial_fit(piece)
        return partial(model.query, K, 1000)

    lengths = range(1000, 10_001, 1000)[: size.repeats + 1]
    sets = [np.split(synthetic(size.streams, n, K, seed=n)[0], n // 100) for n in lengths]
    learners = {"beam-correl's CORREL-COD": ours, "ADAPTIVE-cluster": rival}
    online = {name: [milliseconds(partial(learn, s), 5) for s in sets] for name, learn in learners.items()}
    query = {name: [milliseconds(learn(s), 5) for s in sets] for name, learn in learners.items()}
    return [
        Panel("Milliseconds to summarise", frame(online, "ticks", lengths)),
        Panel("Milliseconds for a query", frame(query, "ticks", lengths)),
    ]


def figure_18(size: Size) -> list[Panel]:
    """G of the exact window's clusters over G of the summary's, both measured on the exact window."""
    counts, random = (12, 16, 20, 30, 40), np.random.default_rng(0)
    ratios: dict[str, dict[str, list[float]]] = {"1/ρ": {}, "1 − ρ": {}}
    for seed, share in enumerate((0.5, 1)):
        values, _ = synthetic(size.streams, 4 * MAX_HORIZON, K, seed, share=share)
        indexes = [
            MemoryIndex(IndexOptions(max_horizon=MAX_HORIZON, segments=count), whole_segments=True)
            for count in counts
        ]
        stops = np.unique(random.integers(MAX_HORIZON, len(values), size.repeats))
        objectives = []
        for start, stop in zip([0, *stops], stops, strict=False):
            horizon = int(random.integers(MAX_HORIZON // 4, MAX_HORIZON))
            window = values[stop - horizon : stop]
            exact = beam_correl.cluster(
                methods.as_table(window), horizon=horizon, segment=horizon, k=K, time_format="ticks"
            )
            medoids = [[int(name[1:]) for name in exact.assignments["medoid"].to_pylist()]]
            for index in indexes:
                index.append(values[start:stop].T)
                found = index.query(horizon, k=K).assignments
                rows = np.array(found.streams, int)
                medoids.append(rows[found.medoid][np.argsort(rows)])
            correlations = np.corrcoef(window.T)[np.arange(size.streams), medoids]
            # 1/ρ has a pole at zero, where one stream would outweigh all the rest.
            objectives.append(
                [(1 / np.maximum(correlations, 0.1)).sum(axis=1), (1 - correlations).sum(axis=1)]
            )
        for table, sums in zip(ratios.values(), np.swapaxes(objectives, 0, 1), strict=True):
            table[f"noise {share}, mean"] = (sums[:, :1] / sums[:, 1:]).mean(axis=0)
            table[f"noise {share}, worst"] = (sums[:, :1] / sums[:, 1:]).min(axis=0)
    return [Panel(f"G raw ÷ G COD, with {d}", frame(rows, "segments", counts)) for d, rows in ratios.items()]


def milliseconds(work: Callable[[], object], tries: int = 1) -> float:
    times = []
    for _ in range(tries):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1000 * min(times)


def print_table(panel: Panel) -> None:
    table = panel.table.iloc[:, panel.printed or slice(None)]
    print(f"\n| {panel.title}, by {table.columns.name} |", *(f"{x} |" for x in table.columns))
    print("|---|" + "--:|" * table.shape[1])
    for name, row in table.iterrows():
        print(f"| {name} |", *(f"{x:.3f} |" if isinstance(x, float) else f"{x} |" for x in row), flush=True)


def plot(panels: list[Panel], path: Path) -> None:
    figure = Figure((3 + 4 * len(panels), 3.2), dpi=80, layout="constrained")
    shares_scale = all(panel.shares_scale for panel in panels)
    (row_of_axes,) = figure.subplots(1, len(panels), squeeze=False, sharey=shares_scale)
    for axes, panel in zip(row_of_axes, panels, strict=True):
        for name, row in panel.table.iterrows():
            width = 2.5 if str(name).startswith(OURS) else 1.2
            axes.plot(row.index, row, label=name, linewidth=width, marker="." if len(row) < 20 else None)
        axes.set(title=panel.title, xlabel=panel.table.columns.name)
        axes.set_yscale("log" if panel.is_logarithmic else "linear")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mode", nargs="?", default="all", choices=("all", "quality", "timing"))
    parser.add_argument("--cities", type=Path, metavar="FOLDER")
    parser.add_argument(
        "--images", type=Path, metavar="DIR", default=Path(__file__).parents[1] / "docs/images"
    )
    parser.add_argument("--tiny", action="store_true", help="only check that it runs")
    arguments = parser.parse_args()
    size = TINY if arguments.tiny else Size()
    figures = {14: figure_14, 15: figure_15, 16: figure_16, 17: figure_17, 18: figure_18}
    arguments.images.mkdir(parents=True, exist_ok=True)
    for number in {"quality": (13, 15, 16, 18), "timing": (14, 17), "all": range(13, 19)}[arguments.mode]:
        print(f"\n## Figure {number}\n")
        if number == 13 and not arguments.cities:
            print("Skipped: it needs the city temperatures, from --cities FOLDER.")
            continue
        with threadpool_limits(1):
            panels = figure_13(arguments.cities) if number == 13 else figures[number](size)
        for panel in panels:
            print_table(panel)
        plot([panel for panel in panels if panel.is_plotted], arguments.images / f"figure-{number}.png")


if __name__ == "__main__":
    main()
