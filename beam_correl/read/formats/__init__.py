"""File formats. Each turns a file into raw tables, whose columns have no roles yet."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from beam_correl.core import InputError, Notes
from beam_correl.read.files import File
from beam_correl.read.formats.delimited import read_delimited
from beam_correl.read.formats.json_text import JSON_START, read_json
from beam_correl.read.formats.lines import LineReader
from beam_correl.read.formats.parquet import Footers, ParquetTable
from beam_correl.read.formats.table import RawTable
from beam_correl.read.formats.typed import read_feather, read_npy
from beam_correl.read.formats.workbook import is_workbook, read_workbook
from beam_correl.read.options import ReadOptions

_DAMAGE = (OSError, EOFError, pa.ArrowException, zipfile.BadZipFile, lzma.LZMAError, zlib.error)
# Formats that are not read, by how their files start, each with a library that reads it.
_OTHER_FORMATS = {
    rb"CDF[\x01\x02\x05]": ("netCDF", "xarray"),
    rb"\x89HDF": ("HDF5 or netCDF-4", "pandas, h5py or xarray"),
    rb"GRIB...[\x00-\x02]": ("GRIB", "xarray"),
    rb".{8}DUCK": ("a DuckDB database", "DuckDB"),
    rb"ORC[\x00-\x1f]": ("ORC", "pandas"),
    rb"Obj\x01": ("Avro", "polars"),
    rb"\x80[\x02-\x05]": ("a Python pickle", "pandas"),
    rb"MATLAB \d": ("a MATLAB file", "scipy"),
    rb"RD[XA]\d\n|X\n\0\0": ("an R data file", "pyreadr"),
    rb"<stata_dta>": ("a Stata file", "pandas"),
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*": ("a SAS file", "pandas"),
    rb"\$FL[23]": ("an SPSS file", "pandas"),
    rb"TDSm": ("TDMS", "npTDMS"),
    rb"(?i)\s*<(!doctype html|html|table)[\s>]": ("a web page", "pandas"),
    rb"\s*<\?xml": ("XML", "pandas"),
    rb"%PDF": ("a PDF document", None),
    rb"\x89PNG|\xff\xd8\xff": ("a picture", None),
    rb"7z\xbc\xaf|Rar!|.{257}ustar": ("a tar, 7z or rar archive", None),
    rb"PAR1|ARROW1|\x93NUMPY|PK\x03\x04": ("a table that was compressed as a whole", None),
}


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Report a damaged or unreachable file as bad input."""
    try:
        yield
    except _DAMAGE as error:
        raise InputError(f"Cannot read {name}: {error}") from error


def tables_in(file: File, options: ReadOptions, footers: Footers, notes: Notes) -> Iterator[RawTable]:
    """The file's tables, by its content rather than its name. Each must be used before the next is taken."""
    with reading(file.name):
        with file.open() as raw:
            magic = raw.read(6)
            is_book = is_workbook(raw)
        if magic.startswith(b"PAR1"):
            table = ParquetTable(file, footers)
            yield from [table] if table.rows else []
        elif magic.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
            yield read_feather(file, is_stream=magic != b"ARROW1")
        elif magic == b"\x93NUMPY":
            yield read_npy(file)
        elif is_book:
            yield from read_workbook(file, options, notes)
        else:
            with file.decompressed() as stream:
                lines = LineReader(stream, file.name, options.encoding)
                _refuse_other_formats(lines)
                if lines.starts_with(JSON_START):
                    yield from read_json(lines, options, notes)
                else:
                    yield from read_delimited(lines, options.table, notes, options.header_row)


def _refuse_other_formats(lines: LineReader) -> None:
    if lines.starts_with(rb"SQLite format 3"):
        raise InputError(f"{lines.name} is an SQLite database. Give it as sqlite:///PATH, with a `query`.")
    for start, (name, library) in _OTHER_FORMATS.items():
        if lines.starts_with(start):
            advice = (
                f"Open it with {library}, and save the table as Parquet or CSV, or pass it to `beam_correl.cluster`."
                if library
                else "Give the table itself, as Parquet, CSV, JSON, a spreadsheet, Feather or .npy."
            )
            raise InputError(f"{lines.name} is {name}, which cannot be read. {advice}")
