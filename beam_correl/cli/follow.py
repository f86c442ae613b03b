"""`cluster --follow`: live input on the local runner."""

import signal
import sys
import threading
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from beam_correl.cli.arguments import add_options, read_options
from beam_correl.cli.startup import import_beam
from beam_correl.cli.summary import print_summary
from beam_correl.cli.text import printable
from beam_correl.core.errors import InputError
from beam_correl.core.options import Options, flag
from beam_correl.live.events import event_messages
from beam_correl.live.files import Files
from beam_correl.live.follower import Follower
from beam_correl.live.intake import Intake
from beam_correl.live.kafka import SCHEME, KafkaSink, KafkaSource, Topic, client_settings
from beam_correl.live.lines import StandardInput, require_byte_lines
from beam_correl.live.source import LiveSource
from beam_correl.read.options import ReadOptions
from beam_correl.store.outcome import Outcome
from beam_correl.store.output import OutputFolder
from beam_correl.store.run import open_run
from beam_correl.store.tables import GroupResult
from beam_correl.ticks.sequencer import LiveOptions

_ONLY_FOR_LIVE = ("allowed_lateness", "idle_timeout", "events_to", "kafka_config", "kafka_option")


def add_arguments(parser: ArgumentParser, events: bool = True) -> None:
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


def is_wanted(arguments: Namespace) -> bool:
    if not arguments.follow:
        if any(location.startswith(SCHEME) for location in arguments.inputs):
            raise InputError("A Kafka topic has no end. Give --follow.")
        for name in _ONLY_FOR_LIVE:
            if getattr(arguments, name, None) is not None:
                raise InputError(f"{flag(name)} needs --follow.")
    return bool(arguments.follow)


def run(arguments: Namespace, options: Options, reading: ReadOptions) -> None:
    from beam_correl.cli.cluster import discard_report, write_report

    live, output, outcome = (
        read_options(arguments, LiveOptions),
        OutputFolder(arguments.output),
        Outcome(options),
    )
    with (
        closing(open_source(arguments, reading, arguments.output)) as source,
        open_run(output, options.settings(), arguments.resume, arguments.overwrite) as run,
    ):
        sink = None
        if arguments.events_to:
            sink = KafkaSink(Topic.parse(arguments.events_to), kafka_settings(arguments), warn)

        def record(results: Sequence[GroupResult]) -> None:
            is_first = not outcome.latest
            if is_first:
                discard_report(arguments)
            output.append(results, grow=True)
            if sink:
                sink.send((message for result in results for message in event_messages(*result)), stop)
            outcome.add(results)
            for advice in outcome.why_weak() if is_first else ():  # the summary may be weeks away
                warn(advice)

        with stop_signal() as stop:
            import_beam()
            from beam_correl.dataflow.job import LocalJob

            job = LocalJob(options, run.checkpoint)
            intake = Intake(source, reading, live, options.bucket, run.checkpoint)
            follower = Follower(job, intake, run, record, reading.group_column is not None, warn)
            warn(f"following {source.name}; Ctrl-C stops.")
            follower.follow(stop)
        notes = follower.notes() + outcome.notes(job.feed)
        page = write_report(arguments, outcome, notes) if intake.clock else None
    print_summary(outcome, notes, arguments.output)
    if page:
        print(printable(f"Open the report: {page}"))


def open_source(arguments: Namespace, reading: ReadOptions, output: str) -> LiveSource:
    inputs = arguments.inputs
    if len(inputs) > 1 and any(location == "-" or location.startswith(SCHEME) for location in inputs):
        raise InputError("--follow takes standard input, one topic, or files, but not a mixture.")
    if inputs[0].startswith(SCHEME):
        return KafkaSource(Topic.parse(inputs[0]), kafka_settings(arguments), output, warn)
    require_byte_lines(reading.encoding)
    return StandardInput(reading.encoding) if inputs == ["-"] else Files(inputs, reading, output)


def kafka_settings(arguments: Namespace) -> dict[str, str]:
    return client_settings(arguments.kafka_config, arguments.kafka_option or ())


def warn(text: str) -> None:
    print(printable(f"beam-correl: {text}"), file=sys.stderr, flush=True)


@contextmanager
def stop_signal() -> Iterator[threading.Event]:
    """Ctrl-C or SIGTERM sets the event, in place of interrupting whatever is under way."""
    stop = threading.Event()
    earlier = {kind: signal.signal(kind, lambda *_: stop.set()) for kind in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for kind, handler in earlier.items():
            signal.signal(kind, handler)
