"""Song et al. 2013: one minimum cut through two linked layers, the CT's and the PET's."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, maximum_flow
from scipy.special import expit

from petseg.delineation.lattice import edges
from petseg.delineation.patch import Patch, Seeds, sphere_seeds, unit_range
from petseg.delineation.site import Outline, Site
from petseg.grid import Array

MOST_VOXELS = 40_000
_PET_REGION_WEIGHT = 10
_CT_SMOOTHNESS, _PET_SMOOTHNESS = 10_000, 1
_SEED_GAIN = 1e6
_LEAST_SPREAD_HU = 15.0


def outline(site: Site) -> Outline:
    patch, seeds = sphere_seeds(site, MOST_VOXELS)
    return cosegmented(patch, seeds, ct_likeness(patch, seeds), pet_likeness(patch, seeds))


def ct_likeness(patch: Patch, seeds: Seeds) -> Array:
    tumour_hu = patch.hu[seeds.tumour]
    return np.exp(-np.square((patch.hu - tumour_hu.mean()) / max(tumour_hu.std(), _LEAST_SPREAD_HU)) / 2)


def pet_likeness(patch: Patch, seeds: Seeds) -> Array:
    """0 below 0.3 of the range within the outer sphere, 1 above 0.6, and a sigmoid between."""
    inside = patch.suv[~seeds.background]
    share = (patch.suv - inside.min()) / (np.ptp(inside) or 1)
    return np.select([share < 0.3, share > 0.6], [0, 1], expit((share - 0.45) / 0.05))


def cosegmented(patch: Patch, seeds: Seeds, on_ct: Array, on_pet: Array) -> Outline:
    """Cut, given each voxel's likeness to tumour, from 0 to 1, on each image."""
    size, (first, second) = patch.suv.size, edges(patch.grid.shape)
    held = _SEED_GAIN * (seeds.tumour.astype(int) - seeds.background)
    gains = np.stack([255 * (2 * on_ct - 1), _PET_REGION_WEIGHT * 255 * (2 * on_pet - 1)]) + held

    def smoothness(image: Array) -> Array:
        levels = 255 * unit_range(image).ravel()
        return np.exp(-np.square(levels[first] - levels[second]) / 2)

    context = 250 + 0.1 * 255 * (1 - np.abs(on_ct - on_pet).ravel())
    ct_mask, pet_mask = minimum_cut(
        gains.ravel(),
        np.r_[first, first + size, np.arange(size)],
        np.r_[second, second + size, np.arange(size) + size],
        np.r_[_CT_SMOOTHNESS * smoothness(patch.hu), _PET_SMOOTHNESS * smoothness(patch.suv), context],
    ).reshape(gains.shape)
    return Outline(patch.lesion_in(pet_mask), patch.lesion_in(ct_mask))


def minimum_cut(gains: Array, first: Array, second: Array, costs: Array) -> Array:
    """The nodes whose gains, less the costs of the edges that leave them, sum highest. Both are rounded."""
    nodes, source, sink = np.arange(len(gains)), len(gains), len(gains) + 1
    tails = np.r_[first, second, np.where(gains > 0, source, nodes)]
    heads = np.r_[second, first, np.where(gains > 0, nodes, sink)]
    capacities = np.rint(np.r_[costs, costs, np.abs(gains)]).astype(np.int32)
    graph = sparse.csr_array((capacities, (tails, heads)), shape=(sink + 1,) * 2)
    graph.eliminate_zeros()
    residual = (graph - maximum_flow(graph, source, sink).flow) > 0
    return np.isin(nodes, breadth_first_order(residual, source, return_predecessors=False))
