"""What the click network sees: a small cube whose voxel size follows the lesion's size."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from petseg.delineation.site import COLD_SUV, Index, climb, highest
from petseg.grid import Array, Grid
from petseg.models.card import Channel
from petseg.volume import Volume

SIDE = 32
FIRST_VOXEL_MM = 5.0
FINEST_VOXEL_MM = 2.0
CHANNELS = (
    Channel(source="pet"),  # relative to the lesion's peak
    Channel(source="pet"),  # log SUV
    Channel(source="ct", optional=True),  # soft tissue
    Channel(source="ct", optional=True),  # air or body
    Channel(source="tumor_clicks"),  # nearness to the anchor
    Channel(source="tumor_clicks"),  # the voxel size
)


@dataclass(frozen=True)
class Look:
    centre_mm: Array
    voxel_mm: float
    anchor_mm: Array
    """A point in the lesion that is meant."""
    peak_suv: float

    @classmethod
    def at_click(cls, pet: Volume, click: Index, voxel_mm: float = FIRST_VOXEL_MM) -> Self:
        point_mm = pet.grid.to_mm(click)
        return cls(point_mm, voxel_mm, point_mm, float(pet.array[climb(pet.array, click)]))

    @classmethod
    def fitted(cls, lesion: Volume, peak_suv: float) -> Self:
        """The look that a lesion fills, anchored at its innermost point. It owes nothing to a click."""
        indices = np.argwhere(lesion.array)
        low, high = indices.min(axis=0), indices.max(axis=0)
        longest_mm = float(((high - low + 1) * lesion.grid.spacing_mm).max())
        tight = np.pad(lesion.array[tuple(map(slice, low, high + 1))], 1)
        innermost = low - 1 + highest(ndimage.distance_transform_edt(tight, lesion.grid.spacing_mm))
        voxel_mm = max(FINEST_VOXEL_MM, (1.25 * longest_mm + 16) / SIDE)
        return cls(lesion.grid.to_mm((low + high) / 2), voxel_mm, lesion.grid.to_mm(innermost), peak_suv)

    def grid(self, axes: Array | None = None) -> Grid:
        """The window. Training turns and stretches it through `axes`, a row an array axis."""
        steps_mm = self.voxel_mm * (np.eye(3)[::-1] if axes is None else axes)
        return Grid.from_steps((SIDE,) * 3, steps_mm, self.centre_mm - (SIDE - 1) / 2 * steps_mm.sum(axis=0))

    def channels(self, grid: Grid, suv: Array, hu: Array | None) -> Array:
        inputs = np.zeros((len(CHANNELS), *grid.shape), np.float32)
        inputs[0] = 3 * np.clip(suv / max(self.peak_suv, COLD_SUV), 0, 1.5) - 1
        inputs[1] = np.log(np.clip(suv, 0, 60) + 0.3)
        if hu is not None:
            inputs[2] = np.tanh((hu - 20) / 70)
            inputs[3] = np.clip(1 + hu / 500, -1, 1)
        offsets = zip(np.ogrid[:SIDE, :SIDE, :SIDE], grid.to_indices(self.anchor_mm), strict=True)
        inputs[4] = 3 * np.exp(-np.sqrt(sum((axis - anchor) ** 2 for axis, anchor in offsets)) / 6)
        inputs[5] = 2 * np.log(self.voxel_mm / 4)
        return inputs


def sampled(volume: Volume, grid: Grid) -> Array:
    """Values on a window, at a cost that is the window's alone. Past the image its edge goes on."""
    matrix = (grid.steps_mm @ np.linalg.inv(volume.grid.steps_mm)).T
    first = volume.grid.to_indices(grid.origin_mm)
    if min(grid.spacing_mm) <= 2 * min(volume.grid.spacing_mm):
        return ndimage.affine_transform(volume.array, matrix, first, grid.shape, np.float32, 1, "nearest")
    # Much finer voxels, a CT's above all, are averaged from eight points, to calm their noise.
    doubled = tuple(2 * side for side in grid.shape)
    first = first - matrix.sum(axis=1) / 4
    fine = ndimage.affine_transform(volume.array, matrix / 2, first, doubled, np.float32, 0, "nearest")
    fine = fine[::2] + fine[1::2]
    fine = fine[:, ::2] + fine[:, 1::2]
    return (fine[:, :, ::2] + fine[:, :, 1::2]) / 8
