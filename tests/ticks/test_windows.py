"""How much the latest window covers, and which windows `inspect` suggests."""

import re

import pytest

import beam_correl
from tests.reference import assert_correlations, planted, read_tables


@pytest.mark.parametrize(
    ("horizon", "segment", "rows", "covered"),
    [
        (252, 252, 524, 272),
        (252, 21, 524, 272),
        (252, 21, 525, 252),
        (252, 252, 251, 0),
        (252, 21, 245, 0),
        ("4h", "4h", 500, 260),
        ("4h", "20min", 240, 240),
        ("4h", "20min", 480, 240),
        ("4h", "20min", 235, 0),
    ],
)
@pytest.mark.parametrize("resample", [None, "1min"])
def test_latest_never_covers_less_than_a_horizon(horizon, segment, rows, covered, resample):
    frame = planted([3, 3], rows)
    result = beam_correl.cluster(frame, horizon=horizon, segment=segment, resample=resample)
    if not covered:
        assert result.latest.empty
        assert any("not fill one horizon" in note for note in result.notes)
        return
    assert (result.latest.window_start[0], result.latest.window_end[0]) == (
        frame.index[-covered],
        frame.index[-1],
    )
    assert_correlations(result.latest, frame)
    assert result.neighbours("c0_00").correlation[0] == pytest.approx(frame[-covered:].corr().c0_00[1:].max())


@pytest.mark.parametrize(
    ("freq", "rows", "expected"),
    [
        ("B", 800, "--horizon 1y --segment 1mo"),
        ("min", 3000, "--horizon 6h --segment 30min"),
        ("h", 1000, "--horizon 2w --segment 1d"),
        ("bh", 1000, "--horizon 240 --segment 20"),
        ("D", 100, "--horizon 48 --segment 4"),
    ],
)
def test_inspect_suggests_windows_that_work(freq, rows, expected, command, tmp_path):
    planted([3, 3], rows, freq=freq).to_parquet(tmp_path / "in.parquet")
    printed = command("inspect", tmp_path / "in.parquet")
    assert f"Try {expected}." in printed
    command(
        "cluster", tmp_path / "in.parquet", *expected.split(), "--output", tmp_path / "out", "--no-report"
    )
    windows = read_tables(tmp_path / "out")["windows"]
    assert len(windows) >= 12
    assert windows.ticks.median() == pytest.approx(int(re.search(r"about (\d+) ticks", printed)[1]), rel=0.02)
