"""nnU-Net's grid of sliding windows and their Gaussian weights."""

from collections.abc import Iterator
from itertools import product
from math import ceil

import numpy as np

from petseg.grid import Array, Box, Shape

Window = tuple[int, ...]
"""Its place in the grid of windows, counted along (z, y, x)."""

_SIGMAS_A_WINDOW = 8


class Tiling:
    def __init__(self, shape: Shape, window: Shape, step: float) -> None:
        self.shape, self.window, self.step = shape, window, step
        self.starts = [_starts(length, side, step) for length, side in zip(shape, window, strict=True)]
        self.bells = [_bells(*axis) for axis in zip(self.starts, shape, window, strict=True)]
        self.weights = [(bell / bell.sum(axis=1, keepdims=True)).astype(np.float32) for bell in self.bells]
        """A (voxel, window) matrix an axis. A window's share of a voxel is a product of three entries."""

    @property
    def counts(self) -> Shape:
        return tuple(map(len, self.starts))

    def __iter__(self) -> Iterator[Window]:
        return product(*map(range, self.counts))

    def box(self, window: Window) -> Box:
        """It reaches past a scan that is smaller than a window."""
        corner = [int(starts[index]) for starts, index in zip(self.starts, window, strict=True)]
        return tuple(slice(start, start + side) for start, side in zip(corner, self.window, strict=True))

    def share(self, window: Window, box: Box) -> list[Array]:
        """The window's weights along each axis of a box, shaped to broadcast."""
        return list(np.ix_(*(axis[side, i] for axis, side, i in zip(self.weights, box, window, strict=True))))

    def overlap(self, one: Window, other: Window) -> bool:
        return all(
            abs(starts[i] - starts[j]) < side
            for starts, side, i, j in zip(self.starts, self.window, one, other, strict=True)
        )

    def touching(self, voxels: Array) -> list[Window]:
        """The windows that hold any of the voxels."""
        return list(self._descend(voxels, (), sparing=False))

    def covering(self, voxels: Array) -> list[Window]:
        """Few windows that hold all of the voxels."""
        return list(self._descend(voxels, (), sparing=True))

    def _descend(self, voxels: Array, chosen: Window, sparing: bool) -> Iterator[Window]:
        axis = len(chosen)
        if axis == len(self.shape):
            yield chosen
            return
        starts, side = self.starts[axis], self.window[axis]
        for index, start in enumerate(starts):
            held = (voxels[:, axis] >= start) & (voxels[:, axis] < start + side)
            next_would_do = index + 1 < len(starts) and not (voxels[:, axis] < starts[index + 1]).any()
            if held.any() and not (sparing and next_would_do):
                yield from self._descend(voxels[held], (*chosen, index), sparing)
                voxels = voxels[~held] if sparing else voxels


def _starts(length: int, side: int, step: float) -> Array:
    if length <= side:
        return np.array([-((side - length) // 2)])
    gaps = ceil((length - side) / (side * step))
    return np.round((length - side) / gaps * np.arange(gaps + 1)).astype(int)


def _bells(starts: Array, length: int, side: int) -> Array:
    offsets = np.arange(length)[:, None] - starts
    bell = np.exp(-0.5 * ((offsets - side // 2) * _SIGMAS_A_WINDOW / side) ** 2)
    bell[(offsets < 0) | (offsets >= side)] = 0
    return bell
