"""Between a slice's pixels and closed polygons. Points are (row, column), with pixel centres at integers."""

from collections.abc import Iterable

import numpy as np

from petseg.grid import Array

_JOINS_NO_DIAGONALS = 0.6


def outlines(plane: Array) -> list[Array]:
    """One polygon for each island, along its pixels' edges, so that it has exactly their area.

    A hole joins its island through a channel of no width: DICOM's keyhole, which all readers fill alike.
    """
    from contourpy import FillType, contour_generator

    generator = contour_generator(z=np.pad(plane, 1), fill_type=FillType.OuterOffset)
    polygons = []
    for points, offsets in zip(*generator.filled(_JOINS_NO_DIAGONALS, 2), strict=True):
        outer, *holes = (_pixel_corners(ring[:, ::-1]) - 1 for ring in np.split(points, offsets[1:-1]))
        polygons.append(_without_straight_runs(_with_keyholes(outer, holes)))
    return polygons


def filled(polygons: Iterable[Array], shape: tuple[int, ...]) -> Array:
    """The pixels whose centres lie inside an odd number of the polygons."""
    edges = np.concatenate([np.hstack([polygon, np.roll(polygon, -1, axis=0)]) for polygon in polygons])
    first, last = np.sort(np.ceil(edges[:, ::2]).clip(0, shape[0]).astype(int), axis=1).T
    counts = last - first
    rows = np.repeat(last - counts.cumsum(), counts) + np.arange(counts.sum())
    row, column, next_row, next_column = np.repeat(edges, counts, axis=0).T
    crossings = column + (rows - row) / (next_row - row) * (next_column - column)
    flips = np.zeros((shape[0], shape[1] + 1), np.uint8)
    np.bitwise_xor.at(flips, (rows, np.ceil(crossings).clip(0, shape[1]).astype(int)), 1)
    return np.bitwise_xor.accumulate(flips, axis=1)[:, :-1]


def _pixel_corners(ring: Array) -> Array:
    """Each step of a marching-squares ring passes the corner that four pixels share."""
    return np.floor((ring[:-1] + ring[1:]) / 2) + 0.5


def _with_keyholes(outer: Array, holes: list[Array]) -> Array:
    """From the highest hole down, so that a channel cut straight up meets only what is already joined."""
    from_top = (np.roll(hole, -np.lexsort(hole.T[::-1])[0], axis=0) for hole in holes)
    for hole in sorted(from_top, key=lambda hole: hole[0, 0]):
        above = np.flatnonzero((outer[:, 1] == hole[0, 1]) & (outer[:, 0] <= hole[0, 0]))
        gate = above[outer[above, 0].argmax()]
        outer = np.concatenate([outer[: gate + 1], hole, hole[:1], outer[gate:]])
    return outer


def _without_straight_runs(polygon: Array) -> Array:
    heading = np.sign(np.roll(polygon, -1, axis=0) - polygon)
    return polygon[(heading != np.roll(heading, 1, axis=0)).any(axis=1)]
