"""Parquet files."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

import pyarrow as pa
import pyarrow.parquet as pq

from beam_correl.core import arrow
from beam_correl.read.files import File
from beam_correl.read.formats.table import (
    CHUNK_CELLS,
    SAMPLE_ROWS,
    Chunk,
    ColumnReader,
    NumberHints,
    RawTable,
    row_place,
)
from beam_correl.read.formats.typed import is_simple, simplified

_MANY_NAMES, _CELLS_FOR_MANY_NAMES = 100_000, 13_000_000

# In nanoseconds, the old INT96 type wraps around: the year 9999 would become 1816.
_open = partial(pq.ParquetFile, coerce_int96_timestamp_unit="us")


class Footers:
    """The last few files opened. A wide file's footer is slow to parse, and too big to keep them all."""

    def __init__(self) -> None:
        self.open = lru_cache(maxsize=2)(lambda file: _open(file.open()))

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Footers, ()  # another worker opens its own

    def close(self) -> None:
        self.open.cache_clear()


class ParquetTable(RawTable):
    def __init__(self, file: File, footers: Footers) -> None:
        self._file, self._footers = file, footers
        parquet = footers.open(file)
        schema = parquet.schema_arrow
        self._is_simple = is_simple(schema)
        schema = schema if self._is_simple else simplified(schema.empty_table()).schema
        super().__init__(file.name, schema.names, schema.types)
        self.rows = parquet.metadata.num_rows
        self.is_small = self.rows <= SAMPLE_ROWS
        self.row_groups = range(parquet.metadata.num_row_groups)  # a worker may be given only some

    def parts(self) -> list[range]:
        """Runs of row groups that are each worth a worker's while."""
        bundles = _bundles(
            self._footers.open(self._file).metadata, CHUNK_CELLS // len(self.columns), self.row_groups
        )
        return [range(groups[0], groups[-1] + 1) for groups, _ in bundles]

    def sample(self, columns: Sequence[str]) -> Chunk:
        batches = self._footers.open(self._file).iter_batches(SAMPLE_ROWS, columns=columns)
        return _chunk(next(batches), self.name, 0, self._is_simple)

    def chunks(
        self, times: Sequence[str], labels: Sequence[str], values: Sequence[str], numbers: NumberHints
    ) -> Iterator[Chunk]:
        columns = [*times, *labels, *values]
        metadata = self._footers.open(self._file).metadata
        texts = [name for name in labels if arrow.is_text(self.types[self.columns.index(name)])]
        texts = texts if self._is_simple else []
        cells = CHUNK_CELLS
        if many := [name for name in texts if self.rows > CHUNK_CELLS and self._seldom_repeats(name)]:
            # A dictionary would save nothing, and would end a chunk with its row group. Each chunk should
            # have every name several times, as it looks them all up.
            texts, cells = [name for name in texts if name not in many], _CELLS_FOR_MANY_NAMES
        rows = max(256, cells // len(columns))
        with self._file.open() as stream:
            # With pre_buffer, Arrow holds every row group that it has yet to decode.
            parquet = _open(stream, metadata=metadata, read_dictionary=texts, pre_buffer=False)
            for groups, first in _bundles(metadata, cells // len(columns), self.row_groups):
                for batch in parquet.iter_batches(rows, groups, columns):
                    yield _chunk(batch, self.name, first, self._is_simple)
                    first += len(batch)

    def _seldom_repeats(self, column: str) -> bool:
        texts = next(self._footers.open(self._file).iter_batches(_MANY_NAMES, columns=[column]))[0]
        return bool(2 * len(texts.unique()) > _MANY_NAMES)

    def column_readers(self) -> list[ColumnReader]:
        bundles = _bundles(
            self._footers.open(self._file).metadata, CHUNK_CELLS // len(self.columns), self.row_groups
        )
        return [
            partial(_read_groups, self._file, self._footers, self._is_simple, *bundle) for bundle in bundles
        ]


def _bundles(metadata: pq.FileMetaData, most_rows: int, wanted: range) -> Iterator[tuple[list[int], int]]:
    """Runs of row groups, each with its first row, so that tiny row groups are read together."""
    groups: list[int] = []
    first, rows = sum(metadata.row_group(group).num_rows for group in range(wanted.start)), 0
    for group in wanted:
        size = metadata.row_group(group).num_rows
        if rows and rows + size > most_rows:
            yield groups, first
            groups, first, rows = [], first + rows, 0
        groups.append(group)
        rows += size
    if rows:
        yield groups, first


def _read_groups(
    file: File, footers: Footers, is_simple: bool, groups: list[int], first: int, columns: Sequence[str]
) -> Chunk:
    parquet = footers.open(file)
    is_tall = parquet.metadata.row_group(groups[0]).num_rows >= 4096  # a short column costs less than a task
    return _chunk(parquet.read_row_groups(groups, columns, use_threads=is_tall), file.name, first, is_simple)


def _chunk(rows: pa.Table | pa.RecordBatch, name: str, first: int, is_simple: bool) -> Chunk:
    table = rows if isinstance(rows, pa.Table) else pa.Table.from_batches([rows])
    return Chunk(table if is_simple else simplified(table), lambda row: row_place(name, first + row))
