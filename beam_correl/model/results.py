"""One window's answer, in columns."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from beam_correl.core.arrays import Floats, Ints
from beam_correl.core.block import Names
from beam_correl.core.time import Clock


class Status(IntEnum):
    OK = 0
    WEAK = 1
    CONSTANT = 2
    SPARSE = 3


STATUS_NAMES = tuple(status.name.lower() for status in Status)


class Alert(IntEnum):
    """The state that a stream is in, from the event that names it until it has recovered or changed cluster."""

    NONE = 0
    DETACHED = 1
    STUCK = 2
    SILENT = 3


ALERT_NAMES = tuple(alert.name.lower() for alert in Alert)


class Event(NamedTuple):
    kind: str
    cluster: int | None
    previous_cluster: int | None = None
    stream: str | None = None
    score: float | None = None  # these two are unknown for events that format 1 stored
    onset: int | None = None


@dataclass(frozen=True, eq=False)
class Assignments:
    """An entry per stream. Streams are indices into `streams`; -1 and NaN are null."""

    streams: Names
    cluster: Ints
    medoid: Ints
    correlation: Floats
    strength: Floats
    recent: Floats
    status: Ints
    surprise: Floats | None = None  # these two need a past, which a query does not have
    alert: Ints | None = None
    lag: Ints | None = None  # ticks by which a stream follows its medoid; 0 for one that has none


@dataclass(frozen=True, eq=False)
class Clusters:
    """An entry per cluster, in order of id."""

    id: Ints
    size: Ints
    medoid: Ints
    cohesion: Floats


@dataclass(frozen=True, eq=False)
class WindowResult:
    clock: Clock
    start: int
    end: int
    as_of: int
    ticks: int
    effective_ticks: float
    mean_correlation: float
    assignments: Assignments
    clusters: Clusters
    events: list[Event]
    jumpy: Names = ()  # see Window.jumpy_streams; looked for once a horizon, and in the latest window
    gone: Names = ()  # silent for so long that they have left the window
    sequence: int = 0
    is_latest: bool = False  # belongs in the `latest` table, not in the history
    is_provisional: bool = False  # its newest segment is incomplete
