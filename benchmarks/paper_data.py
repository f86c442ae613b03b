"""The data of Chen's experiments. Values have a row per tick and a column per stream."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

PROTOTYPE_STEP, SHIFT_STEP, NOISE_STEP = 0.04, 0.04, 0.5  # his constants a for p, h and g
PROTOTYPE_MEMORY, SHIFT_MEMORY, NOISE_MEMORY = 64, 64, 8  # ticks, where a process is bounded
SHIFT_DEVIATION = 16  # ticks
NOISE_SHARE = 0.75  # the noise's standard deviation, as a share of a bounded prototype's
LEAST_COVERAGE = 0.9

VARIANTS = ("bounded", "distortion bounded", "as printed")


def process(random: np.random.Generator, count: int, ticks: int, step: float, memory: float = np.inf):
    """p' += u and p += p', u uniform within ±step. With a finite memory both decay, and so stay bounded."""
    keep = 1 - 1 / memory
    return lfilter([1], [1, -2 * keep, keep**2], random.uniform(-step, step, (count, ticks)))


def synthetic(
    streams: int, ticks: int, k: int, seed: int, variant: str = "bounded", share: float = NOISE_SHARE
):
    """x(t) = p(t + h(t)) + g(t), with one of k prototypes p; and each stream's prototype.

    As printed, g is 12.5 times p, and h outgrows the series. The other variants bound g and h, or all three.
    """
    random, truth = np.random.default_rng(seed), np.arange(streams) % k
    prototypes = process(random, k, ticks, PROTOTYPE_STEP, PROTOTYPE_MEMORY)
    if variant == "as printed":
        shifts, noise = (process(random, streams, ticks, step) for step in (SHIFT_STEP, NOISE_STEP))
    else:
        shifts = process(random, streams, ticks, SHIFT_STEP, SHIFT_MEMORY)
        noise = process(random, streams, ticks, NOISE_STEP, NOISE_MEMORY)
        shifts *= SHIFT_DEVIATION / shifts.std()
        noise *= share * prototypes.std() / noise.std()
    if variant != "bounded":
        prototypes = process(random, k, ticks, PROTOTYPE_STEP)
    times = np.arange(ticks)
    warped = [np.interp(times + shift, times, prototypes[i]) for shift, i in zip(shifts, truth, strict=True)]
    return np.ascontiguousarray((warped + noise).T), truth


def cities(folder: Path):
    """The nearly complete cities and their regions. The rivals take no gaps, so those are interpolated."""
    table = pd.read_parquet(folder / "wide.parquet").drop(columns="time")
    table = table.loc[:, table.notna().mean() >= LEAST_COVERAGE].interpolate(limit_direction="both")
    regions = pd.read_csv(folder / "labels.csv").set_index("stream").label[table.columns]
    return table.to_numpy(np.float64), pd.factorize(regions)[0]
