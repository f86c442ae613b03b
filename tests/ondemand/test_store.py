"""`index` and `query` through Beam and the disk, from Python and from the shell."""

import io
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest

from beam_correl import index, open_store
from beam_correl.core.errors import InputError
from beam_correl.ondemand import segmenter
from beam_correl.ondemand import store as store_module
from beam_correl.store import codec
from beam_correl.store.folder import Folder
from beam_correl.ticks import feed
from tests.reference import assert_correlations, groups_of, pearson, planted, planted_groups, with_gaps
from tests.ticks.support import differences

SIZE = {"max_horizon": 1024, "segments": 20}
FLAGS = ("--max-horizon", 1024, "--segments", 20)


@pytest.fixture(scope="module")
def frame():
    return planted([5, 4, 3], 1500, freq="D", start="2020-01-01")


@pytest.fixture(scope="module")
def original(frame, tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    index(frame, folder, **SIZE)
    return folder


@pytest.fixture
def path(original, tmp_path):
    return shutil.copytree(original, tmp_path / "store")


def parts(path, kind=""):
    return sorted((path / "_summaries").glob(f"part-*-{kind}*"))


def test_several_horizons_state_their_ranges(frame, path):
    answer = open_store(path).query([90, "365d", 1024])
    assert answer.windows.horizon.tolist() == ["90", "365d", "1024"]
    for asked, window in zip((90, 365, 1024), answer.windows.itertuples(), strict=True):
        assert window.window_end == frame.index[-1]
        assert window.ticks == len(frame[window.window_start :])
        assert abs(window.ticks - asked) <= min(64, asked / 2)
        assert groups_of(answer.assignments.query("horizon == @window.horizon")) == planted_groups(frame)
    assert_correlations(answer.assignments, frame)
    assert len(open_store(path).query(90, k=2).clusters) == 2


def test_a_past_range_finds_the_clusters_of_its_time(frame, tmp_path):
    swapped = frame.copy()
    swapped.loc["2023-06":, ["c0_00", "c1_00"]] = frame.loc["2023-06":, ["c1_00", "c0_00"]].to_numpy()
    store = index(swapped, tmp_path, **SIZE)
    past = store.query("300d", until="2023-03")
    assert past.windows.window_end[0] <= pd.Timestamp("2023-03-31")
    assert groups_of(past.assignments) == planted_groups(frame)
    assert groups_of(store.query(150).assignments) != planted_groups(frame)
    assert_correlations(past.assignments, swapped)


@pytest.mark.parametrize(
    "settings",
    [
        {**SIZE, "transform": "diff", "attenuation": 0.99},
        {"max_horizon": "600d", "half_life": "50d"},
        {"max_horizon": "600d", "resample": "2d", "transform": "diff"},
        {"max_horizon": 300, "resample": "2d"},
    ],
)
def test_appending_in_pieces_gives_the_same_index(frame, tmp_path, settings, monkeypatch, dense_segments):
    frame = with_gaps(frame, 0.05).drop(frame.index[1200:1260])
    whole = index(frame, tmp_path / "whole", **settings)
    monkeypatch.setattr(feed, "_SLICE_VALUES", 1000)
    monkeypatch.setattr(segmenter, "_HELD_BYTES", 20_000)
    for start, stop in (0, 1), (1, 701), (0, 1301), (1301, 1302), (1290, None):
        pieces = index(frame[start:stop], tmp_path / "pieces", resume=True, **settings)
    assert pieces.notes == ["Skipped 12 ticks that an earlier run has processed."]
    assert pieces.contents() == whole.contents()
    assert len(parts(tmp_path / "pieces", "total")) <= 4
    assert len(parts(tmp_path / "pieces")) - len(parts(tmp_path / "pieces", "total")) <= 22

    series = (
        frame.resample("48h", origin="epoch").mean().dropna(how="all") if "resample" in settings else frame
    )
    series = differences(series) if "transform" in settings else series
    weigh = None
    if "attenuation" in settings:
        weigh = lambda times: 0.99 ** np.arange(len(times))[::-1]  # noqa: E731
    elif "half_life" in settings:
        weigh = lambda times: 0.5 ** ((times[-1] - times).days.to_numpy() / 50)  # noqa: E731
    one, other = (store.query([40, 250, "500d"]).assignments for store in (whole, pieces))
    pd.testing.assert_frame_equal(one, other, atol=1e-5)
    assert_correlations(other, series, weigh)
    assert (other.window_end == series.index[-1]).all()


@pytest.mark.parametrize("settings", [{}, {"attenuation": 0.995}, {"clip": 4}])
@pytest.mark.parametrize("gaps", [0, 0.05])
def test_running_totals_change_no_answer(frame, tmp_path, settings, gaps, dense_segments):
    frame = with_gaps(frame, gaps)
    frame.iloc[:1300, 0] = frame.iloc[1100:, 1] = np.nan if gaps else 1.0
    for stop in 1400, None:
        index(frame[:stop], tmp_path, resume=True, **SIZE, **settings)
    quick, thorough = open_store(tmp_path), open_store(tmp_path, thorough=True)
    for horizon, until in [
        *product([*range(8, 1024, 67), 1024], [None]),
        *product([300, 700], frame.index[[-300]]),
    ]:
        one, other = (store.correlations(horizon=horizon, until=until) for store in (quick, thorough))
        pd.testing.assert_frame_equal(one, other, atol=1e-9)
        assert one.attrs == other.attrs


@pytest.mark.parametrize("seed", range(3))
def test_neither_totals_nor_appends_change_weak_clusters(tmp_path, seed, dense_segments):
    frame = with_gaps(planted([4, 4, 4], 1101, seed, loading=0.55, noise_streams=4), 0.2, seed)
    frame.iloc[:-20, 1] = np.nan  # the newest segments, which are still rows, have one more stream
    index(frame, tmp_path / "whole", **SIZE)
    for stop in 333, 1000, 1090, None:
        index(frame[:stop], tmp_path / "pieces", resume=True, **SIZE)
    stores = [open_store(tmp_path / name, thorough=name == "whole") for name in ("whole", "pieces")]
    for until in None, frame.index[-50], frame.index[-300]:
        horizons = [400, 700] if until else [30, 100, 400, 700]
        one, other = (store.query(horizons, until=until).assignments for store in stores)
        pd.testing.assert_frame_equal(one, other, atol=1e-5)


def test_a_lone_stream_with_two_values_has_no_correlation(tmp_path):
    frame = pd.DataFrame({"a": -1.0}, pd.RangeIndex(64, name="time"))
    frame.iloc[10:13, 0] = 1, 2, 5
    store = index(frame, tmp_path, max_horizon=64, segments=3, transform="log-return")
    assert store.correlations(horizon=64).isna().all(axis=None)


def test_a_long_query_reads_a_total_in_place_of_most_segments(frame, tmp_path, dense_segments, monkeypatch):
    index(frame, path := tmp_path, **SIZE)
    names, load = [], Folder.load
    monkeypatch.setattr(Folder, "load", lambda folder, name: names.append(name) or load(folder, name))
    assert_correlations(open_store(path).query(1024).assignments, frame)
    assert len(names) <= 3
    (total,) = (path / "_summaries" / name for name in names if "total" in name)
    total.write_bytes(total.read_bytes()[:-1])
    with pytest.raises(InputError, match="is damaged"):
        open_store(path).query(1024)
    assert_correlations(index(frame, path, resume=True, **SIZE).query(1024).assignments, frame)


def test_a_burst_within_a_segment_is_not_taken_for_a_silence(frame, tmp_path, dense_segments):
    times = frame.index.where(
        np.arange(1500) // 64 != 16, pd.date_range("2022-10-21", periods=1500, freq="ms")
    )
    with pytest.raises(InputError, match="only the sums of 2022-10-21T00:00:01"):
        index(frame.set_axis(times), tmp_path, **SIZE).query("1s", until="2022-10-21T00:00:02.05")


@pytest.mark.parametrize("horizon", [31, 120, 400, "31d", "200d"])
def test_no_answer_passes_until_or_strays_from_the_range(horizon, frame, tmp_path, dense_segments):
    store, answered = index(frame, tmp_path, **SIZE), 0
    for until in frame.index[-1:900:-37]:
        try:
            window = store.query(horizon, until=until).windows.iloc[0]
        except InputError as refusal:
            assert "more `segments`" in str(refusal)
            continue
        asked, covered = (
            set(frame[:until].index[-int(str(horizon).rstrip("d")) :]),
            frame[window.window_start : window.window_end].index,
        )
        assert (
            window.window_end <= until and len(asked.intersection(covered)) >= len(asked.union(covered)) / 2
        )
        answered += 1
    assert answered


def test_a_small_index_covers_just_the_range_asked_for(frame, path):
    answer = open_store(path).query("31d", until="2022-03")
    assert answer.windows[["window_start", "window_end"]].iloc[0].tolist() == [
        pd.Timestamp(2022, 3, day) for day in (1, 31)
    ]
    assert_correlations(answer.assignments, frame)


def test_a_duration_keeps_that_much_time(frame, tmp_path):
    store = index(frame.drop(frame.index[1000:1400]), tmp_path, max_horizon="450d")
    window = store.query("450d").windows.iloc[0]
    assert (window.window_start, window.ticks) == (frame.index[1400], 100)


def test_groups_are_indexed_apart(frame, tmp_path):
    frames = {"east": frame[:400], "west/..": planted([3, 3], 500, 1, freq="D", start="2020-06-01")}
    rows = pd.concat({name: one.stack() for name, one in frames.items()}, names=["site", "time", "stream"])
    rows = rows.rename("value").reset_index()
    for some in rows[rows.time < "2020-05-01"], rows:
        store = index(some, tmp_path, group_column="site", resume=True, **SIZE)
    for name, assignments in store.query(200).assignments.groupby("group"):
        assert groups_of(assignments) == planted_groups(frames[name])
        assert_correlations(assignments, frames[name])
    assert store.query(50, until="2020-05-01").windows.group.tolist() == ["east"]
    assert set(store.neighbours("c2_00", horizon=100).group) == {"east"}
    with pytest.raises(InputError, match="`group_column` must be given"):
        index(frame, tmp_path, resume=True, **SIZE)


def test_the_matrix_and_the_neighbours(frame, path):
    store = open_store(path)
    matrix = store.correlations(["c2_01", "c0_*"], horizon=200)
    covered = frame[matrix.attrs["window_start"] : matrix.attrs["window_end"]]
    assert list(matrix) == ["c2_01", *frame.columns[:5]]
    pd.testing.assert_frame_equal(matrix, covered[list(matrix)].corr(), atol=1e-6)
    nearest = store.neighbours("c1_00", horizon=200, top=3)
    expected = covered.corr().c1_00.drop("c1_00").sort_values(ascending=False)
    assert nearest.neighbour.tolist() == [*expected.index[:3], *expected.index[-3:]]
    assert nearest.same_cluster.tolist() == [True] * 3 + [False] * 3
    assert nearest.window_start[0] == covered.index[0]


def test_answers_come_in_the_kind_of_table_that_was_indexed(frame, tmp_path):
    answer = index(pl.from_pandas(frame.reset_index()), tmp_path, **SIZE).query(100)
    tables = answer.clusters, answer.correlations(), answer.neighbours()
    assert [(type(table), len(table)) for table in tables] == [(pl.DataFrame, n) for n in (3, 12, 10)]


def test_a_query_loads_only_the_segments_that_it_covers(path, monkeypatch):
    loaded, load = [], Folder.load
    monkeypatch.setattr(Folder, "load", lambda self, name: loaded.append(name) or load(self, name))
    open_store(path).query(12)
    firsts = [int(name.split("-")[-2]) for name in loaded if name.startswith("part-")]
    assert 1480 <= min(firsts) <= 1488


def test_the_store_can_be_read_while_it_is_updated(frame, tmp_path):
    store = index(frame[:1100], tmp_path, **SIZE)
    updates = (index(frame[at : at + 100], tmp_path, resume=True, **SIZE) for at in range(1100, 1500, 100))
    with ThreadPoolExecutor(1) as pool:
        writing, answers = pool.submit(list, updates), []
        while not writing.done():
            answers.append(store.query(300).assignments)
            wait([writing], timeout=0.05)
        writing.result()
    assert_correlations(pd.concat(answers).drop_duplicates(), frame)


def test_a_query_starts_again_if_an_update_removes_its_parts(frame, path, monkeypatch):
    load, pending = Folder.load, [frame.shift(1500, freq="D")]

    def load_after_an_update(self, name):
        if name.startswith("part-") and pending:
            index(pending.pop(), path, resume=True, **SIZE)
        return load(self, name)

    monkeypatch.setattr(Folder, "load", load_after_an_update)
    assert open_store(path).query(100).windows.window_end[0] == frame.index[-1] + pd.Timedelta("1500D")


def test_an_update_that_fails_leaves_the_store_as_it_was(frame, tmp_path, monkeypatch):
    store = index(frame[:1000], tmp_path, **SIZE)
    before, save = store.query(500).assignments, Folder.save

    def fail_on_the_head(self, name, value):
        if not name.startswith("part-"):
            raise OSError("disk full")
        save(self, name, value)

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "save", fail_on_the_head)
        for mode in "overwrite", "resume":
            with pytest.raises(OSError, match="disk full"):
                index(frame[1000:] ** 2, tmp_path, **SIZE, **{mode: True})
            pd.testing.assert_frame_equal(open_store(tmp_path).query(500).assignments, before)
    assert_correlations(index(frame, tmp_path, resume=True, **SIZE).query(700).assignments, frame)


