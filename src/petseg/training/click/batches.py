"""What the click network learns from, and how a batch is cut from it on the training device."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator

from petseg.delineation.look import FINEST_VOXEL_MM, SIDE, channels, sampled
from petseg.grid import Grid, bounding_box
from petseg.inference.device import Device
from petseg.study import AIR_HU
from petseg.training.click.bodies import patient
from petseg.training.click.views import source_of
from petseg.training.closeups.foci import focus, focus_in
from petseg.training.closeups.masses import mass
from petseg.training.closeups.scene import Scene
from petseg.training.loop import Batch
from petseg.training.phantoms.real_tumours import RealTumour
from petseg.training.pool import Draw, Source
from petseg.training.warping import another_ct, another_pet, smoothed, warped

# How many scenes of each kind a lot has, and how many views each.
_FOCI, _MASSES, _REAL, _FOCI_IN_REAL = (24, 10), (24, 16), (22, 28), (3, 10)
_FINER_THAN_ITS_LOOK = 1.6
_SMEARED, _MASS_VOXEL_MM = 0.15, 3.5


def lot(real: Sequence[RealTumour], rng: Generator) -> list[Source]:
    sources = [source_of(rng, focus(rng), _FOCI[1]) for _ in range(_FOCI[0])]
    sources += [source_of(rng, mass(rng), _MASSES[1], stretch=0.05) for _ in range(_MASSES[0])]
    for number in range(_REAL[0] if real else 0):
        scene = _recropped(real[int(rng.integers(len(real)))].varied(rng), rng)
        sources.append(source_of(rng, scene, _REAL[1], stretch=0.15))
        if number < _FOCI_IN_REAL[0]:
            sources.append(source_of(rng, focus_in(scene, rng), _FOCI_IN_REAL[1]))
    return [*sources, *patient(rng), *patient(rng)]


def on_cubes(scene: Scene) -> RealTumour:
    pet, ct, truth = scene.study.pet, scene.study.ct, scene.truth
    voxel_mm = max(FINEST_VOXEL_MM, scene.look.voxel_mm / _FINER_THAN_ITS_LOOK)
    grid = pet.grid.resized(pet.grid.shape_at((voxel_mm,) * 3))
    density = np.maximum(sampled(ct, grid) - AIR_HU, 0) if ct else np.zeros(grid.shape, np.float32)
    cover = sampled(truth.with_array(truth.array.view(np.uint8)), grid)
    return RealTumour(voxel_mm, np.maximum(sampled(pet, grid), 0), density, cover / cover.max())


def _recropped(tumour: RealTumour, rng: Generator) -> Scene:
    """Training scans are often cut at a fixed margin around the tumour, which would give its size away."""
    truth = tumour.cover > 0.5
    box = tuple(
        slice(
            int(side.start * rng.uniform(0, 0.9) * cut),
            size - int((size - side.stop) * rng.uniform(0, 0.9) * cut),
        )
        for side, size, cut in zip(bounding_box(truth) or (), truth.shape, rng.random(3) < 0.5, strict=True)
    )
    hu = tumour.density[box] + AIR_HU if tumour.density.any() else None
    return Scene.of(Grid(truth[box].shape, tumour.grid.spacing_mm), tumour.suv[box], hu, truth[box])


def cut(draw: Draw) -> Batch:
    """The network's channels, and the share of each voxel that is lesion."""
    suv, hu, truth = warped(draw.images, draw.views["knots"], (SIDE,) * 3)
    voxel_mm, peak_suv, with_ct, on_lesion = (
        draw.views[name].view(-1, 1, 1, 1) for name in ("voxel_mm", "peak_suv", "with_ct", "on_lesion")
    )
    chance = draw.chance
    # With a PET that is always sharp, the network never learns to read the CT.
    smeared = chance.happens(_SMEARED) & (with_ct > 0) & (voxel_mm > _MASS_VOXEL_MM)
    suv = torch.where(smeared, smoothed(smoothed(smoothed(suv))), another_pet(suv, chance))
    anchor, gain = draw.views["anchor"].T[..., None, None, None], chance.normal(0.15).exp()
    device = Device(torch, str(suv.device))
    inputs = channels(gain * suv, another_ct(hu, chance), with_ct, gain * peak_suv, anchor, voxel_mm, device)
    return inputs, (truth * on_lesion)[:, None]
