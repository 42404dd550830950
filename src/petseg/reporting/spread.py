"""Dmax: how far apart the disease lies."""

import numpy as np

from petseg.grid import Array
from petseg.volume import Volume

_FEW_POINTS = 500


def diameter_mm(points_mm: Array) -> float:
    """The greatest distance between two of the points."""
    points_mm = _candidates(points_mm)
    if len(points_mm) > _FEW_POINTS:
        from scipy.spatial import ConvexHull

        # QJ lets the points lie in one plane or on one line.
        points_mm = points_mm[ConvexHull(points_mm, qhull_options="QJ").vertices]
    return max(float(np.linalg.norm(points_mm - point, axis=1).max()) for point in points_mm)


def _candidates(points_mm: Array) -> Array:
    """Less the points that have no corner of the bounding box as far away as a known pair is apart."""
    far = points_mm[np.linalg.norm(points_mm - points_mm[0], axis=1).argmax()]
    known_mm = np.linalg.norm(points_mm - far, axis=1).max()
    to_corner = np.maximum(points_mm - points_mm.min(axis=0), points_mm.max(axis=0) - points_mm)
    return points_mm[np.linalg.norm(to_corner, axis=1) >= known_mm]


def outermost_mm(mask: Volume) -> Array:
    """The centres of the voxels that begin or end a row. The farthest pair is among them."""
    inside = mask.array != 0
    z, y = np.nonzero(inside.any(axis=2))
    rows = inside[z, y]
    x = np.concatenate([rows.argmax(axis=1), rows.shape[1] - 1 - rows[:, ::-1].argmax(axis=1)])
    ends = np.column_stack([np.tile(z, 2), np.tile(y, 2), x])
    return mask.grid.to_mm(ends)
