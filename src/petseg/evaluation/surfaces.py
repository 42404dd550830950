"""Distances between two masks' surfaces, from their surface voxels alone.

A distance transform, the usual way, visits the whole scan; lesions fill a thousandth of it.
"""

import numpy as np

from petseg.evaluation.overlap import Lesions
from petseg.grid import Array


def surface_distances_mm(first: Lesions, second: Lesions) -> tuple[Array, Array]:
    """From each surface voxel of the first to the nearest of the second, and the other way round."""
    one, other = _surface_mm(first), _surface_mm(second)
    return _to_nearest(one, other), _to_nearest(other, one)


def _surface_mm(lesions: Lesions) -> Array:
    """The centres of the voxels with a face to the background or to the edge of the image."""
    indices = np.unravel_index(lesions.voxels, lesions.grid.shape)
    # With one spare voxel along each axis, no neighbour wraps around into another row.
    _, height, width = roomy = tuple(size + 1 for size in lesions.grid.shape)
    flat = np.ravel_multi_index(indices, roomy)
    enclosed = np.ones(len(flat), bool)
    for step in (1, -1, width, -width, height * width, -height * width):
        enclosed &= flat.take(np.searchsorted(flat, flat + step), mode="clip") == flat + step
    return lesions.grid.to_mm(np.column_stack([along[~enclosed] for along in indices]))


def _to_nearest(points: Array, targets: Array) -> Array:
    from scipy.spatial import KDTree

    return KDTree(targets, balanced_tree=False).query(points)[0]
