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
PREFIX = struct.Struct("<4sIQ")  # of format 1: magic, version and the length of the JSON that follows


def assert_close_tables(left, right, names=TABLES):
    """The fixtures may come from another processor or numpy, which round differently."""
    for name in names:
        assert len(right[name]), name
        pd.testing.assert_frame_equal(in_order(left[name]), in_order(right[name]), atol=1e-5, obj=name)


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
