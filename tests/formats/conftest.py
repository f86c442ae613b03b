import shutil
from pathlib import Path

import pandas as pd
import pytest

from beam_correl.ticks import preparer, transforms
from tests.formats.jobs import STOP

VERSIONS = ["v1"]


@pytest.fixture(params=VERSIONS)
def stored(request, tmp_path):
    """A copy of what one format's release wrote."""
    return shutil.copytree(Path(__file__).parent / request.param, tmp_path / "stored")


@pytest.fixture
def hourly(stored):
    """Two clusters, an hour a tick. Streams change places both before the jobs stopped and after."""
    return pd.read_parquet(stored / "hourly.parquet")


@pytest.fixture
def as_released(monkeypatch):
    """Call it with a job's input. Until STOP, a transform then looks back one tick, as format 1's did."""
    prepared, reach = preparer.Preparer._prepared, transforms.REACH

    def until_stop(frame):
        def either_way(self, raw, options):
            for module in (preparer, transforms):
                monkeypatch.setattr(module, "REACH", 1 if raw.times[-1] < frame.index[STOP].value else reach)
            return prepared(self, raw, options)

        monkeypatch.setattr(preparer.Preparer, "_prepared", either_way)

    return until_stop
