"""Files, legs, --resume and --overwrite."""

import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

from beam_correl import cluster
from beam_correl.dataflow import legs
from beam_correl.store import folder, lock, run
from beam_correl.ticks import segmenter
from tests.reference import assert_same_tables, planted, read_tables, with_gaps

FRAME = with_gaps(planted([5, 4, 3], 500), 0.05).cumsum() + 100
FRAME.iloc[:150, 0] = FRAME.iloc[320:, 6] = np.nan
SETTINGS = {
    "factor": {"horizon": 40, "segment": 10, "transform": "log-return", "clip": 3},
    "dense": {"horizon": 160, "segment": 20, "transform": "diff", "attenuation": 0.99, "absolute": True},
    "resampled": {"horizon": "4h", "segment": "1h", "resample": "4min", "fill": 1, "transform": "diff"},
}
BASIC = ("--horizon", 40, "--segment", 10, "--transform", "diff")


def flags(settings):
    return [word for name, value in settings.items() for word in (f"--{name}", value) if word is not True]


def saved(frame, path):
    path.parent.mkdir(exist_ok=True)
    frame.to_csv(path) if path.suffix == ".csv" else frame.to_parquet(path)
    return path


@pytest.fixture
def short_legs(monkeypatch):
    monkeypatch.setattr(legs, "LEG_BYTES", 1)
    monkeypatch.setattr(segmenter, "_SLICE_SEGMENTS", 7)
    monkeypatch.setattr(run, "CHECKPOINT_SECONDS", 0)


@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
def test_any_split_into_files_and_legs_gives_the_same_tables(settings, command, tmp_path, request):
    expected = cluster(FRAME, **settings)
    request.getfixturevalue("short_legs")
    for name, (start, stop) in {"z.csv": (0, 33), "a.parquet": (33, 301), "m.parquet": (301, 500)}.items():
        saved(FRAME[start:stop].dropna(axis=1, how="all").iloc[:, ::-1], tmp_path / "in" / name)
    for output, inputs in {"folder": tmp_path / "in", "glob": tmp_path / "in" / "*.*"}.items():
        command("cluster", inputs, *flags(settings), "--output", tmp_path / output)
        assert_same_tables(read_tables(tmp_path / output), expected)


@pytest.mark.parametrize("given", ["whole archive", "new rows", "overlap"])
@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
def test_appending_gives_the_tables_of_one_run(settings, given, command, tmp_path):
    done = 0
    for stop in 3, 171, 172, 200, 433, 500, 500:
        start = {"whole archive": 0, "new rows": min(done, 499), "overlap": max(0, done - 9)}[given]
        path = saved(FRAME[start:stop], tmp_path / "in.parquet")
        command("cluster", path, *flags(settings), "--output", tmp_path / "out", "--resume")
        done = stop
    assert_same_tables(read_tables(tmp_path / "out"), cluster(FRAME, **settings))


def test_groups_resume_apart(command, tmp_path):
    long = FRAME.rename_axis(columns="stream").stack().dropna().rename("value").reset_index()
    long["site"] = np.where(long.stream < "c1", "../east", "west")
    for part in long[(long.site == "west") & (long.index < 3000)], long[long.index < 3000], long:
        part = part[part.time < part.time.max()] if part is not long else part
        path = saved(part.reset_index(drop=True), tmp_path / "in.parquet")
        command("cluster", path, *BASIC, "--group-column", "site", "--output", tmp_path / "out", "--resume")
    tables = read_tables(tmp_path / "out")
    for site, rows in long.groupby("site"):
        alone = cluster(rows.drop(columns="site"), horizon=40, segment=10, transform="diff")
        assert_same_tables(
            {name: t[t.group == site].drop(columns="group") for name, t in tables.items()}, alone
        )


class Killed(BaseException):
    pass


