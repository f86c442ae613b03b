"""The sequencer and a segmenter, fed by simulated hosts under a simulated wall clock."""

from dataclasses import dataclass, field

import numpy as np
import pytest

from beam_correl.core import Block, Clock, LiveOptions, Options, Rows
from beam_correl.store import codec
from beam_correl.ticks import sequencer as sequencer_module
from beam_correl.ticks.order import in_order
from beam_correl.ticks.segmenter import Segmenter
from beam_correl.ticks.sequencer import Sequencer

SECOND, YEAR = 10**9, 365 * 86_400
HOSTS = tuple(f"host-{n:02}" for n in range(13))
CUTS = {
    "ticks": Options(horizon=24, segment=6),
    "duration": Options(horizon="4min", segment="1min"),
    "buckets": Options(horizon="4min", segment="1min", resample="20s"),
    "filled buckets": Options(horizon="4min", segment="1min", resample="5s", fill=2),
    "counted buckets": Options(horizon=21, segment=7, resample="5s", fill=1),
}
every_cut = pytest.mark.parametrize("options", CUTS.values(), ids=CUTS)


def reports(hosts=range(12), start=0, stop=900, delay=0.0, step=10):
    """(arrival, time, host), in seconds."""
    return [(time + delay, time, host) for time in range(start, stop, step) for host in hosts]


def as_rows(records):
    _, times, hosts = np.array(records).T
    values = np.sin(times * (hosts + 1))
    return Rows((times * 1000).round().astype(np.int64) * 10**6, hosts.astype(int), values, HOSTS, Clock.UTC)


@dataclass
class Outcome:
    segments: list = field(default_factory=list)
    closed_at: list = field(default_factory=list)  # by the wall clock, for those that closed before the end
    rejected: list = field(default_factory=list)
    most_held: int = 0

    def delays(self):
        return [wall - s.place.as_of / SECOND for wall, s in zip(self.closed_at, self.segments, strict=False)]


def run(records, options, lateness=None, speed=1.0, poll=0.5, restarts=False):
    """Polls every `poll` seconds of arrivals, which come `speed` times faster than life."""
    live, outcome, segmenter = LiveOptions(allowed_lateness=lateness), Outcome(), Segmenter(options)
    sequencer, records = Sequencer(options, live), sorted(records, key=lambda record: record[0])
    arrivals, rows, start = np.array([record[0] for record in records]), as_rows(records), 0
    for moment in np.arange(arrivals[0], arrivals[-1] + poll + 1, poll):
        stop, wall = int(arrivals.searchsorted(moment, "right")), moment / speed
        if stop == start and wall < sequencer.wake_at:
            continue
        if restarts:
            sequencer = Sequencer(options, live, codec.decode(codec.encode(sequencer.snapshot())))
        outcome.rejected += sequencer.push(rows.ticks(slice(start, stop)), None, wall)
        is_crowded = sequencer.held_values > sequencer_module.CROWDED_VALUES
        if (due := sequencer.release(segmenter.snapshot(), wall, is_crowded=is_crowded)) is not None:
            outcome.segments += segmenter.push(due)
        if (tick := sequencer.next_tick()) is not None:
            outcome.segments += segmenter.expect(tick)
        outcome.closed_at += [moment] * (len(outcome.segments) - len(outcome.closed_at))
        outcome.most_held, start = max(outcome.most_held, sequencer.held_values), stop
    due, rejected = sequencer.flush()
    outcome.segments += segmenter.push(due) if due is not None else ()
    outcome.rejected = [record.reason.partition(":")[0] for record in outcome.rejected + rejected]
    return outcome


def contents(segments):
    rows = ((segment.place, segment.block.rows()) for segment in segments)
    return [
        (place, list(zip(r.times, np.array(r.streams)[r.codes], r.values, strict=True))) for place, r in rows
    ]


def assert_as_in_a_batch(outcome, good, options, rejected=()):
    assert outcome.rejected == list(rejected)
    expected = contents(Segmenter(options).push(in_order([as_rows(good)])))
    assert contents(outcome.segments) == expected != []


FLEETS = {
    "a clock 30 s fast": reports(range(11)) + reports([11], 30, delay=-30),
    "hosts 15 s behind": reports(range(9)) + reports(range(9, 12), delay=15),
    "most hosts 15 s behind": reports(range(3)) + reports(range(3, 12), delay=15),
    "a host 4 min behind": reports(range(11), 0, 100) + reports([11], 0, 100) + reports(range(11), 100)
    + [(time + min(240, 3 * (time - 100)), time, 11) for time in range(100, 900, 10)],
    "a host that joins late, and comes after the others": reports() + reports([12], 310, delay=2.5),
    "a host that stalls across an edge": reports(range(11))
    + [(max(at, 335) if at >= 290 else at, time, host) for at, time, host in reports([11])],
    "an outage": reports(stop=400) + reports(range(9), 4000, 4500) + reports(range(9, 12), 4000, 4500, 15),
    "an outage that few outlive": reports(stop=400) + reports([0, 1], 4000, 7000),
}  # fmt: skip


@every_cut
@pytest.mark.parametrize("fleet", FLEETS)
@pytest.mark.parametrize(("speed", "poll"), [(1, 0.5), (1000, 7)], ids=["live", "replayed"])
def test_no_good_record_is_lost(fleet, options, speed, poll):
    outcome = run(FLEETS[fleet], options, speed=speed, poll=poll)
    assert_as_in_a_batch(outcome, FLEETS[fleet], options)
    assert speed > 1 or len(outcome.closed_at) > len(outcome.segments) / 2


