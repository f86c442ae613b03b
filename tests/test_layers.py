"""Imports point one way: cli → dataflow → io → core."""

import ast
from pathlib import Path

import pytest

import beam_correl

PACKAGE = Path(beam_correl.__file__).parent
ABOVE_IO = ("apache_beam", "beam_correl.dataflow", "beam_correl.cli", "beam_correl.api")
FORBIDDEN = {
    "core": ABOVE_IO,
    "model": (*ABOVE_IO, "beam_correl.store", "beam_correl.report", "pyarrow", "pandas"),
    "store": ABOVE_IO,
    "records": ABOVE_IO,
    "baselines": ABOVE_IO,
    "report": ABOVE_IO,
    "dataflow": ("beam_correl.cli", "beam_correl.api"),
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module or ""


@pytest.mark.parametrize("layer", FORBIDDEN)
def test_a_layer_imports_nothing_above_it(layer):
    paths = list((PACKAGE / layer).rglob("*.py"))
    assert paths
    assert [(p.name, name) for p in paths for name in imports(p) if name.startswith(FORBIDDEN[layer])] == []


def test_every_public_name_loads():
    assert all(getattr(beam_correl, name).__name__ == name for name in beam_correl.__all__)
