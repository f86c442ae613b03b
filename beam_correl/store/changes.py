"""What changed in a range of time: the events, gathered by cause and ranked."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_correl.core import Clock, Group, InputError, Time, arrow, counted
from beam_correl.read.times import parse_time
from beam_correl.store.tables import clock_of, file_metadata, time_type

Row = dict[str, Any]
Reader = Callable[[str, Collection[int] | None, Sequence[str] | None], pa.Table]

_MOST_DRIVERS = 10  # of a shift, in which every member has some part
_TIMES = ("window_end", "as_of", "onset")
_EVENT = ("kind", "cluster", "previous_cluster", "stream", "score", *_TIMES)
_MEMBER = ("as_of", "stream", "cluster", "strength", "recent")
_ALERT_WORDS = {
    "detached": "detached",
    "stuck": "got stuck",
    "silent": "went silent",
    "recovered": "recovered",
}


@dataclass
class Change:
    """One event, with the others that have the same cause."""

    head: Row
    events: list[Row]
    members: dict[str, None] = field(default_factory=dict)  # that drove it, most telling first
    has_risen: bool = False

    @property
    def is_of_clusters(self) -> bool:
        return self.head["stream"] is None

    @property
    def streams(self) -> list[str]:
        named = sorted((event for event in self.events if event["stream"]), key=_by_onset)
        return list(dict.fromkeys([*(event["stream"] for event in named), *self.members]))

    @property
    def score(self) -> float | None:
        scored = [self.head] if self.is_of_clusters else self.events
        return max((event["score"] for event in scored if event["score"] is not None), default=None)


def changes(
    read: Reader, start: Time | None = None, until: Time | None = None, group: Group = None
) -> pa.Table:
    """A row for each change that began or was reported in the range. Those of whole clusters come first."""
    layout = read("windows", (), None).schema
    return _table(ranked(read, start, until, group), clock_of(layout), "group" in layout.names)


def ranked(
    read: Reader, start: Time | None = None, until: Time | None = None, group: Group = None
) -> list[tuple[Group, Change]]:
    layout = read("windows", (), None).schema
    clock, is_grouped = clock_of(layout), "group" in layout.names
    first = -(2**63) if start is None else parse_time(str(start), clock)
    last = 2**63 if until is None else parse_time(str(until), clock, end=True)
    if first > last:
        raise InputError("`start` is after `until`.")

    def rows(table: str, columns: Sequence[str]) -> dict[Group, list[Row]]:
        found = read(table, None, [*["group"] * is_grouped, *columns])
        types = (f.with_type(pa.int64()) if f.name in _TIMES else f for f in found.schema)
        by_group = defaultdict(list)
        for row in found.cast(pa.schema(types)).to_pylist():
            by_group[row.get("group")].append(row)
        return by_group

    def members(name: Group, as_of: Collection[int]) -> pa.Table:
        found = read("assignments", as_of, [*["group"] * is_grouped, *_MEMBER])
        return found if name is None else found.filter(pc.equal(found["group"], name))

    closings = {
        name: sorted(row["as_of"] for row in some) for name, some in rows("windows", ["as_of"]).items()
    }
    if group is not None and group not in closings:
        raise InputError(f"There is no group {group!r}.")
    found: list[tuple[Group, Change]] = []
    for name, events in sorted(rows("events", _EVENT).items(), key=lambda item: item[0] or ""):
        for event in events:
            event["onset"] = event["window_end"] if event["onset"] is None else event["onset"]
        events = [
            event
            for event in events
            if (first <= event["onset"] <= last or first <= event["window_end"] <= last)
            and (event["as_of"], event["kind"]) != (closings[name][0], "born")
        ]
        if group in (None, name):
            found += [(name, change) for change in _gathered(events, closings[name], partial(members, name))]
    found.sort(key=lambda pair: (not pair[1].is_of_clusters, -(pair[1].score or 0), pair[1].head["onset"]))
    return found


def _by_onset(event: Row) -> tuple[int, float, str]:
    return event["onset"], -(event["score"] or 0), event["stream"] or ""


def _gathered(
    events: list[Row], closings: list[int], assignments: Callable[[Collection[int]], pa.Table]
) -> list[Change]:
    """Events have one cause if they began within a segment of one another, and concern the same streams or kind."""
    segment = int(np.median(np.diff(closings))) if len(closings) > 1 else 0
    found: list[Change] = []
    for event in sorted((event for event in events if event["stream"] is None), key=lambda e: e["as_of"]):
        silences = [change for change in found if change.head["kind"] == "silent"]
        if event["kind"] == "recovered" and silences:
            silences[-1].events.append(event)
        else:
            found.append(Change(event, [event]))
    _add_members(found, closings, assignments)

    of_clusters, by_stream = list(found), defaultdict(list)
    for event in sorted(
        (event for event in events if event["stream"]), key=lambda e: (e["as_of"], e["kind"])
    ):
        by_stream[event["stream"]].append(event)
    newest: dict[tuple[Any, ...], Change] = {}
    onsets, reported = (np.array([one.head[name] for one in found], np.int64) for name in ("onset", "as_of"))
    for story in sorted(
        (one for some in by_stream.values() for one in _stories(some)), key=lambda s: _by_onset(s[0])
    ):
        event = story[0]
        is_near = (onsets <= event["onset"] + segment) & (
            (onsets >= event["onset"] - segment) | (reported >= event["as_of"])
        )
        candidates = (of_clusters[i] for i in np.flatnonzero(is_near))
        cause = next((change for change in candidates if _explains(change, event, segment)), None)
        if cause is None:
            key = (
                (event["cluster"], event["previous_cluster"])
                if event["kind"] == "moved"
                else (event["kind"],)
            )
            if key not in newest or event["onset"] - newest[key].head["onset"] > segment:
                found.append(Change(event, []))
                newest[key] = found[-1]
            cause = newest[key]
        cause.events += story
    return found


def _stories(events: list[Row]) -> list[list[Row]]:
    """One stream's events, with each alert joined to what ended it. The first of each story says what happened."""
    stories: list[list[Row]] = []
    for event in events:
        is_open = bool(stories) and stories[-1][-1]["kind"] in ("detached", "stuck", "silent")
        is_open = is_open and all(earlier["kind"] != "moved" for earlier in stories[-1])
        if is_open and event["kind"] == "recovered":
            stories[-1].append(event)
        elif is_open and event["kind"] == "moved" and stories[-1][-1]["kind"] == "detached":
            stories[-1].insert(0, event)
        else:
            stories.append([event])
    return stories


