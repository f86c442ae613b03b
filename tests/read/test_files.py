"""Formats and places."""

import io
import json
import subprocess
import sys
from types import SimpleNamespace

import pandas as pd
import pytest

from tests.read.support import assert_refused, assert_same, clean, melt, notes, read

WIDE = clean()
LONG = melt(WIDE)


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst", "zip"])
def test_compressed(tmp_path, save, suffix):
    WIDE.to_csv(path := tmp_path / f"data.csv.{suffix}")
    assert_same(read(path), WIDE)
    assert_refused(["cut.csv"], save(path.read_bytes()[:-30], "cut.csv"))


def test_damaged_parquet(save):
    assert_refused(["Cannot read", "cut.parquet"], save(WIDE.to_parquet()[:-30], "cut.parquet"))


@pytest.mark.parametrize("content", [WIDE.to_csv().encode(), LONG.to_parquet()], ids=["csv", "parquet"])
def test_standard_input(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(content)))
    assert_same(read("-"), WIDE)


@pytest.mark.parametrize("lines", [True, False])
@pytest.mark.parametrize("table", [WIDE.reset_index(), LONG, LONG.astype({"value": str})])
def test_json_records(save, table, lines):
    assert_same(read(save(table.to_json(orient="records", lines=lines, date_format="iso"), "a.json")), WIDE)


def test_json_fields_may_be_nested_or_come_late(save, tiny_batches):
    nested = ({"time": str(r.time), "tags": {"host": r.stream}, "value": r.value} for r in LONG.itertuples())
    assert_same(read(save("\n".join(map(json.dumps, nested)))), WIDE)
    wide = clean(300)
    wide.iloc[:200, 2] = None
    records = ({"time": str(time), **row.dropna()} for time, row in wide.iterrows())
    assert_same(read(save("\n".join(map(json.dumps, records)))), wide)


def test_json_mistakes_name_their_line(save):
    good = LONG[:9].to_json(orient="records", lines=True, date_format="iso") + "\n"
    assert_refused(["line 11", "not valid JSON"], save(good + '{"time": \n'))
    assert_refused(["line 11", "'high'"], save(good + '{"time":"2024-03-01","stream":"a","value":"high"}\n'))


def test_workbook(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Exported"], "On": ["2024-03-01"]}).to_excel(book, sheet_name="Notes")
        WIDE.to_excel(book, sheet_name="Data", startrow=2, startcol=1)
    assert_same(read(path), WIDE)
    with pd.ExcelWriter(path, mode="a") as book:
        melt(WIDE + 1).round({"value": 2}).to_excel(book, sheet_name="More", index=False)
    assert_refused(["'Data'", "'More'", "--table"], path)
    assert_same(read(path, table="More"), (WIDE + 1).round(2))


def test_folders_and_globs(tmp_path, save):
    save(WIDE[:20].to_csv(), "in [1]/2024/a.csv")
    save(WIDE[20:].to_parquet(), "in [1]/2025/b.parquet")
    for name in ("_SUCCESS", ".hidden.csv", "_temporary/c.csv", "README.txt", "plot.png"):
        save("time,z\n2024-01-01,1\n", f"in [1]/{name}")
    folder = tmp_path / "in [1]"
    assert_same(read(folder), WIDE)
    assert "'plot.png'" in notes(folder)
    assert_same(read(folder / "20*"), WIDE)
    assert_same(read(tmp_path / "**" / "?.csv"), WIDE[:20])
    assert_same(read(folder.as_uri()), WIDE)
    assert_refused(["matches no"], tmp_path / "*.tsv")
    assert_refused(["does not exist"], tmp_path / "absent.csv")


def test_s3(bucket):
    bucket.put("in/a.parquet", WIDE[:20].to_parquet())
    bucket.put("in/b.csv", WIDE[20:].to_csv().encode())
    assert_same(read(bucket.uri("in")), WIDE)
    assert_same(read(bucket.uri("in/*.csv")), WIDE[20:])
    assert_refused(["does not exist"], bucket.uri("absent"))


def test_clean_files_load_no_heavy_library(save):
    paths = [save(WIDE.to_parquet(), "a"), save(WIDE.to_csv(), "b"), save(LONG.to_parquet(), "c")]
    script = (
        "import sys; from beam_correl.read.archive import open_archive\n"
        "assert all(list(open_archive([path]).batches()) for path in sys.argv[1:])\n"
        "print({'pandas', 'pyarrow.dataset', 'python_calamine', 'apache_beam'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, *paths], text=True) == "set()\n"
