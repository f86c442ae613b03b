"""The public PTransforms in a user's own pipeline, where every value really goes through its coder."""

import random
from itertools import groupby
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pandas as pd
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.utils.timestamp import Timestamp

from beam_correl import Block, CorrelCluster, InputError, Options, ReadArchive, WriteTables, cluster
from beam_correl.core.fold import Snapshot
from beam_correl.dataflow import fold
from beam_correl.dataflow.fold import Action, OrderedFold, Turn
from tests.reference import assert_same_tables, planted, read_tables, with_gaps

OPTIONS = Options(horizon=60, segment=20, transform="diff", attenuation=0.99)
FRAME = with_gaps(planted([4, 4], 170), 0.05).cumsum()


class Reading(NamedTuple):
    time: object
    stream: str
    value: float


def long_rows(frame):
    rows = [(time.to_pydatetime(), stream, value) for (time, stream), value in frame.stack().dropna().items()]
    random.Random(0).shuffle(rows)
    return rows


def blocks(frame):
    parts = [
        frame.iloc[start : start + 45, columns]
        for start in (90, 0, 135, 45)
        for columns in ([7, 0, 2], [1, 3, 4, 5, 6])
    ]
    return [Block(part.index.to_numpy(), tuple(part), part.to_numpy().T) for part in parts]


@pytest.mark.parametrize(
    "elements",
    [
        long_rows,
        blocks,
        lambda frame: [Reading(*row) for row in long_rows(frame)],
        lambda frame: [beam.Row(value=v, stream=s, time=t.isoformat()) for t, s, v in long_rows(frame)],
    ],
)
def test_rows_and_blocks_in_any_order_give_the_same_tables_as_the_api(elements, tmp_path):
    with beam.Pipeline(FnApiRunner()) as pipeline:
        _ = pipeline | beam.Create(elements(FRAME)) | CorrelCluster(OPTIONS) | WriteTables(tmp_path)
    assert_same_tables(read_tables(tmp_path), cluster(FRAME, OPTIONS))


def test_an_archive_gives_the_same_tables_as_the_api(tmp_path):
    FRAME.to_parquet(tmp_path / "wide.parquet")
    with beam.Pipeline(FnApiRunner()) as pipeline:
        tables = pipeline | ReadArchive(tmp_path / "wide.parquet", OPTIONS) | CorrelCluster(OPTIONS)
        _ = tables | WriteTables(tmp_path / "out")
    assert_same_tables(read_tables(tmp_path / "out"), cluster(FRAME, OPTIONS))
    with pytest.raises(InputError, match="already holds results"):
        _ = tables | "Again" >> WriteTables(tmp_path / "out")


def test_groups_are_clustered_apart_and_tables_have_schemas():
    frames = {"east": FRAME, "west": planted([3, 3, 3], 100, seed=1).cumsum()}
    keyed = [(group, row) for group, frame in frames.items() for row in long_rows(frame)]
    expected = {group: cluster(frame, OPTIONS) for group, frame in frames.items()}
    with beam.Pipeline(FnApiRunner()) as pipeline:
        tables = pipeline | beam.Create(keyed) | CorrelCluster(OPTIONS)
        windows = [
            (group, Timestamp(micros=row.window_end.value // 1000), row.k)
            for group, result in expected.items()
            for row in result.windows.itertuples()
        ]
        selected = (
            tables.windows | beam.Reshuffle() | beam.Select("group", "window_end", "k") | beam.Map(tuple)
        )
        assert_that(selected, equal_to(windows), label="Windows")
        for name, table in tables.items():
            count = sum(len(result[name]) for result in expected.values())
            counted = (
                table
                | f"Shuffle {name}" >> beam.Reshuffle()
                | f"Count {name}" >> beam.combiners.Count.Globally()
            )
            assert_that(counted, equal_to([count]), label=f"Check {name}")


def test_two_clusterings_share_a_pipeline():
    rows = [
        (tick, stream, value)
        for (tick, stream), value in planted([3], 60).reset_index(drop=True).stack().items()
    ]
    with beam.Pipeline(FnApiRunner()) as pipeline:
        source = pipeline | beam.Create(rows)
        for horizon in 30, 60:
            tables = source | f"Over {horizon}" >> CorrelCluster(Options(horizon=horizon, segment=30))
            ends = tables.windows | f"Ends {horizon}" >> beam.Map(lambda row: int(row.window_end))
            assert_that(ends, equal_to(list(range(horizon - 1, 60, 30))), label=f"Check {horizon}")


class LastThree:
    """A model whose every output shows its order and its state."""

    def __init__(self):
        self.count, self.items = 0, {}

    def step(self, item):
        self.items = dict([*self.items.items(), (str(self.count), item)][-3:])
        self.count += 1
        return [tuple(self.items.values())]

    def snapshot(self):
        return Snapshot(self.count, self.items)

    def restore(self, snapshot):
        self.count, self.items = snapshot.head, snapshot.parts


@pytest.mark.parametrize("cached_models", [0, 10])
@pytest.mark.parametrize("seed", range(4))
def test_the_fold_takes_shuffled_and_repeated_turns_once_each_in_order(seed, cached_models, monkeypatch):
    monkeypatch.setattr(fold, "_CACHED_MODELS", cached_models)
    monkeypatch.setattr(fold, "_DRAIN_BYTES", 3)
    turns = [
        Turn(group, i, Action.STEP, i, nbytes=1) for group in ("a", None) for i in [*range(30), 3, 17, 29]
    ]
    random.Random(seed).shuffle(turns)
    runs = [list(run) for _, run in groupby(turns, lambda turn: turn.group)]
    elements = [Turn(run[0].group, 0, Action.SEVERAL, run) if len(run) > 1 else run[0] for run in runs]
    expected = [(group, tuple(range(max(0, i - 2), i + 1))) for group in ("a", None) for i in range(30)]
    with beam.Pipeline(FnApiRunner()) as pipeline:
        outputs = pipeline | beam.Create(elements, reshuffle=False) | OrderedFold(LastThree, object)
        assert_that(outputs.results, equal_to(expected))


@pytest.mark.parametrize("kind", ["pandas", "polars", "pyarrow"])
def test_the_api_answers_in_kind(kind):
    import polars
    import pyarrow

    table = pyarrow.table(FRAME.reset_index())
    given = {"pandas": FRAME, "polars": polars.from_arrow(table), "pyarrow": table}[kind]
    rows = cluster(given, OPTIONS).assignments
    assert type(rows) is type(given)
    np.testing.assert_array_equal(
        np.array(rows["correlation"]), cluster(FRAME, OPTIONS).assignments.correlation
    )


def test_layout_and_column_order_change_nothing():
    long = (
        FRAME.rename_axis(columns="stream")
        .stack()
        .dropna()
        .rename("value")
        .reset_index()
        .sample(frac=1, random_state=0)
    )
    expected = cluster(FRAME, OPTIONS)
    assert_same_tables(cluster(long, OPTIONS), expected)
    assert_same_tables(cluster(FRAME.iloc[::-1, ::-1].assign(empty=np.nan), OPTIONS), expected)


def test_too_little_data_gives_empty_tables_and_says_so():
    result = cluster(FRAME[:10], OPTIONS)
    assert result.assignments.empty
    assert isinstance(result.assignments, pd.DataFrame)
    assert "does not fill one horizon" in result.notes[0]
