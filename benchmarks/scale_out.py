"""An archive on Flink: 64 long CSV files of one group, on one worker and on two.

    python -m benchmarks.scale_out [--million-values N]

A worker is a task manager with one slot, and a Python process that is held to one core. Times are Flink's own,
from the job's start to its end. A small job goes first, so that no time includes the JVMs' warming up.
"""

import argparse
import contextlib
import io
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv

from beam_correl.cli.main import main as beam_correl
from pipelines.engines.flink import Flink

FILES, STREAMS, CLUSTERS = 64, 100, 5
LENGTHS = ["--horizon=16384", "--segment=2048"]


def write_archive(folder: Path, million_values: float) -> Path:
    """Each file has a stretch of time, with a value missing here and there."""
    folder.mkdir()
    ticks, rng = int(million_values * 1e6 / FILES / STREAMS), np.random.default_rng(0)
    names = pa.array([f"host-{number:03}.cpu" for number in range(STREAMS)])
    for file in range(FILES):
        signals = rng.standard_normal((ticks, CLUSTERS))[:, np.arange(STREAMS) % CLUSTERS]
        values = (50 + signals + rng.standard_normal(signals.shape)).round(3).ravel()
        rows = np.flatnonzero(rng.random(len(values)) > 0.001)
        times = np.datetime64("2024-01-01", "s") + file * ticks + rows // STREAMS
        table = pa.table({"time": times, "stream": names.take(rows % STREAMS), "value": values[rows]})
        options = pyarrow.csv.WriteOptions(quoting_style="none")
        pyarrow.csv.write_csv(table, folder / f"part-{file:02}.csv", options)
    return folder


def workers_of(flink: Flink) -> list[psutil.Process]:
    return [child for child in flink.worker_pool.children() if child.status() != psutil.STATUS_ZOMBIE]


class Usage(NamedTuple):
    memory: int  # bytes, at its peak
    read: int  # bytes


@contextlib.contextmanager
def watching(flink: Flink, one_core_each: bool = False) -> Iterator[dict[int, Usage]]:
    """Gives the usage of each Python worker that starts meanwhile, by its process id."""
    usage: dict[int, Usage] = {}
    is_over, earlier, cores = threading.Event(), workers_of(flink), psutil.Process().cpu_affinity()

    def watch() -> None:
        while not is_over.wait(0.05):
            with contextlib.suppress(psutil.Error):
                for worker in set(workers_of(flink)).difference(earlier):
                    if one_core_each and worker.pid not in usage:
                        for thread in worker.threads():
                            psutil.Process(thread.id).cpu_affinity([cores[len(usage) % len(cores)]])
                    memory = max(usage.get(worker.pid, Usage(0, 0)).memory, worker.memory_info().rss)
                    usage[worker.pid] = Usage(memory, worker.io_counters().read_chars)

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield usage
    finally:
        is_over.set()
        watcher.join()


def run(flink: Flink, archive: Path, output: Path, workers: int) -> tuple[float, float]:
    """The job's seconds, and the largest worker's megabytes."""
    words = [
        "cluster",
        str(archive),
        f"--output={output}",
        *LENGTHS,
        "--no-report",
        "--sdk_worker_parallelism=1",
        *flink.pipeline_options(),
    ]
    with watching(flink, one_core_each=True) as usage, contextlib.redirect_stdout(io.StringIO()):
        if status := beam_correl([*words, f"--parallelism={workers}", f"--job_name={output.name}"]):
            raise SystemExit(status)
    job = flink.job(output.name)
    assert job
    return job["duration"] / 1000, max(worker.memory for worker in usage.values()) / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--million-values", type=float, default=120)
    size = parser.parse_args().million_values
    with tempfile.TemporaryDirectory() as name, Flink(Path(name, "flink"), task_managers=2, slots=1) as flink:
        folder = Path(name)
        run(flink, write_archive(folder / "small", 0.5), folder / "warm", 2)
        archive = write_archive(folder / "archive", size)
        print(
            f"{size:g} million values, {sum(file.stat().st_size for file in archive.iterdir()) / 1e9:.1f} GB"
        )
        print("| workers | time | a worker's peak memory | speed-up |\n|---|---|---|---|")
        times = []
        for workers in 1, 2:
            seconds, megabytes = run(flink, archive, folder / f"on-{workers}", workers)
            times.append(seconds)
            print(
                f"| {workers} | {seconds:.1f} s | {megabytes:,.0f} MB | {times[0] / seconds:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
