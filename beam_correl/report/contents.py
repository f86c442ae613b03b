"""What a page is made from: a run's tables, and its record of what the tables do not say."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import pyarrow as pa

from beam_correl.core import Clock, Group
from beam_correl.core.options import flag
from beam_correl.read.options import ReadOptions
from beam_correl.report.outcome import Outcome
from beam_correl.report.sketch import PART, Album, Sketch, SketchedResult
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


RECORD = "_report.bin"


@dataclass(frozen=True)
class Contents:
    clock: Clock
    read: Reader  # a table's rows in some windows or all, with some columns or all
    sketches: Callable[[Group], Sequence[Sketch]]  # of earlier windows
    record: RunRecord
    rejected: pa.Table | None = None

    @classmethod
    def of_folder(cls, location: str) -> "Contents":
        stored = StoredResults(location)
        root, checkpoints = stored.output.root, stored.output.checkpoints
        checkpoint = checkpoints.load(parts=False) if checkpoints.exists() else Checkpoint({})
        record = root.load(RECORD) if RECORD in root.names() else RunRecord()

        def sketches(group: Group) -> Sequence[Sketch]:
            files = checkpoint.models[group].parts if group in checkpoint.models else {}
            try:
                parts = {
                    name: checkpoints.folder.load(files[name]) for name in files if name.startswith(PART)
                }
            except FileNotFoundError:  # a run at work has moved on since the head was read
                parts = checkpoints.load().models[group].parts
            return Album().restored(parts).sketches

        # Older pyarrow cannot read a file that has no row groups.
        notes = list(dict.fromkeys([*stored.notes, *(record.notes or ())]))
        rejected = [file.read() for file in stored.output.files("rejected") if file.num_row_groups]
        return cls(
            stored.clock,
            stored.read,
            sketches,
            replace(record, settings=checkpoint.settings or record.settings, notes=notes or record.notes),
            pa.concat_tables(rejected) if rejected else None,
        )

    @classmethod
    def of_tables(
        cls, tables: Mapping[str, pa.Table], checkpoint: Checkpoint, record: RunRecord
    ) -> "Contents":
        def read(table: str, as_of: Collection[int] | None, columns: Sequence[str] | None) -> pa.Table:
            return in_windows(tables[table] if columns is None else tables[table].select(columns), as_of)

        def sketches(group: Group) -> Sequence[Sketch]:
            return (
                Album()
                .restored(checkpoint.models[group].parts if group in checkpoint.models else {})
                .sketches
            )

        return cls(clock_of(tables["windows"].schema), read, sketches, record, tables.get(REJECTED))
