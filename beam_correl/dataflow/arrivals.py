"""Turn the elements of an unbounded PCollection into batches, in their order of arrival."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
from apache_beam.transforms.window import GlobalWindow
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import WindowedValue

from beam_correl.core import Batch, Block, InputError
from beam_correl.dataflow import metrics
from beam_correl.dataflow.rows import ROW_COLUMNS, row_fields, split_group
from beam_correl.dataflow.state import register
from beam_correl.read.messages import MessageReader, Messages
from beam_correl.read.options import ReadOptions
from beam_correl.store.tables import REJECTED
from beam_correl.ticks.sequencer import Rejected

PARSED_AT_ONCE_BYTES = 4 * 2**20
_SHOWN_CHARACTERS = 1000


class Message(NamedTuple):
    """A JSON message, with what its source knows about the order of messages."""

    value: bytes | None
    partition: str | None = None  # messages of one partition come in order
    unordered: bool = False  # they come in any order, and Beam's timestamp is when they were sent


@dataclass(frozen=True, eq=False)
class Arrival:
    group: str | None
    batch: Batch
    lane: str | None = None
    sent: int | None = None  # for an unordered source: the second in which all of it was sent


register(Arrival, Messages, Rejected)


class _Origin(NamedTuple):
    """What is parsed together."""

    is_message: bool
    group: str | None
    lane: str | None = None
    sent: int | None = None


def rejection(record: Rejected, is_grouped: bool) -> beam.TaggedOutput:
    metrics.REJECTED.inc()
    return beam.TaggedOutput(REJECTED, (is_grouped, record))


class ParseFn(beam.DoFn):
    """Messages, rows or blocks → (key, Arrival), and (is grouped, Rejected) on the REJECTED output."""

    def __init__(self, read_options: ReadOptions) -> None:
        super().__init__()
        self._read_options = read_options

    def setup(self) -> None:
        self._message_reader, self._row_reader = MessageReader(self._read_options), MessageReader(ROW_COLUMNS)

    def start_bundle(self) -> None:
        self._texts: dict[_Origin, list[bytes]] = defaultdict(list)
        self._bytes, self._oldest = 0, None

    def process(self, element: Any, timestamp: Any = beam.DoFn.TimestampParam) -> Iterator[Any]:
        if type(element) is Messages:
            origin, texts = _Origin(True, None, element.lane), element.texts
        elif type(element) is Message:
            sent = timestamp.micros // 1_000_000 if element.unordered else None
            origin, texts = _Origin(True, None, element.partition, sent), [element.value or b""]
        else:
            group, element = split_group(element)
            origin = _Origin(isinstance(element, bytes), group)
            try:
                if isinstance(element, Block):
                    yield repr(group), Arrival(group, element.normalised())
                    return
                texts = [element if origin.is_message else _as_json(element)]
            except (InputError, TypeError, ValueError, KeyError, AttributeError) as error:
                record = Rejected(ascii(element)[:_SHOWN_CHARACTERS], f"malformed: {error!a}", group)
                yield rejection(record, group is not None)
                return
        self._texts[origin] += texts
        self._bytes += sum(map(len, texts))
        if self._oldest is None or timestamp.micros < self._oldest.micros:
            self._oldest = timestamp
        if self._bytes >= PARSED_AT_ONCE_BYTES:
            yield from self.finish_bundle()

    def finish_bundle(self) -> Iterator[Any]:
        texts, timestamp = self._texts, self._oldest
        self.start_bundle()
        for origin, some in texts.items():
            reader = self._message_reader if origin.is_message else self._row_reader
            read = reader.read(Messages(some), wait=False)  # a worker may not keep what its bundle brought
            for named, batch in (one for parsed in read for one in parsed.batches):
                group = origin.group if named is None else named
                arrival = Arrival(group, batch, origin.lane, origin.sent)
                yield WindowedValue((repr(group), arrival), timestamp, [GlobalWindow()])
            is_grouped = origin.group is not None or self._read_options.group_column is not None
            for record in (one for parsed in read for one in parsed.rejected):
                output = rejection(replace(record, group=origin.group), is_grouped)
                yield beam.TaggedOutput(REJECTED, WindowedValue(output.value, timestamp, [GlobalWindow()]))


def _as_json(row: Any) -> bytes:
    """Rows are read as messages are, so one piece of code decides what is malformed."""
    time, stream, value = row_fields(row)
    number = np.nan if value is None else float(value)
    fields = {"time": time, "stream": str(stream), "value": number if abs(number) < np.inf else None}
    return json.dumps(fields, default=_plain_time).encode()


def _plain_time(time: Any) -> Any:
    if isinstance(time, Timestamp):
        return time.to_rfc3339()
    if isinstance(time, date):
        return time.isoformat()
    return str(time) if isinstance(time, np.datetime64) else time.item()
