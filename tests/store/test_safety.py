"""Results are not lost, and not disturbed: by a failed overwrite, a second writer, damage or being read."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import apache_beam as beam
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from beam_correl import (
    Block,
    CorrelCluster,
    InputError,
    Options,
    ReadArchive,
    WriteTables,
    cluster,
    index,
    open_store,
)
from beam_correl.cli import remote
from beam_correl.dataflow import engines, legs
from beam_correl.job import Job
from beam_correl.store import lock, run
from beam_correl.store.folder import Folder
from beam_correl.store.output import OutputFolder
from beam_correl.ticks import segmenter
from tests.live.support import WINDOWS, changing, following, lines, rows_in, start, wait_until, wide
from tests.reference import TABLES, assert_same_tables, planted, read_tables

OLD, NEW = changing(400), changing(300, seed=1)
OPTIONS = Options(horizon=60, segment=20)
READS = int(os.environ.get("READS", 40))


@pytest.fixture
def clustered(command, tmp_path):
    """Runs the command on a frame, into a folder that starts with OLD's results."""

    def again(frame, *words, **settings):
        frame.to_parquet(tmp_path / "in.parquet")
        return command(
            "cluster", tmp_path / "in.parquet", *WINDOWS, "--output", tmp_path / "out", *words, **settings
        )

    again(OLD)
    return again


def assert_holds(folder, frame):
    assert_same_tables(read_tables(folder), cluster(frame, OPTIONS))


def test_too_few_rows_do_not_replace_results(clustered, tmp_path):
    assert "were kept" in clustered(NEW[:5], "--overwrite", status=2)
    assert_holds(tmp_path / "out", OLD)
    assert (tmp_path / "out" / "report.html").exists() and not (tmp_path / "out" / "_new").exists()
    clustered(NEW, "--overwrite")
    assert_holds(tmp_path / "out", NEW)


def test_an_overwrite_that_fails_after_many_windows_leaves_the_old(clustered, command, tmp_path, monkeypatch):
    monkeypatch.setattr(legs, "LEG_BYTES", 1)
    monkeypatch.setattr(run, "CHECKPOINT_SECONDS", 0)
    index(OLD, tmp_path / "store", max_horizon=64)
    (tmp_path / "new").mkdir()
    NEW[:280].to_parquet(tmp_path / "new" / "1.parquet")
    NEW[280:].astype(str).assign(c0_00=["1.5"] * 19 + ["oops"]).to_parquet(tmp_path / "new" / "2.parquet")
    for words in (
        ("cluster", *WINDOWS, "--output", tmp_path / "out"),
        ("index", "--max-horizon=64", "--store", tmp_path / "store"),
    ):
        assert "oops" in command(*words, tmp_path / "new", "--overwrite", status=2)
    assert_holds(tmp_path / "out", OLD)
    assert open_store(tmp_path / "store").query(64).windows.window_end[0] == OLD.index[-1]


@pytest.mark.parametrize("frame", [NEW, NEW[:5], None], ids=["enough", "too few", "failing"])
def test_a_pipeline_replaces_results_only_in_its_last_step(frame, clustered, tmp_path):
    (NEW if frame is None else frame).to_parquet(tmp_path / "in.parquet")
    pipeline = beam.Pipeline(FnApiRunner())
    segments = pipeline | ReadArchive(tmp_path / "in.parquet", OPTIONS)
    results = (segments | CorrelCluster(OPTIONS)).results
    if frame is None:
        results |= beam.Filter(lambda result: 1 / (result[1].sequence - 9))
    _ = results | WriteTables(tmp_path / "out", overwrite=True)
    if frame is NEW:
        pipeline.run()
    else:
        with pytest.raises(Exception, match="division" if frame is None else "were kept"):
            pipeline.run()
    assert_holds(tmp_path / "out", NEW if frame is NEW else OLD)


