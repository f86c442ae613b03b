"""Replies to Prometheus range queries, from a file or from the server."""

from typing import Any

import numpy as np
import pyarrow as pa

from beam_correl.core import InputError, Notes, arrow, quoted
from beam_correl.core.series import series_name
from beam_correl.read.options import ReadOptions
from beam_correl.ticks.order import stable_order


def samples_in(reply: dict[str, Any], name: str, options: ReadOptions, notes: Notes) -> pa.Table:
    """A long table in time order. Streams are named as Prometheus prints them, unless options pick labels."""
    if reply.get("status") == "error":
        raise InputError(f"{name} is an error from Prometheus: {reply.get('error')!r}")
    data = reply.get("data", reply)
    if not isinstance(data, dict) or data.get("resultType") != "matrix":
        raise InputError(f"{name} is a reply from Prometheus, but not to a range query (query_range).")
    for warning in reply.get("warnings") or ():
        notes.add("warnings", f"{name} may be incomplete. Its server warned: {quoted(str(warning))}.")
    if reply.get("isPartial"):
        notes.add("partial", f"{name} is incomplete: its server marked it as partial.")
    try:
        labels = [_labels(series["metric"]) for series in data["result"]]
        samples = [series.get("values", []) for series in data["result"]]
        for own, series in zip(labels, data["result"], strict=True):
            if series.get("histograms"):
                advice = "Query histogram_quantile, histogram_count or histogram_sum of it instead."
                if not any(samples):
                    raise InputError(f"{quoted(own['series'])} in {name} is a native histogram. {advice}")
                notes.add("histograms", f"Skipped the native histogram {quoted(own['series'])}. {advice}")
        seconds = np.array([time for some in samples for time, _ in some], float)
        values = np.array([float(value) for some in samples for _, value in some])
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{name} is not a whole Prometheus reply: {error!r}") from None
    times = np.rint(seconds * 1000).astype(np.int64)
    order = stable_order(times)
    owners = arrow.from_numpy(np.repeat(np.arange(len(samples)), list(map(len, samples)))[order])
    columns = {
        "time": arrow.from_numpy(times[order], pa.timestamp("ms", "UTC")),
        "value": arrow.from_numpy(values[order], pa.float64()),
    }
    for key in filter(None, ("series", *options.stream_column, options.group_column)):
        texts = arrow.from_texts([str(own.get(key, "")) for own in labels])
        columns.setdefault(key, texts.dictionary_encode().take(owners))
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def _labels(metric: dict[str, str]) -> dict[str, str]:
    """With the whole name as one more."""
    others = {key: value for key, value in dict(metric).items() if key != "__name__"}
    return metric | {"series": series_name(metric.get("__name__", ""), others)}
