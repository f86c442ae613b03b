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
from beam_correl.read.formats.workbook import is_workbook, read_workbook
from beam_correl.read.options import ReadOptions

_DAMAGE = (OSError, EOFError, pa.ArrowException, zipfile.BadZipFile, lzma.LZMAError, zlib.error)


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
            is_parquet = raw.read(4) == b"PAR1"
            is_book = not is_parquet and is_workbook(raw)
        if is_parquet:
            table = ParquetTable(file, footers)
            yield from [table] if table.rows else []
        elif is_book:
            yield from read_workbook(file, options, notes)
        else:
            with file.decompressed() as stream:
                lines = LineReader(stream, file.name, options.encoding)
                if lines.starts_with(JSON_START):
                    yield from read_json(lines, options)
                else:
                    yield from read_delimited(lines, options.table, notes)