def test_what_would_change_the_past_is_refused(frame, path):
    revised = frame.copy()
    revised.iloc[600, 0] += 1
    with pytest.raises(InputError, match="already holds results"):
        index(frame, path, **SIZE)
    with pytest.raises(InputError, match="`segments` was 20 and is now 30"):
        index(frame, path, resume=True, max_horizon=1024, segments=30)
    with pytest.raises(InputError, match="values at 2021-08-23 differ"):
        index(revised, path, resume=True, **SIZE)
    store = open_store(path)
    store.query(1024)
    index(revised**2, path, overwrite=True, **SIZE)
    assert_correlations(store.query(1024).assignments, revised**2)


@pytest.mark.parametrize("harm", ["flip", "cut", "remove", "head"])
def test_a_damaged_store_is_refused(command, frame, path, harm):
    file = path / "_summaries" / "checkpoint.bin" if harm == "head" else parts(path)[0]
    data = file.read_bytes()
    file.write_bytes(data[:10] if harm == "cut" else data[:-9] + bytes([data[-9] ^ 1]) + data[-8:])
    if harm == "remove":
        file.unlink()
    assert "is damaged" in command("query", path, "--horizon", 1024, status=2)
    with pytest.raises(InputError, match="is damaged"):
        index(frame, path, resume=True, **SIZE)
    assert len(index(frame, path, overwrite=True, **SIZE).query(1024).clusters) == 3


