"""Reading nnU-Net's files as data. A pickle gets no function but those listed here."""

import json
import pickle
import re
import warnings
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from pydantic import BaseModel, ValidationError

from petseg.errors import InputError, faults_of

Parsed = TypeVar("Parsed", bound=BaseModel)


class _DType:
    """NumPy's own constructors can make objects of raw bytes. This and the next two make only numbers."""

    def __init__(self, code: str, *flags: object) -> None:
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.code = state[1] + self.code  # the byte order


def _values(data: Any, dtype: _DType, shape: Any, order: Any = "C") -> Any:
    if isinstance(data, list):  # an array of objects, which the pickle has already made
        return data
    return np.frombuffer(data, dtype.code).reshape(shape, order=order).tolist()


class _Array(list[Any]):
    def __init__(self, *placeholders: object) -> None:
        super().__init__()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, fortran, data = state
        self.extend(_values(data, dtype, shape or -1, "F" if fortran else "C"))


_ALLOWED: dict[str, Callable[..., Any]] = {
    "collections.OrderedDict": OrderedDict,
    "numpy.dtype": _DType,
    "numpy.ndarray": _Array,
} | {
    f"numpy.{core}.{name}": stand_in
    for core in ("core", "_core")  # NumPy 1 and 2
    for name, stand_in in [
        ("multiarray.scalar", lambda dtype, data: _values(data, dtype, ())),
        ("multiarray._reconstruct", _Array),
        ("numeric._frombuffer", _values),
    ]
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ALLOWED:
            raise pickle.UnpicklingError(f"GLOBAL {module}.{name}")  # as torch puts it
        return _ALLOWED[f"{module}.{name}"]


def read_json(path: Path) -> Any:
    with _reading(path):
        return json.loads(path.read_bytes())


def read_pickle(path: Path) -> Any:
    with _reading(path), path.open("rb") as file:
        return _Unpickler(file).load()


def read_checkpoint(path: Path) -> Any:
    """The tensors are mapped, so the optimiser's are never read."""
    allowed = torch.serialization.safe_globals([(stand_in, name) for name, stand_in in _ALLOWED.items()])
    with _reading(path), allowed, warnings.catch_warnings(action="ignore"):
        return torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))


def parsed(kind: type[Parsed], data: object, path: Path) -> Parsed:
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        asked = [repr(fault["input"]) for fault in error.errors() if fault["type"] == "literal_error"]
        cause = f"asks for {', '.join(asked)}, which petseg does not do" if asked else "is not as expected"
        raise InputError(
            f"{path} {cause} ({faults_of(error)}). Use the file as nnU-Net wrote it; if it is that file, "
            "run this model with nnU-Net itself."
        ) from None


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    if not path.is_file():
        raise InputError(f"{path} is missing. Copy the whole results folder, as nnU-Net wrote it.")
    try:
        yield
    except PermissionError:
        raise
    except Exception as error:  # a damaged pickle can raise anything
        if asked := re.search(r"GLOBAL (\S+)", str(error)):
            raise InputError(
                f"{path} asks to run {asked[1]}, and petseg runs no code from a model's files. "
                "Ask its author for a copy that holds only tensors, numbers and text."
            ) from None
        place = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(
            f"{path} is damaged{place}, cut short, or not what its name says. Copy or download it again "
            "(from a Git repository, with `git lfs pull`)."
        ) from None
