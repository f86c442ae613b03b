"""Window results as PCollections of rows, and as a folder of Parquet tables."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.utils.timestamp import Timestamp

from beam_correl.core import Clock, Group, InputError
from beam_correl.core.paths import Location, absolute
from beam_correl.dataflow.batch.finishing import Finish
from beam_correl.dataflow.batch.scratch import Kept, Scratch
from beam_correl.model.results import WindowResult
from beam_correl.report.files import discard_report, finish_run
from beam_correl.store.folder import Folder
from beam_correl.store.guard import RESULTS, guard
from beam_correl.store.lock import locked
from beam_correl.store.output import OutputFolder
from beam_correl.store.progress import live_progress
from beam_correl.store.replacing import NEW, finish_replacing, nothing_to_replace_with, replace_results
from beam_correl.store.sharing import split_latest
from beam_correl.store.tables import COLUMNS, REJECTED, TABLES, GroupResult, to_table
from beam_correl.ticks.sequencer import Rejected

_FIELD_TYPES = {"time": Timestamp, "string": str | None, "int64": int | None, "float64": float | None}
_BUFFERED_ROWS = 1_000_000


def _row_type(name: str, table: str) -> Any:
    fields = [(column, _FIELD_TYPES[kind]) for column, kind in (COLUMNS[table] | {"group": "string"}).items()]
    row_type = NamedTuple(name, fields)  # type: ignore[misc]
    beam.coders.registry.register_coder(row_type, beam.coders.RowCoder)
    return row_type


AssignmentRow = _row_type("AssignmentRow", "assignments")
ClusterRow = _row_type("ClusterRow", "clusters")
WindowRow = _row_type("WindowRow", "windows")
EventRow = _row_type("EventRow", "events")
RejectedRow = _row_type("RejectedRow", REJECTED)
_ROW_TYPES = dict(zip(TABLES, (AssignmentRow, ClusterRow, WindowRow, EventRow, AssignmentRow), strict=True))


@dataclass(frozen=True)
class BatchEnd:
    """What `WriteTables` needs to leave a checkpoint."""

    finish: Finish
    folded: beam.PCollection  # the results, and among them how each group ended


class Tables(Mapping[str, beam.PCollection]):
    """The result tables, by attribute or by name: assignments, clusters, windows, events and latest.

    `rejected` is one more. A bounded input rejects nothing, and does not list it when iterated.

    Making rows costs more than finding clusters, so a table joins the graph when it is first asked for.
    `results` holds (group, WindowResult): a whole window per element, which is what `WriteTables` takes.
    """

    def __init__(
        self,
        results: beam.PCollection,
        label: str,
        rejected: beam.PCollection | None = None,
        end: BatchEnd | None = None,
    ) -> None:
        self.results, self._rejected = results, rejected
        results.batch_end = end  # it goes with the very results that it follows from, and no others
        self._names = TABLES if rejected is None else (*TABLES, REJECTED)
        self._table = cache(lambda name: _rows_of(results, rejected, name, label))

    def __getitem__(self, name: str) -> beam.PCollection:
        if name not in (*TABLES, REJECTED):
            raise KeyError(name)
        return self._table(name)

    def __getattr__(self, name: str) -> beam.PCollection:
        if name not in (*TABLES, REJECTED):
            raise AttributeError(name)
        return self._table(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __or__(self, transform: beam.PTransform) -> Any:
        is_writer = isinstance(getattr(transform, "transform", transform), WriteTables)  # it may have a label
        if is_writer and self._rejected is not None:
            return (self.results, self._rejected) | transform
        return self.results | transform


def _rows_of(
    results: beam.PCollection, rejected: beam.PCollection | None, table: str, label: str
) -> beam.PCollection:
    producer = (
        re.split("/OrderedFold|/Results$", results.producer.full_label)[0] if results.producer else label
    )
    if table == REJECTED:
        source, rows = (results, _no_rows) if rejected is None else (rejected, _rejected_rows)
        return source | f"{producer}.{table}" >> beam.FlatMap(rows).with_output_types(RejectedRow)
    return results | f"{producer}.{table}" >> beam.FlatMap(_rows, table).with_output_types(_ROW_TYPES[table])


def _no_rows(_: Any) -> list[Any]:
    return []


def _rejected_rows(element: tuple[bool, Rejected]) -> list[Any]:
    _, rejected = element
    return [RejectedRow(rejected.record, rejected.reason, rejected.group)]


def _rows(element: GroupResult, table: str) -> Iterator[Any]:
    group, result = element
    rows, columns = to_table(table, [element], result.clock, grouped=False), []
    for name, kind in COLUMNS[table].items():
        if kind == "time" and rows.num_rows:
            time = rows[name].cast(pa.int64())[0].as_py()
            stamp = Timestamp(seconds=time) if result.clock is Clock.TICKS else Timestamp(micros=time // 1000)
            columns.append([stamp] * rows.num_rows)
        else:
            columns.append(rows[name].to_pylist())
    return map(_ROW_TYPES[table], *columns, [group] * rows.num_rows)


class WriteTables(beam.PTransform):
    """Writes `CorrelCluster`'s tables to a folder, as the command does: `tables | WriteTables(folder)`.

    A bounded input also leaves a checkpoint, the `transforms` table and what a report needs.

    `resume` accepts a folder that holds results: for a job that is restored from its engine's checkpoint, or whose
    `ReadArchive` has `resume_from`. Windows that are there already are not written again.

    `overwrite` is for a bounded input. The job writes aside, and its last step replaces the folder's results,
    so they stand if it fails.
    """

    def __init__(self, output: Location, resume: bool = False, overwrite: bool = False) -> None:
        super().__init__()
        self._location, self._resume, self._overwrite = absolute(output), resume, overwrite

    def expand(self, inputs: Any) -> beam.PCollection:
        results, rejected = inputs if isinstance(inputs, tuple) else (inputs, None)
        root = Folder(self._location)
        guard(root, RESULTS, overwrite=self._resume or self._overwrite)
        if self._overwrite and (self._resume or not results.is_bounded):
            raise InputError("`overwrite=True` is for a bounded input, and does not go with `resume=True`.")
        if not results.is_bounded:
            if rejected is not None:
                _ = rejected | "WriteRejected" >> beam.ParDo(_WriteRejectedFn(self._location))
            return results | "Write" >> beam.ParDo(_WriteFn(self._location))
        is_aside, end = self._overwrite and RESULTS.is_in(root), getattr(results, "batch_end", None)
        if is_aside:
            (root / NEW).remove()
        if end and end.finish.resume_from == self._location:
            _go_back_to_checkpoint(OutputFolder(root))
        scratch = Scratch(self._location)
        wait = beam.CombineGlobally(beam.combiners.ToListCombineFn())
        return (
            (end.folded if end else results)
            | "Write" >> beam.ParDo(_WriteFn(self._location, NEW if is_aside else None, scratch))
            | "Wait" >> (wait if is_aside else wait.without_defaults())
            | "Finish" >> beam.Map(_finish, self._location, is_aside, scratch, end and end.finish)
            | "Settle" >> beam.Reshuffle()  # so that no retry of that step finds its files gone
            | "Tidy" >> beam.FlatMap(lambda _: scratch.remove())
        )


def _go_back_to_checkpoint(output: OutputFolder) -> None:
    """A run that was killed may have written windows from other data."""
    if output.checkpoints.exists():
        with locked(output.checkpoints.folder, output.root.location):
            checkpoint = output.checkpoints.load(parts=False)
            output.discard_from(checkpoint.sequences, live_progress(checkpoint).rejected)
            split_latest(output.root / "latest")  # or several workers would do that at once


def _finish(
    written: list[Any], location: str, is_aside: bool, scratch: Scratch, finish: Finish | None
) -> int:
    """It may be a retry, so each step may have been taken."""
    root = Folder(location)
    last_words = [scratch.load(one) for one in written if isinstance(one, Kept)]
    if is_aside and len(written) == len(last_words):
        scratch.remove()
        raise nothing_to_replace_with(root)
    finish_replacing(root)
    is_aside = is_aside and OutputFolder(root / NEW).holds_windows()
    output = OutputFolder(root / NEW if is_aside else root)
    record = finish.leave(output, last_words) if finish and last_words else None
    if is_aside or record:
        discard_report(location)
    if is_aside:
        replace_results(root)
    if record:
        finish_run(location, record, with_page=False)
    return len(written)


class _WriteFn(beam.DoFn):
    """It may write aside, `within` the folder.

    With `scratch`, a last step waits for it. It then gives a 1 for a bundle that has results, and keeps all else there.
    """

    def __init__(self, location: str, within: str | None = None, scratch: Scratch | None = None) -> None:
        super().__init__()
        self._location, self._within, self._scratch = location, within, scratch

    def setup(self) -> None:
        root = Folder(self._location)
        self._output, self._is_prepared = OutputFolder(root / self._within if self._within else root), False

    def start_bundle(self) -> None:
        self._results: list[GroupResult] = []
        self._rows = 0

    def process(self, element: tuple[Group, Any]) -> list[Any]:
        group, result = element
        if self._scratch and not isinstance(result, WindowResult):
            return [self._scratch.keep(result)]
        is_first = not self._results
        if not self._is_prepared:
            self._output.prepare(result.clock, grouped=group is not None)
            self._is_prepared = True
        self._results.append(element)
        self._rows += len(result.assignments.streams)
        if self._rows >= _BUFFERED_ROWS:
            self.finish_bundle()
        return [1] if self._scratch and is_first else []

    def finish_bundle(self) -> None:
        self._output.write(self._results)
        self.start_bundle()


class _WriteRejectedFn(beam.DoFn):
    def __init__(self, location: str) -> None:
        super().__init__()
        self._location = location

    def start_bundle(self) -> None:
        self._records: dict[bool, list[Rejected]] = {}

    def process(self, element: tuple[bool, Rejected]) -> None:
        is_grouped, record = element
        self._records.setdefault(is_grouped, []).append(record)

    def finish_bundle(self) -> None:
        for is_grouped, records in self._records.items():
            OutputFolder(self._location).write_rejected(records, is_grouped)
