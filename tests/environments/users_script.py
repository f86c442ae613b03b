"""What a user does from Python. It clusters the ECB's rates in each kind of table that is installed.

It prints the clusters as JSON, and writes a report and a notebook's view of it for each kind.
"""

import json
import zipfile
from importlib.util import find_spec
from pathlib import Path

import currency_converter
import pyarrow as pa
import pyarrow.csv

import beam_correl

with zipfile.ZipFile(currency_converter.CURRENCY_FILE) as archive:
    rates = pyarrow.csv.read_csv(archive.open(archive.namelist()[0]))
rates = rates.select([field.name for field in rates.schema if field.type != pa.null()])

tables = {"pyarrow": rates}
if find_spec("pandas"):
    tables["pandas"] = rates.to_pandas(date_as_object=False).set_index("Date")
if find_spec("polars"):
    import polars

    tables["polars"] = polars.from_arrow(rates)


def clusters(assignments):
    return {row["stream"]: row["cluster"] for row in pa.table(assignments).to_pylist()}


found = {}
for kind, table in tables.items():
    result = beam_correl.cluster(table, horizon=252, segment=21, transform="log-return")
    assert type(result.latest) is type(table)
    result.save_report(f"{kind}.html")
    Path(f"{kind}-in-notebook.html").write_text(result._repr_html_(), "utf-8")
    store = beam_correl.index(table, f"{kind}.index", max_horizon=1024, transform="log-return")
    found[kind] = {"latest": clusters(result.latest), "query": clusters(store.query(252).assignments)}
print(json.dumps(found))
