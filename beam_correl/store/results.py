"""Read results back without Beam: a folder's tables, and the neighbours in its checkpoint."""

import difflib
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_correl.core import Block, Clock, Floats, Group, InputError, Ints, Names, Options
from beam_correl.core.arrow import filtered, numbers
from beam_correl.model import neighbours
from beam_correl.model.ccr.forms import Ccr, FactorCcr, Fading, combine, summarise
from beam_correl.model.ccr.window import Window
from beam_correl.model.correl import CorrelModel, SegmentCcr
from beam_correl.model.lags.alignment import delayed
from beam_correl.read.options import matches
from beam_correl.store.checkpoint import Checkpoint
from beam_correl.store.guard import ENGINE_SETTINGS
from beam_correl.store.output import OutputFolder
from beam_correl.store.progress import live_progress
from beam_correl.store.sharing import SHARED
from beam_correl.store.tables import clock_of, schema, widened
from beam_correl.ticks.feed import Feed
from beam_correl.ticks.segmenter import Segment, Segmenter

Row = dict[str, Any]
MAX_MATRIX_STREAMS = 2_000
NEIGHBOUR_COLUMNS = ("rank", "stream", "neighbour", "correlation", "same_cluster")


class StoredResults:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.output = OutputFolder(location)
        stored = next((file.schema_arrow for file in self.output.files("windows")), None)
        if stored is None:
            raise InputError(
                f"{self.output.root.location} holds no results. Make some with `beam-correl cluster`."
            )
        checkpoints = self.output.checkpoints
        self.notes = self.output.missing_files(checkpoints.load(parts=False)) if checkpoints.exists() else []
        self.clock: Clock = clock_of(stored)
        self.is_grouped = "group" in stored.names

    def read(
        self,
        table: str,
        as_of: Collection[int] | None = None,
        columns: Sequence[str] | None = None,
        **equal: str | None,
    ) -> pa.Table:
        """A table's rows, in the windows that closed at `as_of`, with these values in these columns."""
        whole = schema(table, self.clock, self.is_grouped)
        target = pa.schema([whole.field(name) for name in columns or whole.names], whole.metadata)
        pieces = [pa.Table.from_batches([], target)]
        for file in self.output.files(table):
            column = file.schema_arrow.get_field_index("as_of")
            for index in range(file.num_row_groups):
                if as_of is None or _may_hold(file.metadata.row_group(index).column(column), as_of):
                    rows = in_windows(widened(file.read_row_group(index, columns), target), as_of)
                    for name, value in equal.items():
                        rows = rows if value is None else rows.filter(pc.equal(rows[name], value))
                    pieces.append(rows)
        rows = pa.concat_tables(pieces)
        # Files that groups share lie among a group's own in no order.
        keys = [(name, "ascending") for name in ("group", "as_of") if name in rows.column_names]
        is_shared = any(name.startswith(SHARED) for name in (self.output.root / table).names())
        return rows.sort_by(keys) if is_shared and keys else rows

    def engine_settings(self) -> dict[str, Any]:
        folder = self.output.checkpoints.folder
        if ENGINE_SETTINGS not in folder.names():
            raise InputError(
                f"{self.output.root.location} does not say which options made it, as a pipeline of your own "
                "wrote it. Read its tables as Parquet."
            )
        return dict(folder.load(ENGINE_SETTINGS))

    def checkpoint(self) -> Checkpoint:
        if not self.output.checkpoints.exists():
            raise InputError(
                f"{self.output.root.location} has no checkpoint: a live job on an engine keeps none."
            )
        return self.output.checkpoints.load()


def _may_hold(column: Any, times: Collection[int]) -> bool:
    span = column.statistics
    return any(span.min_raw <= time <= span.max_raw for time in times)


def in_windows(rows: pa.Table, as_of: Collection[int] | None) -> pa.Table:
    return rows if as_of is None else filtered(rows, np.isin(numbers(rows["as_of"]), list(as_of)))


@dataclass(frozen=True)
class Neighbourhood:
    """A window, with each stream's cluster, or -1."""

    window: Window
    clusters: Ints
    is_provisional: bool = False
    lags: Ints | None = None  # each stream's, behind its medoid
    max_lag: int = 0

    def in_step(self) -> "Neighbourhood":
        """With each stream moved in time onto its medoid."""
        if self.lags is None or not self.lags.any():
            return self
        held, streams, first = self.window.held, self.window.streams, self.window.segments[0]
        values = delayed(held.values(np.arange(len(streams))), -self.lags, np.nan)
        window = Window([FactorCcr(Block(held.times, streams, values, first.clock), first.fading)])
        return Neighbourhood(window, self.clusters, self.is_provisional)

    def clustered(self) -> Ints:
        return np.flatnonzero(self.clusters >= 0)

    def matrices(self, patterns: Sequence[str]) -> tuple[Names, Floats, Floats]:
        """The names, correlations and covariances of the streams that match; by default, of those in a cluster."""
        return matrices(self.window, chosen_streams(self.window, patterns) if patterns else self.clustered())

    def neighbours(self, stream: str, top: int, match: Sequence[str]) -> list[Row]:
        """The `top` streams that correlate most with one, then the `top` that correlate least."""
        names = self.window.streams
        if stream not in names:
            raise unknown_stream(stream, names, "that window")
        index = names.index(stream)
        found = neighbours.nearest(self.window, index, self._candidates(match), self.max_lag)
        return [
            self._row(index, *neighbour) | {"rank": rank}
            for rank, neighbour in enumerate(zip(*found, strict=True), 1)
            if rank <= top or rank > len(found[0]) - top
        ]

    def strongest_pairs(self, top: int, match: Sequence[str]) -> list[Row]:
        found = neighbours.strongest_pairs(self.window, self._candidates(match), top, self.max_lag)
        return [self._row(*pair) | {"rank": rank} for rank, pair in enumerate(zip(*found, strict=True), 1)]

    def _candidates(self, match: Sequence[str]) -> np.ndarray:
        streams, names = self.clustered(), self.window.streams
        if not match:
            return streams
        return streams[[matches(names[i], tuple(match)) for i in streams]]

    def _row(self, stream: int, neighbour: int, correlation: float, lag: int) -> Row:
        names, clusters = self.window.streams, self.clusters
        return {
            "stream": names[stream],
            "neighbour": names[neighbour],
            "correlation": float(correlation),
            "same_cluster": bool(clusters[stream] == clusters[neighbour]),
        } | ({"lag": int(lag)} if self.max_lag else {})


