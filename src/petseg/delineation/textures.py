"""First-order and co-occurrence features of the 3 x 3 window around every voxel, in one view's planes."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from petseg.grid import Array

BIN_SUV = 0.25
# The 20 pairs of cells in a window that touch by a side or a corner.
_FIRST, _SECOND = np.array(
    [(a, b) for a in range(9) for b in range(a) if abs(a // 3 - b // 3) <= 1 and abs(a % 3 - b % 3) <= 1]
).T


class _Windows:
    def __init__(self, suv: Array, view: int) -> None:
        plane = [axis for axis in range(3) if axis != view]
        padded = np.pad(suv, [(int(axis != view),) * 2 for axis in range(3)], "edge")
        cells = sliding_window_view(padded, (3, 3), plane).reshape(-1, 9)  # type: ignore[call-overload]
        self.suv: Array = np.ascontiguousarray(cells.T, np.float32)

    @cached_property
    def bins(self) -> Array:
        return np.floor(self.suv / BIN_SUV) + 1

    @cached_property
    def gaps(self) -> Array:
        return np.abs(self.bins[_FIRST] - self.bins[_SECOND])

    @cached_property
    def sums(self) -> Array:
        return self.bins[_FIRST] + self.bins[_SECOND]

    @cached_property
    def shares(self) -> Array:
        """For each cell, the share of its window that is in the same bin."""
        return (self.bins[:, None] == self.bins).mean(axis=0, dtype=np.float32)


FEATURES: dict[str, Callable[[_Windows], Array]] = {
    "centre": lambda window: window.suv[4],
    "mean": lambda window: window.suv.mean(axis=0),
    "median": lambda window: np.median(window.suv, axis=0),
    "minimum": lambda window: window.suv.min(axis=0),
    "maximum": lambda window: window.suv.max(axis=0),
    "range": lambda window: np.ptp(window.suv, axis=0),
    "variance": lambda window: window.suv.var(axis=0),
    "energy": lambda window: np.square(window.suv).sum(axis=0),
    "entropy": lambda window: -np.log2(window.shares).mean(axis=0),
    "uniformity": lambda window: window.shares.mean(axis=0),
    "contrast": lambda window: np.square(window.gaps).mean(axis=0),
    "difference average": lambda window: window.gaps.mean(axis=0),
    "inverse difference": lambda window: (1 / (1 + window.gaps)).mean(axis=0),
    "joint average": lambda window: window.sums.mean(axis=0) / 2,
    "autocorrelation": lambda window: (window.bins[_FIRST] * window.bins[_SECOND]).mean(axis=0),
    "cluster tendency": lambda window: window.sums.var(axis=0),
}


def textures(suv: Array, view: int, names: Sequence[str]) -> Array:
    """(voxel, feature), for the planes across the axis `view`."""
    windows = _Windows(suv, view)
    return np.stack([FEATURES[name](windows) for name in names], axis=1)
