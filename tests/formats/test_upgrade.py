"""A folder of format 1's tables gains the newer columns when it is resumed, and loses nothing on the way."""

import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest

from beam_correl.core import Clock
from beam_correl.store.output import OutputFolder
from beam_correl.store.results import StoredResults
from tests.formats import jobs
from tests.reference import TABLES, read_tables

NEW_COLUMNS = {"assignments": ["surprise", "alert", "lag"], "events": ["score", "onset"]}


def assert_kept(before, after):
    pd.testing.assert_frame_equal(after[list(before)][: len(before)], before, check_dtype=False)


def test_a_resumed_folder_is_one_table_to_any_reader(stored, command):
    folder, before = stored / "dense", read_tables(stored / "dense")
    assert "rank" in command("show", folder, "--changes", "--format", "csv")
    command("cluster", stored / "all.parquet", *jobs.BATCHES["dense"], "--output", folder, "--resume")
    for table in TABLES:  # DuckDB, for one, takes a folder's columns from its first file
        assert len({pq.read_schema(file).remove_metadata() for file in (folder / table).iterdir()}) == 1
    for table, columns in NEW_COLUMNS.items():
        after = pd.read_parquet(folder / table)
        assert_kept(before[table], after)
        assert after[columns][: len(before[table])].isna().all(axis=None)
        assert pl.read_parquet(folder / table / "*.parquet").shape == after.shape
    assert pd.read_parquet(folder / "assignments").surprise[len(before["assignments"]) :].notna().all()


@pytest.mark.parametrize("writes", range(9))
def test_an_upgrade_that_is_cut_short_loses_nothing_and_is_finished_later(writes, stored, monkeypatch):
    folder, before = stored / "dense", read_tables(stored / "dense")
    close, allowed = pq.ParquetWriter.add_key_value_metadata, iter(range(writes))

    def die_in_mid_file(writer, metadata):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        close(writer, metadata)

    with monkeypatch.context() as patch:
        patch.setattr(pq.ParquetWriter, "add_key_value_metadata", die_in_mid_file)
        with pytest.raises(KeyboardInterrupt):
            OutputFolder(folder).prepare(Clock.NAIVE, grouped=False)
    for table in TABLES:
        assert_kept(before[table], StoredResults(folder).read(table).to_pandas())

    OutputFolder(folder).prepare(Clock.NAIVE, grouped=False)
    for table, rows in read_tables(folder).items():
        assert len(rows) == len(before[table])
        assert_kept(before[table], rows)
        assert set(NEW_COLUMNS.get(table, ())) <= set(rows)