@every_cut
@pytest.mark.parametrize("at", [-1, 15, 295, 1000])
@pytest.mark.parametrize("hosts", [[3], range(12)], ids=["long", "wide"])
def test_five_times_a_year_ahead_are_rejected_and_change_nothing(options, at, hosts):
    good = reports(range(8)) + reports([8], 30, delay=-30) + reports(range(9, 12), delay=15)
    wrong = [(at + n / 10, YEAR + 10 * n, host) for n in range(5) for host in hosts]
    outcome = run(good + wrong, options, restarts=True)
    assert_as_in_a_batch(outcome, good, options, ["future"] * len(wrong))


def test_a_host_with_a_wrong_clock_or_a_burst_of_wrong_times_moves_nothing():
    always = [(at, YEAR + time, 12) for at, time, _ in reports([12], 200, 800)]
    burst = [(405, 2 * YEAR + n, 3) for n in range(100)]
    outcome = run(reports() + always + burst, CUTS["duration"])
    assert_as_in_a_batch(outcome, reports(), CUTS["duration"], ["future"] * 160)


@every_cut
def test_a_result_is_not_kept_waiting_when_all_streams_are_on_time(options):
    outcome = run(reports(), options)
    after_the_first_window = outcome.delays()[4:]
    assert len(after_the_first_window) > 9
    # A count of buckets is complete only once the next bucket has begun, 5 or 10 s after the last one did.
    assert max(after_the_first_window) <= (10 if options is CUTS["counted buckets"] else 0.5)


def test_hosts_with_their_own_phases_and_jitter_lose_nothing_and_delay_little():
    rng, options = np.random.default_rng(0), Options(horizon="4min", segment="1min", resample="10s")
    times = [(time + host * 0.8 + rng.normal(0, 0.05), host) for _, time, host in reports(start=10)]
    records = [(time + rng.uniform(0, 0.3), time, host) for time, host in times]
    outcome = run(records, options, poll=0.1)
    assert_as_in_a_batch(outcome, records, options)
    assert max(outcome.delays()[3:]) < 1.5  # no window is due before the fourth segment


@pytest.mark.parametrize(("dead", "longest"), [(1, 90), (10, 340)])
def test_dead_hosts_hold_up_results_once(dead, longest):
    records, options = reports(range(dead), stop=290) + reports(range(dead, 12), stop=1500), CUTS["duration"]
    outcome = run(records, options)
    assert_as_in_a_batch(outcome, records, options)
    assert 30 < max(outcome.delays()[3:]) <= longest
    assert outcome.delays()[-10:] == [0] * 10


def test_a_host_that_is_hours_behind_is_rejected_and_not_waited_for():
    behind = [(at, time - 7200, 12) for at, time, _ in reports([12], 200)]
    for poll in 0.5, 2000:
        outcome = run(reports() + behind, CUTS["duration"], poll=poll)
        assert_as_in_a_batch(outcome, reports(), CUTS["duration"], ["late"] * len(behind))
    assert run(reports() + behind, CUTS["duration"]).delays()[-8:] == [0] * 8


def test_bursts_that_come_seconds_apart_may_each_hold_many_segments():
    first = reports(stop=200) + [
        (200 + time // 1000 * 10, time, host) for _, time, host in reports(range(9), 200, 4000)
    ]
    second = [(202.5 + time // 1000 * 10, time, host) for _, time, host in reports(range(9, 12), 200, 4000)]
    options = Options(horizon="1h", segment="15min")
    assert_as_in_a_batch(run(first + second, options), first + second, options)


@every_cut
def test_any_disorder_within_the_allowed_lateness_gives_the_batch_result(options):
    rng = np.random.default_rng(1)
    records = [(at + rng.uniform(0, 599), time, host) for at, time, host in reports(stop=2000)]
    assert_as_in_a_batch(run(records, options, "10min", poll=5), records, options)


def test_memory_is_bounded_however_long_the_segment(monkeypatch):
    monkeypatch.setattr(sequencer_module, "CROWDED_VALUES", 300)
    records, options = (
        reports(range(11), stop=4000) + reports([11], stop=300),
        Options(horizon="1h", segment="1h"),
    )
    outcome = run(records, options, speed=1e6, poll=10)
    assert_as_in_a_batch(outcome, records, options)
    assert outcome.most_held <= 400


def test_the_last_value_for_a_stream_and_time_counts():
    values = np.array([[1, 2, 7, 3, np.nan], [4, 5, 5, np.nan, 6]])
    block, sequencer = (
        Block(np.array([0, 1, 1, 2, 2]), HOSTS[:2], values),
        Sequencer(CUTS["ticks"], LiveOptions()),
    )
    for part in slice(2), slice(2, 4), slice(4, 5):
        assert not sequencer.push(block.ticks(part))
    assert sequencer.flush()[0].rows().values.tolist() == [1, 4, 7, 5, 3, 6]


def test_a_lane_that_lags_is_waited_for():
    sequencer = Sequencer(CUTS["duration"], LiveOptions())
    sequencer.push(as_rows(reports(range(11), stop=9000)), "fast")
    assert sequencer.release(None, 100, sequencer.reached("slow")) is None
    assert not sequencer.push(as_rows(reports([11], stop=200)), "slow")
    due = sequencer.release(None, 200, sequencer.reached("slow"))
    assert due is None or len(due.rows()) == 12 * len(np.unique(due.times))
    assert not sequencer.push(as_rows(reports([11], 200, 9000)), "slow")
    assert sequencer.release(None, 300, sequencer.reached("slow")).times[-1] == 8930 * SECOND
