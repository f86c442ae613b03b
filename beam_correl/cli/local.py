"""How `cluster` and `index` run on this machine: over an archive, or with --follow over live input."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial

from beam_correl.cli.arguments import add_options, read_options
from beam_correl.cli.process import import_beam, stop_signal
from beam_correl.cli.text import progress_bar, warn
from beam_correl.core import InputError
from beam_correl.core.options import IndexOptions, LiveOptions, Options, flag
from beam_correl.job import Job, process_archive
from beam_correl.live.files import Files
from beam_correl.live.follower import Follower
from beam_correl.live.intake import Intake
from beam_correl.live.kafka import SCHEME, KafkaSink, KafkaSource, Topic, client_settings, event_messages
from beam_correl.live.source import LiveSource, StandardInput, require_byte_lines
from beam_correl.read.archive import Archive, open_archive
from beam_correl.read.options import ReadOptions
from beam_correl.report.files import discard_report
from beam_correl.store.output import OutputFolder
from beam_correl.store.run import Run, earlier_recipe, open_run
from beam_correl.store.tables import GroupResult

_ONLY_FOR_LIVE = ("allowed_lateness", "idle_timeout", "events_to", "kafka_config", "kafka_option")

OnResults = Callable[[Sequence[GroupResult]], None]


def add_arguments(parser: ArgumentParser, events: bool = True) -> None:
    parser.add_argument("--resume", action="store_true", help="start, or go on from the folder's checkpoint")
    parser.add_argument("--overwrite", action="store_true", help="replace what the folder holds")
    add_options(parser, ReadOptions, "reading")
    group = parser.add_argument_group("following")
    group.add_argument(
        "--follow",
        action="store_true",
        help="keep reading standard input, a growing file or folder, or kafka://HOST:PORT/TOPIC",
    )
    if events:
        group.add_argument("--events-to", metavar="kafka://HOST:PORT/TOPIC", help="also send events there")
    group.add_argument("--kafka-config", metavar="FILE", help="client settings (TLS, SASL), KEY=VALUE a line")
    group.add_argument(
        "--kafka-option", action="append", metavar="KEY=VALUE", help="one client setting; may be repeated"
    )
    add_options(parser, LiveOptions, "waiting for live records")


@contextmanager
def finished_job(
    arguments: Namespace,
    options: Options | IndexOptions,
    output: OutputFolder,
    on_results: OnResults = lambda results: None,
) -> Iterator[tuple[Job, list[str]]]:
    """Runs the job. Gives it, and the input's notes, while the folder is still held."""
    reading = read_options(arguments, ReadOptions)
    source: Archive | LiveSource
    if arguments.follow:
        source = _open_live_source(arguments, reading, output.root.location)
    else:
        _refuse_live_options(arguments)
        source = open_archive(arguments.inputs, reading, earlier_recipe(output, arguments.resume))
    with closing(source), open_run(output, options.settings(), arguments.resume, arguments.overwrite) as run:
        run.before_changes = partial(discard_report, output.root.location)
        if isinstance(source, Archive):
            yield _process(source, options, run, on_results), run.notes + source.notes
        else:
            yield _follow(source, arguments, options, run, on_results)


def kafka_settings(arguments: Namespace) -> dict[str, str]:
    return client_settings(arguments.kafka_config, arguments.kafka_option or ())


def _process(archive: Archive, options: Options | IndexOptions, run: Run, on_results: OnResults) -> Job:
    with progress_bar() as show_progress:
        return process_archive(archive, options, run, on_results, show_progress, import_beam)


def _follow(
    source: LiveSource, arguments: Namespace, options: Options | IndexOptions, run: Run, on_results: OnResults
) -> tuple[Job, list[str]]:
    reading, live, sink = read_options(arguments, ReadOptions), read_options(arguments, LiveOptions), None
    if topic := getattr(arguments, "events_to", None):
        sink = KafkaSink(Topic.parse(topic), kafka_settings(arguments), warn)

    def record(results: Sequence[GroupResult]) -> None:
        run.append(results, grow=True)
        run.output.write_transforms(job.feed.choices(provisional=False))
        run.publish()
        if sink:
            sink.send((message for result in results for message in event_messages(*result)), stop)
        on_results(results)

    with stop_signal() as stop:
        import_beam()
        job, intake = (
            Job(options, run.checkpoint),
            Intake(source, reading, options, live, run.checkpoint),
        )
        follower = Follower(job, intake, run, record, reading.group_column is not None, warn)
        for note in run.notes:  # the summary may be weeks away
            warn(note)
        warn(f"following {source.name}; Ctrl-C stops.")
        follower.follow(stop)
    run.output.write_transforms(job.feed.choices())
    return job, run.notes + follower.notes()


def _refuse_live_options(arguments: Namespace) -> None:
    if any(location.startswith(SCHEME) for location in arguments.inputs):
        raise InputError("A Kafka topic has no end. Give --follow.")
    for name in _ONLY_FOR_LIVE:
        if getattr(arguments, name, None) is not None:
            raise InputError(f"{flag(name)} needs --follow.")


def _open_live_source(arguments: Namespace, reading: ReadOptions, output: str) -> LiveSource:
    inputs = arguments.inputs
    if len(inputs) > 1 and any(location == "-" or location.startswith(SCHEME) for location in inputs):
        raise InputError("--follow takes standard input, one topic, or files, but not a mixture.")
    if inputs[0].startswith(SCHEME):
        return KafkaSource(Topic.parse(inputs[0]), kafka_settings(arguments), output, warn)
    require_byte_lines(reading.encoding)
    return StandardInput(reading) if inputs == ["-"] else Files(inputs, reading, output)
