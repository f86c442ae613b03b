"""Look-alikes of what well-known tools and publishers export."""

import json

import pandas as pd
import pytest

from tests.read.support import assert_refused, assert_same, clean, groups_of, melt, notes, opened, read

HOURLY = clean(step="h", start="2024-01-12 20:00")


@pytest.mark.parametrize("clock", ["%H:%M:%S", "%H.%M.%S"])
def test_sensor_log_with_date_and_time_apart(save, clock):
    table = HOURLY.fillna(-200).reset_index(drop=True)
    table.insert(0, "Time", HOURLY.index.strftime(clock))
    table.insert(0, "Date", HOURLY.index.strftime("%d/%m/%Y"))
    text = table.to_csv(sep=";", decimal=",", index=False, lineterminator=";;\r\n") + ";;;;;;\r\n" * 3
    assert_same(read(save(text), missing="-200"), HOURLY)


def test_grafana_joined_by_time(save):
    table = HOURLY.set_axis(HOURLY.index.as_unit("ms").astype("int64"))
    text = '"Time","a","b ","c"\r\n' + table.to_csv(header=False, na_rep="undefined")
    assert_same(read(save(text)), HOURLY)


def test_grafana_series_as_rows(save):
    wide = HOURLY.rename(columns="net(device=eth0,host={},)".format)
    rows = (f"{r.stream};{r.time:%Y-%m-%dT%H:%M:%S}.000Z;{r.value}\n" for r in melt(wide).itertuples())
    assert_same(read(save("Series;Time;Value\n" + "".join(rows))), wide)


def influx_table(wide, tags):
    lines = [
        "#group,false,false,true,false,false,true" + ",true" * len(tags),
        "#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,double,string" + ",string" * len(tags),
        "#default,_result,,,,," + "," * len(tags),
        ",result,table,_start,_time,_value,_field," + ",".join(tags),
    ]
    for row in melt(wide).itertuples():
        cells = f",,{ord(row.stream)},2024-01-01T00:00:00Z,{row.time.isoformat()}Z,{row.value},{row.stream},"
        lines.append(cells + ",".join(tags.values()))
    return "\r\n".join(lines) + "\r\n\r\n"


@pytest.mark.parametrize("tags", [{"host": "y"}, {"room": "y"}, {"host": "y", "disk": "sda"}])
def test_influxdb_with_several_tables(save, tags):
    other = clean(step="h", seed=1)
    empty = influx_table(other[:0], {"rack": "z"})
    path = save(empty + influx_table(HOURLY, {"host": "x"}) + empty + influx_table(other, tags))
    expected = [HOURLY.add_suffix("/x"), other.add_suffix("/" + "/".join(tags.values()))]
    assert_same(read(path), pd.concat(expected, axis=1, sort=True))


def test_streams_as_rows_with_dates_as_columns(save):
    wide = clean(streams=("Albania", "Alberta/Canada", "Yukon/Canada"))
    table = wide.T.set_axis([f"{day.month}/{day.day}/{day:%y}" for day in wide.index], axis=1)
    places = {"Province": ["", "Alberta", "Yukon"], "Country": ["Albania", "Canada", "Canada"], "Lat": 41.5}
    path = save(pd.concat([pd.DataFrame(places, table.index), table], axis=1).to_csv(index=False))
    assert_same(read(path), wide)
    assert "'Lat'" in notes(path)
    assert list(groups_of(opened(path, group_column="Country", stream_column="Country"))) == [
        "Albania",
        "Canada",
    ]


def test_years_as_columns_below_a_preamble(save):
    wide = clean(8).set_axis(range(1990, 1998))
    text = '"Data Source","Indicators",\n\n"Last Updated Date","2024-06-28",\n\n'
    assert_same(read(save(text + wide.T.rename_axis("Country").to_csv(lineterminator=",\n"))), wide)


