"""How large one group's state and elements are, and the memory that its worker needs.

python benchmarks/state_size.py 50000 200000     # horizon 360, segment 15, k 40; one process per size
"""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from beam_correl.core.block import Block
from beam_correl.core.options import Options
from beam_correl.model.ccr.forms import Fading, summarise
from beam_correl.model.correl import CorrelModel, SegmentCcr
from beam_correl.store import codec
from beam_correl.ticks.segmenter import Place

SEGMENT, SEGMENTS, K = 15, 24, 40
OPTIONS = Options(horizon=SEGMENT * SEGMENTS, segment=SEGMENT, k=K)


def megabytes(value: object) -> float:
    return sum(map(len, codec.encode_in_pieces(value))) / 1e6


def measure(streams: int) -> str:
    names, rng = tuple(f"host-{n:07}.cpu" for n in range(streams)), np.random.default_rng(0)
    model, labels = CorrelModel(OPTIONS), rng.integers(K, size=streams)
    for number in range(SEGMENTS + 2):
        times = np.arange(SEGMENT) + number * SEGMENT
        values = rng.standard_normal((K, SEGMENT))[labels] + rng.standard_normal((streams, SEGMENT))
        ccr = summarise(Block(times, names, values), Fading(), SEGMENTS)
        item = SegmentCcr(Place(number, number, int(times[-1])), ccr)
        results = model.step(item)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6  # Linux counts in KiB
    snapshot = model.snapshot()
    parts = sum(map(megabytes, snapshot.parts.values()))
    sizes = megabytes(item), megabytes(results[0]), megabytes(snapshot.head), parts, peak
    return f"| {streams:,} | " + " | ".join(f"{size:,.1f}" for size in sizes) + " |"


if __name__ == "__main__":
    print("| Streams | Segment, MB | Result | Head | Ring | Peak memory |")
    for count in sys.argv[1:] or ["50000"]:
        with ProcessPoolExecutor(1) as process:
            print(process.submit(measure, int(count)).result(), flush=True)
