"""Tell which names a follower can forget. Pods and containers come and go for ever, and its memory must not."""

from beam_correl.core import Batch, Group, IndexOptions, Options, tick_starts
from beam_correl.store.checkpoint import Checkpoint
from beam_correl.store.progress import recent_ticks
from beam_correl.ticks.season import REMEMBERED_CYCLES
from beam_correl.ticks.sequencer import horizon_of, present

ABSENCES = "absences"  # its key in a checkpoint's progress

_HORIZONS = 2
_FEWEST_TICKS = 64  # more than any transform looks back


class Absences:
    """Time is cut into rounds, each of two horizons at least. A name that misses a whole round has gone."""

    def __init__(self, options: Options | IndexOptions, checkpoint: Checkpoint | None) -> None:
        spans = [(horizon_of(options), _HORIZONS)]
        if season := options.season_length:  # a stream that pauses at weekends keeps its profile
            spans.append((season, REMEMBERED_CYCLES))
        self._duration = max((one.size * count for one, count in spans if one.is_duration), default=0)
        self._ticks = max([_FEWEST_TICKS, *(one.size * count for one, count in spans if not one.is_duration)])
        self._ticks, self._bucket = self._ticks + options.fill, options.bucket
        # Of each group's round: its first and last time, its ticks, and the names in it.
        self._rounds: dict[Group, tuple[int, int, int, set[str]]] = {}
        recent = recent_ticks(checkpoint)
        for group, (first, last, ticks, names) in (
            (checkpoint.progress if checkpoint else {}).get(ABSENCES, {}).items()
        ):
            if group in recent and recent[group][-1] <= last:  # or a batch has run since
                self._rounds[group] = first, last, ticks, set(names)

    def hear(self, group: Group, batch: Batch) -> set[str] | None:
        """If this batch ends a round, the names that were in the round."""
        times = self._bucket.floor(batch.times) if self._bucket else batch.times
        first, _, ticks, names = self._rounds.pop(group, (int(times[0]), 0, 0, set()))
        names.update(present(batch))
        last, ticks = int(batch.times[-1]), ticks + len(tick_starts(times))
        if ticks >= self._ticks and last - first >= self._duration:
            return names
        self._rounds[group] = first, last, ticks, names
        return None

    def progress(self) -> dict[Group, tuple[int, int, int, tuple[str, ...]]]:
        return {group: (*one[:3], tuple(one[3])) for group, one in self._rounds.items()}