def chosen_streams(window: Window, patterns: Sequence[str]) -> Ints:
    """Those with these names or patterns, in the order given; by default, all."""
    index = {name: at for at, name in enumerate(window.streams)}
    chosen = {} if patterns else index
    for pattern in patterns:
        found = [pattern] if pattern in index else [name for name in index if matches(name, (pattern,))]
        if not found:
            raise unknown_stream(pattern, window.streams, "the range covered")
        chosen |= {name: index[name] for name in found}
    return np.array(list(chosen.values()), np.intp)


def matrices(window: Window, streams: Ints) -> tuple[Names, Floats, Floats]:
    if len(streams) > MAX_MATRIX_STREAMS:
        raise InputError(
            f"A matrix of {len(streams):,} streams is beyond the limit of {MAX_MATRIX_STREAMS:,}. Name fewer."
        )
    return tuple(window.streams[stream] for stream in streams), *window.matrices(streams)


def neighbour_rows(
    windows: Iterable[tuple[Group, Neighbourhood]], stream: str | None, top: int, match: Sequence[str]
) -> tuple[list[Row], Neighbourhood]:
    """The rows for these groups' windows, and the last of them."""
    if top < 1:
        raise InputError("`top` must be at least 1.")
    rows = []
    for one, latest in windows:
        found = (
            latest.strongest_pairs(top, match) if stream is None else latest.neighbours(stream, top, match)
        )
        rows += [({} if one is None else {"group": one}) | row for row in found]
    return rows, latest


def latest_windows(
    checkpoint: Checkpoint, group: Group, stream: str | None
) -> Iterator[tuple[Group, Neighbourhood]]:
    """The named group's, or else those of all the groups that have `stream` in a window."""
    if not checkpoint.settings:
        raise InputError("These results have no checkpoint: a live job on an engine keeps none.")
    groups = list(checkpoint.progress.get("groups", ())) or [None]
    if group is not None and group not in groups:
        raise InputError(f"There is no group {group!r}.")
    if group is None and groups != [None]:
        heads = ((one, checkpoint.models[one].head.previous) for one in sorted(checkpoint.models, key=str))
        groups = [
            one for one, last in heads if last and (not stream or stream in last.result.assignments.streams)
        ]
        if not groups:
            raise InputError(
                "No group has a window" + (f" with the stream {stream!r}." if stream else " yet.")
            )
    for one in groups if group is None else [group]:
        yield one, _latest_window(checkpoint, one)


def _latest_window(checkpoint: Checkpoint, group: Group) -> Neighbourhood:
    """The newest m complete segments, and the incomplete one."""
    options, progress = Options(**checkpoint.settings), checkpoint.progress.get("groups", {})
    model, results = CorrelModel(options), []
    if group in checkpoint.models:
        model.restore(checkpoint.models[group])
        live = live_progress(checkpoint).sequencers.get(group)
        held = live.open_ticks(after=progress[group].history.times[-1]) if live else None
        for _, segment in Feed(options, Segmenter, {group: progress[group]}).preview(group, held):
            item = SegmentCcr(segment.place, ccr_of(segment, options))
            results = model.step(item) if item.ccr else model.preview(item)
    if not results:
        raise InputError("There is no window yet: the data does not fill one horizon.")
    found, is_provisional = results[0].assignments, results[0].is_provisional
    return Neighbourhood(model.ring.window(), found.cluster, is_provisional, found.lag, options.max_lag or 0)


def ccr_of(segment: Segment, options: Options) -> Ccr | None:
    blocks, fading = filter(len, segment.blocks()), Fading.of(options)
    parts = [summarise(block, fading, options.segments_per_horizon, options.ccr_form) for block in blocks]
    return combine(parts) if parts else None


def unknown_stream(stream: str, names: Sequence[str], where: str) -> InputError:
    close = difflib.get_close_matches(stream, names, 3)
    return InputError(
        f"There is no stream {stream!r} in {where}." + (f" Close to it: {', '.join(close)}." * bool(close))
    )
