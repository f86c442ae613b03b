"""One window's answer, in columns."""

from dataclasses import dataclass
from enum import IntEnum

from beam_correl.core.arrays import Floats, Ints
from beam_correl.core.block import Names
from beam_correl.core.time import Clock
from beam_correl.model.identity import Event


class Status(IntEnum):
    OK = 0
    WEAK = 1
    CONSTANT = 2
    SPARSE = 3


STATUS_NAMES = tuple(status.name.lower() for status in Status)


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
    sequence: int = 0
    is_latest: bool = False  # belongs in the `latest` table, not in the history
    is_provisional: bool = False  # its newest segment is incomplete
