"""Finding a model by its name or its folder."""

from os import PathLike
from pathlib import Path

from petseg.folders import bundled_folder
from petseg.models.model import Model

DEFAULT_MODEL = "petseg"


def find_model(model: "str | PathLike[str] | Model" = DEFAULT_MODEL) -> Model:
    if isinstance(model, Model):
        return model
    bundled = bundled_folder("weights") / model
    return Model.read(bundled if bundled.is_dir() else Path(model))
