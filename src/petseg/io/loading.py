"""Whatever holds a scan, made into a checked study."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from petseg.io.images import read_image
from petseg.study import Study
from petseg.volume import Volume

if TYPE_CHECKING:
    import SimpleITK as sitk

ImageLike: TypeAlias = "str | PathLike[str] | Volume | sitk.Image"


def as_volume(image: ImageLike) -> Volume:
    if isinstance(image, Volume):
        return image
    return read_image(Path(image)) if isinstance(image, str | PathLike) else Volume.from_sitk(image)


def load(pet: ImageLike, ct: "ImageLike | None" = None) -> Study:
    return Study(as_volume(pet), None if ct is None else as_volume(ct))
