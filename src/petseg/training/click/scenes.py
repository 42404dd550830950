"""Generated surroundings of one lesion: a small hot focus, or a large and uneven mass.

A focus is labelled where people outline one: near the 40 to 50 % contour, the higher the warmer its
background. A mass is labelled whole, cold parts included.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from petseg.delineation.look import Look
from petseg.delineation.site import component_at, highest
from petseg.grid import Array, Grid
from petseg.study import AIR_HU, Study
from petseg.training.click.shapes import Canvas, painted
from petseg.training.phantoms.fields import log_uniform
from petseg.volume import Volume

_MOST_VOXELS_A_SIDE = 46
_FOCI_IN_AN_ORGAN = 0.14
_MOTION_MM = (4, 4, 3)
"""Between PET and CT. A mass is outlined where the CT shows it."""
_OUTLINE_LEVEL = (0.31, 0.36)
"""Of the way from the background to the peak."""


@dataclass(frozen=True)
class Scene:
    study: Study
    truth: Volume
    """Boolean, on the PET's grid."""

    @cached_property
    def look(self) -> Look:
        return Look.fitted(self.truth, float(self.study.pet.array[self.truth.array].max()))

    @cached_property
    def voxels(self) -> Array:
        return np.argwhere(self.truth.array)


def focus(rng: Generator) -> Scene:
    """A lesion of 8 to 55 mm, often beside other foci, a hot organ, air or bone."""
    radius_mm = rng.uniform(4**0.5, 26**0.5) ** 2
    spacing_mm = np.array([rng.uniform(2, 5), *[rng.uniform(2, 5.5)] * 2])
    canvas = _canvas(rng, np.full(3, 150), spacing_mm)
    centre_mm, background_suv = canvas.size_mm / 2, log_uniform(rng, 0.4, 2.4)
    peak_suv = min(background_suv * log_uniform(rng, 3, 25), 45) + 1
    suv, hu = _tissue(canvas, centre_mm, np.full(3, radius_mm), background_suv)
    if rng.random() < _FOCI_IN_AN_ORGAN:
        background_suv = log_uniform(rng, 1.7, 3.5) if rng.random() < 0.75 else log_uniform(rng, 4, 14)
        peak_suv = background_suv * log_uniform(rng, 2.2, 7)
        suv, hu = _organ(canvas, suv, hu, background_suv, radius_mm)
    depth_mm = _lobes(canvas, centre_mm, radius_mm)
    uptake = peak_suv * _unevenness(canvas, radius_mm, rng.uniform(0.03, 0.3))
    if radius_mm > 12 and rng.random() < 0.15:
        uptake = painted(uptake, canvas.filled(depth_mm - 0.55 * radius_mm), rng.uniform(0.1, 0.5) * peak_suv)
    share, fwhm_mm = canvas.filled(depth_mm), rng.uniform(4.5, 9)
    own = canvas.blurred(share * np.maximum(uptake - background_suv, 0.3 * background_suv), fwhm_mm)
    suv = _neighbours(canvas, suv, depth_mm, centre_mm, radius_mm, float(own.max()))
    hu = painted(hu, _misplaced(canvas, share), rng.normal(45, 20))
    return _scanned(canvas, canvas.blurred(suv, fwhm_mm) + own, hu, _contour(own, rng))


def focus_in(real: Scene, rng: Generator) -> Scene:
    """A focus in the healthy tissue of a real scan, so that real texture does not always mean a mass."""
    pet, radius_mm = real.study.pet, rng.uniform(5, 18)
    canvas = Canvas(pet.grid, rng)
    away_mm = ndimage.distance_transform_edt(~real.truth.array, pet.grid.spacing_mm)
    room = np.minimum(away_mm, radius_mm + 20) * (pet.array > 0.25) + rng.random(pet.grid.shape)
    depth_mm = _lobes(canvas, np.multiply(highest(room), pet.grid.spacing_mm), radius_mm)
    uptake = log_uniform(rng, 4, 25) * _unevenness(canvas, radius_mm, rng.uniform(0.03, 0.3))
    own = canvas.blurred(canvas.filled(depth_mm) * uptake, rng.uniform(6, 9))
    healthy = pet.array * np.clip(away_mm / 15, 0.15, 1).astype(np.float32)
    suv = healthy * rng.uniform(1, 2.5) + own * (1 + 0.04 * canvas.texture(3))
    return Scene(Study(pet.with_array(suv), real.study.ct), pet.with_array(_contour(own, rng)))


def mass(rng: Generator) -> Scene:
    """A tumour of 5 to 25 cm, from barely above muscle to very hot, often with dead parts."""
    radius_mm = rng.uniform(22, 62)
    radii_mm = radius_mm * np.exp(rng.normal([0.3, -0.05, -0.05], [0.22, 0.15, 0.15]))
    size_mm = 2 * radii_mm + rng.uniform(70, 130, 3)
    canvas = _canvas(rng, size_mm, np.maximum(rng.uniform(3.3, 5.5), size_mm / _MOST_VOXELS_A_SIDE))
    centre_mm, background_suv = canvas.size_mm / 2, log_uniform(rng, 0.35, 1.1)
    suv, hu = _tissue(canvas, centre_mm, radii_mm, background_suv)
    depth_mm = canvas.depth_mm(centre_mm, radii_mm, rng.uniform(0.03, 0.14), tilt=0.2)
    typical_suv = background_suv * (1 + log_uniform(rng, 0.7, 16))
    uptake = (typical_suv - background_suv) * _unevenness(canvas, radius_mm, rng.uniform(0.15, 0.75))
    uptake += background_suv
    tumour_hu = rng.normal(30, 12) + 5 * canvas.texture(10)
    if rng.random() < 0.55:
        rim_mm = rng.uniform(3, 0.6 * radii_mm.min()) + rng.uniform(3, 10) * canvas.texture(radius_mm / 2)
        dead = canvas.filled((depth_mm - rim_mm) / 2)
        uptake, tumour_hu = painted(uptake, dead, rng.uniform(0.15, 0.9)), tumour_hu - 12 * dead
    suv = _neighbours(canvas, suv, depth_mm, centre_mm, radius_mm, typical_suv, most=1)
    suv += rng.uniform(0, 0.1) * typical_suv * np.exp(np.minimum(depth_mm, 0) / 10) * (hu > -500)  # oedema
    suv = painted(suv, canvas.filled(depth_mm + rng.uniform(-2, 3)), uptake)
    suv = ndimage.shift(suv, rng.normal(0, _MOTION_MM) / canvas.grid.spacing_mm, order=1, mode="nearest")
    # A mass pushes muscles aside, and shows between them by the planes of fat that are left.
    plane = np.exp(-np.square((depth_mm + 3) / 3)) * canvas.filled(
        8 * (canvas.texture(15) + rng.normal(0, 0.8))
    )
    hu = painted(hu, rng.uniform(0.2, 0.8) * plane * (np.abs(hu) < 120), -100)
    hu = painted(hu, canvas.filled(depth_mm), tumour_hu)
    truth = component_at(depth_mm > 0, highest(depth_mm))
    return _scanned(canvas, canvas.blurred(suv, rng.uniform(5, 9)), hu, truth)


def _canvas(rng: Generator, size_mm: Array, spacing_mm: Array) -> Canvas:
    shape = np.minimum(size_mm / spacing_mm, _MOST_VOXELS_A_SIDE).astype(int)
    return Canvas(Grid(tuple(shape.tolist()), tuple(spacing_mm.tolist())), rng)


def _tissue(canvas: Canvas, centre_mm: Array, radii_mm: Array, background_suv: float) -> tuple[Array, Array]:
    """SUV and HU of muscle, fat and bone in a limb or a trunk, with an airway or a lung now and then."""
    rng, across = canvas.rng, np.array([0, 1, 1])
    suv = background_suv * np.exp(rng.uniform(0.05, 0.35) * canvas.texture(rng.uniform(6, 20)))
    girth_mm = radii_mm[1:].mean() + log_uniform(rng, 15, 160)
    axis_mm = centre_mm + across * canvas.direction() * (girth_mm - radii_mm[1:].mean() - 3)
    body_mm = canvas.depth_mm(axis_mm, np.array([2000, girth_mm, girth_mm * 1.15]), 0.02, tilt=0.08)
    streaks = rng.uniform(0.3, 2) - canvas.texture(rng.uniform(3, 9))
    fat = np.maximum(canvas.filled(rng.uniform(2, 25) - body_mm), canvas.filled(-8 * streaks))
    suv, hu = (
        painted(suv, fat, 0.45 * background_suv),
        painted(np.array(rng.normal(50, 10), np.float32), fat, -100),
    )
    for chance, tube_mm, tube_hu in ((0.8, rng.uniform(6, 17), 600), (0.3, log_uniform(rng, 5, 90), -900)):
        if rng.random() < chance:
            offset_mm = across * canvas.direction() * (radii_mm[1:].mean() + tube_mm) * rng.uniform(0.7, 1.8)
            tube = canvas.filled(
                canvas.depth_mm(centre_mm + offset_mm, tube_mm * np.array([9, 1, 1]), 0.1, 0.3)
            )
            suv, hu = painted(suv, tube, 0.35 * background_suv), painted(hu, tube, tube_hu)
    outside = canvas.filled(-body_mm)
    return painted(suv, outside, 0.01), painted(hu, outside, AIR_HU)


