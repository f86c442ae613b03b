import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests.read.support import assert_refused, assert_same, clean, groups_of, melt, notes, opened, read

WIDE = clean()
LONG = melt(WIDE)


@pytest.mark.parametrize(
    "table",
    [
        WIDE,
        WIDE.rename_axis(None),
        WIDE.reset_index(),
        WIDE.to_period(),
        WIDE.astype("Float64"),
        WIDE.astype(object).fillna("n/a"),
        WIDE.T.rename_axis("stream"),
        LONG,
        LONG.sample(frac=1, random_state=0),
        LONG.set_index(["time", "stream"]),
        LONG.astype({"stream": "category"}),
        LONG.set_axis(["ds", "unique_id", "y"], axis=1),
        LONG.set_axis(["when", "what", "level"], axis=1),
        LONG.assign(comment="fine", spare=1.5),
        pl.from_pandas(WIDE.reset_index()),
        pl.from_pandas(LONG),
        pl.from_pandas(LONG).cast({"stream": pl.Categorical}),
        pa.table(pl.from_pandas(LONG)),
        pa.table(WIDE),
    ],
)
def test_tables_in_memory(table):
    assert_same(read(table), WIDE)


def test_bare_array_is_numbered():
    frame = pd.DataFrame(WIDE.to_numpy())
    assert_same(read(frame), frame.rename(columns=str))
    assert_same(read(pl.from_pandas(WIDE)), WIDE.reset_index(drop=True))


def test_a_rising_stream_is_not_taken_for_the_time():
    frame = pd.DataFrame({"cases": np.arange(40) ** 2, "t": np.arange(40) % 7, "b": WIDE.a.to_numpy()})
    assert_same(read(frame), frame)


def test_streams_with_numbers_for_names(save):
    numbered = LONG.assign(stream=LONG.stream.map({"a": 1, "b": 2, "c": 3})).sort_values(["time", "stream"])
    expected = WIDE.set_axis(["1", "2", "3"], axis=1)
    for name in ("stream", "id", "sensor_id"):
        assert_same(read(save(numbered.rename(columns={"stream": name}).to_csv(index=False))), expected)
    unusual = numbered.rename(columns={"stream": "shelf"})
    assert_refused(["--stream-column"], unusual)
    assert_same(read(unusual, stream_column="shelf"), expected)


def test_several_columns_name_a_stream():
    table = pd.concat([LONG.assign(host="x"), melt(WIDE + 1).assign(host="y")])
    expected = pd.concat([WIDE.add_prefix("x/"), (WIDE + 1).add_prefix("y/")], axis=1)
    assert_same(read(table, stream_column=("host", "stream")), expected)
    assert_same(read(table[["time", "host", "stream", "value"]]), expected)
    assert_refused(["--stream-column", "--keep-last"], table, stream_column="stream")
    assert_same(read(table, stream_column="stream", keep_last=True), WIDE + 1)


def test_several_value_columns_need_a_choice():
    table = LONG.rename(columns={"value": "close"}).assign(volume=7)
    assert_refused(["--value-column", "'close'", "'volume'"], table)
    assert_same(read(table, value_column="Close"), WIDE)
    assert_same(read(table, value_column="*").filter(like="close"), WIDE.add_suffix("/close"))


@pytest.mark.parametrize("shape", [pd.DataFrame.reset_index, melt])
def test_groups(shape):
    expected = {"east": WIDE, "west": clean(30, seed=1)}
    table = pd.concat(shape(wide).assign(site=site) for site, wide in expected.items())
    found = groups_of(opened(table.sample(frac=1, random_state=0), group_column="site"))
    assert found.keys() == expected.keys()
    for site in expected:
        assert_same(found[site], expected[site])


@pytest.mark.parametrize("shape", [pd.DataFrame.reset_index, melt, lambda wide: wide.T.rename_axis("name")])
def test_choosing_streams(shape):
    wide = clean(streams=("web-1", "web-2", "db[0]", "cache"))
    table = shape(wide)
    assert_same(read(table, include=("web-*", "db[0]"), exclude="*-2"), wide[["web-1", "db[0]"]])
    assert_refused(["--include"], table, include="nothing")


