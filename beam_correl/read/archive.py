"""An input that has an end, as batches of whole ticks in time order."""

import tempfile
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial
from itertools import compress
from typing import Any, TypeVar

import numpy as np

from beam_correl.core import Batch, Block, Group, InputError, Notes
from beam_correl.core.parallel import row_chunks
from beam_correl.read.decode import Decoder
from beam_correl.read.files import find_files, unzipped
from beam_correl.read.formats import reading
from beam_correl.read.formats.table import ColumnReader, RawTable
from beam_correl.read.formats.typed import table_in_memory
from beam_correl.read.gap_codes import suspected_code
from beam_correl.read.inputs import Inputs, open_files
from beam_correl.read.layout import MAX_STREAMS, too_many_streams
from beam_correl.read.number_times import is_invalid
from beam_correl.read.options import ReadOptions
from beam_correl.read.recipe import Recipe
from beam_correl.read.sort import Deferred, Sorter, Spill
from beam_correl.ticks.order import Repeats

T = TypeVar("T")

_AHEAD_BYTES = 32 * 2**20
_AHEAD_BATCHES = 64
_DEFAULTS = ReadOptions()
# Few enough columns to be copied while they are still in the cache, and for Arrow to reuse their memory.
_COLUMNS_AT_ONCE, _CELLS_AT_ONCE = 128, 1_000_000


class Archive:
    """Made by `open_archive` or `open_table`. Use it in a `with` block, which removes its temporary files."""

    def __init__(self, inputs: Inputs, cleanup: ExitStack, earlier_notes: Sequence[str] = ()) -> None:
        self.inputs, self._cleanup, self._earlier_notes = inputs, cleanup, earlier_notes
        cleanup.callback(inputs.close)
        self.recipe, self.clock = inputs.recipe, inputs.recipe.clock  # of the first table
        self.file_count = len(inputs.items)
        self.is_in_shared_files = False  # whether other machines could read its files, each by itself
        self.progress = 0.0
        self._repeats, self._is_abandoned = Repeats(), False

    def __enter__(self) -> "Archive":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._cleanup.close()

    @property
    def notes(self) -> list[str]:
        """What was skipped or settled, in sentences. Complete once `batches` is exhausted."""
        return [*self._earlier_notes, *self.inputs.notes.sentences(), *repeat_notes(self._repeats)]

    def batches(self, bucketed: bool = False) -> Iterator[tuple[Group, Batch]]:
        """Each group's batches in time order, one group after another.

        Every time is read before the first batch is given, since the earliest may come last. So are all
        values, except those of wide Parquet. Dense batches are Blocks, and sparse ones Rows.
        If values are to be `bucketed`, a stream may have several at one time.
        """
        self._repeats = Repeats(all_count=bucketed and not self.inputs.options.keep_last)
        self.progress = 0.0
        with closing(Spill()) as spill:
            sorters = self._collect(spill)
            total = sum(sorter.size for sorter in sorters.values())
            for group in sorted(sorters, key=str):
                with reading("the input"):
                    for batch, size in sorters.pop(group).batches(self.clock):
                        require_few_repeats(self._repeats, self.inputs.options)
                        if "" not in self.inputs.options.missing and (note := suspected_code(batch)):
                            self.inputs.notes.add("suspected code", note)
                        self.progress = min(1.0, self.progress + size / total)
                        yield group, batch
                        del batch
        self.progress = 1.0

    @contextmanager
    def read_ahead(self, bucketed: bool = False) -> Iterator[Iterator[tuple[Group, Batch]]]:
        """`batches`, read on another thread. Leaving early, as Ctrl-C does, stops it at the next chunk."""
        with closing(self.batches(bucketed)) as batches, batches_ahead(batches) as ahead:  # type: ignore[type-var]
            try:
                yield ahead
            finally:
                self._is_abandoned = True

    def _collect(self, spill: Spill) -> dict[Group, Sorter]:
        sorters: dict[Group, Sorter] = defaultdict(lambda: Sorter(spill, self._repeats))
        streams = 0
        files: dict[str, int] = {}
        for table, decoder in self.inputs.tables():
            file = files.setdefault(table.name, len(files))
            with reading(table.name):
                for group, batch in decoded(table, decoder):
                    if self._is_abandoned:
                        raise CancelledError
                    sorter = sorters[group]
                    streams -= sorter.stream_count
                    sorter.add(batch, file)
                    streams += sorter.stream_count
                    if streams > MAX_STREAMS:
                        raise too_many_streams(table.name)
        if not any(sorter.size for sorter in sorters.values()):
            raise no_values(self.inputs.options)
        return sorters


def no_values(options: ReadOptions) -> InputError:
    given = (options.start, options.until, options.include, options.exclude)
    names = " and ".join(compress(("`start`", "`until`", "`include`", "`exclude`"), given))
    return InputError(f"No values are left by {names}." if names else "The input has no values.")


def repeat_notes(repeats: Repeats) -> list[str]:
    notes = []
    if repeats.shared:
        notes.append(
            f"{repeats.shared:,} values share their stream and time with another, and all count in "
            "their buckets. If they are corrections, give `keep_last=True`; if a column tells them apart, "
            "name it with `stream_column`."
        )
    if repeats.replaced and repeats.all_count:
        notes.append(f"Dropped {repeats.replaced:,} values that another file repeats.")
    elif repeats.replaced:
        notes.append(
            f"Repeated times: kept each stream's last value, and dropped {repeats.replaced:,} "
            f"earlier, of which {repeats.changed:,} differed."
        )
    return notes


