"""CorrelCluster on an unbounded PCollection, driven by Beam's TestStream."""

import json
import random

import apache_beam as beam
import numpy as np
import pandas as pd
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.direct.direct_runner import BundleBasedDirectRunner
from apache_beam.testing import test_stream
from apache_beam.testing.util import assert_that, equal_to

from beam_correl import Block, CorrelCluster, Options, WriteTables, cluster
from beam_correl.core.options import LiveOptions
from beam_correl.dataflow import fold, live, live_group
from beam_correl.dataflow.arrivals import Message
from beam_correl.read.options import ReadOptions
from tests.reference import assert_correlations, assert_same_tables, planted, read_tables, with_gaps
from tests.ticks.support import differences

OPTIONS = Options(horizon=30, segment=10, transform="diff")
FRAME = with_gaps(planted([3, 3], 85), 0.05).cumsum()


def rows_of(frame):
    return [(time.to_pydatetime(), stream, value) for (time, stream), value in frame.stack().dropna().items()]


def messages_of(frame):
    return [
        json.dumps({"time": time.isoformat(), **values.dropna()}).encode()
        for time, values in frame.iterrows()
    ]


def stream_of(elements, bundle=100):
    stream = test_stream.TestStream()
    for start in range(0, len(elements), bundle):
        stream.advance_watermark_to(start).add_elements(elements[start : start + bundle])
    return stream.advance_watermark_to_infinity()


def run(stream, folder, options=OPTIONS, lateness=None, reading=None, check=None):
    """The tables that were written."""
    pipeline = beam.Pipeline(BundleBasedDirectRunner(), PipelineOptions(["--streaming"]))
    live_options = LiveOptions(allowed_lateness=lateness, idle_timeout="1h")
    tables = pipeline | stream | CorrelCluster(options, live_options, reading)
    _ = tables | "Save" >> WriteTables(folder)
    if check:
        check(tables)
    pipeline.run().wait_until_finish()
    return read_tables(folder) | {"rejected": pd.read_parquet(folder / "rejected")}


@pytest.mark.parametrize("cached", [0, 10])
def test_bounded_disorder_gives_the_batch_result(cached, tmp_path, monkeypatch):
    monkeypatch.setattr(live, "_CACHED_GROUPS", cached)  # with none, every element restores from state
    monkeypatch.setattr(fold, "_CACHED_MODELS", cached)
    rng = random.Random(1)
    rows = sorted(rows_of(FRAME), key=lambda row: row[0].timestamp() + rng.uniform(0, 300))
    assert rows != rows_of(FRAME)
    tables = run(stream_of(rows), tmp_path, lateness="5min")
    assert_same_tables(tables, cluster(FRAME, OPTIONS))
    assert_correlations(tables["assignments"], differences(FRAME))
    assert tables["rejected"].empty


def test_late_and_malformed_records_are_rejected_and_change_nothing(tmp_path):
    rows = rows_of(FRAME)
    late, future = (rows[0][0], "c0_00", 1e9), (pd.Timestamp("2100-01-01").to_pydatetime(), "c0_00", 1.0)
    bad = [("soon", "c0_00", 1.0), (rows[0][0], "c0_00", "high"), 7, b"{not json"]
    elements = [*rows[:200], late, *rows[200:300], future, *bad, *rows[300:]]
    kinds = ["late", "future", *["malformed"] * 4]

    def check(tables):
        assert_that(tables.rejected | beam.Map(lambda row: row.reason.split(":")[0]), equal_to(kinds))

    tables = run(stream_of(elements), tmp_path, check=check)
    assert_same_tables(tables, cluster(FRAME, OPTIONS))
    rejected = tables["rejected"]
    assert sorted(rejected.reason.str.split(":").str[0]) == sorted(kinds)
    assert json.loads(rejected.record[rejected.reason.str.startswith("late")].item())["value"] == 1e9


def test_repeats_change_nothing(tmp_path):
    messages = messages_of(FRAME)
    repeated = [copy for message in messages[:50] for copy in (message, message)] + messages[20:]
    tables = run(stream_of(repeated, bundle=25), tmp_path)
    assert_same_tables(tables, cluster(FRAME, OPTIONS))
    assert len(tables["rejected"]) == 20  # the replay, up to the segment that was still open


