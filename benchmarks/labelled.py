"""The labelled data sets, and planted ones. docs/quality.md says where the former come from."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score


class LabelledSet(NamedTuple):
    horizon: int
    segment: int
    transform: str


SETS = {
    "city-temperatures": LabelledSet(360, 30, "none"),
    "sp500": LabelledSet(252, 21, "log-return"),
    "ftse": LabelledSet(252, 21, "log-return"),
    "fred-md": LabelledSet(120, 12, "diff"),
    "server-metrics": LabelledSet(720, 60, "none"),
}


def load(data: Path, name: str) -> tuple[pd.DataFrame, pd.Series]:
    """A set's raw values, with a column per stream, and its labels."""
    labels = pd.read_csv(data / name / "labels.csv", keep_default_na=False).set_index("stream").label
    if name != "server-metrics":
        return pd.read_parquet(data / name / "wide.parquet").set_index("time"), labels
    rows = pd.read_csv(data / name / "long.csv.gz", parse_dates=["time"])
    return rows.pivot_table(index=rows.time.dt.floor("1min"), columns="id", values="value"), labels


def transformed(frame: pd.DataFrame, transform: str) -> pd.DataFrame:
    if transform == "none":
        return frame
    levels = np.log(frame) if transform == "log-return" else frame
    return levels - levels.ffill(limit=9).shift()


def windows_of(assignments: pd.DataFrame) -> list[pd.Series]:
    clustered = assignments.dropna(subset="cluster")
    return [rows.set_index("stream").cluster for _, rows in clustered.groupby("as_of")]


def agreement(first: pd.Series, second: pd.Series) -> float:
    both = first.index.intersection(second.index)
    return adjusted_rand_score(first[both], second[both])


def planted(rng: np.random.Generator, sizes: list[int], ticks: int, loading: float = 0.7) -> pd.DataFrame:
    """Streams named <cluster>_<number> that follow one signal for each cluster."""
    clusters = np.repeat(np.arange(len(sizes)), sizes)
    values = loading * rng.standard_normal((ticks, len(sizes)))[:, clusters]
    values += (1 - loading**2) ** 0.5 * rng.standard_normal(values.shape)
    return pd.DataFrame(values, columns=[f"{cluster}_{number:06}" for number, cluster in enumerate(clusters)])


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def run_sections(description: str, *sections: Callable[[Path], None]) -> None:
    """A benchmark's command line: the folder of data, and the names of the sections to run, by default all."""
    by_name = {section.__name__: section for section in sections}
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("sections", nargs="*", default=list(by_name))
    arguments = parser.parse_args()
    for chosen in arguments.sections:
        by_name[chosen](arguments.data)
        print()
