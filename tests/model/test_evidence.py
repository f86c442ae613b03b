"""The search finds what was planted whatever else is in the data, and finds nothing where nothing is."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from beam_correl import cluster, index
from beam_correl.model.search import constants
from tests.reference import assert_correlations, groups_of, planted, planted_groups

FORMS = {"factor": {"horizon": 252, "segment": 21}, "dense": {"horizon": 720, "segment": 60}}
RAW = {"transform": "none"}


def shared_volatility(rng, shape):
    return rng.standard_normal(shape) * np.exp(rng.standard_normal((shape[0] // 9, 1))).repeat(9, axis=0)


def walks_among_noise(rng, shape):
    values = rng.standard_normal(shape)
    values[:, : 7 * shape[1] // 10] = values[:, : 7 * shape[1] // 10].cumsum(axis=0)
    return values


def shared_glitch(rng, shape):
    values = rng.standard_normal(shape)
    values[::100] = -999
    return values


NOISE = {
    "rare counts": lambda rng, shape: rng.poisson(0.02, shape).astype(float),
    "heavy tails": lambda rng, shape: rng.lognormal(0, 1.5, shape),
    "walks among noise": walks_among_noise,
    "shared volatility": shared_volatility,
    "shared glitch": shared_glitch,
}


def noise(kind, ticks):
    return pd.DataFrame(NOISE[kind](np.random.default_rng(3), (ticks, 60))).add_prefix("s")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", NOISE)
def test_independent_streams_are_one_cluster_of_weak_ones(kind, form):
    result = cluster(noise(kind, 3 * FORMS[form]["horizon"]), **FORMS[form], **RAW)
    assert result.windows.k.eq(1).all()
    assert result.assignments.status.eq("ok").mean() < 0.03


def spoilt(fault, ticks):
    frame = planted([12] * 4, ticks, loading=0.8)
    values, middle = frame.to_numpy().copy(), ticks // 6
    match fault:
        case "outage":
            values[middle : middle + ticks // 30, ::2] = np.nan
        case "weekends":
            values[np.arange(ticks) % 7 > 4, ::2] = np.nan
        case "different days off":
            values[5::7, ::2] = values[6::7, 1::2] = np.nan
        case "glitch":
            values[middle : middle + 3] = -999
        case "jumps":
            values[middle + np.arange(8) // 2, np.arange(0, 48, 6)] = -70
        case "burst":
            values[middle : middle + ticks // 20] += 10 * values[: ticks // 20, :1]
    return pd.DataFrame(values, frame.index, frame.columns)


FAULTS = ["outage", "weekends", "different days off", "glitch", "jumps", "burst"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("fault", FAULTS)
def test_planted_clusters_survive_and_correlations_stay_exact(fault, form):
    frame = spoilt(fault, 2 * FORMS[form]["horizon"])
    rows = cluster(frame, **FORMS[form], **RAW).assignments
    assert all(groups_of(window) == planted_groups(frame.columns) for _, window in rows.groupby("as_of"))
    assert rows.status.eq("ok").all()
    assert_correlations(rows, frame)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_query_finds_them_too(fault, tmp_path):
    frame = spoilt(fault, 1024)
    rows = index(frame, tmp_path / "store", max_horizon=1024, **RAW).query(1024).assignments
    assert groups_of(rows) == planted_groups(frame.columns)
    assert_correlations(rows, frame)


@pytest.mark.parametrize("kind", NOISE)
def test_a_query_finds_nothing_in_noise(kind, tmp_path):
    answer = index(noise(kind, 1026), tmp_path / "store", max_horizon=1024, **RAW).query(1024)
    assert answer.windows.k.tolist() == [1]
    assert answer.assignments.status.eq("ok").mean() < 0.04


def test_drifting_streams_beside_real_clusters_are_weak_and_do_no_harm():
    frame = planted([10, 10, 10], 756, loading=0.7, noise_streams=10)
    frame.iloc[:, 30:] = frame.iloc[:, 30:].cumsum()
    rows = cluster(frame, horizon=252, **RAW).assignments
    real = rows[rows.stream < "n"]
    assert all(groups_of(one) == planted_groups(frame.columns[:30]) for _, one in real.groupby("as_of"))
    assert real.status.eq("ok").all()
    assert rows.status[rows.stream > "n"].eq("ok").mean() < 0.03


def test_streams_that_drift_together_are_ok():
    frame = planted([8], 504, loading=0.95).cumsum()
    assert cluster(frame, horizon=252, **RAW).assignments.status.eq("ok").mean() > 0.9


def chains(seed, ticks=400):
    """Three chains of streams, each stream like its neighbours in the chain and unlike those far along it."""
    shocks, places = np.random.default_rng(seed).standard_normal((ticks, 3, 40)), np.arange(40)
    values = (shocks @ np.exp(-np.square(places[:, None] - places[:30]) / 12)).reshape(ticks, 90)
    values += 0.8 * np.random.default_rng(seed + 1).standard_normal(values.shape)
    return pd.DataFrame(values, columns=[f"c{chain}_{place:02}" for chain in range(3) for place in range(30)])


@pytest.mark.parametrize("absolute", [False, True])
def test_a_continuum_is_cut_into_few_clusters_that_hold_steady(absolute, monkeypatch):
    frame = chains(0, 1000)
    frame.iloc[:, ::4] *= -1 if absolute else 1
    result = cluster(frame, horizon=240, absolute=absolute)
    assert result.latest.groupby("cluster").stream.agg(lambda names: names.str[:2].nunique()).eq(1).all()
    assert result.assignments.status.eq("ok").mean() > 0.95
    assert result.events.kind.isin(["moved", "split", "merged", "ended"]).sum() <= 3

    monkeypatch.setattr(constants, "MOST_IN_GRAPH", 0)
    without = cluster(frame, horizon=240, absolute=absolute).latest
    by_graph, by_k_means = (
        adjusted_rand_score(r.stream.str[:2], r.cluster) for r in (result.latest, without)
    )
    assert by_graph > by_k_means + 0.1


@pytest.mark.parametrize("k", [3, 20])
def test_a_continuum_is_cut_along_its_chains_into_a_given_number(k):
    result = cluster(chains(0, 400), horizon=240, k=k)
    assert result.windows.k.eq(k).all()
    purest = result.latest.groupby("cluster").stream.agg(lambda names: names.str[:2].value_counts().max())
    assert purest.sum() >= (60 if k == 3 else 90)


def test_streams_on_a_border_do_not_go_to_and_fro():
    frame, extra = planted([10, 10], 1500, loading=0.8), planted([], 1500, seed=4, noise_streams=6)
    frame = frame.join(extra.add(0.3 * frame.mean(axis=1), axis=0))
    rows = cluster(frame, horizon=240, k=2).assignments
    moves = rows.pivot(index="as_of", columns="stream", values="cluster").diff().abs().sum().sum()
    assert moves <= 3


@pytest.mark.parametrize("loading", [0.6, 0.9])
def test_streams_that_change_cluster_together_move_and_form_no_cluster_on_the_way(loading):
    frame = planted([20, 25, 20], 1008, loading=loading)
    frame.iloc[630:, :5] = frame.iloc[630:, 20:25].to_numpy()
    result = cluster(frame.drop(columns=frame.columns[20:25]), horizon=252)
    assert result.windows.k.eq(3).all()
    assert sorted(result.events.stream[result.events.kind == "moved"]) == list(frame.columns[:5])
