"""Segments' blocks, in fixed windows, combined into a CCR per segment."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import apache_beam as beam
from apache_beam.transforms import window
from apache_beam.typehints.typehints import normalize

from beam_correl.core import Block, Options
from beam_correl.dataflow.fold import Action, Turn
from beam_correl.dataflow.state import Stored, ValueCoder, encoded_size, entries, read, register
from beam_correl.model.ccr.forms import Ccr, DenseCcr, FactorCcr, Fading, combine, dense_is_cheaper, summarise
from beam_correl.model.correl import SegmentCcr
from beam_correl.ticks.segmenter import Place, Segment

register(DenseCcr, FactorCcr)

# A window costs Beam more than a small segment's CCR does, so consecutive small ones share theirs.
_SMALL_CELLS = 2**14
_SEGMENTS_PER_WINDOW = 16  # their CCRs, even dense and with gaps, make an element of under 32 MB

# The group, the fields of a Place, and which of how many pieces of the segment.
_Piece = tuple[str | None, tuple[int, int, int, bool, bool], int, int]
_Key = tuple[str | None, int, bool]  # the group, which piece, and whether its segment is small
_Accumulators = dict[_Piece, tuple[Ccr, ...]]


class CcrCombineFn(beam.CombineFn):
    """Combines `Block`s of separate stretches of ticks into their CCR, or None if there are no ticks.

    Each block is reduced as it arrives, and the parts are joined in time order at the end. So any
    order and any grouping of the same blocks give the same CCR, to the last bit. `form` may force
    "dense" or "factor"; the default is whichever is cheaper. A block of at most `rows_up_to` values keeps its rows.
    """

    def __init__(self, options: Options, form: str | None = None, *, rows_up_to: int = 0) -> None:
        super().__init__()
        self._rows_up_to = rows_up_to
        self._fading, self._segments = Fading.of(options), options.segments_per_horizon
        self._form = form or options.ccr_form

    def create_accumulator(self) -> tuple[Ccr, ...]:
        return ()

    def add_input(self, accumulator: tuple[Ccr, ...], block: Block) -> tuple[Ccr, ...]:
        if not len(block):
            return accumulator
        form = "factor" if block.values.size <= self._rows_up_to else self._form
        return (*accumulator, summarise(block, self._fading, self._segments, form))

    def merge_accumulators(self, accumulators: Iterable[tuple[Ccr, ...]]) -> tuple[Ccr, ...]:
        return tuple(part for accumulator in accumulators for part in accumulator)

    def extract_output(self, accumulator: tuple[Ccr, ...]) -> Any:
        return combine(accumulator) if accumulator else None

    def get_accumulator_coder(self) -> beam.coders.Coder:
        return ValueCoder()


class _CombineEach(beam.CombineFn):
    """Runs a `CcrCombineFn` for each of a window's pieces of segments, and gives their turns as one."""

    def __init__(self, combiner: CcrCombineFn) -> None:
        super().__init__()
        self._combiner = combiner

    def create_accumulator(self) -> _Accumulators:
        return {}

    def add_input(self, each: _Accumulators, element: tuple[_Piece, Block]) -> _Accumulators:
        piece, block = element
        each[piece] = self._combiner.add_input(each.get(piece, ()), block)
        return each

    def merge_accumulators(self, accumulators: Iterable[_Accumulators]) -> _Accumulators:
        merged: _Accumulators = {}
        for each in accumulators:
            for piece, accumulator in each.items():
                merged[piece] = self._combiner.merge_accumulators([merged.get(piece, ()), accumulator])
        return merged

    def extract_output(self, each: _Accumulators) -> Any:
        turns = [_turn(piece, self._combiner.extract_output(each[piece])) for piece in sorted(each)]
        return Turn(turns[0].group, turns[0].sequence, Action.SEVERAL, turns)

    def get_accumulator_coder(self) -> beam.coders.Coder:
        return ValueCoder()


