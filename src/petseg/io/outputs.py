"""Writing that loses nothing: whole or not at all, and never over an input."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from petseg.errors import InputError


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a path of the same name to write a file or a new folder to; it becomes `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    workshop = Path(mkdtemp(prefix=".partial-", dir=path.parent))
    try:
        yield workshop / path.name
        (workshop / path.name).replace(path)
    finally:
        shutil.rmtree(workshop, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with atomically(path) as draft:
        draft.write_text(text, encoding="utf-8")


def refuse_overwriting(output: Path, inputs: Iterable[Path | None]) -> None:
    if output.exists() and any(given and given.exists() and output.samefile(given) for given in inputs):
        raise InputError(
            f"{output} is one of the inputs, and writing would destroy it. Choose another output."
        )
