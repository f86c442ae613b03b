"""Wrote the fixtures in v1/. It runs only at commit 828aeb9, the release that wrote format 1.

It is kept to show what each fixture holds. Copy tests/formats into a checkout of that commit, and there run
`python -m tests.formats.write_v1 FOLDER`. It needs Java and Maven, for a Kafka broker.
"""

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import apache_beam as beam
import numpy as np
import pandas as pd

import beam_correl
from beam_correl import records
from beam_correl.cli.main import main
from beam_correl.dataflow.arrivals import Message
from beam_correl.dataflow.combine import _stamped_blocks
from beam_correl.dataflow.records import ClusterRecords, RecordBatch, _turn
from pipelines.engines.kafka import Kafka
from tests.engines import topics
from tests.formats import jobs, runner, saved
from tests.formats.jobs import STOP
from tests.reference import planted, with_gaps

YEAR = pd.Timedelta(days=365)


def write_batches(folder):
    """A run with each form of CCR, and a store, from all.parquet."""
    frame, early = with_gaps(planted([3, 3], 210), 0.03), folder / "early.parquet"
    frame.to_parquet(folder / "all.parquet")
    frame[:STOP].to_parquet(early)
    for run, options in jobs.BATCHES.items():
        main(["cluster", str(early), *options, "--output", str(folder / run), "--no-report"])
    beam_correl.index(early, folder / "store", max_horizon=128, segments=8)
    early.unlink()


def write_hourly(folder):
    frame = planted([4, 4], 208, loading=0.97, start="2024-01-27", freq="h").round(3)
    swapped = (np.arange(len(frame)) >= 70) & (np.arange(len(frame)) < 150)
    frame.loc[swapped, ["c0_00", "c1_00"]] = frame.loc[swapped, ["c1_00", "c0_00"]].to_numpy()
    frame = with_gaps(frame, 0.02)
    frame.to_parquet(folder / "hourly.parquet")
    return frame


def write_grouped(folder, frame, scratch):
    rows = jobs.two_sites(frame[:STOP])
    rows.to_parquet(scratch / "sites.parquet")
    output = str(folder / "grouped")
    main(["cluster", str(scratch / "sites.parquet"), *jobs.GROUPED, "--output", output, "--no-report"])
    beam_correl.index(rows, folder / "grouped-store", **jobs.STORES["grouped-store"])
    beam_correl.index(frame[:STOP].dropna(), folder / "totals-store", **jobs.STORES["totals-store"])


def with_bad_ticks(frame):
    """The ticks up to STOP, one that is late, and one that is a year ahead and so stays in doubt."""
    early, late = frame[:STOP], frame[100:101] + 99
    return pd.concat([early, late, late.shift(freq=YEAR)])


# A follower's last record is malformed. Once it has been rejected, the follower has read everything.


def write_file_followers(folder, frame, scratch):
    file = scratch / "growing.csv"
    file.write_bytes(jobs.european_csv(with_bad_ticks(frame)) + b"no time" + b";1,5" * frame.shape[1] + b"\n")
    shutil.copy(file, folder)
    for output, words in {
        "followed-file": ["cluster", file, *jobs.WINDOWS, "--no-report", "--output"],
        "followed-store": ["index", file, *jobs.INDEX, "--store"],
    }.items():
        with jobs.following(*words, folder / output, *jobs.LATENESS) as process:
            jobs.wait_for_rows(process, folder / output / "rejected", 2)


def write_pipe_follower(folder, frame):
    output, texts = folder / "followed-pipe", jobs.messages(jobs.long_rows(frame[:STOP]))
    with jobs.following("cluster", "-", *jobs.FOLLOWING, "--output", output) as run:
        run.stdin.write(jobs.lines([*texts, texts[0], b"{not JSON"]))
        run.stdin.flush()
        jobs.wait_for_rows(run, output / "rejected", 2)


def write_topic_follower(folder, frame, scratch):
    """Ticks take turns on two partitions, each of which ends with a malformed message."""
    output, texts = folder / "followed-topic", jobs.messages(frame[:STOP].reset_index())
    with Kafka(scratch / "kafka") as kafka:
        jobs.create_topic(kafka)
        for partition in (0, 1):
            topics.send(kafka, jobs.TOPIC, [*texts[partition::2], b"{not JSON"], partition=partition)
        words = ["cluster", f"kafka://{kafka.address}/{jobs.TOPIC}", *jobs.WINDOWS, *jobs.LATENESS]
        with jobs.following(*words, "--no-report", "--output", output) as process:
            jobs.wait_for_rows(process, output / "rejected", 2)


def claim_for_engine(output):
    """Run the command as far as the moment at which it would submit its job."""

    def submit(runner, flags, is_live, build, before_start, own):
        before_start()

    with mock.patch("beam_correl.dataflow.engines.submit", submit):
        assert main([*jobs.ENGINE, "--output", str(output), "--no_wait_until_finish"]) == 0


