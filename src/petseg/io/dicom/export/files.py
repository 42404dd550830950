"""Both files, or neither."""

import re
from pathlib import Path

import numpy as np

from petseg.io.dicom.export.rtstruct import structure_set
from petseg.io.dicom.export.seg import segmentation
from petseg.io.dicom.export.source import Algorithm
from petseg.io.dicom.header import refusing_damage
from petseg.io.dicom.stack import Stack
from petseg.io.outputs import atomically, refuse_overwriting
from petseg.volume import Volume


def write_dicom(
    mask: Volume, stack: Stack, seg: Path, rtstruct: Path, algorithm: str, automatic: bool
) -> None:
    for output in (seg, rtstruct):
        refuse_overwriting(output, (Path(one.header.path) for one in stack.slices))
    scan = Volume(np.broadcast_to(np.uint8(0), stack.grid.shape), stack.grid, stack.name)
    marked = mask.aligned_to(scan).array != 0
    name = re.sub(r"[^ -\[\]-~]", "_", algorithm)[:64]  # ASCII but the backslash: any character set holds it
    made_by = Algorithm(name, automatic)
    with (
        atomically(seg) as seg_draft,
        atomically(rtstruct) as rtstruct_draft,
        refusing_damage(stack.slices[0].header.path),
    ):
        segmentation(marked, stack, made_by).save_as(seg_draft, enforce_file_format=True)
        structure_set(marked, stack, made_by).save_as(rtstruct_draft, enforce_file_format=True)
