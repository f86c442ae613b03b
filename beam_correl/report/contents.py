"""What a page is made from: a run's tables, and its record of what the tables do not say."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from beam_correl.core import Clock, Group
from beam_correl.core.options import flag
from beam_correl.model.ccr.forms import FactorCcr
from beam_correl.read.options import ReadOptions
from beam_correl.report import strips
from beam_correl.report.labels import Labels, Sheet
from beam_correl.report.outcome import Outcome
from beam_correl.report.sketch import NOTABLE_PART, PART, Album, Notable, Sketch, SketchedResult
from beam_correl.store.changes import Reader
from beam_correl.store.checkpoint import Checkpoint
from beam_correl.store.results import StoredResults, in_windows
from beam_correl.store.tables import REJECTED, clock_of

_URI = re.compile(r"(?P<scheme>\w://)(?:\S*@)?(?P<place>[^\s?#]*)(?:[?#]\S*)?")


@dataclass(frozen=True, eq=False)
class RunRecord:
    """It holds no input's location and no runner's or broker's setting, as those can carry secrets."""

    settings: dict[str, Any] = field(default_factory=dict)
    reading: dict[str, str] = field(default_factory=dict)  # by flag; only what was given
    notes: list[str] | None = None
    latest: dict[Group, Sketch] = field(default_factory=dict)

    @classmethod
    def of(cls, outcome: Outcome, reading: ReadOptions, notes: list[str]) -> "RunRecord":
        given = {
            one.metadata["flag"] or flag(one.name): ", ".join(value) if isinstance(value, tuple) else value
            for one in fields(reading)
            if (value := getattr(reading, one.name)) != one.default
        }
        sketches = {
            group: result.sketch
            for group, result in outcome.latest.items()
            if isinstance(result, SketchedResult)
        }
        return cls(outcome.options.settings(), given, [without_credentials(note) for note in notes], sketches)


def without_credentials(text: str) -> str:
    """Drop the user, password and query of every URI in a text."""
    return _URI.sub(r"\g<scheme>\g<place>", text)


RECORD, LABELS = "_report.bin", "_stream_labels.bin"

_Parts = Callable[[Group, Callable[[str], bool]], dict[str, Any]]


@dataclass(frozen=True)
class Contents:
    clock: Clock
    read: Reader  # a table's rows in some windows or all, with some columns or all
    _parts: _Parts  # those of a group's snapshot whose names pass a test
    record: RunRecord
    rejected: pa.Table | None = None
    sheet: Sheet | None = None  # of labels

    @classmethod
    def of_folder(cls, location: str) -> "Contents":
        stored = StoredResults(location)
        root, checkpoints = stored.output.root, stored.output.checkpoints
        checkpoint = checkpoints.load(parts=False) if checkpoints.exists() else Checkpoint({})
        record = root.load(RECORD) if RECORD in root.names() else RunRecord()

        def parts(group: Group, is_wanted: Callable[[str], bool]) -> dict[str, Any]:
            try:
                files = _parts_of(checkpoint, group, is_wanted)
                return {name: checkpoints.part(group, file) for name, file in files.items()}
            except FileNotFoundError:  # a run at work has moved on since the head was read
                return _parts_of(checkpoints.load(), group, is_wanted)

        record = replace(
            record,
            settings=checkpoint.settings or record.settings,
            notes=list(dict.fromkeys([*stored.notes, *(record.notes or ())])) or record.notes,
        )
        # Older pyarrow cannot read a file that has no row groups.
        rejected = [file.read() for file in stored.output.files("rejected") if file.num_row_groups]
        sheet = root.load(LABELS) if LABELS in root.names() else None
        return cls(
            stored.clock, stored.read, parts, record, pa.concat_tables(rejected) if rejected else None, sheet
        )

    @classmethod
    def of_tables(
        cls, tables: Mapping[str, pa.Table], checkpoint: Checkpoint, record: RunRecord
    ) -> "Contents":
        clock = clock_of(tables["windows"].schema)
        return cls(clock, reader_of(tables), partial(_parts_of, checkpoint), record, tables.get(REJECTED))

    def labelled(self, sheet: Sheet) -> "Contents":
        """With these labels in place of any that were kept. Refuses labels that do not fit the streams."""
        contents = replace(self, sheet=sheet)
        _ = contents.labels
        return contents

    @cached_property
    def labels(self) -> Labels | None:
        if self.sheet is None:
            return None
        columns = (self.read(table, None, ["stream"])["stream"] for table in ("assignments", "latest"))
        streams = {name for column in columns for name in column.unique().to_pylist()}
        return Labels.of(self.sheet, streams) if streams else None

    def sketches(self, group: Group) -> list[Sketch]:
        parts = self._parts(group, lambda name: name.startswith((PART, NOTABLE_PART)))
        latest = [self.record.latest[group]] if group in self.record.latest else []
        return [*Album().restored(parts).sketches, *Notable.restored(parts).sketches, *latest]

    def segments(self, group: Group) -> list[FactorCcr | strips.Strip]:
        """The newest segments' values, in order and with none missing between them."""
        parts = self._parts(group, lambda name: name.startswith(strips.PART) or name.lstrip("-").isdigit())
        trail = [strip for _, strip in strips.restored(parts)]
        ring = strips.in_rows([parts[n] for n in sorted(parts, key=_number) if not n.startswith(strips.PART)])
        newest = self.record.latest[group].newest if group in self.record.latest else None
        return [*trail, *ring, *([newest] if newest else [])] if ring else []


def _number(part: str) -> int:
    return int(part.removeprefix(strips.PART))


def _parts_of(checkpoint: Checkpoint, group: Group, is_wanted: Callable[[str], bool]) -> dict[str, Any]:
    parts = checkpoint.models[group].parts if group in checkpoint.models else {}
    return {name: part for name, part in parts.items() if is_wanted(name)}


def reader_of(tables: Mapping[str, pa.Table]) -> Reader:
    def read(table: str, as_of: Collection[int] | None, columns: Sequence[str] | None) -> pa.Table:
        return in_windows(tables[table] if columns is None else tables[table].select(columns), as_of)

    return read
