"""A follower of format 1 that believed three times a year ahead goes on from its last good tick."""

import numpy as np
import pytest

from beam_correl.core import Block, Clock, LiveOptions, Options
from beam_correl.store.progress import LiveProgress
from beam_correl.store.rewind import rewind_leaps
from beam_correl.ticks.feed import Feed
from beam_correl.ticks.front import Front
from beam_correl.ticks.segmenter import Segmenter
from beam_correl.ticks.sequencer import Sequencer, SequencerState

MINUTE, YEAR = 60 * 10**9, 365 * 1440


def ticks(minutes):
    return Block(np.array(minutes) * MINUTE, ("a", "b"), np.sin(np.outer([1, 2], minutes)), Clock.UTC)


def poisoned(options, good):
    """As format 1 left it: two of the three are with the segmenter, and the last is held."""
    feed, last = Feed(options, Segmenter), (YEAR + 3) * MINUTE
    feed.push(None, ticks([*range(good), YEAR + 1, YEAR + 2]))
    live = SequencerState(Clock.UTC, last, [ticks([YEAR + 3])], Front(last, float(MINUTE)))
    progress = {"groups": feed.progress(), "live": LiveProgress(sequencers={None: live})}
    rewind_leaps(options.settings(), progress)
    return progress["groups"], progress["live"].sequencers[None]


@pytest.mark.parametrize(
    ("options", "first", "late"),
    [
        (Options(horizon=60, segment=20, transform="none"), 100, 0),
        (Options(horizon="1h", segment="20min", transform="none"), 160, 55),  # the leap closed those before
    ],
)
def test_the_next_records_show_the_leap_to_be_wrong(options, first, late):
    groups, state = poisoned(options, 105)
    feed, sequencer = Feed(options, Segmenter, groups), Sequencer(options, LiveOptions(), state)
    kinds = [record.reason.partition(":")[0] for record in sequencer.push(ticks(range(105, 201)))]
    assert kinds == ["late"] * late + ["future"] * 3
    segments = feed.push(None, sequencer.flush()[0])
    times = np.concatenate([segment.block.times for _, segment in segments])
    assert times.tolist() == [minute * MINUTE for minute in range(first, 200)]


def test_a_leap_that_is_in_a_closed_segment_stays():
    _, state = poisoned(Options(horizon=60, segment=20, transform="none"), 119)
    assert state.released > YEAR * MINUTE
