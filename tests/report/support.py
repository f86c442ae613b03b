"""Reading a page's data without a browser, and the data that the tests share."""

import base64
import json
import re
import zlib

import numpy as np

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
    frame.reset_index().to_parquet(source)
    return command(
        "cluster", source, "--horizon", horizon, "--segment", segment, "--output", folder, *options
    )
