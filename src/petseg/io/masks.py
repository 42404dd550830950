"""A mask from an image, a DICOM SEG or an RTSTRUCT."""

from os import PathLike
from pathlib import Path
from typing import TypeAlias, cast

import numpy as np

from petseg.errors import InputError
from petseg.grid import Array
from petseg.io.dicom import is_dicom
from petseg.io.images import image_suffix
from petseg.io.loading import ImageLike, as_volume
from petseg.volume import Volume

MaskLike: TypeAlias = "ImageLike | Array"

_ROUNDING = 1e-3


def read_mask(mask: MaskLike, like: Volume | None = None, structure: str | None = None) -> Volume:
    """1 wherever the mask has a label, on the grid of `like`. A bare array is taken to lie on that grid.

    `structure` names what to take from a SEG or an RTSTRUCT: names between commas, with `*` for any text.
    """
    if path := _dicom_path(mask):
        from petseg.io.dicom.structures import read_structures

        return read_structures(path, like, structure)
    volume = _placed(mask, like, "the mask")
    if structure:
        raise InputError(f"{volume.source} is an image and has no named structures. Leave {structure!r} out.")
    marked = volume.with_array(_foreground(volume.array, volume.source))
    return marked if like is None else marked.aligned_to(like)


def read_truth(truth: MaskLike, prediction: "MaskLike | None", structure: str | None = None) -> Volume:
    """A truth to score against. An array, or one in DICOM, has no whole grid and takes the prediction's."""
    if prediction is None or not (_dicom_path(truth) or isinstance(truth, np.ndarray)):
        return read_mask(truth, structure=structure)
    if path := _dicom_path(prediction):
        from petseg.io.dicom.structures import common_grid

        return read_mask(truth, common_grid(path, _dicom_path(truth) or path), structure)
    return read_mask(truth, _placed(prediction, None, "the prediction"), structure)


def _placed(mask: MaskLike, like: Volume | None, name: str) -> Volume:
    if not isinstance(mask, np.ndarray) or like is None:
        return as_volume(cast(ImageLike, mask), name)
    if mask.shape != like.grid.shape:
        raise InputError(
            f"The array has the shape {mask.shape}, and {like.source} has {like.grid.shape}. "
            "Give a mask of the same scan, indexed (z, y, x)."
        )
    return Volume(mask, like.grid, name)


def _dicom_path(mask: MaskLike) -> Path | None:
    if isinstance(mask, str | PathLike) and not image_suffix(path := Path(mask)) and is_dicom(path):
        return path
    return None


def _foreground(array: Array, source: str) -> Array:
    if array.dtype == np.uint8 and array.max(initial=0) <= 1:
        return array
    marked = array != 0
    if array.dtype.kind not in "bu":
        values = array[marked]
        whole = values.round()
        if not (np.isfinite(whole).all() and (whole >= 0).all() and (abs(values - whole) < _ROUNDING).all()):
            raise InputError(
                f"{source} is not a mask: it holds fractions, negative values or NaN. If it is a "
                "probability map, threshold it; if it is a scan, give its mask in its place."
            )
        if not whole.all():
            marked[marked] = whole > 0
    return marked.view(np.uint8)
