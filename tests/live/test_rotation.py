"""However a log is rotated, and whether or not the follower is running, every row is read once."""

import gzip
import itertools
import lzma
import os
import shutil

import pytest

from beam_correl.live import files
from beam_correl.read.messages import MessageReader, Messages
from beam_correl.read.options import ReadOptions
from beam_correl.store import codec
from tests.live.support import changing, lines, wide

FRAME = changing(200)


class Log:
    """A log that is written ten rows at a time, and a follower of it."""

    def __init__(self, folder, form, whole_folder):
        self.path, self._form = folder / f"app.{'jsonl' if form == 'JSON' else 'csv'}", form
        self.written, self.times, self.reasons, self._clock = 0, [], [], itertools.count(1)
        self.write()
        self._input, self._reader = str(folder if whole_folder else self.path), MessageReader(ReadOptions())
        self._source = files.Files([self._input], ReadOptions(), str(folder / "out"))

    def write(self):
        rows, is_new = FRAME[self.written :][:10], not self.path.exists() or not self.path.stat().st_size
        header = not self.written or (is_new and self._form == "CSV")
        with self.path.open("ab") as file:
            file.write(lines(wide(rows)) if self._form == "JSON" else rows.to_csv(header=header).encode())
        self.written += 10
        os.utime(self.path, (next(self._clock),) * 2)

    def restart(self):
        position = codec.decode(codec.encode(self._source.position()))
        self._source.close()
        self._source = files.Files([self._input], ReadOptions(), str(self.path.parent / "out"))
        self._source.seek(position)

    def read(self):
        for _ in range(12):
            self._source._next_look = 0
            for some in self._source.poll(None):
                for parsed in self._reader.read(some) if isinstance(some, Messages) else [some]:
                    self.times += [time for _, batch in parsed.batches for time in batch.times.tolist()]
                    self.reasons += [record.reason for record in parsed.rejected]

    def assert_complete(self):
        assert self.reasons == []
        assert sorted(self.times) == FRAME.index[: self.written].as_unit("ns").asi8.tolist()

    def rotate(self, copy, pack):
        """As logrotate does."""
        for number in 4, 3, 2, 1:
            for old in self.path.parent.glob(f"{self.path.name}.{number}*"):
                old.rename(str(old).replace(f"{self.path.name}.{number}", f"{self.path.name}.{number + 1}"))
        first = self.path.with_name(f"{self.path.name}.1")
        if copy:
            shutil.copy2(self.path, first)
            self.path.write_bytes(b"")
        else:
            self.path.rename(first)
        plain = first.with_suffix(".2") if pack == "later" else first
        if pack and plain.exists():
            packed = plain.with_name(plain.name + (".xz" if pack == "xz" else ".gz"))
            packed.write_bytes((lzma if pack == "xz" else gzip).compress(plain.read_bytes()))
            shutil.copystat(plain, packed)
            plain.unlink()


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(files, "POLL_SECONDS", 0)
    monkeypatch.setattr(files, "POLL_BYTES", 40_000)
    monkeypatch.setattr(files, "_FIRST_READ", 1000)


@pytest.mark.parametrize("whole_folder", [False, True], ids=["file", "folder"])
@pytest.mark.parametrize("form", ["CSV", "CSV with one header ever", "JSON"])
@pytest.mark.parametrize("pack", [None, "gz", "xz", "later"])
@pytest.mark.parametrize("copy", [False, True], ids=["rename", "copytruncate"])
def test_every_row_is_read_once(tmp_path, copy, pack, form, whole_folder):
    log = Log(tmp_path, form, whole_folder)
    log.read()
    for rotations, is_down in (1, False), (1, True), (3, True), (1, False):
        for _ in range(rotations):
            log.write()
            log.rotate(copy, pack)
            log.write()
        if is_down:
            log.restart()
        log.read()
        log.assert_complete()


def test_a_writer_that_goes_on_at_its_old_place_in_a_truncated_file(tmp_path):
    log = Log(tmp_path, "CSV with one header ever", False)
    log.read()
    log.path.write_bytes(bytes(log.path.stat().st_size))
    log.write()
    log.read()
    log.assert_complete()


def test_a_file_that_was_replaced_without_a_copy_while_down_is_reported(tmp_path):
    log = Log(tmp_path, "CSV", False)
    log.read()
    size = log.path.stat().st_size
    log.write()
    log.path.unlink()
    log.write()
    (tmp_path / "app-2.csv").write_text("time,other\n2024-01-01,1\n")
    log.restart()
    log.read()
    (reason,) = log.reasons
    assert reason.startswith("lost:") and f"byte {size:,}" in reason
    assert len(log.times) == 20
