"""Reading what an earlier try left in a run's folder, which may since have been copied only in part."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from safetensors import SafetensorError

from petseg.errors import InputError
from petseg.exits import is_out_of_memory


@contextmanager
def left_in(path: Path) -> Iterator[None]:
    """`path` is the file or folder that the run makes anew if it is gone."""
    try:
        yield
    except (ValueError, EOFError, RuntimeError, SafetensorError, UnpicklingError) as error:
        if is_out_of_memory(error):
            raise
        raise InputError(
            f"A file of the run is damaged. Delete {path}, and the same command makes it anew."
        ) from None


def stored_json(path: Path) -> Any:
    with left_in(path):
        return json.loads(path.read_bytes())
