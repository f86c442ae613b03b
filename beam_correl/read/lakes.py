"""Folders in which a log says which files count. The others hold rows that have been changed or deleted."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from pyarrow import fs

from beam_correl.core import InputError

_LOGS = {
    "a Delta": re.compile(r"(.*)/_delta_log(/.*)?"),
    "an Iceberg": re.compile(r"(.*)/metadata/[^/]*\.metadata\.json"),
    "a Hudi": re.compile(r"(.*)/\.hoodie(/.*)?"),
}


def current_files(entries: Sequence[fs.FileInfo], folder: str, location: str) -> list[str] | None:
    """If the folder with these entries is a Delta table, its files, oldest first. Other logs are refused."""
    for kind, log in _LOGS.items():
        if root := next((match[1] for entry in entries if (match := log.fullmatch(entry.path))), None):
            if kind != "a Delta":
                raise InputError(
                    f"{root} is {kind} table, whose folder also holds rows that were changed or deleted. Export "
                    "it to Parquet, or read it with its own library and pass the table to `beam_correl.cluster`."
                )
            if root != folder.rstrip("/"):
                raise InputError(
                    f"{root} is a Delta table. Give that folder itself, so that its log is followed."
                )
            names = _delta_names(location if "://" in location else root)
            wanted = set(names)
            files = [entry for entry in entries if entry.base_name in wanted]
            if len(files) != len(names):
                raise InputError(f"The log of the Delta table {root} does not match the files in its folder.")
            return [entry.path for entry in sorted(files, key=lambda entry: (entry.mtime_ns, entry.path))]
    return None


def refuse_files_of_lakes(paths: Sequence[str], entries: Sequence[fs.FileInfo]) -> None:
    """A glob would pick a table's files without asking its log."""
    for entry in entries:
        for match in filter(None, (log.fullmatch(entry.path) for log in _LOGS.values())):
            if any(path.startswith(match[1] + "/") for path in paths):
                current_files([entry], "", match[1])


def _delta_names(location: str) -> list[str]:
    if "?" in location:
        raise InputError("A Delta table takes its settings from the environment. Leave them out of its URI.")
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise InputError(
            f"{location} is a Delta table. To read it: pip install 'beam-correl[delta]'"
        ) from None
    try:
        table = DeltaTable(location)
        settings, paths = table.metadata().configuration, table.file_uris()
        features = table.protocol().reader_features or ()
    except DeltaError as error:
        raise InputError(f"Cannot read the Delta table {location}: {error}") from None
    if "deletionVectors" in features or settings.get("delta.columnMapping.mode", "none") != "none":
        raise InputError(
            f"The Delta table {location} uses deletion vectors or column mapping, which cannot be read. "
            "Export it to Parquet."
        )
    return [unquote(path).rpartition("/")[2] for path in paths]
