"""Reading a page's data without a browser, and the data that the tests share."""

import base64
import json
import re
import zlib

import numpy as np
import pandas as pd

from beam_correl.cli.main import main
from tests.reference import planted

HOSTILE = (
    "</script><script>window.hacked = 1</script>",
    "<img src=x onerror='window.hacked = 1'>",
    '<a href="https://example.invalid">%{x} &amp; /*{plotly}*/</a>',
)


def unpack(page):
    packed = re.search(rb'<script id="data"[^>]*>([^<]*)<', page.read_bytes())[1]
    data = zlib.decompress(base64.b64decode(packed))
    start = 4 + int.from_bytes(data[:4], "little")

    def arrays(node):
        if "$array" not in node:
            return node
        return np.frombuffer(data[start + node["start"] : start + node["stop"]], node["$array"])

    return json.loads(data[4:start], object_hook=arrays)


def splitting(ticks=610):
    """Three clusters of six, of which the first two move as one until tick 300."""
    frame, united = planted([6, 6, 6], ticks, loading=0.9), planted([12], 300, seed=1, loading=0.9)
    frame.iloc[:300, :12] = united.to_numpy()
    return frame


def run(command, frame, folder, *options, horizon=120, segment=20):
    source = folder.with_name(f"{folder.name}.parquet")
    frame.copy().reset_index().to_parquet(source)
    return command(
        "cluster", source, "--horizon", horizon, "--segment", segment, "--output", folder, *options
    )


def eventful():
    """Besides the split, an outage that passes, and one stream each that ends stuck, silent and on its own."""
    frame = splitting(1210)
    frame.iloc[700:706, frame.columns.get_loc("c1_00")] -= 40
    frame.iloc[1100:, frame.columns.get_loc("c2_00")] = 1.0
    frame.iloc[1160:, frame.columns.get_loc("c2_01")] = np.nan
    frame.iloc[1160:, frame.columns.get_loc("c0_05")] = 3 * np.random.default_rng(5).standard_normal(50)
    return frame


def crowded(ticks=250):
    """Too many streams for a sketch. One starts late, and another has a spike just where that one has a gap."""
    frame = planted([70, 50, 30], ticks, loading=0.7) * np.geomspace(1e-3, 1e3, 150) + 1e4
    frame.iloc[:100, frame.columns.get_loc("c0_33")] = np.nan
    frame.iloc[90, frame.columns.get_loc("c0_34")] = 1e9
    return frame


def long_rows(frames):
    return pd.concat(frames, names=["site"]).rename_axis(columns="stream").stack().rename("value")


def clustered(frame, folder, *options, **lengths):
    """`run`, for a fixture that outlasts a test."""
    assert run(lambda *words: main(list(map(str, words))), frame, folder, *options, **lengths) in (0, None)
    return folder
