"""Whatever holds a scan, made into a checked study, and a result saved again."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from petseg.errors import InputError
from petseg.io.checks import checked
from petseg.io.headers import check_size
from petseg.io.images import read_image, write_image
from petseg.io.outputs import refuse_overwriting
from petseg.study import Study
from petseg.volume import Volume

if TYPE_CHECKING:
    import SimpleITK as sitk

    from petseg.io.clicks import ClicksLike

ImageLike: TypeAlias = "str | PathLike[str] | Volume | sitk.Image"


def as_volume(image: ImageLike, name: str = "the image") -> Volume:
    """`name` is what messages call an image that has no file."""
    if isinstance(image, str | PathLike):
        return read_image(Path(image))
    if isinstance(image, Volume):
        return _usable(replace(image, source=name) if image.source == Volume.source else image)
    if hasattr(image, "GetDirection"):
        size, components = image.GetSize(), image.GetNumberOfComponentsPerPixel()
        check_size(name, size, components)
        return _usable(Volume.from_sitk(image, name))
    raise InputError(
        f"petseg cannot tell where the voxels of this {type(image).__name__} lie. For {name}, give a path, "
        "a SimpleITK image, or `petseg.Volume.from_array(array, spacing_mm)`."
    )


def _usable(image: Volume) -> Volume:
    """An array from memory, held to what a file could contain."""
    check_size(image.source, image.grid.shape[::-1])
    array = np.asarray(image.array)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{image.source} holds {array.dtype} values. Give real numbers.")
    dtype = np.float32 if array.dtype == np.float16 else array.dtype.newbyteorder("=")
    array = array.astype(dtype, copy=False)
    return image if array is image.array else image.with_array(array)


def load(pet: ImageLike, ct: "ImageLike | None" = None, clicks: "ClicksLike | None" = None) -> Study:
    """A study from a PET in SUV and its CT, or from a folder that holds one case, DICOM included."""
    if isinstance(pet, str | PathLike) and Path(pet).is_dir() and ct is None:
        from petseg.io.cases import only_case

        study = only_case(Path(pet)).load()
    else:
        with ThreadPoolExecutor(1) as reader:
            coming_ct = None if ct is None else reader.submit(as_volume, ct, "the CT")
            study = checked(Study(as_volume(pet, "the PET"), coming_ct.result() if coming_ct else None))
    if clicks is None:
        return study
    from petseg.io.clicks import read_clicks

    return replace(study, clicks=read_clicks(clicks, study.pet.grid))


def refuse_overwriting_scan(output: Path, pet: Path, ct: Path | None) -> None:
    """`pet` may be a case's folder, as in `load`."""
    files = [pet, ct]
    if pet.is_dir() and output.exists():
        from petseg.io.cases import only_case

        files += only_case(pet).files
    refuse_overwriting(output, files)


def save(image: ImageLike, path: str | PathLike[str]) -> None:
    """Write a NIfTI, MetaImage or NRRD file, whole or not at all."""
    write_image(as_volume(image), Path(path))
