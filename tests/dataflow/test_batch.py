"""A batch that is spread over many stretches gives what a local run gives, to the last bit."""

import zipfile
from types import SimpleNamespace

import apache_beam as beam
import numpy as np
import pandas as pd
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

import beam_correl
from beam_correl import Block, CorrelCluster, Options, ReadArchive, ReadOptions, WriteTables
from beam_correl.dataflow import engines
from beam_correl.dataflow.batch import cutting, numbering, pieces, stretches
from beam_correl.dataflow.batch.finishing import Finish
from beam_correl.dataflow.batch.scratch import Scratch
from beam_correl.read.formats import parquet
from beam_correl.report.contents import Contents
from beam_correl.store.folder import Folder
from beam_correl.store.output import OutputFolder
from beam_correl.store.progress import LIVE, LiveProgress
from beam_correl.ticks.sequencer import SequencerState
from tests.reference import TABLES, assert_same_tables, planted, read_tables, with_gaps


@pytest.fixture(autouse=True)
def tasks(monkeypatch):
    """Makes stretches of about 150 values, and counts the tasks that cut them into segments."""
    monkeypatch.setattr(pieces, "VALUES_PER_SAMPLE", 50)
    monkeypatch.setattr(pieces, "_FENCE_VALUES", 16)
    monkeypatch.setattr(stretches, "SAMPLES_PER_STRETCH", 3)
    monkeypatch.setattr(stretches, "_NAME_BYTES_PER_VALUE", 1000)
    monkeypatch.setattr(parquet, "CHUNK_CELLS", 600)
    made, segments = [], numbering.segments
    monkeypatch.setattr(cutting, "segments", lambda *task: made.append(task) or segments(*task))
    return made


def fleet(ticks=330, seed=0):
    """Prices and counters with gaps and an outage. Some streams start late, one ends early, and one is rare."""
    frame = planted([4, 4], ticks, seed)
    frame = 100 * np.exp(frame.cumsum() / 100)
    steps = np.random.default_rng(seed).uniform(1, 2, (ticks, 3)).cumsum(axis=0)
    frame[["bytes", "late_bytes", "held"]] = steps
    frame["held"] = frame.held.where(np.arange(ticks) % 3 == 0).ffill()
    frame = with_gaps(frame, 0.05, seed)
    frame.iloc[:140, [0, 9]] = frame.iloc[200:, 1] = frame.iloc[: ticks - 7, 5] = np.nan
    frame["rare"] = frame.c1_00.where(np.arange(ticks) % 41 == 40)
    return frame.drop(frame.index[100:125]).round(6)


def long(frame):
    return frame.rename_axis(columns="stream").stack().dropna().rename("value").reset_index()


def deal(rows, folder, files=5):
    folder.mkdir()
    for number in range(files):
        rows[number::files].to_csv(folder / f"part-{number}.csv", index=False)
    return folder


def spread(source, folder, options, reading=None, resume=False, **writing):
    with beam.Pipeline(FnApiRunner()) as pipeline:
        read = ReadArchive(source, options, reading, resume_from=folder if resume else None)
        _ = pipeline | read | CorrelCluster(options) | WriteTables(folder, resume=resume, **writing)
    assert not list(folder.glob("_beam-correl-*"))


def assert_same_folders(left, right):
    assert len(read_tables(right)["windows"]) > 3
    assert_same_tables(read_tables(left), read_tables(right))
    transforms = [pd.read_parquet(one / "transforms") for one in (left, right)]
    pd.testing.assert_frame_equal(*(one.sort_values(list(one), ignore_index=True) for one in transforms))


def assert_as_local(source, tmp_path, options, **reading):
    result = beam_correl.cluster(source, options, output=tmp_path / "local", **reading)
    spread(source, tmp_path / "spread", options, ReadOptions(**reading))
    assert_same_folders(tmp_path / "spread", tmp_path / "local")
    return result


