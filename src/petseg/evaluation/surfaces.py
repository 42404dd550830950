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
    inside = lesions.labels != 0
    enclosed = inside[:-2, 1:-1, 1:-1] & inside[2:, 1:-1, 1:-1]
    enclosed &= inside[1:-1, :-2, 1:-1] & inside[1:-1, 2:, 1:-1]
    enclosed &= inside[1:-1, 1:-1, :-2] & inside[1:-1, 1:-1, 2:]
    inside[1:-1, 1:-1, 1:-1] &= ~enclosed
    # Flat indices are found many times faster than three-dimensional ones.
    indices = np.unravel_index(np.flatnonzero(inside), inside.shape)
    return lesions.grid.cropped(lesions.box).to_mm(np.column_stack(indices))


def _to_nearest(points: Array, targets: Array) -> Array:
    from scipy.spatial import KDTree

    # Large, loose leaves are several times faster when the points lie far from a hollow surface.
    return KDTree(targets, leafsize=64, compact_nodes=False, balanced_tree=False).query(points)[0]