class SummariseSegments(beam.PTransform):
    """(group, Segment) → `Turn`s that hold the segments' CCRs. `join_pieces` makes one of several."""

    def __init__(self, options: Options, rows_up_to: int = 0) -> None:
        super().__init__()
        self._options, self._rows_up_to = options, rows_up_to

    def expand(self, segments: beam.PCollection) -> beam.PCollection:
        options = self._options
        combiner = CcrCombineFn(options, rows_up_to=self._rows_up_to)
        if not segments.is_bounded:
            # The sequencer has closed the window already, by the payload's time. A second window, by Beam's
            # time, would drop a segment that a late element completes, and the fold would wait for ever.
            return segments | "Ccr" >> beam.FlatMap(_live_turns, combiner, options).with_output_types(Turn)
        stamp = beam.FlatMap(_stamped_blocks, options)
        ccrs = (
            segments
            | "Blocks" >> stamp.with_output_types(tuple[_Key, tuple[_Piece, Block]])
            | "Windows" >> beam.WindowInto(window.FixedWindows(1))
            | "Ccr" >> beam.CombinePerKey(_CombineEach(combiner))
        )
        # CombinePerKey ignores an output hint.
        ccrs.element_type = normalize(tuple[_Key, Turn])
        turns = ccrs | "Turns" >> beam.MapTuple(lambda _, turn: turn).with_output_types(Turn)
        return turns | "Global" >> beam.WindowInto(window.GlobalWindows())


def will_be_dense(block: Block, options: Options) -> bool:
    return not options.ccr_form and dense_is_cheaper(
        len(block.streams), len(block), options.segments_per_horizon
    )


def join_pieces(pieces: list[Any]) -> SegmentCcr:
    """Of SegmentCcrs, or of the `entries` that they were cut into."""
    if isinstance(pieces[0], Stored):
        pieces = list(read(pieces, {entry.name for entry in pieces}).values())
    return SegmentCcr(pieces[0].place, combine([piece.ccr for piece in pieces if piece.ccr]))


def _pieces(element: tuple[str | None, Segment], options: Options) -> Iterator[tuple[_Piece, list[Block]]]:
    """The blocks to combine. Factor CCRs do not shrink as they combine, so they travel apart."""
    group, segment = element
    place, blocks = segment.place, segment.blocks()
    is_dense = will_be_dense(blocks[0], options)
    pieces = [blocks] if is_dense else [[block] for block in blocks]
    fields = place.sequence, place.number, place.as_of, place.is_provisional, place.has_changes
    return (((group, fields, index, len(pieces)), piece) for index, piece in enumerate(pieces))


def _stamped_blocks(element: tuple[str | None, Segment], options: Options) -> Iterator[Any]:
    """A second of event time stands for a segment, or for a few small ones."""
    group, segment = element
    sequence, is_small = segment.place.sequence, segment.block.values.size <= _SMALL_CELLS
    second = sequence - sequence % _SEGMENTS_PER_WINDOW if is_small else sequence
    for index, (piece, blocks) in enumerate(_pieces(element, options)):
        for block in blocks:
            yield window.TimestampedValue(((group, index, is_small), (piece, block)), second)


def _live_turns(element: tuple[str | None, Segment], combiner: CcrCombineFn, options: Options) -> list[Turn]:
    turns = [_turn(piece, combiner.apply(blocks)) for piece, blocks in _pieces(element, options)]
    # A dense CCR cannot be cut by ticks, so if it is too large its bytes are.
    cut = [entry for turn in turns for entry in entries(str(turn.piece), turn.item)]
    if len(cut) == len(turns):
        return turns
    return [
        replace(turns[0], item=entry, nbytes=encoded_size(entry), piece=index, pieces=len(cut))
        for index, entry in enumerate(cut)
    ]


def _turn(piece: _Piece, ccr: Any) -> Turn:
    group, fields, index, pieces = piece
    place = Place(*fields)
    action = Action.PREVIEW if place.is_provisional else Action.STEP
    return Turn(
        group, place.sequence, action, SegmentCcr(place, ccr), ccr.nbytes if ccr else 0, index, pieces
    )
