"""The mask that a SEG or an RTSTRUCT describes."""

from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from petseg.errors import InputError
from petseg.grid import Array, Grid, bounding_box
from petseg.io.dicom import rtstruct, seg
from petseg.io.dicom.header import Header, read_header
from petseg.io.headers import check_size
from petseg.volume import Volume

_ROUNDING_VOXELS = 0.01


def read_structures(path: Path, like: Volume | None, structure: str | None) -> Volume:
    header = read_header(str(path))
    if _modality(header) == "SEG":
        names = seg.segment_names(header)
        chosen = (
            list(names)
            if seg.holds_only_lesions(header) and not structure
            else _chosen(names, structure, path)
        )
        mask = seg.read_seg(header, chosen, like.grid if like else None)
        return mask if like is None else _resampled(mask, like)
    if like is None:
        raise InputError(f"{path} is an RTSTRUCT, which has no voxels of its own. Give an image with it.")
    regions = rtstruct.read_regions(header, _chosen(rtstruct.region_names(header), structure, path))
    for contour in (contour for region in regions for contour in region.contours):
        _require_within(contour, like, str(path))
    return rtstruct.rasterised(regions, like.grid, str(path))


def common_grid(first: Path, second: Path) -> Volume:
    """An empty volume on the grid of the SEG among two files, grown to hold the other if that is one too."""
    headers = [read_header(str(path)) for path in (first, second)]
    grids = [seg.seg_grid(header)[0] for header in headers if _modality(header) == "SEG"]
    if not grids:
        raise InputError(f"{first} and {second} are RTSTRUCTs, which have no voxels. Give one as a mask.")
    low, high = _index_range(np.concatenate([grid.corners_mm() for grid in grids]), grids[0])
    shape = tuple((high - low).tolist())
    check_size(f"{first} with {second}", shape)
    grid = Grid.from_steps(shape, grids[0].steps_mm, grids[0].to_mm(low))
    return Volume(np.zeros(shape, np.uint8), grid, str(first))


def _modality(header: Header) -> str:
    if (modality := header.text("Modality").upper()) not in ("SEG", "RTSTRUCT"):
        raise InputError(f"{header.path} is DICOM, but no SEG or RTSTRUCT. Give the file with the outlines.")
    return modality


def _chosen(names: Mapping[int, str], structure: str | None, path: Path) -> Collection[int]:
    listed = ", ".join(map(repr, dict.fromkeys(names.values()))) or "nothing"
    if not structure:
        if len(names) > 1:
            raise InputError(f"{path} holds {listed}. Name the ones to use with --structure.")
        return list(names)
    if exact := [number for number, name in names.items() if name.casefold() == structure.casefold()]:
        return exact
    chosen = set()
    for pattern in structure.split(","):
        glob = pattern.strip().casefold().replace("[", "[[]")
        if not (found := {number for number, name in names.items() if fnmatchcase(name.casefold(), glob)}):
            raise InputError(f"{path} has no structure {pattern.strip()!r}. It holds {listed}.")
        chosen |= found
    return chosen


def _resampled(mask: Volume, like: Volume) -> Volume:
    """Only around what is marked, which is little of a whole body."""
    array = np.zeros(like.grid.shape, np.uint8)
    if marked := bounding_box(mask.array):
        part = mask.cropped(marked)
        _require_within(part.grid.corners_mm(), like, mask.source)
        low, high = _index_range(part.grid.corners_mm(), like.grid)
        box = tuple(map(slice, low.clip(0).tolist(), high.clip(0).tolist()))
        if array[box].size:
            array[box] = part.resampled_to(like.grid.cropped(box), outside=0, nearest=True).array
    return Volume(array, like.grid, mask.source)


def _index_range(corners_mm: Array, grid: Grid) -> tuple[Array, Array]:
    """The first voxel that the corners enclose, and the one past the last."""
    edges = grid.to_indices(corners_mm) + 0.5
    low, high = edges.min(axis=0) + _ROUNDING_VOXELS, edges.max(axis=0) - _ROUNDING_VOXELS
    return np.floor(low).astype(int), np.ceil(high).astype(int)


def _require_within(points_mm: Array, like: Volume, source: str) -> None:
    """With a voxel to spare, since an outline drawn on the CT may overhang the PET's last slice."""
    edges = like.grid.to_indices(points_mm) + 0.5
    if not ((edges >= -1) & (edges <= np.add(like.grid.shape, 1))).all():
        raise InputError(
            f"{source} marks places outside {like.source}. Check that they belong to the same scan."
        )
