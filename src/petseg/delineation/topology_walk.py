"""Cui et al. 2015: a walk on CT whose labels fade with distance and across the PET's contour tree."""

from scipy import ndimage

from petseg.delineation.contour_tree import ContourTree
from petseg.delineation.lattice import affinities
from petseg.delineation.patch import Seeds, contour_patch, contour_seeds
from petseg.delineation.random_walk import arrivals, slice_by_slice
from petseg.delineation.site import Outline, Site
from petseg.grid import Array, Vector

_MOST_VOXELS_IN_3D = 40_000


def outline(
    site: Site, in_3d: bool = False, tumour_share: float = 0.95, background_share: float = 0.4
) -> Outline:
    if not in_3d:
        return slice_by_slice(site, _label, tumour_share, background_share)
    patch, region = contour_patch(site, _MOST_VOXELS_IN_3D, background_share)
    seeds = contour_seeds(patch.suv, region, patch.grid.spacing_mm, tumour_share)
    return Outline(patch.lesion_in(_label(patch.suv, patch.hu, seeds, patch.grid.spacing_mm)))


def _label(suv: Array, hu: Array, seeds: Seeds, spacing_mm: Vector | None = None) -> Array:
    if not seeds.open.any():
        return seeds.tumour
    weights, tree = affinities(hu), ContourTree.of(suv)

    def information(label: Array) -> Array:
        distance = ndimage.distance_transform_edt(~label, spacing_mm)
        gamma = tree.likeness_to(label) / (1 + distance / distance.max())
        return arrivals(weights, label, seeds.open, gamma)

    return information(seeds.tumour) > information(seeds.background)
