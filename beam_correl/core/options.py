"""Every option that changes the results, declared once for the command, the API and the PTransforms."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from functools import cached_property
from numbers import Integral, Real
from typing import Any

from beam_correl.core.errors import InputError
from beam_correl.core.time import Clock, Length, LengthLike


def option(default: Any = MISSING, *, help: str, flag: str | None = None, **argparse_settings: Any) -> Any:
    """A field whose flag is `--field-name`, unless `flag` says otherwise.

    A default of False makes a switch, and a default of () a flag that may be repeated.
    """
    return field(default=default, metadata={"flag": flag, "argparse": {"help": help, **argparse_settings}})


def as_list(value: Any) -> list[Any]:
    """From Python, one value may stand for a list of one."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def given_fields(values: Mapping[str, Any], declared: Any) -> dict[str, Any]:
    """Those of a function's keywords, or a command's flags, that were given and are fields of `declared`."""
    return {one.name: values[one.name] for one in fields(declared) if values.get(one.name) is not None}


MAX_K = 2_000
MAX_LAG = 200
TICKS_PER_LAG = 4  # so that delayed streams still share most of a window
MAX_SEGMENTS_PER_HORIZON = 10_000
MAX_INDEX_SEGMENTS = 1_000
TRANSFORMS = ("none", "diff", "log-return", "rate", "auto")
AGGREGATES = ("mean", "last", "sum")
_RESOLUTIONS = ("1d", "1h", "1min", "1s", "1ms", "1us", "1ns")
_FEWEST_POSITIONS = 256


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class _Checked:
    def __post_init__(self) -> None:
        """Subclasses check their own fields, and call this first."""

    def _length(self, name: str) -> Length | None:
        """Parse a length, and store it so that equal lengths compare equal."""
        value = getattr(self, name)
        length = None if value is None else Length.parse(value, f"`{name}`")
        object.__setattr__(self, name, length)
        return length

    def _whole(self, name: str, least: int, most: int) -> None:
        value = getattr(self, name)
        if value is not None:
            if not isinstance(value, Integral) or not least <= int(value) <= most:
                raise InputError(f"`{name}` must be a whole number from {least} to {most:,}, not {value!r}.")
            object.__setattr__(self, name, int(value))

    def _number(self, name: str, above: float, most: float) -> None:
        value = getattr(self, name)
        if value is not None:
            if not isinstance(value, Real) or not above < float(value) <= most:
                raise InputError(f"`{name}` must be above {above:g} and at most {most:g}, not {value!r}.")
            object.__setattr__(self, name, float(value))

    def _choice(self, name: str, choices: tuple[str, ...]) -> None:
        if getattr(self, name) not in choices:
            raise InputError(f"`{name}` must be one of {', '.join(choices)}, not {getattr(self, name)!r}.")

    def settings(self) -> dict[str, Any]:
        """The options as plain values, from which the constructor makes them again."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: str(value) if isinstance(value, Length) else value for name, value in values.items()}


@dataclass(frozen=True, kw_only=True)
class SeriesOptions(_Checked):
    """How raw values become the weighted series that are correlated."""

    transform: str = option(
        "auto",
        choices=TRANSFORMS,
        help="correlate values (none) or changes; auto picks rate for counters, log-return or diff for drift",
    )
    transform_for: Mapping[str, str] | Sequence[str] = option(
        (), metavar="PATTERN=TRANSFORM", help="another transform for the streams that match; may be repeated"
    )
    season: LengthLike | None = option(
        None, metavar="DURATION", help="take out a profile that repeats at this length, such as 1d or 1w"
    )
    clip: float | None = option(
        None, type=float, metavar="SIGMAS", help="limit values to this distance from their segment's median"
    )
    attenuation: float | None = option(
        None, type=float, metavar="LAMBDA", help="a tick of age a weighs LAMBDA^a (default: 1)"
    )
    half_life: LengthLike | None = option(None, metavar="H", help="the age at which a tick weighs one half")
    resample: LengthLike | None = option(
        None, metavar="DURATION", help="put streams that have their own clocks into buckets of this length"
    )
    aggregate: str = option("mean", choices=AGGREGATES, help="how --resample combines a bucket's values")
    fill: int = option(
        0, type=int, metavar="N", help="with --resample, carry a value forward over at most N empty buckets"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._choice("transform", TRANSFORMS)
        self._rules()
        self._length("season")
        self._choice("aggregate", AGGREGATES)
        self._number("clip", 0, 1e6)
        self._number("attenuation", 0, 1)
        self._whole("fill", 0, 10_000)
        if self._length("half_life") and self.attenuation is not None:
            raise InputError("Give `attenuation` or `half_life`, not both.")
        if not self._length("resample") and (self.fill or self.aggregate != "mean"):
            raise InputError("`fill` and `aggregate` need `resample`.")

    def _rules(self) -> None:
        """Store `transform_for` as texts, whether it came as a mapping, as texts or as one."""
        rules = self.transform_for or ()
        if isinstance(rules, Mapping):
            rules = [f"{pattern}={transform}" for pattern, transform in rules.items()]
        object.__setattr__(
            self, "transform_for", (rules,) if isinstance(rules, str) else tuple(map(str, rules))
        )
        for rule, (pattern, transform) in zip(self.transform_for, self.transform_rules, strict=True):
            if not pattern or transform not in TRANSFORMS:
                raise InputError(
                    f"`transform_for` {rule!r} must be a name or pattern, =, and one of {', '.join(TRANSFORMS)}."
                )

    @property
    def transform_rules(self) -> list[tuple[str, str]]:
        """Pairs of a pattern and a transform. A stream's name may itself hold an equals sign."""
        return [rule.rpartition("=")[::2] for rule in self.transform_for]

    @cached_property
    def declared_counters(self) -> dict[str, bool]:
        """Whether each metric is a counter, where the input itself says. The input fills this in as it is read."""
        return {}

    @property
    def season_length(self) -> Length | None:
        return self.season if isinstance(self.season, Length) else None

    @property
    def learns_from_data(self) -> bool:
        """Whether the first ticks must be looked at before any can be prepared."""
        asked = {self.transform, *(transform for _, transform in self.transform_rules)}
        return bool(self.season or asked & {"auto", "rate"})

    @property
    def bucket(self) -> Length | None:
        return self.resample if isinstance(self.resample, Length) else None

    @cached_property
    def fading(self) -> float:
        """Weight falls by a factor of e^-fading for each tick of age, or each nanosecond if `fades_by_time`."""
        if isinstance(self.half_life, Length):
            return math.log(2) / self.half_life.size
        return -math.log(self.attenuation or 1.0)

    @property
    def fades_by_time(self) -> bool:
        return isinstance(self.half_life, Length) and self.half_life.is_duration


