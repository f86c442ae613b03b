"""Cut a group's time into stretches of equal size, and turn each into ticks with no need for the others."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from beam_correl.core import Batch, Block, Clock, Group, InputError, Ints, Options, has_values
from beam_correl.dataflow.batch import pieces as sampling
from beam_correl.dataflow.batch.pieces import Piece, keep_piece
from beam_correl.dataflow.batch.scratch import Kept, Scratch
from beam_correl.read.archive import require_few_repeats
from beam_correl.read.gap_codes import suspected_code
from beam_correl.read.options import ReadOptions
from beam_correl.store import codec
from beam_correl.store.checkpoint import Checkpoint
from beam_correl.store.progress import with_held
from beam_correl.ticks.feed import GroupProgress
from beam_correl.ticks.front import FOR_EVER, NEVER
from beam_correl.ticks.history import History
from beam_correl.ticks.order import Repeats, in_order, overlapping
from beam_correl.ticks.resample import Resampler
from beam_correl.ticks.segmenter import new_resampler, require_clock, ticks_of
from beam_correl.ticks.survey import require_shared_clock
from beam_correl.ticks.transforms import cleaned

SAMPLES_PER_STRETCH = 16  # which makes about half a million values
_NAME_BYTES_PER_VALUE = 1
NO_REVISIONS = "Only a local run can revise results. On an engine"


@dataclass(frozen=True)
class Setting:
    """What every step of one input needs. Only an archive has `reading`."""

    options: Options
    scratch: Scratch
    reading: ReadOptions | None = None

    def repeats(self) -> Repeats:
        return Repeats(
            all_count=bool(self.options.resample) and not (self.reading and self.reading.keep_last)
        )


@dataclass(eq=False)
class Tally:
    """What the stretches have passed over."""

    repeats: Repeats
    known_ticks: int = 0
    suspicion: str | None = None  # of a number that may stand for a gap

    def add(self, other: "Tally") -> None:
        self.repeats.add(other.repeats)
        self.known_ticks += other.known_ticks
        self.suspicion = self.suspicion or other.suspicion


@dataclass(frozen=True, eq=False)
class Stretch:
    first: int
    last: int
    pieces: list[Piece]  # those that reach into it, or into the buckets that may fill it
    earlier: Kept | None = None  # the group's progress in an earlier run, unless it lies well past that


@dataclass(frozen=True, eq=False)
class Ticks:
    """A stretch, once it is in order and resampled."""

    first: int
    pieces: list[Piece]
    # Without the values: for each piece, its times and which streams have any; the raw ticks' History; and the
    # resampler as it stands at the end.
    outline: Kept
    tally: Tally


@dataclass(frozen=True, eq=False)
class LastStretches:
    """A group's last stretches. They go through the feed itself, as only the end can settle what is left open."""

    stretches: list[Stretch] = field(default_factory=list)
    earlier: Kept | None = None


def cut(group: Group, found: list[Piece | Kept], setting: Setting) -> Iterator[Stretch | LastStretches]:
    """`found` has the group's pieces and, if it is resumed, a checkpoint of its progress."""
    options, scratch = setting.options, setting.scratch
    pieces = [one for one in found if isinstance(one, Piece)]
    earlier, known = None, NEVER
    for checkpoint in (scratch.load(one) for one in found if isinstance(one, Kept)):
        pieces += _held(group, checkpoint, pieces, scratch)
        if progress := checkpoint.progress["groups"].get(group):
            earlier, known = scratch.keep(progress), int(progress.history.times.max(initial=NEVER))
    if len({piece.clock for piece in pieces}) > 1:
        raise InputError(
            "The times are of mixed kinds: some have a zone, or are plain numbers, and others not."
        )
    if not pieces:
        yield LastStretches([], earlier)
        return
    clock = require_clock(pieces[0].clock, None, options)
    pieces.sort(key=lambda piece: piece.arrived)
    firsts, lasts = np.array([(piece.first, piece.last) for piece in pieces]).T
    # Only the feed can tell a forecast from a wrong date, so the future belongs to the tail.
    now, tail = FOR_EVER if clock is Clock.TICKS else time.time_ns(), []
    for first, stop in pairwise([NEVER, *_cuts(pieces, known, options).tolist(), FOR_EVER + 1]):
        reached = np.flatnonzero((firsts < stop) & (lasts >= _filled_from(first, options)))
        stretch = Stretch(first, stop - 1, [pieces[i] for i in reached], earlier if first <= known else None)
        if stop > now:
            tail.append(stretch)
        else:
            yield stretch
    yield LastStretches(tail, earlier)


def _held(group: Group, checkpoint: Checkpoint, pieces: list[Piece], scratch: Scratch) -> list[Piece]:
    """The records that a follower was still holding. They arrived before any of the archive's."""
    ends = [Block(np.array([one.last]), (), np.empty((0, 1)), one.clock) for one in pieces]
    end = sorted(ends, key=lambda block: block.times[0])[-1:]
    with scratch.file() as write:
        batches = with_held([(group, block) for block in end], checkpoint)
        return [keep_piece(write, batch, (0,)) for _, batch in batches if batch.values.size]


def _cuts(pieces: list[Piece], known: int, options: Options) -> Ints:
    """Each is the start of a bucket that has a value, so no bucket is split and no filling crosses one."""
    samples = np.sort(np.concatenate([piece.samples for piece in pieces]))
    # Where there are very many streams, a few ticks would not be worth their names.
    most_names = max(piece.head.size for piece in pieces)
    step = max(SAMPLES_PER_STRETCH, most_names // _NAME_BYTES_PER_VALUE // sampling.VALUES_PER_SAMPLE)
    cuts = np.unique(samples[step::step])
    if bucket := options.bucket:
        cuts = np.unique(bucket.start(bucket.number(cuts)))
        # Only the stretch that goes on from an earlier run knows what that left to fill with.
        cuts = cuts[[at <= known or _filled_from(at, options) > known for at in cuts.tolist()] or slice(0)]
    return cuts


def _filled_from(first: int, options: Options) -> int:
    bucket = options.bucket
    return bucket.start(bucket.number(first) - options.fill) if bucket and first != NEVER else first


def ordered(
    stretch: Stretch, setting: Setting, tally: Tally | None = None
) -> Iterator[tuple[Batch, Piece | None]]:
    """Batches of whole ticks in time order, each with the piece that holds just that, if one does."""
    repeats, reading = tally.repeats if tally else setting.repeats(), setting.reading
    first, last = stretch.first, stretch.last
    pieces = [piece for piece in stretch.pieces if piece.first <= last and piece.last >= first]
    for together in overlapping(pieces, lambda piece: (max(piece.first, first), min(piece.last, last))):
        batches, stamps, files = [], [], []
        for piece in together:
            batch, stamped = piece.read(setting.scratch, first, last)
            if len(together) > 1 and isinstance(batch, Block):  # side by side, they may be mostly gaps
                counts = np.isfinite(batch.values).sum(axis=0)
                batch, stamped = batch.rows(), None if stamped is None else stamped.repeat(counts)
            batches.append(batch)
            stamps += [] if stamped is None else [stamped]
            files.append(piece.arrived[0])
        by_file = np.repeat(files, list(map(len, batches))) if repeats.all_count and len(files) > 1 else None
        if (result := in_order(batches, repeats, stamps or None, by_file)) is None:
            continue
        if tally and reading and "" not in reading.missing:
            tally.suspicion = tally.suspicion or suspected_code(result)
        is_as_kept = isinstance(batches[0], Block) and len(result) == len(batches[0])
        yield result, together[0] if is_as_kept and result.streams == batches[0].streams else None


def to_ticks(stretch: Stretch, setting: Setting) -> Ticks:
    options, scratch = setting.options, setting.scratch
    earlier: GroupProgress | None = scratch.load(stretch.earlier) if stretch.earlier else None
    history = earlier.history if earlier else History()
    resampler = earlier.segmenter.resampler if earlier else _resampler_before(stretch, setting)
    tally, pieces, outlines, new = Tally(setting.repeats()), [], [], History()

    with scratch.file() as write:

        def keep(block: Block, same: Piece | None = None) -> None:
            if len(block):
                first, last = block.times[[0, -1]].tolist()
                pieces.append(replace(same, first=first, last=last) if same else keep_piece(write, block))
                outlines.append((block.times, has_values(block.values, axis=1)))

        for batch, piece in ordered(stretch, setting, tally):
            if not resampler:
                require_shared_clock(batch, options.min_coverage)
            old, batch = history.split(batch)
            skipped, differences = history.compare(old, runs_past=bool(len(batch)))
            if differences:
                raise differences[0].refusal(NO_REVISIONS)
            tally.known_ticks += skipped
            new.record(batch)
            for block in ticks_of(batch, resampler):
                keep(block, piece if block is batch else None)
        for block in resampler.close_before(stretch.last + 1) if resampler else ():
            keep(cleaned(block))
        outline = write(codec.encode_in_pieces((outlines, new, resampler)))
    return Ticks(stretch.first, pieces, outline, tally)


def _resampler_before(stretch: Stretch, setting: Setting) -> Resampler | None:
    """All that it carries is from the last few buckets, so it goes through those again."""
    resampler, start = new_resampler(setting.options), _filled_from(stretch.first, setting.options)
    if resampler and start < stretch.first:
        for batch, _ in ordered(replace(stretch, first=start, last=stretch.first - 1), setting):
            list(ticks_of(batch, resampler))
        list(resampler.close_before(stretch.first))
    return resampler


def require_plausible(tally: Tally, setting: Setting) -> None:
    if setting.reading:
        require_few_repeats(tally.repeats, setting.reading)
