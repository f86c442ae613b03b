"""The user's own labels for streams, such as sectors."""

import os
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np

from beam_correl.core import InputError, Ints, counted, listed, quoted
from beam_correl.core.paths import Location
from beam_correl.read.cells import read_cells
from beam_correl.read.formats.header import Row, filled

_ENOUGH_TO_AGREE = 50  # labelled streams, unless they are half of those in a cluster


class Sheet(TypedDict):
    """Labels as they were given. Which columns hold what is settled only once the streams are known."""

    rows: list[Row]
    column: str | None


def read_sheet(
    given: Mapping[Any, Any] | Location, column: str | None = None, encoding: str | None = None
) -> Sheet:
    if not isinstance(given, str | os.PathLike):
        # `label == label` is false for NaN, which is how pandas says that there is none.
        rows = [
            [str(name), str(label)] for name, label in given.items() if label is not None and label == label
        ]
        return Sheet(rows=[["stream", "label"], *rows], column=None)
    rows = read_cells(given, encoding)
    if not any(filled(row) > 1 for row in rows):
        raise InputError(f"{given} holds no labels. It needs a column of streams, and one of labels.")
    return Sheet(rows=rows, column=column)


@dataclass(frozen=True)
class Labels:
    by_stream: dict[str, str]
    note: str  # which column they are from, and how many streams have one

    @classmethod
    def of(cls, sheet: Sheet, streams: Collection[str]) -> "Labels":
        width = max(map(len, sheet["rows"]))
        rows = {
            n: row + [""] * (width - len(row)) for n, row in enumerate(sheet["rows"], 1) if filled(row) > 1
        }
        columns = [list(cells) for cells in zip(*rows.values(), strict=True)]
        key = max(range(width), key=lambda i: len(set(columns[i]).intersection(streams)))
        if not any(name in streams for name in columns[key]):
            raise InputError(
                "None of the labelled streams is in the results, whose streams have names such as "
                f"{listed(sorted(streams), 3)}."
            )
        is_headed = columns[key][0] not in streams and all(cells.count(cells[0]) == 1 for cells in columns)
        titles = [cells[0] if is_headed else f"column {i}" for i, cells in enumerate(columns, 1)]
        chosen, *others = _label_columns(
            [cells[is_headed:] for cells in columns], titles, key, sheet["column"]
        )

        labels: dict[str, str] = {}
        for number, row in list(rows.items())[is_headed:]:
            name, label = row[key], row[chosen]
            if name and label and labels.setdefault(name, label) != label:
                raise InputError(
                    f"Row {number} of the labels: {quoted(name)} is both {quoted(labels[name])} and {quoted(label)}."
                )
        matched = {name: label for name, label in labels.items() if name in streams}
        note = f"{len(matched):,} of {counted(len(streams), 'stream')} have a label, from {quoted(titles[chosen])}."
        if unknown := [name for name in labels if name not in streams]:
            note += f" No stream is named {listed(unknown, 3)}."
        if others:
            note += f" The label column could also be {listed([titles[i] for i in others])}."
        return cls(matched, note)


def _label_columns(columns: list[Row], titles: Row, key: int, wanted: str | None) -> list[int]:
    """The column to use, then the others that would do. Labels repeat, unlike names and descriptions."""
    others = [i for i, cells in enumerate(columns) if i != key and any(cells)]
    if named := [i for i in others if titles[i].casefold() == (wanted or "label").casefold()]:
        return named[:1]
    if wanted:
        raise InputError(
            f"The labels have no column {quoted(wanted)}, only {listed([titles[i] for i in others])}."
        )
    counts = {i: Counter(filter(None, columns[i])) for i in others}
    repeating = [i for i in others if 1 < len(counts[i]) <= 0.75 * counts[i].total()]
    if not repeating and len(others) != 1:
        raise InputError(
            f"It is not clear which of {listed([titles[i] for i in others])} holds the labels. "
            "Head it 'label', or give it as the label column."
        )
    return repeating or others


def agreement(clusters: Ints, labels: Ints) -> float:
    """The adjusted Rand index over the streams that have both; -1 stands for none. NaN if those are too few."""
    has_both = (clusters >= 0) & (labels >= 0)
    enough = min(_ENOUGH_TO_AGREE, np.count_nonzero(clusters >= 0) / 2)
    clusters, labels = clusters[has_both].astype(np.int64), labels[has_both]
    if len(labels) < max(2, enough):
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
    return (together - by_chance) / room if room else np.nan  # both are one group, or all single
