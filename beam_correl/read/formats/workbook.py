"""Spreadsheets. A sheet is read as the CSV file that it would be saved as."""

import csv
import io
import zipfile
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from beam_correl.core import InputError, Notes, listed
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


def read_workbook(file: File, options: ReadOptions, notes: Notes) -> Iterator[RawTable]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with file.open() as raw:
            book = CalamineWorkbook.from_filelike(io.BytesIO(raw.read()))
        names = _wanted(book.sheet_names, options.table, file.name)
        sheets = {
            name: _rows(
                book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            )
            for name in names
        }
    except CalamineError as error:
        raise InputError(f"Cannot read {file.name}: {error}") from error
    sizes = {name: sum(map(is_data, rows)) for name, rows in sheets.items()}
    # A sheet of notes may hold a date or two.
    tables = [name for name, size in sizes.items() if size and size >= min(5, max(sizes.values()))]
    if len(tables) > 1:
        raise InputError(f"{file.name} has tables on the sheets {listed(tables)}. Choose one with `table`.")
    for name in tables:
        text = io.StringIO()
        csv.writer(text, delimiter="\t").writerows(sheets.pop(name))
        reader = LineReader(io.BytesIO(text.getvalue().encode()), f"{file.name}, sheet {name!r}")
        yield from read_delimited(reader, None, notes)


def _wanted(sheets: list[str], which: str | None, name: str) -> list[str]:
    if which is None:
        return sheets
    if which in sheets:
        return [which]
    if which.isdecimal() and 0 < int(which) <= len(sheets):
        return [sheets[int(which) - 1]]
    raise InputError(f"`table` {which}: the sheets of {name} are {listed(sheets)}.")


def _rows(cells: list[list[Any]]) -> list[Row]:
    return [[_text(cell) for cell in row] for row in cells]


def _text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**63:
        return str(int(cell))
    return " ".join(str(cell).splitlines())  # so that a row's number is its line's
