"""One lesion in its surroundings, generated or real."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from petseg.delineation.look import Look
from petseg.grid import Array, Grid
from petseg.study import Study
from petseg.training.closeups.shapes import Canvas
from petseg.training.phantoms.fields import log_uniform
from petseg.volume import Volume


@dataclass(frozen=True)
class Scene:
    study: Study
    truth: Volume
    """Boolean, on the PET's grid."""

    @classmethod
    def of(cls, grid: Grid, suv: Array, hu: Array | None, truth: Array) -> Self:
        return cls(Study(Volume(suv, grid), None if hu is None else Volume(hu, grid)), Volume(truth, grid))

    @property
    def images(self) -> tuple[Array, Array, Array]:
        """SUV, HU and truth, of a scene that has all on one grid."""
        pet, ct = self.study.pet, self.study.ct
        return pet.array, ct.array if ct else np.zeros_like(pet.array), self.truth.array

    @cached_property
    def look(self) -> Look:
        return Look.fitted(self.truth, float(self.study.pet.array[self.truth.array].max()))

    @cached_property
    def voxels(self) -> Array:
        return np.argwhere(self.truth.array)


def scanned(canvas: Canvas, suv: Array, hu: Array, truth: Array) -> Scene:
    rng = canvas.rng
    noise = log_uniform(rng, 0.04, 0.25) * np.sqrt(np.maximum(suv, 0)) * canvas.texture(rng.uniform(1.5, 3.5))
    hu = hu + rng.uniform(2, 14) * canvas.texture(1)
    return Scene.of(canvas.grid, np.maximum(suv + noise, 0).astype(np.float32), hu.astype(np.float32), truth)
