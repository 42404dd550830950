"""Real tumours as training material: in their own surroundings, or grafted into a phantom."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.spatial.transform import Rotation

from petseg.training.phantoms.fields import Floats, box_around, log_uniform, resample
from petseg.training.phantoms.lesions import Lesion, implant
from petseg.training.phantoms.scene import Scene, View
from petseg.training.phantoms.tissues import Organ

_BODY_SUV = 0.12


@dataclass(frozen=True)
class RealTumour:
    """A crop of a real scan on cubic voxels; `cover` is each voxel's share of the outline."""

    voxel_mm: float
    suv: Floats
    density: Floats
    cover: Floats

    @property
    def centre_mm(self) -> Floats:
        centre: Floats = np.argwhere(self.cover > 0.5).mean(0) * self.voxel_mm
        return centre

    @property
    def radius_mm(self) -> float:
        """Of a ball with the same volume."""
        return float(self.voxel_mm * (self.cover.sum() * 0.75 / np.pi) ** (1 / 3))

    def turned(self, rng: Generator) -> Self:
        """At any angle about the body's axis and a little tilted, in a box of the same size."""
        turn = Rotation.from_rotvec([rng.uniform(0, 2 * np.pi), 0, 0]) * Rotation.from_rotvec(
            rng.normal(0, 0.15, 3)
        )
        centre = self.centre_mm / self.voxel_mm
        images = (
            ndimage.affine_transform(
                image, turn.as_matrix(), centre - turn.apply(centre), order=1, mode="nearest"
            )
            for image in (self.suv, self.density, self.cover)
        )
        return type(self)(self.voxel_mm, *images)

    def scene(self, view: View, spacing_mm: Floats) -> Scene:
        """The crop as it was scanned, so it needs no further blur or noise."""
        positions = view.positions(self.voxel_mm)
        suv, density, cover = (resample(image, positions) for image in (self.suv, self.density, self.cover))
        labels = np.select([cover > 0.5, suv > _BODY_SUV], [Organ.LESION, Organ.SOFT_TISSUE], Organ.AIR)
        return Scene(spacing_mm, suv, density, labels.astype(np.uint8), cover)


def graft(rng: Generator, scene: Scene, tumour: RealTumour, lesion: Lesion, fwhm_mm: float) -> None:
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
    uptake = resample(tumour.suv, positions) * log_uniform(rng, 0.6, 1.6) + 0.01
    implant(rng, scene, box, resample(tumour.cover, positions), uptake, fwhm_mm)
