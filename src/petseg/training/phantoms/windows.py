"""Training windows: a view of a patient with fresh lesions, scanner and field of view."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from petseg.training.phantoms.body import Body
from petseg.training.phantoms.disease import draw_lesions, draw_site
from petseg.training.phantoms.fields import Floats, log_uniform, smooth_noise
from petseg.training.phantoms.lesions import add_lesion
from petseg.training.phantoms.real_tumours import RealTumour, graft
from petseg.training.phantoms.scanner import Scanner, add_end_noise
from petseg.training.phantoms.scene import Scene, View, look_at
from petseg.training.phantoms.sites import Site
from petseg.training.phantoms.tissues import AIR_HU, Organ

# How often a window that does not start from a lesion is aimed at each organ.
_ATTENTION = {
    Organ.BRAIN: 2,
    Organ.GLAND: 3.5,
    Organ.HEART: 3,
    Organ.KIDNEY: 2,
    Organ.URETER: 2,
    Organ.BLADDER: 3,
    Organ.GUT: 2.5,
    Organ.ACTIVE_TISSUE: 1.5,
    Organ.LIVER: 0.5,
    Organ.SPLEEN: 0.5,
    Organ.SOFT_TISSUE: 2.5,
}
_SMALLEST_FIELD_MM = 130
_PLAINLY_HOT_SUV = 2.8
_ANY_WAY_UP = 0.3


class Window(NamedTuple):
    """SUV, HU, each voxel's share of lesion, and `Organ` labels."""

    pet: Floats
    ct: Floats
    lesion: Floats
    organs: NDArray[np.uint8]


def phantom_window(
    rng: Generator, body: Body, shape: tuple[int, ...], voxel_mm: float, tumours: Sequence[RealTumour] = ()
) -> Window:
    """A window on a lesion or on a hot normal organ, the two things that a network must tell apart."""
    first = draw_site(rng, body) if rng.random() < 0.55 else None
    focus_mm = first[1] if first else _normal_focus(rng, body)
    view = _view_near(rng, body, focus_mm, shape, voxel_mm)
    breathing_mm = rng.normal(0, (3, 1.5, 1.5)) * rng.choice([0.5, 1, 2.5])
    scene, scanner = look_at(body, view, np.full(3, voxel_mm), breathing_mm), Scanner.draw(rng)
    _vary_uptake(rng, scene)
    further = rng.choice([0, 1, 2, 4, 10], p=[0.4, 0.3, 0.17, 0.1, 0.03])
    for found in filter(None, [first, *(draw_site(rng, body, view) for _ in range(further))]):
        _add_disease(rng, scene, body, view, found, scanner, tumours)
    pet = scanner.pet(rng, scene) * float(np.exp(rng.normal(0, 0.17)))
    window = Window(pet, scanner.ct(rng, scene), scene.lesion, scene.labels)
    _limit_field_of_view(rng, window, view.voxels(focus_mm), voxel_mm)
    return window


def real_window(rng: Generator, tumour: RealTumour, shape: tuple[int, ...], voxel_mm: float) -> Window:
    """A real crop, mirrored, resized, and made hotter, colder or fainter against its background."""
    step_mm = voxel_mm * log_uniform(rng, 0.7, 1.7) * rng.uniform(0.85, 1.15, 3) * rng.choice([-1, 1], 3)
    centre_mm = tumour.centre_mm + rng.uniform(-0.2, 0.2, 3) * shape * step_mm
    scene = tumour.scene(View(centre_mm, shape, step_mm), np.full(3, voxel_mm))
    lowest_power = 0.55 if np.median(tumour.suv[tumour.cover > 0.5]) > _PLAINLY_HOT_SUV else 0.85
    pet = scene.suv ** rng.uniform(lowest_power, 1.15) * log_uniform(rng, 0.6, 1.4)
    pet *= np.exp(rng.uniform(0, 0.15) * smooth_noise(rng, shape, rng.uniform(1, 2)))
    return Window(pet, scene.density + AIR_HU, scene.lesion, scene.labels)


def _normal_focus(rng: Generator, body: Body) -> Floats:
    organs = [organ for organ in _ATTENTION if organ in body.organs_mm]
    shares = np.array([_ATTENTION[organ] for organ in organs])
    focus: Floats = rng.choice(body.organs_mm[organs[rng.choice(len(organs), p=shares / shares.sum())]])
    return focus


def _view_near(rng: Generator, body: Body, focus_mm: Floats, shape: tuple[int, ...], voxel_mm: float) -> View:
    """Most views are not mirrored, since the side of the heart and the liver helps to know them."""
    step_mm = voxel_mm * log_uniform(rng, 0.88, 1.18) * rng.uniform(0.93, 1.07, 3)
    half_mm = step_mm * shape / 2
    inwards_mm = (np.array(body.suv.shape) * body.voxel_mm / 2 - focus_mm) * (0, 1, 1) * rng.random()
    offset_mm = np.clip(inwards_mm + rng.normal(0, (0.4, 0.2, 0.3)) * half_mm, -0.8 * half_mm, 0.8 * half_mm)
    mirrored = rng.random(3) < (0.5 if rng.random() < _ANY_WAY_UP else (0, 0, 0.08))
    return View(focus_mm + offset_mm, shape, np.where(mirrored, -step_mm, step_mm))


def _vary_uptake(rng: Generator, scene: Scene) -> None:
    """So that no two windows on one body show the same uptake."""
    drift = smooth_noise(rng, scene.suv.shape, rng.uniform(25, 70) / scene.spacing_mm) * rng.uniform(0, 0.15)
    scene.suv = np.exp(np.log(scene.suv + 1e-6) * rng.uniform(0.85, 1.12) + drift)


def _add_disease(
    rng: Generator,
    scene: Scene,
    body: Body,
    view: View,
    found: tuple[Site, Floats],
    scanner: Scanner,
    tumours: Sequence[RealTumour],
) -> None:
    for lesion in draw_lesions(rng, body, view, *found):
        if tumours and lesion.radius_mm > 10 and rng.random() < 0.4:
            graft(rng, scene, tumours[rng.choice(len(tumours))], lesion, scanner.fwhm_mm)
        else:
            add_lesion(rng, scene, lesion, scanner.fwhm_mm)


def _limit_field_of_view(rng: Generator, window: Window, focus_voxel: Floats, voxel_mm: float) -> None:
    """End the scan at any level, or crop it to a box around the focus."""
    kept, choice = np.zeros(window.pet.shape, bool), rng.random()
    if choice < 0.2:
        size = _SMALLEST_FIELD_MM * rng.uniform(1, 1.7, 3) / voxel_mm
        starts = focus_voxel - size * rng.uniform(0.2, 0.8, 3)
        kept[tuple(map(slice, np.maximum(starts, 0).astype(int), (starts + size).astype(int)))] = True
    elif choice < 0.42:
        inwards = slice(None, None, rng.choice([-1, 1]))
        end = rng.integers(len(kept) // 2) * (rng.random() < 0.6)
        kept[inwards][end:] = True
        if rng.random() < 0.6:
            add_end_noise(rng, window.pet[inwards][end : end + 4])
    else:
        return
    for image, nothing in zip(window, (0, AIR_HU, 0, Organ.AIR), strict=True):
        image[~kept] = nothing
