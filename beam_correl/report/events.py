"""One group's events for the page: thinned by score, gathered into changes, and the alerts that are still open."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_correl.core import Flags, Ints
from beam_correl.core.arrow import filtered, from_numpy, from_texts, numbers
from beam_correl.model.results import ALERT_NAMES
from beam_correl.report.contents import reader_of
from beam_correl.store.changes import in_words, ranked
from beam_correl.store.tables import clock_of

# What a page may hold, to be shared among its groups.
_EVENTS = 10_000
_NAMED = 200_000  # streams, in all the changes together
_ROWS_READ = 2_000_000  # of assignments, to name the members of the clusters that changed

_FEWEST_OF_CLUSTERS = 20
_FEWEST_NAMED = 50  # for one change


class Events:
    """`windows` are in order. `share` is the part of a page's budget that the group may use."""

    def __init__(self, events: pa.Table, windows: pa.Table, share: float) -> None:
        self._windows, self._share, self._clock = windows, share, clock_of(windows.schema)
        self._closings = numbers(windows["as_of"])
        keys = ("as_of", "kind", "cluster", "previous_cluster", "stream")
        events = events.sort_by([(name, "ascending") for name in keys])
        self._open = _open_alerts(events)
        as_of = numbers(events["as_of"])
        # The first window's clusters are no news, and a run at work may have events beyond the windows read.
        is_news = ~(_is(events, "born") & np.isin(as_of, self._closings[:1])) & np.isin(as_of, self._closings)
        self._count = int(np.count_nonzero(is_news))
        self._rows = self._strongest(filtered(events, is_news))

    def _strongest(self, events: pa.Table) -> pa.Table:
        """If there are too many, those of whole clusters come first, and then those of the highest scores."""
        order, is_of_cluster = _by_score(events), _is_of_cluster(events)
        most = max(_FEWEST_OF_CLUSTERS, _ROWS_READ // numbers(self._windows["streams"]).max(initial=1))
        order = np.append(order[is_of_cluster[order]][:most], order[~is_of_cluster[order]])
        return events.take(from_numpy(np.sort(order[: max(1, int(_EVENTS * self._share))])))

    def strongest_windows(self) -> Ints:
        """The `as_of` of the windows in which something happened, by their highest score."""
        rows = filtered(self._rows, ~_is(self._rows, "recovered"))
        return np.array(list(dict.fromkeys(numbers(rows["as_of"])[_by_score(rows)].tolist())), np.int64)

    def closings(self) -> Ints:
        """The windows that show the members of the clusters that changed."""
        rows = filtered(self._rows, _is_of_cluster(self._rows))
        places = self._closings.searchsorted(numbers(rows["as_of"])) - _is(rows, "merged", "ended")
        return self._closings[places.clip(0)]

    def streams(self) -> list[pa.ChunkedArray]:
        return [self._rows["stream"], self._open["stream"]]

    def content(
        self, assignments: pa.Table, names: pa.Array, index: dict[str, int], charted: Ints
    ) -> dict[str, Any]:
        """`charted` is the `as_of` of the page's windows. An event is given the first that is not before it."""
        tables = {"windows": self._windows, "events": self._rows, "assignments": assignments}
        changes = [change for _, change in ranked(reader_of(tables))] if len(self._rows) else []
        most = max(_FEWEST_NAMED, int(_NAMED * self._share) // max(1, len(changes)))
        if sum(len(change.members) for change in changes) <= _NAMED * self._share:
            most = _NAMED
        listed = []
        for change in changes:
            streams = change.streams
            listed.append(
                {
                    "kind": change.head["kind"],
                    "kinds": sorted({event["kind"] for event in change.events}),
                    "words": in_words(change),
                    "score": change.score and round(change.score, 2),
                    "onset": self._clock.format(change.head["onset"]),
                    "date": self._clock.format(change.head["window_end"]),
                    "window": int(charted.searchsorted(change.head["as_of"])),
                    "cluster": change.head["cluster"],
                    "isOfClusters": change.is_of_clusters,
                    "size": len(streams),
                    "streams": np.array([index[name] for name in streams[:most] if name in index], np.int32),
                }
            )
        return {
            "changes": listed,
            "events": self._columns(self._rows, names, charted),
            "eventCount": self._count,
            "openAlerts": self._columns(self._open, names, charted),
        }

    def _columns(self, rows: pa.Table, names: pa.Array, charted: Ints) -> dict[str, Any]:
        kinds, ends = distinct(rows["kind"]), numbers(rows["window_end"])
        onsets = numbers(pc.coalesce(rows["onset"], rows["window_end"]))
        times, places = np.unique([*ends, *onsets], return_inverse=True)
        columns = {
            "window": charted.searchsorted(numbers(rows["as_of"])).clip(max=len(charted) - 1),
            "date": places[: len(ends)],
            "onset": places[len(ends) :],
            "kind": codes_of(rows["kind"], kinds),
            "cluster": numbers(rows["cluster"]),
            "previous": numbers(rows["previous_cluster"]),
            "stream": codes_of(rows["stream"], names),
        }
        return {name: values.astype(np.int32) for name, values in columns.items()} | {
            "score": numbers(rows["score"]).astype(np.float32),
            "kinds": kinds.to_pylist(),
            "dates": [self._clock.format(time) for time in times.tolist()],
        }


def _open_alerts(events: pa.Table) -> pa.Table:
    """The alerts after which their stream, or the whole input, has had no event that raises or ends one."""
    rows = filtered(events, _is(events, *ALERT_NAMES, "recovered", "moved"))
    streams = codes_of(rows["stream"], distinct(rows["stream"]))
    # Within a window, what ends one alert comes before what raises the next.
    order = np.lexsort((_is(rows, *ALERT_NAMES), numbers(rows["as_of"])))[::-1]
    last = rows.take(from_numpy(order[np.unique(streams[order], return_index=True)[1]]))
    return filtered(last, _is(last, *ALERT_NAMES))


def _by_score(events: pa.Table) -> Ints:
    """Highest first. Format 1 has no scores, and then the newest come first."""
    return np.lexsort((numbers(events["as_of"]), np.nan_to_num(numbers(events["score"]))))[::-1]


def _is(events: pa.Table, *kinds: str) -> Flags:
    return codes_of(events["kind"], from_texts(kinds)) >= 0


def _is_of_cluster(events: pa.Table) -> Flags:
    return numbers(pc.is_null(events["stream"])).astype(bool)


def distinct(*columns: pa.ChunkedArray) -> pa.Array:
    chunks = [chunk for column in columns for chunk in column.chunks]
    return pa.chunked_array(chunks, pa.string()).unique().drop_null()


def codes_of(column: pa.Array | pa.ChunkedArray, names: pa.Array) -> Ints:
    """Each text's place among `names`, or -1."""
    return numbers(pc.index_in(column, names))
