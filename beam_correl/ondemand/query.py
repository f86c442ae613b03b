"""Ask a store about any horizon, from Python. It needs no Beam."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import import_module
from typing import Any

import pyarrow as pa

from beam_correl.core.errors import InputError
from beam_correl.core.options import SearchOptions, given_fields
from beam_correl.core.paths import Location
from beam_correl.core.text import counted
from beam_correl.core.time import Length, LengthLike, Time
from beam_correl.ondemand.answers import Finding, answer_table, find, having
from beam_correl.ondemand.store import StoreReader
from beam_correl.store.tables import LIBRARIES, converted, default_library, time_type


@dataclass(frozen=True, repr=False)
class Answer:
    """For each horizon and group. `windows` has the range that each really covers."""

    findings: list[Finding]
    library: str

    @cached_property
    def assignments(self) -> Any:
        return converted(answer_table("assignments", self.findings), self.library)

    @cached_property
    def clusters(self) -> Any:
        return converted(answer_table("clusters", self.findings), self.library)

    @cached_property
    def windows(self) -> Any:
        return converted(answer_table("windows", self.findings), self.library)

    def correlations(self, streams: str | Sequence[str] = ()) -> Any:
        """The matrix of the streams with these names or patterns; by default, of all.

        A pandas frame has the names as its index, and the range in `attrs`. Others have them in a first column.
        """
        if len(self.findings) > 1:
            raise InputError("A matrix is for one horizon and one group. Name them in the query.")
        names, matrix = self.findings[0].matrix(_listed(streams))
        if self.library != "pandas":
            return converted(pa.table([pa.array(names, pa.string()), *matrix], ["", *names]), self.library)
        frame = import_module("pandas").DataFrame(matrix, list(names), list(names))
        frame.attrs = self._timed(self.findings[0].labelled([{}])).to_pandas().iloc[0].to_dict()
        return frame

    def neighbours(self, stream: str | None = None, *, top: int = 10, match: str | Sequence[str] = ()) -> Any:
        """The streams that correlate most and least with one, or the strongest pairs."""
        findings = having(self.findings, stream, top)
        rows = [row for one in findings for row in one.labelled(one.neighbours(stream, top, _listed(match)))]
        return converted(self._timed(rows), self.library)

    def _timed(self, rows: list[dict[str, Any]]) -> pa.Table:
        table, kind = pa.Table.from_pylist(rows), time_type(self.findings[0].cover.window.clock)
        times = ("window_start", "window_end")
        return table.cast(pa.schema(f.with_type(kind) if f.name in times else f for f in table.schema))

    def __repr__(self) -> str:
        return "\n".join(f"{one}: {counted(len(one.result.clusters.id), 'cluster')}" for one in self.findings)


class Store:
    """An index on disk. Every question sees its latest complete update, even while another is being written."""

    def __init__(
        self, location: Location, tables: str | None = None, notes: Sequence[str] = (), thorough: bool = False
    ) -> None:
        self._reader, self.notes = StoreReader(location, use_totals=not thorough), list(notes)
        self._library = tables or default_library()
        if self._library not in LIBRARIES:
            raise InputError(f"tables must be one of {', '.join(LIBRARIES)}, not {tables!r}.")

    def query(
        self,
        horizon: LengthLike | Sequence[LengthLike],
        *,
        until: Time | None = None,
        group: str | None = None,
        k: int | None = None,
        initial_k: int | None = None,
        min_k: int | None = None,
        max_k: int | None = None,
        absolute: bool | None = None,
        remove_common_mode: bool | None = None,
        min_coverage: float | None = None,
    ) -> Answer:
        """Cluster the last `horizon`, or the one that ended at `until`, in one `group` or in each.

        The keywords from `k` on are those of `cluster`. `min_coverage` defaults to the index's.
        """
        search = given_fields(locals(), SearchOptions)
        horizons = list(dict.fromkeys(Length.parse(one, "`horizon`") for one in _listed(horizon)))
        if not horizons:
            raise InputError("`horizon` is required.")
        ask = partial(find, horizons=horizons, until=until, group=group, search=search)
        return Answer(self._reader.read(ask), self._library)

    def correlations(self, streams: str | Sequence[str] = (), *, horizon: LengthLike, **query: Any) -> Any:
        """Short for `query(horizon, **query).correlations(streams)`."""
        return self.query(horizon, **query).correlations(streams)

    def neighbours(
        self,
        stream: str | None = None,
        *,
        horizon: LengthLike | Sequence[LengthLike],
        top: int = 10,
        match: str | Sequence[str] = (),
        **query: Any,
    ) -> Any:
        """Short for `query(horizon, **query).neighbours(stream, top=top, match=match)`."""
        return self.query(horizon, **query).neighbours(stream, top=top, match=match)

    def contents(self) -> list[str]:
        """What the index holds, a sentence per group."""
        return [
            ("" if group is None else f"{group}: ") + str(held)
            for group, held in self._reader.read(lambda groups: groups).items()
        ]

    def __repr__(self) -> str:
        return "\n".join([f"Store({self._reader.location!r})", *self.contents(), *self.notes])


def open_store(store: Location, tables: str | None = None, *, thorough: bool = False) -> Store:
    """`tables` is the kind that answers come in: pandas (the default, if it is installed), polars or pyarrow.

    With `thorough`, a query reads, and so checks, every segment in its range, even where a total would do.
    """
    return Store(store, tables, thorough=thorough)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
