"""Streams that carry one signal at different delays."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import fcluster
from sklearn.metrics import adjusted_rand_score

import beam_correl
from beam_correl import InputError
from tests.reference import assert_same_tables, pearson, planted, read_tables, with_gaps


def with_delays(clusters, members, ticks, most=8, loading=0.7, smooth=0.0, market=0.0, changes=()):
    """The streams, and each one's cluster and delay."""
    rng = np.random.default_rng(0)

    def series(count):
        values = rng.standard_normal((count, ticks + most))
        for tick in range(1, ticks + most) if smooth else ():
            values[:, tick] = smooth * values[:, tick - 1] + (1 - smooth**2) ** 0.5 * values[:, tick]
        return values

    count = clusters * members
    truth = pd.DataFrame(
        {"cluster": np.arange(count) % clusters, "delay": rng.integers(most + 1, size=count)}
    )
    truth.index = [f"s{i:04}" for i in range(count)]
    for stream, model in changes:
        truth.loc[stream] = truth.loc[model]
    signals = series(clusters)
    values = [signals[c, most - d :][:ticks] for c, d in zip(truth.cluster, truth.delay, strict=True)]
    values = loading * np.array(values) + (1 - loading**2) ** 0.5 * series(count)[:, :ticks]
    values += market * series(1)[:, :ticks]
    return pd.DataFrame(values.T, pd.RangeIndex(ticks, name="tick"), truth.index), truth


def scores(assignments, truth):
    """The mean index against the planted clusters, and the share of lags that are exact."""
    planted_lags = truth.delay[assignments.stream].to_numpy() - truth.delay[assignments.medoid].to_numpy()
    windows = (rows for _, rows in assignments.groupby("as_of"))
    index = np.mean([adjusted_rand_score(truth.cluster[rows.stream], rows.cluster) for rows in windows])
    return index, (assignments.lag == planted_lags).mean()


@pytest.mark.parametrize(
    "kind",
    [{}, {"loading": 0.5}, {"smooth": 0.9}, {"market": 0.35}],
    ids=["plain", "faint", "smooth", "market"],
)
def test_delayed_streams_share_a_cluster_and_have_their_lags(kind):
    frame, truth = with_delays(10, 40, 1024, **kind)
    result = beam_correl.cluster(frame, horizon=512, segment=64, max_lag=8, transform="none")
    assert min(scores(result.assignments, truth)) >= 0.98
    assert (result.assignments.status == "ok").mean() > 0.98
    assert set(result.events.kind) <= {"born", "shifted"} and len(result.events) <= 11


def test_without_the_option_they_are_apart_and_have_no_lag():
    frame, truth = with_delays(4, 18, 300)
    latest = beam_correl.cluster(frame, horizon=240).latest
    assert adjusted_rand_score(truth.cluster[latest.stream], latest.cluster) < 0.5
    assert latest.lag.isna().all()


def test_a_window_too_large_to_review_whole(monkeypatch):
    monkeypatch.setattr("beam_correl.model.search.constants.REVIEWED_VALUES", 1)
    monkeypatch.setattr("beam_correl.model.search.constants.FEWEST_REVIEWED", 60)
    frame, truth = with_delays(5, 80, 768)
    result = beam_correl.cluster(frame, horizon=256, segment=32, max_lag=8)
    assert min(scores(result.assignments, truth)) >= 0.99


NOISE = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "heavy": lambda rng, shape: rng.standard_t(2, shape),
    "walks": lambda rng, shape: rng.standard_normal(shape).cumsum(axis=0),
    "counts": lambda rng, shape: rng.poisson(0.02, shape).astype(float),
    "gappy": lambda rng, shape: np.where(rng.random(shape) < 0.2, np.nan, rng.standard_normal(shape)),
    "stormy": lambda rng, shape: (
        rng.standard_normal(shape) * np.exp(2 * np.sin(np.arange(shape[0]) / 30))[:, None]
    ),
}


@pytest.mark.parametrize("kind", NOISE)
def test_noise_stays_weak(kind):
    frame = pd.DataFrame(NOISE[kind](np.random.default_rng(1), (720, 150))).add_prefix("n")
    rows = beam_correl.cluster(frame, horizon=240, segment=40, max_lag=8, transform="none").assignments
    assert (rows.status == "ok").mean() < 0.02
    assert (rows.lag.dropna() != 0).mean() < 0.02


@pytest.mark.parametrize("smooth", [0, 0.95])
def test_streams_that_are_in_step_get_no_lags(smooth):
    frame, _ = with_delays(5, 20, 720, most=0, smooth=smooth, market=0.4)
    plain, lagged = (
        beam_correl.cluster(frame, horizon=240, segment=40, transform="none", max_lag=n) for n in (None, 5)
    )
    assert (lagged.assignments.lag == 0).all()
    pd.testing.assert_frame_equal(
        lagged.assignments.drop(columns="lag"), plain.assignments.drop(columns="lag")
    )


