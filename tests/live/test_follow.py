"""`cluster --follow` on standard input, files and folders, against the batch run."""

import json
import os
import signal
import sys

import numpy as np
import pandas as pd
import pytest

from beam_correl import cluster
from tests.live.support import (
    WINDOWS,
    changing,
    following,
    lines,
    long,
    rows_in,
    unruly_fleet,
    wait_for_latest,
    wait_until,
    wide,
)
from tests.reference import assert_same_tables, read_tables, with_gaps

FRAME = changing(410)


@pytest.fixture(scope="module")
def batch():
    tables = cluster(FRAME, horizon=60, segment=20)
    assert len(tables["events"])
    return tables


@pytest.fixture
def piped(command, tmp_path, monkeypatch):
    """Follows the bytes as standard input, to their end."""

    def run(data, *words, status=0):
        (tmp_path / "stdin").write_bytes(data)
        with open(tmp_path / "stdin") as stdin:
            monkeypatch.setattr(sys, "stdin", stdin)
            output = ("--output", tmp_path / "out", "--no-report")
            return command("cluster", "-", "--follow", *output, *words, status=status)

    return run


def csv(frame, **settings):
    return frame.to_csv(**settings).encode()


@pytest.mark.parametrize(
    "data",
    [
        lines(wide(FRAME)),
        lines(long(FRAME))[:-1],
        csv(FRAME),
        b"\xef\xbb\xbf"
        + csv(FRAME.stack().rename_axis(["time", "host"]).rename("value"), lineterminator="\r\n"),
    ],
    ids=["wide JSON", "long JSON", "wide CSV", "long CSV"],
)
def test_standard_input_gives_the_batch_tables(piped, tmp_path, batch, data):
    assert "Rejected 0 records" in piped(data, *WINDOWS)
    assert_same_tables(read_tables(tmp_path / "out"), batch)
    assert pd.read_parquet(tmp_path / "out/rejected").empty


@pytest.mark.parametrize(
    "options",
    [
        {"horizon": "1h", "segment": "20min", "transform": "diff"},
        {"horizon": "2h", "segment": "20min", "resample": "4min", "fill": 1},
    ],
)
def test_disorder_gaps_and_groups_in_small_reads(piped, tmp_path, monkeypatch, options):
    monkeypatch.setattr("beam_correl.live.source.POLL_BYTES", 1)
    monkeypatch.setattr("beam_correl.live.source._READ_BYTES", 9_000)
    frame = with_gaps(FRAME.drop(FRAME.index[130:260]), 0.1)
    messages = long(frame.iloc[:, :12], site="a") + long(frame.iloc[:, 6:], site="b")
    rows = pd.DataFrame(map(json.loads, messages)).astype({"time": "datetime64[ns]"})
    delays = pd.to_timedelta(np.random.default_rng(0).uniform(0, 299, len(rows)), "s")
    arrivals = [messages[i] for i in np.argsort((rows.time + delays).to_numpy())]
    words = [word for name, value in options.items() for word in (f"--{name}", value)]
    printed = piped(lines(arrivals), *words, "--group-column", "site", "--allowed-lateness", "5min")
    assert "Rejected 0 records" in printed
    assert_same_tables(read_tables(tmp_path / "out"), cluster(rows, group_column="site", **options))


def test_bad_records_are_set_apart_and_change_nothing(piped, tmp_path, batch):
    messages = wide(FRAME)
    bad = {
        0: b"{not json",
        50: b'{"time": "2099-01-01T00:00:00", "c0_00": 1.0}',
        100: b'{"time": "2024-01-01T00:03:00", "c0_00": 1e6}',
        150: b'{"time": "2024-01-01T02:30:00", "c0_00": "broken"}',
        200: b"\xff\xfe",
    }
    for place in sorted(bad, reverse=True):
        messages.insert(place, bad[place])
    assert "Rejected 5 records (1 future, 1 late, 3 malformed)" in piped(lines(messages), *WINDOWS)
    assert_same_tables(read_tables(tmp_path / "out"), batch)
    rejected = pd.read_parquet(tmp_path / "out/rejected")
    assert list(rejected.columns) == ["record", "reason"]
    assert rejected.set_index("record").reason["{not json"].startswith("malformed: not valid JSON")
    piped(lines(wide(FRAME)), *WINDOWS, "--overwrite")
    assert rows_in(tmp_path / "out", "rejected") == 0


def test_overwrite_keeps_results_until_a_good_record_comes(piped, tmp_path, batch):
    piped(lines(wide(FRAME)), *WINDOWS)
    assert "were kept" in piped(b"{oops\n", *WINDOWS, "--overwrite", status=2)
    assert_same_tables(read_tables(tmp_path / "out"), batch)


def test_following_goes_on_from_a_batch_run(command, piped, tmp_path, batch):
    FRAME[:205].to_parquet(tmp_path / "first.parquet")
    command("cluster", tmp_path / "first.parquet", *WINDOWS, "--output", tmp_path / "out", "--no-report")
    printed = piped(lines(long(FRAME)), *WINDOWS, "--resume")
    assert "Skipped 205 ticks" in printed and "Rejected 0 records" in printed
    assert_same_tables(read_tables(tmp_path / "out"), batch)


