"""Time zones: their abbreviations, and the way between a wall clock and UTC."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

import numpy as np

from beam_correl.core import SECOND, InputError, Ints

# Hours east of UTC. Those that stand for several zones, such as CST and IST, are left out.
ABBREVIATIONS = {
    **{"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2},
    **{"EET": 2, "EEST": 3, "SAST": 2, "MSK": 3, "HKT": 8, "SGT": 8, "AWST": 8, "JST": 9, "KST": 9},
    **{"ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "BRT": -3, "EST": -5},
    **{"EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8, "HST": -10},
}
_QUARTER_HOUR = 900 * SECOND  # clocks change only at multiples of this
_EPOCH = datetime(1970, 1, 1)


def find_zone(name: str) -> tzinfo:
    """By a name such as Europe/Paris, or an offset such as +01:00."""
    try:
        return datetime.strptime(name, "%z").tzinfo or UTC if name.startswith(("+", "-")) else ZoneInfo(name)
    except (ValueError, KeyError, OSError):
        raise InputError(
            f"`time_zone` {name!r} is unknown. Give a name such as Europe/Paris or UTC, or an offset such as "
            "+01:00. On Windows, names need `pip install tzdata`."
        ) from None


def wall_clock(instants: Ints, zone: str) -> Ints:
    rules = find_zone(zone)
    return instants + _offsets(instants, lambda time: time.replace(tzinfo=UTC).astimezone(rules))


def instants(wall_times: Ints, zone: str) -> tuple[Ints, Ints]:
    """The first and the last instant at which the clocks showed each time. They differ where clocks go back."""
    rules = find_zone(zone)
    first = wall_times - _offsets(wall_times, lambda time: time.replace(tzinfo=rules))
    last = wall_times - _offsets(wall_times, lambda time: time.replace(tzinfo=rules, fold=1))
    return first, np.maximum(first, last)


def _offsets(times: Ints, zoned: Callable[[datetime], datetime]) -> Ints:
    quarters, codes = np.unique(times // _QUARTER_HOUR, return_inverse=True)
    offsets = (zoned(_EPOCH + timedelta(minutes=15 * quarter)).utcoffset() for quarter in quarters.tolist())
    return (
        np.array([round(offset.total_seconds()) if offset else 0 for offset in offsets], np.int64)[codes]
        * SECOND
    )


class RepeatedHour:
    """When clocks go back, an hour comes twice. A stream is in the second once its times have stepped back."""

    def __init__(self) -> None:
        self._latest: dict[tuple[str, int], int] = {}  # by stream and week

    def settle(self, first: Ints, last: Ints, streams: Sequence[str]) -> Ints:
        times, is_newest_first = (
            first.copy(),
            2 * (np.diff(first) < 0).sum() > np.count_nonzero(np.diff(first)),
        )
        for row in np.flatnonzero(first != last)[:: -1 if is_newest_first else 1].tolist():
            key = streams[row], int(first[row]) // (604_800 * SECOND)
            if key in self._latest and first[row] <= self._latest[key]:
                times[row] = last[row]
            self._latest[key] = int(times[row])
        return times
