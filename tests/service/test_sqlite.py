"""SQLite, which needs no server; and with it, what a follower does with any database."""

import sqlite3
import time
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import beam_correl
from beam_correl.core import InputError, LiveOptions, Options
from beam_correl.live import queries
from beam_correl.live.intake import Intake
from beam_correl.read.options import ReadOptions
from beam_correl.read.queries import server_for, sql
from tests.live.support import changing

FRAME = changing(300).round(3)
SPELLINGS = {
    "text": str,
    "epoch": lambda time: int(time.timestamp()),
    "fraction": lambda time: time.timestamp() + 0.25,
}


@pytest.fixture
def insert(tmp_path, monkeypatch):
    """Adds a frame's values to a table whose columns have no types."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(queries, "_LOOK_SECONDS", 0.0)
    monkeypatch.setattr(queries, "_IDLE_PER_BUSY", 0)

    def add(frame, spell=str):
        rows = [(spell(time), host, value) for (time, host), value in frame.stack().dropna().items()]
        with closing(sqlite3.connect("my data?.db")) as connection, connection:
            connection.execute("CREATE TABLE IF NOT EXISTS metrics (time, host, value)")
            connection.executemany("INSERT INTO metrics VALUES (?, ?, ?)", rows)

    return add


URL, ALL = "sqlite:///my data?.db", "SELECT * FROM metrics"


class Reading:
    """What a follower would pass on to its job."""

    def __init__(self, **given):
        reading = ReadOptions(query=ALL, **given)
        self.source = queries.DatabaseSource(server_for([URL], reading), reading, print)
        self.intake = Intake(
            self.source, reading, Options(horizon="1h", segment="20min"), LiveOptions(), None
        )
        self.batches = []

    def until_values(self, count):
        deadline = time.monotonic() + 30
        while self.intake.values < count:
            assert time.monotonic() < deadline
            self.look(1)
        self.look(4)
        assert self.intake.values == count

    def look(self, times):
        for _ in range(times):
            self.batches += [
                batch for _, batch, _ in self.intake.poll(lambda group: None) if batch is not None
            ]
            while self.source._is_asking and self.source._answers.empty():
                time.sleep(0.01)

    def frame(self):
        rows = [batch.rows() for batch in self.batches]
        pieces = [pd.Series(r.values, [r.times, np.array(r.streams)[r.codes]]) for r in rows]
        return pd.concat(pieces).unstack()


def test_a_query_equals_the_same_rows_in_memory_though_types_change_midway(insert, monkeypatch):
    monkeypatch.setattr(sql, "_SQLITE_CELLS", 900)
    frame = FRAME.copy()
    frame[:100] = (10 * frame[:100]).round()
    insert(frame[:100].astype(int).astype(object))
    insert(frame[100:200])
    insert(frame[200:].astype(str))
    result = beam_correl.cluster(URL, query=ALL, horizon=60)
    pd.testing.assert_frame_equal(result.assignments, beam_correl.cluster(frame, horizon=60).assignments)
    assert result.correlations(at=frame.index[100]).shape == (18, 18)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([URL], "--query"),
        ([URL, "--query", "SELECT nothing FROM metrics"], "syntax error"),
        ([URL, "--query", "DELETE FROM metrics RETURNING *"], "syntax error"),
        ([URL, "--query", f"{ALL} LIMIT 0"], "no rows"),
        ([URL, "--query", ALL, "--step", "1s"], "--resample"),
        (["sqlite:///other.db", "--query", ALL], "no database"),
        (["mysql://me:hunter2@127.0.0.1/db", "--query", ALL], "postgresql://"),
        ([URL, "other.csv", "--query", ALL], "nothing else"),
    ],
)
def test_mistakes_are_explained(insert, command, tmp_path, words, said):
    insert(FRAME[:5])
    printed = command("inspect", *words, status=2)
    assert said in printed and "hunter2" not in printed
    assert [path.name for path in tmp_path.iterdir()] == ["my data?.db"]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_following_reads_every_row_once_and_keeps_only_recent_times(insert, monkeypatch, spelling):
    monkeypatch.setattr(queries, "_PAGE_CELLS", 1000)
    insert(FRAME[:150], SPELLINGS[spelling])
    reading = Reading()
    reading.until_values(150 * 18)
    insert(FRAME[150:], SPELLINGS[spelling])
    reading.until_values(300 * 18)
    assert np.array_equal(reading.frame(), FRAME[:280])
    assert len(reading.source.position()[1]) < 45
    assert not reading.intake.take_rejected()


def test_a_slow_host_loses_nothing_and_a_row_from_the_future_hides_no_others(insert):
    insert(FRAME[:110])
    reading = Reading()
    reading.until_values(110 * 18)
    insert(FRAME.iloc[110:123, 1:])
    insert(FRAME.iloc[:1, :1].shift(400, freq="D"))
    reading.until_values(110 * 18 + 13 * 17 + 1)
    insert(FRAME.iloc[110:123, :1])
    insert(FRAME[123:150])
    reading.until_values(150 * 18 + 1 + 13 * 17)  # the ticks that grew were read again
    assert np.array_equal(reading.frame(), FRAME[:140])
    assert [record.reason[:6] for record in reading.intake.take_rejected()] == ["future"]

    insert(FRAME.iloc[138:139, :2])
    insert(FRAME.iloc[149:150, :1].map(lambda value: "broken").add_prefix("new "))
    reading.look(6)
    late, malformed = reading.intake.take_rejected()
    assert late.reason.startswith("late: 2 rows") and str(FRAME.index[138]) in late.record
    assert malformed.reason.startswith("malformed") and "broken" in malformed.record


def test_following_starts_at_from(insert):
    insert(FRAME)
    reading = Reading(start=str(FRAME.index[200]))
    reading.until_values(100 * 18)
    assert np.array_equal(reading.frame(), FRAME[200:280])


def test_texts_that_do_not_sort_as_times_are_refused(insert):
    insert(FRAME[:50].set_axis(pd.date_range("2024-01-01", periods=50)), lambda time: f"{time:%d/%m/%Y}")
    with pytest.raises(InputError, match="do not sort"):
        Reading().look(3)
