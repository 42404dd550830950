"""A recipe is a TOML file. Its `family` names the class that owns its other keys and trains it."""

import tomllib
from abc import abstractmethod
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from pydantic import Field, ValidationError

from petseg.errors import InputError, faults_of
from petseg.folders import bundled_folder
from petseg.models.model import Model
from petseg.networks.specs import Strict
from petseg.progress import Progress, silent

FAMILIES = {
    "adapt": "petseg.training.crop_families:AdaptRecipe",
    "click": "petseg.training.click.recipe:ClickRecipe",
    "coseg": "petseg.training.crop_families:CoSegRecipe",
    "forest": "petseg.training.forest:ForestRecipe",
    "lesion-unet": "petseg.training.crop_families:LesionUNetRecipe",
    "nnunet": "petseg.training.nnunet.recipe:NnUNetRecipe",
    "phantom": "petseg.training.bundled:PhantomRecipe",
}
MODEL_FOLDER = "model"
_LONGEST_CHAIN = 10


@dataclass(frozen=True)
class Run:
    """What the user asked for besides the recipe."""

    data: Path
    folder: Path
    """Holds all that the run makes, so that a killed run finds it again."""
    start: Model | None = None
    fold: int | None = None
    """Train this fold alone, so that several machines can share a cross-validation."""
    device: str = "auto"
    progress: Progress = silent

    @property
    def model_folder(self) -> Path:
        """Written last, and whole: the run is finished once this exists."""
        return self.folder / MODEL_FOLDER

    def refuse_start_and_fold(self, recipe: "Recipe") -> None:
        """For a family that trains one network, from nothing."""
        if self.start or self.fold is not None:
            raise InputError(f"The recipe {recipe.name} takes neither --from nor --fold. Leave them out.")


class Recipe(Strict):
    family: str
    name: str
    """The file's name, unless it gives another."""
    description: str = ""
    trained_on: str = ""
    licence: str = ""
    seed: int = Field(default=0, ge=0, lt=2**32)

    @abstractmethod
    def train(self, run: Run) -> Model:
        """Write `run.model_folder`, going on from whatever an earlier try left in `run.folder`."""


def find_recipes(name: str | PathLike[str]) -> list[Path]:
    """A file, a bundled recipe, or the bundled ones whose names go on from `name` with a hyphen."""
    if Path(name).is_file():
        return [Path(name)]
    bundled = sorted(bundled_folder("training").glob("*.toml"))
    found = [path for path in bundled if path.stem == name]
    found = found or [path for path in bundled if path.stem.startswith(f"{name}-")]
    if not found:
        names = ", ".join(path.stem for path in bundled)
        raise InputError(f"There is no recipe {name}. Give a TOML file, or one of {names}.")
    return found


def read_recipe(name: str | PathLike[str]) -> Recipe:
    path = _one_recipe(name)
    keys = {"name": path.stem} | _keys(path)
    if str(keys.get("family")) not in FAMILIES:
        raise InputError(
            f"{path} names no known family. Set `family` to one of {', '.join(FAMILIES)}, "
            'or build on another recipe, as in `extends = "vanilla"`.'
        )
    family = resolve_name(FAMILIES[keys["family"]])
    try:
        return family.model_validate(keys)
    except ValidationError as error:
        raise InputError(
            f"{path} is not a valid recipe ({faults_of(error)}). "
            f"Correct it; its family has the keys {', '.join(family.model_fields)}."
        ) from None


def _one_recipe(name: str | PathLike[str]) -> Path:
    first, *others = paths = find_recipes(name)
    if others:
        raise InputError(f"{name} is several recipes. Name one of {', '.join(path.stem for path in paths)}.")
    return first


def _keys(path: Path, depth: int = 0) -> dict[str, Any]:
    try:
        keys = tomllib.loads(path.read_text("utf-8-sig", errors="replace"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not TOML ({error}). Correct it, and save it as UTF-8.") from None
    if "extends" not in keys:
        return keys
    if depth == _LONGEST_CHAIN:
        raise InputError(f"{path} extends itself in the end. Take `extends` out of one of the recipes.")
    name = str(keys.pop("extends"))
    base = _keys(_one_recipe(path.parent / name if name.lower().endswith(".toml") else name), depth + 1)
    base.pop("name", None)
    return _merged(base, keys)


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merged(base.get(key), change) for key, change in changes.items()}
