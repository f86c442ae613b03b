"""Spreadsheets. A sheet is read as the CSV file that it would be saved as."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from datetime import date
from itertools import pairwise
from typing import Any

import pyarrow as pa

from beam_correl.core import InputError, Notes, listed
from beam_correl.read.dates import date_fields, parse_date
from beam_correl.read.files import File
from beam_correl.read.formats.delimited import read_delimited
from beam_correl.read.formats.header import Row, is_data
from beam_correl.read.formats.lines import LineReader
from beam_correl.read.formats.table import RawTable
from beam_correl.read.options import ReadOptions


def is_workbook(raw: pa.NativeFile) -> bool:
    raw.seek(0)
    magic = raw.read(4)
    if magic == b"PK\x03\x04":
        return not {"xl/workbook.xml", "content.xml"}.isdisjoint(zipfile.ZipFile(raw).namelist())
    return magic == b"\xd0\xcf\x11\xe0"  # xls


def read_sheets(file: File, which: str | None, notes: Notes) -> tuple[dict[str, list[Row]], bool]:
    """The cells of one sheet or of all, as text, and whether serial dates count from 1904."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with file.open() as raw:
            content = io.BytesIO(raw.read())
        counts_from_1904 = _counts_from_1904(content)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content.getvalue()))
        names = _wanted(book.sheet_names, which, file.name)
        sheets = {
            name: _rows(
                book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False), notes
            )
            for name in names
        }
    except CalamineError as error:
        raise InputError(f"Cannot read {file.name}: {error}") from error
    return sheets, counts_from_1904


def read_workbook(file: File, options: ReadOptions, notes: Notes) -> Iterator[RawTable]:
    sheets, counts_from_1904 = read_sheets(file, options.table, notes)
    sizes = {name: sum(map(is_data, rows)) for name, rows in sheets.items()}
    # A sheet of notes may hold a date or two.
    tables = [name for name, size in sizes.items() if size and size >= min(5, max(sizes.values()))]
    if len(tables) > 1:
        raise InputError(f"{file.name} has tables on the sheets {listed(tables)}. Choose one with `table`.")
    for name in tables:
        text = io.StringIO()
        csv.writer(text, delimiter="\t").writerows(sheets.pop(name))
        reader = LineReader(io.BytesIO(text.getvalue().encode()), f"{file.name}, sheet {name!r}")
        for table in read_delimited(reader, None, notes, options.header_row):
            table.counts_from_1904 = counts_from_1904
            yield table


def _counts_from_1904(content: io.BytesIO) -> bool:
    """Workbooks from old Macs do. It matters only where dates are not formatted as such."""
    if not zipfile.is_zipfile(content):
        return b"\x22\x00\x02\x00\x01\x00" in content.getvalue()[:8192]  # the DATEMODE record of an xls file
    bundle = zipfile.ZipFile(content)
    settings = bundle.read("xl/workbook.xml") if "xl/workbook.xml" in bundle.namelist() else b""
    return re.search(rb'date1904="(1|true)"', settings) is not None


def _wanted(sheets: list[str], which: str | None, name: str) -> list[str]:
    if which is None:
        return sheets
    if which in sheets:
        return [which]
    if which.isdecimal() and 0 < int(which) <= len(sheets):
        return [sheets[int(which) - 1]]
    raise InputError(f"`table` {which}: the sheets of {name} are {listed(sheets)}.")


def _rows(cells: list[list[Any]], notes: Notes) -> list[Row]:
    for column in range(min(8, len(cells[0]) if cells else 0)):
        if restored := _unswapped([row[column] for row in cells]):
            notes.add("swapped", "Put right the dates whose day and month the spreadsheet had swapped.")
            for row, day in restored.items():
                cells[row][column] = day
    return [[_text(cell) for cell in row] for row in cells]


def _unswapped(cells: list[Any]) -> dict[int, date]:
    """Opened in the wrong locale, 02/01 becomes 1 February, while 13/01 fits no month and stays text.

    Gives such dates with day and month changed back, if that puts the column in better order.
    """
    dates = {row: cell for row, cell in enumerate(cells) if isinstance(cell, date)}
    if not dates or any(day.day > 12 for day in dates.values()):
        return {}
    texts = {
        row: cell
        for row, cell in enumerate(cells)
        if isinstance(cell, str) and "one" in (date_fields(cell) or ())
    }
    swapped = {row: day.replace(month=day.day, day=day.month) for row, day in dates.items()}

    def travelled(days: dict[int, date]) -> int:
        written = [str(cell) for _, cell in sorted((days | texts).items())]
        moments = (parse_date(text, "day-first") or parse_date(text, "month-first") for text in written)
        return sum(abs(b.time - a.time) for a, b in pairwise(filter(None, moments)))

    return swapped if texts and travelled(swapped) < travelled(dates) else {}


def _text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**63:
        return str(int(cell))
    return " ".join(str(cell).splitlines())  # so that a row's number is its line's
