"""Segments' blocks, in fixed windows, combined into a CCR per segment."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms import window
from apache_beam.typehints.typehints import normalize

from beam_correl.core.block import Block
from beam_correl.core.ccr.forms import Ccr, DenseCcr, FactorCcr, Fading, combine, dense_is_cheaper, summarise
from beam_correl.core.model import SegmentCcr
from beam_correl.core.options import Options
from beam_correl.core.series.segmenter import Place, Segment
from beam_correl.dataflow.coders import Opaque, ValueCoder, register
from beam_correl.dataflow.fold import Action, Turn

register(DenseCcr, FactorCcr)

# The group, the fields of a Place, and which of how many pieces of the segment.
_Key = tuple[str | None, tuple[int, int, int, bool], int, int]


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
    """(group, Segment) → `Turn`s that hold the segment's CCR. `join_pieces` makes one of several."""

    def __init__(self, options: Options) -> None:
        super().__init__()
        self._options = options

    def expand(self, segments: beam.PCollection) -> beam.PCollection:
        combiner, per_horizon = CcrCombineFn(self._options), self._options.segments_per_horizon
        if not segments.is_bounded:
            # The sequencer has closed the window already, by the payload's time. A second window, by Beam's
            # time, would drop a segment that a late element completes, and the fold would wait for ever.
            return segments | "Ccr" >> beam.FlatMap(_live_turns, combiner, per_horizon).with_output_types(
                Turn
            )
        ccrs = (
            segments
            | "Blocks" >> beam.FlatMap(_stamped_blocks, per_horizon).with_output_types(tuple[_Key, Block])
            | "Windows" >> beam.WindowInto(window.FixedWindows(1))
            | "Ccr" >> beam.CombinePerKey(combiner)
        )
        # CombinePerKey ignores an output hint.
        ccrs.element_type = normalize(tuple[_Key, Opaque])
        turns = ccrs | "Turns" >> beam.MapTuple(_turn).with_output_types(Turn)
        return turns | "Global" >> beam.WindowInto(window.GlobalWindows())


def join_pieces(pieces: list[SegmentCcr]) -> SegmentCcr:
    return SegmentCcr(pieces[0].place, combine([piece.ccr for piece in pieces if piece.ccr]))


def _pieces(element: tuple[str | None, Segment], per_horizon: int) -> Iterator[tuple[_Key, list[Block]]]:
    """The blocks to combine. Factor CCRs do not shrink as they combine, so they travel apart."""
    group, segment = element
    place, blocks = segment.place, segment.blocks()
    is_dense = dense_is_cheaper(len(segment.block.streams), len(blocks[0]), per_horizon)
    pieces = [blocks] if is_dense else [[block] for block in blocks]
    fields = place.sequence, place.number, place.as_of, place.is_provisional
    return (((group, fields, index, len(pieces)), piece) for index, piece in enumerate(pieces))


def _stamped_blocks(element: tuple[str | None, Segment], per_horizon: int) -> Iterator[Any]:
    """A second of event time stands for a segment."""
    for key, blocks in _pieces(element, per_horizon):
        yield from (window.TimestampedValue((key, block), element[1].place.sequence) for block in blocks)


def _live_turns(
    element: tuple[str | None, Segment], combiner: CcrCombineFn, per_horizon: int
) -> Iterator[Turn]:
    return (_turn(key, combiner.apply(blocks)) for key, blocks in _pieces(element, per_horizon))


def _turn(key: _Key, ccr: Any) -> Turn:
    group, fields, piece, pieces = key
    place = Place(*fields)
    action = Action.PREVIEW if place.is_provisional else Action.STEP
    return Turn(
        group, place.sequence, action, SegmentCcr(place, ccr), ccr.nbytes if ccr else 0, piece, pieces
    )
