"""Clicks and scribbles, in the platform's JSON form and in that of autoPET's training files."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from math import floor
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, FiniteFloat, ValidationError

from petseg.errors import InputError, faults_of
from petseg.grid import Grid
from petseg.io.outputs import write_text
from petseg.study import Clicks, VoxelIndex

ClicksLike: TypeAlias = str | PathLike[str] | Mapping[str, Any] | Clicks

MAX_FILE_MB = 16
MAX_CLICKS = 20_000
_FORMS = (
    'Write {"tumor": [[x, y, z], ...], "background": [...]} or '
    '{"points": [{"point": [x, y, z], "name": "tumor" or "background"}, ...]}.'
)


def _plain_name(name: Any) -> Any:
    return name.strip().lower().replace("tumour", "tumor") if isinstance(name, str) else name


def _nearest_voxel(point: tuple[float, ...]) -> tuple[int, ...]:
    return tuple(floor(index + 0.5) for index in point)


_Point = Annotated[tuple[FiniteFloat, FiniteFloat, FiniteFloat], AfterValidator(_nearest_voxel)]


class _NamedPoint(BaseModel):
    point: _Point
    name: Annotated[Literal["tumor", "background"], BeforeValidator(_plain_name)]


class _PlatformForm(BaseModel):
    points: list[_NamedPoint]

    def named(self, name: str) -> list[Any]:
        return [entry.point for entry in self.points if entry.name == name]


class _TrainingForm(BaseModel):
    # A misspelt key must not pass for "no clicks".
    model_config = ConfigDict(extra="forbid")

    tumor: list[_Point] | None = None
    background: list[_Point] | None = None

    def named(self, name: str) -> list[Any]:
        return getattr(self, name) or []


def read_clicks(clicks: ClicksLike, grid: Grid) -> Clicks:
    """Clicks from a JSON file or from memory, checked against the PET's grid, each voxel once."""
    if isinstance(clicks, str | PathLike):
        source, content = str(clicks), _read_json(Path(clicks))
    else:
        source, content = "The list of clicks", asdict(clicks) if isinstance(clicks, Clicks) else clicks
    form = _parse(content, source)
    tumor, background = (tuple(dict.fromkeys(form.named(name))) for name in ("tumor", "background"))
    if len(tumor) + len(background) > MAX_CLICKS:
        raise InputError(
            f"{source} holds over {MAX_CLICKS:,} points. Give clicks or scribbles, not a whole mask."
        )
    _refuse_outside((*tumor, *background), grid, source)
    if both := set(tumor) & set(background):
        raise InputError(
            f"{source} calls the voxel {list(min(both))} both tumor and background. Remove one of the two."
        )
    return Clicks(tumor, background)


def write_clicks(path: Path, clicks: Clicks) -> None:
    """In the platform's form."""
    points = [{"point": point, "name": name} for name, named in asdict(clicks).items() for point in named]
    content = {"version": {"major": 1, "minor": 0}, "type": "Multiple points", "points": points}
    write_text(path, json.dumps(content) + "\n")


def _read_json(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give the JSON file that holds the clicks.")
    if path.stat().st_size > MAX_FILE_MB * 2**20:
        raise InputError(
            f"{path} is larger than {MAX_FILE_MB} MB. Give clicks or scribbles, not a whole mask."
        )
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). {_FORMS}") from None


def _parse(content: Any, source: str) -> _PlatformForm | _TrainingForm:
    if not isinstance(content, Mapping):
        raise InputError(f"{source} is not a JSON object. {_FORMS}")
    fields = {_plain_name(key): value for key, value in content.items()}
    if len(fields) < len(content) or ("points" in fields and fields.keys() & _TrainingForm.model_fields):
        raise InputError(f"{source} lists clicks in two ways, under {', '.join(content)}. {_FORMS}")
    try:
        return (_PlatformForm if "points" in fields else _TrainingForm).model_validate(fields)
    except ValidationError as error:
        raise InputError(f"{source} is not a list of clicks ({faults_of(error):.300}). {_FORMS}") from None


def _refuse_outside(points: tuple[VoxelIndex, ...], grid: Grid, source: str) -> None:
    last = [size - 1 for size in grid.shape[::-1]]
    for point in points:
        if not all(0 <= index <= highest for index, highest in zip(point, last, strict=True)):
            raise InputError(
                f"{source} has the click {list(point)} outside the PET, whose last voxel is {last}. "
                "Give voxel indices of the PET as [x, y, z], counted from 0, not millimetres."
            )
