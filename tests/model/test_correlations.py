"""Reported figures against direct computation, through the whole graph and in both CCR forms."""

import numpy as np
import pandas as pd
import pytest

from beam_correl import cluster
from beam_correl.model.ccr import forms
from tests.reference import assert_correlations, pearson, planted, with_gaps
from tests.ticks.support import differences, log_returns, rates


@pytest.fixture(params=["factor", "dense", "mixed"])
def form(request, monkeypatch):
    turns = iter(np.random.default_rng(0).random(10_000) < 0.5)
    choices = {"factor": lambda *_: False, "dense": lambda *_: True, "mixed": lambda *_: next(turns)}
    monkeypatch.setattr(forms, "dense_is_cheaper", choices[request.param])
    return request.param


def plain():
    return planted([4, 4, 3], 200)


def offset():
    return plain() + 1e9


def tiny_on_offset():
    return with_gaps(plain(), 0.1) * 1e-4 + 1e9


def gaps():
    frame = with_gaps(plain(), 0.2)
    frame.iloc[:70, 0] = frame.iloc[130:, 5] = np.nan
    frame.iloc[40, 2], frame.iloc[90, 7] = np.inf, -np.inf
    return frame


def spike():
    frame = plain()
    frame.iloc[70, [0, 1, 4]] = 1e12, -1e12, 1e12
    return frame


def spike_in_partners_gap():
    frame = offset()
    for row, column in (65, 0), (72, 4), (110, 1), (111, 1):
        frame.iloc[row, :8] = np.nan
        frame.iloc[row, column] = 1e12 * (-1) ** row
    return frame


def extreme_scales():
    return with_gaps(plain(), 0.05) * np.logspace(-100, 100, 11)


def flat_stretches():
    frame = with_gaps(plain(), 0.1)
    frame.iloc[50:150, 0], frame.iloc[:, 5] = 0.1, 1e9 / 3
    frame.iloc[:, 1] = np.where(frame.iloc[:, 2].isna(), frame.iloc[:, 1], 0.7)
    return frame


@pytest.mark.parametrize("attenuation", [None, 0.9])
@pytest.mark.parametrize(
    "make",
    [plain, offset, tiny_on_offset, gaps, spike, spike_in_partners_gap, extreme_scales, flat_stretches],
)
def test_correlations_match_two_passes(make, attenuation, form):
    frame = make()
    result = cluster(frame, horizon=60, segment=20, attenuation=attenuation, k=2)
    assert len(result.windows) == 8
    assert_correlations(result.assignments, frame, lambda t: (attenuation or 1.0) ** np.arange(len(t))[::-1])


def test_a_spike_that_has_faded_to_nothing_leaves_no_trace(form):
    frame = with_gaps(planted([4, 4], 600), 0.05) + 1e9
    frame.iloc[10, 0] = frame.iloc[205, 1] = 1e12
    result = cluster(frame, horizon=400, segment=100, attenuation=0.7)
    assert_correlations(result.assignments, frame, lambda times: 0.7 ** np.arange(len(times))[::-1])


@pytest.mark.parametrize("transform", ["diff", "log-return", "rate"])
def test_transforms_match_pandas(transform, form):
    levels = with_gaps(100 + (planted([4, 4], 210) + 2).cumsum(), 0.05)
    levels = levels.drop(levels.index[50:60])
    levels.iloc[100:, 0] -= levels.iloc[:100, 0].max() + 5
    expected = {
        "diff": differences(levels),
        "log-return": log_returns(levels),
        "rate": rates(levels),
    }
    result = cluster(levels, horizon=60, segment=20, transform=transform)
    assert_correlations(result.assignments, expected[transform])


def test_attenuation_is_pandas_ewm():
    frame = planted([3], 120) + 100
    rows = cluster(frame, horizon=120, attenuation=0.97).assignments
    expected = frame.ewm(alpha=0.03).corr().loc[frame.index[-1]]
    np.testing.assert_allclose(rows.correlation, expected[rows.medoid[0]], atol=1e-6)


@pytest.mark.parametrize("half_life", [25, "25min"])
def test_half_life_counts_ticks_or_time(half_life, form):
    frame = planted([4, 4], 400).sample(frac=0.6, random_state=1).sort_index()

    def weigh(times):
        ages = (
            np.arange(len(times))[::-1]
            if half_life == 25
            else (times[-1] - times).total_seconds().to_numpy() / 60
        )
        return 0.5 ** (ages / 25)

    assert_correlations(
        cluster(frame, horizon="2h", segment="30min", half_life=half_life).assignments, frame, weigh
    )


def test_strength_cohesion_medoid_and_recent_match_their_definitions(form):
    frame = planted([5, 4], 120) * np.arange(1, 10) + 50
    result = cluster(frame, horizon=120, segment=30)
    rows, matrix = result.assignments.set_index("stream"), frame.corr()
    standard, newest = ((part - part.mean()) / part.std() for part in (frame, frame.iloc[-30:]))
    assert len(result.clusters) == 2
    for one in result.clusters.itertuples():
        members = rows.index[rows.cluster == one.cluster]
        inner = matrix.loc[members, members]
        assert (one.size, one.medoid) == (len(members), inner.sum().idxmax())
        assert one.cohesion == pytest.approx(
            inner.to_numpy()[np.triu_indices(len(members), 1)].mean(), abs=1e-6
        )
        for name in members:
            for column, series in ("strength", standard), ("recent", newest):
                expected = series[name].corr(series[members.drop(name)].mean(axis=1))
                assert rows[column][name] == pytest.approx(expected, abs=1e-5)
    assert result.windows.mean_correlation[0] == pytest.approx(
        matrix.to_numpy()[np.triu_indices(9, 1)].mean(), abs=1e-6
    )


def test_effective_ticks_fall_with_smoothness_and_attenuation(form):
    frame = planted([20], 2400, loading=0)
    smooth = frame.ewm(alpha=0.2).mean()  # a lag-1 autocorrelation of 0.8
    cases = [(frame, None, 2400), (smooth, None, 2400 * 0.36 / 1.64), (frame, 0.99, 199)]
    for series, attenuation, expected in cases:
        found = cluster(series, horizon=2400, attenuation=attenuation).windows.effective_ticks[0]
        assert found == pytest.approx(expected, rel=0.05)


def test_a_pair_without_three_shared_ticks_or_any_change_on_them_has_no_correlation(form):
    gap = np.nan
    frame = pd.DataFrame(
        {
            "a": [1, 2, 4, 3, 7, 5, gap, gap, gap, gap],
            "b": [gap, gap, gap, gap, 1, 2, 3, 5, 4, 6],
            "c": [0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 1, 2, 3, 4],
        }
    )
    pairs = cluster(frame, horizon=10, segment=5, k=1, transform="none").neighbours()
    assert list(zip(pairs.stream, pairs.neighbour, strict=True)) == [("b", "c")]
    assert pairs.correlation[0] == pytest.approx(pearson(frame.b, frame.c), abs=1e-6)
