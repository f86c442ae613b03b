import shutil
from pathlib import Path

import pandas as pd
import pytest

VERSIONS = ["v1"]


@pytest.fixture(params=VERSIONS)
def stored(request, tmp_path):
    """A copy of what one format's release wrote."""
    return shutil.copytree(Path(__file__).parent / request.param, tmp_path / "stored")


@pytest.fixture
def hourly(stored):
    """Two clusters, an hour a tick. Streams change places both before the jobs stopped and after."""
    return pd.read_parquet(stored / "hourly.parquet")
