"""Each kind of event is raised by what was planted, at the right time, and by nothing else."""

import numpy as np
import pandas as pd
import pytest

from beam_correl import cluster
from tests.reference import planted, with_gaps

DAYS = {"horizon": 252, "segment": 21, "transform": "none"}
HOURS = {"horizon": "12h", "segment": "1h", "transform": "none"}


def numbered(frame):
    return frame.reset_index(drop=True)


def later_events(result):
    """All but the first window's births."""
    events = result.events
    return events[events.as_of > result.windows.as_of.min()].reset_index(drop=True)


def stationary(kind):
    frame, rng = numbered(planted([15] * 4, 1260, loading=0.7, noise_streams=10)), np.random.default_rng(1)
    match kind:
        case "heavy tails":
            return frame * np.exp(0.7 * rng.standard_normal(frame.shape))
        case "smooth":
            return frame.ewm(alpha=0.2).mean()
        case "walks":
            return frame.assign(**frame.iloc[:, 60:].cumsum())
        case "gaps":
            return with_gaps(frame, 0.15)
        case "weekends":
            frame.iloc[frame.index % 7 > 4, ::2] = np.nan
        case "rare counts":
            frame.iloc[:, 60:] = rng.poisson(0.1, (1260, 10))
    return frame


@pytest.mark.parametrize(
    "kind", ["normal", "heavy tails", "smooth", "walks", "gaps", "weekends", "rare counts"]
)
def test_nothing_changes_and_next_to_nothing_is_reported(kind):
    events = later_events(cluster(stationary(kind), **DAYS))
    assert events.kind.ne("recovered").sum() <= 2  # among 70 streams in 48 windows
    assert events.score.lt(4).all()


def test_thresholds_allow_for_the_number_of_streams():
    rng = np.random.default_rng(0)
    values = 0.7 * rng.standard_normal((170, 10)).repeat(1000, axis=1) + 0.7 * rng.standard_normal(
        (170, 10_000)
    )
    assert len(later_events(cluster(pd.DataFrame(values).add_prefix("s"), horizon=120, segment=10))) <= 2


def test_a_crisis_is_one_shift_as_it_begins_and_one_as_it_ends():
    frame = numbered(planted([15] * 4, 1260, loading=0.7))
    frame.iloc[620:840] += 1.45 * np.random.default_rng(2).standard_normal((220, 1))
    result = cluster(frame, **DAYS)
    events = later_events(result)
    assert events.kind.tolist() == ["shifted", "shifted"]
    assert events.cluster.isna().all()
    assert events.window_end[0] < 620 + 42
    assert (abs(events.onset - [620, 840]) <= 21).all()
    assert events.score.gt(4).all()
    assert sorted(result.changes().change) == ["the mean correlation fell", "the mean correlation rose"]


def test_one_cluster_that_tightens_is_named():
    frame = numbered(planted([10] * 8, 840, loading=0.5))
    frame.iloc[630:, :10] = planted([10], 210, seed=5, loading=0.92).to_numpy()
    result = cluster(frame, **DAYS)
    (event,) = later_events(result).itertuples()
    assert (event.kind, event.cluster, event.onset) == ("shifted", result.latest.cluster[0], 630)
    assert set(result.changes().streams[0]) == set(frame.columns[:10])


@pytest.mark.parametrize("absolute", [False, True])
def test_streams_that_switch_are_named_early_and_end_as_moved(absolute):
    frame = numbered(planted([20, 25, 20], 1008, loading=0.75))
    frame.iloc[630:, :5] = frame.iloc[630:, 20:25].to_numpy() * (-1 if absolute else 1)
    result = cluster(frame.drop(columns=frame.columns[20:25]), absolute=absolute, **DAYS)
    events = later_events(result)
    assert set(events.stream) == set(frame.columns[:5])
    for _, (detached, moved) in ((name, rows.itertuples()) for name, rows in events.groupby("stream")):
        assert (detached.kind, moved.kind) == ("detached", "moved")
        assert detached.window_end < 630 + 63
        assert abs(moved.onset - 630) <= 21
        assert moved.score > 4
    assert result.latest.alert.isna().all()
    (change,) = result.changes().itertuples()
    assert (change.kind, change.events, sorted(change.streams)) == ("moved", 10, list(frame.columns[:5]))


def test_a_split_and_a_merge_have_their_onsets():
    frame = numbered(planted([24, 10], 1500))
    frame.iloc[500:1000, :8] = planted([8], 500, seed=9).to_numpy()
    result = cluster(frame, **DAYS)
    events = later_events(result).set_index("kind")
    assert abs(events.onset["split"] - 500) <= 21
    assert abs(events.onset["merged"] - 1000) <= 42  # by then the change is at the window's very start
    changes = result.changes(until=900)
    assert (changes.kind[0], sorted(changes.streams[0])) == ("split", list(frame.columns[:8]))
    assert "detached" not in set(changes.kind)


