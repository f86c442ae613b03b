"""Compare tables made on two machines, and point a stored follower at a copy of its file."""

import json
import re
import struct
import zlib

import pandas as pd

from tests.reference import TABLES, in_order

HISTORY = [
    table for table in TABLES if table != "latest"
]  # a stopped follower's `latest` lacks what it holds
FACTS = ("group", "as_of", "window_start", "window_end", "stream", "ticks", "streams", "mean_correlation")
FIGURES = ("medoid", "correlation", "strength", "recent", "size", "cohesion")
PREFIX = struct.Struct("<4sIQ")  # of format 1: magic, version and the length of the JSON that follows


def assert_close_tables(left, right, names=TABLES):
    """`left` was begun by a released version, and `right` is all today's.

    The windows and their streams must be the same. Versions may judge a stream's cluster or status differently,
    so the figures that depend on clusters are compared in the windows where those agree, which must be most.
    The fixtures may also come from another processor or numpy, which round differently.
    """
    for name in names:
        assert len(right[name]), name
        old, new = in_order(left[name]), in_order(right[name])
        assert list(old) == list(new)
        if name == "events":
            assert len(old)
            assert not old.duplicated().any()
            continue
        if name != "clusters":
            facts = [column for column in new if column in FACTS]
            pd.testing.assert_frame_equal(old[facts], new[facts], atol=1e-5, obj=name)
        if name != "windows":
            figures = [column for column in new if column in FIGURES]
            old, new = (_in_agreeing_windows(table, left, right, name)[figures] for table in (old, new))
            assert len(new) > 0.6 * len(right[name])
            pd.testing.assert_frame_equal(old, new, atol=1e-5, obj=name)


def _in_agreeing_windows(table, left, right, name):
    source = "latest" if name == "latest" else "assignments"
    old, new = in_order(left[source]), in_order(right[source])
    keys = [key for key in ("group", "as_of") if key in new]
    agrees = (old.medoid.fillna("") == new.medoid.fillna("")).groupby([new[key] for key in keys]).all()
    rows = table.merge(agrees[agrees].reset_index()[keys])
    return rows.sort_values([*keys, "stream" if "stream" in rows else "medoid"]).reset_index(drop=True)


def relocate_followed_file(checkpoint, file, known_by):
    """A follower knows a file by its inode or else by its path, and a copy has neither. Give it one of them."""
    data = checkpoint.read_bytes()[:-4]  # without its CRC-32
    magic, version, length = PREFIX.unpack_from(data)
    text, arrays = data[PREFIX.size :][:length].decode(), data[PREFIX.size + length :]
    inode, path = re.search(r'("\d+"),\["new","io.live.files:Place",\[\],\{"path":(".*?")', text).groups()
    old, new = (inode, file.stat().st_ino) if known_by == "inode" else (path, file)
    header = text.replace(old, json.dumps(str(new))).rstrip().encode()
    header += b" " * (-len(header) % 16)
    data = PREFIX.pack(magic, version, len(header)) + header + arrays
    checkpoint.write_bytes(data + zlib.crc32(data).to_bytes(4, "little"))
