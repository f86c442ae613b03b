"""Which transform each of a group's streams gets."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property

import numpy as np

from beam_correl.core import (
    Block,
    Flags,
    Floats,
    Group,
    Ints,
    Names,
    SeriesOptions,
    concatenate,
    counted,
    has_values,
    listed,
    positions,
    realign,
    select,
    union,
)
from beam_correl.core.options import TRANSFORMS
from beam_correl.ticks import diagnosis

TRIAL_TICKS = 64  # for how long a stream that appears late is watched before its choice is final
NONE, DIFF, LOG_RETURN, RATE, AUTO = map(TRANSFORMS.index, ("none", "diff", "log-return", "rate", "auto"))
UNSEEN = -1
SERIES_WORDS = {
    "rate": "rates",
    "log-return": "log-returns",
    "diff": "differences",
    "none": "values",
    "undecided": "nothing yet",
}


@dataclass(frozen=True, eq=False)
class Choices:
    """A code is a place in TRANSFORMS. AUTO remains only while it is too early to tell, and gives gaps."""

    usual: str | None = None  # what `auto` gives the streams that are not counters, once that is decided
    streams: Names = ()
    codes: Ints = field(default_factory=lambda: np.empty(0, np.int8))
    periods: Floats = field(default_factory=lambda: np.empty(0))  # see `sampling_periods`
    trial: Block | None = None  # the raw values of the streams whose choice is not final
    finds_counters: bool = True  # a job that began before there was `auto` leaves them as they are

    @cached_property
    def are_mostly_changes(self) -> bool:
        return 2 * int(np.count_nonzero((self.codes == DIFF) | (self.codes == LOG_RETURN))) > len(self.codes)

    def of(self, streams: Names) -> tuple[Ints, Floats]:
        """The codes and the periods of these streams."""
        return realign(self.codes, self.streams, streams, UNSEEN), realign(
            self.periods, self.streams, streams, 0
        )

    def by_stream(self) -> dict[str, str]:
        names = [*TRANSFORMS[:AUTO], "undecided"]
        return {stream: names[code] for stream, code in zip(self.streams, self.codes.tolist(), strict=True)}

    def without(self, gone: Collection[str]) -> "Choices":
        keep, trial = np.array([name not in gone for name in self.streams], bool), self.trial
        if trial:
            trial = _rows(trial, np.array([name not in gone for name in trial.streams], bool))
        return replace(
            self,
            streams=select(self.streams, keep),
            codes=self.codes[keep],
            periods=self.periods[keep],
            trial=trial if trial and trial.streams else None,
        )

    def unsettled(self, block: Block) -> Flags:
        """The streams that have a value in `block` and no final choice."""
        is_open = realign(self.codes, self.streams, block.streams, UNSEEN) == UNSEEN
        if self.trial:
            is_open |= realign(
                np.ones(len(self.trial.streams), bool), self.trial.streams, block.streams, False
            )
        if is_open.all():
            return has_values(block.values, axis=1)
        if is_open.any():
            is_open[is_open] = has_values(block.values[is_open], axis=1)
        return is_open

    def after(self, blocks: list[Block], options: SeriesOptions) -> "Choices":
        """The choices once these raw ticks have been seen. Those that were final stay as they were."""
        flags = [self.unsettled(block) for block in blocks]
        if not any(one.any() for one in flags):
            return self
        parts = [_rows(block, keep) for block, keep in zip(blocks, flags, strict=True)]
        seen = concatenate([self.trial, *parts] if self.trial else parts)
        codes = _asked_for(seen.streams, options)
        is_final = (codes != AUTO) & (codes != RATE)
        codes, usual = self._resolved(codes, seen, options) if AUTO in codes else (codes, "none")
        periods = np.zeros(len(codes))
        periods[codes == RATE] = diagnosis.sampling_periods(seen.times, seen.values[codes == RATE])

        is_final |= has_values(seen.values[:, : max(0, len(seen) - TRIAL_TICKS + 1)], axis=1)
        if self.usual is None:  # the first horizon settles every stream that it shows enough of
            is_final[~is_final] = np.isfinite(seen.values[~is_final]).sum(axis=1) >= diagnosis.FEWEST_VALUES
        is_final &= codes != AUTO
        streams, trial = union([seen.streams, self.streams]), _rows(_last(seen, TRIAL_TICKS), ~is_final)
        # Only the few that were seen are looked up: over a long job, names that have gone far outnumber them.
        judged, is_old = positions(seen.streams, streams), np.ones(len(streams), bool)
        is_old[judged] = positions(seen.streams, self.streams) >= 0
        all_codes, all_periods = np.empty(len(streams), np.int8), np.empty(len(streams))
        all_codes[is_old], all_periods[is_old] = self.codes, self.periods
        all_codes[judged], all_periods[judged] = codes, periods
        has_voted = self.usual is not None or len(seen) >= diagnosis.FEWEST_VALUES
        usual_now = self.usual or (usual if has_voted else None)
        return Choices(
            usual_now, streams, all_codes, all_periods, trial if trial.streams else None, self.finds_counters
        )

    def _resolved(self, codes: Ints, seen: Block, options: SeriesOptions) -> tuple[Ints, str]:
        """`codes` with a choice in place of each AUTO, and the group's usual transform."""
        is_counter, may_be_counter = diagnosis.find_counters(
            seen, RATE in self.codes, options.declared_counters
        )
        is_counter &= self.finds_counters
        usual = self.usual or diagnosis.group_transform(seen, (codes == AUTO) & ~is_counter)
        found = np.where(is_counter, RATE, TRANSFORMS.index(usual)).astype(np.int8)
        if usual == "log-return":
            found[~is_counter & (seen.values <= 0).any(axis=1)] = DIFF
        changed = np.flatnonzero(found != NONE)
        found[changed[diagnosis.too_slow(seen.values[changed])]] = NONE  # it would have nothing but gaps
        if RATE in self.codes or is_counter.any():
            # One raw count among a stream's rates would spoil its correlations for a whole horizon.
            is_young = ~has_values(seen.values[:, : max(0, len(seen) - TRIAL_TICKS + 1)], axis=1)
            found[may_be_counter & is_young] = AUTO
        return np.where(codes == AUTO, found, codes), usual


