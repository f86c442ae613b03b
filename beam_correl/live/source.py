"""What every live source provides; and text that is still being written, such as standard input."""

import codecs
import csv
import os
import queue
import re
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from beam_correl.core import InputError
from beam_correl.read.formats.delimited import Dialect
from beam_correl.read.formats.header import filled, is_data, is_datum
from beam_correl.read.formats.lines import MAX_LINE_BYTES
from beam_correl.read.messages import Lane, Messages, Parsed, shows_a_layout
from beam_correl.read.options import ReadOptions
from beam_correl.read.recipe import Recipe
from beam_correl.ticks.front import NEVER

POLL_BYTES = 4 * 2**20
POLL_SECONDS = 0.05
_READ_BYTES = 2**20
_QUEUED_READS = 64
_MOST_HEAD_LINES = 300
_SURELY_ROWS = 20

Delivery = Messages | Parsed  # the second is what a source has had to read, or to reject, itself


@dataclass(frozen=True)
class Openness:
    """Where the job stands, for a source that has to look back for late records."""

    closed: int = NEVER  # no group accepts a time before this
    awaited: int = NEVER  # and none expects one before this


class LiveSource(ABC):
    name: str  # as messages show it
    identity: str  # says whose a stored position is
    can_replay = True  # whether it can go on from a stored position
    has_ended = False
    recipe: Recipe | None = None  # if it decodes its own rows
    failures = 0  # requests that had to be made again
    openness: Callable[[], Openness]  # the intake provides it

    @abstractmethod
    def poll(self, ahead: Collection[Lane] | None) -> list[Delivery]:
        """About POLL_BYTES at most, waiting about POLL_SECONDS for something to come.

        `ahead` is None unless too much is being held. Then it names the lanes to leave alone for now.
        """

    def lanes(self) -> dict[Lane, bool]:
        """The lanes that may bring more, and whether each is known to have more already."""
        return {}

    def position(self) -> Any:
        """How far `poll` has got, for the checkpoint."""
        return None

    def seek(self, position: Any) -> None:  # noqa: B027
        """Go on from a stored position. Called before the first `poll`, if at all."""

    def commit(self, position: Any) -> None:  # noqa: B027
        """Called, on any thread, once a checkpoint with this position is safe."""

    def notes(self) -> list[str]:
        return []

    def close(self) -> None:  # noqa: B027
        pass


@dataclass(eq=False)
class TextForm:
    """JSON Lines, or CSV with a dialect. The first lines wait in `head` until they show which."""

    is_json: bool = False
    dialect: Dialect | None = None
    head: tuple[bytes, ...] = ()
    earlier: Dialect | None = (
        None  # of the file that this one replaced, whose header may not be written again
    )

    @property
    def is_known(self) -> bool:
        return bool(self.is_json or self.dialect)

    def anew(self) -> "TextForm":
        """For the file that follows this one when it is rotated."""
        return TextForm(earlier=self.dialect or self.earlier)

    def deliver(self, data: bytes, lane: Lane, options: ReadOptions, is_last: bool = False) -> Delivery:
        """`data` is whole lines."""
        if options.encoding:
            data = data.decode(options.encoding, "replace").encode()
        lines, self.head = [*self.head, *data.removeprefix(codecs.BOM_UTF8).splitlines()], ()
        if not self.is_known and self.earlier and _has_no_header(lines, self.earlier):
            self.dialect = self.earlier
        if not self.is_known:
            self.is_json = any(re.match(rb'\s*\{\s*"', line) for line in lines[:_MOST_HEAD_LINES])
            if not self.is_json:
                return self._with_dialect(lines, lane, options, is_last)
        return Messages(lines, lane, self.dialect)

    def _with_dialect(self, lines: list[bytes], lane: Lane, options: ReadOptions, is_last: bool) -> Delivery:
        text, refusal = b"\n".join(lines[:_MOST_HEAD_LINES]).decode(errors="replace"), Parsed(lane)
        with suppress(InputError):
            dialect, rows, start = Dialect.find(text + "\n", 0, "the input")
            if dialect:
                messages = Messages(lines[rows[start][0] :], lane, dialect)
                # A title with a date in it passes for a row, until the table below it has begun.
                if is_last or len(messages.texts) >= _SURELY_ROWS or shows_a_layout(messages, options):
                    self.dialect = dialect
                    return messages
        if len(lines) < _MOST_HEAD_LINES and not is_last:
            self.head, lines = tuple(lines), []
        for line in filter(bytes.strip, lines):
            refusal.reject(line, "it is neither a JSON object nor part of a table of CSV")
        return refusal


def _has_no_header(lines: list[bytes], dialect: Dialect) -> bool:
    """Whether these begin with a row of that table. The very first line may be the end of one that was cut in two."""
    texts = [line.decode(errors="replace") for line in lines[:2]]
    with suppress(csv.Error):
        for row in csv.reader(texts, delimiter=dialect.delimiter):
            if len(row) >= dialect.least_width:
                is_row = (
                    is_data(row) and not dialect.is_header(row) and not filled(row[len(dialect.columns) :])
                )
                return is_row and not texts[0].lstrip().startswith("{")
            if not any(map(is_datum, row)):
                break
    return False


def require_byte_lines(encoding: str | None) -> None:
    if encoding and b"\0" in "\n".encode(encoding):
        raise InputError(f"--follow cannot read {encoding}. Pipe it through iconv, into UTF-8.")


def too_long(lane: Lane, start: bytes) -> Delivery:
    delivery = Parsed(lane)
    delivery.reject(start, f"the line is longer than the limit of {MAX_LINE_BYTES >> 20} MB")
    return delivery


class StandardInput(LiveSource):
    name = identity = "standard input"
    can_replay = False

    def __init__(self, options: ReadOptions) -> None:
        self._options, self._form, self._rest = options, TextForm(), bytearray()
        self._reads: queue.Queue[bytes | OSError] = queue.Queue(_QUEUED_READS)
        # A thread keeps the pipe flowing during a leg.
        threading.Thread(target=self._read, args=[sys.stdin.fileno()], daemon=True).start()

    def _read(self, descriptor: int) -> None:
        try:
            while data := os.read(descriptor, _READ_BYTES):
                self._reads.put(data)
            self._reads.put(b"")
        except OSError as error:
            self._reads.put(error)

    def poll(self, ahead: Collection[Lane] | None) -> list[Delivery]:
        rest, start = self._rest, len(self._rest)
        with suppress(queue.Empty):
            while not self.has_ended and len(rest) - start < POLL_BYTES:
                data = self._reads.get(timeout=POLL_SECONDS if len(rest) == start else 0)
                if isinstance(data, OSError):
                    raise data
                rest += data
                self.has_ended = not data
        end = len(rest) if self.has_ended else rest.rfind(b"\n", start) + 1
        if not (end or self.has_ended) and len(rest) <= MAX_LINE_BYTES:
            return []
        self._rest = rest[end or len(rest) :]
        return [
            self._form.deliver(bytes(rest[:end]), None, self._options, self.has_ended)
            if end or self.has_ended
            else too_long(None, bytes(rest))
        ]
