"""A call from Python shares its process with the caller's own work, and changes nothing in it."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import apache_beam as beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from beam_correl import Block, CorrelCluster, Options, WriteTables, cluster
from tests.reference import assert_same_tables, planted, read_tables

OPTIONS = Options(horizon=60, segment=20)
ROUNDS = int(os.environ.get("THREAD_ROUNDS", 5))


def own_pipeline(frame, folder):
    with beam.Pipeline(FnApiRunner()) as pipeline:
        block = Block(frame.index.to_numpy(), tuple(frame), frame.to_numpy().T)
        _ = pipeline | beam.Create([block]) | CorrelCluster(OPTIONS) | WriteTables(folder)
    return read_tables(folder)


def test_four_calls_beside_a_users_pipeline_give_the_serial_results(tmp_path):
    frames = [planted([5, 4, 3], 610, seed) for seed in range(5)]
    serial = [cluster(frame, OPTIONS) for frame in frames]
    for turn in range(ROUNDS):
        with ThreadPoolExecutor(5) as threads:
            running = [threads.submit(cluster, frame, OPTIONS) for frame in frames[:4]]
            running.append(threads.submit(own_pipeline, frames[4], tmp_path / str(turn)))
        for expected, future in zip(serial, running, strict=True):
            assert_same_tables(future.result(), expected)


WATCHED = """
import csv, gc, logging, signal, sys, tempfile, threading, os, time
import numpy, threadpoolctl

# Found once: looking for libraries while another thread loads one can deadlock.
libraries = threadpoolctl.ThreadpoolController()

def state():
    blas = [library["num_threads"] for library in libraries.info()]
    return (csv.field_size_limit(), gc.get_threshold(), gc.get_freeze_count(), sys.getswitchinterval(), blas,
            signal.getsignal(signal.SIGINT), os.environ.get("OPENBLAS_NUM_THREADS"))

before, seen, is_done = state(), [], False
import beam_correl

def watch():
    while not is_done:
        seen.append(state())
        time.sleep(0.01)

watcher = threading.Thread(target=watch)
watcher.start()
try:
    assert len(beam_correl.cluster(sys.argv[1], horizon=60).windows)
finally:
    is_done = True
watcher.join()
assert len(seen) > 3 and all(one == before for one in [*seen, state()]), (before, set(map(str, seen)))
assert not logging.getLogger().handlers and not os.listdir(tempfile.gettempdir()), os.listdir(tempfile.gettempdir())
"""


def test_a_call_leaves_the_process_as_it_was_even_while_it_runs(tmp_path):
    planted([5, 5], 600).to_csv(tmp_path / "in.csv")
    (tmp_path / "scratch").mkdir()
    environment = os.environ | {"TMPDIR": str(tmp_path / "scratch")}
    done = subprocess.run(
        [sys.executable, "-c", WATCHED, tmp_path / "in.csv"],
        env=environment,
        capture_output=True,
        timeout=300,
    )
    assert (done.returncode, done.stderr.decode()) == (0, "")
