"""The folders and stores that each released format wrote still open whole, and can be continued.

A version's fixtures are written once, by its own `write_vN.py`, and never changed. A resumed job is given only the
rows that came after it stopped, so whatever it gets right about the earlier ones comes from its stored state.
"""

import json

import numpy as np
import pandas as pd
import pytest

import beam_correl
from pipelines.engines.kafka import Kafka
from tests.formats import jobs
from tests.formats.jobs import STOP
from tests.formats.support import HISTORY, assert_close_tables, relocate_followed_file
from tests.reference import assert_correlations, read_tables
from tests.report.support import unpack
from tests.ticks.support import differences


@pytest.fixture
def run_batch(command, tmp_path):
    """Runs the command on a frame, and returns the folder's tables."""

    def run(frame, output, *options):
        frame.to_parquet(tmp_path / "input.parquet")
        command("cluster", tmp_path / "input.parquet", *options, "--output", output, "--no-report")
        return read_tables(output)

    return run


@pytest.fixture
def uninterrupted(run_batch, hourly, tmp_path, as_released):
    as_released(hourly)
    return run_batch(hourly, tmp_path / "uninterrupted", *jobs.WINDOWS)


def reasons(folder):
    return sorted(reason.partition(":")[0] for reason in pd.read_parquet(folder / "rejected").reason)


@pytest.mark.parametrize("run", jobs.BATCHES)
def test_a_run_is_shown_and_resumed(run, stored, command):
    before = read_tables(stored / run)
    assert "c1_02" in command("show", stored / run, "--neighbours")
    command("report", stored / run)
    command("cluster", stored / "all.parquet", *jobs.BATCHES[run], "--output", stored / run, "--resume")
    rows = read_tables(stored / run)["assignments"]
    kept = rows[list(before["assignments"])][: len(before["assignments"])]
    pd.testing.assert_frame_equal(kept, before["assignments"], check_dtype=False)
    assert len(rows) > len(before["assignments"]) > 0
    frame = pd.read_parquet(stored / "all.parquet")
    done = frame.index.get_loc(before["windows"].window_end.max())
    # It had differenced up to that tick, looking one tick back, and had kept no earlier value.
    assert_correlations(rows, pd.concat([frame[: done + 1].diff(), differences(frame[done:])[1:]]))


@pytest.mark.parametrize("run", jobs.BATCHES)
def test_a_run_goes_on_from_the_new_rows_alone(run, stored, run_batch, tmp_path, as_released):
    frame, options = pd.read_parquet(stored / "all.parquet"), jobs.BATCHES[run]
    as_released(frame)
    resumed = run_batch(frame[STOP:], stored / run, *options, "--resume")
    assert_close_tables(resumed, run_batch(frame, tmp_path / "whole", *options))


def test_a_grouped_run_goes_on(stored, hourly, run_batch, command, tmp_path):
    assert "c1_02" in command("show", stored / "grouped", "--neighbours", "--group", "west")
    resumed = run_batch(
        jobs.two_sites(hourly[STOP:]), stored / "grouped", "--group-column", "site", "--resume"
    )
    assert_close_tables(resumed, run_batch(jobs.two_sites(hourly), tmp_path / "whole", *jobs.GROUPED))


def test_a_run_still_notices_a_revised_value_and_a_changed_option(stored, command):
    frame = pd.read_parquet(stored / "all.parquet")
    words = [
        "cluster",
        stored / "all.parquet",
        *jobs.BATCHES["factor"],
        "--output",
        stored / "factor",
        "--resume",
    ]
    assert "--clip" in command(*words, "--clip", 5, status=2)
    frame.iloc[STOP - 8] += 1
    frame.to_parquet(stored / "all.parquet")
    assert frame.index[STOP - 8].isoformat() in command(*words, status=2)


