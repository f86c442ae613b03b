"""`cluster --runner`: the job on Flink or Dataflow. Beam is imported only once it is needed."""

import shlex
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from beam_correl.cli.arguments import read_options
from beam_correl.cli.follow import kafka_settings
from beam_correl.cli.report import keep_run_labels, write_run_report
from beam_correl.cli.text import in_shell, print_notes, printable, warn
from beam_correl.core import Clock, InputError, LiveOptions, Options, counted
from beam_correl.read.archive import open_archive
from beam_correl.read.options import ReadOptions
from beam_correl.read.recipe import Recipe
from beam_correl.read.splits import Split
from beam_correl.report.contents import RECORD
from beam_correl.report.files import discard_report, finish_run, write_page
from beam_correl.report.outcome import Outcome
from beam_correl.store.folder import Folder
from beam_correl.store.guard import RESULTS, guard
from beam_correl.store.lock import locked
from beam_correl.store.output import OutputFolder
from beam_correl.store.replacing import OLD, finish_replacing, replace_results
from beam_correl.store.run import Run, check_for_engine, earlier_recipe, start_on_engine
from beam_correl.ticks.segmenter import require_clock

LOCAL, FLINK, DATAFLOW = RUNNERS = "DirectRunner", "FlinkRunner", "DataflowRunner"

_LIVE_SCHEMES = ("kafka://", "pubsub://")
_FLINK_ATTEMPTS = 3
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

    is_live = any(source.startswith(_LIVE_SCHEMES) for source in arguments.inputs)
    given = engines.checked(arguments.runner, arguments.beam_arguments, arguments.own_flags)
    _check_places(arguments, given, is_live)
    _check_resume(arguments, given, is_live)
    output = OutputFolder(arguments.output)
    if (_run_topic if is_live else _run_archive)(arguments, options, reading, given, output):
        _summarise(arguments, output, options)


def _run_archive(
    arguments: Namespace, options: Options, reading: ReadOptions, given: dict[str, Any], output: OutputFolder
) -> bool:
    """The folder is begun as a local run begins it, and the job's last step leaves the checkpoint."""
    from beam_correl.dataflow.cluster import CorrelCluster, ReadArchive
    from beam_correl.dataflow.engines import JobFailed
    from beam_correl.dataflow.tables import WriteTables

    root, resume = output.root, arguments.resume
    guard(root, RESULTS, resume=resume, overwrite=arguments.overwrite)
    clock = _look_at_archive(arguments.inputs, options, reading, earlier_recipe(output, resume))
    is_aside = arguments.overwrite and output.holds_windows()

    def build(pipeline: Any) -> None:
        scratch = given["temp_location"] or arguments.output
        read = ReadArchive(arguments.inputs, options, reading, scratch, arguments.output if resume else None)
        tables = pipeline | read | CorrelCluster(options)
        _ = tables | WriteTables(arguments.output, resume=not is_aside, overwrite=is_aside)
        _send_events(arguments, tables)

    def before_start() -> None:
        require_held = held.enter_context(locked(output.checkpoints.folder, root.location))
        finish_replacing(root)
        _remove_scratch(root)
        run = Run(output, options.settings(), resume, require_held)
        run.before_changes = partial(discard_report, root.location)
        run.begin(clock, grouped=reading.group_column is not None)
        for note in run.notes:
            warn(note)

    # Flink gives up a batch when a worker dies, and Beam has no option against that. Dataflow retries by itself.
    attempts = _FLINK_ATTEMPTS if arguments.runner == FLINK else 1
    while True:
        with ExitStack() as held:
            result = _submit(arguments, False, build, before_start)
            try:
                return _has_ended(result, given)
            except (JobFailed, InputError) as failure:
                _remove_scratch(root)
                if isinstance(failure, InputError) or not (attempts := attempts - 1):
                    raise
                warn(f"the job failed, and is submitted again: {str(failure).splitlines()[0][:300]}")
        resume = not is_aside


def _remove_scratch(root: Folder) -> None:
    """A job that failed leaves its files."""
    from beam_correl.dataflow.batch.scratch import PREFIX

    for name in root.names():
        if name.startswith(PREFIX):
            (root / name).remove()