def test_an_excluded_stream_may_hold_anything(save):
    assert_same(read(save(LONG.to_csv(index=False) + "2024-01-01,d,broken\n"), exclude="d"), WIDE)


@pytest.mark.parametrize("pattern", ["{}.csv", "{}.csv.gz", "{}/data.csv"])
@pytest.mark.parametrize("extra", [{}, {"currency": "USD"}])
def test_one_file_per_stream(tmp_path, pattern, extra):
    for name in WIDE:
        path = tmp_path / pattern.format(name)
        path.parent.mkdir(exist_ok=True)
        WIDE[name].dropna().to_frame("price").assign(**extra).to_csv(path)
    assert_same(read(tmp_path), WIDE)
    assert_same(read(tmp_path, include="[ab]"), WIDE[["a", "b"]])


@pytest.mark.parametrize("lag", ["0s", "5h"])
def test_one_file_per_stream_with_several_fields(tmp_path, lag):
    streams = [WIDE[name].shift(i, freq=lag if i and lag != "0s" else None) for i, name in enumerate(WIDE)]
    for stream in streams:
        pd.DataFrame({"Open": stream + 1, "Close": stream}).to_csv(tmp_path / f"{stream.name}.csv")
    assert_refused(["--value-column"], tmp_path)
    assert_same(read(tmp_path, value_column="Close"), pd.concat(streams, axis=1, sort=True))


@pytest.mark.parametrize(
    "parts",
    [
        [WIDE[["a"]], WIDE[["b"]], WIDE[["c"]]],
        [WIDE[["a", "b"]], WIDE[["c"]]],
        [WIDE[25:], WIDE[:10], WIDE[10:25]],
        [WIDE[:30], WIDE[10:]],
        [WIDE[::2], WIDE[1::2]],
        [WIDE[:0], WIDE],
    ],
)
@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_files_that_share_one_table(tmp_path, parts, form):
    for i, part in enumerate(parts):
        getattr(part, f"to_{form}")(tmp_path / f"{i}.{form}")
    assert_same(read(tmp_path), WIDE)


@pytest.mark.parametrize("by", [["stream"], ["month"], ["month", "stream"], ["bucket"]])
def test_partitioned_parquet(tmp_path, by):
    extra = {"month": LONG.time.dt.month, "bucket": np.arange(len(LONG)) % 3}
    LONG.assign(**{k: v for k, v in extra.items() if k in by}).to_parquet(tmp_path, partition_cols=by)
    assert_same(read(tmp_path), WIDE)


def test_a_partition_may_be_the_group(tmp_path):
    pd.concat([LONG.assign(site="x"), melt(WIDE + 1).assign(site="y")]).to_parquet(
        tmp_path, partition_cols=["site"]
    )
    assert_same(groups_of(opened(tmp_path, group_column="site"))["y"], WIDE + 1)


def test_the_time_column_cannot_name_streams():
    assert_refused(["'time'", "holds the times"], LONG, stream_column="time")


def test_wrong_column_names_list_the_right_ones():
    for option in ("time_column", "stream_column", "value_column", "group_column"):
        assert_refused(["--" + option.replace("_", "-"), "'stream'"], LONG, **{option: "typo"})


@pytest.mark.parametrize("table", [WIDE, LONG])
def test_too_many_streams(monkeypatch, table):
    for module in ("archive", "layout"):
        monkeypatch.setattr(f"beam_correl.read.{module}.MAX_STREAMS", 2)
    assert_refused(["limit of 2 streams"], table)


def test_repeated_times_keep_the_last_value_in_any_layout():
    wide = pd.DataFrame({"time": [1, 2, 2, 3], "a": [1, 2, 5, 3], "b": [1, 7, np.nan, 3], "c": [0, 4, 4, 0]})
    for table in (wide, melt(wide.set_index("time"))):
        assert list(read(table).loc[2]) == [5, 7, 4]
        assert "dropped 2 earlier, of which 1 differed" in notes(table)
