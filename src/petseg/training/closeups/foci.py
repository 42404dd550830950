"""A small hot focus, labelled where people outline one: near the 40 to 50 % contour, the higher the warmer
its background.
"""

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from petseg.delineation.site import component_at, highest
from petseg.grid import Array
from petseg.study import AIR_HU, Study
from petseg.training.closeups.scene import Scene, scanned
from petseg.training.closeups.shapes import ACROSS, Canvas, painted
from petseg.training.closeups.surroundings import with_neighbours
from petseg.training.phantoms.fields import log_uniform

_MOST_VOXELS_A_SIDE = 46
_FOCI_IN_AN_ORGAN = 0.14
_OUTLINE_LEVEL = (0.31, 0.36)
"""Of the way from the background to the peak."""


def focus(rng: Generator) -> Scene:
    """A lesion of 8 to 55 mm, often beside other foci, a hot organ, air or bone."""
    radius_mm = rng.uniform(4**0.5, 26**0.5) ** 2
    spacing_mm = np.array([rng.uniform(2, 5), *[rng.uniform(2, 5.5)] * 2])
    canvas = Canvas.of(rng, np.minimum(150, _MOST_VOXELS_A_SIDE * spacing_mm), spacing_mm)
    centre_mm, background_suv = canvas.size_mm / 2, log_uniform(rng, 0.4, 2.4)
    peak_suv = min(background_suv * log_uniform(rng, 3, 25), 45) + 1
    suv, hu = _tissue(canvas, centre_mm, radius_mm, background_suv)
    if rng.random() < _FOCI_IN_AN_ORGAN:
        background_suv = log_uniform(rng, 1.7, 3.5) if rng.random() < 0.75 else log_uniform(rng, 4, 14)
        peak_suv = background_suv * log_uniform(rng, 2.2, 7)
        suv, hu = _organ(canvas, suv, hu, background_suv, radius_mm)
    depth_mm = _lobes(canvas, centre_mm, radius_mm)
    uptake = peak_suv * canvas.unevenness(radius_mm, rng.uniform(0.03, 0.3))
    if radius_mm > 12 and rng.random() < 0.15:
        uptake = painted(uptake, canvas.filled(depth_mm - 0.55 * radius_mm), rng.uniform(0.1, 0.5) * peak_suv)
    share, fwhm_mm = canvas.filled(depth_mm), rng.uniform(4.5, 9)
    own = canvas.blurred(share * np.maximum(uptake - background_suv, 0.3 * background_suv), fwhm_mm)
    suv = with_neighbours(canvas, suv, depth_mm, radius_mm, float(own.max()))
    hu = painted(hu, _misplaced(canvas, share), rng.normal(45, 20))
    return scanned(canvas, canvas.blurred(suv, fwhm_mm) + own, hu, _contour(own, rng))


def focus_in(real: Scene, rng: Generator) -> Scene:
    """A focus in the healthy tissue of a real scan, so that real texture does not always mean a mass."""
    pet, radius_mm = real.study.pet, rng.uniform(5, 18)
    canvas = Canvas(pet.grid, rng)
    away_mm = ndimage.distance_transform_edt(~real.truth.array, pet.grid.spacing_mm)
    room = np.minimum(away_mm, radius_mm + 20) * (pet.array > 0.25) + rng.random(pet.grid.shape)
    depth_mm = _lobes(canvas, np.multiply(highest(room), pet.grid.spacing_mm), radius_mm)
    uptake = log_uniform(rng, 4, 25) * canvas.unevenness(radius_mm, rng.uniform(0.03, 0.3))
    own = canvas.blurred(canvas.filled(depth_mm) * uptake, rng.uniform(6, 9))
    healthy = pet.array * np.clip(away_mm / 15, 0.15, 1).astype(np.float32)
    suv = healthy * rng.uniform(1, 2.5) + own * (1 + 0.04 * canvas.texture(3))
    return Scene(Study(pet.with_array(suv), real.study.ct), pet.with_array(_contour(own, rng)))


def _tissue(canvas: Canvas, centre_mm: Array, radius_mm: float, background_suv: float) -> tuple[Array, Array]:
    """SUV and HU of muscle, fat and bone in a limb or a trunk, with an airway or a lung now and then."""
    rng = canvas.rng
    suv = background_suv * np.exp(rng.uniform(0.05, 0.35) * canvas.texture(rng.uniform(6, 20)))
    girth_mm = radius_mm + log_uniform(rng, 15, 160)
    axis_mm = centre_mm + ACROSS * canvas.direction() * (girth_mm - radius_mm - 3)
    body_mm = canvas.depth_mm(axis_mm, np.array([2000, girth_mm, girth_mm * 1.15]), 0.02, tilt=0.08)
    streaks = rng.uniform(0.3, 2) - canvas.texture(rng.uniform(3, 9))
    fat = np.maximum(canvas.filled(rng.uniform(2, 25) - body_mm), canvas.filled(-8 * streaks))
    suv, hu = (
        painted(suv, fat, 0.45 * background_suv),
        painted(np.array(rng.normal(50, 10), np.float32), fat, -100),
    )
    for chance, tube_mm, tube_hu in ((0.8, rng.uniform(6, 17), 600), (0.3, log_uniform(rng, 5, 90), -900)):
        if rng.random() < chance:
            offset_mm = ACROSS * canvas.direction() * (radius_mm + tube_mm) * rng.uniform(0.7, 1.8)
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
    uptake = organ_suv * canvas.unevenness(60, rng.uniform(0.02, 0.1))
    return painted(np.minimum(suv, 0.6 * organ_suv), organ, uptake), painted(hu, organ, rng.uniform(40, 120))


def _lobes(canvas: Canvas, centre_mm: Array, radius_mm: float) -> Array:
    rng = canvas.rng
    depth_mm = canvas.depth_mm(centre_mm, radius_mm * np.exp(rng.normal(0, 0.22, 3)), rng.uniform(0.02, 0.2))
    for _ in range(rng.choice(3, p=[0.55, 0.3, 0.15])):
        radii_mm = radius_mm * rng.uniform(0.4, 0.9, 3)
        lobe_mm = canvas.depth_mm(centre_mm + canvas.direction() * radius_mm * rng.uniform(0.5, 1), radii_mm)
        depth_mm = np.maximum(depth_mm, lobe_mm)
    return depth_mm


def _misplaced(canvas: Canvas, share: Array) -> Array:
    """Patients move between the CT and the PET."""
    return np.roll(share, np.rint(canvas.rng.normal(0, 2, 3) / canvas.grid.spacing_mm).astype(int), (0, 1, 2))


def _contour(own: Array, rng: Generator) -> Array:
    region = component_at(own >= rng.uniform(*_OUTLINE_LEVEL) * own.max(), highest(own))
    return ~component_at(~region, highest(-own))
