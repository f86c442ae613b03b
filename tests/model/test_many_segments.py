"""Horizons of many small dense segments, where most windows are not searched."""

import numpy as np
import pandas as pd
import pytest

from beam_correl import cluster
from beam_correl.core.block import Block
from beam_correl.model.ccr.forms import Fading, summarise
from beam_correl.model.ccr.ring import Ring
from beam_correl.model.search import find
from tests.reference import assert_correlations, groups_of, pearson, planted, with_gaps

LENGTHS = {"horizon": 512, "segment": 16}


def changing(gaps):
    """Streams move, turn over, arrive and go flat."""
    frame = planted([6, 5, 4, 5, 5, 5], 4000)
    frame.iloc[700:, [0, 6]] = frame.iloc[700:, [6, 0]].to_numpy()
    frame.iloc[900:, 12] *= -1
    frame.iloc[:800, 3], frame.iloc[1200:, 8] = np.nan, 2.5
    return with_gaps(frame, gaps)


@pytest.mark.parametrize("gaps", [0, 0.05])
@pytest.mark.parametrize("options", [{}, {"absolute": True}, {"k": 6, "attenuation": 0.995}])
def test_keeping_settled_clusters_gives_what_a_search_would(options, gaps, monkeypatch):
    frame, unchanged, kept = changing(gaps), find._unchanged, []
    monkeypatch.setattr(find, "_unchanged", lambda *given: kept.append(unchanged(*given)) or kept[-1])
    quick = cluster(frame, **LENGTHS, **options)
    assert len(kept) / 2 < sum(one is not None for one in kept) < len(kept)

    monkeypatch.setattr(find, "_unchanged", lambda *_: None)
    searched = cluster(frame, **LENGTHS, **options)
    for table in "assignments", "clusters", "windows", "events":
        pd.testing.assert_frame_equal(quick[table], searched[table], atol=1e-5)
    assert "moved" in set(quick.events.kind)


@pytest.mark.parametrize("seed", range(4))
def test_the_ring_sums_its_segments_through_silences_and_restores(seed):
    rng, size, ticks = np.random.default_rng(seed), 5, 4
    ring, rows = Ring(size), {}
    for number in range(80):
        ccr = None
        if rng.random() < (0.8 if number // 10 % 2 else 0.3):
            rows[number] = rng.standard_normal((2, ticks))
            block = Block(number * ticks + np.arange(ticks), ("a", "b"), rows[number])
            ccr = summarise(block, Fading(), size, "dense")
        ring.advance(number, ccr)
        if held := [values for at, values in rows.items() if at > number - size]:
            found, restored = (
                one.window().correlations(np.array([0]), np.array([1]))[0]
                for one in (ring, Ring(size, ring.segments))
            )
            assert found == restored == pytest.approx(pearson(*np.hstack(held)), abs=1e-12)


def test_small_and_large_segments_alternate():
    """Only the small ones share a Beam window, so the fold gets them out of order."""
    rng = np.random.default_rng(0)
    counts = rng.choice([0, 20, 1200], 40, p=[0.1, 0.6, 0.3])
    times = np.concatenate([hour * 3600 + np.arange(count) for hour, count in enumerate(counts)])
    frame = planted([8, 8], len(times)).set_axis(pd.to_datetime(times, unit="s").as_unit("ns").rename("time"))
    result = cluster(frame, horizon="6h", segment="1h")
    assert result.windows.as_of.is_monotonic_increasing
    assert len(result.windows) == np.flatnonzero(counts)[-1] - np.flatnonzero(counts)[0] - 5
    assert_correlations(result.assignments, frame)
    assert len(groups_of(result.latest)) == 2
