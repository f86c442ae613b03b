"""A follower's figures and its latest window, as Prometheus scrapes them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from beam_correl.core import SECOND, Clock, Group
from beam_correl.model.results import ALERT_NAMES, STATUS_NAMES, WindowResult

# Each has three series, so that with the job's own figures there are never more than 10,000.
MOST_STREAMS, MOST_GROUPS = 3_000, 300


@dataclass(frozen=True)
class Figure:
    """It is a counter if its name ends in _total. With a `label`, it has a value for each of that label's."""

    name: str
    meaning: str
    value: float | Mapping[str, float]
    label: str = ""


@dataclass(frozen=True)
class Scrape:
    figures: list[Figure]
    latest: Mapping[Group, WindowResult]

    def collect(self) -> Iterator[Any]:
        for figure in self.figures:
            values = figure.value if isinstance(figure.value, Mapping) else {"": figure.value}
            family = _family(figure.name, figure.meaning, *filter(None, [figure.label]))
            for label, value in values.items():
                family.add_metric([label], value)
            yield family
        yield from self._of_groups()
        yield from self._of_streams()

    def _of_groups(self) -> Iterator[Any]:
        clusters = _family("clusters", "Clusters in the latest window.", "stream_group")
        mean = _family("mean_correlation", "Of all pairs in the latest window.", "stream_group")
        end = _family("window_end_timestamp_seconds", "The latest window's last tick.", "stream_group")
        for group in sorted(self.latest, key=str)[:MOST_GROUPS]:
            result = self.latest[group]
            clusters.add_metric([group or ""], len(result.clusters.id))
            mean.add_metric([group or ""], result.mean_correlation)
            if result.clock is not Clock.TICKS:
                end.add_metric([group or ""], result.end / SECOND)
        return iter([clusters, mean, end])

    def _of_streams(self) -> Iterator[Any]:
        labels = "stream_group", "stream"
        cluster = _family("stream_cluster", "The id of the stream's cluster.", *labels)
        strength = _family("stream_strength", "Its correlation with the rest of its cluster.", *labels)
        state = _family(
            "stream_state", "Always 1. The state is its alert, or else its status.", *labels, "state"
        )
        for group, at in self._chosen():
            one = self.latest[group].assignments
            names = [group or "", one.streams[at]]
            alert = 0 if one.alert is None else one.alert[at]
            state.add_metric([*names, ALERT_NAMES[alert] if alert else STATUS_NAMES[one.status[at]]], 1)
            if one.cluster[at] >= 0:
                cluster.add_metric(names, one.cluster[at])
            if np.isfinite(one.strength[at]):
                strength.add_metric(names, one.strength[at])
        omitted = _family(
            "streams_omitted", f"Streams without series here, as only {MOST_STREAMS} have them."
        )
        omitted.add_metric(
            [], sum(len(r.assignments.streams) for r in self.latest.values()) - len(state.samples)
        )
        return iter([cluster, strength, state, omitted])

    def _chosen(self) -> list[tuple[Group, int]]:
        """Streams under an alert come first, then those in a cluster. Otherwise they go by name."""
        chosen: list[tuple[Group, int]] = []
        ranks = {}
        for group in sorted(self.latest, key=str):
            one = self.latest[group].assignments
            ranks[group] = np.where(False if one.alert is None else one.alert > 0, 0, 1 + (one.cluster < 0))
        for rank in range(3):
            for group, own in ranks.items():
                chosen += [
                    (group, at) for at in np.flatnonzero(own == rank)[: MOST_STREAMS - len(chosen)].tolist()
                ]
        return chosen


def _family(name: str, meaning: str, *labels: str) -> Any:
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

    kind: Any = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    return kind(f"beam_correl_{name}", meaning, labels=labels)
