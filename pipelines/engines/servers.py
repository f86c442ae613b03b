"""Background servers that outlive the command that started them, and are found again by their folder."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

LOOPBACK = "127.0.0.1"
START_SECONDS = 180  # generous, for several JVMs that start at once on a busy machine
STOP_SECONDS = 30
NO_CLOUD = {"NO_GCE_CHECK": "true"}  # Beam brings Google's clients: they must not seek a metadata server


class EngineError(RuntimeError):
    """An engine could not be fetched, started or asked."""


def program(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise EngineError(f"`{name}` is not on PATH: the engines need a JDK (17 or newer) and Maven")
    return path


def java(jars: Path, *arguments: str | Path, heap_mb: int = 512) -> list[str]:
    """The command that runs Java with a folder of jars. `arguments` may begin with more JVM options."""
    options = [f"-Xmx{heap_mb}m", "-XX:+UseSerialGC", "-Djava.net.preferIPv4Stack=true"]
    options += [
        "-Dorg.slf4j.simpleLogger.showDateTime=true",
        "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss",
    ]
    return [program("java"), *options, "-cp", str(jars / "*"), *map(str, arguments)]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def assign_ports(folder: Path, wanted: Mapping[str, int | None]) -> dict[str, int]:
    """A port for each name: the one wanted, else the one this folder had before, else a free one."""
    record = folder / "ports.json"
    before = json.loads(record.read_text()) if record.exists() else {}
    ports = {}
    with contextlib.ExitStack() as held:  # held together, so that no two names get the same port
        for name, port in wanted.items():
            spare = held.enter_context(socket.create_server((LOOPBACK, 0)))
            ports[name] = port or before.get(name) or spare.getsockname()[1]
    return ports


def remember_ports(folder: Path, ports: Mapping[str, int]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "ports.json").write_text(json.dumps(ports))


@dataclass(frozen=True)
class Server:
    """One background process, with `<name>.log` and `<name>.pid` in a folder."""

    folder: Path
    name: str

    @property
    def log(self) -> Path:
        return self.folder / f"{self.name}.log"

    @property
    def running(self) -> bool:
        return self._process() is not None

    def children(self) -> list[psutil.Process]:
        return process.children() if (process := self._process()) else []

    def start(self, command: Sequence[str], ports: Sequence[int] = ()) -> None:
        """Start the process unless it is running. It will listen on `ports`, which must be free."""
        if self.running:
            return
        for port in ports:
            try:
                socket.create_server((LOOPBACK, port)).close()
            except OSError as error:
                raise EngineError(
                    f"{self.name} cannot have port {port}: {os.strerror(error.errno or 0)}"
                ) from None
        with self.log.open("ab") as log:
            process = psutil.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | NO_CLOUD,
                start_new_session=True,
            )
        self._pid_file.write_text(json.dumps([process.pid, process.create_time()]))

    def wait_until(self, ready: Callable[[], object]) -> None:
        """Wait for `ready`; fail with the end of the log if the process dies or takes too long."""
        deadline = time.monotonic() + START_SECONDS
        while not ready():
            if not self.running or time.monotonic() > deadline:
                tail = "\n".join(self.log.read_text(errors="replace").splitlines()[-25:])
                raise EngineError(f"{self.name} did not start. The end of {self.log}:\n{tail}")
            time.sleep(0.2)

    def wait_for_port(self, port: int) -> None:
        self.wait_until(lambda: is_listening(port))

    def stop(self, kill: bool = False) -> None:
        """End the process and its children: with SIGTERM first, or like a crash if `kill` is set."""
        if process := self._process():
            family = [process, *process.children(recursive=True)]
            steps = [psutil.Process.kill] if kill else [psutil.Process.terminate, psutil.Process.kill]
            for send in steps:
                for member in family:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        send(member)
                deadline = time.monotonic() + STOP_SECONDS
                while any(map(_is_alive, family)) and time.monotonic() < deadline:
                    time.sleep(0.1)
        self._pid_file.unlink(missing_ok=True)

    @property
    def _pid_file(self) -> Path:
        return self.folder / f"{self.name}.pid"

    def _process(self) -> psutil.Process | None:
        try:
            pid, started = json.loads(self._pid_file.read_text())
            process = psutil.Process(pid)
        except (FileNotFoundError, psutil.NoSuchProcess):
            return None
        # Ids are reused, so the start time must match too; it shifts a little when the clock is set.
        return process if abs(process.create_time() - started) < 2 and _is_alive(process) else None


def _is_alive(process: psutil.Process) -> bool:
    try:
        # A JVM's main thread is a zombie before its other threads have let go of their ports.
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.NoSuchProcess:
        return False
