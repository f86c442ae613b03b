"""How well the clusters agree with known labels, and how well broken streams are caught.

    python benchmarks/quality.py DATA

DATA holds city-temperatures/ and sp500/ (wide.parquet, and labels.csv with `stream,label`) and
server-metrics/long.csv.gz. docs/benchmarks.md says where they come from.
"""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import beam_correl

CITIES = {"horizon": 360, "segment": 30}
STOCKS = {"horizon": 252, "segment": 21, "transform": "log-return"}
CASES = [
    ("city-temperatures", CITIES, {}),
    ("city-temperatures", CITIES, {"k": 7}),
    ("sp500", STOCKS, {}),
    ("sp500", STOCKS, {"k": 11}),
    ("sp500", STOCKS, {"clip": 5}),
    ("sp500", STOCKS, {"remove_common_mode": True}),
]
ALARMS = ["detached", "stuck"]
WELL_ATTACHED = 0.6
HOUR = pd.Timedelta("1h")


def agreement(first: pd.Series, second: pd.Series) -> float:
    both = first.index.intersection(second.index)
    return adjusted_rand_score(first[both], second[both])


def labelled_data(data: Path) -> None:
    print("| data | options | index against labels | between windows | mean k |\n|---|---|---|---|---|")
    for name, base, extra in CASES:
        labels = pd.read_csv(data / name / "labels.csv").set_index("stream").label
        result = beam_correl.cluster(pd.read_parquet(data / name / "wide.parquet"), **base, **extra)
        clustered = result.assignments.dropna(subset="cluster")
        windows = [rows.set_index("stream").cluster for _, rows in clustered.groupby("as_of")]
        truth = np.mean([agreement(window, labels) for window in windows])
        steadiness = np.mean([agreement(*pair) for pair in pairwise(windows)])
        print(
            f"| {name} | {extra or 'default'} | {truth:.3f} | {steadiness:.3f} | {result.windows.k.mean():.1f} |"
        )


def medoids_as_a_portfolio(data: Path) -> None:
    """Hold each window's medoids, equally weighted, over the next segment; and as many random stocks."""
    prices = pd.read_parquet(data / "sp500" / "wide.parquet").set_index("time")
    returns, rng, medoids, chance = prices.pct_change(), np.random.default_rng(0), [], []
    rows = beam_correl.cluster(prices, **STOCKS).assignments.dropna(subset="cluster")
    for end, window in rows.groupby("window_end"):
        ahead, chosen = returns[returns.index > end][: STOCKS["segment"]], window.medoid.unique()
        picks = [rng.choice(window.stream, len(chosen), replace=False) for _ in range(20)]
        medoids.append(ahead[chosen].mean(axis=1).std())
        chance.append(np.mean([ahead[pick].mean(axis=1).std() for pick in picks]))
    yearly = [252**0.5 * np.nanmean(volatilities) for volatilities in (medoids, chance)]
    print(f"\nYearly volatility: medoids {yearly[0]:.1%}, random picks {yearly[1]:.1%}")


def broken_streams(data: Path, moments: int) -> None:
    """Break each well-attached stream by itself for an hour, at several moments."""
    rows = pd.read_csv(data / "server-metrics" / "long.csv.gz", parse_dates=["time"])
    frame = rows.pivot_table(index=rows.time.dt.floor("1min"), columns="id", values="value")
    options = {"horizon": "12h", "segment": "1h", "resample": "1min"}
    clean = beam_correl.cluster(frame, **options)
    alarms = clean.events.kind.isin(ALARMS).sum()
    print(f"\nUntouched: {alarms} alarms in {len(clean.assignments)} streams and windows ", end="")
    print(f"({alarms / len(clean.assignments):.2%})")

    rng, caught = np.random.default_rng(0), {"scrambled": [], "frozen": []}
    full = clean.windows.as_of[
        (clean.windows.ticks == 720) & (clean.windows.as_of < frame.index[-1] - 2 * HOUR)
    ]
    for start in full.iloc[np.linspace(0, len(full) - 1, moments + 2).astype(int)[1:-1]]:
        before = clean.assignments[clean.assignments.as_of == start]
        hour = (frame.index >= start) & (frame.index < start + HOUR)
        for stream in before.stream[before.strength > WELL_ATTACHED]:
            values = frame.loc[hour, stream]
            if values.count() < 30:
                continue
            for fault, broken in ("scrambled", rng.permutation(values)), ("frozen", values.dropna().iloc[0]):
                faulty = frame[start - 27 * HOUR : start + HOUR].copy()  # a horizon, and a history
                faulty.loc[values.index, stream] = broken
                events = beam_correl.cluster(faulty, **options).events
                found = events[(events.stream == stream) & (events.as_of == start + HOUR)]
                caught[fault].append(found.kind.isin(ALARMS).any())
    for fault, outcomes in caught.items():
        print(
            f"{fault}: {sum(outcomes)} of {len(outcomes)} caught in their first segment ({np.mean(outcomes):.0%})"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--moments", type=int, default=20, help="at how many moments streams are broken")
    arguments = parser.parse_args()
    labelled_data(arguments.data)
    medoids_as_a_portfolio(arguments.data)
    if arguments.moments:
        broken_streams(arguments.data, arguments.moments)
