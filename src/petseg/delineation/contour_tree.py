"""The regions between a PET's saddles and peaks, and how alike two of them are (Cui's equation 8)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from petseg.grid import Array

_CONTOURS = 20
"""A peak that does not rise one contour, 5 % of the maximum, above its saddle is noise."""


@dataclass(frozen=True)
class ContourTree:
    regions: Array
    """Each voxel's region; 0 is the root, which surrounds all others."""
    parents: list[int]
    mean_suvs: Array

    @classmethod
    def of(cls, suv: Array) -> Self:
        regions, parents = np.zeros(suv.shape, int), [0]
        step = suv.max() / _CONTOURS
        for level in step * np.arange(1, _CONTOURS - 1):
            labels, _ = ndimage.label(suv >= level)
            above = suv >= level + step
            hills, first_voxels = np.unique(labels[above], return_index=True)
            homes = regions[above][first_voxels]
            for hill, home in zip(hills, homes, strict=True):
                if np.count_nonzero(homes == home) > 1:  # the contour has split at a saddle
                    regions[labels == hill] = len(parents)
                    parents.append(int(home))
        sums, counts = (np.bincount(regions.ravel(), each, len(parents)) for each in (suv.ravel(), None))
        return cls(regions, parents, np.maximum(sums / np.maximum(counts, 1), 1e-3))

    def likeness_to(self, seeds: Array) -> Array:
        """Delta: the ratios of mean SUV on the way from a voxel's region, over the lowest region that
        includes both, to the region that holds most of the seeds."""
        home = int(np.bincount(self.regions[seeds]).argmax())
        around_home = set(self._ancestors(home))
        likeness = []
        for region in range(len(self.parents)):
            shared = next(each for each in self._ancestors(region) if each in around_home)
            likeness.append(self._ratio(region, shared) * self._ratio(shared, home))
        return np.array(likeness)[self.regions]

    def _ancestors(self, region: int) -> list[int]:
        line = [region]
        while line[-1]:
            line.append(self.parents[line[-1]])
        return line

    def _ratio(self, first: int, second: int) -> float:
        low, high = sorted(self.mean_suvs[[first, second]])
        return low / high
