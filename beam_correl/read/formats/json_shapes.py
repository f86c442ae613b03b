"""JSON documents that hold a table in some other shape than a list of records."""

from typing import Any

from beam_correl.read.dates import is_date, is_usual_time

Record = dict[str, Any]

_NAMES = ("label", "name", "target", "metric", "id")


def records_in(document: Any) -> list[Any] | None:
    """The records of the one table that the document holds, at whatever depth. None if it holds none, or several."""
    if isinstance(document, list):
        return _from_series(document) or document if document and isinstance(document[0], dict) else None
    if not isinstance(document, dict):
        return None
    if records := _from_rows(document) or _from_columns(document) or _from_mapping(document):
        return records
    tables = [records for records in map(records_in, document.values()) if records and len(records) > 2]
    timed = [one for one in tables if any(is_usual_time(key) or is_date(str(one[0][key])) for key in one[0])]
    return (timed or tables)[0] if len(timed or tables) == 1 else None


def _from_rows(document: Record) -> list[Record] | None:
    """{"columns": [...], "data": [[...], ...]}, as pandas and Netdata write it."""
    names = document.get("columns", document.get("labels"))
    rows = document.get("data", document.get("values", document.get("rows")))
    if not (isinstance(names, list) and isinstance(rows, list) and len(set(map(str, names))) == len(names)):
        return None
    if not all(isinstance(row, list) and len(row) == len(names) for row in rows):
        return None
    if isinstance(index := document.get("index"), list) and len(index) == len(rows):
        names, rows = (
            ["__index_level_0__", *names],
            [[one, *row] for one, row in zip(index, rows, strict=True)],
        )
    return [dict(zip(map(str, names), row, strict=True)) for row in rows]


def _from_columns(document: Record) -> list[Record] | None:
    """{"time": [...], "a": [...]}, with any single values left out."""
    columns = {name: cells for name, cells in document.items() if isinstance(cells, list) and cells}
    if len(columns) < 2 or len(set(map(len, columns.values()))) > 1:
        return None
    if not any(
        is_usual_time(name.removesuffix("s")) or is_date(str(cells[0])) for name, cells in columns.items()
    ):
        return None
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _from_mapping(document: Record) -> list[Record] | None:
    """{"a": {time: value}} as pandas writes it by default, or {time: {"a": value}}."""
    if not document or not all(isinstance(inner, dict) for inner in document.values()):
        return None
    inner_keys = list(dict.fromkeys(key for inner in document.values() for key in inner))
    if _are_times(list(document)) and not (_are_times(inner_keys) and len(inner_keys) > len(document)):
        return [{"__index_level_0__": time, **inner} for time, inner in document.items()]
    if not _are_times(inner_keys) or any(
        isinstance(cell, dict) for one in document.values() for cell in one.values()
    ):
        return None
    return [
        {"__index_level_0__": key, **{name: one.get(key) for name, one in document.items()}}
        for key in inner_keys
    ]


def _from_series(series: list[Any]) -> list[Record] | None:
    """[{"Label": "a", "Timestamps": [...], "Values": [...]}, ...], as CloudWatch writes it."""
    records = []
    for one in series:
        fields = {key.lower(): value for key, value in one.items()} if isinstance(one, dict) else {}
        name = next((fields[key] for key in _NAMES if key in fields), None)
        times, values = fields.get("timestamps", fields.get("times")), fields.get("values")
        if name is None or not (
            isinstance(times, list) and isinstance(values, list) and len(times) == len(values)
        ):
            return None
        records += [
            {"time": time, "series": name, "value": value} for time, value in zip(times, values, strict=True)
        ]
    return records


def _are_times(keys: list[str]) -> bool:
    return len(keys) > 2 and all(key.isdecimal() or is_date(key) for key in keys)
