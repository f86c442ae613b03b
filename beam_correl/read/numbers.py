"""Cells to float64: spellings of missing, decimal commas, thousands marks and sentinels."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from beam_correl.core import Flags, Floats, InputError, Notes, arrow, listed, quoted
from beam_correl.read.formats.table import Chunk
from beam_correl.read.options import DoubtError
from beam_correl.read.units import split_suffix, unit_of

MISSING = (
    *("", ".", "..", "...", "-", "--", "–", "—", "?", ":", "\\N", "NA", "N/A", "N.A.", "<NA>", "ND", "NaN"),
    *("-NaN", "NaT", "NULL", "None", "nil", "undefined", "missing", "#N/A", "#N/A N/A", "#NA", "#DIV/0!"),
    *("#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "Inf", "+Inf", "-Inf", "Infinity", "-Infinity", "∞"),
    *("unavailable", "unknown", "no data", "n/e", "(NA)", "#VALUE", "NoData", "***", "****"),
)
_MISSING = frozenset(text.lower() for text in MISSING)
_ENOUGH_VOTES = 100
_FLAGGED_GAP = re.compile(r": [a-z]{1,3}")
_BOUND = re.compile(r"[<>≤≥]=? ?[\d.,]+ ?%?")  # <0.5 says only that the value was too small to measure
_GROUPED = re.compile(r"-?[1-9]\d{0,2}([.,])\d{3}")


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


def is_quantity(text: str) -> bool:
    """Whether it is a number with something after it, such as 21.5 °C."""
    return (parts := split_suffix(text)) is not None and is_number(parts[0])


def shared_suffix(cells: Iterable[str]) -> str | None:
    """A unit that is not among the known ones, if every cell has it."""
    suffix = None
    for parts in map(split_suffix, cells):
        if parts is None or unit_of(parts[1]) or suffix not in (None, parts[1]):
            return None
        suffix = parts[1]
    return suffix


def is_missing(text: str) -> bool:
    return text.strip().lower() in _MISSING


@dataclass(frozen=True)
class NumberForm:
    """How a table's values are written. Without a `mark`, each chunk is judged by itself."""

    mark: str | None = None
    missing: tuple[str, ...] = ()  # the user's own spellings of a gap
    doubts_points: bool = False  # among semicolons, 1.234 is as unclear as 1,234 is anywhere
    gap_codes: tuple[float, ...] = ()
    units: tuple[str, ...] = ()  # besides the known ones
    has_unit_per_column: bool = False  # as it has where a column is one stream
    notes: Notes = field(default_factory=Notes, compare=False)

    @cached_property
    def spellings(self) -> list[str]:
        return [*MISSING, *_MISSING, *self.missing]

    @cached_property
    def _gaps(self) -> frozenset[str]:
        return _MISSING | {text.strip().lower() for text in self.missing}

    @cached_property
    def sentinels(self) -> set[float]:
        parsed = (parse_number(text, "comma" if "," in text else "point") for text in self.missing)
        numbers = [number for number in parsed if number is not None]
        with np.errstate(over="ignore"):  # a float32 column holds the sentinel rounded
            return {*numbers, *np.array(numbers, np.float32).tolist()}

    def is_gap(self, text: str) -> bool:
        text = text.strip().lower()
        return text in self._gaps or (
            text[0] in ":<>≤≥" and bool(_FLAGGED_GAP.fullmatch(text) or _BOUND.fullmatch(text))
        )

    def mark_shown_by(
        self, columns: Iterable[Sequence[str]], where: str, otherwise: str | None = None
    ) -> str | None:
        """The decimal mark, by a vote of the cells that can be read in only one way."""
        if self.mark:
            return self.mark
        votes, doubtful, grouped = dict.fromkeys(_PATTERNS, 0), None, None
        for cells in columns:
            for cell in cells:
                if ("," in cell or "." in cell) and not self.is_gap(cell):
                    digits = (split_suffix(cell) or [cell])[0]
                    marks = [mark for mark in _PATTERNS if parse_number(digits, mark) is not None]
                    if len(marks) == 1:
                        votes[marks[0]] += 1
                        if votes[marks[0]] == _ENOUGH_VOTES:
                            return marks[0]
                    elif marks and (self.doubts_points or "," in cell):
                        doubtful = doubtful or cell
            grouped = grouped or _mark_shown_by_thousands(cells)
        if grouped and not any(votes.values()):
            return grouped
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
        for sentinel in self.sentinels:
            values[values == sentinel] = np.nan
        for code in self.gap_codes:
            values[values == code] = np.nan
        return values, is_read

    def _read_mixed(self, chunk: Chunk, values: Floats, is_read: Flags) -> None:
        spelled = {}
        for i, column in enumerate(chunk.table.columns):
            if arrow.is_numeric(column.type) and not pa.types.is_decimal(column.type):
                values[i] = arrow.numbers(column.cast(pa.float64(), safe=False))
            else:
                spelled[i] = arrow.distinct(column)
        mark = (
            self.mark
            or self.mark_shown_by((texts for _, texts in spelled.values()), chunk.place(0))
            or "point"
        )
        for i, (codes, texts) in spelled.items():
            numbers = [math.nan if self.is_gap(text) else parse_number(text, mark) for text in texts]
            if bound := next(filter(_BOUND.fullmatch, texts), None):
                self.notes.add(
                    "bounds", f"Read values that are only bounds, such as {quoted(bound)}, as gaps."
                )
            units = self._read_suffixed(texts, numbers, mark) if None in numbers else []
            if len(units) > 1 and self.has_unit_per_column:
                raise InputError(
                    f"{chunk.place(0)}: from here on, column {quoted(chunk.table.column_names[i])} mixes the "
                    f"units {listed(units)}. Convert them, or drop the column with `exclude`."
                )
            for row in np.flatnonzero(np.array([number is None for number in numbers])[codes]).tolist():
                is_read[row] = False
                chunk.refuse(
                    row,
                    f"{quoted(texts[codes[row]])} in column {quoted(chunk.table.column_names[i])} is not a "
                    "number. If it means a gap, give it to `missing`; to drop the column, use `exclude`.",
                )
            values[i] = np.array(numbers, float)[codes]

    def _read_suffixed(self, texts: list[str], numbers: list[float | None], mark: str) -> list[str]:
        """Fill in those of the numbers that have a unit, a multiplier or a flag. Gives the units."""
        units = set()
        for i, text in enumerate(texts):
            if numbers[i] is None and (parts := split_suffix(text)):
                unit = (parts[1], 1) if parts[1] in self.units else unit_of(parts[1])
                if unit and (number := parse_number(parts[0], mark)) is not None:
                    numbers[i] = number * unit[1]
                    units.add(unit[0])
        return sorted(units - {""})


def _mark_shown_by_thousands(cells: Sequence[str]) -> str | None:
    """Among 987, 1.020 and 1.104, and never 1.02 or 987.000, the point groups thousands."""
    grouped = [match for match in map(_GROUPED.fullmatch, cells) if match]
    small = {cell for cell in cells if re.fullmatch(r"-?[1-9]\d{1,2}", cell)} if grouped else set()
    if len(small) < 3 or not (len(set(cells) - small) > 30 or any(match[0][-1] == "0" for match in grouped)):
        return None
    if len({match[1] for match in grouped}) > 1 or any(re.search(r"\d{4}", cell) for cell in cells):
        return None
    return {".": "comma", ",": "point"}[grouped[0][1]]