def test_a_report_has_the_stored_sketches_and_notes(stored, hourly, run_batch, command, tmp_path):
    run_batch(jobs.two_sites(hourly[:STOP]), tmp_path / "fresh", *jobs.GROUPED)
    for folder in (stored / "grouped", tmp_path / "fresh"):
        command("report", folder)
    old, new = (unpack(folder / "report.html") for folder in (stored / "grouped", tmp_path / "fresh"))
    assert (old["notes"], old["options"]) == (new["notes"], new["options"])
    old_sketches, new_sketches = ([group["sketches"] for group in page["groups"]] for page in (old, new))
    assert array_lengths(old_sketches) == array_lengths(new_sketches) != []


def array_lengths(node):
    if isinstance(node, np.ndarray):
        return [len(node)]
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return [length for child in children for length in array_lengths(child)]


@pytest.mark.parametrize("follower", ["followed-file", "followed-pipe", "followed-topic"])
def test_a_batch_takes_over_what_a_follower_held(follower, stored, hourly, run_batch, uninterrupted):
    rejected = reasons(stored / follower)
    rest = jobs.long_rows(hourly[STOP:]) if follower == "followed-pipe" else hourly[STOP:]
    assert_close_tables(run_batch(rest, stored / follower, *jobs.WINDOWS, "--resume"), uninterrupted)
    assert reasons(stored / follower) == rejected != []


@pytest.mark.parametrize("known_by", ["inode", "path"])
def test_a_file_is_followed_from_the_byte_reached(known_by, stored, hourly, uninterrupted):
    file, output = stored / "growing.csv", stored / "followed-file"
    relocate_followed_file(output / "_checkpoint" / "checkpoint.bin", file, known_by)
    with file.open("ab") as stream:
        stream.write(jobs.european_csv(hourly[STOP:], header=False))
    with jobs.following("cluster", file, *jobs.FOLLOWING, "--resume", "--output", output) as process:
        jobs.wait_for_rows(process, output / "windows", len(uninterrupted["windows"]))
    assert_close_tables(read_tables(output), uninterrupted, HISTORY)
    assert [r for r in reasons(output) if r != "future"] == ["late", "malformed"]  # no line was read twice
    if known_by == "inode":  # the stored doubt about a time belongs to the file, and its next ticks settle it
        assert "future" in reasons(output)


def test_a_pipe_is_followed_again(stored, hourly, uninterrupted):
    output, rest = stored / "followed-pipe", jobs.messages(jobs.long_rows(hourly[STOP:]))
    with jobs.following("cluster", "-", *jobs.FOLLOWING, "--resume", "--output", output) as process:
        process.communicate(jobs.lines([*rest, b"{still not JSON"]), timeout=120)
    assert_close_tables(read_tables(output), uninterrupted)
    assert reasons(output) == ["late", "malformed", "malformed"]


@pytest.mark.engine
def test_a_topic_is_followed_from_the_offsets_reached(stored, hourly, uninterrupted, tmp_path):
    from tests.engines.topics import send

    output, texts = stored / "followed-topic", jobs.messages(hourly.reset_index())
    with Kafka(tmp_path / "kafka") as kafka:
        jobs.create_topic(kafka)
        for partition in (0, 1):
            read_before = [b"{would be rejected"] * (len(texts[:STOP][partition::2]) + 1)
            new = [text for tick, text in enumerate(texts) if tick >= STOP and tick % 2 == partition]
            send(kafka, jobs.TOPIC, read_before + new, partition=partition)
        topic = f"kafka://{kafka.address}/{jobs.TOPIC}"
        with jobs.following("cluster", topic, *jobs.FOLLOWING, "--resume", "--output", output) as process:
            jobs.wait_for_rows(process, output / "windows", len(uninterrupted["windows"]))
    assert_close_tables(read_tables(output), uninterrupted, HISTORY)
    assert reasons(output) == ["malformed", "malformed"]


def test_an_engines_folder_is_shown_and_knows_its_options(stored, command, tmp_path):
    assert "c1_02" in command("show", stored / "engine", "--group", "west")
    command("report", stored / "engine")
    # The file of Kafka's settings is missing, so a job that the folder lets in stops there, unsubmitted.
    words = [*jobs.ENGINE, "--output", stored / "engine", "--kafka-config", tmp_path / "missing.ini"]
    words += ["--resume", "--savepoint_path", tmp_path]
    assert "missing.ini" in command(*words, status=2)
    assert "--clip" in command(*words, "--clip", 5, status=2)
    assert "--group-column" in command(*words, "--group-column", "city", status=2)


