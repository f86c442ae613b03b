"""An archive's files and row groups → pieces."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam

from beam_correl.core import InputError
from beam_correl.dataflow import metrics
from beam_correl.dataflow.batch.cutting import ByGroup, Passing, Remarks
from beam_correl.dataflow.batch.pieces import keep_piece
from beam_correl.dataflow.batch.scratch import Scratch
from beam_correl.dataflow.fold import Action, Turn
from beam_correl.read.archive import Archive, open_archive
from beam_correl.read.inputs import Inputs
from beam_correl.read.options import ReadOptions
from beam_correl.read.recipe import Recipe
from beam_correl.read.splits import PartNotes, Split, splits, tried
from beam_correl.store.checkpoint import Checkpoint
from beam_correl.store.output import OutputFolder
from beam_correl.store.progress import ARCHIVE, LIVE, LiveProgress, live_progress
from beam_correl.store.run import earlier_recipe

_TABLES_PER_FILE = 2**20


@dataclass(frozen=True)
class Source:
    inputs: list[str]
    options: ReadOptions
    resume_from: str | None = None

    def open(self) -> Archive:
        earlier = earlier_recipe(OutputFolder(self.resume_from), True) if self.resume_from else None
        return open_archive(self.inputs, self.options, earlier)


@dataclass(frozen=True)
class _Opened:
    inputs: Inputs | None  # None if one worker must read it all, as it must a zip of several files
    recipe: Recipe
    notes: list[str]


class ReadPieces(beam.PTransform):
    """Gives (group, Piece) and `Remarks`; and for a resumed group, its Kept progress and its `Passing` model."""

    def __init__(self, source: Source, scratch: Scratch) -> None:
        super().__init__()
        self._source, self._scratch = source, scratch

    def expand(self, start: beam.pvalue.PBegin) -> Any:
        source, scratch = self._source, self._scratch
        return (
            start
            | beam.Impulse()
            | "Open" >> beam.FlatMap(_open, source)
            | "SpreadFiles" >> beam.Reshuffle()
            | "Try" >> beam.Map(_try)
            | "Together" >> beam.GroupByKey()
            | "Split" >> beam.FlatMap(_split, source, scratch)
            | "SpreadSplits" >> beam.Reshuffle()
            | "Parse" >> beam.FlatMap(_parse, source, scratch).with_output_types(ByGroup)
        )


def _open(_: bytes, source: Source) -> Iterator[Any]:
    with source.open() as archive:
        inputs = archive.inputs
        yield _Opened(inputs if archive.is_in_shared_files else None, archive.recipe, archive.notes)
        for number, file in enumerate(inputs.items if archive.is_in_shared_files else ()):
            yield number, inputs.alone(file, PartNotes())  # type: ignore[arg-type]


def _try(element: Any) -> tuple[int, Any]:
    return 0, element if isinstance(element, _Opened) else (element[0], tried(element[1]))


def _split(element: tuple[int, Iterable[Any]], source: Source, scratch: Scratch) -> Iterator[Any]:
    found = list(element[1])
    (opened,) = (one for one in found if isinstance(one, _Opened))
    checkpoints = OutputFolder(source.resume_from).checkpoints if source.resume_from else None
    earlier = checkpoints.load() if checkpoints and checkpoints.exists() else Checkpoint({})
    groups, sequencers = earlier.progress.get("groups", {}), live_progress(earlier).sequencers
    if any((group is None) != (opened.recipe.layout.group is None) for group in groups):
        raise InputError("`group_column` must be given in every run on this folder, or in none.")
    yield from (
        splits(opened.inputs, dict(one for one in found if one is not opened)) if opened.inputs else [None]
    )

    recipes = earlier.progress.get("recipes", {}) | {ARCHIVE: opened.recipe}
    progress: dict[str, Any] = earlier.progress | {"groups": {}, "recipes": recipes}
    yield None, Remarks(False, {note: note for note in opened.notes}, progress)
    for group in {*groups, *sequencers}:
        held = LiveProgress(sequencers={group: sequencers[group]} if group in sequencers else {})
        own = Checkpoint({}, {"groups": {group: groups[group]} if group in groups else {}, LIVE: held})
        yield group, scratch.keep(own)
    for group, snapshot in earlier.models.items():
        yield group, Passing(scratch.keep(Turn(group, earlier.sequences[group], Action.RESTORE, snapshot)))


def _parse(element: Any, source: Source, scratch: Scratch) -> Iterator[Any]:
    if element is None:
        with source.open() as archive:
            yield from _read(Split(archive.inputs, 0), scratch)
            yield None, Remarks(notes={note: note for note in archive.notes})
    else:
        yield from _read(element, scratch) if isinstance(element, Split) else [element]


def _read(split: Split, scratch: Scratch) -> Iterator[Any]:
    pieces: list[Any] = []
    file, row_group = (split.number + 1) * _TABLES_PER_FILE, split.row_groups.start if split.row_groups else 0
    with scratch.file() as write:
        for group, batch, table in split.batches():
            if batch.values.size:
                pieces.append((group, keep_piece(write, batch, (file + table, row_group, len(pieces)))))
                metrics.VALUES_READ.inc(batch.values.size)
    yield from pieces
    notes = split.inputs.notes
    yield None, Remarks(bool(pieces), notes.topics if isinstance(notes, PartNotes) else {})
