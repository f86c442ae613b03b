"""Local paths and URIs (s3://, gs://) behind one interface, pyarrow.fs."""

import os

from pyarrow import ArrowException, fs

from beam_correl.core.errors import InputError

Location = str | os.PathLike


def resolve(path_or_uri: Location) -> tuple[fs.FileSystem, str]:
    """The file system that holds a location, and the location's path within it. It need not exist."""
    location = os.fspath(path_or_uri)
    if "://" not in location:
        return fs.LocalFileSystem(), absolute(location).replace(os.sep, "/")
    try:
        return fs.FileSystem.from_uri(location)
    except (ArrowException, OSError) as error:
        raise InputError(f"Cannot open {location}: {error}") from error


def absolute(path_or_uri: Location) -> str:
    """A location that means the same to a worker with another working directory."""
    location = os.fspath(path_or_uri)
    return location if "://" in location else os.path.abspath(os.path.expanduser(location))
