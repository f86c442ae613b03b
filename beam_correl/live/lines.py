"""Text that is still being written, as whole lines; and standard input as a source of it."""

import codecs
import csv
import os
import queue
import re
import sys
import threading
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from beam_correl.core.errors import InputError
from beam_correl.live.source import POLL_BYTES, POLL_SECONDS, Delivery, Lane, LiveSource
from beam_correl.read.formats.lines import MAX_LINE_BYTES
from beam_correl.read.messages import Header

_READ_BYTES = 2**20
_QUEUED_READS = 64


@dataclass(eq=False)
class TextForm:
    """JSON Lines, or CSV under a header: the first line that is either tells which."""

    is_known: bool = False
    header: Header | None = None
    header_line: bytes = b""

    def deliver(self, data: bytes, lane: Lane, encoding: str | None) -> Delivery:
        """`data` is whole lines."""
        if encoding:
            data = data.decode(encoding, "replace").encode()
        lines, delivery = data.removeprefix(codecs.BOM_UTF8).splitlines(), Delivery(lane)
        first = 0
        while not self.is_known and first < len(lines):
            line = lines[first].strip()
            self.is_known = line.startswith(b"{")
            if self.is_known:
                break
            first += 1
            if line and not line.startswith(b"#"):
                self.header, self.header_line = _header(lines[first - 1]), lines[first - 1]
                self.is_known = self.header is not None
                if not self.is_known:
                    delivery.parsed.reject(line, "it is neither a JSON object nor a header of CSV")
        delivery.messages, delivery.header = lines[first:], self.header
        if self.header and (self.header_line in data or b"#" in data):  # as in files joined by cat
            delivery.messages = [m for m in lines[first:] if m != self.header_line and m[:1] != b"#"]
        return delivery


def _header(line: bytes) -> Header | None:
    with suppress(UnicodeDecodeError, csv.Error):
        text = line.decode()
        delimiter = max(",\t;|", key=re.sub(r'"[^"]*"', "", text).count)
        cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
        names = tuple(cell.strip() or f"column {i}" for i, cell in enumerate(cells, 1))
        if len(set(names)) == len(names) > 1 and not re.search(r'":|[\[{]$|^\[', text):  # not a scrap of JSON
            return Header(names, delimiter)
    return None


def require_byte_lines(encoding: str | None) -> None:
    if encoding and b"\0" in "\n".encode(encoding):
        raise InputError(f"--follow cannot read {encoding}. Pipe it through iconv, into UTF-8.")


def too_long(lane: Lane, start: bytes) -> Delivery:
    delivery = Delivery(lane)
    delivery.parsed.reject(start, f"the line is longer than the limit of {MAX_LINE_BYTES >> 20} MB")
    return delivery


class StandardInput(LiveSource):
    name = identity = "standard input"
    can_replay = False

    def __init__(self, encoding: str | None) -> None:
        self._encoding, self._form, self._rest = encoding, TextForm(), bytearray()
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
        if not end and len(rest) <= MAX_LINE_BYTES:
            return []
        self._rest = rest[end or len(rest) :]
        return [
            self._form.deliver(bytes(rest[:end]), None, self._encoding)
            if end
            else too_long(None, bytes(rest))
        ]
