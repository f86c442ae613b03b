"""A runner's state and its elements in flight, as one zip file of the bytes that its coders made."""

import json
import zipfile


def save(path, state, elements):
    """`state` maps (label, key, cell) to encoded entries, and `elements` maps a name to encoded elements."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:

        def stored(entries):
            """Each entry is a member of the zip, and the contents list their names."""
            names = [f"{len(archive.namelist()) + index}.bin" for index in range(len(entries))]
            for name, entry in zip(names, entries, strict=True):
                archive.writestr(name, entry)
            return names

        contents = {
            "state": [[*cell, stored(entries)] for cell, entries in state.items()],
            "elements": {name: stored(entries) for name, entries in elements.items()},
        }
        archive.writestr("contents.json", json.dumps(contents, indent=1))


def load(path):
    with zipfile.ZipFile(path) as archive:
        contents = json.loads(archive.read("contents.json"))
        state = {tuple(cell): list(map(archive.read, names)) for *cell, names in contents["state"]}
        return state, {name: list(map(archive.read, names)) for name, names in contents["elements"].items()}
