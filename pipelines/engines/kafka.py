"""A one-node Kafka cluster in KRaft mode, whose topics and address survive a restart."""

import subprocess
from pathlib import Path
from typing import Self

from .jars import jar_folder
from .servers import LOOPBACK, EngineError, Server, assign_ports, java, remember_ports

CLUSTER_ID = "YmVhbS1jb3JyZWwtdGVzdA"  # any 16 bytes in base 64
READY_LINE = b"Kafka Server started"


class Kafka:
    """The broker that keeps its data in `folder`. As a context manager it starts and stops itself."""

    def __init__(self, folder: Path, port: int | None = None) -> None:
        self.folder = folder.resolve()
        self.ports = assign_ports(self.folder, {"broker": port, "controller": None})
        self.broker = Server(self.folder, "broker")

    @property
    def address(self) -> str:
        """HOST:PORT, for `bootstrap.servers`."""
        return f"{LOOPBACK}:{self.ports['broker']}"

    def start(self) -> None:
        if self.broker.running:
            raise EngineError(f"Kafka is already running in {self.folder}")
        jars = jar_folder("kafka")
        remember_ports(self.folder, self.ports)
        settings = self.folder / "server.properties"
        settings.write_text("".join(f"{key}={value}\n" for key, value in self._settings().items()))
        if not (self.folder / "data" / "meta.properties").exists():
            self._format_storage(jars, settings)
        # The port opens before the broker serves, so wait for its word in the log.
        log = self.broker.log
        earlier = log.stat().st_size if log.exists() else 0
        self.broker.start(java(jars, "kafka.Kafka", settings, heap_mb=1024), list(self.ports.values()))
        self.broker.wait_until(lambda: READY_LINE in log.read_bytes()[earlier:])

    def stop(self, kill: bool = False) -> None:
        self.broker.stop(kill)

    def restart(self, kill: bool = False) -> None:
        self.stop(kill)
        self.start()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _settings(self) -> dict[str, object]:
        controller = f"{LOOPBACK}:{self.ports['controller']}"
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "advertised.listeners": f"PLAINTEXT://{self.address}",
            "log.dirs": self.folder / "data",
            # Replayed archives carry old timestamps, which retention by age would delete at once.
            "log.retention.ms": -1,
            # Kafka's own topics ask for three nodes by default.
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
        }

    def _format_storage(self, jars: Path, settings: Path) -> None:
        command = java(jars, "kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", settings)
        tool = subprocess.run(command, capture_output=True, text=True)
        if tool.returncode:
            raise EngineError(f"Kafka could not format {self.folder}:\n{tool.stdout}{tool.stderr}")
