"""A follower whose log can be read while it runs, and checks on what it leaves."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import pandas as pd
import requests
from prometheus_client.parser import text_string_to_metric_families

from tests.live.support import rows_in
from tests.service.servers import LOOPBACK, Running, eventually, free_port

HOSTILE = ['a"b\\c', "new\nline", "</script><b>", "{{ .x }}", "é😀'; DROP TABLE metrics; --", '"} 1\nup{a="']


class Follower(Running):
    def __init__(self, folder, *words):
        self.output, self._log, self.port = folder / "out", folder / "follower.log", free_port()
        words = "cluster", *words, "--follow", "--resume", "--output", self.output, "--serve", self.port
        self._command = [sys.executable, "-m", "beam_correl", *map(str, words)]

    def start(self):
        with open(self._log, "ab") as log:
            self._process = subprocess.Popen(self._command, stdout=log, stderr=log)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def stop(self):
        self._process.send_signal(signal.SIGTERM)
        assert self._process.wait(90) == 0, self.log

    @contextmanager
    def killed(self):
        self.kill()
        yield
        self.start()

    @property
    def log(self):
        return self._log.read_text()

    @property
    def windows(self):
        return rows_in(self.output, "windows")

    def until(self, condition):
        found = eventually(lambda: self._process.poll() is not None or condition())
        assert self._process.poll() is None, self.log
        return found

    def get(self, path, **settings):
        return requests.get(f"http://{LOOPBACK}:{self.port}{path}", timeout=60, **settings)

    def metric(self, name):
        """Its samples, as Prometheus' own client reads them."""
        families = text_string_to_metric_families(self.get("/metrics").text)
        return [one for family in families for one in family.samples if one.name == f"beam_correl_{name}"]


def table_of(folder, name):
    rows = pd.read_parquet(folder / name)
    keys = [key for key in ("group", "as_of", "kind", "stream", "cluster") if key in rows]
    return rows.sort_values(keys, ignore_index=True) if keys else rows


def assert_same_history(folder, expected):
    for name in "windows", "assignments", "clusters", "events":
        pd.testing.assert_frame_equal(table_of(folder, name), table_of(expected, name), rtol=0, atol=1e-9)
    assert rows_in(folder, "windows") > 3


def assert_no_secret(secret, folder, *texts):
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert {"checkpoint.bin", "report.html", "_report.bin"} <= {path.name for path in files}
    assert [path for path in files if secret.encode() in path.read_bytes()] == []
    assert [text for text in texts if secret in text] == []
