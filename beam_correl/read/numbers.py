"""Cells to float64: spellings of missing, decimal commas, thousands marks and sentinels."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from beam_correl.core import Flags, Floats, arrow, quoted
from beam_correl.read.formats.table import Chunk
from beam_correl.read.options import DoubtError

MISSING = (
    *("", ".", "..", "...", "-", "--", "–", "—", "?", ":", "\\N", "NA", "N/A", "N.A.", "<NA>", "ND", "NaN"),
    *("-NaN", "NaT", "NULL", "None", "nil", "undefined", "missing", "#N/A", "#N/A N/A", "#NA", "#DIV/0!"),
    *("#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "Inf", "+Inf", "-Inf", "Infinity", "-Infinity", "∞"),
)
_MISSING = frozenset(text.lower() for text in MISSING)
_ENOUGH_VOTES = 100


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:(?:[{thousands} '’]\d{{3}})+|(?:[{thousands}]\d\d)+[{thousands}]\d{{3}})"
    return re.compile(rf"[+-]?(?:(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?")


_PATTERNS = {"point": _pattern(".", ","), "comma": _pattern(",", ".")}
_TO_PLAIN = {"point": str.maketrans("", "", ", '’"), "comma": str.maketrans(",", ".", ". '’")}
_DECORATED = re.compile(r"([-+(]?) ?[$€£¥]? ?(.+?) ?[%$€£¥]?([-)]?)")


def parse_number(text: str, mark: str) -> float | None:
    """The number that `text` spells with this decimal mark, if any."""
    sign = 1
    if not _PATTERNS[mark].fullmatch(text):
        match = _DECORATED.fullmatch(unicodedata.normalize("NFKC", text).replace("−", "-").strip())
        if not match or not _PATTERNS[mark].fullmatch(text := match[2]):
            return None
        signs = match[1], match[3]
        if signs in (("-", ""), ("", "-"), ("(", ")")):
            sign = -1
        elif signs not in (("", ""), ("+", "")):
            return None
    return sign * float(text.translate(_TO_PLAIN[mark]))


def is_number(text: str) -> bool:
    return any(parse_number(text, mark) is not None for mark in _PATTERNS)


def is_missing(text: str) -> bool:
    return text.strip().lower() in _MISSING


@dataclass(frozen=True)
class NumberForm:
    """How a table's values are written. Without a `mark`, each chunk is judged by itself."""

    mark: str | None = None
    missing: tuple[str, ...] = ()  # the user's own spellings of a gap
    doubts_points: bool = False  # among semicolons, 1.234 is as unclear as 1,234 is anywhere

    @cached_property
    def spellings(self) -> list[str]:
        return [*MISSING, *_MISSING, *self.missing]

    @cached_property
    def _gaps(self) -> frozenset[str]:
        return _MISSING | {text.strip().lower() for text in self.missing}

    @cached_property
    def _sentinels(self) -> set[float]:
        parsed = (parse_number(text, "comma" if "," in text else "point") for text in self.missing)
        numbers = [number for number in parsed if number is not None]
        with np.errstate(over="ignore"):  # a float32 column holds the sentinel rounded
            return {*numbers, *np.array(numbers, np.float32).tolist()}

    def is_gap(self, text: str) -> bool:
        return text.strip().lower() in self._gaps

    def mark_shown_by(self, cells: Iterable[str], where: str, otherwise: str | None = None) -> str | None:
        """The decimal mark, by a vote of the cells that can be read in only one way."""
        if self.mark:
            return self.mark
        votes, doubtful = dict.fromkeys(_PATTERNS, 0), None
        for cell in cells:
            if ("," in cell or "." in cell) and not self.is_gap(cell):
                marks = [mark for mark in _PATTERNS if parse_number(cell, mark) is not None]
                if len(marks) == 1:
                    votes[marks[0]] += 1
                    if votes[marks[0]] == _ENOUGH_VOTES:
                        break
                elif marks and (self.doubts_points or "," in cell):
                    doubtful = doubtful or cell
        if any(votes.values()):
            return max(votes, key=votes.__getitem__)
        if doubtful and not otherwise:
            raise DoubtError(
                f"{where}: {quoted(doubtful)} may have a decimal mark or a thousands mark. "
                "Give `decimal='point'` or `decimal='comma'`."
            )
        return otherwise

    def read(self, chunk: Chunk, columns: Sequence[str], out: Floats | None = None) -> tuple[Floats, Flags]:
        """A row of values for each column, with NaN for gaps; and which of the chunk's rows could be read."""
        table = chunk.table if chunk.table.column_names == list(columns) else chunk.table.select(columns)
        values = np.empty((len(columns), len(chunk.table))) if out is None else out
        is_read = np.ones(len(chunk.table), bool)
        try:
            first = 0
            for batch in filter(len, table.to_batches() if values.size else ()):
                tensor = batch.to_tensor(null_to_nan=True, row_major=False)
                values[:, first : first + len(batch)] = np.asarray(tensor).T
                first += len(batch)
        except (pa.ArrowTypeError, pa.ArrowNotImplementedError):  # some column is not plainly numeric
            self._read_mixed(chunk.holding(table), values, is_read)
        for sentinel in self._sentinels:
            values[values == sentinel] = np.nan
        return values, is_read

    def _read_mixed(self, chunk: Chunk, values: Floats, is_read: Flags) -> None:
        spelled = {}
        for i, column in enumerate(chunk.table.columns):
            if arrow.is_numeric(column.type) and not pa.types.is_decimal(column.type):
                values[i] = arrow.numbers(column.cast(pa.float64(), safe=False))
            else:
                spelled[i] = arrow.distinct(column)
        cells = (text for _, texts in spelled.values() for text in texts)
        mark = self.mark or self.mark_shown_by(cells, chunk.place(0)) or "point"
        for i, (codes, texts) in spelled.items():
            numbers = [math.nan if self.is_gap(text) else parse_number(text, mark) for text in texts]
            for row in np.flatnonzero(np.array([number is None for number in numbers])[codes]).tolist():
                is_read[row] = False
                chunk.refuse(
                    row,
                    f"{quoted(texts[codes[row]])} in column {quoted(chunk.table.column_names[i])} is not a "
                    "number. If it means a gap, give it to `missing`; to drop the column, use `exclude`.",
                )
            values[i] = np.array(numbers, float)[codes]
