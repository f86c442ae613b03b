"""`cluster --runner`: the job on Flink or Dataflow. Beam is imported only once it is needed."""

import shlex
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from typing import Any

from beam_correl.cli.arguments import read_options
from beam_correl.cli.local import kafka_settings
from beam_correl.cli.report import write_run_report
from beam_correl.cli.text import printable, warn
from beam_correl.core import Clock, InputError, LiveOptions, Options, counted
from beam_correl.read.archive import open_archive
from beam_correl.read.options import ReadOptions
from beam_correl.report.files import discard_report, write_page
from beam_correl.report.outcome import Outcome
from beam_correl.store.guard import RESULTS
from beam_correl.store.output import OutputFolder
from beam_correl.store.replacing import OLD, replace_results
from beam_correl.store.run import check_for_engine, start_on_engine
from beam_correl.ticks.segmenter import require_clock

LOCAL, FLINK, DATAFLOW = RUNNERS = "DirectRunner", "FlinkRunner", "DataflowRunner"

_LIVE_SCHEMES = ("kafka://", "pubsub://")
_RESTORES = {FLINK: "savepoint_path", DATAFLOW: "update"}


def add_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("engines", "Any other option is Beam's, such as --parallelism.")
    group.add_argument("--runner", choices=RUNNERS, default=LOCAL, help="where the job runs (default: here)")
    group.add_argument(
        "--expansion-service",
        metavar="HOST:PORT",
        help="builds Beam's Kafka connector (default: Beam starts one)",
    )
    parser.set_defaults(beam_arguments=[], own_flags=parser._option_string_actions)


def is_wanted(arguments: Namespace) -> bool:
    """Also refuses what the local runner cannot use."""
    if arguments.runner != LOCAL:
        return True
    if arguments.beam_arguments:
        from beam_correl.dataflow.engines import refuse_unknown

        refuse_unknown(arguments.beam_arguments, own=arguments.own_flags)
        warn("a local run has no use for Beam's options; see --runner.")
    if any(source.startswith("pubsub://") for source in arguments.inputs):
        raise InputError(f"Pub/Sub needs --runner {DATAFLOW}.")
    return False


def run(arguments: Namespace, options: Options) -> None:
    from beam_correl.dataflow import engines

    try:
        _run(arguments, options, read_options(arguments, ReadOptions))
    except engines.JobFailed as failure:
        sys.exit(f"beam-correl: the job failed on {arguments.runner}: {failure}")


def _run(arguments: Namespace, options: Options, reading: ReadOptions) -> None:
    from beam_correl.dataflow import engines

    runner, flags = arguments.runner, arguments.beam_arguments
    is_live = any(source.startswith(_LIVE_SCHEMES) for source in arguments.inputs)
    given = engines.checked(runner, flags, arguments.own_flags)
    _check_places(arguments, given, is_live)
    _check_resume(arguments, given, is_live)
    output = OutputFolder(arguments.output)
    settings = options.settings() | {"group_column": reading.group_column}
    check_for_engine(output, settings, arguments.resume, arguments.overwrite)
    clock = None if is_live else _look_at_archive(arguments.inputs, options, reading)

    def before_start() -> None:
        target = output if arguments.resume else start_on_engine(output, settings, is_live)
        if target is output:
            discard_report(arguments.output)
        if clock:  # so that the tables exist even if no window is full
            target.prepare(clock, grouped=reading.group_column is not None)

    def build(pipeline: Any) -> None:
        _build(pipeline, arguments, options, reading, is_live)

    is_replacing = arguments.overwrite and RESULTS.is_in(output.root)
    try:
        result = engines.submit(runner, flags, is_live, build, before_start, arguments.own_flags)
        print(printable(f"Submitted the job to {runner}. It writes to {arguments.output}"), flush=True)
        if is_replacing and is_live:
            print(printable(f"The earlier results are kept in {(output.root / OLD).location}."), flush=True)
        if given["no_wait_until_finish"] or given["template_location"]:
            return
        is_complete = _wait(result)
    except Exception:
        if is_replacing and OLD in output.root.names() and not _count(output, "windows"):
            replace_results(output.root, OLD)
        raise
    if is_complete:
        _summarise(arguments, output, options)
    else:
        sys.exit("beam-correl: the job was cancelled.")


