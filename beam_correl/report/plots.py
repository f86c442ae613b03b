"""The report's main figures, and a dendrogram, as plotly figures that can be changed and saved."""

import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa

from beam_correl.core import Clock, Floats, Group, InputError, Ints, Time, arrow
from beam_correl.store.results import Neighbourhood
from beam_correl.store.tables import clock_of

_MOST_CURVES = 20  # of one cluster
_MOST_CLUSTERS = 12
_GREY = "#999"


@dataclass(frozen=True)
class Plots:
    """Each method returns a `plotly.graph_objects.Figure`. A cluster has the same colour in all of them."""

    _at: Callable[[Time | None, Group], Neighbourhood]
    _tree: Callable[[Neighbourhood], Floats]
    _table: Callable[[str, Group], pa.Table]

    def heatmap(self, at: Time | None = None, *, group: str | None = None) -> Any:
        """The correlations, in the order of the dendrogram."""
        one = self._at(at, group)
        (names, matrix, _), order = one.matrices(()), _leaves(self._tree(one))
        labels = _as_text([names[place] for place in order])
        cells = {"z": matrix[np.ix_(order, order)], "x": labels, "y": labels, "zmin": -1, "zmax": 1}
        return _figure(
            [{"type": "heatmap", "colorscale": "RdBu", "reversescale": True, **cells}],
            title=f"Correlations, {_span(one)}",
            xaxis={"type": "category"},
            yaxis={"type": "category", "autorange": "reversed"},
        )

    def dendrogram(self, at: Time | None = None, *, group: str | None = None) -> Any:
        """The tree of `linkage`. Merges between clusters are grey."""
        one = self._at(at, group)
        tree, streams = self._tree(one), one.clustered()
        order = _leaves(tree)
        places, heights, clusters = (
            order.argsort().tolist(),
            [0.0] * len(order),
            one.clusters[streams].tolist(),
        )
        lines: dict[int, tuple[list[Any], list[Any]]] = {}
        for (left, right), height in zip(tree[:, :2].astype(int).tolist(), tree[:, 2].tolist(), strict=True):
            clusters.append(clusters[left] if clusters[left] == clusters[right] else -1)
            x, y = lines.setdefault(clusters[-1], ([], []))
            x += [places[left], places[left], places[right], places[right], None]
            y += [heights[left], height, height, heights[right], None]
            places.append((places[left] + places[right]) / 2)
            heights.append(height)
        labels = _as_text([one.window.streams[stream] for stream in streams[order]])
        return _figure(
            [_line(x, y, cluster) for cluster, (x, y) in sorted(lines.items())],
            title=f"Tree of the streams, {_span(one)}",
            xaxis={"tickvals": list(range(len(order))), "ticktext": labels},
            yaxis={"title": "Distance"},
        )

    def curves(self, at: Time | None = None, *, group: str | None = None) -> Any:
        """Some members of each of the largest clusters, standardised, as they were correlated."""
        one = self._at(at, group)
        held, (ids, sizes) = one.window.held, np.unique(one.clusters[one.clustered()], return_counts=True)
        shown, traces, axes = ids[np.argsort(-sizes, kind="stable")][:_MOST_CLUSTERS].tolist(), [], {}
        for row, cluster in enumerate(shown):
            members = np.flatnonzero(one.clusters == cluster)
            members, axis = members[:: -(-len(members) // _MOST_CURVES)], str(row + 1) * bool(row)
            profile, names = one.window.profile, _as_text([one.window.streams[stream] for stream in members])
            spreads = np.sqrt(profile.m2[members] / profile.weight[members])
            curves = (held.values(members) - profile.mean[members, None]) / spreads[:, None]
            traces += [
                _line(_times(held.times, one.window.clock), curve, cluster)
                | {"name": name, "yaxis": f"y{axis}", "opacity": 0.5}
                for name, curve in zip(names, curves, strict=True)
            ]
            axes[f"yaxis{axis}"] = {"title": f"Cluster {cluster}"}
        grid = {"rows": max(1, len(shown)), "columns": 1}
        return _figure(
            traces,
            title=f"Clusters, {_span(one)}",
            grid=grid,
            height=150 * (len(shown) + 1),
            showlegend=False,
            **axes,
        )

    def timeline(self, column: str = "size", *, group: str | None = None) -> Any:
        """Each cluster's "size" or "cohesion", window by window."""
        if column not in ("size", "cohesion"):
            raise InputError(f"`column` {column!r} is not one of: size, cohesion.")
        rows = self._table("clusters", group)
        ids, values = arrow.numbers(rows["cluster"]), arrow.numbers(rows[column])
        times = _times(arrow.numbers(rows["as_of"]), clock_of(rows.schema))
        stacking = {"stackgroup": "sizes"} if column == "size" else {}
        traces = [
            _line(times[ids == one], values[ids == one], one) | stacking for one in np.unique(ids).tolist()
        ]
        return _figure(traces, title=f"Each cluster's {column}")


def _leaves(tree: Floats) -> Ints:
    """The streams from left to right."""
    count, order, waiting = len(tree) + 1, [], [2 * len(tree)]
    while waiting:
        if (node := waiting.pop()) < count:
            order.append(node)
        else:
            waiting += tree[node - count, 1::-1].astype(int).tolist()
    return np.array(order)


def _line(x: Any, y: Any, cluster: int) -> dict[str, Any]:
    colours = import_module("plotly.colors").qualitative.Plotly
    colour, name = (
        (_GREY, "Between") if cluster < 0 else (colours[cluster % len(colours)], f"Cluster {cluster}")
    )
    return {
        "type": "scatter",
        "mode": "lines",
        "x": x,
        "y": y,
        "name": name,
        "line": {"color": colour, "width": 1},
    }


def _figure(traces: list[dict[str, Any]], **layout: Any) -> Any:
    return import_module("plotly.graph_objects").Figure(traces, {"template": "plotly_white", **layout})


def _times(times: Ints, clock: Clock) -> np.ndarray:
    return times if clock is Clock.TICKS else times.astype("datetime64[ns]").astype("datetime64[us]")


def _span(one: Neighbourhood) -> str:
    return " to ".join(map(one.window.clock.format, (one.window.start, one.window.end)))


def _as_text(names: Sequence[str]) -> list[str]:
    """plotly would take tags in a name for markup."""
    return [html.escape(name, quote=False) for name in names]
