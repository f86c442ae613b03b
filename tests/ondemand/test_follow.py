"""`index --follow`, in a process of its own."""

import signal
import subprocess
import sys
import time
from contextlib import suppress

import pandas as pd

from beam_correl import index, open_store
from beam_correl.core.errors import InputError
from tests.reference import assert_correlations, planted


def wait_for(store, tick):
    deadline = time.monotonic() + 90
    while time.monotonic() < deadline:
        with suppress(InputError):
            if open_store(store).query(50).windows.window_end[0] == tick:
                return
        time.sleep(0.2)
    raise AssertionError(f"the store never reached {tick}")


def test_a_growing_file_keeps_the_store_current(tmp_path):
    frame, file, store = planted([4, 4], 900), tmp_path / "live.csv", tmp_path / "store"
    settings = {"max_horizon": 512, "segments": 16, "transform": "diff"}
    index(frame[:200], store, **settings)
    frame[:500].to_csv(file)
    flags = ["--max-horizon", "512", "--segments", "16", "--transform", "diff", "--follow", "--resume"]
    words = [sys.executable, "-m", "beam_correl", "index", file, "--store", store, *flags]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            wait_for(store, frame.index[499])
            with file.open("a") as stream:
                stream.write("not a time,1,2,3,4,5,6,7,8\n" + frame[500:800].to_csv(header=False))
            wait_for(store, frame.index[799])
        finally:
            process.send_signal(signal.SIGINT)
        assert "Rejected 1 record" in process.communicate(timeout=60)[0]
    assert process.returncode == 0

    followed, whole = (
        index(frame, store, resume=True, **settings),
        index(frame, tmp_path / "whole", **settings),
    )
    assert followed.contents() == whole.contents()
    answer = followed.query([30, 200, 512])
    pd.testing.assert_frame_equal(answer.windows, whole.query([30, 200, 512]).windows, atol=1e-5)
    assert_correlations(answer.assignments, frame.diff())
    assert len(pd.read_parquet(store / "rejected")) == 1
