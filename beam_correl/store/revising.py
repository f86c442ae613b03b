"""Put a group's model back to its last window that a revision leaves alone, from that window's own rows.

Keeping the model as it was after each of the last windows would make a checkpoint many times larger.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from beam_correl.core import Group, Names, Options, Snapshot, arrow, listed, positions, realign, select, union
from beam_correl.model.ccr.forms import Ccr
from beam_correl.model.ccr.window import Window
from beam_correl.model.clustering import ClusteredWindow
from beam_correl.model.correl import ModelHead
from beam_correl.model.events.monitor import Monitor
from beam_correl.model.lags.alignment import Alignment
from beam_correl.model.results import ALERT_NAMES, STATUS_NAMES, Assignments, Clusters
from beam_correl.store.results import StoredResults, ccr_of
from beam_correl.ticks.choices import in_group
from beam_correl.ticks.revision import Replay
from beam_correl.ticks.segmenter import Segment

_MOST_NAMED = 20
_ROUNDING = 1e-11


def rewound(
    model: Snapshot, stored: StoredResults, group: Group, plan: Replay, filling: int, remade: int
) -> Snapshot:
    """With an empty ring, which so many segments will fill. `remade` windows have gone."""
    head: ModelHead = model.head
    if plan.kept is None or head.previous is None:
        return Snapshot(ModelHead(), {})
    rows = stored.read("assignments", {plan.kept.as_of}, group=group)
    previous = head.previous  # it must do, if the window's rows have expired
    if rows.num_rows:
        ids = stored.read(
            "clusters", columns=["group"] * (group is not None) + ["cluster", "as_of"], group=group
        )
        used = arrow.numbers(ids["cluster"])[arrow.numbers(ids["as_of"]) <= plan.kept.as_of]
        previous = _as_of(previous, rows, int(used.max(initial=-1)) + 1)
    assignments = previous.result.assignments
    head = ModelHead(
        head.first_segment,
        previous,
        Monitor(head.monitor.watch.rewound(assignments.streams, assignments.alert)),
        head.windows - remade,
        alignment=head.alignment and Alignment.behind(assignments),
        refilling=filling,
    )
    return Snapshot(head, {name: part for name, part in model.parts.items() if not isinstance(part, Ccr)})


def _as_of(last: ClusteredWindow, rows: pa.Table, next_id: int) -> ClusteredWindow:
    """Only what the next window starts from is put back."""

    def codes(column: str, names: Names) -> np.ndarray:
        return positions(arrow.to_texts(rows[column]), names)

    streams = tuple(arrow.to_texts(rows["stream"]))
    cluster, correlation, strength, recent = (
        arrow.numbers(rows[name]) for name in ("cluster", "correlation", "strength", "recent")
    )
    medoid, alert = codes("medoid", streams), np.maximum(codes("alert", ALERT_NAMES), 0).astype(np.int8)
    lag, status = arrow.numbers(rows["lag"].fill_null(0)), codes("status", STATUS_NAMES)
    assignments = Assignments(
        streams, cluster, medoid, correlation, strength, recent, status, None, alert, lag
    )
    ids, firsts, sizes = np.unique(cluster[cluster >= 0], return_index=True, return_counts=True)
    clusters = Clusters(ids, sizes, medoid[cluster >= 0][firsts], np.full(len(ids), np.nan))
    result = replace(last.result, assignments=assignments, clusters=clusters, events=[])
    signs, loadings = np.where(correlation < 0, -1, 1).astype(np.float32), np.zeros(len(streams), np.float32)
    return ClusteredWindow(result, signs, loadings, next_id, last.is_continuum)


def changed_streams(model: Snapshot, segments: list[Segment], options: Options) -> set[str]:
    """Those whose figures differ between the model's ring and these segments. It needs no raw values."""
    changed: set[str] = set()
    for segment in segments:
        old, new = model.parts.get(str(segment.place.number)), ccr_of(segment, options)
        if old and new and (old.start, old.end) == (new.start, new.end):
            names = union([old.streams, new.streams])
            before, now = (realign(_figures(ccr), ccr.streams, names, 0) for ccr in (old, new))
            changed.update(select(names, ~np.isclose(before, now, rtol=_ROUNDING, atol=0).all(axis=1)))
    return changed


def _figures(ccr: Ccr) -> np.ndarray:
    profile = Window([ccr]).profile
    return np.array([profile.count, np.abs(profile.mean) + np.sqrt(profile.m2), profile.m2]).T


def sentence(group: Group, plan: Replay, streams: set[str], remade: int) -> str:
    assert plan.state.clock
    names = listed([in_group(group, name) for name in sorted(streams)], _MOST_NAMED, str)
    which = f" of {names}" if streams else "" if group is None else f" of {group}"
    windows = {0: "No complete window had them.", 1: "The last window was made again."}
    return f"Revised the values{which} from {plan.state.clock.format(plan.tick)} on. " + windows.get(
        remade, f"The last {remade:,} windows were made again, and earlier ones stay as they were."
    )
