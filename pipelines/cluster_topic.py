"""Follow a Kafka topic of counters on Flink: tables go to a folder, and events to a second topic.

    python pipelines/cluster_topic.py kafka://HOST:PORT/metrics kafka://HOST:PORT/events results \\
        --expansion-service HOST:PORT --job_endpoint HOST:PORT

Messages are JSON, such as {"time": "2025-01-01T00:00:10Z", "stream": "web-1", "value": 1234}.
"""

import argparse

import apache_beam as beam

from beam_correl import (
    CorrelCluster,
    LiveOptions,
    Options,
    ReadMessages,
    WriteEvents,
    WriteTables,
    pipeline_options,
)

OPTIONS = Options(horizon="1h", segment="5min", transform="rate")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    for name in ("source", "events", "output", "--expansion-service"):
        parser.add_argument(name)
    parser.add_argument("--idle-timeout", default="30s")
    arguments, beam_flags = parser.parse_known_args(argv)
    service = arguments.expansion_service

    pipeline = beam.Pipeline(options=pipeline_options("FlinkRunner", beam_flags, live=True))
    tables = (
        pipeline
        | ReadMessages(arguments.source, expansion_service=service)
        | CorrelCluster(OPTIONS, LiveOptions(allowed_lateness="30s", idle_timeout=arguments.idle_timeout))
    )
    _ = tables | WriteTables(arguments.output)
    _ = tables | WriteEvents(arguments.events, expansion_service=service)
    pipeline.run()  # returns once the job is submitted


if __name__ == "__main__":
    main()
