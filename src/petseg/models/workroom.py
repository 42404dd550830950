"""Room for downloads and conversions."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from petseg.folders import cache_folder


def workroom(name: str) -> Path:
    """A folder in the cache or, if that cannot be written, one that lasts as long as this process."""
    try:
        return _writable(cache_folder() / name)
    except OSError:
        return _writable(Path(_temporary().name) / name)


def _writable(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=folder).close()
    return folder


@cache
def _temporary() -> "TemporaryDirectory[str]":
    return TemporaryDirectory(prefix="petseg-")
