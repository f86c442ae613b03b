"""When the page is written, kept and removed."""

import shutil
import subprocess
import sys

import pandas as pd
import pytest

from beam_correl import InputError, cluster
from beam_correl.read.archive import Archive
from beam_correl.report import files
from tests.reference import planted
from tests.report.support import run, splitting, unpack


def test_the_page_is_rebuilt_from_the_folder_alone(command, tmp_path):
    assert "report.html" in run(command, splitting(), tmp_path / "with")
    assert "report.html" not in run(command, splitting(), tmp_path / "without", "--no-report")
    assert not (tmp_path / "without/report.html").exists()
    (tmp_path / "without.parquet").unlink()
    command("report", (tmp_path / "without").rename(tmp_path / "moved"))
    assert (tmp_path / "moved/report.html").read_bytes() == (tmp_path / "with/report.html").read_bytes()


def test_the_tables_alone_make_a_page(command, tmp_path):
    run(command, splitting(), tmp_path / "out", "--no-report")
    shutil.rmtree(tmp_path / "out/_checkpoint")
    (tmp_path / "out/_report.bin").unlink()
    command("report", tmp_path / "out")
    content = unpack(tmp_path / "out/report.html")
    assert (content["notes"], content["options"]) == (None, {})
    assert content["groups"][0]["sketches"] == [None] * 26


def test_no_page_outlives_its_results(command, tmp_path):
    run(command, splitting(310), tmp_path / "out")
    assert (tmp_path / "out/report.html").exists()
    run(command, splitting(), tmp_path / "out", "--overwrite", "--no-report")
    assert not (tmp_path / "out/report.html").exists()


@pytest.mark.parametrize("ticks", [1, 50, 119])
@pytest.mark.parametrize("transform", ["auto", "diff"])
def test_a_short_run_says_how_many_ticks_it_lacks(command, tmp_path, ticks, transform):
    frame, lacks = planted([3], 120), f"lacks {120 - ticks}."
    assert lacks in " ".join(run(command, frame[:ticks], tmp_path / "out", "--transform", transform).split())
    content = unpack(tmp_path / "out/report.html")
    assert content["groups"] == [] and lacks in " ".join(content["notes"])
    run(command, frame, tmp_path / "out", "--resume")
    assert unpack(tmp_path / "out/report.html")["groups"][0]["totals"]["windows"] == 1


def test_a_short_run_in_time_says_until_when_it_needs_data():
    frame = planted([3], 200, start="2024-01-01 00:07")
    assert "needs data up to 2024-01-01T02:00:00." in " ".join(
        cluster(frame[:50], horizon="2h", segment="20min").notes
    )
    assert len(cluster(frame[:"2024-01-01 02:00"], horizon="2h", segment="20min").windows) == 1


def test_an_empty_column_is_named(command, tmp_path):
    run(command, planted([3, 3], 130).assign(unplugged=float("nan")), tmp_path / "out")
    assert any(
        "no values at all: unplugged" in note for note in unpack(tmp_path / "out/report.html")["notes"]
    )


def test_a_users_own_page_is_left_alone(command, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/report.html").write_text("mine")
    assert "beam-correl-report.html" in run(command, planted([3, 3], 130), tmp_path / "out")
    command("report", tmp_path / "out")
    assert unpack(tmp_path / "out/beam-correl-report.html")["groups"]
    run(command, planted([3, 3], 130), tmp_path / "out", "--overwrite", "--no-report")
    assert [page.read_text() for page in (tmp_path / "out").glob("*.html")] == ["mine"]


def test_a_failed_report_keeps_the_tables(command, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "render", lambda *_: 1 / 0)
    assert "Latest clusters" in run(command, splitting(), tmp_path / "out")
    assert len(pd.read_parquet(tmp_path / "out/windows")) == 25
    assert not list((tmp_path / "out").glob("*.html"))


def test_credentials_reach_neither_the_page_nor_the_record(command, tmp_path, monkeypatch):
    note = "Skipped a row of s3://key:se/cr@et@bucket/a.csv?session_token=secret at line 3."
    monkeypatch.setattr(Archive, "notes", [note])
    run(command, planted([3, 3], 130), tmp_path / "out", "--exclude", "c0_00")
    content = unpack(tmp_path / "out/report.html")
    assert content["notes"][0] == "Skipped a row of s3://bucket/a.csv at line 3."
    assert b"secret" not in (tmp_path / "out/_report.bin").read_bytes()
    assert (content["options"]["--horizon"], content["options"]["--exclude"]) == ("120", "c0_00")


def test_the_report_loads_no_heavy_library(command, tmp_path):
    run(command, splitting(), tmp_path / "out", "--no-report")
    script = """
import sys
from beam_correl.cli.main import main
assert main(["report", sys.argv[1]]) == 0
assert not {"pandas", "plotly", "apache_beam"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "out"], check=True)


@pytest.mark.parametrize("name", ["x.pdf", "x.PNG", "x.csv"])
def test_a_page_is_not_saved_under_another_formats_name(tmp_path, name):
    with pytest.raises(InputError, match=r"Name it x\.html"):
        cluster(planted([3], 40), horizon=40).save_report(tmp_path / name)
    assert not list(tmp_path.iterdir())
