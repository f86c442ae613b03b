"""What can be checked without making an environment: the tutorial's form, and run_local.sh on stand-in Pythons."""

import json
import os
import shutil
import subprocess

import pytest

from tests.environments.environments import PROJECT

# It logs how it is called, and makes a virtual environment of copies of itself.
STAND_IN = """#!/bin/sh
echo "$(basename "$0") $*" >>"$LOG"
if [ "$2" = venv ]; then
    mkdir -p "$4/$PROGRAMS" && cp "$0" "$4/$PROGRAMS/python" && cp "$0" "$4/$PROGRAMS/beam-correl"
fi
"""


def test_the_tutorial_is_kept_without_outputs():
    cells = json.loads((PROJECT / "docs" / "tutorial.ipynb").read_bytes())["cells"]
    assert {len(cell["outputs"]) for cell in cells if cell["cell_type"] == "code"} == {0}


@pytest.mark.skipif(os.name == "nt", reason="the stand-ins are POSIX scripts")
@pytest.mark.parametrize(
    ("system", "python", "programs"), [("darwin24", "python3.12", "bin"), ("msys", "py", "Scripts")]
)
def test_run_local_finds_each_systems_python(system, python, programs, tmp_path):
    project, path, log = tmp_path / "my project", tmp_path / "path", tmp_path / "log"
    for folder in (project, path):
        folder.mkdir()
    for name in ("run_local.sh", "pyproject.toml"):
        shutil.copy(PROJECT / name, project)
    for tool in ("bash", "basename", "cat", "cksum", "cp", "dirname", "mkdir"):
        (path / tool).symlink_to(shutil.which(tool))
    (path / "python3").symlink_to(shutil.which("false"))  # as macOS's own is too old, and Windows' is a stub
    (path / python).write_text(STAND_IN)
    (path / python).chmod(0o755)

    variables = {"PATH": str(path), "OSTYPE": system, "LOG": str(log), "PROGRAMS": programs}
    for words in (["--version"], ["my data.csv", "--horizon", "60"]):
        subprocess.run([project / "run_local.sh", *words], env=variables, cwd=tmp_path, check=True)
    calls = log.read_text().splitlines()
    assert f"{python} -m venv --clear {project}/.venv" in calls
    assert sum("pip install" in call for call in calls) == 1
    assert calls[-2:] == ["beam-correl --version", "beam-correl cluster my data.csv --horizon 60"]
