"""Raw data of several kinds, and the transforms as pandas computes them."""

import numpy as np
import pandas as pd

from tests.reference import planted


def previous(frame):
    return frame.ffill(limit=9).shift()


def differences(frame):
    return frame - previous(frame)


def log_returns(frame):
    return np.log((frame / previous(frame)).where(lambda ratio: (ratio > 0) & (frame > 0)))


def rates(frame):
    seconds = (frame.index - frame.index[0]).total_seconds().to_numpy()
    times = (frame * 0).add(seconds, axis=0)
    return (differences(frame) / differences(times)).where(lambda rate: rate >= 0)


def prepared(frame, transforms):
    """The frame, with each stream transformed as a `transforms` table says."""
    ways = {"none": frame, "diff": differences(frame), "rate": rates(frame)}
    ways["log-return"] = log_returns(frame)
    return pd.DataFrame({row.stream: ways[row.transform][row.stream] for row in transforms.itertuples()})


def chosen(result):
    return dict(zip(result.transforms["stream"], result.transforms["transform"], strict=True))


def prices(sizes=(5, 5, 5), ticks=400, **settings):
    return 100 * np.exp(0.01 * planted(sizes, ticks, **settings).cumsum())


def metrics(ticks=400, seed=0):
    """Three services. Even members are counters, of which one restarts, and odd ones are gauges."""
    frame = 10 + planted([6, 6, 6], ticks, seed)
    counters = frame.columns[::2]
    frame[counters] = frame[counters].cumsum()
    frame.iloc[50:, 0] -= frame.iloc[49, 0]
    return frame
