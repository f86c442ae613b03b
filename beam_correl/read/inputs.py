"""The tables of an archive, each with the extractor that fits it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TypeVar

from beam_correl.core.errors import InputError
from beam_correl.core.text import Notes
from beam_correl.read import arrow
from beam_correl.read.columns import Columns
from beam_correl.read.decode import Extractor, Piece
from beam_correl.read.files import File, stream_names
from beam_correl.read.formats import read_tables_of, reading
from beam_correl.read.formats.parquet import Footers
from beam_correl.read.formats.table import Chunk, RawTable
from beam_correl.read.layout import FILE, Layout, find_layout
from beam_correl.read.numbers import NumberReader
from beam_correl.read.options import ReadOptions
from beam_correl.read.per_file import hold_different_streams
from beam_correl.read.sort import Points
from beam_correl.read.times import TimeReader, UnknownDateOrder, joined

T = TypeVar("T")

_MAX_FIELDS = 32  # a file with more columns than this is not taken to hold one stream


class Inputs:
    """Files, or one table in memory. Opening it looks at the first rows alone."""

    def __init__(self, items: Sequence[File | RawTable], options: ReadOptions) -> None:
        self.items, self.options, self.notes = items, options, Notes()
        self.times = TimeReader(options.time_format)
        self._footers = Footers()
        self._layouts: dict[frozenset[str], Layout] = {}
        files = [item for item in items if isinstance(item, File)]
        self._file_names = stream_names(files)
        # A folder that is the same for every file says nothing about any of them, unless an option names it.
        folders = Counter(pair for file in files for pair in file.partitions().items())
        self._folder_keys = {key for (key, _), count in folders.items() if count < len(files)}
        self._folder_keys |= {
            *options.stream_column,
            *filter(None, [options.group_column, options.time_column]),
        }

        self.layout = self._first_layout()

    def tables(self, items: Sequence[File | RawTable] | None = None) -> Iterator[tuple[RawTable, Extractor]]:
        for item in self.items if items is None else items:
            is_empty = True
            for source in self._sources(item):
                is_empty = False
                with reading(source.name):
                    extractor = self._extractor(item, source)
                yield source, extractor
            if is_empty:
                self.notes.add("empty", f"Skipped {item.name}, which has no rows of data.")

    def close(self) -> None:
        self._footers.close()

    def _sources(self, item: File | RawTable) -> Iterable[RawTable]:
        return (
            read_tables_of(item, self.options, self._footers, self.notes)
            if isinstance(item, File)
            else [item]
        )

    def _extractor(self, item: File | RawTable, source: RawTable) -> Extractor:
        constants = {FILE: source.name}
        if isinstance(item, File):
            keys = self._folder_keys.difference(source.columns) if self._folder_keys else ()
            constants = {key: text for key, text in item.partitions().items() if key in keys}
            constants[FILE] = self._file_names[item]
        numbers = NumberReader(self.options)
        # Tables with the same columns, in whatever order, get the same layout and so the same stream names.
        shape = frozenset([*source.columns, *constants])
        if shape not in self._layouts or len(shape) < len(source.columns) + len(constants):
            self._layouts[shape] = find_layout(Columns(source, constants, numbers), self.options, self.notes)
        layout = self._layouts[shape]
        if not layout.times and layout.name not in ("transposed", "files") and len(self.items) > 1:
            raise InputError(
                f"{source.name} has no time column to put it in order. Name it with --time-column."
            )
        return Extractor(layout, constants, self.options, self.times, numbers, self.notes, source.name)

    def _first_layout(self) -> Layout:
        """Also learns the clock, and checks --from and --until against it."""
        for source, extractor in self.tables():
            layout = extractor.layout
            with reading(source.name):
                sample = source.sample(extractor.stored(layout.times) or source.columns[:1])
                times = self.with_date_order(partial(extractor.times, extractor.with_constants(sample)))
            if self.times.clock or not layout.times:
                extractor.in_period(times)
                return layout
            for _ in extractor.pieces(_sample(source, extractor)):  # says what is wrong with the times
                pass
        others = ", nor in the other files" if self.items[1:] else ""
        raise InputError(f"There are no rows of data in {self.items[0].name}{others}.")

    def with_date_order(self, read: Callable[[], T]) -> T:
        """Call `read`. If its dates may have either the day or the month first, the whole archive decides."""
        with suppress(UnknownDateOrder):
            return read()
        for source, extractor in self.tables():
            layout = extractor.layout
            if layout.name == "transposed":
                self.times.settle_order(layout.values)
            with reading(source.name):
                for chunk in chunks(source, extractor):
                    if layout.times:
                        texts = joined(extractor.with_constants(chunk).table, layout.times)
                        self.times.settle_order(arrow.distinct(texts)[1])
                    if self.times.order:
                        return read()
        return read()

    def pieces(self, extractor: Extractor, chunk: Chunk) -> list[tuple[str | None, Piece]]:
        return self.with_date_order(lambda: list(extractor.pieces(chunk)))

    def hold_one_stream_each(self) -> bool:
        """Whether the files, though their columns have the same names, hold different streams."""
        if self.layout.name == "transposed" or self.layout.group or len(self.layout.values) > _MAX_FIELDS:
            return False
        samples = []
        for item in dict.fromkeys([*self.items[:3], self.items[-1]]):
            for source, extractor in islice(self.tables([item]), 1):
                extractor.options = replace(self.options, start=None, until=None)
                with reading(source.name):
                    pieces = self.pieces(extractor, _sample(source, extractor))
                if not pieces or (extractor.layout.keys and len(pieces[0][1].streams) > 1):
                    return False
                piece = pieces[0][1]
                samples.append(piece if isinstance(piece, Points) else Points.of(piece))
        return hold_different_streams([sample for sample in samples if len(sample)])


def open_files(files: Sequence[File], options: ReadOptions) -> Inputs:
    if len(files) > 1 and not (options.layout or options.stream_column):
        # Which streams are wanted cannot be told until their names are known.
        trial = Inputs(files, replace(options, include=()))
        if trial.hold_one_stream_each():
            options = replace(options, layout="files")
        elif not options.include:
            return trial
    return Inputs(files, options)


def chunks(source: RawTable, extractor: Extractor) -> Iterator[Chunk]:
    layout, stored = extractor.layout, extractor.stored
    return source.chunks(stored(layout.times), stored(layout.labels), layout.values, extractor.numbers)


def _sample(source: RawTable, extractor: Extractor) -> Chunk:
    layout = extractor.layout
    return source.sample(extractor.stored([*layout.times, *layout.labels, *layout.values]))
