"""From a scene to one training window: a look such as the method takes, disturbed."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.spatial.transform import Rotation

from petseg.delineation.look import FINEST_VOXEL_MM, FIRST_VOXEL_MM, Look, sampled
from petseg.delineation.site import Index, Site, box_under
from petseg.grid import Array, Grid, bounding_box
from petseg.study import Study
from petseg.training.click.scenes import Scene
from petseg.training.phantoms.fields import log_uniform

_FIRST_LOOKS, _MISSES, _WITHOUT_CT = 0.24, 0.04, 0.25
_SMEARED, _MASS_VOXEL_MM = 0.3, 3.5


def example(scene: Scene, rng: Generator, real: bool = False) -> tuple[Array, Array]:
    """The network's channels, and the share of each voxel that is lesion."""
    if rng.random() < _MISSES and (miss := _miss(scene, rng)):
        return empty_example(scene.study, Look.at_click(scene.study.pet, miss), rng)
    look = _look(scene, rng)
    grid = look.grid(_axes(rng, stretch=0.13 if real else 0.0))
    study = _recropped(scene, rng) if real else scene.study
    suv, hu = _images(study, grid, rng)
    if real:
        gain, power = np.exp(rng.normal([0, -0.08], [0.25, 0.2]))
        suv, peak_suv = gain * np.maximum(suv, 0) ** power, gain * max(look.peak_suv, 0) ** power
        look = replace(look, peak_suv=peak_suv)
        hu = None if hu is None else hu * rng.uniform(0.85, 1.15) + rng.normal(0, 6)
    if hu is not None and look.voxel_mm > _MASS_VOXEL_MM and rng.random() < _SMEARED:
        suv = ndimage.gaussian_filter(suv, rng.uniform(1, 2.5))  # or the network never learns to read the CT
    truth = sampled(scene.truth.with_array(scene.truth.array.view(np.uint8)), grid)
    return look.channels(grid, suv, hu), truth[None]


def empty_example(study: Study, look: Look, rng: Generator) -> tuple[Array, Array]:
    grid = look.grid(_axes(rng, stretch=0))
    return look.channels(grid, *_images(study, grid, rng)), np.zeros((1, *grid.shape), np.float32)


def _images(study: Study, grid: Grid, rng: Generator) -> tuple[Array, Array | None]:
    hu = sampled(study.ct, grid) if study.ct and rng.random() > _WITHOUT_CT else None
    return sampled(study.pet, grid), hu


def _look(scene: Scene, rng: Generator) -> Look:
    pet, fitted = scene.study.pet, scene.look
    candidates = scene.voxels[rng.integers(len(scene.voxels), size=rng.choice([1, 1, 3, 200]))]
    click = tuple(candidates[pet.array[tuple(candidates.T)].argmax()].tolist())
    if rng.random() < _FIRST_LOOKS:
        return Look.at_click(pet, click, FIRST_VOXEL_MM * np.exp(rng.normal(0, 0.15)))
    unsure = rng.choice([0.5, 1.5])
    voxel_mm = max(fitted.voxel_mm * np.exp(rng.normal(0, 0.15 * unsure)), 0.9 * FINEST_VOXEL_MM)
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
    near = Site(scene.study, click).box_around(click, 12)
    plain = pet.array[near].max() < 2.2 * max(float(np.median(pet.array)), 0.5)
    return click if plain and not scene.truth.array[near].any() else None


def _axes(rng: Generator, stretch: float) -> Array:
    tilt = rng.normal(0, 0.2 if rng.random() < 0.8 else 2, 3)
    turn = Rotation.from_rotvec([0, 0, rng.uniform(0, 2 * np.pi)]) * Rotation.from_rotvec(tilt)
    return turn.as_matrix()[::-1] * (rng.choice([-1, 1], 3) * np.exp(rng.normal(0, stretch, 3)))[:, None]


def _recropped(scene: Scene, rng: Generator) -> Study:
    """Training scans are often cut at a fixed margin around the tumour, which would give its size away."""
    tight = bounding_box(scene.truth.array) or ()
    box = tuple(
        slice(
            int(side.start * rng.uniform(0, 0.9) * cut),
            size - int((size - side.stop) * rng.uniform(0, 0.9) * cut),
        )
        for side, size, cut in zip(tight, scene.truth.grid.shape, rng.random(3) < 0.5, strict=True)
    )
    pet, ct = scene.study.pet.cropped(box), scene.study.ct
    return Study(pet, ct and ct.cropped(box_under(pet.grid, ct.grid)))
