"""Real tumours as training material: in their own surroundings, or grafted into a phantom."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.random import Generator

from petseg.grid import Grid
from petseg.training.phantoms.fields import Floats, blur, box_around, log_uniform, resample, smooth_noise
from petseg.training.phantoms.lesions import Lesion, implant
from petseg.training.phantoms.scanner import Scanner
from petseg.training.phantoms.scene import Scene, View

BODY_SUV = 0.12
_SOFT_DENSITY = 950
_LEFT_AS_IT_IS = 0.3


@dataclass(frozen=True)
class RealTumour:
    """A crop of a real scan on cubic voxels; `cover` is each voxel's share of the outline."""

    voxel_mm: float
    suv: Floats
    density: Floats
    cover: Floats

    @cached_property
    def centre_mm(self) -> Floats:
        centre: Floats = np.argwhere(self.cover > 0.5).mean(0) * self.voxel_mm
        return centre

    @cached_property
    def radius_mm(self) -> float:
        """Of a ball with the same volume."""
        return float(self.voxel_mm * (self.cover.sum() * 0.75 / np.pi) ** (1 / 3))

    @property
    def grid(self) -> Grid:
        return Grid(self.suv.shape, (self.voxel_mm,) * 3)

    def varied(self, rng: Generator) -> Self:
        """The same outline in the same tissue, filled as another tumour might fill it."""
        if rng.random() < _LEFT_AS_IT_IS:
            return self
        inside, grain = self.cover > 0.5, max(self.radius_mm / self.voxel_mm, 2)
        tissue = self.suv[~inside & (self.suv > BODY_SUV)]
        background = float(np.median(tissue)) if tissue.size else BODY_SUV
        excess = np.maximum(self.suv - background, 0)
        least_gain = np.clip(max(background, 0.6) / (excess[inside].mean() + 1e-3), 0.2, 1)
        patches = smooth_noise(rng, inside.shape, grain * rng.uniform(0.4, 1.2))
        gain = log_uniform(rng, float(least_gain), 2) * np.exp(rng.uniform(0, 0.6) * patches.clip(-2, 2))
        suv, change_hu = self.suv + excess * (gain - 1), self.cover * rng.normal(-2, 9)
        kind, lumps = rng.random(), smooth_noise(rng, inside.shape, grain * rng.uniform(0.5, 1))
        if kind < 0.2:  # a dead core
            depth = blur(self.cover, rng.uniform(5, 12) / self.voxel_mm)
            suv = _cooled(suv, rng.uniform(0.2, 0.9), np.clip(12 * (depth - 0.88) + lumps / 2, 0, 1))
        elif kind < 0.3:  # fat
            fat = self.cover * np.clip(2 * (lumps + rng.normal(0.3, 0.6)), 0, 1)
            suv = _cooled(suv, background * rng.uniform(0.8, 2), blur(fat, 3 / self.voxel_mm))
            change_hu -= fat * rng.uniform(70, 125)
        density = self.density + change_hu * (self.density > _SOFT_DENSITY)
        return replace(self, suv=suv * log_uniform(rng, 0.75, 1.3), density=density)


def _cooled(suv: Floats, level_suv: float, share: Floats) -> Floats:
    """Down to a level where `share` is 1, and on the log scale part of the way elsewhere."""
    return suv * np.minimum(level_suv / (suv + 0.01), 1) ** share


def graft(rng: Generator, scene: Scene, tumour: RealTumour, lesion: Lesion, scanner: Scanner) -> None:
    """Put a real tumour's shape and uptake where `lesion` would grow, at that lesion's size."""
    zoom = lesion.radius_mm / tumour.radius_mm
    reach = np.array(tumour.suv.shape) * tumour.voxel_mm * zoom / scene.spacing_mm / 2
    box = box_around(lesion.centre_voxel - reach, lesion.centre_voxel + reach, scene.suv.shape)
    shape = scene.suv[box].shape
    if min(shape) < 2:
        return
    step_mm = scene.spacing_mm / zoom * rng.choice([-1, 1], 3)
    off_centre = np.array([(side.start + side.stop - 1) / 2 for side in box]) - lesion.centre_voxel
    positions = View(tumour.centre_mm + off_centre * step_mm, shape, step_mm).positions(tumour.voxel_mm)
    uptake = resample(tumour.suv, positions) * log_uniform(rng, 0.5, 1.6) + 0.01
    implant(rng, scene, box, resample(tumour.cover, positions), uptake, scanner)
