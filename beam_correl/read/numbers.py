"""Cells to float64: spellings of missing, decimal commas, thousands marks and sentinels."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from beam_correl.core.arrays import Floats
from beam_correl.core.errors import InputError
from beam_correl.core.text import quoted
from beam_correl.read import arrow
from beam_correl.read.formats.table import Chunk
from beam_correl.read.options import ReadOptions

MISSING = (
    *("", ".", "..", "...", "-", "--", "–", "—", "?", ":", "\\N", "NA", "N/A", "N.A.", "<NA>", "ND", "NaN"),
    *("-NaN", "NaT", "NULL", "None", "nil", "undefined", "missing", "#N/A", "#N/A N/A", "#NA", "#DIV/0!"),
    *("#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "Inf", "+Inf", "-Inf", "Infinity", "-Infinity", "∞"),
)
_MISSING = frozenset(text.lower() for text in MISSING)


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


class NumberReader:
    """Reads the values of one table, and remembers its decimal mark once a cell has shown it."""

    def __init__(self, options: ReadOptions) -> None:
        self.mark = options.decimal
        self.spellings = [*MISSING, *(text.lower() for text in MISSING), *options.missing]
        self._missing = _MISSING | {text.strip().lower() for text in options.missing}
        sentinels = [parse_number(text, "comma" if "," in text else "point") for text in options.missing]
        numbers = [number for number in sentinels if number is not None]
        with np.errstate(over="ignore"):  # a float32 column holds the sentinel rounded
            self._sentinels = {*numbers, *np.array(numbers, np.float32).tolist()}

    def is_gap(self, text: str) -> bool:
        return text.strip().lower() in self._missing

    def settle_mark(self, cells: Iterable[str], where: str, points_are_doubtful: bool = False) -> None:
        """Learn the decimal mark. 1,234 alone cannot tell, and nor can 1.234 in a file with semicolons."""
        if self.mark:
            return
        votes, doubtful = dict.fromkeys(_PATTERNS, 0), None
        for cell in cells:
            if ("," in cell or "." in cell) and not self.is_gap(cell):
                marks = [mark for mark in _PATTERNS if parse_number(cell, mark) is not None]
                if len(marks) == 1:
                    votes[marks[0]] += 1
                    if votes[marks[0]] == 100:
                        break
                elif marks and (points_are_doubtful or "," in cell):
                    doubtful = doubtful or cell
        if any(votes.values()):
            self.mark = max(votes, key=votes.__getitem__)
        elif doubtful:
            raise InputError(
                f"{where}: {quoted(doubtful)} may have a decimal mark or a thousands mark. "
                "Give --decimal point or --decimal comma."
            )

    def read(self, chunk: Chunk, columns: Sequence[str], out: Floats | None = None) -> Floats:
        """A row of values for each column, with NaN for gaps."""
        table = chunk.table if chunk.table.column_names == list(columns) else chunk.table.select(columns)
        values = np.empty((len(columns), len(table))) if out is None else out
        if not values.size:
            return values
        try:
            first = 0
            for batch in table.to_batches():
                if len(batch):
                    tensor = batch.to_tensor(null_to_nan=True, row_major=False)
                    values[:, first : first + len(batch)] = np.asarray(tensor).T
                    first += len(batch)
        except (pa.ArrowTypeError, pa.ArrowNotImplementedError):  # some column is not plainly numeric
            self._read_mixed(Chunk(table, chunk.place), values)
        for sentinel in self._sentinels:
            values[values == sentinel] = np.nan
        return values

    def _read_mixed(self, chunk: Chunk, values: Floats) -> None:
        spelled = {}
        for i, column in enumerate(chunk.table.columns):
            if arrow.is_numeric(column.type) and not pa.types.is_decimal(column.type):
                floats = arrow.whole(column).cast(pa.float64(), safe=False)
                values[i] = arrow.to_numpy(floats, np.float64, np.nan)
            else:
                spelled[i] = arrow.distinct(column)
        self.settle_mark((text for _, texts in spelled.values() for text in texts), chunk.place(0))
        mark = self.mark or "point"
        for i, (codes, texts) in spelled.items():
            numbers = [math.nan if self.is_gap(text) else parse_number(text, mark) for text in texts]
            is_word = np.array([number is None for number in numbers])[codes]
            if is_word.any():
                row = int(is_word.argmax())
                raise InputError(
                    f"{chunk.place(row)}: {quoted(texts[codes[row]])} in column "
                    f"{quoted(chunk.table.column_names[i])} is not a number. If it means a gap, give it to "
                    "--missing; to drop the column, use --exclude."
                )
            values[i] = np.array(numbers, float)[codes]