OPTIONS = {
    "ticks": Options(horizon=60, segment=20),
    "short segments": Options(horizon=24, segment=3, clip=3, attenuation=0.99),
    "long segments": Options(horizon=60, segment=60, transform="diff"),
    "durations": Options(horizon="1h", segment="10min"),
    "buckets": Options(horizon=30, segment=10, resample="3min", fill=4),
    "buckets in durations": Options(horizon="1h", segment="20min", resample="2min", aggregate="sum", fill=20),
    "season": Options(horizon="1h", segment="20min", season="30min", transform="diff"),
    "lags": Options(horizon=60, segment=20, max_lag=3),
}


@pytest.mark.parametrize("name", OPTIONS)
def test_shuffled_long_files_with_repeats(name, tmp_path, tasks):
    rows = long(fleet()).sample(frac=1, random_state=0)
    corrections = rows[::40].assign(value=lambda some: some.value + 0.01)
    folder = deal(rows, tmp_path / "in")
    pd.concat([corrections, rows[::55]]).to_csv(folder / "part-9.csv", index=False)
    assert_as_local(folder, tmp_path, OPTIONS[name])
    assert len(tasks) > 4


@pytest.mark.parametrize("name", ["ticks", "buckets"])
@pytest.mark.parametrize("shape", ["wide", "long", "a file for each stream"])
def test_row_groups_and_layouts(shape, name, tmp_path, tasks):
    frame, source = fleet(seed=1), tmp_path / "in.parquet"
    if shape == "wide":
        pd.concat([frame[150:], frame[:160]]).to_parquet(source, row_group_size=35)
    elif shape == "long":
        long(frame).to_parquet(source, row_group_size=300)
    else:
        (source := tmp_path / "in").mkdir()
        for stream, values in frame.items():
            values.dropna().rename("close").to_csv(source / f"{stream}.csv")
    assert_as_local(source, tmp_path, OPTIONS[name])
    assert len(tasks) > 4


def test_groups_of_all_sizes_in_a_zip(tmp_path):
    frames = {"large": fleet(), "small": planted([2], 70), "too small": planted([2], 9)}
    rows = pd.concat([long(frame).assign(site=site) for site, frame in frames.items()])
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as bundle:
        for file in deal(rows, tmp_path / "in", 2).iterdir():
            bundle.write(file, file.name)
    assert_as_local(tmp_path / "in.zip", tmp_path, OPTIONS["ticks"], group_column="site")


def test_what_one_file_shows_holds_for_those_after_it(tmp_path):
    """The second file shows a code for gaps. The third has it too seldom to tell, and dates that may be either way."""
    frame, folder = planted([3, 3], 150, freq="D").round(3), tmp_path / "in"
    frame.iloc[[50, 55, 60, 125], 0] = 9999
    folder.mkdir()
    for number, some in enumerate([frame[:40], frame[40:121], frame[121:133], frame[133:]]):
        some.to_csv(folder / f"part-{number}.csv", date_format="%d/%m/%Y")
    result = assert_as_local(folder, tmp_path, Options(horizon=30, segment=10))
    assert_same_tables(result, beam_correl.cluster(frame.replace(9999, np.nan), horizon=30, segment=10))


def test_a_date_far_in_the_future_is_left_out_and_noted(tmp_path):
    rows = long(fleet())
    rows.loc[7, "time"] = pd.Timestamp("2199-01-01")
    assert_as_local(deal(rows, tmp_path / "in"), tmp_path, OPTIONS["durations"])
    assert "Left out times that lie in the future" in str(beam_correl.open_results(tmp_path / "spread").notes)


