"""Messages to batches: the good ones are read exactly, whatever is among them."""

import json
import random

import numpy as np
import pytest

from beam_correl.core.block import Rows
from beam_correl.core.time import Clock
from beam_correl.read.formats.delimited import Dialect
from beam_correl.read.messages import MessageReader, Messages, Parsed
from beam_correl.read.options import ReadOptions
from beam_correl.store import codec

BAD = [
    b"{",
    b"[1, 2]",
    b"null",
    b"{}",
    b"\xff\xfe",
    b'{"time": 5, "stream": "a", "value": 1}{"time": 6, "stream": "a", "value": 1}',
    b'{"time": 5, "value": 1}',
    b'{"stream": "a", "value": 1}',
    b'{"time": "soon", "stream": "a", "value": 1}',
    b'{"time": "2024-01-01", "stream": "a", "value": 1}',
    b'{"time": 5, "stream": "a", "value": "much"}',
    b'{"time": 5, "stream": "a", "value": [1]}',
    b'{"time": 5, "\\ud800": "a", "value": 1}',
    b'{"time": 5, "\xed\xa0\x80": "a", "value": 1}',
    b'{"a":' * 100_000 + b"1" + b"}" * 100_000,
]


def encoded(*records):
    return [json.dumps(record).encode() for record in records]


def read(reader, texts, dialect=None, wait=False):
    parsed = reader.read(Messages(texts, dialect=dialect), wait=wait)
    return Parsed(
        None, [b for one in parsed for b in one.batches], [r for one in parsed for r in one.rejected]
    )


def values_of(parsed):
    found = []
    for group, batch in parsed.batches:
        rows = batch if isinstance(batch, Rows) else batch.rows()
        names = [rows.streams[code] for code in rows.codes]
        found += [(group, *row) for row in zip(rows.times.tolist(), names, rows.values.tolist(), strict=True)]
    return found


@pytest.mark.parametrize("bad", BAD, ids=range(len(BAD)))
@pytest.mark.parametrize("place", [1, 6])
def test_a_bad_message_is_rejected_alone(bad, place):
    times = [3, 1, 2, 9, 8, 7]
    messages = encoded(*({"time": t, "stream": f"s{t % 2}", "value": t / 7} for t in times))
    messages.insert(place, bad)
    parsed = read(MessageReader(ReadOptions()), messages)
    assert values_of(parsed) == [(None, t, f"s{t % 2}", t / 7) for t in times]
    assert [r.record for r in parsed.rejected] == [bad[:100_000].decode(errors="backslashreplace")]
    assert parsed.rejected[0].reason.startswith("malformed: ")


@pytest.mark.parametrize("header", [None, Dialect(",", ("time", "stream", "value"), 3)])
def test_damaged_messages_never_raise(header):
    rng, reader = random.Random(0), MessageReader(ReadOptions())
    good = (
        b"2024-01-01T00:00:00Z,a,1.5"
        if header
        else b'{"time":"2024-01-01T00:00:00Z","stream":"a","value":1.5}'
    )
    for _ in range(300):
        damaged = bytearray(good)
        for _ in range(rng.randint(1, 3)):
            damaged[rng.randrange(len(good))] = rng.choice(b'{}[]",:\\\n\0\xff9e-.')
        parsed = read(reader, [good, bytes(damaged), good], header)
        assert values_of(parsed).count((None, 1704067200 * 10**9, "a", 1.5)) >= 2
        assert len(parsed.rejected) <= 1


def test_wide_messages_gain_streams_and_honour_the_options():
    reader = MessageReader(ReadOptions(group_column="site", missing=("-200",), exclude=("debug*",)))
    first = read(reader, encoded({"time": 1, "site": "x", "b": 1, "a": -200, "debug": 5}))
    recipe, reader = codec.decode(codec.encode(reader.recipe)), MessageReader(reader._options)
    reader.adopt(recipe)
    later = read(
        reader,
        encoded(
            {"time": 2, "site": "y", "c": 3, "note": "hello"}, {"time": 2, "site": "x", "a": "4", "b": "NA"}
        ),
    )
    assert values_of(first) + values_of(later) == [("x", 1, "b", 1), ("x", 2, "a", 4), ("y", 2, "c", 3)]
    assert not first.rejected + later.rejected


def test_nested_and_indented_messages_with_several_values():
    records = [{"ts": 1700000000 + t, "tags": {"host": "h"}, "cpu": t, "mem": 2 * t} for t in (2, 1)]
    options = ReadOptions(time_column="ts", stream_column=("tags.host",), value_column="*")
    parsed = read(MessageReader(options), [json.dumps(record, indent=2).encode() for record in records])
    assert [row[2:] for row in values_of(parsed)] == [("h/cpu", 2), ("h/cpu", 1), ("h/mem", 4), ("h/mem", 2)]
    assert parsed.batches[0][1].clock is Clock.UTC
    assert np.diff(parsed.batches[0][1].times).tolist() == [-(10**9)]


def test_a_first_message_without_its_name_does_not_make_the_rest_wide():
    reader = MessageReader(ReadOptions())
    records = [{"time": 1, "value": 1}, *({"time": t, "stream": "a", "value": t} for t in (2, 3))]
    *waiting, last = (read(reader, encoded(record), wait=True) for record in records)
    assert not any(parsed.batches or parsed.rejected for parsed in waiting)
    assert values_of(last) == [(None, 2, "a", 2), (None, 3, "a", 3)]
    assert len(last.rejected) == 1


def test_values_in_doubt_wait_for_one_that_tells():
    reader, dialect = MessageReader(ReadOptions()), Dialect(";", ("time", "a"), 2)
    lines = [b"1;5", b"2;6", b"3;7", b"4;1.200", b"5;8", b"6;0,5"]
    found = [[value for *_, value in values_of(read(reader, [line], dialect, wait=True))] for line in lines]
    assert found == [[], [], [5, 6, 7], [], [], [1200, 8, 0.5]]
    assert reader.recipe.decimal == "comma"


def test_a_doubt_that_is_never_settled_is_rejected_with_its_option():
    reader = MessageReader(ReadOptions())
    assert not read(
        reader, encoded(*({"time": f"0{day}/02/2024", "a": 1} for day in (1, 2, 3))), wait=True
    ).batches
    assert "`time_format='day-first'`" in reader.doubt
    assert ["`time_format='day-first'`" in record.reason for record in read(reader, []).rejected] == [
        True
    ] * 3
