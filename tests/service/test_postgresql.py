"""A real PostgreSQL, in a batch and followed."""

import pandas as pd
import pyarrow as pa
import pytest

import beam_correl
from beam_correl.read.options import ReadOptions
from beam_correl.read.queries import server_for
from beam_correl.read.queries.address import UnreachableError
from tests.live.support import changing
from tests.service.servers import Listener, PostgreSql
from tests.service.support import HOSTILE, Follower, assert_no_secret, assert_same_history, table_of

pytestmark = pytest.mark.service

WINDOWS = "--horizon", "1h", "--segment", "20min"
FRAME = changing(801).tz_localize("UTC").round(6)
FRAME.columns = [*HOSTILE, *FRAME.columns[len(HOSTILE) :]]


def rows_of(frame):
    rows = frame.rename_axis(columns="host").stack().rename("value").reset_index()
    kinds = pa.schema({"time": pa.timestamp("us", "UTC"), "host": pa.string(), "value": pa.float64()})
    return pa.Table.from_pandas(rows, kinds, preserve_index=False)


@pytest.fixture(scope="module")
def database():
    with PostgreSql() as server:
        server.insert("history", rows_of(FRAME.sample(frac=1, random_state=0)))
        yield server


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("expected")
    beam_correl.cluster(FRAME, horizon="1h", segment="20min", output=folder)
    return folder


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM history;",
        "SELECT time, host::varchar(99), value::numeric(12, 6), NULL::interval AS note FROM history -- all",
        'SELECT extract(epoch FROM time) AS ts, host AS "Host ""name""", value FROM history WHERE host LIKE \'%\'',
    ],
)
def test_a_query_equals_the_same_rows_in_memory(database, expected, command, tmp_path, query):
    printed = command("cluster", database.url, "--query", query, *WINDOWS, "--output", tmp_path)
    assert_same_history(tmp_path, expected)
    assert_no_secret("hunter2", tmp_path, printed)


def test_uuids_and_enums_name_streams_from_python(database):
    database.run("CREATE TYPE pool AS ENUM ('web')")
    query = "SELECT time::timestamp, md5(host)::uuid AS id, 'web'::pool AS pool, value::real FROM history"
    result = beam_correl.cluster(database.url, query=query, horizon=200, group_column="pool")
    assert result.latest.stream.str.fullmatch("[0-9a-f-]{36}").sum() == 18
    assert set(result.latest.group) == {"web"} and result.latest.cluster.nunique() == 3


def test_mistakes_are_explained_without_the_password(database, command):
    database.run("CREATE SEQUENCE numbers")
    for url, query, words in [
        (database.url, "SELECT * FROM nowhere", '"nowhere" does not exist'),
        (database.url, "SELECT * FROM history WHERE false", "no rows"),
        (database.url, "SELECT time, nextval('numbers') FROM history", "read-only"),
        (database.url, "SELECT time, 1 / (value - value) FROM history", "division by zero"),
        (database.url.replace("word", "wrong"), "SELECT 1", "authentication failed"),
        (database.url.replace("%40", "%zz"), "SELECT 1", "***"),
        (database.url.replace("%40", "@"), "SELECT 1", "%40"),
        (database.url.replace("%2F", "/"), "SELECT 1", "%2F"),
    ]:
        said = command("inspect", url, "--query", query, status=2)
        assert words in said and "hunter2" not in said


def test_killing_the_follower_the_database_or_the_webhook_loses_and_doubles_nothing(
    database, expected, tmp_path
):
    database.insert("metrics", rows_of(FRAME[:0]))
    with Listener() as hook:
        words = (
            database.url,
            "--query",
            "SELECT * FROM metrics",
            *WINDOWS,
            "--events-to",
            f"{hook.url}/hunter2-hook",
        )
        with Follower(tmp_path, *words) as follower:
            follower.until(lambda: "following" in follower.log)
            database.insert("metrics", rows_of(FRAME[:190]))
            follower.until(lambda: follower.windows == 7 and hook.posts)

            # One host's rows are committed after newer ones have been read, and while the follower is down.
            database.insert("metrics", rows_of(FRAME.iloc[190:193, 1:]))
            follower.until(lambda: follower.metric("input_values_total")[0].value == 193 * 18 - 3)
            hook.kill()
            with follower.killed():
                database.insert("metrics", rows_of(FRAME.iloc[190:193, :1]))
                database.insert("metrics", rows_of(FRAME[193:410]))
            follower.until(lambda: follower.windows == 18)
            assert follower.metric("events_waiting")[0].value > 0

            database.kill()
            follower.until(lambda: follower.metric("input_failures_total")[0].value > 1)
            database.start()
            database.insert("metrics", rows_of(FRAME[410:]))
            follower.until(lambda: follower.windows == 38)
            with follower.killed():
                hook.start()
            follower.until(lambda: follower.metric("events_waiting")[0].value == 0)
            follower.until(
                lambda: {one.labels["stream"] for one in follower.metric("stream_state")} == set(FRAME)
            )
            metrics = follower.get("/metrics").text
            follower.stop()
    assert_same_history(follower.output, expected)
    assert not len(table_of(follower.output, "rejected"))
    assert_no_secret("hunter2", follower.output, follower.log, metrics)

    sent = {event["key"]: event for post in hook.posts for event in post["events"]}.values()
    events = table_of(expected, "events")
    assert sorted((pd.Timestamp(e["as_of"]), e["kind"], e["stream"] or "") for e in sent) == sorted(
        zip(events.as_of, events.kind, events.stream.fillna(""), strict=True)
    )
    assert HOSTILE[0] in set(events.stream)


@pytest.mark.parametrize("is_midway", [False, True])
def test_a_connection_that_dies_is_an_outage_and_not_the_end_of_the_rows(database, is_midway):
    query = "SELECT generate_series(1, 1000000000) AS time, 1.5::float8 AS value"
    reader = server_for([database.url], ReadOptions(query=query))
    list(reader.select("*", "LIMIT 1"))
    pages = reader.rows()
    assert not is_midway or len(next(pages))
    database.kill()
    try:
        with pytest.raises(UnreachableError):
            list(pages)
    finally:
        database.start()
    assert len(next(reader.select("*", "LIMIT 1"))) == 1
    reader.close()
