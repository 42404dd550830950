"""Image files in and out: NIfTI, MetaImage and NRRD."""

from pathlib import Path

from petseg.errors import InputError
from petseg.io.outputs import atomically
from petseg.volume import Volume

IMAGE_SUFFIXES = (".nii.gz", ".nii", ".mha", ".mhd", ".nrrd")


def image_suffix(path: Path) -> str | None:
    return next((suffix for suffix in IMAGE_SUFFIXES if path.name.lower().endswith(suffix)), None)


def image_stem(path: Path) -> str:
    return path.name[: len(path.name) - len(image_suffix(path) or "")]


def check_image_output(path: Path) -> None:
    """Refuse a name that `write_image` would refuse, before the work is done."""
    if image_suffix(path) in (None, ".mhd"):
        raise InputError(f"{path} is no image file name. End it in .nii.gz, .nii, .mha or .nrrd.")


def read_image(path: Path) -> Volume:
    import SimpleITK as sitk

    return Volume.from_sitk(sitk.ReadImage(path), str(path))


def write_image(volume: Volume, path: Path) -> None:
    import SimpleITK as sitk

    with atomically(path) as draft:
        sitk.WriteImage(volume.to_sitk(), draft, True)
