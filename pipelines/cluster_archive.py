"""Cluster an archive of prices, write the tables, and list the splits and merges in a text file.

    python pipelines/cluster_archive.py prices.csv results --runner FnApiRunner

Any other flag is Beam's, so the same file runs on Flink or Dataflow.
"""

import argparse

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from beam_correl import CorrelCluster, Options, ReadArchive, WriteTables


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("archive")
    parser.add_argument("output")
    parser.add_argument("--horizon", default="252")
    parser.add_argument("--runner", default="FnApiRunner", help="the default runs in this process")
    arguments, beam_flags = parser.parse_known_args(argv)

    options = Options(horizon=arguments.horizon, transform="log-return")
    with beam.Pipeline(arguments.runner, PipelineOptions(beam_flags)) as pipeline:
        tables = pipeline | ReadArchive(arguments.archive, options) | CorrelCluster(options)
        _ = tables | WriteTables(arguments.output)
        _ = (
            tables.events
            | beam.Filter(lambda event: event.kind in ("split", "merged"))
            | beam.Map(lambda e: f"{e.window_end.to_rfc3339()} {e.kind} {e.previous_cluster} -> {e.cluster}")
            | beam.io.WriteToText(f"{arguments.output}/changes.txt", shard_name_template="")
        )


if __name__ == "__main__":
    main()
