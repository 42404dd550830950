"""The one costly pass: label both masks, and count what each pair of lesions shares."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from petseg.grid import Array, Grid, bounding_box
from petseg.lesions import label_lesions
from petseg.volume import Volume


@dataclass(frozen=True, eq=False)
class Lesions:
    """A mask as the list of its foreground voxels, which is short however large the scan."""

    grid: Grid
    voxels: Array
    """Flat indices into the grid, ascending."""
    labels: Array
    """Each voxel's lesion, counted from 0."""

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.labels)

    def centres(self) -> Array:
        """Each lesion's centre of mass, as a fractional (z, y, x) index."""
        indices = np.unravel_index(self.voxels, self.grid.shape)
        return np.column_stack([np.bincount(self.labels, along) / self.sizes for along in indices])


def find_lesions(mask: Volume) -> Lesions:
    box = bounding_box(mask.array)
    if box is None:
        return Lesions(mask.grid, np.zeros(0, int), np.zeros(0, int))
    foreground = np.not_equal(mask.array[box], 0, order="C")
    labels, _ = label_lesions(foreground)
    in_box = np.flatnonzero(foreground)
    indices = np.unravel_index(in_box, foreground.shape)
    in_grid = tuple(along + side.start for along, side in zip(indices, box, strict=True))
    return Lesions(mask.grid, np.ravel_multi_index(in_grid, mask.grid.shape), labels[indices] - 1)


@dataclass(frozen=True, eq=False)
class Fates:
    """For each lesion of one mask, how the other mask meets it."""

    lesions: Lesions
    shared: Array
    """How many of its voxels the other mask holds too."""
    best_iou: Array
    """Its highest intersection over union with any one lesion of the other mask."""

    @property
    def untouched_ml(self) -> float:
        return int(self.lesions.sizes[self.shared == 0].sum()) * self.lesions.grid.voxel_ml


def meet(first: Lesions, second: Lesions) -> tuple[Fates, Fates]:
    _, in_first, in_second = np.intersect1d(
        first.voxels, second.voxels, assume_unique=True, return_indices=True
    )
    # Only pairs that touch are listed: a full table of 5,000 x 5,000 lesions would be nearly all zeros.
    table_shape = (len(first.sizes) + 1, len(second.sizes) + 1)
    pairs, shared = np.unique_counts(
        np.ravel_multi_index((first.labels[in_first], second.labels[in_second]), table_shape)
    )
    of_first, of_second = np.unravel_index(pairs, table_shape)
    iou = shared / (first.sizes[of_first] + second.sizes[of_second] - shared)
    return _fates(first, of_first, shared, iou), _fates(second, of_second, shared, iou)


def _fates(lesions: Lesions, lesion_of_pair: Array, shared: Array, iou: Array) -> Fates:
    best_iou = np.zeros(len(lesions.sizes))
    np.maximum.at(best_iou, lesion_of_pair, iou)
    return Fates(lesions, np.bincount(lesion_of_pair, shared, len(lesions.sizes)), best_iou)
