"""Lanes of files that run at different speeds lose nothing."""

import pytest

from beam_correl.core.options import LiveOptions, Options
from beam_correl.live import files, intake
from beam_correl.read.options import ReadOptions
from beam_correl.ticks import sequencer
from tests.live.support import changing, lines, long

FRAME = changing(200)
EVERY_TICK = Options(horizon=3, segment=1)


def read_all(folder, reading, expected):
    """How many values come out, and the most that were held."""
    source = files.Files([str(folder)], reading, str(folder / "out"))
    taken, count, most = (
        intake.Intake(source, reading, EVERY_TICK, LiveOptions(idle_timeout="1ms"), None),
        0,
        0,
    )
    for _ in range(400):
        count += sum(len(batch.rows()) for _, batch, _ in taken.poll(lambda group: None) if batch is not None)
        most = max(most, taken.held_values)
        assert not taken.take_rejected()
        if count == expected:
            break
    return count, most


@pytest.fixture(autouse=True)
def small_reads(monkeypatch):
    monkeypatch.setattr(files, "POLL_BYTES", 8000)
    monkeypatch.setattr(files, "_FIRST_READ", 4000)


def test_groups_that_come_one_after_another(tmp_path):
    for name, part in ("a", FRAME.iloc[:, :3]), ("b", FRAME.iloc[:, 3:]):
        (tmp_path / f"{name}.jsonl").write_bytes(lines(long(part, site="x") + long(part, site="y")))
    assert read_all(tmp_path, ReadOptions(group_column="site"), 2 * FRAME.size)[0] == 2 * FRAME.size


def test_a_long_backlog_of_files_is_not_held_all_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(intake, "CROWDED_VALUES", 300)
    for number in range(10):
        (tmp_path / f"part-{number}.jsonl").write_bytes(lines(long(FRAME[20 * number :][:20])))
    count, most = read_all(tmp_path, ReadOptions(), FRAME.size)
    assert count == FRAME.size and most < FRAME.size / 3


def test_a_second_file_that_is_flushed_later_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "GRACE_SECONDS", 3600)
    monkeypatch.setattr(sequencer, "GRACE_SECONDS", 3600)
    paths, reading, count = [tmp_path / "a.jsonl", tmp_path / "b.jsonl"], ReadOptions(), 0
    for path in paths:
        path.touch()
    source = files.Files([str(tmp_path)], reading, str(tmp_path / "out"))
    taken = intake.Intake(source, reading, EVERY_TICK, LiveOptions(idle_timeout="1ms"), None)

    def poll():
        return sum(len(batch.rows()) for _, batch, _ in taken.poll(lambda group: None) if batch is not None)

    for start in 0, 100:
        for path, streams in zip(paths, (slice(15), slice(15, None)), strict=True):
            with path.open("ab") as file:
                file.write(lines(long(FRAME.iloc[start : start + 100, streams])))
            count += sum(poll() for _ in range(30))
    count += sum(poll() for _ in range(100) if taken.held_values)
    assert not taken.take_rejected() and count == FRAME.size
