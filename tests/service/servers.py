"""Real servers on loopback, each in a process of its own, which a test can kill and start again."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from glob import glob
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import requests

LOOPBACK = "127.0.0.1"
PASSWORD = "hunter2-p@ss/word"
ENCODED_PASSWORD = "hunter2-p%40ss%2Fword"


def program(*names):
    """By its makers' name or by Debian's, which also keeps PostgreSQL off the PATH."""
    path = os.pathsep.join([os.environ["PATH"], *sorted(glob("/usr/lib/postgresql/*/bin"), reverse=True)])
    found = next(filter(None, (shutil.which(name, path=path) for name in names)), None)
    assert found, f"{names[0]} is not on the PATH. .ci/servers fetches it."
    return found


def free_port():
    with socket.create_server((LOOPBACK, 0)) as spare:
        return spare.getsockname()[1]


def eventually(condition, seconds=90):
    """What the condition gives, once that is true. A server that is not listening yet does not count."""
    deadline = time.monotonic() + seconds
    while True:
        with suppress(requests.ConnectionError):
            if found := condition():
                return found
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.1)


class Running:
    """What has `start` and `kill` runs for the length of a `with` block."""

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


class Process(Running):
    """A server that is a program of its own."""

    def __init__(self, folder):
        self.folder, self.port, self.settings, self._process = Path(folder), free_port(), {}, None
        self.address = f"{LOOPBACK}:{self.port}"
        self.folder.mkdir(parents=True, exist_ok=True)

    def start(self):
        with open(self.folder / "log", "ab") as log:
            command = list(map(str, self.command))
            self._process = subprocess.Popen(
                command, stdout=log, stderr=log, cwd=self.folder, **self.settings
            )
        try:
            eventually(lambda: self._process.poll() is not None or self.is_ready())
            assert self._process.poll() is None, (self.folder / "log").read_text()
        except BaseException:
            self.kill()
            raise

    def kill(self):
        """With no chance to tidy up."""
        if self._process.poll() is None:
            self._process.send_signal(signal.SIGSTOP)
            children = psutil.Process(self._process.pid).children(recursive=True)
            for process in (*children, self._process):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self._process.wait()
            psutil.wait_procs(children, 3)

    def is_ready(self):
        return self.get("/-/ready").ok

    def get(self, path, **parameters):
        return requests.get(f"http://{self.address}{path}", parameters, timeout=30)

    def _configured(self, name, content):
        (self.folder / name).write_text(json.dumps(content))  # JSON is YAML
        return self.folder / name


class NodeExporter(Process):
    def __init__(self, folder):
        super().__init__(folder)
        collectors = "cpu", "loadavg", "meminfo", "stat", "time", "netdev", "filefd", "vmstat"
        self.command = [
            program("node_exporter", "prometheus-node-exporter"),
            f"--web.listen-address={self.address}",
        ]
        self.command += ["--collector.disable-defaults", *(f"--collector.{name}" for name in collectors)]

    def is_ready(self):
        return self.get("/metrics").ok


class Prometheus(Process):
    """With `web`, which is its TLS and passwords, give the settings of a `client` too."""

    def __init__(self, folder, web=None, client=None):
        super().__init__(folder)
        self.url, self._client = f"prometheus://{self.address}", client
        self.command = [
            program("prometheus"),
            f"--config.file={self._configured('prometheus.yml', {})}",
            f"--web.listen-address={self.address}",
            f"--storage.tsdb.path={self.folder / 'data'}",
            "--storage.tsdb.retention.time=50y",
            *([f"--web.config.file={self._configured('web.yml', web)}"] if web else []),
        ]

    def is_ready(self):
        if self._client:
            return requests.get(f"https://{self.address}/-/ready", timeout=30, **self._client).ok
        return super().is_ready()

    def scrape(self, *jobs):
        """Each job is its name, its targets, its interval and a pattern for the metrics to keep."""
        configs = [
            {
                "job_name": name,
                "static_configs": [{"targets": targets}],
                "scrape_interval": interval,
                "metric_relabel_configs": [{"source_labels": ["__name__"], "regex": kept, "action": "keep"}],
            }
            for name, targets, interval, kept in jobs
        ]
        self._configured("prometheus.yml", {"scrape_configs": configs})
        self._process.send_signal(signal.SIGHUP)

    def query(self, text):
        return self.get("/api/v1/query", query=text).json()["data"]["result"]

    def backfill(self, frame):
        """Before it starts. The frame's columns are the names of series."""
        seconds = frame.index.as_unit("ms").asi8 / 1000
        with open(self.folder / "history.txt", "w") as file:
            for name, column in frame.items():
                pairs = zip(seconds.tolist(), column.tolist(), strict=True)
                file.writelines(f"{name} {value!r} {time}\n" for time, value in pairs if value == value)
            file.write("# EOF\n")
        words = "tsdb create-blocks-from openmetrics --max-block-duration=1000h history.txt data".split()  # noqa: SIM905
        subprocess.run([program("promtool"), *words], cwd=self.folder, check=True, capture_output=True)
        return self


