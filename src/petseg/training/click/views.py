"""Looks at a scene such as the method takes, but less sure of their place and size."""

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from petseg.delineation.look import FINEST_VOXEL_MM, OPENING_VOXELS_MM, Look
from petseg.delineation.site import Index, Site
from petseg.grid import Array
from petseg.training.closeups.scene import Scene
from petseg.training.phantoms.fields import log_uniform
from petseg.training.pool import Source, View
from petseg.training.warping import knots

_FIRST_LOOKS, _CLOSE_LOOKS, _MISSES, _WITHOUT_CT = 0.24, 0.07, 0.08, 0.33


def source_of(
    rng: Generator, scene: Scene, count: int, stretch: float = 0.0, *, upright: bool = False
) -> Source:
    """Its channels are SUV, HU and the truth."""
    views = [
        view_of(rng, scene, Look.at_click(scene.study.pet, miss, _opening_mm(rng)), on_lesion=False)
        if rng.random() < _MISSES and (miss := _miss(scene, rng))
        else view_of(rng, scene, _look(scene, rng), stretch, upright=upright)
        for _ in range(count)
    ]
    return Source(np.stack(scene.images, dtype=np.float32), views)


def view_of(
    rng: Generator,
    scene: Scene,
    look: Look,
    stretch: float = 0.0,
    *,
    upright: bool = False,
    on_lesion: bool = True,
) -> View:
    grid = look.grid(_axes(rng, stretch, upright=upright or rng.random() < 0.3))
    anchor = grid.to_indices(look.anchor_mm)
    return {
        "knots": knots(rng, grid, scene.truth.grid, rng.uniform(0, 0.3 + 8 * stretch), anchor),
        "anchor": anchor,
        "voxel_mm": look.voxel_mm,
        "peak_suv": look.peak_suv,
        "with_ct": scene.study.ct is not None and rng.random() > _WITHOUT_CT,
        "on_lesion": on_lesion,
    }


def _opening_mm(rng: Generator) -> float:
    return float(rng.choice([OPENING_VOXELS_MM[0], *OPENING_VOXELS_MM]) * np.exp(rng.normal(0, 0.15)))


def _look(scene: Scene, rng: Generator) -> Look:
    pet, fitted, kind = scene.study.pet, scene.look, rng.random()
    candidates = scene.voxels[rng.integers(len(scene.voxels), size=rng.choice([1, 1, 3, 200]))]
    click = tuple(candidates[pet.array[tuple(candidates.T)].argmax()].tolist())
    if kind < _FIRST_LOOKS:
        return Look.at_click(pet, click, _opening_mm(rng))
    if kind < _FIRST_LOOKS + _CLOSE_LOOKS:  # after a look that saw only the hot part of a mass
        return Look.at_click(pet, click, log_uniform(rng, FINEST_VOXEL_MM, fitted.voxel_mm))
    unsure = rng.choice([0.5, 1.5])
    voxel_mm = max(fitted.voxel_mm * np.exp(rng.normal(0, 0.17 * unsure)), 0.9 * FINEST_VOXEL_MM)
    return Look(
        fitted.centre_mm + rng.normal(0, 1.6 * unsure * voxel_mm, 3),
        voxel_mm,
        pet.grid.to_mm(click) if rng.random() < 0.55 else fitted.anchor_mm + rng.normal(0, voxel_mm / 2, 3),
        fitted.peak_suv * (log_uniform(rng, 0.6, 1.4) if rng.random() < 0.1 else 1),
    )


def _miss(scene: Scene, rng: Generator) -> Index | None:
    """A click on plain background, well away from the lesion."""
    pet = scene.study.pet
    click = tuple(rng.integers(pet.grid.shape).tolist())
    near = Site(scene.study, click).box_around(click, 15)
    return click if pet.array[near].max() < 1.8 and not scene.truth.array[near].any() else None


def _axes(rng: Generator, stretch: float, *, upright: bool) -> Array:
    turn = Rotation.from_rotvec(rng.normal(0, 0.15 if upright or rng.random() < 0.9 else 2, 3))
    if not upright:
        turn = Rotation.from_rotvec([0, 0, rng.uniform(0, 2 * np.pi)]) * turn
    return turn.as_matrix()[::-1] * (rng.choice([-1, 1], 3) * np.exp(rng.normal(0, stretch, 3)))[:, None]
