"""Weeks, months and years follow the calendar, as they do in pandas."""

import pandas as pd
import pytest

import beam_correl
from beam_correl import InputError, Options
from tests.formats import jobs
from tests.reference import assert_correlations, assert_same_tables, planted, read_tables, with_gaps

DAILY = planted([4, 4], 1500, start="1968-11-20", freq="D")


@pytest.mark.parametrize(
    ("horizon", "segment", "ends", "length"),
    [
        ("1y", None, "MS", pd.DateOffset(years=1)),
        ("1mo", None, "MS", pd.DateOffset(months=1)),
        ("1.5y", "3mo", "QS", pd.DateOffset(months=18)),
        ("2y", "1y", "YS", pd.DateOffset(years=2)),
        ("12w", None, "W-MON", pd.DateOffset(weeks=12)),
        ("84d", "7d", "W-THU", pd.DateOffset(weeks=12)),
    ],
)
def test_windows_begin_and_end_with_the_calendar(horizon, segment, ends, length):
    result = beam_correl.cluster(DAILY, horizon=horizon, segment=segment)
    windows = result.windows
    assert list(windows.as_of) == list(pd.date_range(windows.as_of[0], DAILY.index[-1], freq=ends))
    assert list(windows.window_start) == [max(end - length, DAILY.index[0]) for end in windows.as_of]
    assert (windows.window_end == windows.as_of - pd.Timedelta(days=1)).all()
    assert_correlations(result.assignments[-40:], DAILY)


@pytest.mark.parametrize(
    ("bucket", "rule", "horizon"), [("1mo", "MS", "2y"), ("1mo", "MS", 24), ("1w", "W-MON", "24w")]
)
def test_buckets_follow_the_calendar(bucket, rule, horizon):
    frame = with_gaps(DAILY, 0.3)
    frame.iloc[900:970, 0] = None
    result = beam_correl.cluster(frame, horizon=horizon, resample=bucket, fill=1, transform="none")
    expected = frame.resample(rule, label="left", closed="left").mean().ffill(limit=1)
    assert_correlations(result.assignments, expected)
    assert_correlations(result.latest, expected)


@pytest.mark.parametrize(("bucket", "horizon"), [("1mo", "1y"), ("1w", "24w")])
def test_calendar_buckets_are_the_same_in_a_batch_in_runs_and_live(bucket, horizon, command, tmp_path):
    frame, options = DAILY[:600], ["--horizon", horizon, "--resample", bucket]
    for stop, folder in (600, "whole"), (410, "runs"), (600, "runs"):
        frame[:stop].to_parquet(tmp_path / "in.parquet")
        command("cluster", tmp_path / "in.parquet", *options, "--output", tmp_path / folder, "--resume")
    # A record is not late while its bucket is open, so each bucket's records may come in any order.
    swapped = pd.concat(rows[::-1] for _, rows in frame.groupby(frame.index.to_period(bucket[1].upper())))
    with jobs.following("cluster", "-", *options, "--output", tmp_path / "live") as process:
        process.communicate(jobs.lines(jobs.messages(swapped.reset_index())), timeout=120)
    for folder in ("runs", "live"):
        assert_same_tables(read_tables(tmp_path / folder), read_tables(tmp_path / "whole"))


@pytest.mark.parametrize(
    ("lengths", "reason"),
    [
        ({"horizon": "1y", "segment": "1w"}, "Months differ"),
        ({"horizon": "360d", "segment": "1mo"}, "Months differ"),
        ({"horizon": "1y", "resample": "1w"}, "Months differ"),
        ({"horizon": "1y", "segment": "5mo"}, "multiple"),
        ({"horizon": "8w", "segment": "14d", "resample": "1w"}, "Monday"),
        ({"horizon": "1.5mo"}, "whole number of months"),
    ],
)
def test_lengths_that_do_not_fit_each_other_are_refused(lengths, reason):
    with pytest.raises(InputError, match=reason):
        Options(**lengths)


@pytest.mark.parametrize(
    ("horizon", "bucket", "segment"),
    [
        ("1y", "1d", "1mo"),
        ("10y", "3mo", "1y"),
        ("52w", "1d", "4w"),
        ("84d", "1w", "1w"),
        ("12w", "7d", "7d"),
    ],
)
def test_the_default_segment_holds_whole_buckets(horizon, bucket, segment):
    options = Options(horizon=horizon, resample=bucket)
    assert str(options.segment) == segment
    assert Options(**options.settings()) == options


def test_a_job_whose_weeks_were_stored_as_days_goes_on_as_it_began(command, tmp_path):
    words = ["cluster", tmp_path / "in.parquet", "--output", tmp_path / "out", "--resume"]
    DAILY[:200].to_parquet(tmp_path / "in.parquet")
    command(*words, "--horizon", "56d", "--segment", "7d")
    DAILY[:300].to_parquet(tmp_path / "in.parquet")
    command(*words, "--horizon", "8w", "--segment", "1w")
    closings = read_tables(tmp_path / "out")["windows"].as_of
    assert set(closings.dt.day_name()) == {"Thursday"}
    assert closings.max() > DAILY.index[290]


def test_an_index_answers_for_calendar_months(tmp_path):
    frame = planted([20, 20], 500, start="2023-01-01", freq="D")
    store = beam_correl.index(frame[:"2024-03-31"], tmp_path, max_horizon="1y")
    answer = store.query(["1mo", "2mo", "1y"])
    assert list(answer.windows.window_start[:2].astype(str)) == ["2024-03-01", "2024-02-01"]
    assert abs(answer.windows.ticks[2] - 366) < 32
    assert_correlations(answer.assignments, frame)
    with pytest.raises(InputError, match="no fixed length"):
        beam_correl.index(frame, tmp_path / "other", max_horizon="10y", resolution="1mo")
