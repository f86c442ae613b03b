"""The environments that people have, and how to make one and run a program in it."""

import json
import os
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
PROJECT = HERE.parents[1]
DECLARED = tomllib.loads((PROJECT / "pyproject.toml").read_text("utf-8"))["project"]
PYTHONS = [name.rpartition(" ")[2] for name in DECLARED["classifiers"] if "Python :: 3." in name]

USERS_EXTRAS = tuple(extra for extra in DECLARED["optional-dependencies"] if extra != "dev")
NOTEBOOK = ("ipython>=8.24", "ipykernel>=6.29", "nbclient>=0.10")


@dataclass(frozen=True)
class Recipe:
    extras: tuple[str, ...]
    others: tuple[str, ...] = ()  # what the user has installed beside the package
    lowest: bool = False  # take every lower bound, in place of the newest version
    python: str = PYTHONS[0]


RECIPES = {
    "lowest": Recipe(("demo", "kafka", "postgresql", "records", "serve", "dev"), lowest=True),
    "newest": Recipe(("demo",), ("pandas", "polars")),
    "crowded": Recipe(USERS_EXTRAS, (*NOTEBOOK, "gcsfs")),  # the extras bring pandas and scikit-learn
    "crowded-lowest": Recipe(USERS_EXTRAS, NOTEBOOK, lowest=True),  # so pandas 2
    "no-pandas": Recipe(("demo",)),
    "newest-python": Recipe(("demo",), ("pandas",), python=PYTHONS[-1]),
}


class Environment:
    """A new virtual environment in `folder`, with the package built and installed as a user's would be."""

    def __init__(self, recipe, folder):
        self.recipe, self._folder = recipe, folder
        self._programs = folder / ("Scripts" if os.name == "nt" else "bin")
        uv("venv", "--no-project", "--python", recipe.python, folder)
        resolution = "lowest-direct" if recipe.lowest else "highest"
        wanted = [f".[{','.join(recipe.extras)}]", *recipe.others]
        uv("pip", "install", "--python", folder, "--resolution", resolution, *wanted)
        installed = json.loads(uv("pip", "list", "--python", folder, "--format", "json"))
        self.versions = {package["name"].lower(): package["version"] for package in installed}

    def start(self, program, *words, cwd, **variables):
        """The finished process. It sees nothing of the environment that runs the tests."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        path = os.pathsep.join([str(self._programs), os.environ["PATH"]])
        return subprocess.run(
            [self._programs / program, *map(str, words)],
            cwd=cwd,
            env=inherited | {"PATH": path, "PYTHONPATH": str(HERE / "watch")} | variables,
            capture_output=True,
            text=True,
            timeout=900,
        )

    def run(self, program, *words, cwd, **variables):
        """What a program prints. It must succeed without a word on standard error, where warnings go."""
        process = self.start(program, *words, cwd=cwd, **variables)
        assert (process.returncode, process.stderr) == (0, ""), process.stderr
        return process.stdout


def uv(*words):
    command = [sys.executable, "-m", "uv", "--no-python-downloads", *map(str, words)]
    process = subprocess.run(command, cwd=PROJECT, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout
