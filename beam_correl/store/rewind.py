"""Repair a follower of format 1, which believed any three times, however far ahead, and then found all else late."""

from dataclasses import replace
from typing import Any

import numpy as np

from beam_correl.core import Batch, Clock, Length, Options
from beam_correl.ticks.feed import GroupProgress
from beam_correl.ticks.front import Front
from beam_correl.ticks.sequencer import SequencerState

_LEAP_STEPS = 200
_LEAST_LEAP = Length.parse("30d", "").size


def rewind_leaps(settings: dict[str, Any], progress: dict[str, Any]) -> None:
    """Put such times back in doubt, so that the next records decide. That can be done until a segment closes on one."""
    groups, sequencers = progress.get("groups", {}), progress["live"].sequencers
    if "horizon" in settings:  # an index has merged its ticks for good
        for group in groups.keys() & sequencers.keys():
            if pair := _rewound(Options(**settings), groups[group], sequencers[group]):
                groups[group], sequencers[group] = pair


def _rewound(
    options: Options, progress: GroupProgress, live: SequencerState
) -> tuple[GroupProgress, SequencerState] | None:
    cut, history = progress.segmenter, progress.history
    if len(history.times) < 3 or live.front.time < history.times[-1]:
        return None
    steps = np.diff(history.times, append=live.front.time)
    step = float(np.median(steps))
    is_leap = steps > max(_LEAP_STEPS * step, 0 if cut.clock is Clock.TICKS else _LEAST_LEAP)
    if not is_leap.any():
        return None
    good = int(np.flatnonzero(is_leap)[-1]) + 1
    last, width = int(history.times[good - 1]), options.bucket.size if options.bucket else 1
    edge = last + (options.fill + 1) * width  # no value was carried this far
    resampler = cut.resampler
    opened: list[Batch] = [
        *cut.waiting,
        *([resampler.open_rows] if resampler and resampler.open_rows else []),
    ]
    far = [part for batch in opened if len(part := batch.ticks(batch.times > edge))]
    still_open = {time // width for batch in far for time in batch.times.tolist()}
    if not still_open.issuperset((history.times[good:] // width).tolist()):
        return None

    waiting = [part for block in cut.waiting if len(part := block.ticks(block.times <= edge))]
    cut, released = replace(cut, waiting=waiting), (last // width + 1) * width
    if resampler and not (resampler.open_rows and resampler.open_rows.times[0] <= last):
        cut.resampler = replace(resampler, open_rows=None, carried=None, carried_since=None)
        released += options.fill * width
    if (length := options.segment_length).is_duration and cut.number > edge // length.size:
        # The leap closed a horizon of empty segments, whose windows have been written.
        cut.number = cut.starts[-1] // length.size + options.segments_per_horizon
        released = cut.number * length.size
    held = [*far, *live.held]
    leaps = {time for batch in held for time in batch.times.tolist()}
    front = Front(last, step, tuple(sorted(leaps)))
    return (
        GroupProgress(cut, replace(history, times=history.times[:good], digests=history.digests[:good])),
        SequencerState(live.clock, released, held, front, {lane: replace(front) for lane in live.lanes}),
    )
