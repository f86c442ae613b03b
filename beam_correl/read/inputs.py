"""The tables of an archive, each with its recipe."""

import copy
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, islice

import numpy as np

from beam_correl.core import Clock, Group, InputError, Ints, Notes, Rows, arrow
from beam_correl.read.columns import FILE
from beam_correl.read.dates import DAY
from beam_correl.read.decode import Decoder
from beam_correl.read.files import File, stream_names
from beam_correl.read.formats import reading, tables_in
from beam_correl.read.formats.parquet import Footers
from beam_correl.read.formats.table import Chunk, RawTable
from beam_correl.read.number_times import is_invalid
from beam_correl.read.numbers import NumberForm
from beam_correl.read.options import ReadOptions
from beam_correl.read.recipe import Recipe, Sniffer
from beam_correl.read.times import DateOrderError

_MAX_FIELDS = 32  # a file with more columns than this is not taken to hold one stream

_Found = tuple[RawTable, dict[str, str]]  # a table, and the constant columns that its file's path adds


class Inputs:
    """Files, or one table in memory. Opening it looks at the first rows alone, unless they leave a doubt."""

    def __init__(
        self,
        items: Sequence[File | RawTable],
        options: ReadOptions,
        earlier: Recipe | None,
        notes: Notes | None = None,
    ) -> None:
        self.items, self.options, self.notes = items, options, notes or Notes()
        self._sniffer, self._footers = Sniffer(options, earlier, self.notes), Footers()
        files = [item for item in items if isinstance(item, File)]
        self._file_names = stream_names(files)
        # A folder that is the same for every file says nothing about any of them, unless an option names it.
        folders = Counter(pair for file in files for pair in file.partitions().items())
        self._folder_keys = {key for (key, _), count in folders.items() if count < len(files)}
        self._folder_keys |= {
            *options.stream_column,
            *options.time_column,
            *filter(None, [options.group_column]),
        }
        self._has_read_all_dates, self._has_several = False, len(items) > 1
        self.recipe = self._first_recipe()
        if self._date_months_differently():
            self._sniffer.times = replace(self._sniffer.times, stands_for="months")
            self.recipe = self._first_recipe()
            self.notes.add(
                "months", "Some streams date a month by its start and some by its end. Used the start."
            )

    def tables(
        self, items: Sequence[File | RawTable] | None = None, options: ReadOptions | None = None
    ) -> Iterator[tuple[RawTable, Decoder]]:
        for table, constants in self._found(self.items if items is None else items):
            with reading(table.name):
                recipe = self._recipe(table, constants)
            yield table, Decoder(recipe, options or self.options, constants, self.notes)

    @property
    def learnt(self) -> object:
        """All that the files so far mean for the next."""
        return self._sniffer.learnt, self._has_read_all_dates

    def alone(self, file: File, notes: Notes, columns: Sequence[str] = ()) -> "Inputs":
        """One file, for another worker to read as it would be read next. `columns` are its own, if known."""
        one = copy.copy(self)
        one.items, one._file_names, one._footers = [file], {file: self._file_names[file]}, Footers()
        one.notes, one._sniffer = notes, self._sniffer.copied(notes, columns)
        return one

    def close(self) -> None:
        self._footers.close()

    def _found(self, items: Iterable[File | RawTable]) -> Iterator[_Found]:
        for item in items:
            if isinstance(item, RawTable):
                yield item, {FILE: item.name}
                continue
            table = None
            for table in tables_in(item, self.options, self._footers, self.notes):
                table.is_whole_input = (
                    table.is_small and table.delimiter is not None and not self._has_several
                )
                keys = self._folder_keys.difference(table.columns) if self._folder_keys else ()
                constants = {key: text for key, text in item.partitions().items() if key in keys}
                yield table, constants | {FILE: self._file_names[item]}
            if table is None:
                self.notes.add("empty", f"Skipped {item.name}, which has no rows of data.")

    def _recipe(self, table: RawTable, constants: dict[str, str]) -> Recipe:
        layout = self._sniffer.layout(table, constants)
        if not layout.times and layout.name not in ("transposed", "files") and self._has_several:
            raise InputError(
                f"{table.name} has no time column to put it in order. Name it with `time_column`."
            )
        before = self._sniffer.times
        with suppress(DateOrderError):
            recipe = self._sniffer.recipe(table, constants)
            lacks_years = recipe.times.lacks_year or (recipe.times.first_year and not self._sniffer.goes_on)
            if self._has_read_all_dates or not lacks_years:
                return recipe
        if not self._has_read_all_dates:  # what the first rows leave open, the whole archive decides
            self._has_read_all_dates = True
            self._sniffer.times = before.settled_by(self._every_time(), table.name)
        return self._sniffer.recipe(table, constants)

    def _every_time(self) -> Iterator[str]:
        for table, constants in self._found(self.items):
            layout = self._sniffer.layout(table, constants)
            yield from layout.values if layout.name == "transposed" and not layout.times else ()
            with reading(table.name):
                stored = [name for name in layout.times if name not in constants]
                for chunk in table.chunks(stored, [], layout.values, NumberForm()) if layout.times else ():
                    times = self._sniffer.times.column(chunk.with_constants(constants), layout.times)
                    yield from arrow.distinct(times)[1]

    def _date_months_differently(self) -> bool:
        """Whether all streams are monthly, and some are dated at the start of the month and others at its end."""
        if (
            self.recipe.clock is not Clock.NAIVE
            or self.recipe.times.stands_for
            or not self.recipe.layout.times
        ):
            return False
        if len(self.items) == 1 and self.recipe.layout.name == "wide" and not self.recipe.layout.own_times:
            return False
        are_ends: dict[tuple[Group, str], set[bool]] = defaultdict(set)
        for table, decoder in self.tables(options=replace(self.options, start=None, until=None)):
            with reading(table.name):
                times = decoder.times(
                    _sample(table, decoder, with_values=False).with_constants(decoder.constants)
                )
                if not _are_monthly(times[~is_invalid(times)]):
                    return False
                for group, batch in decoder.decode(_sample(table, decoder)):
                    rows = batch.rows()
                    for code, is_end in set(
                        zip(rows.codes.tolist(), (_day_of_month(rows.times) > 15).tolist(), strict=True)
                    ):
                        are_ends[group, rows.streams[code]].add(is_end)
        return set(map(frozenset, are_ends.values())) == {frozenset([True]), frozenset([False])}

    def _first_recipe(self) -> Recipe:
        """Also checks `start` and `until` against its clock."""
        for table, decoder in self.tables():
            if decoder.recipe.times.clock or not decoder.layout.times:
                decoder.in_period(np.empty(0, np.int64))
                return decoder.recipe
            with reading(table.name):
                list(decoder.decode(_sample(table, decoder)))  # says what is wrong with the times
        others = ", nor in the other files" if self.items[1:] else ""
        raise InputError(f"There are no rows of data in {self.items[0].name}{others}.")

    def hold_one_stream_each(self) -> bool:
        """Whether the files, though their columns have the same names, hold different streams.

        It is judged by the first rows of a few of them, read as if their columns named the streams.
        """
        layout, samples = self.recipe.layout, list[Rows]()
        if (
            layout.name == "transposed"
            or layout.own_times
            or layout.group
            or len(layout.values) > _MAX_FIELDS
        ):
            return False
        firsts = {self._file_names.get(item, ""): item for item in reversed(self.items)}  # type: ignore[arg-type]
        for item in dict.fromkeys([*self.items[:3], *list(firsts.values())[-3:], self.items[-1]]):
            for table, decoder in islice(
                self.tables([item], replace(self.options, start=None, until=None)), 1
            ):
                with reading(table.name):
                    first = next(decoder.decode(_sample(table, decoder)), None)
                if first is None or (
                    decoder.layout.keys and len(first[1].streams) > len(decoder.layout.names)
                ):
                    return False
                samples += filter(len, [first[1].rows()])
        names = {sample.streams for sample in samples}
        return len(names) == 1 and any(_clash(a, b) for a, b in combinations(samples, 2))


