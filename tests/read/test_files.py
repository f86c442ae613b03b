"""Formats and places."""

import datetime
import io
import json
import pickle
import subprocess
import sys
import uuid
import zipfile
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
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


@pytest.mark.parametrize("table", [WIDE.reset_index(), LONG.reset_index(drop=True)])
def test_feather(tmp_path, table):
    table.to_feather(tmp_path / "data.feather")
    assert_same(read(tmp_path), WIDE)


@pytest.mark.parametrize("dtype", [float, int])
def test_numpy_arrays(tmp_path, dtype):
    array = np.sort(WIDE.fillna(0).to_numpy(dtype), axis=0)
    expected = pd.DataFrame(array, columns=["column 1", "column 2", "column 3"])
    np.save(tmp_path / "data.npy", array)
    assert_same(read(tmp_path), expected)
    assert_same(read(array), expected)
    assert_refused(["shape (40,)"], array[:, 0])


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_zip_is_read_as_a_folder(tmp_path, form):
    with zipfile.ZipFile(path := tmp_path / "all.zip", "w") as bundle:
        bundle.writestr("README.txt", "Prices")
        for name in WIDE:
            bundle.writestr(f"prices/{name}.{form}", getattr(WIDE[name].to_frame("close"), f"to_{form}")())
    assert_same(read(path), WIDE)


@pytest.mark.parametrize("step", ["D", "7h"])
def test_text_parted_by_spaces(save, step):
    wide = clean(step=step)
    assert_same(read(save("# Made by a logger, v2\n" + wide.reset_index().to_string(index=False))), wide)
    assert_same(read(save(wide.to_csv(sep=" ", na_rep="NA", decimal=","))), wide)


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
@pytest.mark.parametrize("dates", ["iso", "epoch"])
def test_json_as_pandas_writes_it(save, orient, dates):
    wide = WIDE if dates == "iso" else WIDE.set_axis(WIDE.index.as_unit("ms").astype("int64"))
    assert_same(read(save(wide.to_json(orient=orient, date_format="iso"))), WIDE)


@pytest.mark.parametrize("indent", [None, 1])
def test_json_as_services_write_it(save, indent):
    wide = WIDE.fillna(0)
    table = wide.reset_index().astype({"time": str})
    series = [{"Label": name, "Timestamps": list(table.time), "Values": list(table[name])} for name in wide]
    for document in (
        {"labels": list(table), "data": table.to_numpy().tolist()},
        {"latitude": 52.5, "daily": table.to_dict("list")},
        {"count": 40, "data": table.to_dict("records")},
        {"MetricDataResults": series, "Messages": []},
    ):
        assert_same(read(save(json.dumps(document, indent=indent))), wide)


@pytest.mark.parametrize("by", [None, ["stream"]])
def test_a_delta_table_is_read_without_its_removed_files(tmp_path, monkeypatch, by):
    deltalake = pytest.importorskip("deltalake")
    path = tmp_path / "lake"
    for wide in (WIDE.assign(gone=1.5) + 1, WIDE):
        deltalake.write_deltalake(path, melt(wide).reset_index(drop=True), mode="overwrite", partition_by=by)
    assert_same(read(path), WIDE)
    assert_refused(["Delta", "that folder itself"], tmp_path)
    assert_refused(["Delta", "that folder itself"], path / "**" / "*.parquet")
    monkeypatch.setitem(sys.modules, "deltalake", None)
    assert_refused(["beam-correl[delta]"], path)


def test_other_formats_are_refused_by_name(tmp_path, save):
    save(WIDE.to_parquet(), "lake/data/1.parquet")
    save("{}", "lake/metadata/v1.metadata.json")
    assert_refused(["Iceberg"], tmp_path / "lake")
    assert_refused(["netCDF"], save(b"CDF\x01\0\0\0\xff"))
    assert_refused(["pickle"], save(pickle.dumps(WIDE)))
    assert_refused(["web page"], save(WIDE.to_html()))
    assert_refused(["'sea.nc'"], save(b"CDF\x01", "sea/sea.nc").parent)


def test_old_timestamps_in_parquet_do_not_wrap_around(tmp_path):
    times = pa.array([*WIDE.index.to_pydatetime(), datetime.datetime(9999, 12, 31)], pa.timestamp("us"))
    table = pa.table({"time": times, "a": [*WIDE.a, 1.0]})
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    assert_refused(["9999-12-31", "--until"], tmp_path)
    assert_same(read(tmp_path, until="2030"), WIDE[["a"]])


def test_uuids_structs_and_periods(tmp_path):
    ids = {name: uuid.UUID(int=i) for i, name in enumerate(WIDE)}
    streams = pa.array([ids[name].bytes for name in LONG.stream], pa.binary(16))
    fields = pa.StructArray.from_arrays([pa.array(LONG.value), pa.array(-LONG.value)], ["up", "down"])
    for column in (streams, pa.ExtensionArray.from_storage(pa.uuid(), streams)):
        table = pa.table({"time": LONG.time, "device": column, "net": fields})
        pq.write_table(table, tmp_path / "a.parquet")
        for source in (table, tmp_path):
            assert_same(read(source, value_column="net.up"), WIDE.rename(columns=lambda name: str(ids[name])))
    clean(step="MS").to_period().to_parquet(tmp_path / "a.parquet")
    assert_same(read(tmp_path), clean(step="MS"))


def test_a_workbook_that_counts_from_1904(tmp_path):
    book = openpyxl.Workbook()
    book.epoch = datetime.datetime(1904, 1, 1)
    book.active.append(["date", "a"])
    for time, value in WIDE.a.items():
        book.active.append([(time - book.epoch).days, value])
    book.save(tmp_path / "a.xlsx")
    assert_same(read(tmp_path), WIDE[["a"]])


@pytest.mark.parametrize("is_swapped", [True, False])
def test_a_workbook_that_took_half_its_dates_for_text(tmp_path, is_swapped):
    def cell(time):
        if time.day > 12:
            return f"{time:%d/%m/%Y}"
        return time.replace(month=time.day, day=time.month) if is_swapped else time

    WIDE.set_axis(pd.Index(map(cell, WIDE.index), name="date")).to_excel(tmp_path / "a.xlsx")
    assert_same(read(tmp_path), WIDE)


def test_messages_show_no_inner_marks(tmp_path, save):
    table = pd.concat({"Close": WIDE, "Open": WIDE}, axis=1)
    path = save(table.to_csv() + "2024-03-01,1,x,1,1,1,1\n")
    assert_refused(["'Close/b'"], path, value_column="Close")
    assert_refused(["'Open/c'."], path, time_column="typo")
