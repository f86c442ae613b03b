"""Messages from a frame, and a follower in a process of its own."""

import json
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from tests.reference import planted

WINDOWS = ("--horizon", "60", "--segment", "20")


def changing(ticks=400, seed=0):
    """Planted clusters in which two streams change places every 200 ticks, so that there are events."""
    frame = planted([6, 6, 6], ticks, seed, loading=0.95)
    swapped = np.arange(ticks) // 200 % 2 == 1
    frame.loc[swapped, ["c0_00", "c1_00"]] = frame.loc[swapped, ["c1_00", "c0_00"]].to_numpy()
    return frame


def wide(frame, **fields):
    return [
        json.dumps({"time": time.isoformat(), **fields, **row.dropna()}).encode()
        for time, row in frame.iterrows()
    ]


def long(frame, **fields):
    return [
        json.dumps({"time": time.isoformat(), **fields, "stream": stream, "value": value}).encode()
        for (time, stream), value in frame.stack().dropna().items()
    ]


def lines(messages):
    return b"".join(message + b"\n" for message in messages)


def start(*words, first="pass", report=False):
    """`first` is Python to run before the command."""
    command = [sys.executable, "-c", f"{first}; import beam_correl.__main__", "cluster", "--follow"]
    command += [*map(str, words), *([] if report else ["--no-report"])]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


@contextmanager
def following(*words, stop=signal.SIGTERM, **settings):
    """Stops the follower at the end of the block, and leaves what it printed in `.printed`."""
    with start(*words, **settings) as process:
        try:
            yield process
            process.send_signal(stop)
            process.wait(120)
            process.printed = (process.stdout.read() + process.stderr.read()).decode()
            assert process.returncode == 0, process.printed
        finally:
            process.kill()


def rows_in(folder, table):
    with suppress(FileNotFoundError):  # a run that resumes removes files
        return sum(pq.read_metadata(path).num_rows for path in folder.glob(f"{table}/*.parquet"))
    return 0


def wait_until(process, condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None, process.stderr.read().decode()
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.1)


def wait_for_latest(process, folder, time):
    wait_until(
        process,
        lambda: rows_in(folder, "latest") and pd.read_parquet(folder / "latest").window_end.min() == time,
    )


def unruly_fleet():
    """The good values of hosts that report every 10 s, and their messages in order of arrival.

    One clock is 30 s fast, three hosts are 15 s behind, one joins late and comes 2.5 s after the others, and five
    more messages are dated a year ahead.
    """
    frame = changing(410).set_axis(pd.date_range("2024-01-01", periods=410, freq="10s", name="time"))
    frame.iloc[:130, -1] = np.nan
    delays = dict(zip(frame.columns[[0, 3, 7, 12, -1]], [-30, 15, 15, 15, 2.5], strict=True))
    messages = long(frame)
    arrivals = [time.timestamp() + delays.get(host, 0) for time, host in frame.stack().dropna().index]
    messages = [messages[i] for i in np.argsort(arrivals, kind="stable")]
    messages[3000:3000] = long(frame.iloc[170:175, [5]].shift(365, freq="D"))
    return frame, messages