def assert_same_answers(store, expected):
    assert store.contents() == expected.contents()
    answers = [one.query([10, 50, 120]) for one in (store, expected)]
    for table in ("windows", "clusters", "assignments"):
        left, right = (getattr(answer, table) for answer in answers)
        pd.testing.assert_frame_equal(left, right, atol=1e-5, obj=table)


def test_a_store_is_queried_and_extended(stored):
    frame = pd.read_parquet(stored / "all.parquet")
    assert_correlations(beam_correl.open_store(stored / "store").query(64).assignments, frame)
    answer = beam_correl.index(frame, stored / "store", max_horizon=128, segments=8, resume=True).query(128)
    assert answer.windows.window_end[0] == frame.index[-1]
    assert_correlations(answer.assignments, frame)


@pytest.mark.parametrize(
    ("name", "prepare"), [("totals-store", pd.DataFrame.dropna), ("grouped-store", jobs.two_sites)]
)
def test_a_store_answers_and_goes_on_as_a_new_one_does(
    dense_segments, name, prepare, stored, hourly, tmp_path
):
    settings = jobs.STORES[name]
    early = beam_correl.index(prepare(hourly[:STOP]), tmp_path / "early", **settings)
    for thorough in (False, True):
        assert_same_answers(beam_correl.open_store(stored / name, thorough=thorough), early)
    resumed = beam_correl.index(prepare(hourly[STOP:]), stored / name, resume=True, **settings)
    assert_same_answers(resumed, beam_correl.index(prepare(hourly), tmp_path / "whole", **settings))


def test_a_stores_running_totals_are_used(stored, hourly):
    (segment,) = (stored / "totals-store").rglob("part-*-80-96.bin")
    segment.write_bytes(b"damaged")  # a total stands for it
    assert_correlations(
        beam_correl.open_store(stored / "totals-store").query(256).assignments, hourly.dropna()
    )
    with pytest.raises(beam_correl.InputError, match="damaged"):
        beam_correl.open_store(stored / "totals-store", thorough=True).query(256)


def test_a_followers_store_goes_on(stored, hourly, tmp_path):
    file, store = stored / "growing.csv", stored / "followed-store"
    assert_correlations(beam_correl.open_store(store).query(64).assignments, hourly)
    relocate_followed_file(store / "_summaries" / "checkpoint.bin", file, "inode")
    with file.open("ab") as stream:
        stream.write(jobs.european_csv(hourly[STOP:-1], header=False) + b"the end\n")
    with jobs.following("index", file, *jobs.INDEX, *jobs.LATENESS, "--resume", "--store", store) as process:
        jobs.wait_for_rows(process, store / "rejected", 4)
    assert reasons(store) == ["future", "late", "malformed", "malformed"]
    settings = {"max_horizon": 128, "segments": 8, "transform": "none"}
    resumed = beam_correl.index(hourly[-1:], store, resume=True, **settings)
    assert_same_answers(resumed, beam_correl.index(hourly, tmp_path / "whole", **settings))


@pytest.mark.parametrize("name", jobs.RECORD_MODELS)
def test_a_record_level_models_state_goes_on(name, stored):
    from beam_correl import records

    points = np.load(stored / "records" / "points.npy").astype(float)
    with np.load(stored / "records" / f"{name}.npz") as file:
        state = dict(file)
    state |= json.loads(state.pop("plain").item())
    resumed = records.ALGORITHMS[name].from_state(state).partial_fit(points[jobs.RECORDS_STOP :])
    whole = records.create(name, **jobs.RECORD_MODELS[name]).partial_fit(points)
    assert resumed.n_records == len(points)
    np.testing.assert_array_equal(resumed.predict(points), whole.predict(points))
    np.testing.assert_allclose(resumed.micro_clusters().centres, whole.micro_clusters().centres)
