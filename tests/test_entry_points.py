"""One table, saved in many ways, gives the same results through every way in."""

import gzip
import io
import json
import os
import sys
from dataclasses import dataclass, field

import apache_beam as beam
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from apache_beam.metrics import MetricsFilter
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

import beam_correl
from beam_correl import Block, CorrelCluster, InputError, Options, ReadArchive, ReadOptions, WriteTables
from beam_correl.live import source as live_lines
from tests.live.support import following, wait_for_latest
from tests.reference import assert_correlations, assert_same_tables, planted, read_tables, with_gaps

OPTIONS = Options(horizon=24, segment=8)
LENGTHS = ("--horizon", "24", "--segment", "8")


def clean_table():
    """Its first days read both day first and month first, and its first values are whole thousands and more."""
    frame = with_gaps((5000 + 900 * planted([3, 3], 45, freq="D", start="2024-02-01")).round(2), 0.03, seed=3)
    frame[:5] = frame[:5].round()
    frame.iloc[[0, -1]] = frame.iloc[[0, -1]].fillna(5000)
    return frame.rename(columns={"c0_00": "Smith, Jones"}).sort_index(axis=1)


WIDE = clean_table()
LONG = WIDE.stack().dropna().rename_axis(["time", "stream"]).rename("value").reset_index()
SECONDS = WIDE.index.astype("int64") // 10**9


def german(number):
    return "" if np.isnan(number) else f"{number:,}".removesuffix(".0").translate(str.maketrans(",.", ".,"))


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def workbook():
    book = io.BytesIO()
    WIDE.to_excel(book)
    return book.getvalue()


def prometheus():
    result = [
        {
            "metric": {"__name__": name},
            "values": [[time.timestamp(), str(value)] for time, value in values.dropna().items()],
        }
        for name, values in WIDE.items()
    ]
    return json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}})


@dataclass
class Saved:
    name: str
    content: str | bytes
    options: dict = field(default_factory=dict)
    is_in_order: bool = True  # a follower needs its records in time order
    zone: str | None = None

    @property
    def flags(self):
        return [
            word for name, value in self.options.items() for word in ("--" + name.replace("_", "-"), value)
        ]

    def write(self, folder):
        (folder / "in").mkdir()
        path = folder / "in" / self.name
        path.write_bytes(self.content.encode() if isinstance(self.content, str) else self.content)
        return path

    @property
    def expected(self):
        return beam_correl.cluster(WIDE.tz_localize(self.zone), OPTIONS)