def _organ(canvas: Canvas, suv: Array, hu: Array, organ_suv: float, room_mm: float) -> tuple[Array, Array]:
    """A large and evenly warm organ, such as the liver, with room for a lesion at the canvas's middle."""
    rng = canvas.rng
    radii_mm = rng.uniform(45, 100, 3)
    centre_mm = canvas.size_mm / 2 + canvas.direction() * (radii_mm.min() - room_mm) * rng.random() ** 0.5
    organ = canvas.filled(canvas.depth_mm(centre_mm, radii_mm, 0.08))
    uptake = organ_suv * _unevenness(canvas, 60, rng.uniform(0.02, 0.1))
    return painted(np.minimum(suv, 0.6 * organ_suv), organ, uptake), painted(hu, organ, rng.uniform(40, 120))


def _lobes(canvas: Canvas, centre_mm: Array, radius_mm: float) -> Array:
    rng = canvas.rng
    depth_mm = canvas.depth_mm(centre_mm, radius_mm * np.exp(rng.normal(0, 0.22, 3)), rng.uniform(0.02, 0.2))
    for _ in range(rng.choice(3, p=[0.55, 0.3, 0.15])):
        radii_mm = radius_mm * rng.uniform(0.4, 0.9, 3)
        lobe_mm = canvas.depth_mm(centre_mm + canvas.direction() * radius_mm * rng.uniform(0.5, 1), radii_mm)
        depth_mm = np.maximum(depth_mm, lobe_mm)
    return depth_mm


def _unevenness(canvas: Canvas, radius_mm: float, spread: float) -> Array:
    return np.exp(spread * np.clip(canvas.texture(radius_mm * canvas.rng.uniform(0.15, 0.5)), -2.2, 2.2))


def _neighbours(
    canvas: Canvas,
    suv: Array,
    depth_mm: Array,
    centre_mm: Array,
    radius_mm: float,
    hot_suv: float,
    most: int = 4,
) -> Array:
    """Nodes and organs beyond a cleft, and mild uptake that touches the lesion."""
    rng = canvas.rng
    for _ in range(rng.integers(most + 1)):
        size_mm = log_uniform(rng, 4, 18) if rng.random() < 0.75 else rng.uniform(20, 60)
        place_mm = centre_mm + canvas.direction() * (radius_mm + size_mm + log_uniform(rng, 4, 45))
        other_mm = canvas.depth_mm(place_mm, size_mm * np.exp(rng.normal(0, 0.25, 3)), 0.1)
        if rng.random() < 0.3:
            suv = suv + canvas.filled(other_mm + 5) * hot_suv * rng.uniform(0.05, 0.22) * (depth_mm < 0)
        else:
            cleft_mm = -depth_mm - rng.uniform(5, 9)
            suv = suv + canvas.filled(np.minimum(other_mm, cleft_mm)) * hot_suv * log_uniform(rng, 0.3, 2)
    return suv


def _misplaced(canvas: Canvas, share: Array) -> Array:
    """Patients move between the CT and the PET."""
    return np.roll(share, np.rint(canvas.rng.normal(0, 2, 3) / canvas.grid.spacing_mm).astype(int), (0, 1, 2))


def _contour(own: Array, rng: Generator) -> Array:
    region = component_at(own >= rng.uniform(*_OUTLINE_LEVEL) * own.max(), highest(own))
    return ~component_at(~region, highest(-own))


def _scanned(canvas: Canvas, suv: Array, hu: Array, truth: Array) -> Scene:
    rng = canvas.rng
    noise = log_uniform(rng, 0.04, 0.25) * np.sqrt(np.maximum(suv, 0)) * canvas.texture(rng.uniform(1.5, 3.5))
    pet = Volume(np.maximum(suv + noise, 0).astype(np.float32), canvas.grid)
    ct = pet.with_array((hu + rng.uniform(2, 14) * canvas.texture(1)).astype(np.float32))
    return Scene(Study(pet, ct), pet.with_array(truth))
