"""Readers: files and tables in, batches of whole ticks out.

    files      finds the files                 formats/   turns each into tables (source)
    layout     gives their columns roles       extract    reads times and numbers into pieces
    spill      keeps the pieces                merge      puts them in time order

`archive` drives these steps, and `slabs` is its shortcut for wide Parquet.
"""

from beam_correl.io.sources.archive import Archive, open_archive, open_table
from beam_correl.io.sources.options import ReadOptions
from beam_correl.io.sources.times import parse_time

__all__ = ["Archive", "ReadOptions", "open_archive", "open_table", "parse_time"]
