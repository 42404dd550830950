"""PET and CT around a lesion on one grid, and the seeds that the graph methods derive from the click."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Self

import numpy as np
from scipy import ndimage

from petseg.delineation.site import Index, NoOutlineError, Site, component_at, highest, placed
from petseg.grid import Array, Grid, Vector
from petseg.study import AIR_HU
from petseg.volume import Volume

_SPHERE_MARGIN_MM = 10.0


@dataclass(frozen=True)
class Seeds:
    tumour: Array
    background: Array

    @property
    def open(self) -> Array:
        return ~(self.tumour | self.background)


@dataclass(frozen=True)
class Patch:
    site: Site
    grid: Grid

    @classmethod
    def around(
        cls, site: Site, region: Volume, margin_mm: float, most_voxels: int, voxel_mm: float | None = None
    ) -> Self:
        """At the CT's resolution, or `voxel_mm`; coarser for a large lesion, which keeps the time bounded."""
        near = site.around(region, margin_mm).grid
        finest_mm = voxel_mm or (site.study.ct or site.pet).turned_to(near).grid.spacing_mm
        spacing_mm = np.broadcast_to(finest_mm, 3)
        while prod(shape := near.shape_at(spacing_mm)) > most_voxels:
            spacing_mm = np.maximum(spacing_mm, 1.05 * spacing_mm.min())
        return cls(site, near.resized(shape))

    @cached_property
    def suv(self) -> Array:
        return self.site.pet.resampled_to(self.grid, outside=0).array.astype(np.float32)

    @cached_property
    def hu(self) -> Array:
        ct = self.site.study.ct_on(self.grid)
        if ct is None or (ct.array <= AIR_HU).all():
            raise NoOutlineError("the CT does not cover the lesion. Choose a method that needs only PET")
        return ct.array.astype(np.float32)

    def mask(self, array: Array) -> Volume:
        return Volume(array, self.grid)

    def distance_mm(self, target: Array) -> Array:
        return ndimage.distance_transform_edt(~target, self.grid.spacing_mm)

    def holding(self, region: Volume) -> Array:
        """A region of the PET on this grid. One too small for its voxels keeps the voxel nearest the peak."""
        inside = placed(region, self.grid).array
        inside[self.peak] = True
        return inside

    @property
    def peak(self) -> Index:
        indices = np.rint(self.grid.to_indices(self.site.pet.grid.to_mm(self.site.peak)))
        return tuple(np.clip(indices, 0, np.array(self.grid.shape) - 1).astype(int).tolist())

    def lesion_in(self, mask: Array) -> Volume:
        """The component at the peak or, if the mask misses the peak, the one nearest to it."""
        peak = np.zeros_like(mask)
        peak[self.peak] = True
        return self.mask(component_at(mask, highest(-self.distance_mm(peak), mask)))


def contour_patch(site: Site, most_voxels: int, background_share: float = 0.4) -> tuple[Patch, Array]:
    """The 40 % region, in a patch with room for the band of `contour_seeds`."""
    region = site.grow(background_share * site.peak_suv)
    patch = Patch.around(
        site, region, 1.3 * _radius_mm(region.array, region.grid.spacing_mm) + 5, most_voxels
    )
    return patch, patch.holding(region)


def contour_seeds(suv: Array, region: Array, spacing_mm: Vector, tumour_share: float = 0.95) -> Seeds:
    """Cui's, in a slice or a volume: tumour above 95 % of the region's maximum, and background beyond a
    band around the region that is as wide as its radius."""
    hottest = highest(suv, region)
    tumour = component_at((suv >= tumour_share * suv[hottest]) & region, hottest)
    distance_mm = ndimage.distance_transform_edt(~ndimage.binary_fill_holes(region), spacing_mm)
    return Seeds(tumour, (distance_mm >= min(_radius_mm(region, spacing_mm), distance_mm.max())) & ~tumour)


def _radius_mm(region: Array, spacing_mm: Vector) -> float:
    """Of the disc or ball of the same size."""
    unit_ball = np.pi if region.ndim == 2 else 4 * np.pi / 3
    return float(np.count_nonzero(region) * np.prod(spacing_mm) / unit_ball) ** (1 / region.ndim)


def sphere_seeds(site: Site, most_voxels: int) -> tuple[Patch, Seeds]:
    """Song's two concentric spheres, which a user would draw: one inside the 40 % region, one around it."""
    region = site.grow(0.4 * site.peak_suv)
    patch = Patch.around(site, region, 2 * _SPHERE_MARGIN_MM, most_voxels)
    filled = ndimage.binary_fill_holes(patch.holding(region))
    depth_mm = patch.distance_mm(~filled)
    radius_mm = patch.distance_mm(np.arange(filled.size).reshape(filled.shape) == depth_mm.argmax())
    outer_mm = radius_mm[filled].max() + _SPHERE_MARGIN_MM
    return patch, Seeds(radius_mm <= 0.6 * depth_mm.max(), radius_mm > outer_mm)


def unit_range(values: Array) -> Array:
    return (values - values.min()) / (np.ptp(values) or 1)
