"""A job on an engine can be restored by this version from the state that a released one left."""

import dataclasses
import json

import apache_beam as beam
import numpy as np
import pandas as pd
import pytest

import beam_correl
from beam_correl.dataflow.records import ClusterRecords
from beam_correl.records import Birch
from tests.formats import jobs, runner, saved
from tests.formats.jobs import STOP
from tests.formats.support import assert_close_tables
from tests.reference import read_tables


def decoded(elements, collection):
    return list(map(runner.coder_of(collection).decode, elements))


def uninterrupted(rows, output):
    rows.to_parquet(output.with_suffix(".parquet"))
    reading = beam_correl.ReadOptions(group_column="site")
    with beam.Pipeline("FnApiRunner") as pipeline:
        segments = pipeline | beam_correl.ReadArchive(
            str(output.with_suffix(".parquet")), runner.OPTIONS, reading
        )
        _ = segments | beam_correl.CorrelCluster(runner.OPTIONS) | beam_correl.WriteTables(output)
    return read_tables(output)


def test_stateful_steps_keep_the_names_that_a_savepoint_knows_them_by(stored):
    released = json.loads((stored / "runner" / "names.json").read_text())
    assert [runner.names_in(step) for step in runner.LiveJob(stored / "engine").stateful] == released


def test_a_live_job_goes_on_from_its_state_and_its_elements_in_flight(stored, hourly, tmp_path, as_released):
    """It has held rows, early turns, half of a turn in pieces, and entries that were cut up for their size."""
    as_released(hourly)
    job = runner.LiveJob(stored / "engine")
    state, in_flight = saved.load(stored / "runner" / "live.zip")
    job.state.update(state)
    for name in ("results", "turns", "segments", "rejected", "arrivals"):
        job.send(job.edges[name], decoded(in_flight[name], job.edges[name]))
    job.send(job.source, jobs.messages(jobs.two_sites(hourly[STOP:])))
    job.end_input()

    assert_close_tables(
        read_tables(stored / "engine"), uninterrupted(jobs.two_sites(hourly), tmp_path / "whole")
    )
    (rejected,) = pd.read_parquet(stored / "engine" / "rejected").itertuples()
    assert (rejected.group, rejected.reason[:5]) == ("east", "late:")


def test_a_bounded_jobs_accumulators_give_its_tables(stored, hourly, tmp_path, as_released):
    as_released(hourly)
    combiner, job = runner.window_combiner(), runner.LiveJob(tmp_path / "out")
    _, elements = saved.load(stored / "runner" / "accumulators.zip")
    merged = combiner.merge_accumulators(map(combiner.get_accumulator_coder().decode, elements["window"]))
    job.send(job.edges["turns"], [(repr("east"), combiner.extract_output(merged))])
    rows = jobs.long_rows(hourly[:60]).assign(site="east")
    assert_close_tables(read_tables(tmp_path / "out"), uninterrupted(rows, tmp_path / "whole"))


@pytest.mark.parametrize("form", ["factor", "dense"])
def test_a_ccrs_accumulator_takes_more_blocks(form, stored, hourly):
    combiner = beam_correl.CcrCombineFn(runner.OPTIONS, form)
    (encoded,) = saved.load(stored / "runner" / "accumulators.zip")[1][form]
    accumulator = combiner.add_input(
        combiner.get_accumulator_coder().decode(encoded), jobs.block(hourly[20:30])
    )
    expected = combiner.apply([jobs.block(hourly[:20]), jobs.block(hourly[20:30])])
    if form == "dense":  # format 1 kept none of the values
        expected = dataclasses.replace(expected, sample=None, extremes=None)
    assert_alike(combiner.extract_output(accumulator), expected)


def assert_alike(left, right):
    """Field by field, to within rounding."""
    assert type(left) is type(right)
    if isinstance(left, np.ndarray):
        np.testing.assert_allclose(left, right, rtol=1e-6, atol=1e-9)
    elif dataclasses.is_dataclass(left):
        for field in dataclasses.fields(left):
            assert_alike(getattr(left, field.name), getattr(right, field.name))
    else:
        assert left == right


def test_a_job_on_records_goes_on(stored):
    source = beam.Pipeline("FnApiRunner") | beam.Impulse()
    _ = source | beam.FlatMap(lambda _: []) | ClusterRecords(Birch(k=3))
    job = runner.Runner(source)
    (fold,) = job.stateful
    state, in_flight = saved.load(stored / "runner" / "records.zip")
    job.state.update(state)
    job.diverted = {fold.outputs[None]: (results := decoded(in_flight["results"], fold.outputs[None]))}
    job.send(fold.inputs[0], decoded(in_flight["turns"], fold.inputs[0]))

    points = np.load(stored / "records" / "points.npy").astype(float)
    expected = Birch(k=3).partial_fit(points[:300]).predict(points).tolist()
    assert [clustering.label(points).tolist() for _, clustering in results] == [expected, expected]
