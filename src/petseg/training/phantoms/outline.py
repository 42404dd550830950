"""The body's outline: trunk, neck and limbs, in layers of skin, fat and muscle."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from petseg.training.phantoms.anatomy import SIDES, Anatomy
from petseg.training.phantoms.canvas import Canvas, Region
from petseg.training.phantoms.fields import Floats, log_uniform
from petseg.training.phantoms.sketch import Sketch
from petseg.training.phantoms.tissues import Tissue

# Sections of the trunk without its fat: z, y of the centre, half depth, half width.
_SECTIONS_MM = np.array(
    [
        (-612, 35, 30, 110),
        (-585, 28, 72, 152),
        (-540, 20, 92, 160),
        (-460, 5, 95, 146),
        (-380, -8, 98, 134),
        (-280, -5, 110, 146),
        (-180, -2, 112, 152),
        (-80, 2, 104, 156),
        (-20, 10, 80, 158),
        (15, 14, 60, 125),
        (45, 10, 40, 50),
    ]
)
_ARMS_UP_MM = np.array([(5, 5, 155), (250, -45, 195), (400, 0, 40)])
_ARMS_DOWN_MM = np.array([(-15, 8, 172), (-305, 30, 205), (-570, -50, 175)])
_LEGS_MM = np.array([(-560, 12, 88), (-970, -25, 85), (-1380, 15, 80)])
_ARM_RADII_MM = (48, 40, 33, 32, 22)
_LEG_RADII_MM = (76, 72, 58, 45, 50, 40, 29)


@dataclass(frozen=True)
class Pose:
    """The three joints of each arm and leg, right then left."""

    arms_mm: list[Floats]
    legs_mm: list[Floats]


def draw_pose(rng: Generator, anatomy: Anatomy) -> Pose:
    """Arms up or down, and legs more or less bent and apart."""
    arm = _ARMS_UP_MM if rng.random() < 0.6 else _ARMS_DOWN_MM
    freedom_mm = np.array([(6, 5, 4), (12, 30, 14), (15, 35, 25)])
    arm, leg = (limb + rng.normal(0, freedom_mm) for limb in (arm, _LEGS_MM))
    arms, legs = (
        [anatomy.place(limb * side + rng.normal(0, freedom_mm / 3)) for side in SIDES] for limb in (arm, leg)
    )
    return Pose(arms, legs)


def paint_outline(sketch: Sketch, anatomy: Anatomy, pose: Pose, head: Region) -> None:
    """Fill the body with fat and muscle, with deep fat in the chest and the belly."""
    canvas, rng = sketch.canvas, sketch.canvas.rng
    fat_mm = log_uniform(rng, 5, 42)
    trunk = _trunk(canvas, anatomy, fat_mm)
    neck = sketch.tube(
        [(0, 2, 0), (70, -8, 0), (130, -12, 0)],
        (rng.uniform(52, 72) + fat_mm / 2, 50 + fat_mm / 3, 52 + fat_mm / 3),
    )
    limb_fat_mm, build = fat_mm * rng.uniform(0.5, 0.9), rng.uniform(0.85, 1.12)
    limbs = [
        canvas.tube(joints, build * np.array(radii) + limb_fat_mm * np.linspace(1, 0.3, len(radii)))
        for pair, radii in [(pose.arms_mm, _ARM_RADII_MM), (pose.legs_mm, _LEG_RADII_MM)]
        for joints in pair
    ]
    breasts = sketch.blobs((-125, -88 - fat_mm, 82), np.array([52, 38, 52]) * rng.uniform(0.3, 1.2))
    body = canvas.union(trunk, neck, head, breasts, *limbs)
    canvas.paint(body, Tissue.FAT, patchiness=0.12)
    canvas.paint(body.where(body.depth_mm < 8).wall(rng.uniform(2, 4.5)), Tissue.SKIN, patchiness=0.2)
    canvas.paint(breasts.core(14), Tissue.BREAST, mottle=0.25)
    lean = [trunk.core(fat_mm), neck.core(3 + fat_mm / 4), head.core(4)]
    _paint_muscles(canvas, canvas.union(*lean, *(limb.core(limb_fat_mm * 0.8) for limb in limbs)))
    z_mm = canvas.positions_mm(trunk.voxels)[:, 0]
    cavity = trunk.core(fat_mm + rng.uniform(14, 26)).limited_to(z_mm + 560)
    canvas.paint(cavity, Tissue.DEEP_FAT, mottle=0.2, patchiness=0.15)


def _paint_muscles(canvas: Canvas, muscles: Region) -> None:
    """Muscle, parted by planes of fat where a random field crosses zero."""
    planes = np.abs(canvas.texture(muscles, fine=False)) * 22 - canvas.rng.uniform(-1.5, 2.5)
    canvas.paint(muscles.limited_to(planes), Tissue.MUSCLE, patchiness=canvas.rng.uniform(0.08, 0.32))


def _trunk(canvas: Canvas, anatomy: Anatomy, fat_mm: float) -> Region:
    """A stack of rounded sections."""
    z_mm, y_mm, half_depth, half_width = _SECTIONS_MM.T
    belly = canvas.rng.uniform(0, 8 + fat_mm) * np.exp(-(((z_mm + 340) / 130) ** 2))
    centres = anatomy.place(np.column_stack([z_mm, y_mm - belly, 0 * z_mm]))
    halves = np.column_stack([half_depth + belly, half_width + belly / 2]) * anatomy.scale[1:]
    halves = halves + canvas.rng.normal(0, 3, halves.shape) + fat_mm
    reach = np.r_[0, halves.max(0)]
    box, (z, y, x) = canvas.box(centres.min(0) - reach, centres.max(0) + reach)
    centre_y, centre_x, half_y, half_x = (
        np.interp(z, centres[:, 0], column).astype(np.float32)[:, None, None]
        for column in (*centres.T[1:], *halves.T)
    )
    power = canvas.rng.uniform(2.2, 3)
    across_y = np.abs((y.astype(np.float32)[:, None] - centre_y) / half_y) ** power
    across_x = np.abs((x.astype(np.float32) - centre_x) / half_x) ** power
    depth = (1 - (across_y + across_x) ** (1 / power)) * np.sqrt(half_y * half_x)
    ends = np.minimum(z - centres[0, 0], centres[-1, 0] - z) * 2
    return canvas.region(box, np.minimum(depth, ends.astype(np.float32)[:, None, None]))