@pytest.mark.parametrize("first_run", ["--resume", "--overwrite"])
def test_a_run_stopped_before_any_rename_resumes_to_the_same_tables(
    first_run, command, tmp_path, short_legs, monkeypatch
):
    frame, output = FRAME[:155], tmp_path / "out"
    words = "cluster", saved(frame, tmp_path / "in.parquet"), *BASIC, "--output", output
    command("cluster", saved(frame[:65], tmp_path / "old.parquet"), *BASIC, "--output", tmp_path / "start")
    expected, rename = cluster(frame, horizon=40, segment=10, transform="diff"), os.replace
    for fatal in range(0, 1000, 3):
        shutil.rmtree(output, ignore_errors=True)
        shutil.copytree(tmp_path / "start", output)
        lives = iter(range(fatal))

        def mortal_rename(source, target, lives=lives):
            if next(lives, None) is None:
                shutil.copy(source, f"{source}-left-behind")
                raise Killed
            rename(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(folder.os, "replace", mortal_rename)
            try:
                command(*words, first_run)
                break
            except Killed:
                pass
        command(*words, "--resume")
        assert_same_tables(read_tables(output), expected)
        assert not list(output.rglob(".unfinished*"))
    assert 15 < fatal < 100


def test_kill_9_then_resume(command, tmp_path):
    frame, output = planted([5, 5], 6000), tmp_path / "out"
    words = [
        "cluster",
        saved(frame, tmp_path / "in.parquet"),
        "--horizon",
        "60",
        "--segment",
        "20",
        "--output",
        output,
    ]
    short_legs = "legs.LEG_BYTES = 1; segmenter._SLICE_SEGMENTS = 20; run.CHECKPOINT_SECONDS = 0.2"
    imports = "from beam_correl.dataflow import legs; from beam_correl.store import run"
    imports += "; from beam_correl.ticks import segmenter"
    script = f"{imports}; {short_legs}; import beam_correl.__main__"
    for files in 2, 5, 9:
        with subprocess.Popen([sys.executable, "-c", script, *words, "--resume"]) as process:
            while len(list(output.glob("windows/all-*"))) < files:
                assert process.poll() is None
                time.sleep(0.005)
            process.kill()
    command(*words, "--resume")
    assert_same_tables(read_tables(output), cluster(frame, horizon=60, segment=20))


@pytest.fixture
def finished(command, tmp_path):
    """A finished run, and a function that tries another on its folder, expects a refusal and checks no loss."""
    output = tmp_path / "out"
    command("cluster", saved(FRAME[:305], tmp_path / "first.parquet"), *BASIC, "--output", output)

    def refused(frame, *words):
        before = {path: path.read_bytes() for path in output.rglob("*") if path.is_file()}
        message = command(
            "cluster", saved(frame, tmp_path / "next.csv"), *BASIC, "--output", output, *words, status=2
        )
        assert {path: path.read_bytes() for path in output.rglob("*") if path.is_file()} == before
        return message

    return refused


def test_a_folder_with_results_is_refused(finished):
    assert "--resume" in finished(FRAME)


def test_changed_options_are_refused(finished):
    assert "--clip was not given and is now 4" in finished(FRAME, "--resume", "--clip", 4)


def test_rows_from_before_all_that_is_remembered_are_refused(finished):
    earlier = FRAME.rename({FRAME.index[0]: FRAME.index[0] - pd.Timedelta("1D")})
    assert "too long ago" in finished(earlier[:1], "--resume")


def test_other_kinds_of_time_are_refused(finished):
    assert "zone" in finished(FRAME[305:].tz_localize("UTC"), "--resume")


def test_bad_input_does_not_cost_the_old_results(finished):
    bad = FRAME.astype(object)
    bad.iloc[400, 3] = "oops"
    assert "oops" in finished(bad, "--overwrite")
    assert "plain numbers" in finished(
        FRAME.reset_index(drop=True).rename_axis("time"), "--overwrite", "--half-life", "1h"
    )


def test_unknown_options_are_refused(finished):
    assert "--horizn" in finished(FRAME, "--overwrite", "--horizn", 3)


def test_a_damaged_or_newer_checkpoint_is_refused(finished, tmp_path, monkeypatch):
    part = next((tmp_path / "out" / "_checkpoint").glob("part-*"))
    whole = part.read_bytes()
    part.write_bytes(whole[:-9] + b"x" + whole[-8:])
    assert "damaged" in finished(FRAME, "--resume")
    part.unlink()
    assert "missing" in finished(FRAME, "--resume")
    monkeypatch.setattr(folder.codec, "VERSION", 0)
    assert "newer" in finished(FRAME, "--resume")


def test_a_second_writer_is_refused(finished, tmp_path):
    with lock.locked(folder.Folder(tmp_path / "out" / "_checkpoint"), "out"):
        assert "Another run" in finished(FRAME, "--resume")


def test_overwrite_removes_only_what_the_product_wrote(finished, command, tmp_path):
    output = tmp_path / "out"
    (output / "notes.txt").write_text("mine")
    (output / "events" / "mine.parquet").write_text("mine")
    assert "mine.parquet" in finished(FRAME, "--overwrite")
    (output / "events" / "mine.parquet").unlink()
    command(
        "cluster", saved(FRAME[:100], tmp_path / "in.csv"), "--horizon", 60, "--output", output, "--overwrite"
    )
    assert (output / "notes.txt").read_text() == "mine"
    assert_same_tables(read_tables(output), cluster(FRAME[:100], horizon=60))
