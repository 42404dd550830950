"""A large and uneven mass in a limb or the trunk's wall. It is labelled whole, cold parts included."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from petseg.delineation.site import component_at, highest
from petseg.grid import Array
from petseg.study import AIR_HU
from petseg.training.closeups.scene import Scene, scanned
from petseg.training.closeups.shapes import ACROSS, Canvas, painted
from petseg.training.closeups.surroundings import with_neighbours
from petseg.training.phantoms.fields import log_uniform

_MOST_VOXELS_A_SIDE = 54
_MOTION_MM = (4, 3, 3)
"""Between PET and CT. A mass is outlined where the CT shows it."""
_FAT_HU = -100
_ENDLESS_MM = 3000


def mass(rng: Generator, *, alone: bool = False) -> Scene:
    """A tumour of 3 to 30 cm, from barely above muscle to very hot. If `alone`, nothing else is hot."""
    radius_mm = rng.uniform(16, 64)
    radii_mm = radius_mm * np.exp(rng.normal([0.35, -0.1, -0.1], [0.25, 0.17, 0.17]))
    size_mm = 2 * radii_mm + rng.uniform(80, 130, 3)
    canvas = Canvas.of(rng, size_mm, np.maximum(rng.uniform(3, 5), size_mm / _MOST_VOXELS_A_SIDE))
    depth_mm, bone_mm, bone_at_mm = _mass_and_bone(canvas, radii_mm)
    muscle_suv, muscle_hu = log_uniform(rng, 0.35, 1.1), rng.normal(48, 7)
    suv, hu = _limb(canvas, depth_mm, bone_mm, bone_at_mm, muscle_suv, muscle_hu)
    typical_suv = muscle_suv * (1 + log_uniform(rng, 0.6, 16, 1.15))
    uptake, tumour_hu = _interior(canvas, depth_mm, typical_suv, muscle_suv, muscle_hu)
    if not alone:
        suv = with_neighbours(canvas, suv, depth_mm, radius_mm, typical_suv, most=1)
    suv += rng.uniform(0, 0.1) * typical_suv * np.exp(np.minimum(depth_mm, 0) / 10) * (hu > -500)  # oedema
    suv = painted(suv, canvas.filled(depth_mm + rng.uniform(-2.5, 2.5)), uptake)
    suv = ndimage.shift(suv, rng.normal(0, _MOTION_MM) / canvas.grid.spacing_mm, order=1, mode="nearest")
    # A mass pushes muscles aside, and shows between them by the planes of fat that are left.
    left = canvas.filled(8 * (canvas.texture(15) + rng.normal(-0.2, 0.8))) * (np.abs(hu) < 120)
    hu = painted(hu, rng.uniform(0.1, 0.7) * np.exp(-np.square((depth_mm + 3) / 3)) * left, _FAT_HU)
    hu = painted(hu, canvas.filled(depth_mm), tumour_hu)
    truth = component_at(depth_mm > 0, highest(depth_mm))
    return scanned(canvas, canvas.blurred(suv, rng.uniform(5, 10)), hu, truth)


def _mass_and_bone(canvas: Canvas, radii_mm: Array) -> tuple[Array, Array, Array]:
    """The depth in each, and a point of the bone. A mass wraps a bone more often than it destroys one."""
    rng, centre_mm, across_mm = canvas.rng, canvas.size_mm / 2, radii_mm[1:].mean()
    depth_mm = canvas.depth_mm(centre_mm, radii_mm, rng.uniform(0.02, 0.12), tilt=0.15)
    for _ in range(rng.choice(3, p=[0.6, 0.25, 0.15])):
        lobe_at_mm = centre_mm + canvas.direction() * radii_mm * rng.uniform(0.5, 0.9)
        lobe_mm = canvas.depth_mm(lobe_at_mm, radii_mm * rng.uniform(0.4, 0.8, 3), 0.05, tilt=0.3)
        depth_mm = np.maximum(depth_mm, lobe_mm)
    shaft = rng.random() < 0.8
    thick_mm = rng.uniform(7, 17) if shaft else rng.uniform(15, 35)
    gap_mm = thick_mm + (
        across_mm * rng.uniform(0.2, 1) if rng.random() < 0.5 else across_mm + rng.uniform(0, 40)
    )
    at_mm = centre_mm + gap_mm * canvas.direction(ACROSS)
    bone_radii_mm = [
        _ENDLESS_MM if shaft else rng.uniform(40, 120),
        thick_mm,
        thick_mm * rng.uniform(0.6, 1.3),
    ]
    bone_mm = canvas.depth_mm(at_mm, np.array(bone_radii_mm), 0.04, tilt=0.1 if shaft else 0.6)
    spared_mm = np.minimum(depth_mm, -bone_mm - rng.uniform(0, 3))
    return spared_mm if rng.random() < 0.85 and spared_mm.max() > 4 else depth_mm, bone_mm, at_mm


def _limb(
    canvas: Canvas, mass_mm: Array, bone_mm: Array, bone_at_mm: Array, muscle_suv: float, muscle_hu: float
) -> tuple[Array, Array]:
    """SUV and HU of muscles around the bone, swollen by the mass and wrapped in fat."""
    rng = canvas.rng
    girth_mm = log_uniform(rng, 28, 150)
    axis_mm = bone_at_mm + canvas.direction(ACROSS) * girth_mm * rng.uniform(0, 0.5)
    lean_mm = canvas.depth_mm(
        axis_mm, np.array([rng.uniform(300, 900), girth_mm, 1.15 * girth_mm]), 0.03, 0.08
    )
    lean_mm = np.maximum(lean_mm, bone_mm + 4)
    if rng.random() < 0.8:  # or it lies under the skin
        lean_mm = _fused(lean_mm, mass_mm + rng.uniform(-6, 12))
    body_mm = _fused(lean_mm + log_uniform(rng, 3, 40), mass_mm + rng.uniform(1, 8))
    if rng.random() < 0.3:  # the other leg, or the trunk
        other_at_mm = axis_mm + canvas.direction(ACROSS) * (2 * girth_mm + rng.uniform(30, 90))
        other_mm = canvas.depth_mm(other_at_mm, np.array([_ENDLESS_MM, girth_mm, girth_mm]), 0.03, 0.08)
        lean_mm, body_mm = np.maximum(lean_mm, other_mm), np.maximum(body_mm, other_mm + rng.uniform(5, 25))
    grain_mm = rng.uniform(5, 16)
    planes_mm = rng.uniform(-2.5, 2) - 1.5 * grain_mm * np.abs(canvas.fibres(grain_mm))
    fat = np.maximum(canvas.filled(-lean_mm), canvas.filled(planes_mm))
    suv = muscle_suv * np.exp(rng.uniform(0.05, 0.3) * canvas.fibres(rng.uniform(6, 20)))
    suv = painted(suv, fat, rng.uniform(0.3, 0.6) * muscle_suv)
    hu = painted(muscle_hu + rng.uniform(0, 7) * canvas.fibres(8), fat, _FAT_HU)
    for _ in range(rng.integers(3)):
        vessel_at_mm = axis_mm + canvas.direction(ACROSS) * girth_mm * rng.uniform(0.3, 0.9)
        vessel_radii_mm = np.array([_ENDLESS_MM, *rng.uniform(3, 8, 2)])
        vessel = canvas.filled(canvas.depth_mm(vessel_at_mm, vessel_radii_mm, tilt=0.15))
        suv, hu = painted(suv, vessel, rng.uniform(1, 2.2)), painted(hu, vessel, rng.choice([40, 40, 160]))
    suv = painted(suv, canvas.filled(bone_mm), muscle_suv * log_uniform(rng, 0.4, 1.8))
    hu = painted(hu, canvas.filled(bone_mm), rng.uniform(350, 1200))
    hu = painted(hu, canvas.filled(bone_mm - rng.uniform(3, 8)), rng.uniform(-70, 220))
    skin, outside = canvas.filled(2 - body_mm), canvas.filled(-body_mm)
    suv, hu = painted(suv, skin, muscle_suv * rng.uniform(0.5, 1.3)), painted(hu, skin, 0)
    return painted(suv, outside, 0.01), painted(hu, outside, AIR_HU)


def _fused(one_mm: Array, other_mm: Array) -> Array:
    """The union of two shapes, with the crease between them filled in."""
    return 6 * np.logaddexp(one_mm / 6, other_mm / 6)


def _interior(
    canvas: Canvas, depth_mm: Array, typical_suv: float, muscle_suv: float, muscle_hu: float
) -> tuple[Array, Array]:
    """SUV and HU of a mass that may be patchy, dead inside, a cyst with a rim, or partly fat."""
    rng, radius_mm = canvas.rng, float(depth_mm.max())
    uptake = muscle_suv + (typical_suv - muscle_suv) * canvas.unevenness(
        1.3 * radius_mm, rng.uniform(0.1, 0.75)
    )
    if rng.random() < 0.2:  # one side is hot and the other mild
        mild = canvas.filled(6 * (canvas.texture(radius_mm) + rng.normal(0, 0.5)))
        uptake = painted(uptake, mild, np.minimum(uptake, muscle_suv * rng.uniform(1.4, 3)))
    hu = muscle_hu - rng.uniform(-3, 30) + rng.uniform(1, 6) * canvas.texture(10)
    if rng.random() < 0.55:
        rim_mm = log_uniform(rng, 3, 4 + 0.7 * radius_mm) * np.exp(0.5 * canvas.texture(radius_mm / 2))
        dead = canvas.filled((depth_mm - rim_mm) / 1.5)
        uptake, hu = painted(uptake, dead, rng.uniform(0.15, 0.9)), hu - rng.uniform(0, 15) * dead
    if rng.random() < 0.12:
        fat = canvas.filled(5 * (canvas.fibres(radius_mm / 2) + rng.normal(0.3, 0.7)))
        uptake = painted(uptake, fat, muscle_suv * log_uniform(rng, 0.7, 2.2))
        hu = painted(hu, fat, rng.uniform(-95, -35) + 18 * canvas.texture(4))
    return uptake, hu
