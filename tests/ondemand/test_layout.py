"""The paper's partition, and the layout that can be kept as ticks arrive."""

from collections import Counter

import numpy as np
import pytest

from beam_correl.ondemand.ruler import Ruler, paper_partition

SIZES = [
    (1024, 20),
    (1024, 10),
    (1024, 14),
    (1024, 60),
    (1000, 20),
    (600, 5),
    (252, 12),
    (37, 36),
    (3, 3),
    (64, 99),
]


def test_the_papers_example():
    assert paper_partition(1024, 20) == [1, 2, 4, 8, 16, 32, *[64] * 13, 128]


@pytest.mark.parametrize("levels", range(4, 12))
def test_the_partition_follows_the_papers_formulas(levels):
    """Equations 22 to 27."""
    splits = {i: 2 ** (levels - i + 2) - (levels - i + 4) for i in range(1, levels + 1)}
    for spare in range(1, min(splits[3], 150)):
        k = max(i for i in splits if spare <= splits[i]) - 1
        longest = splits[k + 1] - spare + 1
        expected = {2**i: 1 for i in range(k - 1)}
        expected |= {2 ** (k - 1): 2 * (2 ** (levels - k) - longest) - 1, 2**k: longest}
        assert Counter(paper_partition(2**levels, levels + spare)) == expected


def test_any_horizon_is_partitioned():
    for horizon in range(3, 300):
        for segments in 3, 7, 20, 64:
            lengths = paper_partition(horizon, segments)
            assert (sum(lengths), len(lengths)) == (horizon - 1, min(segments, horizon - 1))
            assert min(lengths) >= 1


@pytest.mark.parametrize(("horizon", "segments"), SIZES)
def test_at_every_tick(horizon, segments):
    layout, before = Ruler.plan(horizon, segments), {0}
    assert layout.cap / 2 < max(paper_partition(horizon, segments)) <= layout.cap
    for ticks in range(1, 3 * horizon):
        starts = layout.starts(ticks - 1)
        starts = starts[starts >= 0]
        assert len(starts) <= segments
        assert set(starts) <= before | {ticks - 1}, "a segment was split"
        assert np.diff(starts, append=ticks).max() <= layout.cap
        asked = np.arange(1, min(ticks, horizon) + 1)
        error = np.abs((ticks - starts)[:, None] - asked).min(axis=0)
        assert error.max() <= layout.cap
        if (horizon, segments) == (1024, 20):
            assert (error <= asked / 2)[7:].all()
            assert ticks - starts[0] >= min(ticks, horizon)
        before = set(starts)


def test_a_far_position_needs_no_stepping():
    layout = Ruler.plan(10**9, 60)
    starts = layout.starts(10**15)
    assert len(starts) <= 60
    assert 10**15 - starts[0] >= 10**9 - 1
