"""The report's files in a folder of results. A page that beam-correl did not write is never touched."""

import mimetypes
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from beam_correl.core import InputError
from beam_correl.core.paths import Location
from beam_correl.report.contents import LABELS, RECORD, Contents, RunRecord
from beam_correl.report.document import GENERATOR, render
from beam_correl.report.labels import Sheet, read_sheet
from beam_correl.store.folder import Folder

_PAGES = ("report.html", "beam-correl-report.html")  # the second, if the user has taken the first


def finish_run(location: str, record: RunRecord, with_page: bool) -> str | None:
    """Keep the record in any case, so that a page can be made later. Returns where the page is, if any."""
    Folder(location).save(RECORD, record)
    return write_page(location) if with_page else None


def keep_labels(location: str, sheet: Sheet) -> None:
    """For every later page of the folder."""
    Folder(location).save(LABELS, sheet)


def write_page(location: str, group: str | None = None) -> str:
    """Returns where the page is."""
    folder = Folder(location)
    page, present = render(Contents.of_folder(location), group=group), folder.names()
    name = next((name for name in _PAGES if name not in present or _is_own(folder, name)), None)
    if name is None:
        raise InputError(
            f"{location} holds {' and '.join(_PAGES)}, which beam-correl did not write. Move one."
        )
    with folder.create(name) as stream:
        stream.write(page)
    return (folder / name).location


def save_page(
    contents: Contents,
    path: Location,
    labels: Mapping[Any, Any] | Location | None,
    label_column: str | None,
    group: str | None,
) -> None:
    """To a file of the user's choice."""
    path = Path(path)
    if "html" not in (mimetypes.guess_type(path.name)[0] or "html"):
        raise InputError(
            f"The report is a web page, so it cannot be saved as {path.name}. Name it {path.stem}.html. "
            "A browser can print it to PDF, and each of its charts and tables can be saved."
        )
    if labels is not None:
        contents = contents.labelled(read_sheet(labels, label_column))
    path.write_bytes(render(contents, group=group))


def discard_report(location: str) -> None:
    """Call when the tables start to change, so that no page outlives the results that it shows."""
    folder = Folder(location)
    for name in folder.names():
        if name == RECORD or (name in _PAGES and _is_own(folder, name)):
            folder.delete(name)


def _is_own(folder: Folder, name: str) -> bool:
    try:
        with folder.open(name) as stream:
            return GENERATOR in stream.read(256)
    except OSError:
        return False
