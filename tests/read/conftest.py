import pytest


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file, and give its path."""

    def write(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def tiny_batches(monkeypatch):
    """Make a few thousand values take the ways of many millions: many chunks, a spill file, many batches."""
    for name, size in {
        "sort.MEMORY_BYTES": 2_000,
        "sort.FENCE_ROWS": 8,
        "sort.BATCH_VALUES": 200,
        "formats.parquet.CHUNK_CELLS": 300,
        "formats.delimited.BLOCK_BYTES": 1_000,
        "formats.delimited._HEAD_BYTES": 600,
        "formats.json_text.BLOCK_BYTES": 3_000,
    }.items():
        monkeypatch.setattr(f"beam_correl.read.{name}", size)
