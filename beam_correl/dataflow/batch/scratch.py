"""Files that all workers can reach, for values that wait between two steps."""

import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from uuid import uuid4

import apache_beam as beam
from apache_beam.options.pipeline_options import GoogleCloudOptions, PortableOptions
from pyarrow import fs

from beam_correl.core import InputError
from beam_correl.core.paths import Location, absolute, resolve
from beam_correl.store import codec

PREFIX = "_beam-correl-"
_LOCAL_RUNNERS = "DirectRunner", "PrismRunner", "InteractiveRunner"
_LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class Kept:
    """Some bytes of a scratch file."""

    file: str | bytes  # its path; or, in a job that has no place for files, the bytes themselves
    offset: int
    size: int


Write = Callable[[Iterable[bytes | memoryview]], Kept]


@dataclass(frozen=True)
class Scratch:
    """A folder of its own within `location`. No file is written twice, so a step may be retried."""

    location: str | None
    folder: str = field(default_factory=lambda: PREFIX + uuid4().hex)

    @classmethod
    def of(cls, pipeline: beam.Pipeline, location: Location | None) -> "Scratch":
        options, runner = pipeline.options, type(pipeline.runner).__name__
        location = location or options.view_as(GoogleCloudOptions).temp_location
        if not location and runner == "FnApiRunner":
            location = pipeline.local_tempdir  # which Beam removes even if the job fails
        if not location and (
            runner.endswith(_LOCAL_RUNNERS) or options.view_as(PortableOptions).environment_type == "LOOPBACK"
        ):
            location = tempfile.gettempdir()
        if not location:
            _LOG.warning(
                "Without a --temp_location that all workers share, a group's whole input must fit in memory."
            )
        return cls(absolute(location) if location else None)

    def __reduce__(self) -> Any:
        return Scratch, (self.location, self.folder)  # each worker makes its own connection

    @cached_property
    def _place(self) -> tuple[fs.FileSystem, str]:
        assert self.location
        return resolve(self.location)

    @contextmanager
    def file(self) -> Iterator[Write]:
        """Gives a function that adds to a new file. What it keeps can be read once the block has ended."""
        if not self.location:
            yield lambda parts: Kept(data := b"".join(parts), 0, len(data))
            return
        (system, root), path, stream = self._place, f"{self.folder}/{uuid4().hex}", None

        def write(parts: Iterable[bytes | memoryview]) -> Kept:
            nonlocal stream
            with self._explained():
                if stream is None:
                    if isinstance(system, fs.LocalFileSystem):
                        is_private = self.location == tempfile.gettempdir()  # where other users may look
                        os.makedirs(f"{root}/{self.folder}", 0o700 if is_private else 0o777, exist_ok=True)
                    stream = opened.enter_context(system.open_output_stream(f"{root}/{path}", None))
                offset = stream.tell()
                for part in parts:
                    stream.write(part)
                return Kept(path, offset, stream.tell() - offset)

        with ExitStack() as opened:
            yield write

    def keep(self, value: Any) -> Kept:
        with self.file() as write:
            return write(codec.encode_in_pieces(value))

    def load(self, kept: Kept) -> Any:
        return codec.decode(self.read(kept, 0, kept.size), "A scratch file")

    def read(self, kept: Kept, start: int, stop: int) -> memoryview:
        if isinstance(kept.file, bytes):
            return memoryview(kept.file)[start:stop]
        system, root = self._place
        with self._explained(), system.open_input_file(f"{root}/{kept.file}") as stream:
            stream.seek(kept.offset + start)
            return memoryview(stream.read_buffer(stop - start)).cast("B")

    def remove(self) -> None:
        if self.location:
            system, root = self._place
            with suppress(FileNotFoundError):
                system.delete_dir(f"{root}/{self.folder}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"The job's scratch files need a place that has room, and that all workers share: {error}"
            ) from error
