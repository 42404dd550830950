"""What every method is given and gives back: a clicked place in a study, and its outline."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from petseg.errors import InputError
from petseg.grid import Array, Box, Grid, bounding_box, grown, shifted
from petseg.lesions import label_lesions
from petseg.study import Study
from petseg.volume import Volume

Index = tuple[int, ...]
"""(z, y, x)."""

COLD_SUV = 1.0
FLOOD_ML = 3000.0
CLICK_SLACK_MM = 8.0
_FIRST_REACH_MM = 40.0


class NoOutlineError(InputError):
    """The method finds no lesion at this click, or no end to it."""


@dataclass(frozen=True)
class Outline:
    """Masks that cover the lesion's surroundings only, on whichever grid the method worked on."""

    mask: Volume
    ct_mask: Volume | None = None
    """The lesion as CT shows it, from the methods that outline it twice."""


@dataclass(frozen=True)
class Site:
    """A click in a study whose PET is in LPS order, so that its first axis counts axial slices."""

    study: Study
    click: Index
    known_peak: Index | None = None

    @property
    def pet(self) -> Volume:
        return self.study.pet

    @cached_property
    def peak(self) -> Index:
        """The local maximum that the click leads up to."""
        if self.known_peak:
            return self.known_peak
        nearby_suv = self.pet.array[self.box_around(self.click, CLICK_SLACK_MM)].max()
        if nearby_suv < COLD_SUV:
            raise NoOutlineError(
                f"the click lies on cold background (SUV {nearby_suv:.2f} at most nearby). "
                "Click on the lesion's uptake"
            )
        return climb(self.pet.array, self.click)

    @property
    def peak_suv(self) -> float:
        return float(self.pet.array[self.peak])

    def box_around(self, centre: Index, reach_mm: float) -> Box:
        voxel = tuple(slice(index, index + 1) for index in centre)
        return widened(voxel, reach_mm, self.pet.grid)

    def grow(self, level_suv: float) -> Volume:
        """The voxels at or above a level that connect to the peak. The search widens only as they do."""
        if self.peak_suv < level_suv:
            raise NoOutlineError(
                f"the lesion's maximum, SUV {self.peak_suv:.2f}, is below the threshold of {level_suv:.2f}. "
                "Choose another method"
            )
        box = self.box_around(self.peak, _FIRST_REACH_MM)
        while True:
            near = self.pet.cropped(box)
            region = component_at(near.array >= level_suv, index_in(box, self.peak))
            refuse_flood(near.with_array(region))
            if not _is_cut(region, box, self.pet.grid):
                return trimmed(near.with_array(region))
            found = shifted(bounding_box(region) or box, box)
            found = grown(found, tuple((side.stop - side.start) // 3 for side in found), self.pet.grid.shape)
            box = widened(found, _FIRST_REACH_MM / 2, self.pet.grid)

    def around(self, mask: Volume, margin_mm: float) -> Volume:
        """The PET under a mask's grid and a margin."""
        return self.pet.cropped(widened(box_under(mask.grid, self.pet.grid), margin_mm, self.pet.grid))

    def suv_in(self, mask: Volume) -> Array:
        """The values under a boolean mask that lies on the PET's voxels."""
        return self.around(mask, 0).array[mask.array]


Draw = Callable[[Site], Outline]
"""The one signature of the methods."""


def climb(values: Array, start: Index) -> Index:
    """Step to the highest of the 26 neighbours until none is higher."""
    while True:
        box = grown(tuple(slice(index, index + 1) for index in start), 1, values.shape)
        best = tuple(side.start + step for side, step in zip(box, highest(values[box]), strict=True))
        if not values[best] > values[start]:
            return start
        start = best


def highest(values: Array, among: Array | None = None) -> Index:
    candidates = values if among is None else np.where(among, values, -np.inf)
    return tuple(map(int, np.unravel_index(np.argmax(candidates), values.shape)))


def index_in(box: Box, index: Index) -> Index:
    return tuple(value - side.start for value, side in zip(index, box, strict=True))


def widened(box: Box, margin_mm: float, grid: Grid) -> Box:
    return grown(box, tuple(int(np.ceil(margin_mm / mm)) for mm in grid.spacing_mm), grid.shape)


def box_under(part: Grid, whole: Grid) -> Box:
    """The voxels of `whole` whose centres `part` covers; at least the nearest one."""
    corners = whole.to_indices(part.corners_mm())
    last = np.array(whole.shape) - 1
    lows = np.clip(np.ceil(corners.min(axis=0)), 0, last).astype(int)
    highs = np.clip(np.floor(corners.max(axis=0)), lows, last).astype(int)
    return tuple(map(slice, lows.tolist(), (highs + 1).tolist()))


def component_at(mask: Array, index: Index) -> Array:
    labels = label_lesions(np.atleast_3d(mask))[0].reshape(mask.shape)
    return (labels == labels[index]) & mask


def components_touching(mask: Array, seeds: Array) -> Array:
    labels, _ = label_lesions(mask)
    return np.isin(labels, labels[seeds & mask])


def trimmed(mask: Volume) -> Volume:
    box = bounding_box(mask.array)
    return mask.cropped(box) if box else mask


def placed(mask: Volume, grid: Grid) -> Volume:
    """A small mask on a larger grid. Only the voxels under it are touched."""
    box = box_under(mask.grid, grid)
    share = mask.with_array(mask.array.astype(np.float32)).resampled_to(grid.cropped(box), outside=0)
    array = np.zeros(grid.shape, bool)
    array[box] = share.array >= 0.5
    return Volume(array, grid)


def volume_ml(mask: Volume) -> float:
    return int(np.count_nonzero(mask.array)) * mask.grid.voxel_ml


def refuse_flood(mask: Volume) -> None:
    if volume_ml(mask) > FLOOD_ML:
        raise NoOutlineError(
            f"the region floods past {FLOOD_ML:.0f} ml, so it has run into normal tissue. "
            "Click on the lesion's hottest part, or choose another method"
        )


def _is_cut(region: Array, box: Box, grid: Grid) -> bool:
    """Whether the region reaches a face of its box that is not the image's own."""
    return any(
        (side.start > 0 and region.take(0, axis).any()) or (side.stop < size and region.take(-1, axis).any())
        for axis, (side, size) in enumerate(zip(box, grid.shape, strict=True))
    )