def open_files(files: Sequence[File], options: ReadOptions, earlier: Recipe | None) -> Inputs:
    if earlier and earlier.layout.name == "files" and not options.layout:  # a day's rows may not show it
        with suppress(InputError):
            if (
                as_before := Inputs(files, replace(options, layout="files"), earlier)
            ).recipe.layout is earlier.layout:
                return as_before
    if len(files) > 1 and not (options.layout or options.stream_column):
        # Which streams are wanted cannot be told until their names are known.
        trial = Inputs(files, replace(options, include=()), earlier)
        if trial.hold_one_stream_each():
            options = replace(options, layout="files")
        elif not options.include:
            return trial
    return Inputs(files, options, earlier)


def _sample(table: RawTable, decoder: Decoder, with_values: bool = True) -> Chunk:
    layout = decoder.layout
    values = layout.present(table.columns)[0] if with_values else ()
    return table.sample(decoder.stored([*layout.time_columns, *layout.labels, *values]) or table.columns[:1])


def _day_of_month(times: Ints) -> Ints:
    moments = times.astype("M8[ns]")
    return (moments - moments.astype("M8[M]")).astype(np.int64) // DAY + 1


def _are_monthly(times: Ints) -> bool:
    """Whether they span months, and are all near a month's start or end, as its first and last working days are."""
    days = _day_of_month(times := np.unique(times))
    return len(times) > 2 and bool(((days < 5) | (days > 24)).all()) and times[-1] - times[0] > 50 * DAY


def _clash(a: Rows, b: Rows) -> bool:
    ticks_a, ticks_b = np.unique(a.times), np.unique(b.times)
    overlap = int(min(ticks_a[-1], ticks_b[-1])) - int(max(ticks_a[0], ticks_b[0]))
    shortest = min(int(ticks[-1]) - int(ticks[0]) for ticks in (ticks_a, ticks_b))
    if overlap <= 0 or 2 * overlap < shortest:
        return False
    first, second = _cells(a), _cells(b)
    shared = first.keys() & second.keys()
    if 4 * len(shared) >= min(len(first), len(second)):  # a second export would repeat the values
        return 2 * sum(first[cell] != second[cell] for cell in shared) > len(shared)
    # The rows of one table, dealt into several files, fit together; devices on their own clocks do not.
    apart = min(_regularity(ticks_a), _regularity(ticks_b))
    return len(a.streams) == 1 or apart > max(0.8, _regularity(np.union1d(ticks_a, ticks_b)) + 0.2)


def _cells(rows: Rows) -> dict[tuple[int, str], float]:
    streams = (rows.streams[code] for code in rows.codes.tolist())
    return dict(zip(zip(rows.times.tolist(), streams, strict=True), rows.values.tolist(), strict=True))


def _regularity(ticks: Ints) -> float:
    """The share of steps that are near the usual one."""
    steps = np.diff(ticks)
    return float(np.mean(np.abs(steps - np.median(steps)) <= 0.1 * np.median(steps)))