DAYS = WIDE.index.strftime("%Y-%m-%d")
LINES = [
    Saved("plain.csv", WIDE.to_csv()),
    Saved("excel.csv", "\ufeff" + WIDE.to_csv(lineterminator="\r\n")),
    Saved("trailing_comma.csv", WIDE.to_csv(lineterminator=",\n")),
    Saved("semicolons_and_commas_in_names.csv", WIDE.to_csv(sep=";")),
    Saved("german.csv", WIDE.map(german).to_csv(sep=";", date_format="%d.%m.%Y")),
    Saved("day_first.tsv", WIDE.to_csv(sep="\t", date_format="%d/%m/%Y")),
    Saved("month_first.csv", WIDE.to_csv(sep="|", date_format="%m/%d/%y")),
    Saved("strptime.csv", WIDE.to_csv(date_format="%y-%m-%d"), {"time_format": "%y-%m-%d"}),
    Saved("index_column.csv", WIDE.reset_index().reset_index().to_csv(index=False)),
    Saved("unnamed_index.csv", WIDE.reset_index().to_csv()),
    Saved("quoted.csv", WIDE.to_csv(quoting=1)),
    Saved("titled.csv", "Prices\nExported,2024-05-01\n\n" + WIDE.to_csv() + "\nSource: made up\n"),
    Saved("commented.csv", "# by hand\n" + WIDE[:20].to_csv() + "# a break\n" + WIDE[20:].to_csv()),
    Saved("text_column.csv", WIDE.assign(note=["checked", "", ""] * 15).to_csv()),
    Saved("sentinel.csv", WIDE.fillna(-200).to_csv(), {"missing": "-200"}),
    Saved("gaps_spelt.csv", WIDE.to_csv(na_rep="N/A")),
    Saved("cp1252.csv", ("# prix en €\n" + WIDE.to_csv()).encode("cp1252"), {"encoding": "cp1252"}),
    Saved("epoch.csv", WIDE.set_axis(SECONDS).to_csv(), zone="UTC"),
    Saved(
        "date_and_time.csv",
        WIDE.set_index([DAYS.rename("date"), pd.Index(["00:00"] * 45, name="time")]).to_csv(),
    ),
    Saved("long.csv", LONG.to_csv(index=False)),
    Saved("long_german.csv", LONG.assign(value=LONG.value.map(german)).to_csv(sep=";", index=False)),
    Saved("corrected.csv", pd.concat([LONG[:1].assign(value=9999), LONG]).to_csv(index=False)),
    Saved(
        "wide.jsonl",
        json_lines(
            {"time": day, **row.dropna()} for day, (_, row) in zip(DAYS, WIDE.iterrows(), strict=True)
        ),
    ),
    Saved(
        "long.jsonl",
        LONG.assign(time=LONG.time.astype("int64") // 10**6).to_json(orient="records", lines=True),
        zone="UTC",
    ),
    Saved(
        "nested.jsonl",
        json_lines(
            {"ts": f"{t.isoformat()}Z", "tags": {"id": s}, "seen": [1], "value": v}
            for t, s, v in LONG.to_numpy()
        ),
        zone="UTC",
    ),
]
FILES = [
    Saved("wide.parquet", WIDE.to_parquet()),
    Saved("long.parquet", LONG.sample(frac=1, random_state=0).to_parquet(index=False)),
    Saved("wide.csv.gz", gzip.compress(WIDE.to_csv().encode())),
    Saved("book.xlsx", workbook()),
    Saved("array.json", LONG.to_json(orient="records", date_format="iso")),
    Saved("newest_first.csv", WIDE[::-1].to_csv(), is_in_order=False),
    Saved(
        "transposed.csv",
        WIDE.set_axis(DAYS).T.rename_axis(columns=None, index="name").to_csv(),
        is_in_order=False,
    ),
    Saved("prometheus.json", prometheus(), is_in_order=False, zone="UTC"),
]


def each(cases):
    return pytest.mark.parametrize("saved", cases, ids=lambda saved: saved.name)


def test_the_reference_itself_is_right():
    assert_correlations(LINES[0].expected.assignments, WIDE)


@each(LINES + FILES)
def test_an_archive_by_the_command_python_and_the_transform(saved, command, tmp_path):
    path, expected = saved.write(tmp_path), saved.expected
    command("cluster", path, *LENGTHS, *saved.flags, "--output", tmp_path / "command", "--no-report")
    with beam.Pipeline(FnApiRunner()) as pipeline:
        segments = pipeline | ReadArchive(path, OPTIONS, ReadOptions(**saved.options))
        _ = segments | CorrelCluster(OPTIONS) | WriteTables(tmp_path / "transform")
    assert_same_tables(read_tables(tmp_path / "command"), expected)
    assert_same_tables(read_tables(tmp_path / "transform"), expected)
    assert_same_tables(beam_correl.cluster(path, OPTIONS, **saved.options), expected)


@each(LINES + FILES)
def test_an_index_by_the_command_and_python(saved, command, tmp_path):
    path = saved.write(tmp_path)
    command("index", path, "--max-horizon", 64, *saved.flags, "--store", tmp_path / "command")
    by_python = beam_correl.index(path, tmp_path / "python", max_horizon=64, **saved.options)
    for store in beam_correl.open_store(tmp_path / "command"), by_python:
        np.testing.assert_allclose(store.correlations(horizon=64), WIDE.corr(), atol=1e-6)


@each(LINES)
@pytest.mark.parametrize("bytes_at_once", [1, 2**20], ids=["singly", "together"])
def test_lines_from_a_pipe(saved, bytes_at_once, command, tmp_path, monkeypatch):
    monkeypatch.setattr(live_lines, "POLL_BYTES", 1)
    monkeypatch.setattr(live_lines, "_READ_BYTES", max(bytes_at_once, 16))
    path = saved.write(tmp_path)
    for words in ("cluster", *LENGTHS, "--no-report", "--output"), ("index", "--max-horizon", 64, "--store"):
        with open(path) as pipe:
            monkeypatch.setattr(sys, "stdin", pipe)
            command(words[0], "-", "--follow", *saved.flags, *words[1:], tmp_path / words[0])
    assert_same_tables(read_tables(tmp_path / "cluster"), saved.expected)
    assert len(pd.read_parquet(tmp_path / "cluster" / "rejected")) == (
        saved.name == "titled.csv"
    )  # its footer
    found = beam_correl.open_store(tmp_path / "index").correlations(horizon=64)
    np.testing.assert_allclose(found, WIDE.corr(), atol=1e-6)


@pytest.mark.skipif(os.name == "nt", reason="it stops the follower with a POSIX signal")
@each([saved for saved in LINES + FILES if saved.is_in_order and (saved in FILES or "german" in saved.name)])
def test_a_followed_folder(saved, tmp_path):
    path, expected = saved.write(tmp_path), saved.expected
    with following(path.parent, *LENGTHS, *saved.flags, "--output", tmp_path / "out") as process:
        wait_for_latest(process, tmp_path / "out", expected.latest.window_end[0])
    assert_same_tables(read_tables(tmp_path / "out"), expected)


@each([saved for saved in LINES if saved.name.endswith(".jsonl")])
def test_messages_in_an_unbounded_collection(saved, tmp_path):
    live = beam_correl.LiveOptions(allowed_lateness="100d")
    with beam.Pipeline(FnApiRunner()) as pipeline:
        messages = pipeline | beam.Create(saved.content.encode().splitlines())
        messages.is_bounded = False
        _ = messages | CorrelCluster(OPTIONS, live) | WriteTables(tmp_path)
    assert_same_tables(read_tables(tmp_path), saved.expected)


@each(
    [
        saved
        for saved in LINES + FILES
        if saved.name in ("plain.csv", "german.csv", "quoted.csv", "wide.parquet", "book.xlsx")
    ]
)
def test_records(saved, command, tmp_path):
    """The two streams without a gap are the coordinates."""
    from beam_correl.records import Birch

    whole = WIDE.dropna(axis=1)
    ignored = [
        word for name in ["time", *WIDE.columns.difference(whole.columns)] for word in ("--ignore", name)
    ]
    command(
        "records", saved.write(tmp_path), "--algorithm=birch", "--k=3", *ignored, "--output", tmp_path / "out"
    )
    expected = Birch(k=3).partial_fit(whole).predict(whole)
    assert pd.read_parquet(tmp_path / "out" / "labels").cluster.tolist() == expected.tolist()


@pytest.mark.parametrize("table", [LONG, pl.from_pandas(LONG), pa.table(WIDE.reset_index())], ids=type)
def test_tables_in_memory(table):
    result = beam_correl.cluster(table, OPTIONS)
    found = {name: pa.table(result[name]).to_pandas() for name in ("assignments", "windows")}
    for name, rows in found.items():
        pd.testing.assert_frame_equal(rows, LINES[0].expected[name], check_dtype=False, check_exact=True)


def test_a_days_rows_are_read_as_the_history_was(command, tmp_path):
    """Alone, 02/03/2024 and 5.123 are in doubt, and ids 1 to 6 at one time could as well be row numbers."""
    frame = WIDE.fillna(5000).round().set_axis(range(1, 7), axis=1)[:31]
    frame.iloc[0] += 0.5
    rows = frame.stack().rename_axis(["time", "id"]).rename("value").map(german).reset_index()
    for name, some in ("history", rows[:-6]), ("today", rows[-6:]):
        some.to_csv(tmp_path / name, sep=";", index=False, date_format="%d/%m/%Y")
    command("cluster", tmp_path / "today", *LENGTHS, "--output", tmp_path / "alone", status=2)
    for name in "history", "today":
        command("cluster", tmp_path / name, *LENGTHS, "--output", tmp_path / "out", "--resume")
    assert_same_tables(read_tables(tmp_path / "out"), beam_correl.cluster(frame, OPTIONS))


def test_a_days_files_are_still_one_stream_each(command, tmp_path):
    frame = WIDE.fillna(5000)
    for folder, some in ("history", frame[:-1]), ("today", frame[-1:]):
        (tmp_path / folder).mkdir()
        for name, values in some.items():
            values.rename("close").to_csv(tmp_path / folder / f"{name}.csv")
        command("cluster", tmp_path / folder, *LENGTHS, "--output", tmp_path / "out", "--resume")
    assert_same_tables(read_tables(tmp_path / "out"), beam_correl.cluster(frame, OPTIONS))


def test_inspect_prints_the_recipe(command, tmp_path):
    printed = command("inspect", LINES[4].write(tmp_path))
    assert "Written  cells parted by ';', decimal comma, dates day-first" in printed


def clustered(elements, folder):
    pipeline = beam.Pipeline(FnApiRunner())
    stamped = pipeline | beam.Create(elements) | beam.MapTuple(beam.window.TimestampedValue)
    _ = stamped | CorrelCluster(OPTIONS) | WriteTables(folder)
    counters = pipeline.run().metrics().query(MetricsFilter().with_name("repeats"))["counters"]
    return read_tables(folder), sum(counter.result for counter in counters)


@pytest.mark.parametrize("wrong", [9999.0, -9999.0])
@pytest.mark.parametrize("as_block", [False, True])
def test_of_two_bounded_values_the_later_stamped_counts(wrong, as_block, tmp_path):
    rows = list(LONG.itertuples(index=False, name=None))
    time, stream, _ = rows[100]
    mistake = Block(np.array([time], "M8[ns]"), (stream,), [[wrong]]) if as_block else (time, stream, wrong)
    tables, repeats = clustered([*((row, 2) for row in rows), (mistake, 1)], tmp_path / "out")
    assert_same_tables(tables, LINES[0].expected)
    assert repeats == 1
    with pytest.raises(Exception, match=f"two values for '{stream}' at {time.date()}"):
        clustered([*((row, 2) for row in rows), (mistake, 2)], tmp_path / "tied")


def test_an_archive_cut_with_other_options_is_refused():
    segments = beam.Pipeline(FnApiRunner()) | ReadArchive("in.csv", Options(horizon=24, transform="diff"))
    with pytest.raises(InputError, match="differ in `segment`, `transform`"):
        _ = (segments,) | beam.Flatten() | CorrelCluster(OPTIONS)
    assert segments | "Told k" >> CorrelCluster(Options(horizon=24, transform="diff", k=2))


def test_a_message_names_a_keyword_in_python_and_a_flag_in_the_shell(command, tmp_path):
    (path := tmp_path / "in.csv").write_text("time;a;b\n1;1.200;2\n2;3;`k`\n")
    with pytest.raises(InputError, match="Give `decimal='point'` or `decimal='comma'`"):
        beam_correl.cluster(path, horizon=3)
    assert "Give --decimal point or --decimal comma" in command("inspect", path, status=2)
    assert "No values are left by --from" in command("inspect", path, "--decimal=comma", "--from=9", status=2)


def test_ids_are_whole_numbers_whether_or_not_one_is_null(command, tmp_path):
    for name, frame in ("all", WIDE), ("some", WIDE.assign(constant=1.0)):
        frame.to_parquet(tmp_path / name)
        command("cluster", tmp_path / name, *LENGTHS, "--output", tmp_path / f"{name}-out", "--no-report")
        for tables in beam_correl.cluster(frame, OPTIONS), read_tables(tmp_path / f"{name}-out"):
            assert tables["latest"].cluster.dtype == tables["events"].previous_cluster.dtype == "Int64"
            assert tables["latest"].cluster.isna().any() == (name == "some")