@pytest.mark.parametrize("source", ["in.parquet", "kafka://127.0.0.1:1/topic"])
def test_a_job_that_an_engine_refuses_leaves_the_old(source, clustered, command, tmp_path, monkeypatch):
    def refused(runner, flags, live, build, before_start, own):
        before_start()
        raise engines.JobFailed("no quota")

    monkeypatch.setattr(engines, "submit", refused)
    monkeypatch.chdir(tmp_path)
    words = "--overwrite", "--runner", remote.FLINK, "--environment_type=LOOPBACK"
    command(
        "cluster",
        source,
        *WINDOWS,
        "--output=out",
        *words,
        status="beam-correl: the job failed on FlinkRunner: no quota",
    )
    assert_holds(tmp_path / "out", OLD)
    clustered(changing(400), "--resume")
    assert_holds(tmp_path / "out", OLD)


@pytest.mark.parametrize("missed", [slice(100, 130), slice(0, 30)], ids=["a hole", "before the start"])
def test_ticks_that_were_missed_long_ago_are_not_called_processed(missed, clustered):
    clustered(OLD.drop(OLD.index[missed]), "--overwrite")
    for frame in OLD[missed], OLD:
        assert "is new, but later ticks" in clustered(frame, "--resume", status=2)
    assert "Skipped 250 ticks" in clustered(OLD, "--resume", "--from", OLD.index[150].isoformat())


def test_a_stray_date_in_the_future_does_not_block_later_runs(clustered, tmp_path):
    stray = NEW[:1].set_axis(pd.DatetimeIndex(["2242-01-01"], name="time").as_unit("ns"))
    assert "far beyond the rest: 2242-01-01" in clustered(pd.concat([NEW[:200], stray]), "--overwrite")
    clustered(NEW[200:], "--resume")
    assert_holds(tmp_path / "out", NEW)
    forecast = planted([3, 3], 200, start="2000-01-01", freq="YS")
    assert cluster(forecast, OPTIONS).latest.window_end[0] == forecast.index[-1]


def test_another_value_column_is_not_resumed(command, tmp_path):
    rows = OLD.stack().rename_axis(["time", "stream"]).rename("open").reset_index().assign(close=1.0)
    words = (
        "cluster",
        tmp_path / "in.csv",
        *WINDOWS,
        "--output",
        tmp_path / "out",
        "--resume",
        "--value-column",
    )
    rows[:1800].to_csv(tmp_path / "in.csv", index=False)
    command(*words, "open")
    rows[1800:].to_csv(tmp_path / "in.csv", index=False)
    assert "The earlier run read 'open'" in command(*words, "close", status=2)
    command(*words, "open")
    assert_holds(tmp_path / "out", OLD)


def test_a_damaged_table_file_is_named_and_a_missing_one_noticed(clustered, command, tmp_path):
    file = next((tmp_path / "out" / "assignments").glob("all-*"))
    file.write_bytes(file.read_bytes()[:-50])
    for words in ("show", "--stream=c0_00"), ("report",):
        assert f"{file.name} is damaged" in command(*words, tmp_path / "out", status=2)
    assert f"{file.name} is damaged" in clustered(OLD, "--resume", status=2)
    file.unlink()
    assert "lacks 1 of its 1 files" in " ".join(clustered(OLD, "--resume").split())


def test_an_output_folder_may_lie_within_the_input(command, tmp_path):
    for name, frame in ("1.parquet", OLD[:200]), ("2.parquet", OLD[200:]):
        frame.to_parquet(tmp_path / name)
        assert "Skipped files" not in command(
            "cluster", tmp_path, *WINDOWS, "--output", tmp_path / "out", "--resume"
        )
    assert_holds(tmp_path / "out", OLD)


def test_a_segment_past_the_limit_is_refused_long_before_it_fills(monkeypatch):
    monkeypatch.setattr(segmenter, "MAX_SEGMENT_VALUES", 100_000)
    with pytest.raises(InputError, match="more than 100,000 values"):
        cluster(OLD, horizon=10_000, segment=10_000)