def test_every_change_of_cluster_has_its_event():
    frame = numbered(planted([12, 12, 12], 1500, loading=0.7, noise_streams=6))
    frame.iloc[400:, [0, 12]] = frame.iloc[400:, [12, 0]].to_numpy()
    frame.iloc[700:1100, 24:29] = planted([5], 400, seed=3).to_numpy()
    frame.iloc[900:, 36:] = planted([6], 600, seed=4).to_numpy()
    result = cluster(frame, **DAYS)
    clusters = result.assignments.pivot(index="as_of", columns="stream", values="cluster")
    changed = clusters.ne(clusters.shift()).iloc[1:].stack()
    assert changed.sum() > 15
    for as_of, stream in changed.index[changed]:
        events = result.events[(result.events.as_of == as_of) & (result.events.kind != "shifted")]
        events = events[events.stream.isna() | (events.stream.eq(stream) & events.kind.eq("moved"))]
        assert clusters[stream][as_of] in set(events.cluster)
    assert result.events.score.ge(0).all()
    assert result.events.onset.le(result.events.window_end).all()


@pytest.mark.parametrize("minutes", [5, 15, 40])
@pytest.mark.parametrize("smoothing", [1, 0.1])
def test_an_outage_is_caught_in_its_segment_and_never_again(minutes, smoothing):
    frame = 50 + 4 * planted([8, 8, 8], 36 * 60, loading=0.7).ewm(alpha=smoothing).mean()
    start = 18 * 60 + 10
    frame.iloc[start : start + minutes, 3] = 0
    detached, recovered = later_events(cluster(frame, **HOURS)).itertuples()
    assert (detached.kind, detached.stream, detached.as_of) == ("detached", "c0_03", frame.index[19 * 60])
    assert detached.onset == frame.index[start]
    assert (recovered.kind, recovered.stream) == ("recovered", "c0_03")


def test_a_burst_that_all_streams_share_detaches_none():
    frame = numbered(planted([10] * 3, 840, loading=0.7))
    frame.iloc[630:660] *= 6
    assert "detached" not in set(cluster(frame, **DAYS).events.kind)


def test_a_host_that_stops_is_silent_until_it_returns_however_late():
    frame = planted([8, 8], 50 * 60 + 1)
    host = ["c0_00", "c0_01", "c1_00"]
    frame.loc[frame.index[15 * 60 + 20 : 45 * 60], host] = np.nan
    result = cluster(frame, **HOURS)
    events = later_events(result)
    assert events.kind.tolist() == ["silent"] * 3 + ["recovered"] * 3
    assert events.stream.tolist() == host * 2
    assert events.as_of[0] == frame.index[17 * 60]
    assert events.onset.tolist() == [frame.index[15 * 60 + 20]] * 3 + [frame.index[45 * 60]] * 3
    assert result.changes().change.tolist() == ["3 streams went silent, and recovered"]
    notes = cluster(frame[: 40 * 60], **HOURS).notes
    assert any("Silent for more than a horizon" in note and "c1_00" in note for note in notes)


def test_latest_says_which_streams_are_under_an_alert():
    frame = planted([8, 8], 20 * 60 + 30)
    frame.iloc[17 * 60 :, 0] = np.random.default_rng(0).standard_normal(210)
    frame.iloc[17 * 60 + 7 :, 1], frame.iloc[17 * 60 :, 9] = 0.5, np.nan
    result = cluster(frame, **HOURS)
    alerts = result.latest.set_index("stream").alert.dropna()
    assert alerts.to_dict() == {"c0_00": "detached", "c0_01": "stuck", "c1_01": "silent"}
    assert result.events.set_index("kind").onset["stuck"] == frame.index[17 * 60 + 7]


@pytest.mark.parametrize("hours", [3, 9, 30])
@pytest.mark.parametrize("options", [{}, {"resample": "1min"}])
def test_an_outage_of_all_the_input_is_one_silence_and_the_clusters_go_on(hours, options):
    frame = planted([8, 8, 8], (40 + hours) * 60, loading=0.6)
    result = cluster(frame.drop(frame.index[20 * 60 : (20 + hours) * 60]), **HOURS, **options)
    events = later_events(result)
    assert events.kind.tolist() == ["silent", "recovered"]
    assert events.stream.isna().all()
    assert result.assignments.groupby("stream").cluster.nunique().eq(1).all()


def test_nights_are_no_silence():
    frame = planted([6, 6], 8 * 1440).between_time("09:00", "16:59")
    assert later_events(cluster(frame, horizon="2d", segment="2h")).empty


@pytest.mark.parametrize("horizon", [60, 600])
def test_surprise_matches_its_definition(horizon):
    frame, segment = numbered(with_gaps(planted([4, 4], 3 * horizon) ** 3 + 7, 0.05)), horizon // 6
    rows = cluster(frame, horizon=horizon, segment=segment, transform="none").assignments
    for end, window in rows.groupby("window_end"):
        newest, so_far = frame.loc[end - segment + 1 : end], frame.loc[:end]
        past = frame.loc[end - segment - horizon + 1 : end - segment]
        scale = past.std(ddof=0) + 0.02 * (so_far.max() - so_far.min())
        np.testing.assert_allclose(window.surprise, (newest - past.mean()).abs().max() / scale, rtol=1e-6)


def test_one_wild_tick_is_no_shift_but_an_outage_of_a_whole_service_is():
    frame = 50 + 3 * planted([10] * 6, 30 * 60, loading=0.6)
    frame.iloc[16 * 60 + 5] = -999
    frame.iloc[22 * 60 + 10 : 22 * 60 + 25, :10] = 0
    result = cluster(frame, **HOURS)
    first = later_events(result).iloc[0]
    assert (first.kind, first.cluster, first.as_of) == (
        "shifted",
        result.latest.cluster[0],
        frame.index[23 * 60],
    )
