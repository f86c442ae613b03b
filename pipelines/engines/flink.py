"""A Flink session cluster, with the three services through which a Python pipeline reaches it.

pipeline -> job server -> job manager -> task managers -> worker pool -> Python workers
    `-> expansion service (builds Java transforms, such as ReadFromKafka)
"""

import importlib.metadata
import json
import os
import sys
import urllib.request
import zipfile
from pathlib import Path
from typing import Any, Self

from .jars import HERE, beam_version, jar_folder
from .servers import LOOPBACK, EngineError, Server, assign_ports, java, remember_ports

JOB_MANAGER = "org.apache.flink.runtime.entrypoint.StandaloneSessionClusterEntrypoint"
TASK_MANAGER = "org.apache.flink.runtime.taskexecutor.TaskManagerRunner"
JOB_SERVER = "org.apache.beam.runners.flink.FlinkJobServerDriver"

# Flink's serializers reach into these packages, which Java 17 closes by default.
OPENED_PACKAGES = (
    "lang net io nio text time util util.concurrent util.concurrent.atomic util.concurrent.locks"
)
JVM_OPTIONS = [f"--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in OPENED_PACKAGES.split()]
LAUNCHER = [*JVM_OPTIONS, str(HERE / "BeamLauncher.java")]  # for the processes that open Beam's services
TASK_HEAP_MB = 2048


class Flink:
    """The cluster that keeps its files in `folder`. As a context manager it starts and stops itself."""

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        job_port: int | None = None,
        task_managers: int = 1,
        slots: int = 2,
    ) -> None:
        self.folder = folder.resolve()
        wanted = {"rest": port, "job": job_port, "rpc": None, "expansion": None, "workers": None}
        self.ports = assign_ports(self.folder, wanted)
        self.slots = slots
        self.job_manager = Server(self.folder, "job-manager")
        self.task_managers = [Server(self.folder, f"task-manager-{n}") for n in range(task_managers)]
        self.job_server = Server(self.folder, "job-server")
        self.expansion = Server(self.folder, "expansion-service")
        self.worker_pool = Server(self.folder, "worker-pool")

    def address(self, service: str) -> str:
        return f"{LOOPBACK}:{self.ports[service]}"

    @property
    def expansion_service(self) -> str:
        """For the `expansion_service` argument of ReadFromKafka and WriteToKafka."""
        return self.address("expansion")

    def pipeline_options(self) -> list[str]:
        """The flags that send a Beam pipeline to this cluster."""
        return [
            "--runner=FlinkRunner",
            f"--job_endpoint={self.address('job')}",
            "--environment_type=EXTERNAL",
            f"--environment_config={self.address('workers')}",
            "--experiments=disable_logging_submission_environment",  # it needs pip, and nothing reads it
        ]

    def start(self) -> None:
        if self.job_manager.running:
            raise EngineError(f"Flink is already running in {self.folder}")
        if (installed := importlib.metadata.version("apache-beam")) != beam_version():
            raise EngineError(
                f"Flink's runner is from Beam {beam_version()}, but Python has Beam {installed}. "
                f"They must be the same: pip install apache-beam=={beam_version()}"
            )
        jars = jar_folder("flink")
        remember_ports(self.folder, self.ports)
        (self.folder / "tmp").mkdir(exist_ok=True)
        (self.folder / "config.yaml").write_text(json.dumps(self._settings(), indent=2))  # JSON is YAML
        zipfile.ZipFile(self.folder / "empty.jar", "w").close()  # all that Java transforms need staged
        try:
            self._start_beam_services(jars)
            command = java(jars, *JVM_OPTIONS, JOB_MANAGER, "--configDir", self.folder, heap_mb=1024)
            self.job_manager.start(command, [self.ports["rest"], self.ports["rpc"]])
            self.job_manager.wait_for_port(self.ports["rest"])
            self.start_task_managers()
            self.job_server.wait_for_port(self.ports["job"])
            self.expansion.wait_for_port(self.ports["expansion"])
            self.worker_pool.wait_for_port(self.ports["workers"])
        except BaseException:
            self.stop(kill=True)
            raise

    def start_task_managers(self) -> None:
        """Start those that are not running, as after a crash, and wait until they have joined."""
        for server in self.task_managers:
            if not server.running:
                self._start_task_manager(server)

    def stop(self, kill: bool = False) -> None:
        for pid_file in sorted(self.folder.glob("*.pid"), reverse=True):  # the workers go first
            Server(self.folder, pid_file.stem).stop(kill)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def rest(self, path: str, method: str = "GET") -> Any:
        """Call Flink's REST API, as in `rest("/jobs/overview")`."""
        request = urllib.request.Request(f"http://{self.address('rest')}{path}", method=method)
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with without_proxy.open(request, timeout=60) as response:
            return json.load(response)

    def job(self, name: str) -> dict[str, Any] | None:
        """The newest job with this `--job_name`, with its `jid` and `state`, once it is set up."""
        jobs = [job for job in self.rest("/jobs/overview")["jobs"] if job["name"] == name]
        newest = max(jobs, key=lambda job: job["start-time"], default=None)
        # Until it is set up, Flink answers questions about a job with an error.
        return newest if newest and newest["state"] != "INITIALIZING" else None

    def latest_checkpoint(self, job_id: str) -> dict[str, Any] | None:
        """The job's newest complete checkpoint. Its `external_path` is a value for `--savepoint_path`."""
        return self.rest(f"/jobs/{job_id}/checkpoints")["latest"]["completed"]

    def cancel(self, job_id: str) -> None:
        """Cancel the job and wait for its end. Its last checkpoint stays."""
        self.rest(f"/jobs/{job_id}?mode=cancel", method="PATCH")
        self.job_manager.wait_until(lambda: self.rest(f"/jobs/{job_id}")["end-time"] > 0)

    def _start_task_manager(self, server: Server) -> None:
        identity = f"{server.name}-{os.urandom(4).hex()}"  # a crashed one stays listed for a while
        arguments = [TASK_MANAGER, "--configDir", str(self.folder), f"-Dtaskmanager.resource-id={identity}"]
        server.start(java(jar_folder("flink"), *LAUNCHER, *arguments, heap_mb=TASK_HEAP_MB + 128))
        server.wait_until(
            lambda: identity in [one["id"] for one in self.rest("/taskmanagers")["taskmanagers"]]
        )

    def _start_beam_services(self, jars: Path) -> None:
        job_server = [JOB_SERVER, f"--flink-master={self.address('rest')}", f"--flink-conf-dir={self.folder}"]
        job_server += [f"--job-host={LOOPBACK}", f"--job-port={self.ports['job']}"]
        job_server += [
            "--artifact-port=0",
            "--expansion-port=0",
            f"--artifacts-dir={self.folder / 'artifacts'}",
        ]
        self.job_server.start(java(jars, *LAUNCHER, *job_server, heap_mb=1024), [self.ports["job"]])

        # Java transforms run inside the task manager, not in a container, and Kafka is read by a source
        # of Flink's own, whose offsets are in its checkpoints.
        expansion = [str(HERE / "LoopbackExpansionService.java"), LOOPBACK, str(self.ports["expansion"])]
        expansion += ["--defaultEnvironmentType=EMBEDDED", "--experiments=use_deprecated_read"]
        expansion += [f"--filesToStage={self.folder / 'empty.jar'}"]
        self.expansion.start(java(jars, *expansion), [self.ports["expansion"]])

        pool = [sys.executable, "-P", str(HERE / "worker_pool.py"), self.address("workers")]
        self.worker_pool.start(pool, [self.ports["workers"]])

    def _settings(self) -> dict[str, object]:
        hosts = "jobmanager.rpc.address jobmanager.bind-host taskmanager.host taskmanager.bind-host"
        return {
            **dict.fromkeys([*hosts.split(), "rest.address", "rest.bind-address"], LOOPBACK),
            "rest.port": self.ports["rest"],
            "jobmanager.rpc.port": self.ports["rpc"],
            "io.tmp.dirs": str(self.folder / "tmp"),
            "web.tmpdir": str(self.folder / "tmp"),
            # Checkpoints in the job manager's memory would limit a state to 5 MB.
            "execution.checkpointing.storage": "filesystem",
            "execution.checkpointing.dir": f"file://{self.folder / 'checkpoints'}",
            "execution.checkpointing.externalized-checkpoint-retention": "RETAIN_ON_CANCELLATION",
            "heartbeat.interval": "2 s",  # a dead task manager is noticed after two missed beats
            "taskmanager.numberOfTaskSlots": self.slots,
            # Flink's shell scripts derive these from one total; without them each must be given.
            "taskmanager.cpu.cores": self.slots,
            "taskmanager.memory.task.heap.size": f"{TASK_HEAP_MB}m",
            "taskmanager.memory.task.off-heap.size": "512m",
            "taskmanager.memory.framework.heap.size": "128m",
            "taskmanager.memory.framework.off-heap.size": "128m",
            "taskmanager.memory.managed.size": "512m",
            "taskmanager.memory.network.min": "128m",
            "taskmanager.memory.network.max": "128m",
            "taskmanager.memory.jvm-metaspace.size": "256m",
            "taskmanager.memory.jvm-overhead.min": "256m",
            "taskmanager.memory.jvm-overhead.max": "256m",
        }
