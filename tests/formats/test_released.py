"""What each released format version wrote still opens, and can be continued.

A version's folder is written once, by `python -m tests.formats.test_released vN`, and never changed.
"""

import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

import beam_correl
from beam_correl.cli.main import main
from tests.reference import assert_correlations, planted, read_tables, with_gaps

HERE = Path(__file__).parent
VERSIONS = ["v1"]
RUNS = {
    "factor": ["--horizon", "30", "--segment", "10", "--transform", "diff"],
    "dense": ["--horizon", "2h", "--segment", "40min", "--transform", "diff", "--resample", "1min"],
}


@pytest.fixture(params=VERSIONS)
def stored(request, tmp_path):
    return shutil.copytree(HERE / request.param, tmp_path / "stored")


@pytest.mark.parametrize("run", RUNS)
def test_a_run_is_shown_and_resumed(run, stored, command):
    before = read_tables(stored / run)
    assert "c1_02" in command("show", stored / run, "--neighbours")
    command("report", stored / run)
    command("cluster", stored / "all.parquet", *RUNS[run], "--output", stored / run, "--resume")
    rows = read_tables(stored / run)["assignments"]
    pd.testing.assert_frame_equal(rows[: len(before["assignments"])], before["assignments"])
    assert len(rows) > len(before["assignments"]) > 0
    assert_correlations(rows, pd.read_parquet(stored / "all.parquet").diff())


def test_a_store_is_queried_and_extended(stored):
    frame = pd.read_parquet(stored / "all.parquet")
    assert_correlations(beam_correl.open_store(stored / "store").query(64).assignments, frame)
    answer = beam_correl.index(frame, stored / "store", max_horizon=128, segments=8, resume=True).query(128)
    assert answer.windows.window_end[0] == frame.index[-1]
    assert_correlations(answer.assignments, frame)


def write(folder):
    frame, early = with_gaps(planted([3, 3], 210), 0.03), folder / "early.parquet"
    folder.mkdir()
    frame.to_parquet(folder / "all.parquet")
    frame[:135].to_parquet(early)
    for run, options in RUNS.items():
        main(["cluster", str(early), *options, "--output", str(folder / run), "--no-report"])
    beam_correl.index(early, folder / "store", max_horizon=128, segments=8)
    for path in [early, *folder.rglob(".lock")]:
        path.unlink()


if __name__ == "__main__":
    write(HERE / sys.argv[1])
