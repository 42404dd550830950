"""Short texts that change when files or values do."""

import hashlib
from collections.abc import Iterable
from pathlib import Path


def digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:24]


def file_digest(path: Path) -> str | None:
    """Of the file's content; None if there is no such file."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:24]
    except FileNotFoundError:
        return None


def content_digest(paths: Iterable[Path]) -> str:
    """A file that is there twice counts once."""
    return digest(*dict.fromkeys(map(file_digest, paths)))


def stamp(paths: Iterable[Path]) -> str:
    """Stays the same while nothing touches the files, and costs no reading."""
    return digest(*((at.st_ino, at.st_size, at.st_mtime_ns, at.st_ctime_ns) for at in map(Path.stat, paths)))
