"""Files that invite a wrong guess, and ordinary ones that resemble them."""

import numpy as np
import pandas as pd
import pytest

from beam_correl.core import Clock
from beam_correl.read.archive import open_archive
from beam_correl.read.options import ReadOptions
from tests.read.support import assert_refused, assert_same, clean, groups_of, melt, notes, opened, read

WIDE = clean()
HEADER, BODY = WIDE.to_csv().split("\n", 1)
LONG = melt(WIDE)
LEVELS = (clean().abs() / 100 + 20).round(2)


def beside(wide, **columns):
    return pd.concat([pd.DataFrame(columns), wide.reset_index(drop=True)], axis=1).to_csv(index=False)


# The header


@pytest.mark.parametrize(
    "head",
    [
        "LOG,hut,v2,9,x,y,z\n{}\nTS,V,V,V\n,Avg,Avg,Avg",
        "LOG,hut\n{}\nTS,V,A,W",
        "Title,one,two,three\nUnit:,m,m,s\nFactor:,1,10,100\nId:,x1,x2,x3\nNote:,p,q,r\n{}",
        "{}\nUnit,m,m,s\nDepth,1,2,3\nProbe,K1,K2,K3\nMaker,x,x,y\nMode,avg,avg,max",
        "{}\nHeight,2,10,30",
        ",a,b,c\n,The first,The second,The third\nupdated,2024-05-01 10:00,2024-05-01 10:00,2024-05-01 10:00",
    ],
)
def test_names_are_found_among_rows_that_describe_the_columns(save, head):
    assert_same(read(save(head.format(HEADER) + "\n" + BODY)), WIDE)


def test_a_header_may_start_with_a_hash(save):
    assert_same(read(save("Plot: shed\n" + beside(WIDE, **{"#": range(1, 41), "When": WIDE.index}))), WIDE)


def test_header_row_settles_a_tie(save):
    path = save("site,x,y,z\nwhen,a,b,c\n" + BODY)
    assert "--header-row 2" in notes(path)
    assert_same(read(path, header_row=2), WIDE)
    assert list(read(path, header_row=0)) == ["column 2", "column 3", "column 4"]
    assert_refused(["--header-row 99"], path, header_row=99)


@pytest.mark.parametrize("names", [["0", "1", "2"], ["7203", "6758", "9984"]])
def test_numbers_head_columns_without_times(save, names):
    table = (WIDE.fillna(1) + 0.001).set_axis(names, axis=1).reset_index(drop=True)
    path = save(table.to_csv(index=False))
    assert_same(read(path), table)
    assert len(read(path, header_row=0)) == 41


@pytest.mark.parametrize("later", [["c", "a", "b"], ["a", "b"], ["d", "a", "b", "c"]])
def test_columns_may_change_midway(save, tiny_batches, later):
    first, second = WIDE[:25], WIDE[25:].assign(d=1.5)[later]
    assert_same(read(save(first.to_csv() + second.to_csv())), pd.concat([first, second]))


# Times


@pytest.mark.parametrize(
    ("form", "start", "step"),
    [
        ("%y/%m/%d %H:%M", "2023-11-20", "17h"),
        ("%y-%m-%d", "2021-03-15", "D"),
        ("%y.%m.%d", "1998-03-15", "W"),
        ("%d/%m/%y", "2024-01-13", "5h"),
        ("%d-%m-%y", "2024-01-01", "D"),
        ("%d/%m/%y", "1990-12-31", "YE"),
        ("%m/%d/%y", "1931-01-31", "QE"),
        ("%d-%b-%y", "1938-01-31", "ME"),
        ("%m/%d/%Y", "2010-01-01", "MS"),
        ("%d/%m/%Y", "2010-01-01", "QS"),
        ("%b-%y", "1998-01-01", "MS"),
        ("%Y %B", "2010-01-01", "MS"),
        ("%Y.%m", "2010-01-01", "MS"),
        ("%G-W%V", "2020-11-02", "W-MON"),
        ("%Y-%j", "2023-12-10", "D"),
        ("%a %b %d %H:%M:%S UTC %Y", "2024-01-01", "7h"),
        ("%a %b %d %Y %H:%M:%S GMT+0000 (Coordinated Universal Time)", "2024-01-01", "7h"),
        ("%d/%b/%Y:%H:%M:%S +0000", "2024-01-01", "7h"),
        ("%d.%m.%Y %H:%M - 23:59", "2024-01-01", "7h"),
        ("%Y-%m-%dT%H:%M/2030-01-01T00:00", "2024-01-01", "7h"),
    ],
)
def test_dates_are_read_so_that_they_stay_in_order(save, form, start, step):
    wide = clean(start=start, step=step)
    wide = wide if "%H" in form else wide.set_axis(wide.index.normalize()).groupby(level=0).first()
    assert_same(read(save(wide.to_csv(date_format=form))), wide)
    assert_same(read(save(melt(wide[::-1]).to_csv(date_format=form, index=False))), wide)


