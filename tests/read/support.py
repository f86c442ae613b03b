"""A small clean table, and a way to compare what is read with it."""

import numpy as np
import pandas as pd
import pytest

from beam_correl.cli.text import in_shell
from beam_correl.core.block import Rows
from beam_correl.core.errors import InputError
from beam_correl.core.time import Clock
from beam_correl.read.archive import open_archive, open_table
from beam_correl.read.options import ReadOptions


def clean(ticks=40, streams=("a", "b", "c"), start="2024-01-01", step="D", seed=0):
    rng = np.random.default_rng(seed)
    values = rng.normal(0, 900, (ticks, len(streams))).round(2)
    values[:, 1:][rng.random((ticks, len(streams) - 1)) < 0.1] = np.nan
    return pd.DataFrame(values, pd.date_range(start, periods=ticks, freq=step, name="time"), list(streams))


def melt(wide):
    return wide.reset_index().melt("time", var_name="stream").dropna()


def groups_of(archive):
    """Each group as a wide frame, having checked what batches promise."""
    frames = {}
    with archive:
        for group, batch in archive.batches():
            assert list(batch.streams) == sorted(set(batch.streams))
            assert batch.clock is archive.clock
            if isinstance(batch, Rows):
                assert np.isfinite(batch.values).all()
                assert len(set(zip(batch.times, batch.codes, strict=True))) == len(batch)
            for block in batch.blocks() if isinstance(batch, Rows) else [batch]:
                frames.setdefault(group, []).append(pd.DataFrame(block.values.T, block.times, block.streams))
    assert archive.progress == 1
    joined = {group: pd.concat(parts) for group, parts in frames.items()}
    for frame in joined.values():
        assert (np.diff(frame.index) > 0).all()
        if archive.clock is not Clock.TICKS:
            frame.index = pd.to_datetime(frame.index, unit="ns")
    return joined


def opened(*inputs, **options):
    if hasattr(inputs[0], "shape"):
        return open_table(inputs[0], ReadOptions(**options))
    return open_archive([str(path) for path in inputs], ReadOptions(**options))


def read(*inputs, **options):
    return groups_of(opened(*inputs, **options))[None]


def notes(*inputs, **options):
    archive = opened(*inputs, **options)
    groups_of(archive)
    return in_shell(" ".join(archive.notes))


def assert_same(found, expected):
    found, expected = (
        frame.dropna(how="all").dropna(how="all", axis=1).sort_index().sort_index(axis=1)
        for frame in (found, expected)
    )
    assert list(found.columns) == list(expected.columns)
    assert list(found.index) == list(expected.index)
    np.testing.assert_array_equal(found.to_numpy(), expected.to_numpy(float))


def assert_refused(words, *inputs, **options):
    with pytest.raises(InputError) as refusal:
        groups_of(opened(*inputs, **options))
    for word in words:
        assert word in in_shell(str(refusal.value))