@pytest.mark.parametrize("name", ["ticks", "buckets in durations"])
@pytest.mark.parametrize("where", ["local spread local", "spread spread spread"])
def test_runs_here_and_on_an_engine_go_on_from_each_other(where, name, tmp_path):
    """The second run is given the history again, and the third only what is new."""
    frame, options = fleet(), OPTIONS[name]
    beam_correl.cluster(frame, options, output=tmp_path / "whole")
    for place, some in zip(where.split(), [frame[:131], frame[:248], frame[248:]], strict=True):
        some.to_parquet(tmp_path / "in.parquet", row_group_size=50)
        if place == "local":
            beam_correl.cluster(tmp_path / "in.parquet", options, output=tmp_path / "out", resume=True)
        else:
            spread(tmp_path / "in.parquet", tmp_path / "out", options, resume=True)
    assert_same_folders(tmp_path / "out", tmp_path / "whole")
    results = [beam_correl.open_results(tmp_path / folder) for folder in ("out", "whole")]
    pd.testing.assert_frame_equal(*(result.neighbours("c0_02") for result in results))


@pytest.mark.parametrize(("row", "problem"), [(190, "differ from those"), (10, "is new, but later ticks")])
def test_changed_history_is_refused_and_loses_nothing(row, problem, tmp_path):
    frame, options = fleet(), OPTIONS["ticks"]
    before = beam_correl.cluster(frame[:200].drop(frame.index[10:12]), options, output=tmp_path / "out")
    frame.iloc[row, 2] += 1
    (frame if row == 10 else frame[12:]).to_parquet(tmp_path / "in.parquet")
    with pytest.raises(Exception, match=problem):
        spread(tmp_path / "in.parquet", tmp_path / "out", options, resume=True)
    assert_same_tables(read_tables(tmp_path / "out"), before)
    with pytest.raises(beam_correl.InputError, match="`horizon` was 60"):
        spread(tmp_path / "in.parquet", tmp_path / "out", Options(horizon=40, segment=20), resume=True)


def test_a_local_run_revises_what_an_engine_began(tmp_path):
    frame, options = fleet(), OPTIONS["ticks"]
    frame[:290].to_parquet(tmp_path / "in.parquet")
    spread(tmp_path / "in.parquet", tmp_path / "spread", options)
    beam_correl.cluster(frame[:290], options, output=tmp_path / "local")
    frame.iloc[260:270, 2] *= 1.01
    for folder in "spread", "local":
        beam_correl.cluster(frame, options, output=tmp_path / folder, resume=True)
    assert_same_folders(tmp_path / "spread", tmp_path / "local")


def test_an_interrupted_revision_is_refused_before_anything_is_written(tmp_path):
    beam_correl.cluster(fleet()[:200], OPTIONS["ticks"], output=tmp_path / "out")
    checkpoint = (checkpoints := OutputFolder(tmp_path / "out").checkpoints).load()
    checkpoint.progress["groups"][None].backlog.unfinished = 0
    checkpoints.save(checkpoint)
    read = ReadArchive("never opened.csv", OPTIONS["ticks"], resume_from=tmp_path / "out")
    with pytest.raises(beam_correl.InputError, match="was interrupted"):
        _ = beam.Pipeline(FnApiRunner()) | read | CorrelCluster(OPTIONS["ticks"])


def test_many_groups_go_from_a_local_run_to_an_engine_and_back(tmp_path):
    """Locally they share files. One group has nothing new for the engine, and one is new to it."""
    sites = {f"site {n}": long(planted([2, 2], 100, seed=n)) for n in range(11)}
    rows = pd.concat([some.assign(site=site) for site, some in sites.items()], ignore_index=True)
    options, minutes = Options(horizon=30, segment=10), (rows.time - rows.time[0]).dt.seconds // 60
    beam_correl.cluster(rows, options, group_column="site", output=tmp_path / "whole")
    here = {"group_column": "site", "output": tmp_path / "out", "resume": True}
    beam_correl.cluster(rows[(minutes < 45) & (rows.site != "site 3")], options, **here)
    rows[(minutes < 75) & (rows.site != "site 5")].to_parquet(tmp_path / "in.parquet")
    spread(tmp_path / "in.parquet", tmp_path / "out", options, ReadOptions(group_column="site"), resume=True)
    assert pd.read_parquet(tmp_path / "out" / "latest").groupby("group").size().tolist() == [4] * 11
    beam_correl.cluster(rows, options, **here)
    assert_same_folders(tmp_path / "out", tmp_path / "whole")


