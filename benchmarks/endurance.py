"""Count a follower's memory and disk over many segments, with --keep and with names that keep changing.

    python benchmarks/endurance.py FOLDER [--segments 20000] [--streams 60] [--wide]

Each stream takes a new name every 60 segments. A value comes every 10 s, a segment is 2 minutes, the horizon is
24 minutes, and a day is kept. The follower also serves /metrics, which is scraped throughout.
"""

import argparse
import json
import re
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import psutil
from processes import COMMAND

TICKS, LIFE, CLUSTERS = 12, 60, 4  # of a segment; of a name, in segments
MOST_AHEAD = 1000  # segments, or the backlog would be counted as well


def messages(segment: int, streams: int, is_wide: bool) -> bytes:
    rng, members = np.random.default_rng(segment), np.arange(streams)
    values = rng.standard_normal((TICKS, CLUSTERS))[:, members % CLUSTERS] + rng.normal(
        0, 0.5, (TICKS, streams)
    )
    names = [f"pod-{member}-{(segment + member * LIFE // streams) // LIFE}" for member in range(streams)]
    records = []
    for tick, row in enumerate(values.round(3).tolist(), segment * TICKS):
        stamp, pairs = {"time": 1_700_000_040 + 10 * tick}, zip(names, row, strict=True)
        records += [stamp | dict(pairs)] if is_wide else [stamp | {"stream": n, "value": v} for n, v in pairs]
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def sizes(folder: Path) -> list[int]:
    while True:
        with suppress(FileNotFoundError):  # the follower is at work
            return [path.stat().st_size for path in folder.rglob("*.*")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--segments", type=int, default=20_000)
    parser.add_argument("--streams", type=int, default=60)
    parser.add_argument("--wide", action="store_true", help="a message for each tick, and not for each value")
    arguments = parser.parse_args()
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    words = f"cluster - --follow --overwrite --horizon 24min --segment 2min --keep 1d --serve {port}".split()
    command = [COMMAND, *words, "--output", arguments.folder]

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as follower:

        def wait_for(windows: int) -> None:
            follower.stdin.flush()
            while follower.poll() is None:
                with urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
                    if float(re.search(rb"\nbeam_correl_windows_total (.*)", reply.read())[1]) >= windows:
                        return
                time.sleep(0.2)

        print("| Segments | Names so far | Memory | Folder | Files | Checkpoint |\n|--:|--:|--:|--:|--:|--:|")
        for done in range(1, arguments.segments + 1):
            follower.stdin.write(messages(done - 1, arguments.streams, arguments.wide))
            if done % 100 == 0:
                wait_for(done - MOST_AHEAD)
            if done % (arguments.segments // 10) == 0:
                wait_for(done - 24)  # a horizon, and the segments that wait for names which have just gone
                time.sleep(2)  # for the next checkpoint
                files, state = sizes(arguments.folder), sum(sizes(arguments.folder / "_checkpoint"))
                print(
                    f"| {done:,} | {arguments.streams * (done + LIFE) // LIFE:,} | "
                    f"{psutil.Process(follower.pid).memory_info().rss / 1e6:.0f} MB | "
                    f"{sum(files) / 1e6:.1f} MB | {len(files)} | {state / 1e6:.2f} MB |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
