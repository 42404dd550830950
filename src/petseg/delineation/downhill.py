"""After Ballangan et al. 2011: grow from the peak along falling SUV, and stop where it falls fastest."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from petseg.delineation.lattice import edges
from petseg.delineation.site import Index, Outline, Site, box_under, component_at, index_in, widened
from petseg.grid import Array

_MARGIN_MM = 20.0
_SHARES_OF_PEAK = np.arange(0.15, 0.66, 0.025)
_BAND = 0.1
_PLATEAU = 0.7
"""Above this share of the peak a rise is taken for noise."""


def outline(site: Site) -> Outline:
    region = site.grow(0.4 * site.peak_suv)
    box = widened(box_under(region.grid, site.pet.grid), _MARGIN_MM, site.pet.grid)
    near, peak = site.pet.cropped(box), index_in(box, site.peak)
    slope = falling_from(np.minimum(near.array, _PLATEAU * site.peak_suv), peak)
    gradients = np.gradient(np.pad(near.array, 1, "edge"), *near.grid.spacing_mm)
    steepness = np.linalg.norm(gradients, axis=0)[1:-1, 1:-1, 1:-1][slope]
    nearness = np.maximum(1 - np.abs(near.array[slope] / site.peak_suv - _SHARES_OF_PEAK[:, None]) / _BAND, 0)
    share = _SHARES_OF_PEAK[np.argmax(nearness @ steepness / np.maximum(nearness.sum(axis=1), 1))]
    return Outline(near.with_array(component_at(slope & (near.array >= share * site.peak_suv), peak)))


def falling_from(values: Array, start: Index) -> Array:
    """The voxels that a path from `start` reaches without ever rising."""
    first, second = edges(values.shape)
    tails, heads = np.r_[first, second], np.r_[second, first]
    falls = values.ravel()[tails] >= values.ravel()[heads]
    graph = sparse.csr_array((np.ones(falls.sum()), (tails[falls], heads[falls])), shape=(values.size,) * 2)
    reached = np.zeros(values.shape, bool)
    origin = np.ravel_multi_index(start, values.shape)
    reached.flat[breadth_first_order(graph, origin, return_predecessors=False)] = True
    return reached
