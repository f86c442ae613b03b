"""`--follow`: a job that runs as a service, between a live source and whoever reads its results."""

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from threading import Event
from typing import Any

from beam_correl.cli.arguments import add_options, read_options
from beam_correl.cli.process import import_beam, stop_signal
from beam_correl.cli.text import log
from beam_correl.core import Group, InputError, Length, counted
from beam_correl.core.options import IndexOptions, LiveOptions, Options, flag
from beam_correl.job import Job
from beam_correl.live.events import EventFilter
from beam_correl.live.files import Files
from beam_correl.live.follower import Follower
from beam_correl.live.intake import Intake
from beam_correl.live.kafka import SCHEME, KafkaSink, KafkaSource, Topic, client_settings, encoded
from beam_correl.live.outbox import Outbox
from beam_correl.live.queries import DatabaseSource, PrometheusSource, QuerySource
from beam_correl.live.receivers import receiver_at
from beam_correl.live.server import Server
from beam_correl.live.source import LiveSource, StandardInput, require_byte_lines
from beam_correl.live.status import JobStatus
from beam_correl.model.results import WindowResult
from beam_correl.read.options import ReadOptions
from beam_correl.read.queries import server_for
from beam_correl.read.queries.prometheus import Prometheus
from beam_correl.report.contents import Contents, RunRecord
from beam_correl.report.document import render
from beam_correl.report.outcome import Outcome
from beam_correl.store.output import OutputFolder
from beam_correl.store.run import Run
from beam_correl.store.tables import GroupResult

_ONLY_FOR_LIVE = (
    *("allowed_lateness", "idle_timeout", "kafka_config", "kafka_option"),
    *("events_to", "min_score", "serve", "stalled_after"),
)
_OPEN_ALERTS = "open alerts"  # their key in a checkpoint's progress
_PROGRESS_SECONDS = 60.0  # between lines of the log that say how far the job has got


def add_arguments(parser: ArgumentParser, results: bool) -> None:
    group = parser.add_argument_group("following")
    group.add_argument(
        "--follow",
        action="store_true",
        help="keep reading standard input, a growing file or folder, a --query, or kafka://HOST:PORT/TOPIC",
    )
    if results:
        group.add_argument(
            "--events-to",
            metavar="URL",
            help="also send events to a webhook, alertmanager://HOST:PORT or kafka://HOST:PORT/TOPIC",
        )
        group.add_argument("--min-score", type=float, metavar="SCORE", help="send no event that scores less")
        group.add_argument(
            "--serve",
            metavar="[HOST:]PORT",
            help="serve the report, /healthz and /metrics (default host: loopback)",
        )
        group.add_argument(
            "--stalled-after",
            metavar="DURATION",
            help="/healthz fails after this long without input (default: 30s or 5 steps, whichever is longer)",
        )
    group.add_argument("--kafka-config", metavar="FILE", help="client settings (TLS, SASL), KEY=VALUE a line")
    group.add_argument(
        "--kafka-option", action="append", metavar="KEY=VALUE", help="one client setting; may be repeated"
    )
    add_options(parser, LiveOptions, "waiting for live records")
    parser.set_defaults(events_to=None, min_score=None, serve=None, stalled_after=None)


def kafka_settings(arguments: Namespace) -> dict[str, str]:
    return client_settings(arguments.kafka_config, arguments.kafka_option or ())


def refuse_live_options(arguments: Namespace) -> None:
    if any(location.startswith(SCHEME) for location in arguments.inputs):
        raise InputError("A Kafka topic has no end. Give --follow.")
    for name in _ONLY_FOR_LIVE:
        if getattr(arguments, name) is not None:
            raise InputError(f"{flag(name)} needs --follow.")


