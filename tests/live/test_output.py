"""Windows that are written again, out of order or a few at a time end up in the tables exactly once."""

import random

import pandas as pd
import pytest

from beam_correl.core.block import Block
from beam_correl.core.options import Options
from beam_correl.job import Job
from beam_correl.live.kafka import event_messages
from beam_correl.store.output import OutputFolder
from beam_correl.ticks.sequencer import Rejected
from tests.live.support import changing
from tests.reference import assert_same_tables, read_tables


@pytest.fixture(scope="module")
def results():
    frame = changing(700)
    block = Block(frame.index.to_numpy(), tuple(frame), frame.to_numpy().T).normalised()
    job = Job(Options(horizon=60, segment=20))
    return [result for leg in job.run(job.feed.take([(None, block)])) for result in leg]


def folder(path, results):
    output = OutputFolder(path)
    output.prepare(results[0][1].clock, grouped=False)
    return output


@pytest.fixture(scope="module")
def expected(results, tmp_path_factory):
    path = tmp_path_factory.mktemp("once")
    folder(path, results).write(results)
    tables = read_tables(path)
    assert len(tables["windows"]) == 33 and tables["events"].as_of.nunique() > 1
    return tables


@pytest.mark.parametrize("seed", range(4))
def test_replays_in_other_bundles(tmp_path, results, expected, seed):
    rng, output = random.Random(seed), folder(tmp_path, results)
    for _ in range(6):
        output.write(rng.choices(results, k=9))
    for table in "windows", "clusters":  # as if a worker died between two tables
        rng.choice(sorted(tmp_path.glob(f"{table}/all-*"))).unlink()
    for first in range(0, len(results), 7):
        OutputFolder(tmp_path).write(results[first : first + 10])
    assert_same_tables(read_tables(tmp_path), expected)


def test_a_growing_file_is_cut_back_to_the_checkpoint(tmp_path, results, expected):
    output = folder(tmp_path, results)
    for count, result in enumerate(results[:25]):
        output.append([result], grow=True)
        output.append_rejected([Rejected(str(count), "late: a")], count, grouped=False)
    assert len(list(tmp_path.glob("*/all-*"))) == 5
    output = OutputFolder(tmp_path)
    output.discard_from({None: results[15][1].sequence}, rejected=3)
    assert pd.read_parquet(tmp_path / "rejected").record.tolist() == ["0", "1", "2"]
    output.append(results[15:], grow=True)
    assert_same_tables(read_tables(tmp_path), expected)


def test_each_event_has_a_key_of_its_own(results, expected):
    keys = [key for result in results for key, _ in event_messages(*result)]
    assert len(set(keys)) == len(keys) == len(expected["events"])