@dataclass(frozen=True, kw_only=True)
class _CoverageOptions(_Checked):
    min_coverage: float = option(
        0.5, type=float, metavar="SHARE", help="a stream with values at fewer of the window's ticks is sparse"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_coverage != 0:
            self._number("min_coverage", 0, 1)


@dataclass(frozen=True, kw_only=True)
class SearchOptions(_CoverageOptions):
    """How a window's streams are clustered."""

    k: int | None = option(None, type=int, metavar="N", help="the number of clusters (default: found)")
    initial_k: int | None = option(None, type=int, metavar="N", help="where the search for k starts")
    min_k: int | None = option(None, type=int, metavar="N", help="find at least this many clusters")
    max_k: int | None = option(None, type=int, metavar="N", help="find at most this many clusters")
    absolute: bool = option(False, help="let mirror images share a cluster")
    remove_common_mode: bool = option(False, help="search on what is left once the streams' mean is removed")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("k", "initial_k", "min_k", "max_k"):
            self._whole(name, 1, MAX_K)
        if self.k and self.initial_k:
            raise InputError("Give `k` to fix the number of clusters or `initial_k` to search, not both.")
        fewest, most, start = self.min_k or 1, self.max_k or MAX_K, self.k or self.initial_k
        if fewest > most:
            raise InputError(f"`min_k` {fewest} is above `max_k` {most}.")
        if start and not fewest <= start <= most:
            raise InputError(f"`{'k' if self.k else 'initial_k'}` {start} is outside `min_k` and `max_k`.")


@dataclass(frozen=True, kw_only=True)
class _WindowOptions(_Checked):
    horizon: LengthLike = option(
        metavar="L", help="a window's length: ticks (252) or a duration (5min, 30d, 1y)"
    )
    segment: LengthLike | None = option(
        None, metavar="l", help="how often to cluster (default: the divisor nearest a twelfth of the horizon)"
    )


@dataclass(frozen=True, kw_only=True)
class Options(SearchOptions, SeriesOptions, _WindowOptions):
    """The options of CORREL-cluster. Lengths are tick counts (252), durations ("30d") or timedeltas."""

    max_lag: int | None = option(
        None, type=int, metavar="N", help="let streams share a cluster at delays of up to N ticks"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._whole("max_lag", 0, MAX_LAG)
        object.__setattr__(self, "max_lag", self.max_lag or None)
        horizon = self._length("horizon")
        if horizon is None:
            raise InputError("`horizon` is required.")
        grain = self.bucket if horizon.is_duration else None
        if grain and not (horizon.is_multiple_of(grain) or horizon.holds_whole(grain)):
            raise _misfit("horizon", horizon, "resample", grain)
        segment = self._length("segment") or horizon.divisor_near(12, grain)
        object.__setattr__(self, "segment", segment)
        if horizon.is_duration != segment.is_duration:
            raise InputError(
                f"`horizon` {horizon} and `segment` {segment} must both be ticks or both durations."
            )
        if not horizon.is_multiple_of(segment):
            raise _misfit("horizon", horizon, "segment", segment)
        if grain and not segment.holds_whole(grain):
            raise _misfit("segment", segment, "resample", grain)
        if horizon.size // segment.size > MAX_SEGMENTS_PER_HORIZON:
            raise InputError(
                f"`horizon` {horizon} holds {horizon.size // segment.size:,} segments of {segment}; "
                f"the limit is {MAX_SEGMENTS_PER_HORIZON:,}. Use a longer `segment`."
            )
        if not horizon.is_duration and horizon.size < 3:
            raise InputError("`horizon` must be at least 3 ticks: fewer have no correlation.")
        if self.max_lag and not horizon.is_duration and TICKS_PER_LAG * self.max_lag > horizon.size:
            raise InputError(
                f"`max_lag` {self.max_lag} needs a `horizon` of at least {TICKS_PER_LAG * self.max_lag} ticks."
            )

    @property
    def horizon_length(self) -> Length:
        assert isinstance(self.horizon, Length)
        return self.horizon

    @property
    def segment_length(self) -> Length:
        assert isinstance(self.segment, Length)
        return self.segment

    @property
    def segments_per_horizon(self) -> int:
        return self.horizon_length.size // self.segment_length.size

    @property
    def ccr_form(self) -> str | None:
        """None leaves it to whichever is cheaper. Only rows can be shifted in time."""
        return "factor" if self.max_lag else None


def _misfit(name: str, length: Length, part_name: str, part: Length) -> InputError:
    advice = ""
    if bool(length.months) != bool(part.months):
        advice = " Months differ in length, so give both in months, or neither."
    elif length.is_multiple_of(part):
        advice = " Weeks begin on Monday, and 7d on Thursday, so give both in weeks."
    return InputError(f"`{name}` {length} must be a multiple of `{part_name}` {part}.{advice}")


@dataclass(frozen=True, kw_only=True)
class _LayoutOptions(_Checked):
    max_horizon: LengthLike = option(
        metavar="L", help="how far back a query may reach: ticks (1024) or a duration (365d)"
    )
    segments: int | None = option(
        None, type=int, metavar="m", help="the most summaries to keep (default: two per doubling of L)"
    )
    resolution: LengthLike | None = option(
        None,
        metavar="DURATION",
        help="if L is a duration, the shortest segment (default: --resample, or a unit that suits L)",
    )


@dataclass(frozen=True, kw_only=True)
class IndexOptions(_CoverageOptions, SeriesOptions, _LayoutOptions):
    """The options of CORREL-COD that are fixed when indexing. Those of the search are given to each query."""

    def __post_init__(self) -> None:
        super().__post_init__()
        horizon, resolution = self._length("max_horizon"), self._length("resolution")
        if horizon is None:
            raise InputError("`max_horizon` is required.")
        if horizon.is_duration:
            units = [Length.parse(unit, "`resolution`") for unit in _RESOLUTIONS]
            suitable = next((u for u in units if horizon.size >= _FEWEST_POSITIONS * u.size), units[-1])
            bucket = units[0] if self.bucket and self.bucket.calendar else self.bucket
            object.__setattr__(self, "resolution", resolution or bucket or suitable)
        if resolution and resolution.months:
            raise InputError(f"`resolution` {resolution} has no fixed length. Give it in days or less.")
        if resolution and not (resolution.is_duration and horizon.is_duration):
            raise InputError("`resolution` is a duration, and needs a `max_horizon` that is one too.")
        if self.positions < 3:
            unit = f"times {self.resolution}" if horizon.is_duration else "ticks"
            raise InputError(f"`max_horizon` must be at least 3 {unit}: fewer have no correlation.")
        self._whole("segments", 3, MAX_INDEX_SEGMENTS)
        object.__setattr__(self, "segments", self.segments or 2 * (self.positions - 1).bit_length())

    @property
    def max_length(self) -> Length:
        assert isinstance(self.max_horizon, Length)
        return self.max_horizon

    @property
    def segment_count(self) -> int:
        assert self.segments is not None
        return self.segments

    @property
    def resolution_size(self) -> int | None:
        return self.resolution.size if isinstance(self.resolution, Length) else None

    @property
    def positions(self) -> int:
        """The horizon in ticks, or in units of the resolution with one more for the unit that has just begun."""
        unit = self.resolution_size
        return -(-self.max_length.longest // unit) + 1 if unit else self.max_length.size


@dataclass(frozen=True, kw_only=True)
class LiveOptions:
    """How long to wait for live records."""

    allowed_lateness: LengthLike | None = option(
        None, metavar="DURATION", help="keep every segment open this much longer (default: 0)"
    )
    idle_timeout: LengthLike = option(
        "1s", metavar="DURATION", help="stop waiting for a partition or file that has been silent this long"
    )

    def __post_init__(self) -> None:
        lateness = self.allowed_lateness
        is_zero = not lateness or re.fullmatch(r"0+ ?[a-z]*", str(lateness))
        lateness = None if is_zero or not lateness else Length.parse(lateness, "`allowed_lateness`")
        timeout = Length.parse(self.idle_timeout, "`idle_timeout`")
        if not timeout.is_duration:
            raise InputError(f"`idle_timeout` {timeout} needs a unit, such as {timeout}s.")
        object.__setattr__(self, "allowed_lateness", lateness)
        object.__setattr__(self, "idle_timeout", timeout)

    @property
    def lateness(self) -> Length | None:
        return self.allowed_lateness if isinstance(self.allowed_lateness, Length) else None

    @property
    def idle_seconds(self) -> float:
        assert isinstance(self.idle_timeout, Length)
        return self.idle_timeout.size / 1e9

    def check_clock(self, clock: Clock) -> None:
        if self.lateness and self.lateness.is_duration == (clock is Clock.TICKS):
            advice = "takes no unit" if self.lateness.is_duration else "needs a unit, such as s"
            raise InputError(
                f"`allowed_lateness` {self.lateness} {advice}, as the times are {clock.description}."
            )
