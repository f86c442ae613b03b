"""The main job, by the command, from Python and in a notebook, in each of the environments that people have."""

import json
import shutil
from html.parser import HTMLParser

import pandas as pd
import pytest
from currency_converter import CURRENCY_FILE
from packaging.requirements import Requirement
from packaging.version import Version

from tests.environments.environments import DECLARED, HERE, PROJECT, RECIPES, Environment
from tests.reference import assert_correlations

pytestmark = pytest.mark.environment

# Currencies that are pegged to the dollar or managed against it, central Europe's, and the antipodes'.
BLOCS = [{"USD", "HKD", "CNY", "SGD"}, {"PLN", "HUF", "CZK"}, {"AUD", "NZD"}]
TUTORIAL = PROJECT / "docs" / "tutorial.ipynb"


@pytest.fixture(scope="module")
def environments(tmp_path_factory):
    """Gives an environment by its name, and makes it when it is first asked for."""
    folder, made = tmp_path_factory.mktemp("environments"), {}

    def environment(name):
        if name not in made:
            made[name] = Environment(RECIPES[name], folder / name)
        return made[name]

    yield environment
    shutil.rmtree(folder)  # they take gigabytes


def assert_blocs(cluster_of):
    """Each bloc is within one cluster, and no two share theirs."""
    clusters = [{cluster_of[currency] for currency in bloc} for bloc in BLOCS]
    assert [len(some) for some in clusters] == [1] * len(BLOCS)
    assert len(set.union(*clusters)) == len(BLOCS)


def elements_of(page):
    """Every element's tag and attributes, those of the page in a frame too."""
    elements, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: elements.append((tag, dict(attributes)))
    parser.feed(page)
    return elements + [inner for _, outer in elements for inner in elements_of(outer.get("srcdoc", ""))]


def assert_self_contained(page):
    for tag, attributes in elements_of(page):
        address = attributes.get("href" if tag == "link" else "src", "data:")
        assert address.startswith("data:"), f"<{tag}> loads {address}"


@pytest.mark.parametrize("name", RECIPES)
def test_the_command(name, environments, tmp_path):
    run, options = environments(name).run, ["--horizon", 252, "--segment", 21, "--transform", "log-return"]
    assert "USD" in run("beam-correl", "cluster", CURRENCY_FILE, *options, "--output", "out", cwd=tmp_path)
    latest = pd.read_parquet(tmp_path / "out" / "latest")
    assert_blocs(latest.set_index("stream").cluster)
    rates = pd.read_csv(CURRENCY_FILE, index_col="Date", parse_dates=True).sort_index()
    assert_correlations(latest, rates.apply("log").diff())
    assert_self_contained((tmp_path / "out" / "report.html").read_text("utf-8"))
    assert "HKD" in run(
        "beam-correl", "show", "out", "--stream", "USD", "--neighbours", "--top", 1, cwd=tmp_path
    )
    assert DECLARED["version"] in run("beam-correl", "--version", cwd=tmp_path)


@pytest.mark.parametrize("name", RECIPES)
def test_python(name, environments, tmp_path):
    environment = environments(name)
    found = json.loads(environment.run("python", HERE / "users_script.py", cwd=tmp_path))
    assert set(found) == {"pyarrow", "pandas", "polars"} & set(environment.versions)
    for kind, clusters in found.items():
        assert_blocs(clusters["latest"])
        assert clusters["query"]["USD"] == clusters["query"]["HKD"] != clusters["query"]["PLN"]
        for page in (f"{kind}.html", f"{kind}-in-notebook.html"):
            assert_self_contained((tmp_path / page).read_text("utf-8"))


@pytest.mark.parametrize("name", ["crowded", "crowded-lowest"])
def test_the_tutorial_in_a_kernel(name, environments, tmp_path):
    notebook = shutil.copy(TUTORIAL, tmp_path / TUTORIAL.name)
    # Jupyter gets empty folders, so that the kernel is the environment's, with nobody's settings.
    folders = {f"{kind}DIR": str(tmp_path / kind) for kind in ("JUPYTER_DATA_", "JUPYTER_CONFIG_", "IPYTHON")}
    process = environments(name).start("python", HERE / "run_notebook.py", notebook, cwd=tmp_path, **folders)
    assert process.returncode == 0, process.stderr
    assert "tried to reach" not in process.stderr

    outputs = [
        output for cell in json.loads(notebook.read_bytes())["cells"] for output in cell.get("outputs", ())
    ]
    assert [output for output in outputs if output.get("name") == "stderr"] == []
    shown = [(kind, "".join(text)) for output in outputs for kind, text in output.get("data", {}).items()]
    assert {kind for kind, _ in shown} == {"text/plain", "text/html"}  # and so no JavaScript
    pages = [text for kind, text in shown if kind == "text/html"]
    for page in pages:
        assert "<script" not in page  # the report's own are escaped, inside its sandboxed frame
        assert_self_contained(page)
    assert sum("<iframe sandbox" in page for page in pages) == 1
    assert any("USD" in page and "HKD" in page for page in pages if "<table" in page)


@pytest.mark.parametrize("name", ["lowest", "crowded-lowest"])
def test_every_lower_bound_is_the_version_that_was_run(name, environments):
    environment, bounds = environments(name), {}
    extras = [
        line for extra in environment.recipe.extras for line in DECLARED["optional-dependencies"][extra]
    ]
    for requirement in map(Requirement, [*DECLARED["dependencies"], *extras]):
        if requirement.name != DECLARED["name"]:
            (bound,) = (one.version for one in requirement.specifier if one.operator in (">=", "=="))
            bounds[requirement.name.lower()] = Version(bound)  # an extra's comes later, and may be higher
    assert {package: Version(environment.versions[package]) for package in bounds} == bounds


def test_the_other_environments_are_what_they_are_called(environments):
    assert "pandas" not in environments("no-pandas").versions
    crowd = {"ipython", "pandas", "gcsfs", "scikit-learn", "google-cloud-storage", "numba", "confluent-kafka"}
    assert crowd <= set(environments("crowded").versions)
    pandas = [Version(environments(name).versions["pandas"]).major for name in ("crowded-lowest", "crowded")]
    assert pandas[0] == 2 < pandas[1]


def test_what_leans_on_libraries_passes_on_the_lowest_versions(environments):
    """These parts of the default suite use Arrow, Beam, calamine, plotly and numba the most."""
    parts = [f"tests/{part}" for part in ("read", "dataflow", "formats", "report")]
    process = environments("lowest").start("python", "-m", "pytest", "-q", *parts, cwd=PROJECT, PYTHONPATH="")
    assert process.returncode == 0, process.stdout[-5000:]
