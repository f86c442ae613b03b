"""The layout that docs/architecture.md describes: imports point one way, and one name means one thing."""

import ast
import inspect
import re
from collections import Counter
from dataclasses import fields, is_dataclass
from enum import Enum
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import beam_correl
from beam_correl import IndexOptions, Options, ReadOptions
from beam_correl.core.options import SearchOptions
from beam_correl.store import schema

PACKAGE = Path(beam_correl.__file__).parent
# Each may import those before it.
LAYERS = [
    *("core", "ticks", "model", "records", "baselines", "read", "store", "ondemand", "report", "live"),
    *("dataflow", "job", "result", "api", "sklearn", "cli"),
]
MATHEMATICS = ("ticks", "model", "records", "baselines")
TREES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text("utf-8")
    )
    for path in PACKAGE.rglob("*.py")
    if path.parent != PACKAGE or not path.name.startswith("__")
}


def imports(module):
    """Including those made inside functions."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in TREES else node.module for name in names)


def layer(module):
    return module.split(".")[1]


def test_no_layer_imports_a_later_one():
    pairs = [(module, other) for module in TREES for other in imports(module) if other in TREES]
    assert len(pairs) > 100
    assert [(a, b) for a, b in pairs if LAYERS.index(layer(b)) > LAYERS.index(layer(a))] == []


def test_no_imports_form_a_cycle():
    TopologicalSorter({module: set(imports(module)) & TREES.keys() for module in TREES}).prepare()


def test_only_dataflow_imports_beam_and_the_mathematics_imports_no_tables():
    users = {name.split(".")[0]: set() for module in TREES for name in imports(module)}
    for module in TREES:
        for name in imports(module):
            users[name.split(".")[0]].add(layer(module))
    assert users["apache_beam"] == {"dataflow"}
    assert users["pyarrow"].isdisjoint(MATHEMATICS)


def test_no_class_name_is_defined_twice():
    names = Counter(
        node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_every_public_name_loads_and_is_on_the_api_page():
    page = (PACKAGE.parent / "docs" / "api.md").read_text("utf-8")
    assert all(getattr(beam_correl, name).__name__ == name for name in beam_correl.__all__)
    assert [name for name in beam_correl.__all__ if not re.search(rf"`(beam_correl\.)?{name}\b", page)] == []


@pytest.mark.parametrize(
    ("function", "declared"),
    [
        ("cluster", (Options, ReadOptions)),
        ("index", (IndexOptions, ReadOptions)),
        ("Store.query", (SearchOptions,)),
    ],
)
def test_every_option_is_a_documented_keyword(function, declared):
    owner, _, method = function.partition(".")
    function = getattr(getattr(beam_correl, owner), method) if method else getattr(beam_correl, owner)
    keywords, documented = (
        inspect.signature(function).parameters,
        function.__doc__ + beam_correl.cluster.__doc__,
    )
    names = [field.name for options in declared for field in fields(options)]
    assert [name for name in names if name not in keywords or f" {name}: " not in documented] == []


@pytest.mark.parametrize("tag", schema.KINDS)
def test_the_schema_lists_every_field_of_what_it_stores(tag):
    """A field that it lacked would be lost at every checkpoint, and one that was renamed would fail to load."""
    kind, stored = schema.class_of(tag), schema.KINDS[tag][1].split()
    own = (
        []
        if issubclass(kind, Enum)
        else [f.name for f in fields(kind)]
        if is_dataclass(kind)
        else kind._fields
    )
    assert set(stored) == set(own) - {"cache"}
