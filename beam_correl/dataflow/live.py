"""The stateful sequencer of an unbounded PCollection: one per group, releasing complete segments."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import apache_beam as beam
from apache_beam.transforms import window
from apache_beam.transforms.timeutil import TimeDomain
from apache_beam.transforms.userstate import BagStateSpec, ReadModifyWriteStateSpec, TimerSpec, on_timer

from beam_correl.core import LiveOptions, Options
from beam_correl.dataflow.arrivals import Arrival, ParseFn
from beam_correl.dataflow.live_group import LiveGroup
from beam_correl.dataflow.state import Shelves, SnapshotState, ValueCoder
from beam_correl.read.options import ReadOptions
from beam_correl.store.tables import REJECTED
from beam_correl.ticks.segmenter import Segment
from beam_correl.ticks.sequencer import Rejected

_CACHED_GROUPS = 1024
_TIMER_SLACK = 0.05  # seconds; a runner rounds timers, and has a clock of its own


class SequenceLive(beam.PTransform):
    """Messages, rows or blocks → a PCollection of (group, Segment), and one of (is grouped, Rejected)."""

    def __init__(self, options: Options, live_options: LiveOptions, read_options: ReadOptions) -> None:
        super().__init__()
        self._options, self._live_options, self._read_options = options, live_options, read_options

    def expand(self, elements: beam.PCollection) -> Any:
        parsed = (
            elements
            | "Global" >> beam.WindowInto(window.GlobalWindows())
            | "Parse" >> beam.ParDo(ParseFn(self._read_options)).with_outputs(REJECTED, main="arrivals")
        )
        parsed.arrivals.element_type = beam.typehints.Tuple[str, Arrival]
        sequence = beam.ParDo(_SequenceFn(self._options, self._live_options))
        ordered = parsed.arrivals | "Sequence" >> sequence.with_outputs(REJECTED, main="segments")
        ordered.segments.element_type = beam.typehints.Tuple[beam.typehints.Optional[str], Segment]
        for outputs in parsed, ordered:
            outputs[REJECTED].element_type = beam.typehints.Tuple[bool, Rejected]
        return ordered.segments, (parsed[REJECTED], ordered[REJECTED]) | "Rejected" >> beam.Flatten()


@dataclass(frozen=True, eq=False)
class LiveCursor:
    version: str
    shelves: Shelves


def _wake(timer: Any, group: LiveGroup) -> None:
    if (at := group.wake_at()) < math.inf:
        timer.set(at + _TIMER_SLACK)


class _SequenceFn(beam.DoFn):
    CURSOR = ReadModifyWriteStateSpec("cursor", ValueCoder())
    HEAD = BagStateSpec("head", ValueCoder())
    PARTS = BagStateSpec("parts", ValueCoder())
    MORE_PARTS = BagStateSpec("more_parts", ValueCoder())
    QUIET = TimerSpec("quiet", TimeDomain.REAL_TIME)
    SENT = TimerSpec("sent", TimeDomain.WATERMARK)
    END = TimerSpec("end", TimeDomain.WATERMARK)

    def __init__(self, options: Options, live: LiveOptions) -> None:
        super().__init__()
        self._options, self._live = options, live

    def setup(self) -> None:
        # As in the fold, state is the truth: a cached group is used only if it has the stored version.
        self._groups: dict[str, tuple[str, LiveGroup]] = {}
        self._started = time.time()

    def process(
        self,
        element: tuple[str, Arrival],
        cursor: Any = beam.DoFn.StateParam(CURSOR),
        head: Any = beam.DoFn.StateParam(HEAD),
        parts: Any = beam.DoFn.StateParam(PARTS),
        more_parts: Any = beam.DoFn.StateParam(MORE_PARTS),
        quiet: Any = beam.DoFn.TimerParam(QUIET),
        sent: Any = beam.DoFn.TimerParam(SENT),
        end: Any = beam.DoFn.TimerParam(END),
    ) -> Iterator[Any]:
        key, arrival = element
        if cursor.read() is None:
            end.set(window.GlobalWindow().max_timestamp())
        with self._group(key, cursor, head, (parts, more_parts), arrival.group) as group:
            yield from group.take(arrival)
            _wake(quiet, group)
            if group.newest_sent:
                sent.set(min(group.newest_sent) + 1)

    @on_timer(QUIET)
    def on_quiet(
        self,
        key: Any = beam.DoFn.KeyParam,
        cursor: Any = beam.DoFn.StateParam(CURSOR),
        head: Any = beam.DoFn.StateParam(HEAD),
        parts: Any = beam.DoFn.StateParam(PARTS),
        more_parts: Any = beam.DoFn.StateParam(MORE_PARTS),
        quiet: Any = beam.DoFn.TimerParam(QUIET),
    ) -> Iterator[Any]:
        with self._group(key, cursor, head, (parts, more_parts)) as group:
            yield from group.release()
            _wake(quiet, group)

    @on_timer(SENT)
    def on_sent(
        self,
        key: Any = beam.DoFn.KeyParam,
        timestamp: Any = beam.DoFn.TimestampParam,
        cursor: Any = beam.DoFn.StateParam(CURSOR),
        head: Any = beam.DoFn.StateParam(HEAD),
        parts: Any = beam.DoFn.StateParam(PARTS),
        more_parts: Any = beam.DoFn.StateParam(MORE_PARTS),
        sent: Any = beam.DoFn.TimerParam(SENT),
        quiet: Any = beam.DoFn.TimerParam(QUIET),
    ) -> Iterator[Any]:
        with self._group(key, cursor, head, (parts, more_parts)) as group:
            yield from group.release_sent_before(timestamp.micros // 1_000_000)
            _wake(quiet, group)
            if group.newest_sent:
                sent.set(min(group.newest_sent) + 1)

    @on_timer(END)
    def on_end(
        self,
        key: Any = beam.DoFn.KeyParam,
        cursor: Any = beam.DoFn.StateParam(CURSOR),
        head: Any = beam.DoFn.StateParam(HEAD),
        parts: Any = beam.DoFn.StateParam(PARTS),
        more_parts: Any = beam.DoFn.StateParam(MORE_PARTS),
        quiet: Any = beam.DoFn.TimerParam(QUIET),
    ) -> Iterator[Any]:
        quiet.clear()  # a runner does not end while a timer is pending
        with self._group(key, cursor, head, (parts, more_parts)) as group:
            yield from group.finish()

    @contextmanager
    def _group(
        self, key: str, cursor: Any, head: Any, parts: Any, name: str | None = None
    ) -> Iterator[LiveGroup]:
        """The key's group, which is stored again afterwards."""
        stored: LiveCursor | None = cursor.read()
        state = SnapshotState(stored.shelves if stored else Shelves(), head, parts)
        version, group = self._groups.pop(key, (None, None))
        if not (stored and group and version == stored.version):
            group = LiveGroup(self._options, self._live, name, state.load() if stored else None)
            if group.pace.last < self._started:
                group.restart()
        yield group
        state.save(group.snapshot())
        self._groups[key] = (version := uuid4().hex), group
        cursor.write(LiveCursor(version, state.shelves))
        if len(self._groups) > _CACHED_GROUPS:
            del self._groups[next(iter(self._groups))]
