"""Records on disk, a file for each group: they are read once to learn and once more to be labelled."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from beam_correl.core.arrays import Floats, Ints
from beam_correl.core.errors import InputError
from beam_correl.read.records import Records

MAX_GROUPS = 10_000
_BATCH_CELLS = 1_000_000
_STRIPES = 1000


class RecordSpill:
    """Groups are numbered in order of appearance. `folder` is an empty temporary one."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)
        self.groups: dict[str | None, int] = {}
        self.counts: list[int] = []
        self._width = 0

    @property
    def _batch_rows(self) -> int:
        return max(_STRIPES, _BATCH_CELLS // self._width)

    def add(self, records: Records) -> None:
        self._width = records.values.shape[1]
        numbers = np.zeros(len(records.groups), np.int32)
        for code in np.unique(records.codes):
            numbers[code] = self.groups.setdefault(records.groups[code], len(self.groups))
        if len(self.groups) > MAX_GROUPS:
            raise InputError(f"--group-column has over {MAX_GROUPS:,} different values, which is the limit.")
        self.counts += [0] * (len(self.groups) - len(self.counts))
        owners = numbers[records.codes]
        self._append("owners", owners)
        for group, rows in _rows_by_group(owners):
            self._append(str(group), records.values[rows])
            self.counts[group] += len(rows)

    def read(self, group: int, start: int, stop: int) -> Floats:
        count, offset = (min(stop, self.counts[group]) - start) * self._width, 8 * start * self._width
        return np.fromfile(self._folder / str(group), count=count, offset=offset).reshape(-1, self._width)

    def in_order(self, group: int) -> Iterator[Floats]:
        for start in range(0, self.counts[group], self._batch_rows):
            yield self.read(group, start, start + self._batch_rows)

    def shuffled(self, group: int, seed: int) -> Iterator[Floats]:
        """Each batch mixes a slice from each of many stripes, so it is a sample of the whole input."""
        count, random = self.counts[group], np.random.default_rng(seed)
        batches = -(-count // self._batch_rows)
        slices = batches * _STRIPES if batches > 1 else 1
        for batch in range(batches):
            edges = ((i * count // slices, (i + 1) * count // slices) for i in range(batch, slices, batches))
            yield random.permutation(np.concatenate([self.read(group, *edge) for edge in edges]))

    def as_given(self) -> Iterator[tuple[Ints, list[tuple[int, Ints, Floats]]]]:
        """Stretches of the input: each row's group, then each group with its rows and their records."""
        done = [0] * len(self.counts)
        for start in range(0, sum(self.counts), self._batch_rows):
            owners = np.fromfile(self._folder / "owners", np.int32, self._batch_rows, offset=4 * start)
            parts = []
            for group, rows in _rows_by_group(owners):
                parts.append((group, rows, self.read(group, done[group], done[group] + len(rows))))
                done[group] += len(rows)
            yield owners, parts

    def _append(self, name: str, array: np.ndarray) -> None:
        with open(self._folder / name, "ab") as file:
            file.write(np.ascontiguousarray(array).data)


def _rows_by_group(owners: Ints) -> Iterator[tuple[int, Ints]]:
    order = np.argsort(owners, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1) if len(order) else []:
        yield int(owners[rows[0]]), rows
