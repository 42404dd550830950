"""Cutting turned and bent windows from images on the training device, and disturbing their values."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from petseg.grid import Array, Grid, Shape
from petseg.training.chance import Chance

_KNOTS = 5
_LATTICE = np.moveaxis(np.indices((_KNOTS,) * 3), 0, -1) / (_KNOTS - 1)


def knots(rng: Generator, window: Grid, source: Grid, bend_voxels: float, pinned: Array) -> Array:
    """Where a lattice over the window lies in the source. Its voxel `pinned` is not moved by the bend."""
    last = np.subtract(window.shape, 1)
    bend = rng.normal(0, bend_voxels, _LATTICE.shape)
    nearness = np.maximum(1 - np.abs((pinned / last * (_KNOTS - 1))[:, None] - np.arange(_KNOTS)), 0)
    bend -= np.einsum("i,j,k,ijkc", *nearness, bend)
    indices = source.to_indices(window.to_mm(_LATTICE * last + bend))
    # torch counts x first, and from -1 to 1.
    return np.moveaxis(2 * indices / np.maximum(np.subtract(source.shape, 1), 1) - 1, -1, 0)[::-1]


def warped(images: Sequence[Tensor], knots: Tensor, shape: Shape, mode: str = "bilinear") -> Tensor:
    """(channel, window, z, y, x). Past an image its edge goes on."""
    places = functional.interpolate(knots, shape, mode="trilinear", align_corners=True).movedim(1, -1)
    windows = [
        functional.grid_sample(image[None].float(), place, mode, "border", align_corners=True)
        for image, place in zip(images, places.split(1), strict=True)
    ]
    return torch.cat(windows).movedim(1, 0)


def smoothed(values: Tensor) -> Tensor:
    """The mean of each voxel's 27 neighbours."""
    return functional.avg_pool3d(values[:, None], 3, 1, 1, count_include_pad=False)[:, 0]


def grainy(suv: Tensor, spread: Tensor, chance: Chance) -> Tensor:
    """With log-normal noise that keeps the mean."""
    return suv * (spread * chance.normal(1, suv.shape[1:]) - spread.square() / 2).exp()


def another_pet(suv: Tensor, chance: Chance) -> Tensor:
    """Sharper or noisier, since interpolation has made every window smoother than a scan can be."""
    sharpness = chance.uniform(0, 1.2) * chance.happens(0.3)
    suv = torch.maximum(suv + sharpness * (suv - smoothed(suv)), suv / 3).clamp(min=0)
    return grainy(suv, chance.uniform(-0.05, 0.13).clamp(min=0) / (suv + 0.15) ** 0.4, chance)


def another_ct(hu: Tensor, chance: Chance) -> Tensor:
    """Another calibration and dose, and the shading of beam hardening."""
    shading = chance.normal(7) + chance.uniform(0, 7) * chance.field(hu.shape[1:], 6)
    return hu * chance.uniform(0.88, 1.12) + shading + chance.uniform(0, 12) * chance.normal(1, hu.shape[1:])
