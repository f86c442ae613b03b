"""`cluster(frame)`: the same job as the command, on a table in memory."""

import html
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from beam_correl.core.options import Options, refuse_unknown, take_options
from beam_correl.dataflow.job import LocalJob
from beam_correl.read.archive import open_table
from beam_correl.read.options import ReadOptions
from beam_correl.report.contents import Contents, RunRecord
from beam_correl.report.document import render
from beam_correl.report.labels import read_labels
from beam_correl.store.checkpoint import Checkpoint
from beam_correl.store.frames import converted, library_of
from beam_correl.store.neighbourhood import neighbour_rows
from beam_correl.store.outcome import Outcome
from beam_correl.store.tables import TABLES, to_table


@dataclass(frozen=True, repr=False)
class Result:
    """The result tables, of the same kind as the input: pandas, polars or Arrow."""

    assignments: Any
    clusters: Any
    windows: Any
    events: Any
    latest: Any
    options: Options
    notes: list[str]  # what the command's closing summary would point out
    _checkpoint: Checkpoint
    _source: Contents

    def neighbours(
        self,
        stream: str | None = None,
        *,
        top: int = 10,
        match: str | Sequence[str] = (),
        group: str | None = None,
    ) -> Any:
        """In the latest window: the streams that correlate most and least with one, or the strongest pairs."""
        rows, _ = neighbour_rows(
            self._checkpoint, stream, top, [match] if isinstance(match, str) else match, group
        )
        return converted(pa.Table.from_pylist(rows), library_of(self.latest))

    def save_report(
        self,
        path: str | os.PathLike[str],
        *,
        stream_labels: Mapping[str, str] | str | os.PathLike[str] | None = None,
        group: str | None = None,
    ) -> None:
        """Write the HTML report. `stream_labels` maps streams to labels, or names a CSV file that does."""
        if isinstance(stream_labels, str | os.PathLike):
            stream_labels = read_labels(stream_labels)
        elif stream_labels is not None:
            # `label == label` is false for NaN, which is how pandas says that there is none.
            pairs = stream_labels.items()
            stream_labels = {
                str(name): str(label) for name, label in pairs if label is not None and label == label
            }
        Path(path).write_bytes(render(self._source, stream_labels, group))

    def _repr_html_(self) -> str | None:
        """The report, in a frame whose scripts cannot reach the notebook."""
        if not len(self.latest):
            return None
        page = html.escape(render(self._source).decode())
        style = "width: 100%; height: 800px; border: 1px solid #ddd"
        return f'<iframe sandbox="allow-scripts" title="beam-correl report" style="{style}" srcdoc="{page}"></iframe>'

    def __getitem__(self, table: str) -> Any:
        if table not in TABLES:
            raise KeyError(table)
        return getattr(self, table)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{table}: {len(self[table]):,} rows" for table in TABLES)
        return "\n".join([f"Result({sizes})", *self.notes])


def cluster(frame: Any, options: Options | None = None, **settings: Any) -> Result:
    """Cluster the streams of a pandas, polars or Arrow table, wide or long.

    `settings` are the fields of `Options` and `ReadOptions`: the command's flags, with underscores.

        result = beam_correl.cluster(prices, horizon=252, transform="log-return")
        result.latest.groupby("cluster").stream.agg(list)
    """
    read_options = take_options(settings, ReadOptions)
    refuse_unknown(settings, Options)
    options = Options(**{"horizon": None, **(options.settings() if options else {}), **settings})
    job, outcome, grouped = LocalJob(options), Outcome(options), read_options.group_column is not None
    pieces: dict[str, list[pa.Table]] = {table: [] for table in TABLES}
    with open_table(frame, read_options) as archive:
        for results in job.run(archive.batches()):
            outcome.add(results)
            results.sort(key=lambda pair: pair[0] or "")
            for table, some in pieces.items():
                some.append(to_table(table, results, archive.clock, grouped))
        notes = archive.notes + outcome.notes(job.feed)
    arrow, checkpoint = {table: pa.concat_tables(some) for table, some in pieces.items()}, job.checkpoint()
    source = Contents.of_tables(arrow, checkpoint, RunRecord.of(outcome, read_options, notes))
    tables = {table: converted(rows, library_of(frame)) for table, rows in arrow.items()}
    return Result(**tables, options=options, notes=notes, _checkpoint=checkpoint, _source=source)
