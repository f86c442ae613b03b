"""Turn a group's raw ticks into the series that are correlated, for `cluster` and for `index`."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from beam_correl.core import Block, SeriesOptions, concatenate, has_values, realign, select
from beam_correl.core.options import TRANSFORMS
from beam_correl.ticks.choices import AUTO, NONE, Choices
from beam_correl.ticks.diagnosis import JUDGED_TICKS
from beam_correl.ticks.season import SeasonProfile
from beam_correl.ticks.transforms import LONGEST_HOLD, REACH, held_rates, transformed


@dataclass(eq=False)
class Preparer:
    """Its fields are replaced and never changed, so a shallow copy is a snapshot."""

    choices: Choices = field(default_factory=Choices)
    previous: Block | None = None  # the last few raw ticks
    profile: SeasonProfile | None = None

    def prepare(self, blocks: list[Block], options: SeriesOptions) -> list[Block]:
        """Choose for the streams that are new in `blocks`, looking at all of them; then prepare each.

        So that the choices do not depend on how the input was cut, the caller cuts where the ticks say.
        """
        filled = [block for block in blocks if len(block)]
        self.choices = self.choices.after(filled, options)
        if (season := options.season_length) and filled and not self.profile:
            times = np.concatenate([block.times for block in filled])[:JUDGED_TICKS]
            if len(times) < 2 and season.is_duration and not options.bucket:  # one tick shows no spacing
                return [replace(block, values=block.values * np.nan) for block in blocks]
            self.profile = SeasonProfile.empty(season, times, options.bucket)
        return [self._prepared(block, options) if len(block) else block for block in blocks]

    def without(self, gone: Collection[str]) -> "Preparer":
        """As if these streams had never been seen."""
        profile = self.profile and self.profile.without(gone)
        return replace(self, choices=self.choices.without(gone), profile=profile)

    def _prepared(self, raw: Block, options: SeriesOptions) -> Block:
        block = raw
        if self.choices.codes.any() or self.choices.trial:
            block = self._transformed(raw)
            self._remember(raw)
        else:
            self.previous = None
        if self.profile and (season := options.season_length):
            block, self.profile = self.profile.removed_from(block, season)
        return block

    def _transformed(self, raw: Block) -> Block:
        codes, periods = self.choices.of(raw.streams)
        past = self.previous or raw.ticks(slice(0))
        times = np.concatenate([past.times, raw.times])
        values = np.concatenate([realign(past.values, past.streams, raw.streams, np.nan), raw.values], axis=1)
        kinds = [code for code in range(NONE + 1, AUTO) if code in codes]
        if len(kinds) == 1 and (codes == kinds[0]).all() and not periods.any():
            return replace(raw, values=transformed(times, values, len(past), TRANSFORMS[kinds[0]], raw.clock))
        result = raw.values.copy()
        result[codes == AUTO] = np.nan
        for code in kinds:
            result[codes == code] = transformed(
                times, values[codes == code], len(past), TRANSFORMS[code], raw.clock
            )
        if (repeats := periods > 0).any():
            result[repeats] = held_rates(times, values[repeats], periods[repeats], raw.clock)[:, len(past) :]
        return replace(raw, values=result)

    def _remember(self, raw: Block) -> None:
        ticks = REACH + LONGEST_HOLD * bool(self.choices.periods.any())
        if self.previous and len(raw) < ticks:
            raw = concatenate([self.previous, raw])
        last = raw.ticks(slice(-ticks, None))
        keep = has_values(last.values, axis=1)
        self.previous = Block(last.times.copy(), select(last.streams, keep), last.values[keep], last.clock)
