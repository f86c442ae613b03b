"""`cluster(frame)`: the same job as the command, on a table in memory."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import pyarrow as pa

from beam_correl.core.errors import InputError
from beam_correl.core.options import Options
from beam_correl.dataflow.job import LocalJob
from beam_correl.io.checkpoint import Checkpoint
from beam_correl.io.outcome import Outcome
from beam_correl.io.sources import ReadOptions, open_table
from beam_correl.io.stored import neighbour_rows
from beam_correl.io.tables import TABLES, to_table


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
        return _like(self.latest, pa.Table.from_pylist(rows))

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
    read_options = ReadOptions(
        **{f.name: settings.pop(f.name) for f in fields(ReadOptions) if f.name in settings}
    )
    if unknown := sorted(settings.keys() - {field.name for field in fields(Options)}):
        raise InputError(f"Unknown option: {', '.join(unknown)}.")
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
    tables = {table: _like(frame, pa.concat_tables(some)) for table, some in pieces.items()}
    return Result(**tables, options=options, notes=notes, _checkpoint=job.checkpoint())


def _like(frame: Any, table: pa.Table) -> Any:
    library = type(frame).__module__.partition(".")[0]
    if library == "polars":
        return sys.modules["polars"].from_arrow(table)
    return table.to_pandas() if hasattr(frame, "iloc") else table
