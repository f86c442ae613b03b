"""The record-level algorithms on the ordered fold: as a PTransform, and as legs on a laptop."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import apache_beam as beam

from beam_correl.core import Group, InputError
from beam_correl.dataflow.fold import Action, OrderedFold, Turn
from beam_correl.dataflow.legs import Legs, Plan
from beam_correl.dataflow.state import register
from beam_correl.records import NOISE, StreamClusterer
from beam_correl.records.base import checked_records
from beam_correl.records.final import Clustering
from beam_correl.records.fold import RecordBatch, RecordModel

register(RecordBatch, Clustering)

_ROWS_PER_BUCKET = 10_000
_MODEL_BYTES = 300_000  # about; a leg keeps every model that it has run

_Bucket = tuple[str | None, int]  # a group, and a stretch of row numbers


class RecordLabel(NamedTuple):
    row: int
    cluster: int | None  # None for noise
    group: str | None


beam.coders.registry.register_coder(RecordLabel, beam.coders.RowCoder)


class ClusterRecords(beam.PTransform):
    """Labels every record by the model that has learnt them all, in order of row number.

    Takes a bounded PCollection of (row, values), or of (group, row, values) for a model per group.
    Row numbers are whole, differ within a group, and may have holes. Returns `RecordLabel`s.

        labels = rows | ClusterRecords(Birch(k=10))
    """

    def __init__(self, model: StreamClusterer) -> None:
        super().__init__()
        self._model = model

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        if not elements.is_bounded:
            raise InputError("ClusterRecords labels by the final model, so its input must be bounded.")
        buckets = (
            elements
            | "Global" >> beam.WindowInto(beam.window.GlobalWindows())
            | "Bucket" >> beam.Map(_bucketed).with_output_types(tuple[_Bucket, Any])
            | "Gather" >> beam.GroupByKey()
            | "Sort" >> beam.MapTuple(_sorted_bucket)
        )
        places = (
            buckets | beam.Keys() | "PerGroup" >> beam.GroupByKey() | "Number" >> beam.FlatMapTuple(_places)
        )
        batches = buckets | "Batches" >> beam.Map(_batch, beam.pvalue.AsDict(places)).with_output_types(
            beam.typehints.Tuple[beam.typehints.Optional[str], RecordBatch]
        )
        final = beam.pvalue.AsDict(_learn(self._model, batches).results)
        return buckets | "Label" >> beam.FlatMap(_labels, final).with_output_types(RecordLabel)


def learn_locally(
    model: StreamClusterer, batches: Iterable[tuple[Group, RecordBatch]]
) -> dict[Group, Clustering]:
    """Each group's final clusters. The batches are read a leg at a time."""
    final: dict[Group, Clustering] = {}
    legs = Legs(Plan(partial(_learn, model), RecordBatch, lambda batch: batch.sequence + 1, _bytes_held))
    for results in legs.run([batch] for batch in batches):
        for group, clustering in results:
            final[group] = clustering
            legs.forget(group)
    return final


def _bytes_held(batch: RecordBatch) -> int:
    return batch.records.nbytes + _MODEL_BYTES * batch.is_last


def _learn(model: StreamClusterer, batches: beam.PCollection, turns: beam.PCollection | None = None) -> Any:
    """(group, RecordBatch) → the fold's outputs. `turns` restores and saves its models."""
    steps = batches | "Turns" >> beam.MapTuple(_turn).with_output_types(Turn)
    if turns is not None:
        steps = (steps, turns) | beam.Flatten()
    return steps | OrderedFold(partial(RecordModel, model), Clustering)


def _turn(group: Group, batch: RecordBatch) -> Turn:
    return Turn(group, batch.sequence, Action.STEP, batch, batch.records.nbytes)


def _bucketed(element: Any) -> tuple[_Bucket, Any]:
    match element:
        case (row, values) if hasattr(row, "__index__") and hasattr(values, "__len__"):
            group = None
        case (name, row, values) if hasattr(row, "__index__") and hasattr(values, "__len__"):
            group = str(name)
        case _:
            raise InputError(f"Expected (row, values) or (group, row, values), not {element!r}.")
    return (group, int(row) // _ROWS_PER_BUCKET), (int(row), values)


def _sorted_bucket(bucket: _Bucket, numbered: Iterable[tuple[int, Any]]) -> tuple[_Bucket, Any]:
    rows, values = zip(*sorted(numbered, key=lambda pair: pair[0]), strict=True)
    if len(set(rows)) < len(rows):
        raise InputError(f"A row number from {rows[0]} to {rows[-1]} is given twice.")
    try:
        return bucket, (rows, checked_records(values, 0))
    except InputError as error:
        raise InputError(f"Among the records numbered {rows[0]} to {rows[-1]}: {error}") from None


def _places(group: Group, buckets: Iterable[int]) -> Iterator[tuple[_Bucket, tuple[int, bool]]]:
    """The fold needs sequence numbers without holes, and to know which is the last."""
    ordered = sorted(buckets)
    for sequence, bucket in enumerate(ordered):
        yield (group, bucket), (sequence, bucket == ordered[-1])


def _batch(element: tuple[_Bucket, Any], places: Mapping[_Bucket, tuple[int, bool]]) -> Any:
    bucket, (_, records) = element
    sequence, is_last = places[bucket]
    return bucket[0], RecordBatch(sequence, records, is_last)


def _labels(element: tuple[_Bucket, Any], final: Mapping[Group, Clustering]) -> Iterator[RecordLabel]:
    (group, _), (rows, records) = element
    for row, cluster in zip(rows, final[group].label(records).tolist(), strict=True):
        yield RecordLabel(row, None if cluster == NOISE else cluster, group)
