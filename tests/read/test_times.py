import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_correl.core.errors import InputError
from beam_correl.core.time import Clock
from beam_correl.read.times import parse_time
from tests.read.support import assert_refused, assert_same, clean, melt, opened, read

WIDE = clean(step="11h")


@pytest.mark.parametrize(
    ("form", "step"),
    [
        *((form, "D") for form in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%Y%m%d", "%d-%b-%y")),
        *((form, "D") for form in ("%d %B %Y", "%b %d, %Y", "%a, %d %b %Y")),
        *((form, "MS") for form in ("%Y%m", "%Y-%m", "%YM%m", "%b %Y", "%m/%Y")),
        *((form, "671min") for form in ("%m/%d/%Y %I:%M %p", "%Y%m%d%H%M", "%Y-%m-%d %H:%M:%S UTC")),
        ("%d.%m.%Y %H:%M:%S,%f", "1500ms"),
    ],
)
def test_written_dates(save, form, step):
    wide = clean(step=step)
    assert_same(read(save(wide.to_csv(date_format=form))), wide)


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_epochs(save, unit):
    wide = clean(step=f"7{unit}")
    table = wide.set_axis(wide.index.as_unit(unit).astype("int64"))
    for source in (table, save(table.to_csv()), save(table.to_csv() + "Total,1,2,3\n", "totals.csv")):
        assert_same(read(source), wide)
        assert opened(source).clock is Clock.UTC


def test_zones_become_utc_across_a_change_of_clocks(save):
    wide = clean(start="2024-10-26 12:00", step="h")
    local = wide.tz_localize("UTC").tz_convert("Europe/Paris")
    for source in (local, save(local.to_csv()), save(local.to_csv(date_format="%d/%m/%Y %H:%M %z"), "b.csv")):
        assert_same(read(source), wide)
        assert opened(source).clock is Clock.UTC


def test_zoned_and_plain_times_do_not_mix(save):
    assert_refused(["line 3", "time zone"], save("time,a\n2024-01-01 10:00,1\n2024-01-01 11:00Z,2\n"))


def test_doubtful_dates_are_refused_until_named(save):
    wide = clean(12)
    path = save(wide.to_csv(date_format="%d/%m/%Y"))
    assert_refused(["line 2", "'01/01/2024'", "--time-format"], path)
    assert_same(read(path, time_format="day-first"), wide)
    assert_same(read(path, time_format="%d/%m/%Y"), wide)
    assert list(read(path, time_format="month-first").index.month) == list(range(1, 13))


def test_a_late_date_settles_the_order_of_early_ones(save, tiny_batches):
    wide = clean(400, step="h")
    first = save(wide[:100].to_csv(date_format="%d/%m/%Y %H:%M"), "1.csv")
    assert_same(read(first, save(wide[100:].to_csv(date_format="%d/%m/%Y %H:%M"), "2.csv")), wide)


def test_impossible_dates_are_refused(save):
    assert_refused(["line 3", "2023-02-29"], save("date,a\n2023-02-28,1\n2023-02-29,2\n"))
    assert_refused(["line 3", "01/14/2024"], save("date,a\n13/01/2024,1\n01/14/2024,2\n"))


def test_tick_numbers_stay_numbers(save):
    for first in (0, -5, 1990, 200_001):
        wide = WIDE.set_axis(pd.RangeIndex(first, first + 40, name="tick"))
        assert_same(read(save(wide.to_csv())), wide)
    wide = WIDE.set_axis(pd.RangeIndex(10**9, 10**9 + 40, name="tick"))
    assert_same(read(wide, time_format="ticks"), wide)


def test_spreadsheet_serial_numbers(save):
    serial = WIDE.set_axis((WIDE.index - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1))
    assert_same(read(save(serial.rename_axis("Date").to_csv())), WIDE)
    assert_refused(["--time-format spreadsheet"], save(serial.to_csv()))


def test_time_in_several_columns(save):
    times, values = WIDE.index, WIDE.reset_index(drop=True)
    for columns in (
        {"year": times.year, "month": times.month, "day": times.day, "hour": times.hour},
        {"date": times.date, "time": times.time},
        {"date": times.strftime("%Y%m%d"), "time": times.strftime("%H:%M")},
        {"date": times.normalize(), "hour": times.hour},
    ):
        table = pd.concat([pd.DataFrame(columns), values], axis=1)
        assert_same(read(table), WIDE)
        assert_same(read(save(table.to_csv(index=False))), WIDE)


@pytest.mark.parametrize("shape", [pd.DataFrame.reset_index, melt])
def test_from_and_until(tmp_path, shape):
    shape(WIDE).to_parquet(tmp_path / "data.parquet", row_group_size=7, index=False)
    assert_same(read(tmp_path, start="2024-01-03", until="2024-01-09"), WIDE["2024-01-03":"2024-01-09"])
    assert_same(read(tmp_path, until="2024-01-01T22:00"), WIDE[:3])
    assert_refused(["--from"], tmp_path, start="2025")


@pytest.mark.parametrize("form", ["csv", "epoch", "parquet"])
def test_year_9999_is_refused_unless_cut_off(tmp_path, save, form):
    times = [*WIDE.index.to_pydatetime(), datetime.datetime(9999, 12, 31)]
    table = pa.table({"time": pa.array(times, pa.timestamp("s")), "a": [*WIDE.a, 1.0]})
    if form == "parquet":
        pq.write_table(table, path := tmp_path / "data.parquet")
    else:
        table = table.set_column(0, "time", table[0].cast(pa.int64())) if form == "epoch" else table
        path = save(table.to_pandas().to_csv(index=False))
    assert_refused(["253402214400" if form == "epoch" else "9999-12-31", "--until"], path)
    assert_same(read(path, until="2030"), WIDE[["a"]])


def test_parse_time():
    noon = int(np.datetime64("2024-01-31T12:00", "ns").astype(np.int64))
    for text in ("2024-01-31 12:00", "2024-01-31T13:00+01:00", "31/01/2024 12:00", str(noon // 10**6)):
        assert parse_time(text, Clock.UTC) == noon
    for text in ("2024-01-31", "2024-01", "202401"):
        assert parse_time(text, Clock.NAIVE, end=True) == noon + 12 * 3600 * 10**9 - 1
    assert parse_time("2024", Clock.TICKS) == 2024
    for text, clock in (("01/02/2024", Clock.NAIVE), ("soon", Clock.UTC), ("2024-01-31", Clock.TICKS)):
        with pytest.raises(InputError, match=text):
            parse_time(text, clock)
