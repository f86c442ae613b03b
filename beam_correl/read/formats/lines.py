"""A text file as blocks of whole lines, each knowing its first line's number."""

import codecs
import re
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from beam_correl.core import InputError

MAX_LINE_BYTES = 64 * 2**20
BLOCK_BYTES = 32 * 2**20


class Lines(NamedTuple):
    data: bytes  # UTF-8
    first: int


class LineReader:
    def __init__(self, stream: BinaryIO, name: str, encoding: str | None = None) -> None:
        self.name = name
        if encoding:
            stream = pa.transcoding_input_stream(pa.input_stream(stream), encoding, "utf-8")
        self._stream = stream
        self._line = 1
        self._waiting = self._fetch(4096).removeprefix(codecs.BOM_UTF8)

    def starts_with(self, pattern: bytes) -> bool:
        return re.match(pattern, self._waiting) is not None

    def read(self, size: int, quotes: bool = False) -> Lines:
        """Whole lines of about `size` bytes; none at the end. With `quotes`, a quoted field stays whole."""
        data, searched = self._waiting, size
        while True:
            wanted = searched - len(data)
            more = self._fetch(wanted) if wanted > 0 else b""
            data += more
            if wanted > 0 and not more:
                end = len(data)
                break
            # A final \r may be half of \r\n.
            end = data.rfind(b"\n", 0, searched) + 1 or data.rfind(b"\r", 0, min(searched, len(data)) - 1) + 1
            if end:
                end = _outside_quotes(data, end) if quotes else end
                break
            if len(data) >= searched > MAX_LINE_BYTES:
                raise InputError(
                    f"{self.name}, line {self._line} is longer than the limit of {MAX_LINE_BYTES >> 20} MB."
                )
            if len(data) >= searched:
                searched = min(2 * searched, MAX_LINE_BYTES + 1)
        lines = Lines(data[:end], self._line)
        self._waiting = data[end:]
        self._line += lines.data.count(b"\n") or lines.data.count(b"\r")
        return lines

    def unread(self, lines: Lines) -> None:
        self._waiting, self._line = lines.data + self._waiting, lines.first

    def read_rest(self) -> Lines:
        lines = Lines(self._waiting + self._fetch(None), self._line)
        self._waiting = b""
        return lines

    def decode(self, lines: Lines) -> str:
        try:
            return lines.data.decode()
        except UnicodeDecodeError as error:
            line = lines.first + lines.data.count(b"\n", 0, error.start)
            raise InputError(
                f"{self.name}, line {line} is not UTF-8 text. If it is text, name its encoding, such as "
                "`encoding='cp1252'` or `encoding='utf-16'`."
            ) from None

    def _fetch(self, size: int | None) -> bytes:
        try:
            return self._stream.read() if size is None else self._stream.read(size)
        except UnicodeError as error:
            raise InputError(f"{self.name} does not fit its `encoding`: {error}") from None


def _outside_quotes(data: bytes, end: int) -> int:
    """The last line end that an even number of quotes precedes; `end` if none is near (a stray quote)."""
    quotes = data.count(b'"', 0, end) if data.find(b'"', 0, end) >= 0 else 0
    cut = end
    for _ in range(100):
        if quotes % 2 == 0:
            return cut or end
        previous = data.rfind(b"\n", 0, cut - 1) + 1
        quotes -= data.count(b'"', previous, cut)
        cut = previous
    return end