def test_a_followers_held_records_are_kept(tmp_path):
    frame, options = planted([3, 3], 200), OPTIONS["ticks"]
    beam_correl.cluster(frame[:80], options, output=tmp_path / "out")
    held = Block(frame.index[80:93].to_numpy(), tuple(frame), frame[80:93].to_numpy().T).normalised()
    checkpoint = (checkpoints := OutputFolder(tmp_path / "out").checkpoints).load()
    checkpoint.progress[LIVE] = LiveProgress(sequencers={None: SequencerState(held.clock, held=[held])})
    checkpoints.save(checkpoint)
    frame[93:].to_parquet(tmp_path / "in.parquet")
    spread(tmp_path / "in.parquet", tmp_path / "out", options, resume=True)
    assert_same_tables(read_tables(tmp_path / "out"), beam_correl.cluster(frame, options))


@pytest.mark.parametrize(("runner", "warns"), [(None, False), ("FlinkRunner", True)])
def test_only_a_cluster_needs_to_be_told_where_scratch_files_go(runner, warns, caplog):
    scratch = Scratch.of(beam.Pipeline(runner, argv=[]), None)
    assert (scratch.location is None) == ("--temp_location" in caplog.text) == warns


@pytest.mark.parametrize("has_files", [True, False], ids=["scratch files", "no place for them"])
def test_a_users_rows_and_blocks(has_files, tmp_path, tasks, monkeypatch):
    monkeypatch.setattr("beam_correl.dataflow.rows._ROWS_AT_ONCE", 500)
    if not has_files:
        monkeypatch.setattr(Scratch, "of", lambda *_: Scratch(None))
    frame, options = fleet(), OPTIONS["durations"]
    rows = list(long(frame[:200]).sample(frac=1, random_state=0).itertuples(index=False, name=None))
    ticks = [frame[at : at + 1] for at in range(200, len(frame))]
    blocks = [Block(tick.index.to_numpy(), tuple(tick), tick.to_numpy().T) for tick in ticks]
    with beam.Pipeline(FnApiRunner()) as pipeline:
        _ = pipeline | beam.Create(blocks + rows) | CorrelCluster(options) | WriteTables(tmp_path / "spread")
    beam_correl.cluster(frame, options, output=tmp_path / "local")
    assert_same_folders(tmp_path / "spread", tmp_path / "local")
    assert len(tasks) > 4


def test_only_the_fold_takes_in_more_of_a_longer_archive(tmp_path, monkeypatch):
    """No other step reads more values at a time, and the one that numbers the ticks reads only the first."""
    most, read, number = {}, pieces.Piece.read, numbering._still_judged
    monkeypatch.setattr(stretches, "SAMPLES_PER_STRETCH", 12)

    def counted(piece, *arguments):
        batch, stamps = read(piece, *arguments)
        most[ticks, "read"] = max(most.get((ticks, "read"), 0), batch.values.size)
        return batch, stamps

    def judged(*arguments):
        thin = number(*arguments)
        most[ticks, "judged"] = most.get((ticks, "judged"), 0) + thin.values.size
        return thin

    monkeypatch.setattr(pieces.Piece, "read", counted)
    monkeypatch.setattr(numbering, "_still_judged", judged)
    for ticks in 600, 6000:
        planted([3, 3], ticks).to_parquet(tmp_path / "in.parquet")
        spread(tmp_path / "in.parquet", tmp_path / str(ticks), Options(horizon=200, segment=100))
        assert len(read_tables(tmp_path / str(ticks))["windows"]) == ticks // 100 - 1
        assert 0 < most[ticks, "read"] <= 700
        assert 0 < most[ticks, "judged"] <= 6 * 320