@pytest.mark.parametrize(
    ("gaps", "options"),
    [(0, {"segment": 40}), (0.1, {"segment": 3}), (0.05, {"segment": 120, "attenuation": 0.995})],
)
def test_correlations_are_at_the_lag(gaps, options):
    frame, truth = with_delays(3, 6, 360, most=6, loading=0.85)
    frame = with_gaps(frame + 1e5, gaps)
    frame.iloc[:130, 4] = frame.iloc[300:, 7] = np.nan
    rows = beam_correl.cluster(frame, horizon=240, max_lag=6, **options).assignments.dropna(subset="cluster")
    weights = options.get("attenuation", 1.0) ** np.arange(240)[::-1]
    for row in rows.iloc[:: len(rows) // 90 + 1].itertuples():
        window = frame.loc[row.window_start : row.window_end]
        expected = pearson(window[row.stream], window[row.medoid].shift(row.lag), weights)
        assert row.correlation == pytest.approx(expected, abs=1e-6)
    assert min(scores(rows, truth)) > 0.95


def test_no_lag_exceeds_the_limit():
    frame, _ = with_delays(2, 40, 600, most=12)
    rows = beam_correl.cluster(frame, horizon=300, segment=50, max_lag=4).assignments
    assert rows.lag.abs().max() == 4
    assert (rows.status == "ok").mean() > 0.9


def test_mirror_images_at_a_lag():
    frame, truth = with_delays(3, 12, 500)
    frame.iloc[:, ::2] *= -1
    result = beam_correl.cluster(frame, horizon=250, segment=50, max_lag=8, absolute=True)
    assert scores(result.assignments, truth) == (1, 1)


def test_a_delay_that_changes_is_followed_and_so_is_a_change_of_cluster():
    frame, truth = with_delays(3, 12, 1200, most=6, loading=0.8)
    changes = ("s0000", "s0003"), ("s0001", "s0005")
    later, later_truth = with_delays(3, 12, 1200, most=6, loading=0.8, changes=changes)
    assert (truth.delay != later_truth.delay).sum() == 2
    result = beam_correl.cluster(pd.concat([frame[:600], later[600:]]), horizon=240, segment=20, max_lag=6)
    rows = result.assignments
    assert scores(rows[rows.window_end < 600], truth) == (1, 1)
    assert scores(rows[rows.window_end > 800], later_truth) == (1, 1)
    assert result.events.query("kind == 'moved'").stream.tolist() == ["s0001"]


def test_a_job_in_pieces_gives_the_tables_of_one_run(tmp_path):
    frame, _ = with_delays(3, 8, 600)
    options = {"horizon": 120, "segment": 5, "max_lag": 8}
    for stop in 130, 257, 600:
        beam_correl.cluster(frame[:stop], output=tmp_path, resume=True, **options)
    assert_same_tables(read_tables(tmp_path), beam_correl.cluster(frame, **options))


def test_neighbours_give_their_best_lag():
    frame, truth = with_delays(3, 5, 500, most=4)
    result = beam_correl.cluster(frame, horizon=250, segment=50, max_lag=4)
    for at, window in (None, frame[250:]), (299, frame[50:300]):
        for rows in result.neighbours("s0000", top=14, at=at), result.neighbours(top=30, at=at):
            for row in rows.itertuples():
                each = {n: pearson(window[row.neighbour], window[row.stream].shift(n)) for n in range(-4, 5)}
                assert row.lag == max(each, key=lambda n: abs(each[n]))
                assert row.correlation == pytest.approx(each[row.lag], abs=1e-6)
        assert rows.same_cluster.all()
        assert (
            rows.lag == truth.delay[rows.neighbour].to_numpy() - truth.delay[rows.stream].to_numpy()
        ).all()


def test_the_tree_joins_streams_at_their_lags():
    frame, truth = with_delays(3, 8, 300, loading=0.9)
    tree = beam_correl.cluster(frame, horizon=300, max_lag=8).linkage()
    assert adjusted_rand_score(truth.cluster, fcluster(tree, 0.5, "distance")) == 1


def test_a_lag_that_the_horizon_cannot_hold_is_refused():
    with pytest.raises(InputError, match="`max_lag` 30 needs a `horizon` of at least 120"):
        beam_correl.cluster(planted([3], 200), horizon=100, max_lag=30)


def test_the_summary_says_who_leads(command, tmp_path):
    signal = np.random.default_rng(0).standard_normal(305)
    frame = planted([6], 300, loading=0).mul(0.3).set_axis(["early", "a", "b", "c", "d", "late"], axis=1)
    frame += np.array([signal[4 - delay :][:300] for delay in (0, 2, 2, 2, 2, 3)]).T * [1, 1, 2, 1, 1, 1]
    frame.to_csv(tmp_path / "data.csv")
    summary = command(
        "cluster", tmp_path / "data.csv", "--horizon", 240, "--max-lag", 4, "--output", tmp_path / "out"
    )
    assert "2 ticks ahead of b: early" in summary and "1 tick behind b: late" in summary
    pairs = command("show", tmp_path / "out", "--neighbours", "--stream", "early", "--format", "csv")
    assert pd.read_csv(io.StringIO(pairs)).set_index("neighbour").lag["late"] == 3
