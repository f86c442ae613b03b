"""An archive of 64 long CSV files, all of one group, on a real Flink with four workers."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.scale_out import FILES, LENGTHS, STREAMS, watching, workers_of, write_archive
from pipelines.engines.flink import Flink
from tests.engines.topics import wait_for
from tests.reference import assert_same_tables, read_tables

pytestmark = [
    pytest.mark.engine,
    pytest.mark.skipif(sys.platform != "linux", reason="it counts as Linux does"),
]

MILLION_VALUES = 8


@pytest.fixture(scope="module")
def flink(tmp_path_factory):
    with Flink(tmp_path_factory.mktemp("flink"), task_managers=4, slots=1) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return write_archive(tmp_path_factory.mktemp("archive") / "in", MILLION_VALUES)


def on_flink(flink, archive, output):
    words = ["cluster", archive, *LENGTHS, "--output", output, "--no-report", f"--job_name={output.name}"]
    return [*words, *flink.pipeline_options(), "--parallelism=4", "--sdk_worker_parallelism=1"]


def assert_as_local(command, archive, output):
    command("cluster", archive, *LENGTHS, "--output", output.with_name("local"), "--no-report")
    expected = read_tables(output.with_name("local"))
    assert len(expected["windows"]) > 30
    assert_same_tables(read_tables(output), expected)
    assert sorted(path.name for path in output.glob("[_.]*")) == ["_checkpoint", "_report.bin"]


def test_all_workers_read_and_their_memory_is_flat(flink, archive, command, tmp_path):
    longer, peaks = write_archive(tmp_path / "in", 10 * MILLION_VALUES), []
    for name, source in ("short", archive), ("long", longer):
        with watching(flink) as workers:
            command(*on_flink(flink, source, tmp_path / name))
        peaks.append(max(worker.memory for worker in workers.values()))
    assert_as_local(command, archive, tmp_path / "short")
    assert (
        len(read_tables(tmp_path / "long")["windows"]) == 10 * MILLION_VALUES * 10**6 // STREAMS // 2048 - 7
    )

    # By the system's count, which takes in the scratch files and Python's own modules.
    read = [worker.read for worker in workers.values()]
    print(f"peak MB: {[peak >> 20 for peak in peaks]}; MB read by each worker: {[one >> 20 for one in read]}")
    assert sum(read) > sum(file.stat().st_size for file in longer.iterdir())
    assert max(read) < 0.4 * sum(read)
    assert peaks[1] < 1.25 * peaks[0]
    shutil.rmtree(longer)

    job = flink.job("long")["jid"]
    (parse,) = (vertex for vertex in flink.rest(f"/jobs/{job}")["vertices"] if "/Parse" in vertex["name"])
    tasks = flink.rest(f"/jobs/{job}/vertices/{parse['id']}")["subtasks"]
    assert all(FILES / 4 <= task["metrics"]["read-records"] <= FILES / 4 + 1 for task in tasks)


def test_a_worker_that_is_killed_loses_nothing(flink, archive, command, tmp_path):
    output = tmp_path / "killed"

    def kill_midway():
        wait_for(lambda: len(list(output.glob("_beam-correl-*/*"))) > FILES / 2)
        workers_of(flink)[-1].kill()
        flink.task_managers[0].stop(kill=True)
        flink.start_task_managers()

    with ThreadPoolExecutor(1) as thread:
        killing = thread.submit(kill_midway)
        printed = command(*on_flink(flink, archive, output))
        killing.result()
    assert printed.count("Submitted") > 1
    assert_as_local(command, archive, output)