@pytest.mark.parametrize(
    ("form", "time_format"),
    [("%y/%m/%d", "year-first"), ("%y%m%d", "%y%m%d"), ("%Y%j", "%Y%j"), ("%d%m%Y", "%d%m%Y")],
)
def test_dates_that_the_file_cannot_settle_are_refused(save, form, time_format):
    wide = clean(20, start="2024-07-02").rename_axis("date")
    path = save(wide.to_csv(date_format=form))
    assert_refused([f"--time-format {time_format}"], path)
    assert_same(read(path, time_format=time_format), wide)


def test_shuffled_two_digit_years(save):
    wide = clean(200, start="2024-03-01").sample(frac=1, random_state=0)
    assert_same(read(save(wide.to_csv(date_format="%d/%m/%y"))), wide)
    assert_refused(["--time-format year-first"], save(wide.to_csv(date_format="%y/%m/%d")))


def test_the_century_may_show_only_late(save, tiny_batches):
    wide = clean(400, start="1926-01-31", step="ME")
    assert_same(read(save(wide.to_csv(date_format="%m/%d/%y"))), wide)


def test_dates_without_a_year_run_through_new_year(save, tiny_batches):
    wide = clean(100, start="1900-12-29", step="h")
    assert_same(read(save(wide.to_csv(date_format="%d %b %H:%M")), time_format="%d %b %H:%M"), wide)
    path = save(clean(500, start="1900-06-01").to_csv(date_format="%d %b"))
    assert_refused(["no year"], path, time_format="%d %b")
    assert_refused(["%b-%d"], save(WIDE[:20].to_csv(date_format="%b-%d")))


def test_files_may_differ_in_the_order_of_day_and_month(tmp_path, save):
    save(WIDE[["a"]].to_csv(date_format="%d/%m/%Y"), "1.csv")
    save(WIDE[["b", "c"]].to_csv(date_format="%m/%d/%Y"), "2.csv")
    assert_same(read(tmp_path), WIDE)
    save(clean(5, ["d"]).to_csv(date_format="%m/%d/%Y"), "0.csv")
    assert_refused(["--time-format"], tmp_path)


@pytest.mark.parametrize("units", [("ms", "us"), ("ms", "s"), ("s", "ns")])
def test_an_epoch_may_change_its_unit(save, tiny_batches, units):
    wide = clean(200, step="h")
    epochs = [*wide.index[:150].as_unit(units[0]).asi8, *wide.index[150:].as_unit(units[1]).asi8]
    assert_same(read(save(beside(wide, time=epochs))), wide)


def test_epochs_that_reach_back_to_1970_keep_their_unit(save):
    wide = clean(700, start="1969-01-01", step="MS")
    assert_same(read(save(beside(wide, time=wide.index.as_unit("ms").asi8))), wide)


def test_fractions_of_years(save):
    wide = clean(step="MS")
    years = (wide.index.year + (wide.index.month - 0.5) / 12).round(3)
    assert_same(read(save(beside(wide, year=years))), wide)
    assert_refused(["--time-format years"], path := save(beside(wide, time=years)))
    assert_same(read(path, time_format="years"), wide)


HALF_HOURS = clean(150, start="2023-12-30", step="30min")
TIMES = HALF_HOURS.index


