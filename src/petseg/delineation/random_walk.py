"""Random walks from Cui's seeds: Grady's on CT, and Bagci's co-segmenting one on PET and CT together."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from petseg.delineation.lattice import affinities, damped_solution
from petseg.delineation.patch import Seeds, contour_patch, contour_seeds
from petseg.delineation.site import Outline, Site
from petseg.grid import Array

_MOST_VOXELS = 400_000

Labeller = Callable[[Array, Array, Seeds], Array]
"""From SUV, HU and seeds, in 2D or 3D, to the tumour's mask."""


def outline(site: Site, with_pet: bool = False) -> Outline:
    def label(suv: Array, hu: Array, seeds: Seeds) -> Array:
        return tumour_probability(affinities(hu, suv) if with_pet else affinities(hu), seeds) > 0.5

    return slice_by_slice(site, label)


def tumour_probability(weights: sparse.csr_array, seeds: Seeds) -> Array:
    """The chance that a walker from each voxel meets a tumour seed before a background seed."""
    return arrivals(weights, seeds.tumour, seeds.open)


def arrivals(weights: sparse.csr_array, goal: Array, free: Array, survival: Array | float = 1.0) -> Array:
    """The chance to reach `goal` over `free` voxels, for a walker who survives each step with `survival`."""
    chance = damped_solution(weights, np.flatnonzero(free), np.ravel(survival), weights @ goal.ravel())
    return chance.reshape(goal.shape) + goal


def slice_by_slice(
    site: Site, label: Labeller, tumour_share: float = 0.95, background_share: float = 0.4
) -> Outline:
    """Label each axial slice that the 40 % region reaches, seeded around the slice's own maximum."""
    patch, regions = contour_patch(site, _MOST_VOXELS, background_share)
    mask = np.zeros(patch.grid.shape, bool)
    for index in np.flatnonzero(regions.any(axis=(1, 2))):
        seeds = contour_seeds(patch.suv[index], regions[index], patch.grid.spacing_mm[1:], tumour_share)
        mask[index] = label(patch.suv[index], patch.hu[index], seeds)
    return Outline(patch.lesion_in(mask))
