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

from beam_correl.core.errors import InputError
from beam_correl.read import arrow
from beam_correl.read.formats.lines import BLOCK_BYTES, LineReader, Lines
from beam_correl.read.formats.table import ArrowTable, RawTable
from beam_correl.read.options import ReadOptions

JSON_START = rb'(\s*(//|```).*)?\s*(\{\s*"|\[\s*\{)'  # a comment or code fence gets JSON's own error
# An array, an object spread over several lines, or a reply from Prometheus.
_DOCUMENT_START = rb'\s*(\[|\{ *[\r\n]|[^\r\n]*"(resultType|errorType)")'


def read_json(reader: LineReader, options: ReadOptions) -> Iterator[RawTable]:
    """Each block of JSON Lines is a table of its own, as later records may bring new fields."""
    if reader.starts_with(_DOCUMENT_START):
        document = _load(reader.decode(reader.read_rest()), reader.name, 1)
        if isinstance(document, list):
            place = lambda row: f"{reader.name}, record {row + 1}"  # noqa: E731
            yield ArrowTable(reader.name, tabulate(document, place), place)
        else:
            yield from _prometheus(document, reader.name, options)
        return
    while (lines := reader.read(BLOCK_BYTES)).data:
        if lines.data.strip():
            yield ArrowTable(reader.name, _parse_lines(reader, lines), partial(_place, reader, lines))


def _parse_lines(reader: LineReader, lines: Lines) -> pa.Table:
    number, text = next(_records(reader, lines))
    first = _load(text, reader.name, number)
    with suppress(pa.ArrowInvalid):  # a field of mixed types, or a mistake that is better told below
        # Left to itself, Arrow would turn texts into times and drop their zones.
        texts = pa.schema([(key, pa.string()) for key, value in _fields(first).items() if type(value) is str])
        if not any(isinstance(value, dict) for value in _fields(first).values()):
            table = pyarrow.json.read_json(
                pa.py_buffer(lines.data), parse_options=pyarrow.json.ParseOptions(explicit_schema=texts)
            )
            table.validate(full=True)
            return table
    records = [_load(text, reader.name, number) for number, text in _records(reader, lines)]
    return tabulate(records, partial(_place, reader, lines))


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


def _flatten(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, "" if value is None else str(value)


def tabulate(records: list[Any], place: Callable[[int], str]) -> pa.Table:
    """Records as a table of texts, in which {"tags": {"host": ...}} gives the column tags.host."""
    columns: dict[str, list[str]] = {}
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise InputError(f"{place(row)} is not a JSON object.")
        for key, text in _flatten(record):
            if key not in columns:
                columns[key] = [""] * len(records)
            columns[key][row] = text
    return pa.Table.from_arrays([arrow.from_texts(cells) for cells in columns.values()], list(columns))


def _prometheus(reply: Any, name: str, options: ReadOptions) -> Iterator[RawTable]:
    """A long table. Streams are named as Prometheus prints them, unless options pick labels as columns."""
    if _fields(reply).get("status") == "error":
        raise InputError(f"{name} is an error from Prometheus: {reply.get('error')!r}")
    data = _fields(_fields(reply).get("data", reply))
    if data.get("resultType") != "matrix":
        raise InputError(
            f"{name} is JSON, but not one record a line, an array of records, or a reply to a Prometheus "
            "range query (query_range)."
        )
    wanted = [label for label in (*options.stream_column, options.group_column) if label]
    columns: dict[str, list[str]] = {key: [] for key in ("time", "series", "value", *wanted)}
    try:
        for series in data["result"]:
            labels, samples = dict(series["metric"]), series.get("values", [])
            pairs = (
                f"{key}={json.dumps(labels[key], ensure_ascii=False)}"
                for key in sorted(labels)
                if key != "__name__"
            )
            selector = ",".join(pairs)
            metric = labels.get("__name__", "")
            labels["series"] = f"{metric}{{{selector}}}" if selector or not metric else metric
            columns["time"] += [str(time) for time, _ in samples]
            columns["value"] += [str(value) for _, value in samples]
            for key in columns.keys() - {"time", "value"}:
                columns[key] += [str(labels.get(key, ""))] * len(samples)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{name} is not a whole Prometheus reply: {error!r}") from None
    if columns["time"]:
        table = pa.Table.from_arrays([arrow.from_texts(cells) for cells in columns.values()], list(columns))
        yield ArrowTable(name, table, lambda row: f"{name}, sample {row + 1}")
