"""Live messages (JSON objects, or lines of CSV) as batches in their order of arrival.

Messages are parsed many at a time. Only when that fails are they looked at apart, to find the bad ones.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from beam_correl.core import Batch, Block, Group, InputError, arrow, quoted, select
from beam_correl.read.columns import Columns
from beam_correl.read.decode import Decoder
from beam_correl.read.formats.delimited import Dialect
from beam_correl.read.formats.json_text import parse_messages
from beam_correl.read.formats.table import SAMPLE_ROWS, ArrowTable, Chunk
from beam_correl.read.layout import with_new_streams
from beam_correl.read.options import DoubtError, ReadOptions
from beam_correl.read.recipe import Recipe, Sniffer
from beam_correl.read.times import TimeForm
from beam_correl.ticks.sequencer import Rejected

_WHERE = "the record"
_LONGEST_RECORD = 100_000  # characters that the `rejected` table keeps
_FEWEST_TO_SNIFF = 3  # waiting for them delays nothing, as no window has fewer ticks

Lane = str | None  # a part of the input with an order of its own; None if there is only one


@dataclass(frozen=True, eq=False)
class Messages:
    """Consecutive ones of one lane."""

    texts: list[bytes]
    lane: Lane = None
    dialect: Dialect | None = None  # if they are lines of CSV


@dataclass(eq=False)
class Parsed:
    lane: Lane = None
    batches: list[tuple[Group, Batch]] = field(default_factory=list)
    rejected: list[Rejected] = field(default_factory=list)

    def reject(self, message: bytes, problem: object) -> None:
        text = message[:_LONGEST_RECORD].decode(errors="backslashreplace")
        reason = f"malformed: {problem}".removesuffix(".").encode(errors="backslashreplace").decode()
        self.rejected.append(Rejected(text, reason))

    def lose(self, place: str, what: str) -> None:
        """For records that went before they could be read."""
        self.rejected.append(Rejected(place.encode(errors="backslashreplace").decode(), f"lost: {what}"))


class MessageReader:
    """Reads one source. It never raises for a bad message, and passes over blank ones.

    Messages wait in `unread` until they show a recipe, as the first rows of a file would: `1.200` or `01/02/2024`
    means nothing until another value tells how it is written. `earlier` is the recipe of a run before this one.
    """

    def __init__(
        self, options: ReadOptions, earlier: Recipe | None = None, unread: Sequence[Messages] = ()
    ) -> None:
        self._options, self._earlier, self.unread = options, earlier, list(unread)
        self.recipe: Recipe | None = None
        self.doubt: str | None = None  # why messages are waiting, if an option would settle it
        self._decoder: Decoder | None = None

    def adopt(self, recipe: Recipe) -> None:
        if recipe.given is None:  # format 1 kept only what the options did not say
            pattern = TimeForm.given(self._options).pattern
            recipe = replace(
                recipe, times=replace(recipe.times, pattern=pattern), decimal=self._options.decimal
            )
        self.recipe, self._decoder, self.doubt = recipe, Decoder(recipe, self._options), None

    def forget(self, streams: set[str]) -> None:
        """Wide JSON has a field for every stream. One that comes again is found as any new one is."""
        if (recipe := self.recipe) and self._decoder and not (recipe.layout.keys or recipe.delimiter):
            layout = recipe.layout
            keep = np.array([name not in streams for name in layout.names], bool)
            values, names = select(layout.values, keep), select(layout.names, keep)
            if 0 < len(values) < len(keep) and not layout.own_times:
                self.adopt(replace(recipe, layout=replace(layout, values=values, names=names)))

    def read(self, messages: Messages | None = None, *, wait: bool = True) -> list[Parsed]:
        """Those of these messages, and of the waiting ones, that can now be read. Without `wait`, all of them."""
        if messages and (texts := [text for text in messages.texts if text and not text.isspace()]):
            last = self.unread[-1] if self.unread else None
            if last and (last.lane, last.dialect) == (messages.lane, messages.dialect):
                texts = self.unread.pop().texts + texts
            self.unread.append(replace(messages, texts=texts))
        wait &= sum(len(some.texts) for some in self.unread) < SAMPLE_ROWS
        read: list[Parsed] = []
        with suppress(DoubtError):
            while self.unread and (self._decoder or self._sniff(wait)):
                read.append(self._read(self.unread[0], wait))
                del self.unread[0]
        return read

    def _read(self, messages: Messages, wait: bool) -> Parsed:
        parsed = Parsed(messages.lane)
        texts, table = self._table(messages, parsed)
        if texts:
            self._decode(table, texts, messages.dialect, parsed, wait)
        return parsed

    def _table(self, messages: Messages, parsed: Parsed) -> tuple[list[bytes], pa.Table]:
        """The messages that are well formed, and a table with a row for each."""
        if messages.dialect is None:
            return parse_messages(messages.texts, parsed.reject)
        values, numbers = (
            (self._decoder.layout.values, self._decoder.numbers) if self._decoder else ((), None)
        )
        return messages.dialect.parse_messages(messages.texts, values, numbers, parsed.reject)

    def _sniff(self, wait: bool) -> bool:
        """Find the recipe from the waiting messages. Returns whether they can be read now, for good or ill."""
        dialect = self.unread[0].dialect
        texts = [text for some in self.unread if some.dialect == dialect for text in some.texts][:SAMPLE_ROWS]
        good, table = self._table(Messages(texts, None, dialect), Parsed())
        is_enough = sum(len(some.texts) for some in self.unread) - len(texts) + len(good) >= _FEWEST_TO_SNIFF
        if (
            good
            and wait
            and not (
                is_enough or self.recipe or (self._earlier and self._earlier.layout.fits(table.column_names))
            )
        ):
            return False
        try:
            self.adopt(self._sniffed(table, dialect))
        except DoubtError as doubt:
            self.doubt = str(doubt).removeprefix(f"{_WHERE}: ")
            return not wait
        except (InputError, pa.ArrowException, OverflowError):
            pass  # they are tried in smaller sets, as some may be good
        return True

    def _sniffed(self, table: pa.Table, dialect: Dialect | None) -> Recipe:
        # A field that few messages have is more likely a mistake than a column of names.
        usual = [
            name
            for name, column in zip(table.column_names, table.columns, strict=True)
            if dialect or not arrow.is_text(column.type) or 2 * arrow.to_texts(column).count("") <= len(table)
        ]
        if not usual or not len(table):
            raise InputError("it has no fields")
        sample = ArrowTable(_WHERE, table.select(usual), lambda _: _WHERE)
        sample.is_small, sample.delimiter = False, dialect.delimiter if dialect else None
        recipe = Sniffer(self._options, self.recipe or self._earlier).recipe(sample)
        recipe = replace(recipe, layout=self.recipe.layout) if self.recipe else recipe
        if not recipe.layout.times or recipe.layout.name not in ("wide", "long"):
            raise InputError("no field of times can be recognised. Name it with `time_column`")
        if recipe.times.clock is None:
            raise InputError("it has no readable time")
        return recipe

    def _decode(
        self, table: pa.Table, texts: list[bytes], dialect: Dialect | None, parsed: Parsed, wait: bool
    ) -> None:
        """Halve a table that cannot be read, until the messages at fault stand alone."""
        problems: dict[int, object] = {}
        try:
            if self._decoder is None:
                self.adopt(self._sniffed(table, dialect))
            parsed.batches += list(self._batches(Chunk(table, lambda _: _WHERE, problems.setdefault)))
        except (InputError, pa.ArrowException, OverflowError) as error:
            # The recipe lacks what these need: sniff them, and more.
            if wait and isinstance(error, DoubtError):
                self._decoder = None
                raise
            problems = dict.fromkeys(range(len(texts)), str(error).removeprefix(f"{_WHERE}: "))
            is_of_all = isinstance(error, DoubtError) and self._decoder is None
            if (half := len(texts) // 2) and not is_of_all:
                self._decode(table.slice(0, half), texts[:half], dialect, parsed, wait=False)
                self._decode(table.slice(half), texts[half:], dialect, parsed, wait=False)
                return
        for row in sorted(problems):
            parsed.reject(texts[row], problems[row])

    def _batches(self, chunk: Chunk) -> Iterator[tuple[Group, Batch]]:
        assert self._decoder
        recipe, present = self._decoder.recipe, set(chunk.table.column_names)
        layout = recipe.layout
        for name in (*layout.times, *layout.labels, *(layout.values if layout.keys else ())):
            if name not in present:
                raise InputError(f"it has no field {quoted(name)}")
        if not layout.keys and (new := sorted(present - layout.columns)):
            columns = Columns(ArrowTable(_WHERE, chunk.table.select(new)), {}, self._decoder.numbers)
            if (wider := with_new_streams(layout, columns, self._options)) is not layout:
                self.adopt(replace(recipe, layout=wider))
        for group, batch in self._decoder.decode(chunk):
            if isinstance(batch, Block):
                batch.values[np.isinf(batch.values)] = np.nan
            yield group, batch if isinstance(batch, Block) else batch.compact()


def shows_a_layout(messages: Messages, options: ReadOptions) -> bool:
    """Whether these have columns of times and of values."""
    reader = MessageReader(options)
    reader.read(messages, wait=False)
    return reader.recipe is not None or reader.doubt is not None
