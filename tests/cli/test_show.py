"""What the command prints."""

import io
import json
import os
import pty
import subprocess
import sys
import termios

import pandas as pd
import pytest

from tests.reference import planted

FRAME = planted([4, 3], 130).assign(flat=1.0).rename(columns={"c1_00": "=1+1", "c1_01": "\x1b[2Jbell"})


@pytest.fixture
def results(command, tmp_path):
    FRAME.to_parquet(tmp_path / "in.parquet")
    summary = command(
        "cluster", tmp_path / "in.parquet", "--horizon", 60, "--segment", 20, "--output", tmp_path / "out"
    )
    return tmp_path / "out", summary


def test_the_summary_names_members_what_was_left_out_and_what_waits(results):
    _, summary = results
    for expected in (
        "4 windows",
        "provisional",
        "c0_03",
        "Left out as constant: flat",
        "10 ticks waiting",
        r"\x1b[2J",
    ):
        assert expected in summary
    assert "\x1b" not in summary


def test_show_gives_the_latest_window_or_the_one_asked_for(results, command):
    folder, _ = results
    assert "2024-01-01T01:00:00 to 2024-01-01T02:09:00, provisional" in command("show", folder)
    earlier = command("show", folder, "--at", "2024-01-01T01:30")
    assert "2024-01-01T00:20:00 to 2024-01-01T01:19:00\n" in earlier
    assert "no window that ended by" in command("show", folder, "--at", "2023-12-31", status=2)


def test_formats_hold_the_table_and_keep_names_as_text(results, command):
    folder, _ = results
    latest = pd.read_parquet(folder / "latest")
    rows = json.loads(command("show", folder, "--format", "json"))
    assert [row["stream"] for row in rows] == latest.stream.tolist()
    assert rows[-1]["cluster"] is None
    table = pd.read_csv(io.StringIO(command("show", folder, "--format", "csv")))
    assert "'=1+1" in table.stream.tolist()
    assert table.correlation.dropna().tolist() == pytest.approx(latest.correlation.dropna().tolist())


def test_a_streams_history(results, command):
    folder, _ = results
    lines = command("show", folder, "--stream", "c0_01").splitlines()
    assert len(lines) == 6
    assert lines[-1].endswith("provisional")
    assert len(json.loads(command("show", folder, "--stream", "c0_01", "--format", "json"))) == 4
    assert "c0_01" in command("show", folder, "--stream", "c0_1", status=2)


def test_neighbours(results, command):
    folder, _ = results
    rows = json.loads(
        command("show", folder, "--stream", "c0_00", "--neighbours", "--match", "c0*", "--format", "json")
    )
    expected = FRAME.iloc[60:, :4].corr().c0_00.drop("c0_00").sort_values(ascending=False)
    assert {row["neighbour"]: row["correlation"] for row in rows} == pytest.approx(
        expected.to_dict(), abs=1e-6
    )
    assert len(command("show", folder, "--neighbours", "--top", 3).splitlines()) == 5


def test_show_needs_results_but_not_beam(results, command, tmp_path):
    assert "holds no results" in command("show", tmp_path / "nothing", status=2)
    script = (
        "import sys; from beam_correl.cli.main import main; sys.exit(main() or 'apache_beam' in sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", script, "show", results[0], "--neighbours"], check=True, capture_output=True
    )


def test_progress_shows_on_a_terminal_and_nothing_else_reaches_stderr(tmp_path):
    FRAME.to_parquet(tmp_path / "in.parquet")
    words = [
        sys.executable,
        "-m",
        "beam_correl",
        "cluster",
        "in.parquet",
        "--horizon",
        "60",
        "--output",
        "out",
        "--overwrite",
    ]
    assert subprocess.run(words, cwd=tmp_path, check=True, capture_output=True).stderr == b""
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run(words, cwd=tmp_path, check=True, stdout=subprocess.DEVNULL, stderr=terminal)
    assert b"100%" in os.read(screen, 10_000)


def test_one_tick_of_a_new_segment_makes_the_latest_window_provisional(command, tmp_path):
    FRAME[:121].to_parquet(tmp_path / "in.parquet")
    command(
        "cluster",
        tmp_path / "in.parquet",
        "--horizon",
        "1h",
        "--segment",
        "20min",
        "--output",
        tmp_path / "out",
    )
    assert "T02:00:00, provisional" in command("show", tmp_path / "out")
