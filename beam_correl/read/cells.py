"""A small table of text, such as a sheet of labels, in any format that input may have."""

import codecs
import io
import os
from tempfile import TemporaryDirectory

from beam_correl.core import InputError, Notes, arrow
from beam_correl.core.paths import Location
from beam_correl.read.files import File, find_files
from beam_correl.read.formats import reading, tables_in
from beam_correl.read.formats.delimited import Dialect
from beam_correl.read.formats.header import Row, tidy
from beam_correl.read.formats.json_text import JSON_START
from beam_correl.read.formats.lines import LineReader
from beam_correl.read.formats.parquet import Footers
from beam_correl.read.formats.workbook import is_workbook, read_sheets
from beam_correl.read.numbers import NumberForm
from beam_correl.read.options import ReadOptions

_HAS_NAMED_COLUMNS = rb"PAR1|ARROW1|%PDF|" + JSON_START


def read_cells(location: Location, encoding: str | None = None) -> list[Row]:
    """Every row, the header among them: without numbers or dates, nothing in the file tells it from the rest."""
    options = ReadOptions(encoding=encoding)
    with TemporaryDirectory() as scratch:
        file, *others = find_files([os.fspath(location)], lambda: scratch, Notes())
        if others:
            raise InputError(f"{location} must be one file, not {len(others) + 1}.")
        with reading(file.name):
            return [tidy(row) for row in _rows(file, options)]


def _rows(file: File, options: ReadOptions) -> list[Row]:
    with file.open() as raw:
        if is_workbook(raw):
            return max(read_sheets(file, None, Notes())[0].values(), key=len, default=[])
    with file.decompressed() as stream:
        data = stream.read()
    if LineReader(io.BytesIO(data), file.name).starts_with(_HAS_NAMED_COLUMNS):
        return _named_rows(file, options)
    lines = LineReader(io.BytesIO(data), file.name, options.encoding or _encoding_of(data))
    _, numbered, _ = Dialect.find(lines.decode(lines.read_rest()), 1, file.name)
    return [row for _, row in numbered]


def _named_rows(file: File, options: ReadOptions) -> list[Row]:
    footers, rows = Footers(), list[Row]()
    try:
        for table in tables_in(file, options, footers, Notes()):
            rows = rows or [table.columns]
            for chunk in table.chunks([], table.columns, [], NumberForm()):
                rows += map(list, zip(*(arrow.to_texts(chunk.table[n]) for n in table.columns), strict=True))
    finally:
        footers.close()
    return rows


def _encoding_of(data: bytes) -> str | None:
    """Such tables are mostly saved from Excel, which writes one of these."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return None if data.decode(errors="ignore").encode() == data else "cp1252"