def test_a_follower_whose_folder_is_removed_fails(tmp_path):
    with start("-", *WINDOWS, "--output", tmp_path / "out") as process:
        process.stdin.write(lines(wide(OLD[:200])))
        process.stdin.flush()
        wait_until(process, lambda: rows_in(tmp_path / "out", "windows"))
        (tmp_path / "out").rename(tmp_path / "gone")
        complaint = process.communicate(lines(wide(OLD[200:])))[1].decode()
    assert process.returncode == 2 and "Traceback" not in complaint


def test_a_growing_or_renewed_file_serves_a_reader_who_holds_an_earlier_footer(tmp_path):
    """That is what DuckDB and polars do between planning and scanning, and any reader of an object store."""
    output, versions = OutputFolder(tmp_path), {"assignments": [], "latest": []}
    for stop in range(60, 400, 20):
        job = Job(OPTIONS)
        block = Block(OLD.index[:stop].to_numpy(), tuple(OLD), OLD[:stop].to_numpy().T).normalised()
        output.append([r for leg in job.run(job.feed.take([(None, block)])) for r in leg][-2:], grow=True)
        for table, seen in versions.items():
            (file,) = (tmp_path / table).iterdir()
            seen.append(file.read_bytes())
    for table, seen in versions.items():
        assert len(set(map(len, seen))) == 1
        for earlier, later in zip(
            seen, seen[3:] if table == "latest" else seen[-1:] * len(seen), strict=False
        ):
            footer = pq.read_metadata(pa.BufferReader(earlier))
            found = pq.ParquetFile(pa.BufferReader(later), metadata=footer).read()
            assert len(found) and found.equals(pq.read_table(pa.BufferReader(earlier)))


def test_tables_are_read_during_a_follow(tmp_path):
    output, is_done = tmp_path / "out", threading.Event()
    readers = [
        lambda folder: len(pd.read_parquet(folder)),
        lambda folder: len(pl.read_parquet(folder)),
        lambda folder: len(duckdb.connect().read_parquet(f"{folder}/*.parquet").select("as_of").fetchall()),
    ]

    def produce(pipe):
        for day in range(10_000):
            for message in wide(OLD.shift(day, "D")):
                if is_done.wait(0.005):
                    return
                pipe.write(message + b"\n")
                pipe.flush()

    with following("-", *WINDOWS, "--output", output) as process, ThreadPoolExecutor(1) as producer:
        producer.submit(produce, process.stdin)
        try:
            wait_until(process, lambda: all(rows_in(output, table) for table in TABLES))
            before = rows_in(output, "windows")
            for turn in range(READS):
                assert all(read(output / TABLES[turn % len(TABLES)]) for read in readers)
            wait_until(process, lambda: rows_in(output, "windows") > before)
        finally:
            is_done.set()


def test_an_object_is_replaced_whole_or_not_at_all(bucket):
    folder = Folder(bucket.uri("out"))
    folder.save("file", "good")
    with pytest.raises(ZeroDivisionError), folder.create("file") as stream:
        stream.write(b"half")
        raise ZeroDivisionError
    assert folder.load("file") == "good"


def test_a_second_writer_is_kept_out_of_an_object_store_until_the_first_has_died(bucket, monkeypatch):
    monkeypatch.setattr(lock, "_HEARTBEAT_SECONDS", 0.2)
    folder = Folder(bucket.uri("out"))
    with lock.locked(folder, "out") as require_held:
        with pytest.raises(InputError, match="Another run"), lock.locked(folder, "out"):
            pass
        require_held()
    folder.save(".lock", ("killed", 7))
    with lock.locked(folder, "out") as require_held:
        require_held()


def test_results_on_an_object_store_are_resumed_and_replaced(bucket, command, tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "_HEARTBEAT_SECONDS", 0.2)
    for frame, how in (OLD[:200], "--resume"), (OLD, "--resume"), (NEW, "--overwrite"):
        frame.to_parquet(tmp_path / "in.parquet")
        command(
            "cluster", tmp_path / "in.parquet", *WINDOWS, "--output", bucket.uri("out"), how, "--no-report"
        )
        found = {table: pd.read_parquet(bucket.uri(f"out/{table}")) for table in TABLES}
        assert_same_tables(found, cluster(frame, OPTIONS))
