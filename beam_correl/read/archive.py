"""An input as batches of whole ticks in time order."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cache, partial
from itertools import compress
from typing import Any

from beam_correl.core.block import Batch
from beam_correl.core.errors import InputError
from beam_correl.core.text import Notes, quoted
from beam_correl.core.time import Clock
from beam_correl.read.ahead import read_ahead
from beam_correl.read.decode import Extractor, Piece
from beam_correl.read.files import find_files
from beam_correl.read.formats import reading
from beam_correl.read.formats.memory import table_in_memory
from beam_correl.read.formats.table import RawTable
from beam_correl.read.inputs import Inputs, chunks, open_files
from beam_correl.read.layout import MAX_STREAMS, Layout, too_many_streams
from beam_correl.read.options import ReadOptions
from beam_correl.read.slabs import defer
from beam_correl.read.sort import Deferred, Merger, Repeats, Spill

_DEFAULTS = ReadOptions()


class Archive:
    """Made by `open_archive` or `open_table`. Use it in a `with` block, which removes its temporary files."""

    def __init__(self, inputs: Inputs, cleanup: ExitStack, earlier_notes: Sequence[str] = ()) -> None:
        self._inputs, self._cleanup, self._earlier_notes = inputs, cleanup, earlier_notes
        cleanup.callback(inputs.close)
        self.clock = inputs.times.clock or Clock.TICKS
        self.roles: Layout = inputs.layout  # of the first table's columns
        self.layout = inputs.layout.name
        self.file_count = len(inputs.items)
        self.progress = 0.0
        self._repeats = Repeats()

    def __enter__(self) -> "Archive":
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def notes(self) -> list[str]:
        """What was skipped or settled, in sentences. Complete once `batches` is exhausted."""
        notes = [*self._earlier_notes, *self._inputs.notes.sentences()]
        if self._repeats.replaced:
            notes.append(
                f"Repeated times: kept each stream's last value, and dropped {self._repeats.replaced:,} "
                f"earlier, of which {self._repeats.changed:,} differed."
            )
        return notes

    def batches(self) -> Iterator[tuple[str | None, Batch]]:
        """Each group's batches in time order, one group after another.

        Every time is read before the first batch is given, since the earliest may come last. So are all
        values, except those of wide Parquet. Dense batches are Blocks, and sparse ones Rows.
        """
        self._repeats, self.progress = Repeats(), 0.0
        with closing(Spill()) as spill:
            mergers = self._collect(spill)
            total = sum(merger.size for merger in mergers.values())
            for group in sorted(mergers, key=str):
                with reading("the input"):
                    for batch, size in mergers.pop(group).batches(self.clock):
                        self._check_repeats()
                        self.progress = min(1.0, self.progress + size / total)
                        yield group, batch
                        del batch
        self.progress = 1.0

    def _collect(self, spill: Spill) -> dict[str | None, Merger]:
        mergers: dict[str | None, Merger] = defaultdict(lambda: Merger(spill, self._repeats))
        streams = 0
        for source, extractor in self._inputs.tables():
            with reading(source.name):
                for group, piece in self._pieces(source, extractor):
                    merger = mergers[group]
                    streams -= merger.stream_count
                    merger.add(piece)
                    streams += merger.stream_count
                    if streams > MAX_STREAMS:
                        raise too_many_streams(source.name)
        if not any(merger.size for merger in mergers.values()):
            options = self._inputs.options
            given = (options.start, options.until, options.include, options.exclude)
            flags = list(compress(("--from", "--until", "--include", "--exclude"), given))
            raise InputError(
                f"No values are left by {' and '.join(flags)}." if flags else "The input has no values."
            )
        return mergers

    def _pieces(
        self, source: RawTable, extractor: Extractor
    ) -> Iterator[tuple[str | None, Piece | Deferred]]:
        layout = extractor.layout
        is_plain = layout.name == "wide" and not (layout.group or layout.unproven) and layout.values
        if is_plain and layout.times and extractor.stored(layout.times) == list(layout.times):
            parts = source.parts()
            for part in parts:
                yield from self._inputs.with_date_order(partial(defer, part, extractor))
            if parts:
                return
        with read_ahead(chunks(source, extractor)) as parsed:
            for chunk in parsed:
                yield from self._inputs.pieces(extractor, chunk)

    def _check_repeats(self) -> None:
        """So many differing values at the same times are not corrections, but streams that were mixed up."""
        repeats = self._repeats
        if (
            repeats.example
            and repeats.changed >= max(20, 0.3 * repeats.values)
            and not self._inputs.options.keep_last
        ):
            stream, time = repeats.example
            raise InputError(
                f"{repeats.changed:,} of the first {repeats.values:,} values share their stream and time "
                f"with a different value, such as {quoted(stream)} at {self.clock.format(time)}. If columns "
                "tell them apart, name each with --stream-column or --group-column; if their files do, "
                "give --layout files. To keep the last of each, give --keep-last."
            )


def open_archive(inputs: Sequence[str], options: ReadOptions = _DEFAULTS) -> Archive:
    """Open files, folders, globs or URIs; `-` is standard input."""
    notes = Notes()
    with ExitStack() as cleanup:
        scratch = cache(lambda: cleanup.enter_context(tempfile.TemporaryDirectory(prefix="beam-correl-")))
        opened = open_files(find_files(inputs, scratch, notes), options)
        return Archive(opened, cleanup.pop_all(), notes.sentences())


def open_table(table: Any, options: ReadOptions = _DEFAULTS) -> Archive:
    """Open a pandas, polars or Arrow table, wide or long."""
    return Archive(Inputs([table_in_memory(table)], options), ExitStack())