class Service:
    """Making it checks the options and opens the source, before the folder is touched."""

    def __init__(
        self,
        arguments: Namespace,
        options: Options | IndexOptions,
        output: OutputFolder,
        outcome: Outcome | None,
        cleanup: ExitStack,
    ) -> None:
        self._arguments, self._options, self._output, self._outcome = arguments, options, output, outcome
        self._reading, self._live = read_options(arguments, ReadOptions), read_options(arguments, LiveOptions)
        for name, needed in ("min_score", "events_to"), ("stalled_after", "serve"):
            if getattr(arguments, name) is not None and not getattr(arguments, needed):
                raise InputError(f"{flag(name)} needs {flag(needed)}.")
        stall = self._stalled_after = arguments.stalled_after and Length.parse(
            arguments.stalled_after, "--stalled-after"
        )
        if stall and not stall.is_duration:
            raise InputError(f"--stalled-after {stall} needs a unit, such as {stall}s.")
        target = arguments.events_to or ""
        self._topic = Topic.parse(target) if target.startswith(SCHEME) else None
        self._receiver = receiver_at(target) if target and not self._topic else None
        self._server = (
            cleanup.enter_context(closing(Server(arguments.serve, log))) if arguments.serve else None
        )
        self._source = cleanup.enter_context(closing(self._open_source()))
        self._outbox: Outbox | None = None
        self._next_progress, self._stop = 0.0, Event()

    def follow(self, run: Run) -> tuple[Job, list[str]]:
        """Until the source ends or a signal comes. Gives the job, and the notes for its summary."""
        options, reading, source, self._run = self._options, self._reading, self._source, run
        alerts = run.checkpoint.progress.get(_OPEN_ALERTS, []) if run.checkpoint else []
        self._filter = EventFilter(self._arguments.min_score, alerts)
        self._sink = self._topic and KafkaSink(self._topic, kafka_settings(self._arguments), log)
        live = self._live
        if isinstance(source, QuerySource):
            source.go_on_from(run.checkpoint)
        if isinstance(source, PrometheusSource):  # it does the waiting itself
            live = replace(live, allowed_lateness=None)
        with stop_signal() as self._stop, ExitStack() as running:
            import_beam()
            job = self._job = Job(options, run.checkpoint)
            intake = Intake(source, reading, options, live, run.checkpoint)
            follower = Follower(job, intake, run, self, reading.group_column is not None, log)
            if self._receiver:
                self._outbox = running.enter_context(
                    closing(Outbox(self._output.root, self._receiver, alerts, log))
                )
            self._status = JobStatus(follower, self._outbox, self._stalled_after, self._page)
            if self._server:
                self._server.start(self._status)
                log(f"serving the report, /healthz and /metrics at {self._server.url}")
            for note in run.notes:  # the summary may be weeks away
                log(note)
            log(f"following {source.name}; Ctrl-C stops.")
            follower.follow(self._stop)
        run.output.write_transforms(job.feed.choices())
        return job, run.notes + follower.notes() + (self._outbox.notes() if self._outbox else [])

    def record(self, results: Sequence[GroupResult]) -> None:
        run = self._run
        run.append(results, grow=True)
        run.output.write_transforms(self._job.feed.choices(provisional=False))
        run.publish()
        windows = [pair for pair in results if not pair[1].is_latest]
        if self._arguments.events_to:
            self._send(windows)
        if outcome := self._outcome:
            is_first = not outcome.latest
            outcome.add(results)
            self._status.add(results)
            for advice in outcome.why_weak() if is_first else ():
                log(advice)
            if windows and time.monotonic() >= self._next_progress:
                self._next_progress, last = time.monotonic() + _PROGRESS_SECONDS, windows[-1][1]
                written = f"{counted(outcome.windows, 'window')} and {counted(outcome.events, 'event')}"
                log(f"has written {written}, up to {last.clock.format(last.end)}.")

    def forget(self, group: Group, streams: set[str]) -> None:
        if self._outcome:
            self._outcome.forget(group, streams)

    def progress(self) -> dict[str, Any]:
        return {_OPEN_ALERTS: self._filter.open_alerts() if self._arguments.events_to else []}

    def _page(self, latest: dict[Group, WindowResult]) -> bytes:
        assert self._outcome
        contents = Contents.of_folder(self._output.root.location)
        own = RunRecord.of(Outcome(self._outcome.options, latest=latest), self._reading, [])
        record = replace(contents.record, reading=own.reading, latest=own.latest)
        return render(replace(contents, record=record))

    def _send(self, windows: Sequence[GroupResult]) -> None:
        chosen = [self._filter.take(*pair) for pair in windows]
        if self._sink:
            self._sink.send((encoded(event) for events, _ in chosen for event in events), self._stop)
        if self._outbox:
            # First, or an alert whose end has just been sent might be renewed.
            self._outbox.open_alerts = self._filter.open_alerts()
            for events, ended in chosen:
                self._outbox.put(events, ended)

    def _open_source(self) -> LiveSource:
        inputs, reading, options = self._arguments.inputs, self._reading, self._options
        location = self._output.root.location
        if isinstance(server := server_for(inputs, reading), Prometheus):
            return PrometheusSource(server, reading, log, options, self._live)
        if server:
            return DatabaseSource(server, reading, log)
        if len(inputs) > 1 and any(one == "-" or one.startswith(SCHEME) for one in inputs):
            raise InputError("--follow takes standard input, one topic, or files, but not a mixture.")
        if inputs[0].startswith(SCHEME):
            return KafkaSource(Topic.parse(inputs[0]), kafka_settings(self._arguments), location, log)
        require_byte_lines(reading.encoding)
        return StandardInput(reading) if inputs == ["-"] else Files(inputs, reading, location)