@pytest.mark.parametrize(("module", "name"), [(codec, "VERSION"), (store_module, "STORE_FORMAT")])
def test_a_newer_store_is_refused(command, frame, tmp_path, monkeypatch, module, name):
    with monkeypatch.context() as patch:
        patch.setattr(module, name, 99)
        index(frame, tmp_path, **SIZE)
    assert "format 99, from a newer" in command("query", tmp_path, "--horizon", 90, status=2)


def test_the_commands(command, frame, tmp_path):
    archive, store, out = tmp_path / "in.csv", tmp_path / "store", tmp_path / "out"
    frame.to_csv(archive)
    assert "to 2024-02-08" in command("index", archive, "--store", store, *FLAGS)
    printed = command("query", store, "--horizon", "90,365d", "--horizon", 500, "--output", out)
    assert printed.count("ticks, ") == 3
    assert printed.count("Cluster ") == len(pd.read_parquet(out / "clusters")) == 9
    assert_correlations(pd.read_parquet(out / "assignments"), frame)
    assert "--overwrite" in command("query", store, "--horizon", 90, "--output", out, status=2)
    command("query", store, "--horizon", 90, "--output", out, "--overwrite", "--k", 2)
    assert len(pd.read_parquet(out / "clusters")) == 2

    rows = pd.read_csv(io.StringIO(command("query", store, "--horizon", 90, "--format", "csv")))
    assert groups_of(rows) == planted_groups(frame)
    for asked, other in ("--correlations", "other"), ("--neighbours", "neighbour"):
        words = "query", store, "--horizon", 90, asked, "--stream", "c0_0*" if other == "other" else "c0_01"
        row = json.loads(command(*words, "--format", "json"))[1]
        covered = frame[row["window_start"] : row["window_end"]]
        assert row["correlation"] == pytest.approx(
            pearson(covered[row["stream"]], covered[row[other]]), abs=1e-6
        )
        assert f"{row['correlation']:.3f}" in command(*words)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--horizon", 2000], "beyond the index's --max-horizon of 1024"),
        (["--horizon", 2], "at least 3 ticks"),
        (["--horizon", "soon"], "is not a length"),
        (["--horizon", 90, "--until", "2020-02"], "has no ticks by 2020-02-29"),
        (["--horizon", "30d", "--until", "2030"], "has no ticks in the 30d"),
        (["--horizon", 90, "--group", "x"], "no group 'x'"),
        (["--horizon", 90, "--neighbours", "--stream", "c0_0"], "Close to it"),
        (["--horizon", 90, "--stream", "c0_00"], "--stream needs"),
    ],
)
def test_bad_questions(command, path, words, message):
    assert message in command("query", path, *words, status=2)


