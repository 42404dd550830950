"""The part of a patient that one scan or one training window shows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from petseg.training.phantoms.body import Body
from petseg.training.phantoms.fields import Floats, resample


@dataclass(frozen=True)
class View:
    """A grid laid over a patient. A negative step mirrors that axis."""

    centre_mm: Floats
    shape: tuple[int, ...]
    step_mm: Floats

    def positions(self, voxel_mm: float, shift_mm: Floats | float = 0) -> list[Floats]:
        """Along each axis, where the grid lies in an array with voxels of `voxel_mm`."""
        axes = zip(self.centre_mm + shift_mm, self.shape, self.step_mm, strict=True)
        return [(at + (np.arange(n) - (n - 1) / 2) * step) / voxel_mm for at, n, step in axes]

    def voxels(self, points_mm: Floats) -> Floats:
        """Where points fall on the grid."""
        voxels: Floats = (points_mm - self.centre_mm) / self.step_mm + (np.array(self.shape) - 1) / 2
        return voxels

    def contains(self, points_mm: Floats) -> NDArray[np.bool_]:
        """Which points lie inside."""
        half_mm = np.abs(self.step_mm) * self.shape / 2
        return np.asarray((np.abs(points_mm - self.centre_mm) < half_mm).all(axis=-1))


@dataclass
class Scene:
    """Unblurred activity with its labels; `lesion` is each voxel's share of the true outline."""

    spacing_mm: Floats
    suv: Floats
    density: Floats
    labels: NDArray[np.uint8]
    lesion: Floats


def look_at(body: Body, view: View, spacing_mm: Floats) -> Scene:
    """Sample a body. Where `spacing_mm` differs from the view's step, the patient changes size."""
    positions = view.positions(body.voxel_mm)
    labels = body.labels
    for axis, at in enumerate(positions):
        labels = labels.take(np.rint(at).astype(int), axis, mode="clip")
    suv = resample(body.suv, positions)
    density = resample(body.density, positions)
    return Scene(spacing_mm, suv, density, labels * (suv > 0), np.zeros_like(suv))
