"""Fetch an engine's jars with Maven, once, into the user's cache folder."""

import hashlib
import os
import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from .servers import EngineError, program

HERE = Path(__file__).parent


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "beam-correl"


def jar_folder(engine: str) -> Path:
    """The folder with every jar that `<engine>.pom.xml` needs. An edited pom gets a new folder."""
    pom = HERE / f"{engine}.pom.xml"
    folder = cache_folder() / "jars" / f"{engine}-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        # Renamed last, so that an interrupted download is never taken for a whole one.
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            fetched = Path(scratch) / "jars"
            _copy_dependencies(pom, fetched)
            if not folder.exists():  # another process may have finished first
                fetched.rename(folder)
    return folder


def beam_version() -> str:
    """The Beam release of the Flink runner's jars."""
    return ElementTree.parse(HERE / "flink.pom.xml").findtext("{*}properties/{*}beam.version", "")


def _copy_dependencies(pom: Path, target: Path) -> None:
    command = [program("mvn"), "--batch-mode", "--quiet", "--file", str(pom), "dependency:copy-dependencies"]
    command += ["-DincludeScope=runtime", f"-DoutputDirectory={target}"]
    maven = subprocess.run(command, capture_output=True, text=True)
    if maven.returncode:
        raise EngineError(f"Maven could not fetch the jars of {pom.name}:\n{maven.stdout}{maven.stderr}")
