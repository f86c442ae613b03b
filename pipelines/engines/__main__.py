"""Start and stop a local Kafka broker and Flink cluster. Needs a JDK (17 or newer) and Maven."""

import argparse
import shlex
import sys
from pathlib import Path

from .flink import Flink
from .jars import cache_folder, jar_folder
from .kafka import Kafka
from .servers import EngineError


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m pipelines.engines", description=__doc__)
    add = parser.add_argument
    add(
        "action",
        choices=["start", "stop", "restart", "status", "fetch"],
        help="fetch only downloads the jars",
    )
    add("engine", nargs="?", choices=["kafka", "flink"], help="default: both")
    add(
        "--data",
        type=Path,
        default=cache_folder() / "engines",
        help="folder for topics, checkpoints and logs",
    )
    add(
        "--kafka-port",
        type=int,
        help="the broker's port (every port defaults to the last one, or a free one)",
    )
    add("--flink-port", type=int, help="the port of Flink's REST API")
    add("--job-port", type=int, help="the port of Beam's job server")
    add("--task-managers", type=int, default=1, help="Flink's worker processes (default: 1)")
    add("--slots", type=int, default=2, help="parallel tasks in each task manager (default: 2)")
    add("--kill", action="store_true", help="stop with SIGKILL, as in a crash")
    return parser.parse_args()


def describe(engine: Kafka | Flink) -> str:
    if isinstance(engine, Kafka):
        return f"Kafka: {engine.address if engine.broker.running else 'stopped'}"
    if not engine.job_manager.running:
        return "Flink: stopped"
    return (
        f"Flink: http://{engine.address('rest')}\n"
        f"  expansion service: {engine.expansion_service}\n"
        f"  pipeline options: {shlex.join(engine.pipeline_options())}"
    )


def main() -> None:
    args = parse_arguments()
    engines: dict[str, Kafka | Flink] = {
        "kafka": Kafka(args.data / "kafka", args.kafka_port),
        "flink": Flink(args.data / "flink", args.flink_port, args.job_port, args.task_managers, args.slots),
    }
    for name in [args.engine] if args.engine else engines:
        if args.action == "fetch":
            print(jar_folder(name))
            continue
        if args.action in ("stop", "restart"):
            engines[name].stop(args.kill)
        if args.action in ("start", "restart"):
            engines[name].start()
        print(describe(engines[name]), flush=True)


if __name__ == "__main__":
    try:
        main()
    except EngineError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