def require_few_repeats(repeats: Repeats, options: ReadOptions) -> None:
    """So many differing values at the same times are not corrections, but streams that were mixed up."""
    if repeats.changed >= max(20, 0.3 * repeats.values) and not options.keep_last:
        raise InputError(
            f"{repeats.changed:,} of the first {repeats.values:,} values share their stream and time "
            f"with a different value, such as {repeats.example}. If columns tell them apart, name each "
            "with `stream_column` or `group_column`; if their files do, give `layout='files'`. To keep "
            "the last of each, give `keep_last=True`; to combine them, `resample`."
        )


def open_archive(
    inputs: Sequence[str], options: ReadOptions = _DEFAULTS, earlier: Recipe | None = None
) -> Archive:
    """Open files, folders, globs or URIs; `-` is standard input. `earlier` is how the run before read its input."""
    notes = Notes()
    with ExitStack() as cleanup:
        scratch = cache(lambda: cleanup.enter_context(tempfile.TemporaryDirectory(prefix="beam-correl-")))
        opened = open_files(unzipped(find_files(inputs, scratch, notes), scratch, notes), options, earlier)
        archive = Archive(opened, cleanup.pop_all(), notes.sentences())
        archive.is_in_shared_files = not scratch.cache_info().currsize
        return archive


def open_table(table: Any, options: ReadOptions = _DEFAULTS, earlier: Recipe | None = None) -> Archive:
    """Open a pandas, polars or Arrow table, wide or long, or a numpy array."""
    return Archive(Inputs([table_in_memory(table)], options, earlier), ExitStack())


def decoded(table: RawTable, decoder: Decoder) -> Iterator[tuple[Group, Batch | Deferred]]:
    layout = decoder.layout
    values, times = layout.present(table.columns)[0], decoder.stored(layout.time_columns)
    is_plain = (
        layout.name == "wide"
        and not (layout.group or layout.unproven or layout.own_times or decoder.recipe.times.zone)
        and len(values) == len(layout.values)
    )
    if (
        is_plain
        and values
        and times
        and len(times) == len(layout.times)
        and (readers := table.column_readers())
    ):
        for reader in readers:
            yield from _deferred(reader, decoder)
        return
    with read_ahead(table.chunks(times, decoder.stored(layout.labels), values, decoder.numbers)) as chunks:
        for chunk in chunks:
            yield from decoder.decode(chunk)


def _deferred(reader: ColumnReader, decoder: Decoder) -> Iterator[tuple[Group, Batch | Deferred]]:
    """Wide rows whose columns can be read apart give their times now, and their values when their turn comes."""
    layout = decoder.layout
    times = decoder.times(reader(layout.times))
    times = times[decoder.in_period(times)]
    if is_invalid(times).any():  # only the values can tell whether that matters
        yield from decoder.decode(reader([*layout.times, *layout.values]))
    elif len(times):
        size = len(times) * len(layout.values)
        yield None, Deferred(int(times.min()), int(times.max()), size, partial(_load, reader, decoder))


def _load(reader: ColumnReader, decoder: Decoder) -> Block:
    columns, times = decoder.layout.values, decoder.times(reader(decoder.layout.times))
    wanted = decoder.in_period(times)
    values = np.empty((len(columns), np.count_nonzero(wanted)))
    stretches = row_chunks(
        len(columns), max(len(times), _CELLS_AT_ONCE // _COLUMNS_AT_ONCE), cells=_CELLS_AT_ONCE
    )
    with read_ahead(reader(columns[some]) for some in stretches) as chunks:
        for some, chunk in zip(stretches, chunks, strict=True):
            decoder.numbers.read(chunk.where(wanted), columns[some], out=values[some])
    return Block(times[wanted], decoder.layout.names, values, decoder.recipe.clock)


@contextmanager
def read_ahead(items: Iterable[T]) -> Iterator[Iterator[T]]:
    """Fetch the next item on another thread while the caller works on this one, starting at once."""
    iterator, reader = iter(items), ThreadPoolExecutor(1, thread_name_prefix="beam-correl-read")
    coming = deque([reader.submit(next, iterator, None)])

    def arrivals() -> Iterator[T]:
        while (item := coming.pop().result()) is not None:
            coming.append(reader.submit(next, iterator, None))
            yield item

    with reader:
        yield arrivals()


@contextmanager
def batches_ahead(batches: Iterable[tuple[T, Batch]]) -> Iterator[Iterator[tuple[T, Batch]]]:
    """`read_ahead`, with small batches fetched several at a time: work on them comes in bursts."""

    def in_bulk() -> Iterator[deque[tuple[T, Batch]]]:
        some, size = deque[tuple[T, Batch]](), 0
        for pair in batches:
            some.append(pair)
            size += pair[1].values.nbytes
            del pair  # it would stay in memory while the next is read
            if size >= _AHEAD_BYTES or len(some) == _AHEAD_BATCHES:
                yield some
                some, size = deque(), 0
        yield some

    with read_ahead(in_bulk()) as bulks:
        yield (some.popleft() for some in bulks for _ in range(len(some)))
