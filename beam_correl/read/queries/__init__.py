"""Inputs that a server gives in answer to `query`. Their rows reach the one decoder as tables."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial

from beam_correl.core import InputError, Ints, Notes
from beam_correl.read.archive import Archive, open_archive
from beam_correl.read.formats.table import StreamedTable
from beam_correl.read.inputs import Inputs
from beam_correl.read.options import ReadOptions
from beam_correl.read.queries.prometheus import Prometheus
from beam_correl.read.queries.sql import Database, PostgreSql, Sqlite
from beam_correl.read.recipe import Recipe

_SERVERS: dict[str, type[Prometheus] | type[PostgreSql] | type[Sqlite]] = {
    "prometheus": Prometheus,
    "postgresql": PostgreSql,
    "postgres": PostgreSql,
    "sqlite": Sqlite,
}


def server_for(inputs: Sequence[str], options: ReadOptions) -> Prometheus | Database | None:
    """None if the inputs are of another kind. Nothing is asked of the server yet."""
    schemes = (one.partition("://")[0].partition("+")[0] for one in inputs if "://" in one)
    kind = next((_SERVERS[scheme] for scheme in schemes if scheme in _SERVERS), None)
    if options.step and kind is not Prometheus:
        raise InputError("`step` is for prometheus://HOST:PORT. For other inputs, use `resample`.")
    if kind is None:
        if options.query:
            raise InputError("`query` is for prometheus://HOST:PORT, postgresql://... and sqlite:///PATH.")
        return None
    if len(inputs) > 1:
        raise InputError("A job reads one server or database, and nothing else beside it.")
    if not (options.query or "").strip():
        example = "'{job=\"node\"}'" if kind is Prometheus else "'SELECT time, host, value FROM metrics'"
        raise InputError(f"Say what to read with `query`, such as {example}.")
    return kind(inputs[0], options)


def open_input(
    inputs: Sequence[str],
    options: ReadOptions,
    earlier: Recipe | None = None,
    ticks: Ints | None = None,
    counters: dict[str, bool] | None = None,
) -> Archive:
    """Files, or all the rows of a query.

    `earlier` and `ticks` are the recipe and the newest times of a run that is resumed. If the input says which
    metrics are counters, that goes into `counters`.
    """
    server, notes = server_for(inputs, options), Notes()
    if server is None:
        return open_archive(inputs, options, earlier)
    with ExitStack() as cleanup:
        cleanup.callback(server.close)
        if isinstance(server, Prometheus):
            pages = partial(server.history, ticks, {} if counters is None else counters, notes)
            table = StreamedTable(server.name, pages)
        else:
            table = StreamedTable(server.name, server.rows)
        cleanup.enter_context(closing(table))
        return Archive(Inputs([table], options, earlier, notes), cleanup.pop_all())
