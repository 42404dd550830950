"""An RT structure set's contours, filled into a mask."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from pydicom import uid

from petseg.errors import InputError
from petseg.grid import Array, Grid, Turn
from petseg.io.dicom.header import Header, tag_name
from petseg.io.dicom.polygons import filled
from petseg.io.dicom.stack import ROUNDING_VOXELS
from petseg.volume import Volume

_CLOSED = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
_CT_CLASSES = (uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.MRImageStorage)
_THICKEST_SLICE_MM = 10
_SAME_PLANE_MM = 0.1


@dataclass(frozen=True)
class Region:
    contours: list[Array]
    """Points in LPS mm."""
    drawn_on_anatomy: bool
    """On a CT or an MR, whose slices need not be the PET's."""


def region_names(header: Header) -> dict[int, str]:
    """Without markers such as an isocentre, which have contours but no closed one."""
    if not (regions := header.items("StructureSetROISequence")) or not (contours := _contour_items(header)):
        raise InputError(f"{header.path} describes no structure. Copy or export it again.")
    markers = {number for number, items in contours.items() if items and not any(map(_is_closed, items))}
    names = {int(region.number("ROINumber") or 0): region.prose("ROIName") for region in regions}
    return {number: name for number, name in names.items() if number not in markers}


def read_regions(header: Header, chosen: Collection[int]) -> list[Region]:
    closed = (
        list(filter(_is_closed, items))
        for number, items in _contour_items(header).items()
        if number in chosen
    )
    return [Region(_contours(items), _is_on_anatomy(items[0])) for items in closed if items]


def rasterised(regions: list[Region], grid: Grid, source: str) -> Volume:
    """A voxel belongs to a region if its centre lies inside, on the nearest plane that was drawn on."""
    mask = Volume(np.zeros(grid.shape, np.uint8), grid, source)
    for region in regions:
        _draw(region, _facing(region, mask))
    return mask


def _facing(region: Region, mask: Volume) -> Volume:
    """A view of the mask whose slices are parallel to the contours."""
    spreads = np.max([np.ptp(mask.grid.to_indices(contour), axis=0) for contour in region.contours], axis=0)
    if spreads.min() > 1:
        raise InputError(f"The contours of {mask.source} are tilted against the image's slices. Resample it.")
    across = int(spreads.argmin())
    turn = Turn((across, *(axis for axis in range(3) if axis != across)), ())
    return Volume(turn(mask.array), mask.grid.turned(turn), mask.source)


def _draw(region: Region, mask: Volume) -> None:
    contours = sorted(map(mask.grid.to_indices, region.contours), key=lambda contour: contour[:, 0].mean())
    planes: dict[float, list[Array]] = {}
    level = -np.inf
    for contour in contours:
        if (contour[:, 0].mean() - level) * mask.grid.spacing_mm[0] > _SAME_PLANE_MM:
            level = contour[:, 0].mean()
        planes.setdefault(level, []).append(contour[:, 1:])
    levels = np.array(list(planes))
    reach = _plane_spacing(levels, region, mask.grid) / 2
    slack = _SAME_PLANE_MM / mask.grid.spacing_mm[0]
    for index in range(mask.grid.shape[0]):
        nearest = levels[np.abs(levels - index).argmin()]
        # Between planes, rounding in their positions must not leave a slice out.
        if abs(nearest - index) <= reach + (slack if levels[0] < index < levels[-1] else 0):
            mask.array[index] |= filled(planes[nearest], mask.grid.shape[1:])


def _plane_spacing(levels: Array, region: Region, grid: Grid) -> float:
    """In slices of the grid. The file does not state it, and islands may lie many slices apart."""
    on_slices = bool((np.abs(levels - levels.round()) < ROUNDING_VOXELS).all())
    least = np.diff(levels).min(initial=np.inf)
    if (on_slices and not region.drawn_on_anatomy) or least * grid.spacing_mm[0] > _THICKEST_SLICE_MM:
        return 1.0
    return float(least)


def _contour_items(header: Header) -> dict[int, list[Header]]:
    return {
        int(item.number("ReferencedROINumber") or 0): item.items("ContourSequence")
        for item in header.items("ROIContourSequence")
    }


def _contours(items: list[Header]) -> list[Array]:
    """Each once: a contour that is listed twice would cancel itself."""
    points = dict.fromkeys(tuple(item.numbers("ContourData")) for item in items)
    if any(not numbers or len(numbers) % 3 for numbers in points):
        raise InputError(f"{items[0].path} has damaged {tag_name('ContourData')}. Copy or export it again.")
    return [np.reshape(numbers, (-1, 3)) for numbers in points]


def _is_closed(contour: Header) -> bool:
    return contour.text("ContourGeometricType").upper() in _CLOSED


def _is_on_anatomy(contour: Header) -> bool:
    return any(
        image.text("ReferencedSOPClassUID") in _CT_CLASSES for image in contour.items("ContourImageSequence")
    )