def _run_topic(
    arguments: Namespace, options: Options, reading: ReadOptions, given: dict[str, Any], output: OutputFolder
) -> bool:
    from beam_correl.dataflow.cluster import ENGINE_IDLE_TIMEOUT, CorrelCluster
    from beam_correl.dataflow.tables import WriteTables
    from beam_correl.dataflow.topics import ReadMessages

    settings = options.settings() | {"group_column": reading.group_column}
    check_for_engine(output, settings, arguments.resume, arguments.overwrite)
    is_replacing = arguments.overwrite and RESULTS.is_in(output.root)
    live_options = read_options(arguments, LiveOptions)
    if arguments.idle_timeout is None:
        live_options = replace(live_options, idle_timeout=ENGINE_IDLE_TIMEOUT)

    def build(pipeline: Any) -> None:
        read = ReadMessages(arguments.inputs[0], kafka_settings(arguments), arguments.expansion_service)
        tables = pipeline | read | CorrelCluster(options, live_options, reading)
        _ = tables | WriteTables(arguments.output, resume=True)  # the command makes way
        _send_events(arguments, tables)

    def before_start() -> None:
        if not arguments.resume:
            start_on_engine(output, settings)
        discard_report(arguments.output)
        if is_replacing:
            print(printable(f"The earlier results are kept in {(output.root / OLD).location}."), flush=True)

    try:
        return _has_ended(_submit(arguments, True, build, before_start), given)
    except Exception:
        if is_replacing and OLD in output.root.names() and not _count(output, "windows"):
            replace_results(output.root, OLD)
        raise


def _send_events(arguments: Namespace, tables: Any) -> None:
    if arguments.events_to:
        from beam_correl.dataflow.topics import WriteEvents

        _ = tables | WriteEvents(arguments.events_to, kafka_settings(arguments), arguments.expansion_service)


def _submit(
    arguments: Namespace, is_live: bool, build: Callable[[Any], None], before_start: Callable[[], None]
) -> Any:
    from beam_correl.dataflow import engines

    def begin() -> None:
        before_start()
        keep_run_labels(arguments)

    runner, flags = arguments.runner, arguments.beam_arguments
    result = engines.submit(runner, flags, is_live, build, begin, arguments.own_flags)
    print(printable(f"Submitted the job to {runner}. It writes to {arguments.output}"), flush=True)
    return result


def _has_ended(result: Any, given: dict[str, Any]) -> bool:
    """Waits for the job, unless Beam's options say not to."""
    from beam_correl.dataflow import engines

    if given["no_wait_until_finish"] or given["template_location"]:
        return False
    try:
        return engines.wait(result) or sys.exit("beam-correl: the job was cancelled.")
    except KeyboardInterrupt:
        raise KeyboardInterrupt("The job was not cancelled. Stop it through the engine.") from None


def _count(output: OutputFolder, table: str) -> int:
    return sum(file.metadata.num_rows for file in output.files(table))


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
    """An engine keeps a live job's checkpoints, so there --resume only lets a restored job back into its folder."""
    restore = _RESTORES[arguments.runner]
    if is_live and arguments.resume != bool(given[restore]):
        raise InputError(
            f"--resume and --{restore} go together: the engine restores the job's state, "
            "and --resume lets it add to the tables that it wrote before."
        )


def _look_at_archive(
    inputs: list[str], options: Options, reading: ReadOptions, earlier: Recipe | None
) -> Clock:
    """Most bad input shows in the first rows, before a job is paid for."""
    with open_archive(inputs, reading, earlier) as archive:
        next(Split(archive.inputs, 0).batches(), None)
        return require_clock(archive.clock, None, options)


def _summarise(arguments: Namespace, output: OutputFolder, options: Options) -> None:
    windows, events = _count(output, "windows"), _count(output, "events")
    counts = f"{counted(windows, 'window')} and {counted(events, 'event')}"
    print(
        printable(
            f"{arguments.output} has {counts}"
            if arguments.resume
            else f"Wrote {counts} to {arguments.output}"
        )
    )
    if RECORD in output.root.names():  # a batch's last step leaves it
        record = output.root.load(RECORD)
        print_notes(record.notes)
        finish_run(
            arguments.output, replace(record, notes=list(map(in_shell, record.notes))), with_page=False
        )
    else:
        write_run_report(arguments, Outcome(options), [])
    if windows:
        print(printable(f"See more with: beam-correl show {shlex.quote(arguments.output)}"))
    if not arguments.no_report:
        print(printable(f"Open the report: {write_page(arguments.output)}"))
