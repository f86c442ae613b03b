"""JSON Lines, arrays of records, and replies to Prometheus range queries."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.json

from beam_correl.core import InputError, Notes, arrow
from beam_correl.read.formats.json_shapes import records_in
from beam_correl.read.formats.lines import BLOCK_BYTES, LineReader, Lines
from beam_correl.read.formats.prometheus import samples_in
from beam_correl.read.formats.table import ArrowTable, RawTable
from beam_correl.read.options import ReadOptions

JSON_START = rb'(\s*(//|```).*)?\s*(\{\s*"|\[\s*\{)'  # a comment or code fence gets JSON's own error
# An array, an object spread over several lines, or a reply from Prometheus.
_DOCUMENT_START = rb'\s*(\[|\{ *[\r\n]|[^\r\n]*"(resultType|errorType)")'


def read_json(reader: LineReader, options: ReadOptions, notes: Notes) -> Iterator[RawTable]:
    """Each block of JSON Lines is a table of its own, as later records may bring new fields."""
    if reader.starts_with(_DOCUMENT_START):
        yield from _document(
            _load(reader.decode(reader.read_rest()), reader.name, 1), reader.name, options, notes
        )
        return
    while (lines := reader.read(BLOCK_BYTES)).data:
        is_one_line = (
            lines.first == 1 and b"\n" not in lines.data.strip() and not reader.starts_with(rb"\s*\S")
        )
        if is_one_line and records_in(document := _load(reader.decode(lines), reader.name, 1)):
            yield from _document(document, reader.name, options, notes)
        elif lines.data.strip():
            yield ArrowTable(reader.name, _parse_lines(reader, lines), partial(_place, reader, lines))


def _document(document: Any, name: str, options: ReadOptions, notes: Notes) -> Iterator[RawTable]:
    fields = _fields(document)
    if fields.get("status") == "error" or "resultType" in _fields(fields.get("data", fields)):
        if len(samples := samples_in(fields, name, options, notes)):
            yield ArrowTable(name, samples, lambda row: f"{name}, sample {row + 1}")
        return
    records = records_in(document) or (document if isinstance(document, list) else None)
    if records is None:
        raise InputError(
            f"{name} is JSON, but holds no one table: records, columns of equal length, rows under their "
            "columns' names, or a reply to a Prometheus range query (query_range)."
        )
    if any(fields.get(key) for key in ("NextToken", "nextPageToken", "next_page_token")):
        notes.add("pages", f"{name} is one page of a longer reply. Its other pages are needed too.")
    place = lambda row: f"{name}, record {row + 1}"  # noqa: E731
    yield ArrowTable(name, tabulate(records, place), place)


def _parse_lines(reader: LineReader, lines: Lines) -> pa.Table:
    number, text = next(_records(reader, lines))
    table = _at_once(lines.data, _load(text, reader.name, number))
    if table is None:  # a field of mixed types, or a mistake that is better told here
        records = [_load(text, reader.name, number) for number, text in _records(reader, lines)]
        return tabulate(records, partial(_place, reader, lines))
    return table


def parse_messages(
    messages: list[bytes], reject: Callable[[bytes, object], None]
) -> tuple[list[bytes], pa.Table]:
    """The messages that are JSON objects, and a table with a row for each."""
    if (table := _flat_messages(messages)) is not None:
        return messages, table
    good, records = [], []
    for message in messages:
        try:
            record = json.loads(message.decode("utf-8-sig"))
            if not isinstance(record, dict) or not record:
                raise ValueError("it is not an object with fields")
            if re.search(rb"\\u[dD]", message) or message.count(b"{") + message.count(b"[") > 100:
                json.dumps(record, ensure_ascii=False, indent=0).encode()  # half a surrogate, or too deep
        except (ValueError, RecursionError) as error:
            reject(message, f"not valid JSON: {getattr(error, 'msg', error)}")
        else:
            good.append(message)
            records.append(record)
    table = _flat_messages(good) if 0 < len(good) < len(messages) else None
    return good, tabulate(records, str) if table is None else table


def _flat_messages(messages: list[bytes]) -> pa.Table | None:
    """None if a message is bad or nested, or a field has mixed types."""
    data = b"\n".join(messages)
    may_be_nested = data.count(b"{") > len(messages) or b"[" in data
    if data.count(b"\n{") != len(messages) - 1 or (may_be_nested and re.search(rb":\s*[\[{]", data)):
        return None
    with suppress(ValueError, RecursionError):
        table = _at_once(
            data,
            json.loads(messages[0]),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
        )
        if table is not None and len(table) == len(messages):
            return table
    return None


def _at_once(data: bytes, first: Any, options: pyarrow.json.ReadOptions | None = None) -> pa.Table | None:
    """Lines of objects, if Arrow reads them as `tabulate` would. `first` is the first of them."""
    if not isinstance(first, dict) or any(isinstance(value, dict) for value in first.values()):
        return None
    # Left to itself, Arrow would turn texts into times and drop their zones.
    texts = pa.schema([(key, pa.string()) for key, value in first.items() if type(value) is str])
    with suppress(pa.ArrowException):
        table = pyarrow.json.read_json(
            pa.py_buffer(data), options, pyarrow.json.ParseOptions(explicit_schema=texts)
        )
        table.validate(full=True)
        if not any(
            pa.types.is_timestamp(kind) or pa.types.is_struct(kind) for kind in set(table.schema.types)
        ):
            return table.select([*first, *(name for name in table.column_names if name not in first)])
    return None


def _records(reader: LineReader, lines: Lines) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(re.finditer(rb"([^\r\n]*)(?:\r\n|\r|\n|$)", lines.data), lines.first):
        if line[1].strip():
            yield number, reader.decode(Lines(line[1], number))


def _place(reader: LineReader, lines: Lines, row: int) -> str:
    return f"{reader.name}, line {next(islice(_records(reader, lines), row, None))[0]}"


def _load(text: str, name: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{name}, line {line} is not valid JSON: {error.msg}.") from None
    except (RecursionError, ValueError) as error:
        raise InputError(f"{name}, line {first_line} cannot be read as JSON: {error}") from None


def _fields(record: Any) -> dict[str, Any]:
    return record if isinstance(record, dict) else {}


def _flatten(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def tabulate(records: list[Any], place: Callable[[int], str]) -> pa.Table:
    """Records as a table of texts, in which {"tags": {"host": ...}} gives the column tags.host."""
    columns: dict[str, list[Any]] = {}
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise InputError(f"{place(row)} is not a JSON object.")
        for key, value in _flatten(record):
            if key not in columns:
                columns[key] = [None] * len(records)
            columns[key][row] = value
    return pa.Table.from_arrays(list(map(_column, columns.values())), list(columns))


def _column(cells: list[Any]) -> pa.Array:
    if set(map(type, cells)) - {type(None)} in ({list}, {bool}):  # these are neither values nor names
        return pa.nulls(len(cells), pa.list_(pa.null()))
    return arrow.from_texts(["" if cell is None else str(cell) for cell in cells])
