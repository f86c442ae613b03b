"""An engine's hold on the output folder. Its checkpoints are its own; the folder keeps only the options."""

from typing import Any

from beam_correl.core.errors import InputError
from beam_correl.store.checkpoint import HEAD
from beam_correl.store.output import OutputFolder
from beam_correl.store.run import require_same_settings

_SETTINGS = "engine.bin"


def check_folder(output: OutputFolder, settings: dict[str, Any], resume: bool, overwrite: bool) -> None:
    """Refuse a folder that the job must not write to, and change nothing."""
    location, folder = output.root.location, output.checkpoints.folder
    has_results = output.holds_results()
    output.refuse_foreign_files()
    if resume and output.checkpoints.exists():
        raise InputError(f"{location} is from a local run, which an engine cannot continue.")
    if resume and _SETTINGS not in folder.names():
        raise InputError(f"{location} is not the --output of the job to resume.")
    if resume:
        require_same_settings(folder.load(_SETTINGS), settings)
    elif has_results and not overwrite:
        raise InputError(f"{location} already holds results. --overwrite starts again.")


def start_afresh(output: OutputFolder, settings: dict[str, Any]) -> None:
    folder = output.checkpoints.folder
    with folder.locked():
        folder.delete(HEAD)
        output.discard_from({}, 0)
        folder.save(_SETTINGS, settings)