@pytest.mark.parametrize("silence", [slice(30, 50), slice(25, 70)])
def test_empty_segments_give_the_batch_result(silence, tmp_path):
    options, frame = Options(horizon="30min", segment="10min"), FRAME.drop(FRAME.index[silence])
    tables = run(stream_of(messages_of(frame), bundle=15), tmp_path, options)
    assert_same_tables(tables, cluster(frame, options))
    assert tables["windows"].window_end.duplicated().any()


def test_elements_behind_the_watermark_still_count(tmp_path):
    """Lateness goes by the time in the record: Beam's own timestamps may be anything."""
    stream = test_stream.TestStream().advance_watermark_to(10_000)
    for start in range(0, len(FRAME), 15):
        part = FRAME.iloc[start : start + 15]
        block = Block(part.index.to_numpy(), tuple(part), part.to_numpy().T)
        stream.add_elements([beam.window.TimestampedValue(block, 100 - start)])
    tables = run(stream.advance_watermark_to_infinity(), tmp_path)
    assert_same_tables(tables, cluster(FRAME, OPTIONS))


def test_windows_come_out_while_the_stream_runs(tmp_path):
    def check(tables):
        stamps = tables.windows | beam.Map(lambda _, stamp=beam.DoFn.TimestampParam: int(stamp))
        assert_that(stamps, equal_to([30, 40, 50, 60, 70, 80]))

    run(stream_of(messages_of(FRAME), bundle=10), tmp_path, check=check)


def test_groups_are_sequenced_apart(tmp_path):
    frames = {"east": FRAME, "west": planted([2, 2], 50, seed=1, start="2020-01-01").cumsum()}
    long = pd.concat({group: frame.stack().dropna() for group, frame in frames.items()})
    long = long.rename_axis(["site", "time", "stream"]).rename("value").reset_index()
    messages = [json.dumps(row, default=str).encode() for row in long.to_dict("records")]
    tables = run(stream_of([*messages, b"?"]), tmp_path, reading=ReadOptions(group_column="site"))
    assert_same_tables(tables, cluster(long, OPTIONS, group_column="site"))
    assert list(tables["rejected"]) == ["group", "record", "reason"]


def test_a_backlog_in_several_partitions_is_not_late(tmp_path):
    messages = messages_of(FRAME)
    one_after_another = [Message(message, str(n)) for n in range(3) for message in messages[n::3]]
    tables = run(stream_of(one_after_another, bundle=20), tmp_path)
    assert_same_tables(tables, cluster(FRAME, OPTIONS))
    assert tables["rejected"].empty


def test_an_unordered_source_is_put_in_the_order_of_sending(tmp_path):
    """As from Pub/Sub, where a backlog arrives in any order but holds the watermark back."""
    sent = [
        beam.window.TimestampedValue(Message(message, unordered=True), index / 4)
        for index, message in enumerate(messages_of(FRAME))
    ]
    stream, rng = test_stream.TestStream(), random.Random(0)
    for start in (0, 42):
        backlog = rng.sample(sent[start : start + 42], 42) + (sent[84:] if start else [])
        stream.advance_watermark_to(start / 4)
        for first in range(0, len(backlog), 15):
            stream.add_elements(backlog[first : first + 15])

    def check(tables):
        early = tables.windows | beam.Filter(lambda _, stamp=beam.DoFn.TimestampParam: stamp < 12)
        assert_that(early | beam.Map(lambda row: row.ticks), equal_to([30]))

    tables = run(stream.advance_watermark_to_infinity(), tmp_path, check=check)
    assert_same_tables(tables, cluster(FRAME, OPTIONS))
    assert tables["rejected"].empty


class Marks:
    def reached(self, lane):
        return {"fast": 50, "slow": 20}[lane]


def test_a_group_waits_for_its_slowest_partition_until_that_is_idle():
    pace, limits = live_group.Pace(0, 0), {}
    for now, lane in [(0, "slow"), (5, "fast"), (8, "slow"), (12, "fast"), (19, "fast"), (100, "fast")]:
        pace.hear(lane, now, patience=10)
        limits[now] = pace.limit(Marks(), now, patience=10)
    never = np.iinfo(np.int64).min
    assert limits == {0: never, 5: never, 8: never, 12: 20, 19: 50, 100: 20}