def test_a_batch_run_takes_the_rows_that_a_follower_held(command, piped, tmp_path, batch):
    output, messages = tmp_path / "out", long(FRAME[:300])
    cut = 205 * 18 + 7  # in the middle of a tick
    with following(
        "-", *WINDOWS, "--allowed-lateness", "30min", "--output", output, stop=signal.SIGINT
    ) as job:
        job.stdin.write(lines([*messages[:cut], b"{bad"]))
        job.stdin.flush()
        wait_until(job, lambda: rows_in(output, "rejected"))
    assert f"holds {45 * 18 + 7} values" in job.printed
    (tmp_path / "rest.jsonl").write_bytes(lines(messages[cut:]))
    command("cluster", tmp_path / "rest.jsonl", *WINDOWS, "--output", output, "--resume", "--no-report")
    piped(lines(long(FRAME[300:])), *WINDOWS, "--resume")
    assert_same_tables(read_tables(output), batch)
    assert rows_in(output, "rejected") == 1


def test_a_file_that_grows_is_rotated_and_is_truncated(tmp_path, batch):
    path, output, data = tmp_path / "live.csv", tmp_path / "out", csv(FRAME[:150])
    half = len(csv(FRAME[:101])) - 5  # in the middle of a number
    path.write_bytes(data[:half])
    with following(path, *WINDOWS, "--output", output) as job:
        wait_for_latest(job, output, FRAME.index[99])
    assert "Waiting for the end of the last line" in job.printed
    with path.open("ab") as file:
        file.write(data[half:])
    path.rename(tmp_path / "live.csv.1")
    path.write_bytes(csv(FRAME[150:250]))
    with following(path, *WINDOWS, "--output", output, "--resume") as job:
        wait_for_latest(job, output, FRAME.index[249])
        path.write_bytes(csv(FRAME[250:].iloc[:, ::-1]))
        wait_for_latest(job, output, FRAME.index[-1])
    assert "Rejected 0 records" in job.printed
    assert_same_tables(read_tables(output), batch)


def test_a_folder_of_overlapping_and_half_written_files(tmp_path, batch):
    folder = tmp_path / "in"
    folder.mkdir()
    output = folder / "out"
    (folder / "a.jsonl").write_bytes(lines(wide(FRAME.iloc[:300, :9])))
    (folder / "b.csv").write_bytes(csv(FRAME.iloc[:300, 9:]))
    last = FRAME[300:].to_parquet()
    (folder / "c.parquet").write_bytes(last[:1000])
    with following(folder, *WINDOWS, "--output", output) as job:
        wait_for_latest(job, output, FRAME.index[299])
        (folder / "c.parquet").write_bytes(last)
        wait_for_latest(job, output, FRAME.index[-1])
    assert_same_tables(read_tables(output), batch)


@pytest.mark.parametrize("options", [{"horizon": 60, "segment": 20}, {"horizon": "10min", "segment": "2min"}])
def test_skewed_late_and_misdated_hosts_lose_no_good_record(command, tmp_path, options):
    (frame, messages), output = unruly_fleet(), tmp_path / "out"
    words = [word for name, value in options.items() for word in (f"--{name}", value)]
    small_reads = "import beam_correl.live.source as s; s._READ_BYTES = s.POLL_BYTES = 700"
    with following("-", *words, "--output", output, first=small_reads) as job:
        job.stdin.write(lines(messages))
        job.stdin.flush()
        wait_for_latest(job, output, frame.index[-1])
    assert "Rejected 5 records (5 future)" in job.printed
    assert_same_tables(read_tables(output), cluster(frame, **options))
    frame.to_parquet(tmp_path / "good.parquet")
    command("cluster", tmp_path / "good.parquet", *words, "--output", tmp_path / "batch", "--no-report")
    followed, batch = (command("show", folder, "--neighbours") for folder in (output, tmp_path / "batch"))
    assert followed.replace(str(output), "") == batch.replace(str(tmp_path / "batch"), "")


def test_a_segment_closes_on_the_first_value_after_it(tmp_path):
    output = tmp_path / "out"
    with following(
        "-", "--horizon", "1h", "--segment", "20min", "--resample", "2min", "--output", output
    ) as job:
        job.stdin.write(lines(long(FRAME[:61])[: 60 * 18 + 1]))
        job.stdin.flush()
        wait_until(job, lambda: rows_in(output, "windows"))
    assert pd.read_parquet(output / "windows").as_of.tolist() == [FRAME.index[60]]


def test_many_legs_leave_few_files(piped, tmp_path, batch, monkeypatch):
    monkeypatch.setattr("beam_correl.live.follower._LEG_SEGMENTS", 2)
    piped(lines(wide(FRAME)), *WINDOWS)
    assert_same_tables(read_tables(tmp_path / "out"), batch)
    assert len(os.listdir(tmp_path / "out/assignments")) == 2  # with the empty one


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["kafka://localhost:1/t"], "Give --follow"),
        (["-", "--allowed-lateness", "5s"], "needs --follow"),
        (["nowhere.csv", "--follow"], "does not exist"),
        (["kafka://ann:hunter2@localhost:1/t", "--follow"], "--kafka-config"),
        (["kafka://localhost:1/t", "--follow", "--kafka-option", "hunter2"], "KEY=VALUE"),
    ],
)
def test_refusals(command, tmp_path, words, message):
    printed = command("cluster", *words, *WINDOWS, "--output", tmp_path / "out", status=2)
    assert message in printed and "hunter2" not in printed


def test_lateness_must_suit_the_clock(piped):
    assert "needs a unit" in piped(lines(wide(FRAME[:5])), *WINDOWS, "--allowed-lateness", "5", status=2)
