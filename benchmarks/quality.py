"""How well the clusters agree with known labels, beside Leiden, and what each part of the search buys.

    python benchmarks/quality.py DATA [labels] [noise] [faults] [portfolio] [parts]

DATA holds a folder for each of the sets that docs/quality.md lists.
"""

import random
from itertools import pairwise
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from labelled import SETS, agreement, load, planted, print_row, run_sections, transformed, windows_of

import beam_correl
from beam_correl.model.search import constants

STARTS = 5  # each leaves out a further fifth of a horizon, so that the first window differs
DAYS = {"horizon": 252, "segment": 21, "transform": "none"}


def ours(frame: pd.DataFrame, name: str) -> list[pd.Series]:
    horizon, segment, _ = SETS[name]  # it must find the transform itself
    return windows_of(beam_correl.cluster(frame, horizon=horizon, segment=segment).assignments)


def leiden(frame: pd.DataFrame, name: str) -> list[pd.Series]:
    """Each window afresh: communities of a graph that links each stream to its ten nearest, by correlation."""
    import igraph

    horizon, segment, transform = SETS[name]
    series, windows = transformed(frame, transform), []
    random.seed(0)
    for end in range(horizon, len(series) + 1, segment):
        window = series.iloc[end - horizon : end]
        window = window.loc[:, (2 * window.count() >= horizon) & (window.nunique() > 1)]
        matrix = np.corrcoef(window.fillna(window.mean()).to_numpy(), rowvar=False)
        count = len(matrix)
        ranked = (matrix - 3 * np.eye(count)).argsort(axis=1)[:, ::-1][:, : min(10, count // 4)]
        edges = [(stream, int(other)) for stream in range(count) for other in ranked[stream]]
        weights = [max(matrix[edge], 0) for edge in edges]  # a mutual link counts twice
        found = igraph.Graph(count, edges).community_leiden("modularity", weights=weights, n_iterations=3)
        windows.append(pd.Series(found.membership, window.columns))
    return windows


def from_each_start(data: Path, name: str, method, starts: int = STARTS) -> np.ndarray:
    """A row per start: the index against the labels, that between windows, and the mean k."""
    (frame, labels), rows = load(data, name), []
    for start in range(starts):
        windows = method(frame.iloc[start * SETS[name].horizon // STARTS :], name)
        truth = np.mean([agreement(window, labels) for window in windows])
        steadiness = np.mean([agreement(*pair) for pair in pairwise(windows)])
        rows.append((truth, steadiness, np.mean([window.nunique() for window in windows])))
    return np.array(rows)


def labels(data: Path) -> None:
    print_row("set", "method", "first start", "mean", "lowest", "highest", "between windows", "mean k")
    for name in SETS:
        for method in ours, leiden:
            truth, steadiness, k = from_each_start(data, name, method).T
            figures = truth[0], truth.mean(), truth.min(), truth.max(), steadiness.mean()
            print_row(name, method.__name__, *(f"{figure:.3f}" for figure in figures), f"{k.mean():.1f}")


def walks_among_noise(rng: np.random.Generator) -> np.ndarray:
    return np.hstack([rng.standard_normal((1008, 70)).cumsum(axis=0), rng.standard_normal((1008, 30))])


def noise(data: Path) -> None:
    rng, returns = np.random.default_rng(0), transformed(load(data, "sp500")[0], "log-return")
    cases = {
        "S&P 500 returns": returns,
        "the same, with random signs": returns * rng.choice([-1, 1], returns.shape),
        "Poisson(0.02) counts": rng.poisson(0.02, (1008, 100)).astype(float),
        "lognormal(1.5) values": rng.lognormal(0, 1.5, (1008, 100)),
        "70 random walks and 30 white streams": walks_among_noise(rng),
    }
    print_row("data", "ok", "mean k")
    for name, values in cases.items():
        result = beam_correl.cluster(pd.DataFrame(values).add_prefix("s"), **DAYS)
        is_ok = result.assignments.dropna(subset="cluster").status == "ok"
        print_row(name, f"{is_ok.mean():.1%}", f"{result.windows.k.mean():.1f}")


def planted_case(case: str, seed: int) -> pd.DataFrame:
    """Streams whose names begin with x belong nowhere."""
    rng, ticks = np.random.default_rng(seed), 336
    frame = planted(rng, [20] * 4, ticks, 0.8)

    def beside(frame: pd.DataFrame, others: np.ndarray) -> pd.DataFrame:
        return frame.join(pd.DataFrame(others).add_prefix("x_"))

    match case:
        case "shared outage":
            frame.iloc[100:112, ::2] = np.nan
        case "weekend gaps":
            frame.iloc[frame.index % 7 > 4, ::2] = np.nan
        case "shared glitch":
            frame.iloc[100:103] = -999
        case "share splits":
            frame.iloc[100, ::7] = -70
        case "burst":
            frame.iloc[100:140] += 10 * frame.iloc[:40, :1].to_numpy()
        case "market":
            frame = planted(rng, [25] * 8, ticks, 0.4)
            frame += rng.standard_normal((ticks, 1)) * rng.uniform(0.5, 2, 200)
        case "copies":
            frame = frame.join(
                (frame.iloc[:, [0] * 30] + 0.05 * rng.standard_normal((ticks, 30))).set_axis(
                    [f"0_copy{i}" for i in range(30)], axis=1
                )
            )
        case "a few among many":
            frame = beside(planted(rng, [4, 4], ticks, 0.8), rng.standard_normal((ticks, 400)))
        case "a hundred clusters":
            frame = planted(rng, [10] * 100, ticks, 0.75) + 0.35 * rng.standard_normal((ticks, 1))
        case "few faint streams":
            frame = planted(rng, [4] * 3, ticks, 0.55) + 0.4 * rng.standard_normal((ticks, 1))
        case "filtered":
            frame = planted(rng, [12] * 5, 2200).ewm(span=20).mean().ewm(span=20).mean()[200:]
        case "walks":
            frame = pd.DataFrame(walks_among_noise(rng)[:ticks]).add_prefix("0_")
        case "restless noise":
            frame = planted(rng, [60], ticks, 0) * np.exp(1.5 * rng.standard_normal((ticks, 1)))
        case "outliers":
            frame = planted(rng, [12] * 3, ticks, 0.9).join(
                pd.DataFrame(rng.standard_normal((ticks, 3))).add_prefix("x_")
            )
    return frame


FAULTS = ["shared outage", "weekend gaps", "shared glitch", "share splits", "burst"]
SHAPES = [
    "market",
    "copies",
    "a few among many",
    "a hundred clusters",
    "few faint streams",
    "filtered",
    "walks",
    "restless noise",
    "outliers",
]


def planted_outcome(case: str) -> str:
    """The mean index and the mean k."""
    figures = []
    for seed in range(3):
        frame = planted_case(case, seed)
        truth = pd.Series({name: name.partition("_")[0] for name in frame if name[0] != "x"})
        options = DAYS | ({"horizon": 2000, "segment": 200} if case == "filtered" else {})
        windows = windows_of(beam_correl.cluster(frame, **options).assignments)
        figures += [(agreement(window, truth), window.nunique()) for window in windows]
    return "{:.2f} (k {:.1f})".format(*np.mean(figures, axis=0))


def faults(_: Path) -> None:
    for case in FAULTS:
        print_row(case, planted_outcome(case))


SWITCHED_OFF = {
    "nothing": {"LIMIT": constants.LIMIT},
    "taming and each stream's worth": {"FEWEST_TO_TAME": 10**9},
    "calming wild ticks": {"WILD_TICK": 1e9},
    "filling gaps": {"HARMLESS_GAPS": 1},
    "support": {"SUPPORT": 0},
    "the neighbour graph": {"MOST_IN_GRAPH": 0},
    "damping": {"MOST_DAMPING": 0},
    "copies": {"LOOSEST_COPY": 2},
    "births": {"LOOSE": -1},
    "the eased price": {"FEW_STREAMS": 1},
    "the price of a distinct group": {"UNRELATED": -9},
    "the tolerated residue": {"TOLERATED_DILUTION": 0},
    "the guard on small clusters": {"MUCH_SMALLER": 10**6},
    "the allowance for filtered series": {"LEAST_ALLOWANCE": 1e9},
}


def parts(data: Path) -> None:
    print_row("switched off", "labelled sets", "planted cases that change")
    usual: dict[str, str] = {}
    for part, changes in SWITCHED_OFF.items():
        with mock.patch.multiple(constants, **changes):
            real = np.mean([from_each_start(data, name, ours, starts=2)[:, 0] for name in SETS])
            found = {case: planted_outcome(case) for case in FAULTS + SHAPES}
        changed = [f"{case} {outcome}" for case, outcome in found.items() if outcome != usual.get(case)]
        print_row(part, f"{real:.3f}", ", ".join(changed))
        usual = usual or found


def portfolio(data: Path) -> None:
    """Hold each window's medoids, equally weighted, over the next segment; and as many random stocks."""
    prices, options = load(data, "sp500")[0], SETS["sp500"]
    returns, rng, medoids, chance = prices.pct_change(), np.random.default_rng(0), [], []
    rows = beam_correl.cluster(prices, **options._asdict()).assignments.dropna(subset="cluster")
    for end, window in rows.groupby("window_end"):
        ahead, chosen = returns[returns.index > end][: options.segment], window.medoid.unique()
        picks = [rng.choice(window.stream, len(chosen), replace=False) for _ in range(20)]
        medoids.append(ahead[chosen].mean(axis=1).std())
        chance.append(np.mean([ahead[pick].mean(axis=1).std() for pick in picks]))
    yearly = [252**0.5 * np.nanmean(volatilities) for volatilities in (medoids, chance)]
    print(f"Yearly volatility: medoids {yearly[0]:.1%}, random picks {yearly[1]:.1%}")


if __name__ == "__main__":
    run_sections(__doc__, labels, noise, faults, portfolio, parts)
