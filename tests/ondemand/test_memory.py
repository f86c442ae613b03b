"""The mathematics of the index, against direct computations."""

import numpy as np
import pandas as pd
import pytest

from beam_correl.core.errors import InputError
from beam_correl.core.options import IndexOptions
from beam_correl.model.ccr.forms import DenseCcr, FactorCcr
from benchmarks.memory_index import MemoryIndex
from tests.reference import pearson, planted, with_gaps
from tests.ticks.support import differences

pytestmark = pytest.mark.usefixtures("dense_segments")


def indexed(values, cuts=(), whole_segments=False, **options):
    index = MemoryIndex(
        IndexOptions(**{"max_horizon": 1024, "segments": 20, "transform": "none", **options}), whole_segments
    )
    for piece in np.split(values, cuts, axis=1):
        index.append(piece)
    return index


def assert_exact(window, series, attenuation=1.0):
    rows = series[[int(name) for name in window.streams], window.start : window.end + 1]
    assert window.ticks == rows.shape[1]
    assert len(rows) == np.isfinite(series[:, window.start : window.end + 1]).any(axis=1).sum()
    left, right = np.triu_indices(min(len(rows), 7), 1)
    weights = attenuation ** np.arange(window.ticks)[::-1]
    expected = [pearson(rows[a], rows[b], weights) for a, b in zip(left, right, strict=True)]
    np.testing.assert_allclose(window.correlations(left, right), expected, rtol=0, atol=1e-6)


def test_every_horizon_is_covered_closely_as_ticks_arrive():
    values = planted([2, 2], 1400).to_numpy().T
    index = MemoryIndex(IndexOptions(max_horizon=1024, segments=20, transform="none"), whole_segments=True)
    for tick in range(values.shape[1]):
        index.append(values[:, tick : tick + 1])
        assert len(index.model.entries) <= 20
        if tick % 97 == 0:
            assert index.model.entries == indexed(values[:, : tick + 1]).model.entries
        for asked in range(3, min(tick, 1024) + 1) if tick % 199 == 0 else ():
            covered = sum(ccr.ticks for ccr in index.cover(asked).ccrs)
            assert abs(covered - asked) <= (min(128, asked / 2) if asked >= 8 else 128)


@pytest.mark.parametrize("seed", range(12))
def test_any_pieces_give_the_same_ranges_and_the_true_correlations(seed):
    rng = np.random.default_rng(seed)
    frame = planted([[2, 3], [20, 20], [70, 70]][seed % 3], int(rng.integers(700, 2500)), seed) + 1e6
    values = (with_gaps(frame, 0.1, seed) if seed % 2 else frame).to_numpy().T.copy()
    values[0] = frame.iloc[:, 0]  # so that every time is a tick
    if seed % 4 == 0:
        values[3:, : -int(rng.integers(50, 500))] = np.nan  # most streams begin late
    attenuation, transform = [1.0, 0.99][seed // 2 % 2], ["none", "diff"][seed // 6]
    series = differences(pd.DataFrame(values.T)).to_numpy().T if transform == "diff" else values
    options = {"attenuation": attenuation, "transform": transform}
    cuts = np.unique([1, *rng.integers(1, values.shape[1], 60)])
    whole, pieces = indexed(values, **options), indexed(values, cuts, **options)
    assert whole.model.entries == pieces.model.entries
    for asked in [3, 1024, *rng.integers(4, 1024, 8).tolist()]:
        for until in None, values.shape[1] - int(rng.integers(600)):
            try:
                one = whole.cover(asked, until).window
            except InputError as refusal:
                with pytest.raises(InputError, match=str(refusal)):
                    pieces.cover(asked, until)
                assert until is not None
                continue
            other = pieces.cover(asked, until).window
            assert (one.start, one.end) == (other.start, other.end)
            assert_exact(one, series, attenuation)
            assert_exact(other, series, attenuation)


def test_a_dense_segment_merges_with_ticks_that_are_all_gaps():
    values = planted([6, 6], 128).to_numpy().T.copy()
    # No stream has two values within reach of each other.
    values[:, 88:][np.arange(12)[:, None] != np.arange(40) % 12] = np.nan
    values = np.concatenate([values, planted([6, 6], 600, seed=1).to_numpy().T], axis=1)
    index = indexed(values, np.arange(100, 728, 4), transform="diff")
    assert_exact(index.cover(728).window, differences(pd.DataFrame(values.T)).to_numpy().T)


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_each_segment_takes_its_smaller_form(gaps):
    values = with_gaps(planted([10, 10], 2000), gaps).to_numpy().T
    ccrs = indexed(values, np.arange(7, 2000, 7)).model.ccrs.values()
    assert {type(ccr) for ccr in ccrs} == {DenseCcr, FactorCcr}
    for ccr in ccrs:
        assert ccr.nbytes <= 1.2 * min(ccr.dense().nbytes, 8 * 20 * ccr.ticks)


def test_segments_kept_as_rows_give_exactly_the_ticks_asked_for():
    index = indexed(planted([70, 70], 1500).to_numpy().T)
    result = index.query(333, until=1200)
    assert (result.start, result.end, result.ticks) == (868, 1200, 333)
    assert result.assignments.cluster.tolist() in ([0] * 70 + [1] * 70, [1] * 70 + [0] * 70)


def test_a_past_range_never_uses_later_ticks():
    index = indexed(planted([2, 2], 2048).to_numpy().T)
    window = index.cover(300, until=1500).window
    assert (window.start, window.end) == (1152, 1407)
    with pytest.raises(InputError, match="only the sums of 1408 to 1535"):
        index.cover(50, until=1500)
    with pytest.raises(InputError, match=r"no ticks by 100\. It holds 896 to 2047"):
        index.cover(50, until=100)


def test_clipping_uses_fixed_stretches_whatever_the_pieces():
    values = planted([3, 3], 300).to_numpy().T.copy()
    values[0, [30, 290]] = 1e4
    expected = []
    for stretch in np.split(values, range(64, 300, 64), axis=1):
        median = np.median(stretch, axis=1, keepdims=True)
        reach = 3 * 1.4826 * np.median(np.abs(stretch - median), axis=1, keepdims=True)
        expected.append(np.clip(stretch, median - reach, median + reach))
    for cuts in (), (1, 63, 64, 200, 299):
        for asked in 20, 300:
            window = indexed(values, cuts, clip=3).cover(asked).window
            assert (window.end, window.ticks) == (299, asked)
            assert_exact(window, np.concatenate(expected, axis=1))
