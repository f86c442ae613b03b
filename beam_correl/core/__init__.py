"""The vocabulary that every other package shares: times, batches of values, options and messages."""

# ruff: noqa: F401
from beam_correl.core.arrays import Flags, Floats, Ints
from beam_correl.core.block import (
    Batch,
    Block,
    Group,
    Names,
    Rows,
    concatenate,
    has_values,
    join_rows,
    positions,
    realign,
    select,
    tick_starts,
    union,
)
from beam_correl.core.errors import InputError
from beam_correl.core.fold import Model, Snapshot
from beam_correl.core.options import IndexOptions, LiveOptions, Options, SearchOptions, SeriesOptions
from beam_correl.core.text import Notes, counted, listed, quoted
from beam_correl.core.time import DAY, SECOND, Clock, Length, LengthLike, Time
