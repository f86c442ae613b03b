"""Any of the algorithms as a model for the ordered fold."""

from dataclasses import dataclass

from beam_correl.core import Floats, Snapshot
from beam_correl.records.base import StreamClusterer
from beam_correl.records.final import Clustering


@dataclass(frozen=True, eq=False)
class RecordBatch:
    sequence: int  # counts a group's batches from 0, without holes
    records: Floats
    is_last: bool = False


class RecordModel:
    """Learns from `start` onwards, and gives its clusters after the last batch."""

    def __init__(self, start: StreamClusterer) -> None:
        self._model = start.from_state(start.state())

    def step(self, item: RecordBatch) -> list[Clustering]:
        self._model.partial_fit(item.records)
        return [self._model.clustering()] if item.is_last else []

    def preview(self, item: RecordBatch) -> list[Clustering]:
        return RecordModel(self._model).step(item)

    def snapshot(self) -> Snapshot:
        return Snapshot(self._model.state())

    def restore(self, snapshot: Snapshot) -> None:
        self._model = self._model.from_state(snapshot.head)
