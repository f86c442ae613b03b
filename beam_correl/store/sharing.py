"""Files that many groups share. A table's rows for the present are all in one such file, or in one for each group."""

import pyarrow as pa

from beam_correl.core import Group, arrow
from beam_correl.store import parquet
from beam_correl.store.checkpoint import group_tag
from beam_correl.store.folder import Folder
from beam_correl.store.guard import TABLE_FILE

SHARED = "many"  # stands in a file's name where a group's tag would
_SHARED_LATEST = f"{SHARED}-latest.parquet"


def next_name(root: Folder) -> str:
    matches = filter(None, map(TABLE_FILE.fullmatch, (root / "windows").names()))
    last = max((int(match["sequence"]) for match in matches if match["group"] == SHARED), default=-1)
    return f"{SHARED}-{last + 1:012d}.parquet"


def latest_name(group: Group) -> str:
    return f"{group_tag(group)}-latest.parquet"


def replace_latest(folder: Folder, rows: pa.Table) -> None:
    """`rows` are those of all the groups."""
    parquet.write(folder, _SHARED_LATEST, rows.schema, [rows])
    for name in folder.names():
        if TABLE_FILE.fullmatch(name) and name != _SHARED_LATEST:
            folder.delete(name)


def split_latest(folder: Folder) -> None:
    """For a writer that replaces one group's rows at a time."""
    if _SHARED_LATEST in (names := set(folder.names())):
        rows = parquet.read(folder, _SHARED_LATEST)
        codes, groups = arrow.distinct(rows["group"])
        for code, group in enumerate(groups):
            if latest_name(group) not in names:
                parquet.write(folder, latest_name(group), rows.schema, [arrow.filtered(rows, codes == code)])
        folder.delete(_SHARED_LATEST)
