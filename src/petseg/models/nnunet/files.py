"""Reading nnU-Net's files, with a message for each way in which one can be wrong."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar
from zipfile import ZipFile, is_zipfile

from pydantic import BaseModel, ValidationError

from petseg.errors import InputError, faults_of
from petseg.models.nnunet.pickles import AsksToRunCode, unpickle, unpickle_checkpoint

Parsed = TypeVar("Parsed", bound=BaseModel)


def read_json(kind: type[Parsed], path: Path) -> Parsed:
    with reading(path):
        return parsed(kind, json.loads(path.read_bytes()), path)


def read_pickle(kind: type[Parsed], path: Path) -> Parsed:
    with reading(path), path.open("rb") as file:
        return parsed(kind, unpickle(file), path)


def read_checkpoint(kind: type[Parsed], path: Path) -> Parsed:
    with reading(path):
        if not is_zipfile(path):
            with path.open("rb") as file:
                unpickle(file)  # names the code that it asks for, if any
            raise InputError(
                f"{path} is not in the format that PyTorch has written since 1.6. "
                "If you trust it, load it and save it again with PyTorch."
            )
        with ZipFile(path) as checkpoint:
            return parsed(kind, unpickle_checkpoint(checkpoint), path)


def parsed(kind: type[Parsed], data: Any, path: Path) -> Parsed:
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        asked = [f"{fault['input']!r:.100}" for fault in error.errors() if fault["type"] == "literal_error"]
        cause = f"asks for {', '.join(asked)}, which petseg lacks" if asked else "is not what petseg runs"
        raise InputError(
            f"{path} {cause} ({faults_of(error)}). Use the file as nnU-Net wrote it; if it is that file, "
            "run this model with nnU-Net itself."
        ) from None


@contextmanager
def reading(path: Path) -> Iterator[None]:
    if not path.is_file():
        raise InputError(f"{path} is missing. Copy the whole results folder, as nnU-Net wrote it.")
    try:
        yield
    except (InputError, PermissionError):
        raise
    except AsksToRunCode as name:
        raise InputError(
            f"{path} asks to run {str(name)!r:.100}, and petseg runs no code from a model's files. "
            "Ask its author for a copy that holds only tensors, numbers and text."
        ) from None
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not JSON ({error}). Correct it, or copy it again.") from None
    except Exception:  # a damaged pickle can raise anything
        raise InputError(
            f"{path} is damaged, cut short, or not what its name says. Copy or download it again "
            "(from a Git repository, with `git lfs pull`)."
        ) from None
