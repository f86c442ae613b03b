"""The sequencer, against the definition of lateness applied to one record at a time."""

from itertools import pairwise

import numpy as np
import pytest

from beam_correl.core.block import Block, Rows
from beam_correl.core.options import LiveOptions
from beam_correl.core.time import Length
from beam_correl.store import codec
from beam_correl.ticks.sequencer import Sequencer

STREAMS = ("a", "b", "c")


def rows(times, codes=None):
    """Each value is the record's place in the order of arrival."""
    codes = np.zeros(len(times), int) if codes is None else codes
    return Rows(np.array(times), codes, np.arange(len(times), dtype=float), STREAMS)


def sequenced(batch, cuts=(), lateness=None, bucket=None):
    """The (time, stream, value) that come out and the rejected records, with a restart at every cut."""
    options, state, out, rejected = LiveOptions(allowed_lateness=lateness), None, [], []
    for start, stop in pairwise([0, *cuts, len(batch)]):
        sequencer = Sequencer(options, bucket, state)
        rejected += sequencer.push(batch.ticks(slice(start, stop)))
        out.append(sequencer.release())
        state = codec.decode(codec.encode(sequencer.snapshot()))
    out = [b if isinstance(b, Rows) else b.rows() for b in [*out, sequencer.flush()] if b is not None]
    assert all(a.times[-1] < b.times[0] for a, b in pairwise(out))  # no tick is split
    records = [(t, b.streams[c], v) for b in out for t, c, v in zip(b.times, b.codes, b.values, strict=True)]
    return records, sorted((r.reason.partition(":")[0], r.record) for r in rejected)


@pytest.mark.parametrize("seed", range(10))
def test_late_is_older_than_the_newest_by_more_than_the_lateness(seed):
    rng = np.random.default_rng(seed)
    times = np.append([0, 1, 2], 10 + np.arange(300) // 3 - rng.integers(0, 8, 300))
    batch, expected, late = rows(times, rng.integers(0, 3, len(times))), {}, 0
    for place, time in enumerate(times):
        if time < times[: place + 1].max() - 5:
            late += 1
        else:
            expected[time, STREAMS[batch.codes[place]]] = place
    records, rejected = sequenced(batch, np.sort(rng.integers(1, len(times), 20)), lateness=5)
    assert records == [(*key, expected[key]) for key in sorted(expected)]
    assert late and [kind for kind, _ in rejected] == ["late"] * late


@pytest.mark.parametrize("bucket", [None, Length(4)])
@pytest.mark.parametrize("seed", range(15))
def test_the_cuts_between_batches_change_nothing(seed, bucket):
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.choice([0, 1, 2, 200], 200, p=[0.4, 0.4, 0.18, 0.02])) - rng.integers(0, 6, 200)
    times += (rng.random(200) < 0.05) * rng.choice([30, 10**6], 200)
    batch = rows(times, rng.integers(0, 3, 200))
    whole = sequenced(batch, (), 3, bucket)
    assert whole == sequenced(batch, range(1, 200), 3, bucket)
    assert whole == sequenced(batch, np.sort(rng.integers(1, 200, 9)), 3, bucket)


@pytest.mark.parametrize("place", [0, 1, 2, 3, 20])
def test_one_time_far_in_the_future_makes_nothing_late(place):
    times = list(range(40))
    times[place:place] = [10**9] * 3  # a whole tick of long rows
    records, rejected = sequenced(rows(times))
    assert [time for time, _, _ in records] == list(range(40))
    assert [kind for kind, _ in rejected] == ["future"] * 3


def test_a_sender_with_a_wrong_clock_makes_nothing_late():
    times = [*range(5), *(t for time in range(5, 40) for t in (10**9 + time, time))]
    assert [time for time, _, _ in sequenced(rows(times))[0]] == list(range(40))


def test_a_jump_after_an_outage_is_followed():
    sequencer = Sequencer(LiveOptions())
    assert not sequencer.push(rows([0, 1, 2, 3, 5000, 5001, 5002]))
    assert sequencer.release().times.tolist() == [0, 1, 2, 3, 5000, 5001]


def test_repeated_wide_ticks_are_merged():
    block = Block(
        np.array([0, 1, 1, 2, 2]), STREAMS[:2], np.array([[1, 2, 2, 3, np.nan], [4, 5, 5, np.nan, 6]])
    )
    records, rejected = sequenced(block, [2, 4])
    assert records == [(0, "a", 1), (0, "b", 4), (1, "a", 2), (1, "b", 5), (2, "a", 3), (2, "b", 6)]
    assert not rejected


def test_a_lane_that_lags_is_not_late():
    sequencer = Sequencer(LiveOptions())
    sequencer.push(rows(range(100)), "fast")
    assert sequencer.release(sequencer.mark("slow")) is None
    assert not sequencer.push(rows(range(10), np.ones(10, int)), "slow")
    assert sequencer.release(sequencer.mark("slow")).rows().times.tolist() == sorted(2 * list(range(9)))


def test_a_quiet_input_releases_the_newest_tick_only_if_it_is_whole():
    sequencer = Sequencer(LiveOptions())
    sequencer.push(rows([0, 0, 1, 1, 2, 2, 3], np.arange(7) % 2))
    sequencer.release()
    assert sequencer.release_if_whole() is None
    sequencer.push(rows([3], np.array([1])))
    assert sequencer.release_if_whole().rows().times.tolist() == [3, 3]