def write_live_job(folder, frame):
    """A job that is stopped with something on every edge of its graph, and turns waiting in the fold.

    The east's ticks come on two partitions, as from Kafka. The west's come unordered, as from Pub/Sub.
    """
    claim_for_engine(folder / "engine")
    job, rows = runner.LiveJob(folder / "engine"), jobs.two_sites(frame)
    in_flight = {name: [] for name in job.edges}

    def send(start, stop, divert=None, release=True):
        job.diverted = {job.edges[divert]: in_flight[divert]} if divert else {}
        some = rows[rows.time.isin(frame.index[start:stop])]
        east, west = (some[some.site == site] for site in ("east", "west"))
        for parity in (0, 1):
            texts = jobs.messages(east[east.time.dt.hour % 2 == parity])
            job.send(job.source, [Message(text, str(parity)) for text in texts])
        job.send(job.source, [Message(text, unordered=True) for text in jobs.messages(west)], seconds=stop)
        if release:
            job.fire(job.sequencer, "sent", seconds=stop + 1)

    send(0, 6)
    time.sleep(1.1)  # until the sequencer stops waiting for partitions that it has not heard of
    send(6, 12)
    send(12, 76)
    send(76, 86, divert="results")
    send(86, 96, divert="turns")
    job.diverted = {}
    job.send(job.edges["turns"], [in_flight["turns"].pop(0)])  # one piece of a turn is there, and one is not
    send(96, 106, divert="segments")
    send(106, 126)  # these turns are early
    send(126, 131, release=False)
    job.diverted = {job.edges["rejected"]: in_flight["rejected"]}
    job.send(job.source, [Message(jobs.messages(rows[:1])[0], "0")])  # late
    send(131, STOP, divert="arrivals", release=False)

    encoded = {
        name: [runner.coder_of(job.edges[name]).encode(element) for element in elements]
        for name, elements in in_flight.items()
    }
    saved.save(folder / "runner" / "live.zip", job.state, encoded)
    names = [runner.names_in(step) for step in job.stateful]
    (folder / "runner" / "names.json").write_text(json.dumps(names, indent=2) + "\n")


def write_accumulators(folder, frame, scratch):
    """Those of `CcrCombineFn` for the first 20 ticks, and those of a bounded job's windows for the first 60."""
    elements = {}
    for form in ("factor", "dense"):
        combiner = beam_correl.CcrCombineFn(runner.OPTIONS, form)
        accumulator = combiner.add_input(combiner.create_accumulator(), jobs.block(frame[:20]))
        elements[form] = [combiner.get_accumulator_coder().encode(accumulator)]

    job, combiner = runner.LiveJob(scratch / "unused"), runner.window_combiner()
    job.diverted = {job.edges["segments"]: (segments := [])}
    job.send(job.source, [("east", jobs.block(frame[:60]))])
    job.end_input()
    elements["window"] = []
    for segment in segments:
        for stamped in _stamped_blocks(segment, runner.OPTIONS.segments_per_horizon):
            accumulator = combiner.add_input(combiner.create_accumulator(), stamped.value[1])
            elements["window"].append(combiner.get_accumulator_coder().encode(accumulator))
    saved.save(folder / "runner" / "accumulators.zip", {}, elements)


def write_record_models(folder):
    random = np.random.default_rng(0)
    centres = np.array([[0, 0], [20, 0], [0, 20]])
    points = (centres[random.integers(3, size=4100)] + random.normal(size=(4100, 2))).astype(np.float16)
    np.save(folder / "records" / "points.npy", points)
    points, stop = points.astype(float), jobs.RECORDS_STOP
    for name, settings in jobs.RECORD_MODELS.items():
        state = records.create(name, **settings).partial_fit(points[:stop]).state()
        arrays = {key: value for key, value in state.items() if isinstance(value, np.ndarray)}
        plain = {key: value for key, value in state.items() if key not in arrays}
        np.savez_compressed(folder / "records" / name, **arrays, plain=json.dumps(plain))

    # `ClusterRecords`, with its first batch learnt and its last in flight; and then its result.
    source = beam.Pipeline("FnApiRunner") | beam.Impulse()
    _ = source | beam.FlatMap(lambda _: []) | ClusterRecords(records.Birch(k=3))
    job = runner.Runner(source)
    (fold,) = job.stateful
    job.diverted = {fold.outputs[None]: (results := [])}
    first, last = RecordBatch(0, points[:200]), RecordBatch(1, points[200:300], is_last=True)
    job.send(fold.inputs[0], [("None", _turn(None, first))])
    state = {cell: list(entries) for cell, entries in job.state.items()}
    job.send(fold.inputs[0], [turn := ("None", _turn(None, last))])
    elements = {
        "turns": [runner.coder_of(fold.inputs[0]).encode(turn)],
        "results": [runner.coder_of(fold.outputs[None]).encode(result) for result in results],
    }
    saved.save(folder / "runner" / "records.zip", state, elements)


def write(folder, scratch):
    for name in ("runner", "records"):
        (folder / name).mkdir(parents=True)
    write_batches(folder)
    frame = write_hourly(folder)
    write_grouped(folder, frame, scratch)
    write_file_followers(folder, frame, scratch)
    write_pipe_follower(folder, frame)
    write_topic_follower(folder, frame, scratch)
    # With these limits, small values are cut up as those of over 32 MB are.
    with (
        mock.patch("beam_correl.dataflow.state.ENTRY_BYTES", 1024),
        mock.patch("beam_correl.core.series.segmenter._BLOCK_CELLS", 64),
    ):
        write_live_job(folder, frame)
    write_accumulators(folder, frame, scratch)
    write_record_models(folder)
    for lock in list(folder.rglob(".lock")):
        lock.unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        write(Path(sys.argv[1]), Path(temporary))