def described(groups: dict[Group, Choices], options: SeriesOptions) -> list[str]:
    """Sentences on what the streams got, where the options alone do not say."""
    streams: dict[str, list[str]] = {}
    repeating: list[str] = []
    for group, choices in groups.items():
        names = [in_group(group, name) for name in choices.streams]
        for name, transform in zip(names, choices.by_stream().values(), strict=True):
            streams.setdefault(transform, []).append(name)
        repeating += select(tuple(names), choices.periods > 0)
    notes = []
    if set(streams) - {"none" if options.transform == "auto" else options.transform}:
        parts = [
            f"{words} for {counted(len(streams[transform]), 'stream')} ({listed(streams[transform], 3, str)})"
            for transform, words in SERIES_WORDS.items()
            if transform in streams
        ]
        notes.append(
            f"Correlated {'; '.join(parts)}. To choose yourself, give `transform` or `transform_for`."
        )
    if repeating:
        notes.append(
            f"Each rate stands until the next reading for {counted(len(repeating), 'counter')} whose samples "
            f"repeat ({listed(repeating, 3, str)})."
        )
    return notes


def in_group(group: Group, stream: str) -> str:
    return stream if group is None else f"{group}/{stream}"


def _asked_for(streams: Names, options: SeriesOptions) -> Ints:
    """The options' transform for each stream. Of the patterns that match, the first counts."""
    codes = np.full(len(streams), TRANSFORMS.index(options.transform), np.int8)
    for pattern, transform in reversed(options.transform_rules):
        codes[[name == pattern or fnmatchcase(name, pattern) for name in streams]] = TRANSFORMS.index(
            transform
        )
    return codes


def _rows(block: Block, keep: Flags) -> Block:
    return (
        block
        if keep.all()
        else replace(block, streams=select(block.streams, keep), values=block.values[keep])
    )


def _last(block: Block, ticks: int) -> Block:
    return block.ticks(slice(-ticks, None))
