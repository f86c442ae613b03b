"""The user's own labels for streams, such as sectors."""

import csv
import io
import os

import numpy as np

from beam_correl.core import InputError, Ints
from beam_correl.core.paths import resolve


def read_labels(location: str | os.PathLike[str]) -> dict[str, str]:
    """From a CSV file's `stream` and `label` columns, or else from its first two."""
    system, path = resolve(location)
    try:
        with system.open_input_stream(path) as stream:
            text = stream.read().decode("utf-8-sig")
        delimiter = max(",;\t", key=text.partition("\n")[0].count)
        rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{location} is not CSV in UTF-8: {error}.") from None
    header = [cell.strip().lower() for cell in rows[0]] if rows else []
    has_header = {"stream", "label"} <= set(header)
    columns = (header.index("stream"), header.index("label")) if has_header else (0, 1)
    labels: dict[str, str] = {}
    for line, row in enumerate(rows[has_header:], 1 + has_header):
        name, label = (row[column].strip() if column < len(row) else "" for column in columns)
        if name and label and labels.setdefault(name, label) != label:
            raise InputError(
                f"{location}, row {line}: {name!r} is labelled both {labels[name]!r} and {label!r}."
            )
    if not labels:
        raise InputError(f"{location} holds no labels. It needs two columns: stream, label.")
    return labels


def agreement(clusters: Ints, labels: Ints) -> float:
    """The adjusted Rand index over the streams that have both; -1 stands for none."""
    has_both = (clusters >= 0) & (labels >= 0)
    clusters, labels = clusters[has_both].astype(np.int64), labels[has_both]
    if len(labels) < 2:
        return np.nan

    def pairs(keys: Ints) -> float:
        counts = np.unique(keys, return_counts=True)[1]
        return float(counts @ (counts - 1)) / 2

    together, by_cluster, by_label = (
        pairs(clusters * (labels.max() + 1) + labels),
        pairs(clusters),
        pairs(labels),
    )
    by_chance = by_cluster * by_label / (len(labels) * (len(labels) - 1) / 2)
    room = (by_cluster + by_label) / 2 - by_chance
    return (together - by_chance) / room if room else 1.0
