"""Figures that describe an archive: its streams, span, spacing and gaps."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from beam_correl.core import DAY, SECOND, Batch, Block, Clock, InputError, Ints, Length, Rows, tick_starts
from beam_correl.ticks.order import stable_order

_FEWEST_TICKS_TO_JUDGE = 20
_STEPS_PER_BATCH = 2_000
ENOUGH_TICKS = 240  # twelve segments of twenty
_ROUND_WINDOWS = (
    *("12s/1s", "1min/5s", "5min/30s", "20min/2min", "1h/5min", "2h/10min", "6h/30min", "12h/1h", "1d/2h"),
    *("3d/6h", "1w/1d", "2w/1d", "12w/1w", "1y/1mo", "2y/2mo", "5y/6mo", "20y/2y"),
)
_ROUND_LENGTHS = [
    *(n * 10**power for power in range(9) for n in (1, 2, 5)),
    *(n * SECOND for n in (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800)),
    *(n * 3600 * SECOND for n in (1, 2, 3, 6, 12, 24, 168)),
]


@dataclass
class Survey:
    """Of one group, built up a batch at a time."""

    first: int = 0
    last: int = 0
    ticks: int = 0
    longest_step: int = 0
    counts: Counter[str] = field(default_factory=Counter)  # values per stream
    _steps: list[Ints] = field(default_factory=list)  # samples: between ticks
    _own_steps: list[Ints] = field(default_factory=list)  # and each stream's usual one

    def add(self, batch: Batch) -> None:
        rows = batch.rows()
        counts = np.bincount(rows.codes, minlength=len(batch.streams))
        self.counts.update(dict(zip(batch.streams, counts.tolist(), strict=True)))
        if not len(rows):
            return
        ticks = rows.times[tick_starts(rows.times)]
        steps = np.diff(ticks, prepend=self.last) if self.ticks else np.diff(ticks)
        self.first = self.first if self.ticks else int(ticks[0])
        self.last, self.ticks = int(ticks[-1]), self.ticks + len(ticks)
        self.longest_step = int(steps.max(initial=self.longest_step))
        for samples, found in ((self._steps, steps), (self._own_steps, _usual_steps(rows))):
            samples.append(found[:: len(found) // _STEPS_PER_BATCH + 1].copy())

    @property
    def streams(self) -> list[str]:
        return sorted(name for name, count in self.counts.items() if count)

    @property
    def usual_step(self) -> int:
        return _quantile(self._steps, 0.5)

    @property
    def gap_share(self) -> float:
        return 1 - self.counts.total() / (self.ticks * len(self.streams))

    def suggested_resample(self, clock: Clock) -> Length | None:
        """A round length that holds about one value of each stream, if streams keep their own clocks."""
        own_step = _quantile(self._own_steps, 0.9)
        if clock is Clock.TICKS or self.gap_share < 0.4 or own_step < 1.5 * self.usual_step:
            return None
        size = next((size for size in _ROUND_LENGTHS if size >= 0.95 * own_step), -(-own_step // DAY) * DAY)
        calendar = (Length.parse(text, "`resample`") for text in ("1w", "1mo", "3mo", "1y"))
        return next(
            (one for one in calendar if abs(one.size / size - 1) < 0.1), Length(size, is_duration=True)
        )

    def suggested_windows(self, clock: Clock) -> tuple[Length, Length, int] | None:
        """A horizon, its segment, and about how many ticks it holds; None if there are too few for any.

        It is the shortest round one that has enough ticks, as long as the data holds it twice.
        """
        bucket, span = self.suggested_resample(clock), self.last - self.first
        ticks = min(self.ticks, span // bucket.size + 1) if bucket else self.ticks
        if ticks < _FEWEST_TICKS_TO_JUDGE:
            return None
        pace = span / (ticks - 1)
        # With long pauses, such as nights, equal durations would hold very unequal numbers of ticks.
        if clock is not Clock.TICKS and pace < 1.6 * (bucket.size if bucket else self.usual_step):
            for pair in _ROUND_WINDOWS:
                horizon, segment = (Length.parse(text, "window") for text in pair.split("/"))
                is_enough = ENOUGH_TICKS <= round(horizon.size / pace) <= ticks / 2
                if is_enough and (not bucket or segment.holds_whole(bucket)):
                    return horizon, segment, round(horizon.size / pace)
        size = min(ENOUGH_TICKS, max(12, ticks // 24 * 12))
        return Length(size), Length(size // 12), size


def _usual_steps(rows: Rows) -> Ints:
    """The median step between a stream's values, for each stream that has two."""
    order = stable_order(rows.codes)
    codes = rows.codes[order]
    is_within = codes[1:] == codes[:-1]
    codes, steps = codes[1:][is_within], np.diff(rows.times[order])[is_within]
    starts = tick_starts(codes)
    return steps[np.lexsort((steps, codes))][starts + np.diff(starts, append=len(codes)) // 2]


def _quantile(samples: list[Ints], share: float) -> int:
    steps = np.sort(np.concatenate(samples))
    return int(steps[int(share * len(steps))]) if len(steps) else 0


def require_shared_clock(batch: Batch, min_coverage: float) -> None:
    """Refuse streams that hardly ever have a value at the same time: every one would be `sparse`."""
    if len(batch.streams) < 2 or not len(batch):
        return
    if isinstance(batch, Block):
        if (np.isfinite(batch.values[:16]).mean(axis=1) >= min_coverage).any():
            return
        batch = batch.rows()
    ticks, counts = tick_starts(batch.times), np.bincount(batch.codes, minlength=len(batch.streams))
    if len(ticks) < _FEWEST_TICKS_TO_JUDGE or counts.max() >= max(min_coverage, 0.5) * len(ticks) + 1:
        return
    # A stream is judged on its own lifetime, since others may come before it and after.
    tick_of_row = np.repeat(np.arange(len(ticks)), np.diff(ticks, append=len(batch)))
    first, last = np.full(len(counts), len(ticks)), np.zeros(len(counts), np.intp)
    np.minimum.at(first, batch.codes, tick_of_row)
    np.maximum.at(last, batch.codes, tick_of_row)
    judged = counts >= 5
    is_covered = counts[judged] >= min_coverage * (last - first + 1)[judged]
    if judged.sum() < 2 or counts[judged][is_covered].sum() > 0.1 * len(batch):
        return
    survey = Survey()
    survey.add(batch)
    length = survey.suggested_resample(batch.clock)
    advice = f"Put them on one clock with `resample='{length}'`" if length else "Give `resample`"
    raise InputError(
        f"From {batch.clock.format(survey.first)}, the streams rarely have values at the same times "
        f"({survey.gap_share:.0%} of the table is gaps), so nearly all would be sparse. "
        f"{advice}, or lower `min_coverage`."
    )
