"""An archive in parts that different workers can read, with the result that one reader would get.

What a file's first rows show, such as a code for gaps, also holds for the files after it. Nearly always the first
file shows it all. So every file is tried against that, and only from the first that differs are they taken in turn.
"""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

from beam_correl.core import Batch, Group, InputError, Notes
from beam_correl.read.archive import decoded
from beam_correl.read.files import File
from beam_correl.read.formats import reading
from beam_correl.read.formats.delimited import DelimitedTable
from beam_correl.read.formats.parquet import ParquetTable
from beam_correl.read.inputs import Inputs
from beam_correl.read.sort import Deferred

_BLOCK_BYTES = 2 * 2**20  # a worker has one core, so larger blocks would only take memory

RowGroups = list[range | None]  # a file's parts; None is all of it


class PartNotes(Notes):
    """Keeps its topics, so that the notes of all parts can be made into one."""

    def __init__(self) -> None:
        super().__init__()
        self.topics: dict[str, str] = {}

    def add(self, topic: str, sentence: str) -> None:
        self.topics.setdefault(topic, sentence)


@dataclass(frozen=True)
class Split:
    inputs: Inputs
    number: int  # of its file
    row_groups: range | None = None

    def batches(self) -> Iterator[tuple[Group, Batch, int]]:
        """In the order of their rows, each with the number of its table within the file."""
        tables: dict[str, int] = {}
        with closing(self.inputs):
            for table, decoder in self.inputs.tables():
                if isinstance(table, ParquetTable) and self.row_groups:
                    table.row_groups = self.row_groups
                if isinstance(table, DelimitedTable):
                    table.least_block_bytes = _BLOCK_BYTES
                number = tables.setdefault(table.name, len(tables))
                with reading(table.name):
                    for group, batch in decoded(table, decoder):
                        yield group, batch.load() if isinstance(batch, Deferred) else batch, number


def tried(one: Inputs) -> RowGroups | None:
    """The parts of a file that is `alone`, or None if it shows something new."""
    before = one.learnt
    try:
        with closing(one):
            row_groups, _ = _sniffed(one, one.items[0])  # type: ignore[arg-type]
    except InputError:  # the other files may explain it
        return None
    return row_groups if one.learnt == before else None


def splits(inputs: Inputs, trials: dict[int, RowGroups | None]) -> Iterator[Split]:
    """`trials` has what each file gave when it was `tried`."""
    is_as_tried = True
    for number, file in enumerate(inputs.items):
        assert isinstance(file, File)
        one, row_groups = inputs.alone(file, PartNotes()), trials[number]
        is_as_tried &= row_groups is not None
        if row_groups is None or not is_as_tried:
            row_groups, columns = _sniffed(inputs, file)
            one = one.alone(file, PartNotes(), columns)
        yield from (Split(one, number, some) for some in row_groups)


def _sniffed(inputs: Inputs, file: File) -> tuple[RowGroups, list[str]]:
    with closing(inputs.tables([file])) as tables:  # type: ignore[type-var]
        for table, decoder in tables:
            # Row numbers, and the hour that comes twice when clocks go back, depend on the rows before.
            stands_alone = decoder.layout.times and not decoder.recipe.times.zone
            return [*table.parts()] if isinstance(table, ParquetTable) and stands_alone else [
                None
            ], table.columns
    return [None], []
