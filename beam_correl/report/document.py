"""Pack a source's results into one HTML file."""

import base64
import json
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from zlib_ng import zlib_ng

from beam_correl.core import Group, InputError
from beam_correl.core.arrow import filtered, numbers
from beam_correl.core.options import flag
from beam_correl.report.contents import Contents, without_credentials
from beam_correl.report.labels import Labels
from beam_correl.report.timeline import ASSIGNMENT_COLUMNS, GroupTables, Timeline
from beam_correl.store.tables import TRANSFORMS_TABLE

GENERATOR = b'<meta name="generator" content="beam-correl report">'
MOST_BYTES = 10_000_000

_PAGE = Path(__file__).with_name("page")
_SCRIPTS = (
    *("data", "pairs", "view", "charts", "saving", "address"),
    *("changes", "groups", "timeline", "heatmap", "search", "stream", "story", "trust", "main"),
)
_OF_RESAMPLING = ("aggregate", "fill")
_MOST_GROUPS = 24
_MOST_REJECTED = 50
_LONGEST_CELL = 300


def render(source: Contents, group: str | None = None) -> bytes:
    """The page, in UTF-8. The same results always give the same bytes."""
    parts = {
        b"style": (_PAGE / "style.css").read_bytes(),
        b"script": b"\n".join((_PAGE / f"{name}.js").read_bytes() for name in _SCRIPTS),
        b"plotly": _plotly(),
    }
    template = (_PAGE / "index.html").read_bytes()
    room = MOST_BYTES - len(template) - sum(map(len, parts.values()))
    tables, group_count = _by_group(source, group)
    for halvings in range(10):  # how well names and figures compress is known only afterwards
        content = _content(source, tables, 0.5**halvings / max(1, len(tables)))
        parts[b"data"] = _packed(content | {"groupCount": group_count})
        if len(parts[b"data"]) <= room:
            break
    return re.sub(rb"/\*\{(\w+)\}\*/", lambda slot: parts[slot[1]], template)


def _by_group(source: Contents, wanted: str | None) -> tuple[dict[Group, GroupTables], int]:
    """The tables of the groups to show, and how many groups there are."""
    names = ("windows", "clusters", "events", "latest", TRANSFORMS_TABLE)
    windows, _, _, latest, _ = tables = [source.read(name, None, None) for name in names]
    if not len(windows) and not len(latest):
        return {}, 0
    if "group" not in windows.column_names:
        if wanted is not None:
            raise InputError("`group` was given, but these results were made without `group_column`.")
        return {None: GroupTables(*tables)}, 1
    groups = sorted({*windows["group"].unique().to_pylist(), *latest["group"].unique().to_pylist()})
    if wanted is not None and wanted not in groups:
        raise InputError(f"There is no group {wanted!r}.")
    shown = groups[:_MOST_GROUPS] if wanted is None else [wanted]
    own = {group: GroupTables(*(_of_group(table, group) for table in tables)) for group in shown}
    return own, len(groups)


def _of_group(table: pa.Table, group: Group) -> pa.Table:
    if group is None:
        return table
    groups = table["group"].unique()
    names = groups.to_pylist()
    return filtered(table, numbers(pc.index_in(table["group"], groups)) == [*names, group].index(group))


def _content(source: Contents, tables: dict[Group, GroupTables], share: float) -> dict[str, Any]:
    record, labels = source.record, _labels(source)
    timelines = {group: Timeline(own, source, group, share) for group, own in tables.items()}
    closings = {time for timeline in timelines.values() for time in timeline.closings.tolist()}
    is_grouped = any(group is not None for group in tables)
    assignments = source.read("assignments", closings, [*ASSIGNMENT_COLUMNS, *["group"] * is_grouped])
    groups = [
        {"name": group, **timeline.content(_of_group(assignments, group), labels.by_stream)}
        for group, timeline in timelines.items()
    ]
    given = {
        flag(name): ", ".join(value) if isinstance(value, tuple) else value
        for name, value in record.settings.items()
        if value not in (None, ())
        and value is not False
        and (name not in _OF_RESAMPLING or record.settings.get("resample"))
    }
    return {
        "clock": source.clock.value,
        "options": given | record.reading,
        "notes": record.notes,
        "labelsNote": labels.note,
        "rejected": _rejected(source.rejected),
        "groups": groups,
    }


def _labels(source: Contents) -> Labels:
    try:
        return source.labels or Labels({}, "")
    except InputError as error:  # they were kept from a run on other streams
        return Labels({}, f"The labels that this folder keeps were not used. {error}")


def _rejected(table: pa.Table | None) -> dict[str, Any] | None:
    if table is None or not len(table):
        return None

    def shown(column: pa.ChunkedArray) -> list[str]:
        return [without_credentials(cell or "")[:_LONGEST_CELL] for cell in column.to_pylist()]

    newest = table[-_MOST_REJECTED:]
    reasons = pc.value_counts(pc.replace_substring_regex(table["reason"], "(?s):.*", ""))  # less the details
    counts = zip(shown(reasons.field("values")), reasons.field("counts").to_pylist(), strict=True)
    return {
        "count": len(table),
        "reasons": sorted(counts, key=lambda pair: (-pair[1], pair[0]))[:10],
        "columns": table.column_names,
        "rows": list(zip(*map(shown, newest.columns), strict=True)),
    }


def _packed(content: dict[str, Any]) -> bytes:
    """Base64 of zlib of: the JSON's length, the JSON, then its arrays' bytes. page/data.js reads it.

    No text of the user's stands in the HTML as text, so none can end the element that holds it.
    """
    arrays = bytearray()

    def place(array: np.ndarray) -> dict[str, Any]:
        start = len(arrays)
        arrays.extend(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes())
        return {"$array": array.dtype.name, "start": start, "stop": len(arrays)}

    text = json.dumps(content, default=place, separators=(",", ":")).encode()
    return base64.b64encode(zlib_ng.compress(len(text).to_bytes(4, "little") + text + arrays, 2))


def _plotly() -> bytes:
    """plotly.js, from the plotly package's files. Importing the package would take longer than the report."""
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise InputError("The report needs the plotly package: pip install plotly")
    return (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_bytes()
