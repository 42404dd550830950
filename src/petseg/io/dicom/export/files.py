"""Both files, or neither."""

import re
from io import BytesIO
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread

from petseg.errors import InputError
from petseg.io.dicom.export.rtstruct import structure_set
from petseg.io.dicom.export.seg import segmentation
from petseg.io.dicom.export.source import Algorithm
from petseg.io.dicom.header import refusing_damage
from petseg.io.dicom.series import MANUFACTURER
from petseg.io.dicom.stack import Stack
from petseg.io.outputs import atomically
from petseg.volume import Volume


def write_dicom(
    mask: Volume, stack: Stack, seg: Path, rtstruct: Path, algorithm: str, automatic: bool
) -> None:
    for output in (seg, rtstruct):
        if output.exists() and not _is_ours(output):
            raise InputError(
                f"{output} is not petseg's, and writing would destroy it. Choose another output."
            )
    scan = Volume(np.broadcast_to(np.uint8(0), stack.grid.shape), stack.grid, stack.name)
    marked = mask.aligned_to(scan).array != 0
    name = re.sub(r"[^ -\[\]-~]", "_", algorithm)[:64]  # ASCII but the backslash: any character set holds it
    made_by = Algorithm(name, automatic)
    with refusing_damage(stack.slices[0].header.path):
        voxels, contours = (_encoded(make(marked, stack, made_by)) for make in (segmentation, structure_set))
    with atomically(seg) as seg_draft:
        seg_draft.write_bytes(voxels)
        with atomically(rtstruct) as rtstruct_draft:
            rtstruct_draft.write_bytes(contours)


def _is_ours(path: Path) -> bool:
    with refusing_damage(str(path)):
        return dcmread(path, force=True, specific_tags=["Manufacturer"]).get("Manufacturer") == MANUFACTURER


def _encoded(dataset: Dataset) -> bytes:
    """In memory, since pydicom drops the number of a disk's error, and a full disk would pass for damage."""
    dataset.save_as(stream := BytesIO(), enforce_file_format=True)
    return stream.getvalue()
