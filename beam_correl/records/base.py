"""The interface that all eight algorithms share."""

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from beam_correl.core import Floats, InputError, Ints
from beam_correl.core.errors import whole
from beam_correl.records.final import Clustering, weighted_kmeans
from beam_correl.records.summary import MicroClusters

StateValue = np.ndarray | int | float | str | None
STATE_VERSION = 1
BLOCK = 2000
LARGEST_VALUE = 1e100  # weighted sums of squares stay finite


class StreamClusterer(ABC):
    """Learns from records in order, and labels records by the clusters found so far.

    An algorithm sees the stream in blocks of a fixed size, whatever batches it arrives in, so the
    batch size cannot change the model. Queries run on a copy that has also learnt the unfinished block.

    A subclass keeps only `StateValue`s in its attributes: they are its state. It works in coordinates
    relative to the first block's median. Time is the number of records seen.
    """

    name: ClassVar[str]
    forgetting: ClassVar[tuple[str, ...]] = ()  # the parameters that say how soon old records stop counting

    def __init__(self, *, seed: int = 0, block: int = BLOCK) -> None:
        self.seed = whole("seed", seed, 0)
        self._block = block
        self._learnt = 0  # records in finished blocks
        self._pending: Floats = np.empty((0, 0))
        self._origin: Floats = np.empty(0)
        self._clustering: Clustering | None = None  # the last answer, until more records come

    @classmethod
    def parameters(cls) -> list[str]:
        """The constructor's keywords, apart from k."""
        return [name for name in inspect.signature(cls).parameters if name != "k"]

    @property
    def n_records(self) -> int:
        """How many records the model has been given."""
        return self._learnt + len(self._pending)

    @property
    def n_clusters(self) -> int:
        return len(np.unique(self.clustering().labels))

    def partial_fit(self, records: ArrayLike) -> Self:
        """Learn from the next records, a row for each. A refused batch leaves the model as it was."""
        rows = checked_records(records, self._pending.shape[1], self.n_records)
        if not len(rows):
            return self
        self._clustering = None
        if len(self._pending):
            room = self._block - len(self._pending)
            self._pending, rows = np.concatenate([self._pending, rows[:room]]), rows[room:]
            if len(self._pending) < self._block:
                return self
            self._advance(self._pending)
        finished = len(rows) - len(rows) % self._block
        for start in range(0, finished, self._block):
            self._advance(rows[start : start + self._block])
        self._pending = rows[finished:].copy()
        return self

    def predict(self, records: ArrayLike) -> Ints:
        """Each record's cluster, numbered from 0, or -1 for noise."""
        return self.clustering().label(checked_records(records, self._pending.shape[1]))

    def clustering(self) -> Clustering:
        """The current clusters alone: all that `predict` needs."""
        if self._clustering is None:
            model = self._settled()
            self._clustering = model._cluster()._replace(origin=model._origin)
        return self._clustering

    def micro_clusters(self) -> MicroClusters:
        """The summary of the stream that the clusters are made from."""
        model = self._settled()
        summary = model._summary()
        return summary._replace(centres=summary.centres + model._origin)

    def state(self) -> dict[str, StateValue]:
        """A copy of all that `from_state` needs, as numeric arrays and plain values."""
        attributes = {key: copy.copy(value) for key, value in vars(self).items()}
        return attributes | {"_clustering": None, "algorithm": self.name, "version": STATE_VERSION}

    @classmethod
    def from_state(cls, state: Mapping[str, StateValue]) -> Self:
        """A model that continues exactly as the one that gave this state would."""
        attributes = {key: copy.copy(value) for key, value in state.items()}
        algorithm, version = attributes.pop("algorithm", None), attributes.pop("version", None)
        if (algorithm, version) != (cls.name, STATE_VERSION):
            raise InputError(
                f"the saved model is {algorithm} in format {version}, "
                f"not {cls.name} in format {STATE_VERSION}"
            )
        model = cls.__new__(cls)
        vars(model).update(attributes)
        return model

    @abstractmethod
    def _start(self, dimensions: int) -> None:
        """Make the arrays whose shape depends on the records."""

    @abstractmethod
    def _learn(self, block: Floats) -> None:
        """Learn a block whose first record has time `_learnt`. Only a query's last block is short."""

    @abstractmethod
    def _summary(self) -> MicroClusters:
        """The current micro-clusters."""

    @abstractmethod
    def _cluster(self) -> Clustering:
        """The current clusters."""

    def _random(self) -> np.random.Generator:
        """Random numbers that depend only on the seed and the time, so no generator needs saving."""
        return np.random.default_rng([self.seed, self._learnt])

    def _advance(self, block: Floats) -> None:
        if not self._learnt:
            self._origin = np.quantile(block, 0.5, axis=0, method="lower")
            self._start(block.shape[1])
        self._learn(np.subtract(block, self._origin, order="C"))
        self._learnt += len(block)

    def _settled(self) -> Self:
        """A copy that has learnt the unfinished block too."""
        if not self.n_records:
            raise InputError(f"{self.name} has seen no records yet; call partial_fit first")
        model = self.from_state(self.state())
        if len(self._pending):
            model._advance(self._pending)
        return model


class KClusterer(StreamClusterer):
    """An algorithm that is told the number of clusters. Fewer distinct records than k give fewer."""

    def __init__(self, k: int | None = None, *, seed: int = 0) -> None:
        super().__init__(seed=seed)
        if k is None:
            raise InputError(f"{self.name} needs k, the number of clusters")
        self.k = whole("k", k, 1)

    def _cluster(self) -> Clustering:
        return Clustering.around(weighted_kmeans(self._summary(), self.k, self._random()))


def checked_records(records: ArrayLike, dimensions: int, first_row: int = 0) -> Floats:
    """The records as a matrix. `dimensions` is 0 if any will do; messages count rows from `first_row`."""
    try:
        matrix = np.asarray(records)
        matrix = matrix.astype(
            np.float64, casting="same_kind" if matrix.dtype.kind in "cmM" else "unsafe", copy=False
        )
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"records must be rows of real numbers, all of one length: {error}") from error
    if matrix.shape == (0,):
        return matrix.reshape(0, dimensions)
    if matrix.ndim != 2 or matrix.shape[1] == 0:
        raise InputError(f"records must have the shape (rows, columns), not {matrix.shape}")
    if dimensions and matrix.shape[1] != dimensions:
        raise InputError(
            f"row {first_row} has {matrix.shape[1]} columns, but the model was fitted on {dimensions}"
        )
    if len(matrix) and not -LARGEST_VALUE <= matrix.min() <= matrix.max() <= LARGEST_VALUE:
        row, column = np.argwhere(~(np.abs(matrix) <= LARGEST_VALUE))[0]
        raise InputError(
            f"row {first_row + row}, column {column} (counting from 0) is {matrix[row, column]}; "
            f"every value must be a number between -{LARGEST_VALUE:g} and {LARGEST_VALUE:g}"
        )
    return matrix