class Alertmanager(Process):
    """It passes each alert on to `webhook` as soon as it can."""

    def __init__(self, folder, webhook):
        super().__init__(folder)
        route = {"receiver": "hook", "group_by": ["..."], "group_wait": "200ms", "group_interval": "500ms"}
        config = {"route": route, "receivers": [{"name": "hook", "webhook_configs": [{"url": webhook}]}]}
        self.url = f"alertmanager://{self.address}"
        self.command = [
            program("alertmanager", "prometheus-alertmanager"),
            f"--config.file={self._configured('alertmanager.yml', config)}",
            f"--web.listen-address={self.address}",
            f"--storage.path={self.folder / 'data'}",
            "--cluster.listen-address=",
        ]

    def firing(self, name):
        return [one for one in self.get("/api/v2/alerts").json() if one["labels"]["alertname"] == name]


class PostgreSql(Process):
    """It refuses to run as root, and no other user can enter pytest's folders. So it has a folder of its own."""

    def __init__(self):
        super().__init__(tempfile.mkdtemp(prefix="beam-correl-postgresql-"))
        if os.geteuid() == 0:
            shutil.chown(self.folder, "nobody")
            self.settings = {"user": "nobody"}
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o644)
        words = "-D data -U correl -A scram-sha-256 --pwfile password -E UTF8 --no-locale --no-sync".split()  # noqa: SIM905
        subprocess.run(
            [program("initdb"), *words], cwd=self.folder, check=True, capture_output=True, **self.settings
        )
        self.url = f"postgresql://correl:{ENCODED_PASSWORD}@{self.address}/postgres"
        self.command = [program("postgres"), "-D", "data", "-h", LOOPBACK, "-p", self.port, "-k", "", "-F"]
        self.command += ["-c", "shared_memory_type=mmap", "-c", "dynamic_shared_memory_type=mmap"]

    def __exit__(self, *_):
        self._process.send_signal(signal.SIGINT)  # so that it frees its shared memory
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(20)
        self.kill()
        shutil.rmtree(self.folder)

    def is_ready(self):
        return not subprocess.run(
            [program("pg_isready"), "-q", "-h", LOOPBACK, "-p", str(self.port)]
        ).returncode

    @contextmanager
    def cursor(self):
        from adbc_driver_postgresql.dbapi import connect

        with connect(self.url, autocommit=True) as connection, connection.cursor() as cursor:
            yield cursor

    def run(self, statement):
        with self.cursor() as cursor:
            cursor.executescript(statement)

    def insert(self, name, table):
        with self.cursor() as cursor:
            cursor.adbc_ingest(name, table, "create_append")


class Listener(Running):
    """A small web server in this process. `answer` is given each request, and gives its status and its body."""

    def __init__(self, answer=None):
        self.port, self.posts, self._answer, self._server = free_port(), [], answer or self._keep, None
        self.address = f"{LOOPBACK}:{self.port}"
        self.url = f"http://{self.address}"

    def start(self):
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, body = answer(self)
                with suppress(OSError):
                    self.send_response(status)
                    self.send_header("Content-Length", str(len(body)))
                    self.end_headers()
                    self.wfile.write(body)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer((LOOPBACK, self.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def kill(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def _keep(self, request):
        self.posts.append(json.loads(request.body))
        return 200, b""
