"""Find the header among the first rows of a text table: below titles, above units, or in several rows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

from beam_correl.read.dates import is_date, is_usual_time, plain
from beam_correl.read.formats.table import LEVELS
from beam_correl.read.numbers import is_missing, is_number

Row = list[str]

_SEARCHED_ROWS = 300
_SEARCHED_COLUMNS = 40
_MAX_LEVELS = 4
# What a row that describes the columns, rather than naming them, is usually called.
_PROPERTY = re.compile(
    r"units?|description|title|multiplier|currency|source|height|depth|serial|kind|decimals|frequency"
    r"|lat(itude)?|lon(gitude)?|elevation|.*type|scale|factor"
)


@dataclass(frozen=True)
class Header:
    names: Row
    rows: list[Row]  # as they stand in the file
    start: int  # the index of the first row below
    rival: int | None = None  # the index of a row that has as good a claim to hold the names


def is_datum(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def is_data(row: Row) -> bool:
    """Whether a row holds anything to read, unlike a title, a comment or a blank."""
    return len(row) > 1 and not is_comment(row) and any(map(is_datum, filter(None, row)))


def is_comment(row: Row) -> bool:
    """A line that starts with #, unless that is a spreadsheet's error or a name followed by numbers."""
    if not row or not row[0].startswith("#") or is_missing(row[0]):
        return False
    return sum(map(is_datum, row[1:])) < (2 if row[0][1:2] in " #" else 1)


def is_influx_header(row: Row) -> bool:
    return "_time" in row and "_value" in row


def filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def tidy(row: Row) -> Row:
    """Trimmed cells, without the empty ones at the end."""
    cells = [unicodedata.normalize("NFC", cell.strip()) for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def counts_up(cells: Sequence[str]) -> bool:
    """Whether these are three or more rising whole numbers, such as years."""
    is_whole = len(cells) > 2 and all(re.fullmatch(r"\d{1,19}", cell) for cell in cells)
    return is_whole and all(int(a) < int(b) for a, b in pairwise(cells))


def given_header(rows: list[Row], index: int) -> Header | None:
    """With the names in this row; or with none, if it is -1."""
    found = _first_data_row(rows[index + 1 :][:_SEARCHED_ROWS])
    if found is None:
        return None
    start = index + 1 + found[0]
    if index < 0:
        return Header([""] * len(tidy(rows[start])), [], start)
    return Header(
        _uncommented(tidy(rows[index])), [tidy(row) for row in rows[index:start] if filled(row)], start
    )


def find_header(rows: list[Row]) -> Header | None:
    """None if no row holds data."""
    for i, row in enumerate(rows[: _MAX_LEVELS + 1]):
        if is_influx_header(row):  # its tables may be short, and differ too much to be judged together
            return Header(tidy(row), [tidy(row)], i + 1)
    found = _first_data_row(rows[:_SEARCHED_ROWS])
    if found is None:
        return None
    start, anchor = found
    above = _rows_above(rows, start)
    first = tidy(rows[start])
    is_headed = any(2 * filled(row) > len(first) for row in above)
    if not is_headed and (first[0] == "" or not is_datum(first[0])) and counts_up(first[anchor:]):
        return Header(first, [first], start + 1)
    if not is_headed and _numbers_columns(first, rows[start + 1 : start + 21]):
        return Header(first, [first], start + 1)
    if not above:
        return Header([f"column {i + 1}" for i in range(len(first))], [], start)
    width = max(len(tidy(row)) for row in rows[start : start + 20])
    ranks = [_rank(row, anchor, min(width, max(map(len, above))), width) for row in above]
    best = ranks.index(max(ranks))
    # A mistake in the first row of data must not hide that row among those that describe the columns.
    if (
        best == len(above) - 2
        and is_data(above[-1])
        and _is_plain_header(*above[-2:])
        and not _is_property(above[-1])
    ):
        start = max(i for i in range(start) if filled(rows[i]))
        above.pop()
    rivals = [
        row for row, rank in zip(above, ranks, strict=False) if rank == ranks[best] and row != above[best]
    ]
    rival = next((i for i in range(start) if tidy(rows[i]) in rivals), None) if ranks[best][0] else None
    return Header(_names(above, best, ranks[best][0], anchor), above, start, rival)


def _numbers_columns(row: Row, below: list[Row]) -> bool:
    """Whether a first row of numbers names the columns: it counts 0, 1, 2, ..., or is whole where nothing else is."""
    if len(row) < 3 or len(set(row)) < len(row) or not all(map(str.isdecimal, row)) or len(below) < 3:
        return False
    are_whole = [cell.strip().lstrip("-").isdecimal() for other in below for cell in other]
    if row in ([str(i) for i in range(len(row))], [str(i + 1) for i in range(len(row))]):
        return not all(are_whole[1 :: len(row)]) or len(row) > 4
    return not any(are_whole)


def _rank(row: Row, anchor: int, least_width: int, width: int) -> tuple[bool, bool, bool, bool, bool, int]:
    """How much a row looks like the columns' names. The first entry says whether it tells them all apart."""
    named, label = list(filter(None, row)), row[anchor] if anchor < len(row) else ""
    return (
        len(set(named)) == len(named) >= max(1, least_width - 1),
        not _is_property(row),
        is_usual_time(label) and not any(map(is_date, row[:3])),
        not any(map(is_datum, named[:_SEARCHED_COLUMNS])),
        len(row) == width,
        len(set(named)),
    )


def _is_property(row: Row) -> bool:
    return row[0].endswith(":") or _PROPERTY.fullmatch(plain(row[0])) is not None


def _first_data_row(rows: list[Row]) -> tuple[int, int] | None:
    """Its index, and the column that tells data from the rest: of dates if there is one, else of numbers."""
    candidates = {i: row[:_SEARCHED_COLUMNS] for i, row in enumerate(rows) if is_data(row)}
    candidates = {i: row for i, row in candidates.items() if filled(rows[i]) > 1}
    if not candidates:
        return None
    for test, share in ((is_date, 0.6), (is_number, 0.6), (is_datum, 0)):
        votes = Counter(j for row in candidates.values() for j, cell in enumerate(row) if test(cell))
        if columns := [j for j, count in votes.items() if count > share * len(candidates)]:
            anchor = min(columns)
            break
    else:
        return None
    hits = [i for i, row in candidates.items() if anchor < len(row) and test(row[anchor])]
    # "Exported,2024-01-31" or "Rows,40" above a table is no row of it: it is short, and stands alone.
    width = sorted(len(tidy(rows[i])) for i in hits)[len(hits) // 2]
    start = next(
        i
        for i in hits
        if len(tidy(rows[i])) >= width
        or (any(map(is_number, candidates[i])) and (test is is_date or {i + 1, i + 2} <= set(hits)))
    )
    for i in range(start - 1, -1, -1):
        if anchor < len(rows[i]) and test(rows[i][anchor]) and not is_comment(rows[i]):
            start = i
        elif filled(rows[i]):
            break
    return start, anchor


def _rows_above(rows: list[Row], start: int) -> list[Row]:
    """The unbroken stretch of rows before the data, without comments unless the header itself is one."""
    above: list[Row] = []
    for row in reversed(rows[:start]):
        if filled(row):
            above.insert(0, tidy(row))
        elif any(filled(lower) > 1 for lower in above):
            break
    written = [row for row in above if not is_comment(row)]
    widths = range(len(tidy(rows[start])), len(rows[start]) + 1)
    if any(len(row) >= widths[0] - 1 and filled(row) > 1 for row in written):
        return written
    fitting = list(takewhile(lambda row: is_comment(row) and len(_uncommented(row)) in widths, above[::-1]))
    return [_uncommented(row) for row in fitting[::-1][-2:]] or written  # names, and perhaps their units


def _uncommented(row: Row) -> Row:
    return [row[0].lstrip("# ") or row[0], *row[1:]] if row else row


def _is_plain_header(row: Row, below: Row) -> bool:
    return not is_data(row) and len(set(row)) == len(row) >= len(below)


def _unmerge(row: Row) -> Row:
    """A merged cell is saved in its first column only."""
    cells = list(row)
    for i in range(1, len(cells)):
        cells[i] = cells[i] or cells[i - 1]
    return cells


def _names(rows: list[Row], best: int, is_enough: bool, anchor: int) -> Row:
    """The one row that tells the columns apart; failing that, the last few rows together, as levels."""
    levels = [row for row in rows[-_MAX_LEVELS:] if filled(row) > 1]
    width = max(map(len, levels), default=0)
    if is_enough or len(levels) < 2:
        names = rows[best] if is_enough or not levels else levels[0]
    else:
        spread = [_unmerge(row + [""] * (width - len(row))) for row in levels]
        names = [LEVELS.join(filter(None, column)) for column in zip(*spread, strict=True)]
        if anchor < width:
            names[anchor] = names[anchor].split(LEVELS)[-1]
    if filled(rows[-1]) == 1 and len(rows[-1]) == anchor + 1 <= len(names):  # pandas names its index below
        names = [*names[:anchor], rows[-1][anchor], *names[anchor + 1 :]]
    return names
