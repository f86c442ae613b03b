import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from beam_correl import cluster
from beam_correl.model.search import constants
from tests.reference import groups_of, planted, planted_groups


@pytest.mark.parametrize("initial_k", [2, 3, 4, 6, 8, 10, 20])
def test_any_initial_k_reaches_the_planted_three(initial_k):
    frame = planted([15, 10, 20], 240, seed=initial_k, loading=0.7)
    result = cluster(frame, horizon=120, initial_k=initial_k)
    assert result.windows.k.eq(3).all()
    assert groups_of(result.latest) == planted_groups(frame.columns)


@pytest.mark.parametrize(("size", "common"), [(6, 0), (6, 0.35), (10, 0.35), (4, 0.3)])
def test_a_hundred_clusters(size, common):
    frame = planted([size] * 100, 240, loading=0.75)
    frame += common * np.random.default_rng(1).standard_normal((240, 1))
    assert groups_of(cluster(frame, horizon=240).latest) == planted_groups(frame.columns)


def test_a_few_related_streams_among_many_unrelated():
    frame = planted([4, 4], 240, noise_streams=400)
    rows = cluster(frame, horizon=240).latest
    assert groups_of(rows[rows.stream < "n"]) == planted_groups(frame.columns[:8])
    assert rows.status[rows.stream < "n"].eq("ok").all()
    assert rows.status[rows.stream > "n"].eq("weak").mean() > 0.97


@pytest.mark.parametrize("jitter", [0, 0.05])
@pytest.mark.parametrize("sources", [[0] * 10, range(0, 30, 3), range(30), [7] * 40])
def test_copies_do_not_change_k(sources, jitter):
    frame, rng = planted([10, 10, 10], 360, loading=0.7), np.random.default_rng(2)
    copies = {
        f"{frame.columns[source]}_copy{i}": 3 * (frame.iloc[:, source] + jitter * rng.standard_normal(360))
        + 5
        for i, source in enumerate(sources)
    }
    frame = frame.join(pd.DataFrame(copies))
    result = cluster(frame, horizon=240)
    assert result.windows.k.eq(3).all()
    assert groups_of(result.latest) == planted_groups(frame.columns)


@pytest.mark.parametrize("sizes", [[2, 2], [3, 3, 3], [20, 20, 20]])
def test_tight_clusters_are_not_taken_for_copies(sizes):
    frame = planted(sizes, 120, loading=0.999) + np.random.default_rng(1).standard_normal((120, 1))
    assert groups_of(cluster(frame, horizon=120).latest) == planted_groups(frame.columns)


@pytest.mark.parametrize("ticks", [60, 240])
@pytest.mark.parametrize("streams", [5, 30, 100, 400])
def test_noise_is_one_cluster_of_weak_streams(streams, ticks):
    result = cluster(planted([], 4 * ticks, seed=streams, noise_streams=streams), horizon=ticks)
    assert result.windows.k.eq(1).all()
    assert result.assignments.status.eq("weak").mean() > 0.98
    assert result.events.kind.tolist() == ["born"]


def test_a_split_and_a_merge_are_followed_within_a_horizon():
    frame, apart = planted([20, 10], 1080, loading=0.8), planted([10], 1080, seed=9)
    frame.iloc[360:720, 12:20] = apart.iloc[360:720, :8].to_numpy()
    result = cluster(frame, horizon=120, segment=10)
    events = result.events[result.events.kind.isin(["born", "ended", "split", "merged", "moved"])].iloc[2:]
    assert events.kind.tolist() == ["split", "merged"]
    split, merged = events.itertuples()
    assert frame.index[360] < split.window_end < frame.index[480]
    assert frame.index[720] < merged.window_end < frame.index[840]
    assert (split.cluster, split.previous_cluster) == (merged.previous_cluster, merged.cluster) == (2, 0)


def test_a_stream_that_changes_cluster_moves_once():
    frame = planted([8, 9], 600)
    frame.iloc[300:, 0] = frame.pop("c1_08").iloc[300:].to_numpy()
    events = cluster(frame, horizon=120).events
    assert events.stream[events.kind == "moved"].tolist() == ["c0_00"]


def test_an_id_is_never_used_again():
    frame = planted([6, 5], 900)
    frame.iloc[300:600, 6:] = np.nan
    events = cluster(frame, horizon=120).events
    events = events[events.stream.isna()]
    assert list(zip(events.kind, events.cluster, strict=True)) == [
        ("born", 0),
        ("born", 1),
        ("ended", 1),
        ("born", 2),
    ]


@pytest.mark.parametrize(
    ("options", "k"), [({"k": 5}, 5), ({"k": 1}, 1), ({"min_k": 4}, 4), ({"max_k": 2}, 2), ({"k": 50}, 18)]
)
def test_k_keeps_to_its_bounds(options, k):
    assert cluster(planted([6, 6, 6], 240), horizon=120, **options).windows.k.eq(k).all()


def test_identical_streams_can_be_forced_apart():
    frame = pd.DataFrame(dict.fromkeys("abcd", np.arange(12.0) ** 2))
    assert cluster(frame, horizon=12, k=3).windows.k.tolist() == [3]


def test_removing_the_common_mode_steers_only_the_search():
    frame = planted([8, 8, 8], 240) + 6 * np.random.default_rng(3).standard_normal((240, 1))
    rows = cluster(frame, horizon=240, remove_common_mode=True).latest
    assert groups_of(rows) == planted_groups(frame.columns)
    assert rows.correlation.min() > 0.95


def test_random_walks_are_weak_and_the_notes_say_why():
    result = cluster(100 + planted([], 240, noise_streams=30).cumsum(), horizon=240, transform="none")
    assert result.latest.status.eq("weak").all()
    assert any("`transform='log-return'`" in note for note in result.notes)


def test_a_small_cluster_beside_one_that_dominates():
    frame = planted([95, 5], 240, loading=0.7)
    assert groups_of(cluster(frame, horizon=240).latest) == planted_groups(frame.columns)


def test_filtered_series_are_not_taken_for_drifting_ones():
    def filtered(frame):
        return frame.ewm(span=20).mean().ewm(span=20).mean()[200:]

    frame = filtered(planted([12] * 5, 2200, loading=0.7))
    rows = cluster(frame, horizon=2000).latest
    assert groups_of(rows) == planted_groups(frame.columns)
    assert rows.status.eq("ok").mean() > 0.9
    noise = cluster(filtered(planted([], 4200, noise_streams=60)), horizon=2000)
    assert noise.windows.k.eq(1).all()
    assert noise.assignments.status.eq("weak").mean() > 0.98


def sectors_under_a_market(seed):
    """Eight faint sectors, and a market that each stream follows to its own degree."""
    frame, rng = planted([25] * 8, 252, seed=seed, loading=0.4), np.random.default_rng(seed + 100)
    return frame + rng.standard_normal((252, 1)) * rng.uniform(0.5, 2, 200)


def test_sectors_are_found_under_a_strong_common_mode(monkeypatch):
    def agreement():
        answers = [cluster(sectors_under_a_market(seed), horizon=252).latest for seed in range(3)]
        return np.mean([adjusted_rand_score(rows.stream.str[:2], rows.cluster) for rows in answers])

    assert agreement() > 0.95
    monkeypatch.setattr(constants, "MOST_IN_GRAPH", 0)  # as with thousands of streams
    assert agreement() > 0.95
    monkeypatch.setattr(constants, "MOST_DAMPING", 0)
    assert agreement() < 0.8