def _wait(result: Any) -> bool:
    from beam_correl.dataflow import engines

    try:
        return engines.wait(result)
    except KeyboardInterrupt:
        raise KeyboardInterrupt("The job was not cancelled. Stop it through the engine.") from None


def _count(output: OutputFolder, table: str) -> int:
    return sum(file.metadata.num_rows for file in output.files(table))


def _build(
    pipeline: Any, arguments: Namespace, options: Options, reading: ReadOptions, is_live: bool
) -> None:
    from beam_correl.dataflow.cluster import ENGINE_IDLE_TIMEOUT, CorrelCluster, ReadArchive
    from beam_correl.dataflow.tables import WriteTables
    from beam_correl.dataflow.topics import ReadMessages, WriteEvents

    kafka = kafka_settings(arguments), arguments.expansion_service
    live_options = read_options(arguments, LiveOptions)
    if arguments.idle_timeout is None:
        live_options = replace(live_options, idle_timeout=ENGINE_IDLE_TIMEOUT)
    source = (
        ReadMessages(arguments.inputs[0], *kafka)
        if is_live
        else ReadArchive(arguments.inputs, options, reading)
    )
    tables = pipeline | source | CorrelCluster(options, live_options, reading)
    is_aside = arguments.overwrite and not is_live  # otherwise the command has made way
    _ = tables | WriteTables(arguments.output, resume=not is_aside, overwrite=is_aside)
    if arguments.events_to:
        _ = tables | WriteEvents(arguments.events_to, *kafka)


def _check_places(arguments: Namespace, given: dict[str, Any], is_live: bool) -> None:
    runner, inputs = arguments.runner, arguments.inputs
    if is_live and len(inputs) > 1:
        raise InputError("A job reads one topic, and nothing else beside it.")
    if "-" in inputs or (arguments.follow and not is_live):
        raise InputError(f"{runner} cannot read standard input or follow files. Give an archive or a topic.")
    if runner == FLINK and inputs[0].startswith("pubsub://"):
        raise InputError(f"Pub/Sub needs --runner {DATAFLOW}.")
    environment = given["environment_type"] or ("LOOPBACK" if given["flink_master"][:1] == "[" else "DOCKER")
    if runner == DATAFLOW or environment == "DOCKER":
        for place in (*inputs, arguments.output):
            if "://" not in place or place.startswith("file://"):
                raise InputError(
                    f"Workers run in containers, which do not share {place}. Use gs:// or s3://."
                )


def _check_resume(arguments: Namespace, given: dict[str, Any], is_live: bool) -> None:
    """An engine keeps its own checkpoints, so --resume only lets a restored job back into its folder."""
    restore = _RESTORES[arguments.runner]
    if arguments.resume and not is_live:
        raise InputError(
            f"On {arguments.runner} an archive is one run, with nothing to resume. --overwrite runs it again."
        )
    if arguments.resume != bool(given[restore]):
        raise InputError(
            f"--resume and --{restore} go together: the engine restores the job's state, "
            "and --resume lets it add to the tables that it wrote before."
        )


def _look_at_archive(inputs: list[str], options: Options, reading: ReadOptions) -> Clock:
    """Most bad input shows in the first batch, before a job is paid for or old results are removed."""
    with open_archive(inputs, reading) as archive:
        next(archive.batches(bool(options.resample)), None)
        return require_clock(archive.clock, None, options)


def _summarise(arguments: Namespace, output: OutputFolder, options: Options) -> None:
    windows, events = _count(output, "windows"), _count(output, "events")
    print(
        printable(f"Wrote {counted(windows, 'window')} and {counted(events, 'event')} to {arguments.output}")
    )
    # With no results in hand, this only records the options.
    write_run_report(arguments, Outcome(options), [])
    if not windows:
        print(f"The input does not fill one horizon of {options.horizon}, so there are no clusters.")
        return
    print(printable(f"See more with: beam-correl show {shlex.quote(arguments.output)}"))
    if not arguments.no_report:
        print(printable(f"Open the report: {write_page(arguments.output)}"))
