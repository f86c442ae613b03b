"""Dataflow's limits and its view of the graph, checked offline, with no client or runner of Google's."""

import apache_beam as beam
import numpy as np
import pandas as pd
import pytest
from apache_beam.metrics import MetricsFilter
from apache_beam.portability import common_urns
from apache_beam.portability.api import beam_runner_api_pb2 as proto
from apache_beam.runners.pipeline_utils import validate_pipeline_graph
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.transforms.environments import DockerEnvironment

from beam_correl import Block, CorrelCluster, Options, ReadArchive, WriteTables, cluster
from beam_correl.core.fold import Snapshot
from beam_correl.core.options import LiveOptions
from beam_correl.dataflow import fold, state
from beam_correl.dataflow.live import _SequenceFn
from beam_correl.dataflow.topics import ReadMessages
from beam_correl.store import codec
from beam_correl.ticks import segmenter
from tests.reference import assert_same_tables, pearson, planted, read_tables, with_gaps

DATAFLOW_VALUE_BYTES = 80_000_000


def as_unbounded(elements):
    """The in-process runner then runs the live graph, with real coders, and fires its timers at the end."""
    elements.is_bounded = False
    return elements


def wide_blocks(_, streams=50_000, ticks=210, step=30):
    names = tuple(f"host-{n:05}.cpu" for n in range(streams))
    for start in range(0, ticks, step):
        rng = np.random.default_rng(start)
        values = rng.standard_normal((streams, step)) + np.tile(
            rng.standard_normal((2, step)), (streams // 2, 1)
        )
        yield Block(np.arange(start, start + step), names, values)


def test_no_live_value_passes_dataflows_limit_at_50_000_streams(tmp_path, monkeypatch):
    """The segment, the rows that wait for it and its CCR are each 84 MB."""
    sizes = {}

    def measured(value):
        encoded = codec.encode(value)
        sizes.setdefault(type(value).__name__, []).append(len(encoded))
        return encoded

    monkeypatch.setattr(state.ValueCoder, "encode", lambda _, value: measured(value))
    for spec in (*vars(fold._FoldFn).values(), *vars(_SequenceFn).values()):
        if hasattr(spec, "coder"):  # a coder that has been used keeps its old `encode`
            monkeypatch.setattr(spec, "coder", state.ValueCoder())
    note = fold.Cursor.note  # this runner hands turns to the fold without encoding them; Dataflow would not
    monkeypatch.setattr(fold.Cursor, "note", lambda cursor, turn: measured(turn) and note(cursor, turn))
    with beam.Pipeline(FnApiRunner()) as pipeline:
        blocks = pipeline | beam.Impulse() | beam.FlatMap(wide_blocks)
        transform = CorrelCluster(Options(horizon=210, segment=210, k=2), LiveOptions(allowed_lateness=300))
        _ = as_unbounded(blocks) | transform | WriteTables(tmp_path)
    for kind in "Turn", "Stored":  # both the elements and the state were seen
        assert sum(sizes[kind]) > DATAFLOW_VALUE_BYTES
    assert max(map(max, sizes.values())) < DATAFLOW_VALUE_BYTES / 2

    rows = pd.read_parquet(tmp_path / "assignments")
    assert len(rows) == 50_000
    row = rows.iloc[12_345]
    pair = np.hstack([block.values[[12_345, block.streams.index(row.medoid)]] for block in wide_blocks(None)])
    assert row.correlation == pytest.approx(pearson(*pair), abs=1e-6)


@pytest.mark.parametrize("live", [False, True])
def test_cutting_elements_and_state_changes_no_result(live, tmp_path, monkeypatch):
    frame, options = with_gaps(planted([20, 20], 95), 0.05), Options(horizon=30, segment=10)
    expected = cluster(frame, options)
    monkeypatch.setattr(segmenter, "_BLOCK_CELLS", 150)
    monkeypatch.setattr(state, "ENTRY_BYTES", 1000)
    monkeypatch.setattr(fold, "_CACHED_MODELS", 0)
    monkeypatch.setattr("beam_correl.dataflow.live._CACHED_GROUPS", 0)
    parts = [frame[start : start + 7] for start in range(0, 95, 7)]
    blocks = [Block(part.index.to_numpy(), tuple(part), part.to_numpy().T) for part in parts]
    with beam.Pipeline(FnApiRunner()) as pipeline:
        source = pipeline | beam.Create(blocks, reshuffle=False)
        _ = (as_unbounded(source) if live else source) | CorrelCluster(options) | WriteTables(tmp_path)
    assert_same_tables(read_tables(tmp_path), expected)


def test_a_live_dense_ccr_travels_in_pieces_under_the_limit(tmp_path, monkeypatch):
    frame, options = with_gaps(planted([20, 20], 400), 0.05), Options(horizon=320, segment=40)
    expected, sizes, note = cluster(frame, options), [], fold.Cursor.note
    monkeypatch.setattr(state, "ENTRY_BYTES", 20_000)  # six matrices of 40 × 40 are 76,800 bytes
    monkeypatch.setattr(
        fold.Cursor, "note", lambda c, turn: sizes.append(len(codec.encode(turn))) or note(c, turn)
    )
    with beam.Pipeline(FnApiRunner()) as pipeline:
        source = pipeline | beam.Create([Block(frame.index.to_numpy(), tuple(frame), frame.to_numpy().T)])
        _ = as_unbounded(source) | CorrelCluster(options) | WriteTables(tmp_path)
    assert sum(sizes) > 10 * 76_800
    assert max(sizes) < 21_000
    assert_same_tables(read_tables(tmp_path), expected)


class Bag(list):
    added = 0

    def add(self, entry):
        self.append(entry)
        Bag.added += 1

    def read(self):
        return reversed(self)


def test_a_rings_parts_are_written_once_and_stale_ones_go(monkeypatch):
    monkeypatch.setattr(Bag, "added", 0)
    stored = state.SnapshotState(state.Shelves(), Bag(), (Bag(), Bag()))
    for newest in range(100):
        parts = {str(number): number for number in range(max(0, newest - 11), newest + 1)}
        stored.save(Snapshot(newest, parts))
        assert (stored.load().head, stored.load().parts) == (newest, parts)
        assert sum(map(len, stored.parts)) <= 24
    assert Bag.added == 100 + 100  # a head and one part a step


def test_metrics(tmp_path):
    frame = planted([3, 3, 3], 85)
    rows = [(time.to_pydatetime(), stream, value) for (time, stream), value in frame.stack().items()]
    pipeline = beam.Pipeline(FnApiRunner())
    source = pipeline | beam.Create([*rows, rows[0], b"?"], reshuffle=False)
    _ = as_unbounded(source) | CorrelCluster(Options(horizon=60, segment=10, k=3))
    found = pipeline.run().metrics().query(MetricsFilter().with_namespace("beam_correl"))

    def values(kind, name):
        return [metric.result for metric in found[kind] if metric.key.metric.name == name]

    assert [sum(values("counters", name)) for name in ("ticks", "windows", "rejected")] == [80, 3, 2]
    assert values("gauges", "k")[0].value == 3
    assert values("distributions", "window_us")[0].count == 3
    lag = pd.Timestamp.now("UTC").tz_localize(None) - frame.index[79]
    assert values("gauges", "lag_ms")[0].value == pytest.approx(lag.total_seconds() * 1000, abs=3_600_000)


@pytest.mark.parametrize("source", ["archive", "subscriptions", "topics"])
def test_the_graph_is_one_that_dataflow_accepts(source, tmp_path):
    options, pipeline = Options(horizon="1h"), beam.Pipeline(FnApiRunner(), argv=["--streaming"])
    is_live = source != "archive"
    read = (
        ReadMessages(f"pubsub://projects/my-project/{source}/ticks")
        if is_live
        else ReadArchive("a.csv", options)
    )
    _ = pipeline | read | CorrelCluster(options) | WriteTables(tmp_path)
    graph = pipeline.to_runner_api(default_environment=DockerEnvironment.from_container_image("image"))
    validate_pipeline_graph(graph)

    parts, stateful = graph.components, []
    for transform in parts.transforms.values():
        if transform.spec.urn == common_urns.primitives.PAR_DO.urn:
            payload = proto.ParDoPayload.FromString(transform.spec.payload)
            if payload.state_specs:
                stateful.append(transform.unique_name.split("/")[-2])
                assert {spec.WhichOneof("spec") for spec in payload.state_specs.values()} <= {
                    "bag_spec",
                    "read_modify_write_spec",
                }
                (taken,) = (parts.pcollections[name] for name in transform.inputs.values())
                assert (taken.is_bounded == proto.IsBounded.UNBOUNDED) == is_live
                coder = parts.coders[taken.coder_id]
                assert coder.spec.urn == common_urns.coders.KV.urn
                assert (
                    parts.coders[coder.component_coder_ids[0]].spec.urn == common_urns.coders.STRING_UTF8.urn
                )
                windows = parts.windowing_strategies[taken.windowing_strategy_id]
                assert windows.window_fn.urn == common_urns.global_windows.urn
    assert sorted(stateful) == (["Fold", "Sequence"] if is_live else [])