def test_scratch_files_go_where_they_are_told_and_are_removed(tmp_path, bucket):
    fleet().to_parquet(tmp_path / "in.parquet")
    options = Options(horizon=120, segment=60)
    with beam.Pipeline(FnApiRunner()) as pipeline:
        read = ReadArchive(tmp_path / "in.parquet", options, scratch=bucket.uri("scratch"))
        _ = pipeline | read | CorrelCluster(options) | WriteTables(tmp_path / "out")
    assert_same_tables(read_tables(tmp_path / "out"), beam_correl.cluster(fleet(), options), TABLES)
    assert Folder(bucket.uri("scratch")).names() == []


def test_the_command_resumes_and_reports_as_a_local_run_does(command, tmp_path, monkeypatch):
    def in_process(runner, flags, live, build, before_start, own):
        build(pipeline := beam.Pipeline(FnApiRunner()))
        before_start()
        return pipeline.run()

    def cluster(folder, *words, **status):
        return command("cluster", tmp_path / "in.csv", "--output", tmp_path / folder, *words, **status)

    monkeypatch.setattr(engines, "submit", in_process)
    engine, rows = ["--runner=FlinkRunner", "--environment_type=LOOPBACK", "--resume"], long(fleet())
    pd.concat([rows[rows.time < rows.time[1500]], rows[:3]]).to_csv(tmp_path / "in.csv", index=False)
    printed = cluster("spread", "--horizon=60", "--segment=20", *engine)
    assert "dropped 3 earlier" in printed
    assert "rates for 3 streams" in printed
    rows.to_csv(tmp_path / "in.csv", index=False)
    assert "--horizon was 60" in cluster("spread", "--horizon=40", *engine, status=2)
    assert f"Skipped {(rows.time.unique() < rows.time[1500]).sum()} ticks" in cluster("spread", *engine)

    cluster("local", "--horizon=60", "--segment=20")
    assert_same_folders(tmp_path / "spread", tmp_path / "local")
    spread, local = (Contents.of_folder(str(tmp_path / folder)) for folder in ("spread", "local"))
    assert len(local.sketches(None)) > 5
    for ours, theirs in zip(
        *([*one.sketches(None), one.record.latest[None]] for one in (spread, local)), strict=True
    ):
        np.testing.assert_array_equal(ours.curves, theirs.curves)
    shown = [
        command("show", tmp_path / folder, "--neighbours", "--stream=c0_02") for folder in ("spread", "local")
    ]
    assert shown[0] == shown[1]
    assert (tmp_path / "spread" / "report.html").exists()


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_a_batch_that_dies_after_some_windows_is_submitted_again(flags, command, tmp_path, monkeypatch):
    def in_process(runner, flags, live, build, before_start, own):
        build(pipeline := beam.Pipeline(FnApiRunner()))
        before_start()
        return SimpleNamespace(wait_until_finish=lambda: pipeline.run().wait_until_finish())

    def dying(*arguments):
        monkeypatch.setattr(Finish, "leave", leave)
        raise RuntimeError("a worker has died")

    leave, job = Finish.leave, ["cluster", tmp_path / "in.csv", "--horizon=60", "--segment=20", "--no-report"]
    planted([3, 3], 150).to_csv(tmp_path / "in.csv")
    command(*job, "--output", tmp_path / "local")
    if flags:
        command(*job, "--transform=diff", "--output", tmp_path / "spread")
    monkeypatch.setattr(engines, "submit", in_process)
    monkeypatch.setattr(Finish, "leave", dying)
    engine = "--runner=FlinkRunner", "--environment_type=LOOPBACK"
    assert command(*job, *engine, *flags, "--output", tmp_path / "spread").count("Submitted") == 2
    assert_same_folders(tmp_path / "spread", tmp_path / "local")
    assert not list((tmp_path / "spread").glob("_beam-correl-*"))