def test_bad_indexes(command, tmp_path):
    archive = tmp_path / "in.csv"
    planted([3], 50).reset_index(drop=True).rename_axis("time").to_csv(archive)
    words = "index", archive, "--store", tmp_path / "store", "--max-horizon"
    assert "--max-horizon 30d is a duration" in command(*words, "30d", status=2)
    assert "--segments must be" in command(*words, 100, "--segments", 1, status=2)
    command("cluster", archive, "--horizon", 24, "--output", tmp_path / "run", "--no-report")
    refusal = command(
        "index", archive, "--store", tmp_path / "run", "--max-horizon", 24, "--overwrite", status=2
    )
    assert "holds the results of 'cluster'" in refusal
    assert "holds no index" in command("query", tmp_path / "store", "--horizon", 9, status=2)


def test_query_imports_neither_beam_nor_pandas(path, tmp_path):
    script = (
        "import sys; from beam_correl.cli.main import main\n"
        "for more in ['--output', sys.argv[2]], ['--neighbours'], ['--correlations'], ['--format', 'json']:\n"
        "    assert not main(['query', sys.argv[1], '--horizon', '30d', '--until', '2023-12-01', *more])\n"
        "assert not {'apache_beam', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, path, tmp_path / "out"], check=True, capture_output=True)
