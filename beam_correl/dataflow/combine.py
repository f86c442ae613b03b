"""Segments' blocks, in fixed windows, combined into a CCR per segment."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms import window

from beam_correl.core.block import Block
from beam_correl.core.ccr.forms import Ccr, DenseCcr, FactorCcr, Fading, combine, summarise
from beam_correl.core.model import SegmentCcr
from beam_correl.core.options import Options
from beam_correl.core.series.segmenter import Place, Segment
from beam_correl.dataflow.coders import Opaque, ValueCoder, register
from beam_correl.dataflow.fold import Action, Turn

register(DenseCcr, FactorCcr)

_Key = tuple[str | None, tuple[int, int, int, bool]]  # the group, and the fields of a Place


class CcrCombineFn(beam.CombineFn):
    """Combines `Block`s of separate stretches of ticks into their CCR, or None if there are no ticks.

    Each block is reduced as it arrives, and the parts are joined in time order at the end. So any
    order and any grouping of the same blocks give the same CCR, to the last bit. `form` may force
    "dense" or "factor"; the default is whichever is cheaper.
    """

    def __init__(self, options: Options, form: str | None = None) -> None:
        super().__init__()
        self._fading, self._segments, self._form = Fading.of(options), options.segments_per_horizon, form

    def create_accumulator(self) -> tuple[Ccr, ...]:
        return ()

    def add_input(self, accumulator: tuple[Ccr, ...], block: Block) -> tuple[Ccr, ...]:
        if not len(block):
            return accumulator
        return (*accumulator, summarise(block, self._fading, self._segments, self._form))

    def merge_accumulators(self, accumulators: Iterable[tuple[Ccr, ...]]) -> tuple[Ccr, ...]:
        return tuple(part for accumulator in accumulators for part in accumulator)

    def extract_output(self, accumulator: tuple[Ccr, ...]) -> Any:
        return combine(accumulator) if accumulator else None

    def get_accumulator_coder(self) -> beam.coders.Coder:
        return ValueCoder()


class SummariseSegments(beam.PTransform):
    """(group, Segment) → a `Turn` that holds the segment's CCR."""

    def __init__(self, options: Options) -> None:
        super().__init__()
        self._options = options

    def expand(self, segments: beam.PCollection) -> beam.PCollection:
        return (
            segments
            | "Blocks"
            >> beam.FlatMap(_keyed_blocks, segments.is_bounded).with_output_types(tuple[_Key, Block])
            | "Windows" >> beam.WindowInto(window.FixedWindows(1))
            | "Ccr" >> beam.CombinePerKey(CcrCombineFn(self._options)).with_output_types(tuple[_Key, Opaque])
            | "Global" >> beam.WindowInto(window.GlobalWindows())
            | "Turns" >> beam.Map(_turn).with_output_types(Turn)
        )


def _keyed_blocks(element: tuple[str | None, Segment], is_bounded: bool) -> Iterator[Any]:
    """In a batch, a second of event time stands for a segment.

    A live source's timestamps must not move backwards, so there a segment's blocks keep the moment
    at which they were released together.
    """
    group, segment = element
    place = segment.place
    for block in segment.blocks():
        keyed = (group, (place.sequence, place.number, place.as_of, place.is_provisional)), block
        yield window.TimestampedValue(keyed, place.sequence) if is_bounded else keyed


def _turn(element: tuple[_Key, Any]) -> Turn:
    (group, fields), ccr = element
    place = Place(*fields)
    action = Action.PREVIEW if place.is_provisional else Action.STEP
    return Turn(group, place.sequence, action, SegmentCcr(place, ccr), ccr.nbytes if ccr else 0)
