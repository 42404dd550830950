"""Separable resampling and random fields. Each is three small matrix products, hence fast."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating[Any]]
Box = tuple[slice, ...]
FWHM_PER_SIGMA = 2.355


def log_uniform(rng: Generator, low: float, high: float, skew: float = 1.0) -> float:
    """A value spread evenly on the log scale; a skew above 1 makes high values rarer."""
    return float(low * (high / low) ** (rng.random() ** skew))


def apply_along_axes(values: NDArray[Any], matrices: Sequence[Floats]) -> Floats:
    """Multiply the z, y and x axes of `values` by one matrix each."""
    along_z, along_y, along_x = (matrix.astype(np.float32) for matrix in matrices)
    planes = along_z @ values.astype(np.float32).reshape(len(values), -1)
    result: Floats = along_y @ planes.reshape(-1, *values.shape[1:]) @ along_x.T
    return result


def _gaussian_rows(positions: Floats, length: int, sigma: float) -> Floats:
    rows = np.exp(-0.5 * ((positions[:, None] - np.arange(length)) / sigma) ** 2)
    result: Floats = np.where(rows > 1e-4, rows, 0)
    return result


def blur(values: Floats, sigma_voxels: ArrayLike) -> Floats:
    """Gaussian blur that keeps the level at the array's faces."""
    sigmas = np.broadcast_to(sigma_voxels, 3)
    rows = [
        _gaussian_rows(np.arange(float(length)), length, sigma)
        for length, sigma in zip(values.shape, sigmas, strict=True)
    ]
    return apply_along_axes(values, [row / row.sum(1, keepdims=True) for row in rows])


def resample(values: NDArray[Any], positions: Sequence[Floats]) -> Floats:
    """Values at voxel `positions` along each axis: linear, averaged when coarser, zero outside."""
    box, matrices = [], []
    for at, length in zip(positions, values.shape, strict=True):
        reach = max(1.0, float(np.ptp(at[:2])))
        near = np.arange(np.floor(at.min() - reach), np.ceil(at.max() + reach) + 1)
        rows = np.maximum(0, reach - np.abs(at[:, None] - near))
        inside = (near >= 0) & (near < length)
        if not inside.any():
            return np.zeros([len(at) for at in positions], np.float32)
        box.append(slice(int(near[inside][0]), int(near[inside][-1]) + 1))
        matrices.append((rows / rows.sum(1, keepdims=True))[:, inside])
    return apply_along_axes(values[tuple(box)], matrices)


def smooth_noise(rng: Generator, shape: Sequence[int], grain_voxels: ArrayLike) -> Floats:
    """A Gaussian random field of unit variance whose blobs are about one grain wide."""
    matrices = []
    for length, grain in zip(shape, np.broadcast_to(grain_voxels, 3), strict=True):
        knots = np.arange(length) / grain + 1 + rng.random()
        rows = _gaussian_rows(knots, int(knots[-1]) + 3, 0.6)
        matrices.append(rows / np.linalg.norm(rows, axis=1, keepdims=True))
    white = rng.standard_normal([matrix.shape[1] for matrix in matrices], dtype=np.float32)
    return apply_along_axes(white, matrices)


def box_around(low: Floats, high: Floats, shape: Sequence[int]) -> Box:
    """The part of an array between two voxel positions; empty if they lie outside it."""
    starts = np.clip(np.floor(low), 0, shape).astype(int)
    stops = np.clip(np.ceil(high) + 1, 0, shape).astype(int)
    return tuple(map(slice, starts, stops))


def ellipsoid_depth(offsets_mm: Sequence[Floats], radii_mm: Floats, axes: Floats) -> Floats:
    """Approximate depth under an ellipsoid's surface, on the grid that three offset lists span."""
    z, y, x = np.ix_(*(offset.astype(np.float32) for offset in offsets_mm))
    scaled = (axes / radii_mm[:, None]).astype(np.float32)
    squares = [(row[0] * z + row[1] * y + row[2] * x) ** 2 + 1e-6 for row in scaled]
    level = np.sqrt(sum(squares))
    slope = np.sqrt(sum(s / float(r) ** 2 for s, r in zip(squares, radii_mm, strict=True)))
    depth: Floats = (1 - level) * level / slope
    return depth


def axes_along(direction: ArrayLike) -> Floats:
    """Three orthonormal rows, of which the first points along `direction`."""
    first = np.asarray(direction, float) / np.linalg.norm(np.asarray(direction, float))
    basis = np.linalg.qr(np.column_stack([first, np.eye(3)]))[0].T
    return np.vstack([first, basis[1:]])