def _explains(change: Change, event: Row, segment: int) -> bool:
    head = change.head
    if event["kind"] == "recovered" or head["kind"] in ("silent", "recovered"):
        return False
    began_together = abs(event["onset"] - head["onset"]) <= segment
    if head["kind"] == "shifted":
        return began_together and head["cluster"] in (None, event["cluster"], event["previous_cluster"])
    # A cluster's change is reported once the window shows it, well after its members' own alerts.
    is_on_the_way = head["onset"] <= event["onset"] and event["as_of"] <= head["as_of"]
    return (began_together or is_on_the_way) and event["stream"] in change.members


def _add_members(
    found: list[Change], closings: list[int], assignments: Callable[[Collection[int]], pa.Table]
) -> None:
    before = dict(zip(closings[1:], closings, strict=False))

    def window_of(head: Row) -> int:
        as_of: int = head["as_of"]
        return before.get(as_of, as_of) if head["kind"] in ("merged", "ended") else as_of

    found = [change for change in found if change.head["kind"] not in ("silent", "recovered")]
    if not found:
        return
    table = assignments({window_of(change.head) for change in found})
    names, (as_of, clusters, strength, recent) = (
        arrow.whole(table["stream"]),
        (arrow.numbers(table[name]) for name in ("as_of", "cluster", "strength", "recent")),
    )
    order = as_of.argsort(kind="stable")
    as_of = as_of[order]
    for change in found:
        head, window = change.head, window_of(change.head)
        cluster = head["previous_cluster"] if head["kind"] == "merged" else head["cluster"]
        rows = order[as_of.searchsorted(window) : as_of.searchsorted(window, "right")]
        rows = rows if cluster is None else rows[clusters[rows] == cluster]
        if head["kind"] == "shifted":
            rows = rows[~np.isnan(recent[rows] - strength[rows])]
            gains = recent[rows] - strength[rows]
            change.has_risen = bool(gains.sum() > 0)
            rows = rows[np.argsort(-gains if change.has_risen else gains, kind="stable")[:_MOST_DRIVERS]]
        else:
            rows = rows[np.argsort(-np.nan_to_num(strength[rows]), kind="stable")]
        change.members = dict.fromkeys(names.take(arrow.from_numpy(rows)).to_pylist())


def in_words(change: Change) -> str:
    kind, cluster, previous = (change.head[name] for name in ("kind", "cluster", "previous_cluster"))
    streams = counted(len(change.streams), "stream")
    if kind in _ALERT_WORDS:
        recovered = sum(event["kind"] == "recovered" for event in change.events) * (kind != "recovered")
        which = "" if recovered >= len(change.streams) else f"{recovered:,} "
        words = f"{'all the input' if change.is_of_clusters else streams} {_ALERT_WORDS[kind]}"
        return words + f", and {which}recovered" * bool(recovered)
    if kind == "shifted":
        figure = "the mean correlation" if cluster is None else f"the cohesion of cluster {cluster}"
        return f"{figure} {'rose' if change.has_risen else 'fell'}"
    return {
        "born": f"cluster {cluster} formed from {streams}",
        "ended": f"cluster {cluster} ended",
        "split": f"{streams} split from cluster {previous} as cluster {cluster}",
        "merged": f"cluster {previous} merged into cluster {cluster}",
        "moved": f"{streams} moved from cluster {previous} to cluster {cluster}",
    }[kind]


def _table(found: list[tuple[Group, Change]], clock: Clock, is_grouped: bool) -> pa.Table:
    time, whole, text = time_type(clock), pa.int64(), pa.string()
    types = {
        "rank": whole,
        "kind": text,
        "score": pa.float64(),
        "onset": time,
        "window_end": time,
        "cluster": whole,
        "previous_cluster": whole,
        "events": whole,
        "change": text,
        "streams": pa.list_(text),
    }
    rows = []
    for rank, (group, change) in enumerate(found, 1):
        is_one_cluster = (
            change.is_of_clusters
            or len({e["cluster"] for e in change.events if e["kind"] == change.head["kind"]}) == 1
        )
        rows.append(
            change.head
            | {
                "group": group,
                "rank": rank,
                "score": change.score,
                "window_end": min(event["window_end"] for event in change.events),
                "cluster": change.head["cluster"] if is_one_cluster else None,
                "events": len(change.events),
                "change": in_words(change),
                "streams": change.streams,
            }
        )
    columns = ({"group": text} if is_grouped else {}) | types
    return pa.Table.from_pylist(rows, pa.schema(columns, file_metadata(columns)))
