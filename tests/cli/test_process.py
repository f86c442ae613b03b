"""The program in a process of its own: signals, consoles and its version."""

import os
import signal
import subprocess
import sys
import time
from importlib.metadata import version

import numpy as np
import pytest

from beam_correl import cluster
from beam_correl.store import folder
from tests.live.support import WINDOWS, changing, following, lines, wait_for_latest, wide
from tests.reference import assert_same_tables, planted, read_tables

PROGRAM = [sys.executable, "-m", "beam_correl"]
MOMENTS = int(os.environ.get("INTERRUPTIONS", 4))
posix_only = pytest.mark.skipif(os.name == "nt", reason="it sends POSIX signals")


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("archive") / "in.parquet"
    planted([6, 6], 12_000).to_parquet(path)
    return path


@posix_only
def test_ctrl_c_ends_a_batch_with_one_line_and_a_folder_that_resumes(archive, tmp_path, command):
    """It is interrupted at moments spread over the imports, the reading, the legs and the writing."""
    words = ["cluster", archive, *WINDOWS, "--resume", "--output"]
    script = (
        "from beam_correl.cli import main; real = main._run; "
        "main._run = lambda words: print('begun', flush=True) or real(words); raise SystemExit(main.main())"
    )

    def start(name):
        process = subprocess.Popen(
            [sys.executable, "-c", script, *words, tmp_path / name],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        assert process.stdout.readline() == b"begun\n"
        return process

    process, began = start("whole"), time.monotonic()
    process.communicate()
    seconds, interrupted = time.monotonic() - began, 0
    for number, share in enumerate(np.linspace(0, 0.9, MOMENTS)):
        process = start(str(number))
        time.sleep(share * seconds)
        process.send_signal(signal.SIGINT)
        complaint = process.communicate()[1].decode()
        assert (process.returncode, complaint) in ((130, "beam-correl: interrupted.\n"), (0, ""))
        interrupted += process.returncode == 130
        command(*words, tmp_path / str(number))
        assert_same_tables(read_tables(tmp_path / str(number)), read_tables(tmp_path / "whole"))
    assert interrupted


@posix_only
def test_ctrl_c_in_python_is_a_keyboard_interrupt_and_the_next_call_works(archive):
    script = f"""
import os, signal, sys, threading, time
from beam_correl import cluster
expected = cluster(sys.argv[1], horizon=60, segment=20)
began = time.monotonic()
cluster(sys.argv[1], horizon=60, segment=20)
seconds = time.monotonic() - began
for moment in range({MOMENTS}):
    try:
        threading.Timer(seconds * (moment + 0.1) / {MOMENTS}, os.kill, [os.getpid(), signal.SIGINT]).start()
        while True:
            cluster(sys.argv[1], horizon=60, segment=20)
    except KeyboardInterrupt:
        print("interrupted")
assert cluster(sys.argv[1], horizon=60, segment=20).assignments.equals(expected.assignments)
"""
    done = subprocess.run(
        [sys.executable, "-c", script, archive], capture_output=True, text=True, timeout=500
    )
    assert (done.returncode, done.stderr, done.stdout) == (0, "", "interrupted\n" * MOMENTS)


@posix_only
def test_a_closed_terminal_stops_a_follower_as_ctrl_c_does(tmp_path):
    frame, path = changing(130), tmp_path / "in.jsonl"
    path.write_bytes(lines(wide(frame)))
    with following(path, *WINDOWS, "--output", tmp_path / "out", stop=signal.SIGHUP) as process:
        wait_for_latest(process, tmp_path / "out", frame.index[-1])
    assert_same_tables(read_tables(tmp_path / "out"), cluster(frame, horizon=60, segment=20))


def test_names_that_the_console_cannot_show_are_escaped_and_csv_keeps_them(tmp_path):
    planted([3, 3], 90).rename(columns={"c0_00": "東京"}).to_parquet(tmp_path / "in.parquet")

    def printed(*words):
        environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
        return subprocess.run([*PROGRAM, *words], env=environment, capture_output=True, check=True).stdout

    assert rb"\u6771\u4eac" in printed(
        "cluster", tmp_path / "in.parquet", *WINDOWS, "--output", tmp_path / "out"
    )
    assert ",東京," in printed("show", tmp_path / "out", "--format", "csv").decode()


def test_the_version_is_the_installed_one(command):
    assert command("--version") == f"beam-correl {version('beam-correl')}\n"


def test_a_file_that_a_reader_holds_as_on_windows_is_replaced_once_it_is_let_go(tmp_path, monkeypatch):
    refusals, replace = [PermissionError()] * 3, os.replace

    def held(*paths):
        if refusals:
            raise refusals.pop()
        replace(*paths)

    monkeypatch.setattr(folder, "_READER_PATIENCE_SECONDS", 30)
    monkeypatch.setattr(os, "replace", held)
    folder.Folder(tmp_path).save("file", "content")
    assert folder.Folder(tmp_path).load("file") == "content" and not refusals
