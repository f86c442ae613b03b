"""The jobs whose state the fixtures hold: their options, their input, and how a follower is run."""

import json
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import pandas as pd

from beam_correl import Block

STOP = 135  # every job was stopped after this many ticks, in the middle of a segment

BATCHES = {
    "factor": ["--horizon", "30", "--segment", "10", "--transform", "diff"],
    "dense": ["--horizon", "2h", "--segment", "40min", "--transform", "diff", "--resample", "1min"],
}
WINDOWS = ["--horizon", "30", "--segment", "10", "--transform", "diff"]
GROUPED = ["--horizon", "48h", "--segment", "16h", "--resample", "2h", "--fill", "1", "--half-life", "24h"]
GROUPED += ["--group-column", "site", "--transform", "none"]
LATENESS = ["--allowed-lateness", "3h"]  # so a stopped follower holds its newest ticks
FOLLOWING = [*WINDOWS, *LATENESS, "--no-report"]
TOPIC = "hourly"
# No test lets this job get as far as its broker or its engine.
ENGINE = ["cluster", f"kafka://127.0.0.1:1/{TOPIC}", *WINDOWS, *LATENESS, "--group-column", "site"]
ENGINE += ["--runner", "FlinkRunner", "--environment_type", "EXTERNAL", "--environment_config", "127.0.0.1:1"]
INDEX = ["--max-horizon", "128", "--segments", "8"]
STORES = {
    "totals-store": {"max_horizon": 256, "segments": 12, "transform": "none"},
    "grouped-store": {
        "max_horizon": "7d",
        "segments": 6,
        "resample": "1h",
        "clip": 4,
        "transform": "none",
        "group_column": "site",
    },
}
RECORD_MODELS = {
    "birch": {"k": 3},
    "stream": {"k": 3},
    "clustream": {"k": 3},
    "denstream": {},
    "dstream": {},
    "kap": {"k": 3},
    "streaming-kmeans": {"k": 3},
    "strap": {},
}
RECORDS_STOP = 2050  # one block of records is learnt, and the next is begun


def long_rows(frame):
    return frame.rename_axis(columns="stream").stack().dropna().rename("value").reset_index()


def two_sites(frame):
    """Long rows of two groups. The second has fewer streams, and other values."""
    rows = pd.concat(
        [long_rows(frame).assign(site="east"), long_rows(-frame.iloc[:, 1:-1]).assign(site="west")]
    )
    return rows.sort_values("time", kind="stable", ignore_index=True)


def block(frame):
    return Block(frame.index.to_numpy(), tuple(frame.columns), frame.to_numpy().T).normalised()


def messages(rows):
    """A JSON object for each row, without its gaps."""
    objects = (
        {key: value for key, value in row.items() if pd.notna(value)} for row in rows.to_dict("records")
    )
    return [json.dumps(fields, default=pd.Timestamp.isoformat).encode() for fields in objects]


def lines(texts):
    return b"".join(text + b"\n" for text in texts)


def european_csv(frame, header=True):
    """The dates after STOP are all early in February: only the earlier ones show that the day comes first."""
    text = frame.to_csv(
        sep=";", decimal=",", date_format="%d/%m/%Y %H:%M", header=header, lineterminator="\n"
    )
    return text.encode()


def create_topic(kafka):
    from confluent_kafka.admin import AdminClient, NewTopic

    admin = AdminClient({"bootstrap.servers": kafka.address})
    admin.create_topics([NewTopic(TOPIC, 2, 1)])[TOPIC].result(60)


@contextmanager
def following(*words):
    """Runs the command with --follow, and stops it at the end of the block."""
    command = [sys.executable, "-m", "beam_correl", *map(str, words), "--follow"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
            process.send_signal(signal.SIGTERM)
            assert process.wait(120) == 0
        finally:
            process.kill()


def wait_for_rows(process, table, count):
    """Until a follower has written this many rows to a table's folder."""
    deadline = time.monotonic() + 120
    while True:
        with suppress(OSError, ValueError):  # the follower is replacing a file
            if len(pd.read_parquet(table)) >= count:
                return
        assert process.poll() is None and time.monotonic() < deadline, f"{table} never had {count} rows"
        time.sleep(0.2)
