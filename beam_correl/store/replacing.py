"""`overwrite`: new results are made aside, and take the place of the old ones only once they are whole."""

from beam_correl.core import InputError
from beam_correl.store.checkpoint import HEAD
from beam_correl.store.folder import Folder
from beam_correl.store.guard import RESULTS

NEW, OLD = "_new", "_replaced"  # folders within the results' own
_PLAN = "_replacing.bin"
_FOLDERS = (*RESULTS.tables, str(RESULTS.state_folder))


def replace_results(root: Folder, source: str = NEW) -> None:
    """Put the results in `root / source` in the place of `root`'s. Once this has begun, any later run finishes it."""
    root.save(_PLAN, {"source": source, "files": _files(root / source)})
    finish_replacing(root)


def finish_replacing(root: Folder) -> None:
    """Each step may be taken twice, so it does not matter where an earlier attempt stopped."""
    if _PLAN in root.names():
        plan = root.load(_PLAN)
        _move(root / plan["source"], root)
        for folder, names in _files(root).items():
            for name in set(names) - set(plan["files"][folder]):
                (root / folder).delete(name)
        root.delete(_PLAN)
        (root / plan["source"]).remove()


def abandon_replacing(root: Folder) -> None:
    """Drop new results that did not get as far as to replace the old."""
    if _PLAN not in root.names():
        (root / NEW).remove()


def nothing_to_replace_with(root: Folder) -> InputError:
    return InputError(
        f"The input does not fill one horizon, so the results in {root.location} were kept. "
        "To start again from so little, remove them or choose another folder."
    )


def set_aside(root: Folder) -> None:
    """For a live job on an engine, which is never whole and must write in place. `replace_results` undoes it."""
    (root / OLD).remove()
    _move(root, root / OLD)


def _move(source: Folder, target: Folder) -> None:
    for folder, names in _files(source).items():
        # The head comes after the parts that it names.
        for name in sorted(names, key=lambda name: name == HEAD):
            (source / folder).move(name, target / folder)


def _files(root: Folder) -> dict[str, list[str]]:
    return {
        folder: [name for name in (root / folder).names() if not name.startswith((".", "_"))]
        for folder in _FOLDERS
    }
