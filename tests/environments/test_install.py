"""The package works once installed, away from the checkout."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.reference import planted

pytestmark = pytest.mark.install
PROJECT = Path(__file__).parents[2]


def run(*words, cwd):
    return subprocess.run(
        list(map(str, words)), cwd=cwd, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", folder, cwd=folder)
    return folder / "bin"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_command_runs_with_no_extras(source, programs, tmp_path):
    target = f"git+{PROJECT.as_uri()}"
    if source == "wheel":
        run(programs / "pip", "wheel", "--quiet", "--no-deps", PROJECT, cwd=tmp_path)
        target = next(tmp_path.glob("*.whl"))
    run(programs / "pip", "uninstall", "--quiet", "--yes", "beam-correl", cwd=tmp_path)
    run(programs / "pip", "install", "--quiet", target, cwd=tmp_path)

    planted([4, 4], 130).to_csv(tmp_path / "data.csv")
    command = programs / "beam-correl"
    assert "Cluster 1: 4 streams" in run(
        command, "cluster", "data.csv", "--horizon", 60, "--output", "out", cwd=tmp_path
    )
    assert "c1_03" in run(command, "show", "out", "--neighbours", cwd=tmp_path)
    assert "c1_03" in run(command, "show", "out", "--stream", "c1_03", "--format", "csv", cwd=tmp_path)
    assert (tmp_path / "out" / "report.html").stat().st_size > 10_000


def test_the_demo_finds_the_dollar_bloc(tmp_path):
    assert "log-returns" in run(PROJECT / "run_local.sh", cwd=tmp_path)
    clusters = pd.read_parquet(tmp_path / "demo-output" / "latest").set_index("stream").cluster
    assert clusters["USD"] == clusters["HKD"] != clusters["PLN"]