@pytest.mark.parametrize(
    "columns",
    [
        {"<DATE>": TIMES.strftime("%Y%m%d"), "<TIME>": TIMES.strftime("%H%M%S")},
        {"date": TIMES.date, "time": TIMES.hour * 100 + TIMES.minute},
        {"date": TIMES.date, "hour": TIMES.hour, "minute": TIMES.minute},
        {"day": TIMES.date, "period": TIMES.hour * 2 + TIMES.minute // 30 + 1},
        {"YR": TIMES.year, "DOY": TIMES.day_of_year, "HR": TIMES.hour, "MN": TIMES.minute},
        {"Year": TIMES.year, "Month": TIMES.strftime("%b"), "Day": TIMES.day, "Time": TIMES.time},
        {"year": TIMES.year, "doy": TIMES.day_of_year, "hhmm": TIMES.hour * 100 + TIMES.minute},
        {"time": TIMES, "RECORD": range(7, 157), "year": TIMES.year, "epoch": TIMES.as_unit("s").asi8},
        {"open_time": TIMES.as_unit("ms").asi8, "close_time": TIMES.as_unit("ms").asi8 + 999},
        {"Messung": range(150), "Zeit": TIMES},
        {"MJD": TIMES.to_julian_date() - 2_400_000.5},
        {"exported": "2025-01-01", "reading taken": TIMES},
    ],
)
def test_the_parts_of_a_time_are_joined_and_are_no_streams(save, columns):
    assert_same(read(save(beside(HALF_HOURS, **columns))), HALF_HOURS)


def test_any_columns_may_be_joined_under_one_format(save):
    path = save(beside(HALF_HOURS, p=TIMES.strftime("%Hh%M"), q=TIMES.day_of_year, r=TIMES.year))
    assert_same(read(path, time_column=("r", "q", "p"), time_format="%Y %j %Hh%M"), HALF_HOURS)


def test_a_row_per_day_with_a_column_per_hour(save):
    wide = clean(72, step="h")
    long = melt(wide).assign(date=lambda rows: rows.time.dt.date)
    for hours in (
        long.time.dt.strftime("%H:%M"),
        long.time.dt.hour,
        "H" + (long.time.dt.hour + 1).astype(str),
    ):
        path = save(
            long.assign(hour=hours).pivot(index=["stream", "date"], columns="hour", values="value").to_csv()
        )
        assert_same(read(path), wide)
        assert_same(read(path, start="2024-01-02T05:00"), wide["2024-01-02 05:00":])


def test_a_row_per_year_with_a_column_per_month(save):
    long = melt(wide := clean(48, step="MS"))
    rows = long.assign(Year=long.time.dt.year, month=long.time.dt.strftime("%b"))
    assert_same(
        read(save(rows.pivot(index=["stream", "Year"], columns="month", values="value").to_csv())), wide
    )


def test_streams_may_be_called_as_hours_are(save):
    wide = clean(streams=[f"h{i}" for i in range(24)], step="h")
    assert_same(read(save(wide.to_csv())), wide)
    wide = clean(streams=[str(i) for i in range(24)])
    assert_same(read(save(wide.to_csv())), wide)


def test_a_commented_header_above_its_units(save):
    parts = {
        name: TIMES.strftime(form)
        for name, form in zip(["#YY", "MM", "DD", "hh", "mm"], ["%Y", "%m", "%d", "%H", "%M"], strict=True)
    }
    header, body = beside(HALF_HOURS, **parts).split("\n", 1)
    assert_same(read(save(f"{header}\n#yr,mo,dy,hr,mn,m,m,s\n{body}")), HALF_HOURS)


def test_a_word_for_each_day_does_not_split_a_stream(save):
    assert_same(
        read(save(WIDE[["a"]].assign(sky=np.resize(["sun", "rain", "fog"], 40)).to_csv())), WIDE[["a"]]
    )


@pytest.mark.parametrize("label", ["Date", "{} date"])
def test_series_side_by_side_keep_their_own_dates(save, label):
    series = [WIDE[name].dropna().rename_axis(label.format(name)).reset_index() for name in WIDE]
    assert_same(read(save(pd.concat(series, axis=1).to_csv(index=False))), WIDE)


def test_a_second_column_of_dates_need_not_start_a_series(save):
    assert_same(read(save(WIDE.assign(until=WIDE.index.shift(1))[["a", "b", "until", "c"]].to_csv())), WIDE)


def test_numbered_days_as_columns(save):
    wide = WIDE.set_axis(range(1, 41))
    assert_same(read(save(wide.T.add_prefix("d_").rename_axis("item").to_csv())), wide)


@pytest.mark.parametrize("name", ["Elapsed (s)", "x"])
def test_seconds_from_the_start_are_the_time(save, name):
    wide = clean(start="1970-01-01", step="250ms")
    assert_same(read(save(beside(wide, **{name: np.arange(40) / 4}))), wide)


# Zones

AUTUMN = clean(60, start="2024-10-26 12:00", step="30min")
PARIS = AUTUMN.tz_localize("UTC").tz_convert("Europe/Paris")


def test_abbreviations_of_zones(save):
    local = PARIS.index.tz_localize(None)
    assert_same(read(save(PARIS.to_csv(date_format="%Y-%m-%d %H:%M %Z"))), AUTUMN)
    assert_same(read(save(beside(AUTUMN, time=local, tz=PARIS.index.strftime("%Z")))), AUTUMN)
    path = save(AUTUMN.tz_localize("UTC").tz_convert("Asia/Shanghai").to_csv(date_format="%Y-%m-%d %H:%M %Z"))
    assert_refused(["CST", "--time-zone"], path)
    assert_same(read(path, time_zone="Asia/Shanghai"), AUTUMN)


@pytest.mark.parametrize("shape", [pd.DataFrame.reset_index, lambda wide: wide[::-1].reset_index(), melt])
def test_a_given_zone_tells_apart_the_hour_that_comes_twice(save, shape):
    table = shape(PARIS.fillna(0).tz_localize(None))
    for source in (table, save(table.to_csv(index=False))):
        assert_same(read(source, time_zone="Europe/Paris"), AUTUMN.fillna(0))
    assert_refused(["--time-zone", "Paris"], table, time_zone="Paris")


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize(
    "zones",
    [
        ("America/New_York", "UTC", "Asia/Tokyo"),
        ("UTC", "Europe/Paris", "Asia/Tokyo"),
        (None, "UTC", "Asia/Tokyo"),
    ],
)
def test_daily_bars_of_different_zones_share_their_ticks(tmp_path, form, zones):
    wide = clean(start="2024-03-01")
    for name, zone in zip(wide, zones, strict=True):
        getattr(wide[[name]].tz_localize(zone), f"to_{form}")(tmp_path / f"{name}.{form}")
    assert_same(read(tmp_path), wide)
    assert "--time-format instants" in notes(tmp_path)


def test_midnights_may_be_kept_as_instants(save):
    path = save(WIDE.tz_localize("Asia/Tokyo").to_csv())
    assert_same(read(path, time_format="instants"), WIDE.shift(freq="-9h"))
    assert opened(save(WIDE.tz_localize("UTC").to_csv())).clock is Clock.UTC


def test_the_starts_and_ends_of_months_meet(tmp_path, save):
    starts, ends = clean(step="MS"), clean(step="BME")
    assert_same(read(save(ends[["a"]].to_csv(), "1.csv")), ends[["a"]])
    save(starts[["b", "c"]].to_csv(), "2.csv")
    assert_same(read(tmp_path), starts)


# Values


@pytest.mark.parametrize(
    "spell",
    [
        "{} °C".format,
        "{} furlongs".format,
        lambda x: f"{x} p" if x > 25 else f"{x} ",
        lambda x: f"{x / 1000:.5f}K" if x > 25 else str(x),
        lambda x: f"{x * 1000:.0f} ms" if x < 25 else f"{x} s",
    ],
)
def test_units_multipliers_and_flags(save, spell):
    cells = LEVELS.map(spell, na_action="ignore")
    for text in (cells.to_csv(), melt(cells).to_csv(index=False)):
        assert_same(read(save(text)).round(2), LEVELS)


def test_units_that_differ_within_a_stream_are_refused(save):
    assert_refused(["°C", "°F"], save(LEVELS.map(lambda x: f"{x} °{'CF'[x > 25]}", "ignore").to_csv()))
    assert_refused(["line 42", "apples"], save(WIDE.to_csv() + "2024-03-01,3 apples,1,2\n"))


@pytest.mark.parametrize("names", [("3M", "10Y", "30Y"), ("1.5 m", "10 m", "80 m"), ("4A", "4B", "5A")])
def test_names_may_look_like_quantities(save, names):
    wide = clean(streams=names)
    assert_same(read(save(wide.to_csv())), wide)
    assert_same(read(save(melt(wide).rename(columns={"stream": "level"}).to_csv(index=False))), wide)


@pytest.mark.parametrize("gap", ["unavailable", "<0.5", ": c", "-9999", "-999.9", "9.96921e+36", "-1e30"])
def test_usual_words_and_codes_are_gaps(save, gap):
    assert_same(read(save(LEVELS.to_csv(na_rep=gap))), LEVELS)


def test_a_code_is_a_value_where_it_fits_or_is_wanted(save):
    assert_same(read(save(WIDE.fillna(-999).to_csv())), WIDE.fillna(-999))
    path = save(LEVELS.to_csv(na_rep="-9999"))
    assert "Read -9999 as a gap" in notes(path)
    assert_same(read(path, missing=""), LEVELS.fillna(-9999))
    assert "--missing -9999" in notes(LEVELS.fillna(-9999))
    assert "--missing -200" in notes(save(LEVELS.to_csv(na_rep="-200")))


@pytest.mark.parametrize("mark", [".", ","])
def test_thousands_marks_show_beside_smaller_numbers(save, mark):
    wide = (WIDE.abs() + 100).round()
    assert_same(
        read(save(wide.map(lambda x: f"{x:_.0f}".replace("_", mark), "ignore").to_csv(sep="\t"))), wide
    )
    assert_same(read(save((wide / 1000).to_csv(sep="\t", float_format="%.3f"))), wide / 1000)


# Names


@pytest.mark.parametrize("name", ["OBS_FLAG", "mark"])
@pytest.mark.parametrize("order", ["time", "stream"])
def test_a_flag_is_no_part_of_a_name(save, name, order):
    flagged = LONG.rename(columns={"stream": "geo"}).assign(
        **{name: np.resize(["", "e", "", "p", "f"], len(LONG))}
    )
    assert_same(read(save(flagged.sort_values(order.replace("stream", "geo")).to_csv(index=False))), WIDE)


def test_streams_on_their_own_clocks_keep_all_parts_of_their_names(save):
    long = LONG.assign(time=LONG.time + pd.to_timedelta(np.arange(len(LONG)), "s"), host="x")
    table = long.rename(columns={"stream": "process"})[["time", "host", "process", "value"]]
    assert list(read(save(table.to_csv(index=False)))) == ["x/a", "x/b", "x/c"]


def test_a_text_that_changes_with_every_row_names_nothing(save):
    table = LONG.rename(columns={"stream": "shop"}).assign(receipt=[f"r{i}" for i in range(len(LONG))])
    assert_same(read(save(table.to_csv(index=False))), WIDE)
    path = save(
        table[table.shop == "a"].drop(columns="shop").rename(columns={"value": "a"}).to_csv(index=False)
    )
    assert_refused(["'receipt'", "--layout wide"], path)
    assert_same(read(path, layout="wide"), WIDE[["a"]])


def test_a_number_names_streams_only_if_it_tells_rows_apart(save):
    table = LONG.assign(stream=LONG.stream.map({"a": 0, "b": 1, "c": 2})).rename(columns={"stream": "CPU"})
    assert_same(read(save(table.to_csv(index=False))), WIDE.set_axis(["0", "1", "2"], axis=1))
    wide = WIDE[["a"]].assign(cpu=np.arange(40) % 3)
    assert_same(read(save(wide.to_csv())), wide)


def test_dates_in_the_names_of_files_do_not_split_streams(tmp_path, save):
    wide = clean(150)
    for name in wide:
        for month, rows in wide[name].dropna().groupby(lambda time: f"{time:%Y-%m}"):
            save(rows.rename("close").to_csv(), f"{name}_{month}.csv")
    assert_same(read(tmp_path), wide)


def test_the_next_run_reads_as_this_one_did(save):
    history = clean(start="1938-01-31", step="ME").abs() / 100
    with opened(save(history.to_csv(date_format="%y/%m/%d", na_rep="-9999"))) as archive:
        recipe = archive.recipe
    day = save("time,a,b,c\n39/05/06,1,-9999,3\n", "day.csv")
    found = groups_of(open_archive([str(day)], ReadOptions(), recipe))[None]
    assert_same(found, pd.DataFrame({"a": 1, "c": 3}, [pd.Timestamp("1939-05-06")]))