@pytest.mark.parametrize("names", [("a", "b", "c"), ("1", "2", "3")])
def test_monthly_returns_with_further_tables_below(save, tiny_batches, names):
    first, second = clean(streams=names, step="MS"), clean(streams=names, step="MS", seed=1)
    annual = clean(5, names).set_axis(range(1990, 1995))

    def table(frame):
        return frame.rename_axis(None).to_csv(date_format="%Y%m", float_format="%9.2f", na_rep=" -99.99")

    path = save(
        "This file was made from the 202401 database.\nReturns, in percent, are monthly.\n\n"
        f"  Value Weighted -- Monthly\n{table(first)}\n\n  Equal Weighted -- Monthly\n{table(second)}\n"
        f" Annual: January-December \n{table(annual)}\nCopyright 2024 the author\n"
    )
    assert_same(read(path, missing="-99.99"), first)
    assert "--table 2" in notes(path)
    assert_same(read(path, missing="-99.99", table=2), second)
    assert_same(read(path, missing="-99.99", table=3), annual)
    assert_refused(["--table 4"], path, table=4)


@pytest.mark.parametrize("ticker_first", [False, True])
@pytest.mark.parametrize("form", ["csv", "parquet", "memory"])
def test_prices_with_two_header_rows(tmp_path, form, ticker_first):
    close = clean()
    table = pd.concat({"Close": close, "Volume": clean(seed=1)}, axis=1, names=["Price", "Ticker"])
    table = table.swaplevel(axis=1) if ticker_first else table
    source = table if form == "memory" else tmp_path / f"prices.{form}"
    if form != "memory":
        getattr(table, f"to_{form}")(source)
    assert_refused(["--value-column", "'Close'"], source)
    assert_same(read(source, value_column="Close"), close)
    assert read(source, value_column="*").shape[1] == 6


@pytest.mark.parametrize("indent", [None, 2])
def test_prometheus_range_query(save, indent):
    result = [
        {
            "metric": {"job": "node", "__name__": "up", "instance": name},
            "values": [[time.timestamp() + 0.781, str(value)] for time, value in HOURLY[name].items()],
        }
        for name in HOURLY
    ]
    reply = {"status": "success", "data": {"resultType": "matrix", "result": result}}
    path = save(json.dumps(reply, indent=indent), "reply.json")
    expected = HOURLY.shift(freq="781ms")
    assert_same(read(path), expected.rename(columns='up{{instance="{}",job="node"}}'.format))
    assert_same(groups_of(opened(path, stream_column="instance", group_column="job"))["node"], expected)


def test_other_prometheus_replies_are_refused(save):
    assert_refused(["too many"], save('{"status":"error","errorType":"bad_data","error":"too many points"}'))
    assert_refused(["query_range"], save('{"status":"success","data":{"resultType":"vector","result":[]}}'))


def test_what_prometheus_left_out_is_told(save):
    plain = {"metric": {"__name__": "up"}, "values": [[1.7e9, "1"], [1.8e9, "0"]]}
    histogram = {"metric": {"__name__": "delay"}, "histograms": [[1.7e9, {"count": "3"}]]}
    data = {"resultType": "matrix", "result": [plain, histogram]}
    told = notes(save(json.dumps({"isPartial": True, "warnings": ["store is down"], "data": data})))
    assert [words for words in ("partial", "store is down", "histogram 'delay'") if words not in told] == []
    assert_refused(["histogram_quantile"], save(json.dumps({"data": data | {"result": [histogram]}})))


@pytest.mark.parametrize("rows", [0, 3, 40])
@pytest.mark.parametrize("reference", ["", "897"])
def test_an_influxdb_query_that_failed_midway_is_refused(save, tiny_batches, rows, reference):
    error = f"#datatype,string,string\r\n,error,reference\r\n,out of memory,{reference}\r\n"
    assert_refused(
        ["out of memory"], save((influx_table(HOURLY[:rows], {"host": "x"}) if rows else "") + error)
    )
