"""Random textures and lumps on a small grid."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.spatial.transform import Rotation

from petseg.grid import Array, Grid, Shape
from petseg.training.phantoms.fields import FWHM_PER_SIGMA

ACROSS = np.array([0, 1, 1])
"""Keeps a direction within a transverse plane."""
_BANK_SIDE = 64
_GRAINS_VOXELS = np.array([0.5, 0.8, 1.3, 2, 3, 5, 8])


@dataclass(frozen=True)
class Canvas:
    """Positions are millimetres from the first voxel, in the array's order."""

    grid: Grid
    rng: Generator

    @classmethod
    def of(cls, rng: Generator, size_mm: Array, spacing_mm: Array) -> Self:
        return cls(Grid(tuple((size_mm / spacing_mm).astype(int).tolist()), tuple(spacing_mm.tolist())), rng)

    @property
    def size_mm(self) -> Array:
        return np.multiply(self.grid.shape, self.grid.spacing_mm)

    def texture(self, grain_mm: float) -> Array:
        """Smooth noise of unit variance."""
        grain = np.abs(np.log(_GRAINS_VOXELS * np.mean(self.grid.spacing_mm) / grain_mm)).argmin()
        bank = _bank(float(_GRAINS_VOXELS[grain]), tuple(side // _BANK_SIDE + 2 for side in self.grid.shape))
        starts = self.rng.integers(_BANK_SIDE, size=3)
        return bank[tuple(map(slice, starts, starts + self.grid.shape))] * np.float32(
            self.rng.choice([-1, 1])
        )

    def fibres(self, grain_mm: float) -> Array:
        """The same, drawn out along the body's axis."""
        return 0.92 * self.texture(grain_mm)[:1] + 0.4 * self.texture(2 * grain_mm)

    def unevenness(self, radius_mm: float, spread: float) -> Array:
        """A factor around 1 for the uptake of a lesion of this size."""
        return np.exp(spread * np.clip(self.texture(radius_mm * self.rng.uniform(0.15, 0.5)), -2.2, 2.2))

    def depth_mm(self, centre_mm: Array, radii_mm: Array, roughness: float = 0, tilt: float = 3) -> Array:
        """Roughly how far each voxel lies inside a rough ellipsoid that is turned by about `tilt` radians."""
        turn = Rotation.from_rotvec(self.rng.normal(0, [3, 0, 0])) * Rotation.from_rotvec(
            self.rng.normal(0, tilt, 3)
        )
        axes = zip(np.indices(self.grid.shape, sparse=True), self.grid.spacing_mm, centre_mm, strict=True)
        z, y, x = ((index * mm - centre).astype(np.float32) for index, mm, centre in axes)
        rows = (turn.as_matrix().T / radii_mm[:, None]).astype(np.float32)
        radius = np.sqrt(sum(np.square(a * z + b * y + c * x) for a, b, c in rows))
        least_mm = float(radii_mm.min())
        if roughness:
            radius += roughness * self.texture(least_mm * self.rng.uniform(0.3, 0.6))
        return (1 - radius) * least_mm

    def filled(self, depth_mm: Array) -> Array:
        """The share of each voxel that is inside."""
        return np.clip(0.5 + depth_mm / float(np.mean(self.grid.spacing_mm)), 0, 1)

    def blurred(self, array: Array, fwhm_mm: float) -> Array:
        sigmas = fwhm_mm / FWHM_PER_SIGMA / np.array(self.grid.spacing_mm)
        return ndimage.gaussian_filter(array, sigmas, truncate=2.5)

    def direction(self, within: Array | float = 1) -> Array:
        vector = self.rng.normal(size=3) * within
        return vector / np.linalg.norm(vector)


def painted(image: Array, share: Array, value: Array | float) -> Array:
    return image + share * (value - image)


@cache
def _bank(grain_voxels: float, repeats: Shape) -> Array:
    white = np.random.default_rng(round(10 * grain_voxels)).standard_normal((_BANK_SIDE,) * 3, np.float32)
    smooth = ndimage.gaussian_filter(white, grain_voxels, mode="wrap")
    return np.tile((smooth - smooth.mean()) / smooth.std(), repeats)
