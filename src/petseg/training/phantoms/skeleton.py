"""Bones, the muscles beside them, and the great vessels."""

import numpy as np
from numpy.typing import ArrayLike

from petseg.training.phantoms.canvas import Region
from petseg.training.phantoms.fields import Floats
from petseg.training.phantoms.outline import Pose
from petseg.training.phantoms.sketch import Sketch
from petseg.training.phantoms.tissues import Organ, Tissue

# The vertebral bodies: z, y and radius.
_SPINE_MM = np.array(
    [
        (-555, 75, 6),
        (-515, 75, 10),
        (-470, 50, 19),
        (-430, 14, 22),
        (-380, 6, 22),
        (-300, 24, 20),
        (-220, 42, 17),
        (-120, 48, 15),
        (-40, 32, 13),
        (10, 5, 11),
        (60, -18, 9),
        (120, -29, 9),
    ]
)
_PELVIS_MM = [  # left half: path and radius
    ([(-455, 58, 15), (-450, 62, 48), (-415, 45, 85), (-420, -5, 122), (-455, -38, 118)], 10),
    ([(-475, 58, 40), (-455, 40, 75), (-450, 5, 104), (-480, -22, 100)], 9),
    ([(-470, 52, 48), (-505, 28, 72), (-545, 15, 78), (-605, 50, 58)], 14),
    ([(-545, 0, 72), (-565, -42, 30), (-572, -45, 5), (-605, 10, 32), (-608, 48, 56)], 8),
]
_VESSELS_MM: list[tuple[ArrayLike, ArrayLike]] = [  # path and radii
    ([(-130, -30, -5), (-70, -35, -12), (-35, -5, 10), (-65, 42, 28), (-160, 36, 24)], (16, 12)),
    ([(-150, 36, 24), (-235, 12, 10), (-320, -12, 8), (-400, -26, 4)], (12, 9)),
    ([(-15, -25, -22), (-70, -18, -30), (-130, -12, -32)], 9),
    ([(-190, 5, -28), (-300, -3, -26), (-410, -16, -16)], 11),
    ([(-115, -45, 18), (-80, -15, 22), (-88, 5, -35)], 12),
]
_PAIRED_VESSELS_MM = [
    ([(-400, -22, 6), (-465, 5, 45), (-545, -32, 68), (-600, -35, 78)], 8),
    ([(-35, -18, 10), (15, -22, 26), (70, -32, 32), (120, -28, 36)], 7),
    ([(-25, -18, 15), (5, -15, 65), (-15, -5, 130)], 6),
]


def _spine_at(z_mm: Floats, behind: float = 0, lateral_mm: float = 0) -> Floats:
    """Points along the spine, `behind` vertebral radii to the back."""
    y_mm, radii = (np.interp(z_mm, _SPINE_MM[:, 0], column) for column in _SPINE_MM.T[1:])
    return np.column_stack([z_mm, y_mm + behind * (radii + 8), np.full(len(z_mm), lateral_mm)])


def paint_skeleton(sketch: Sketch, pose: Pose) -> None:
    """Back muscles, then the bones of the trunk and the limbs."""
    canvas = sketch.canvas
    canvas.paint(sketch.tubes(_spine_at(np.arange(-470, 0.0, 50), 1.7, 30), 24), Tissue.MUSCLE)
    psoas = [(-290, 25, 28), (-400, 12, 44), (-490, -5, 72), (-570, -12, 88)]
    canvas.paint(sketch.tubes(psoas, (8, 19, 19, 13)), Tissue.MUSCLE)
    canvas.paint(sketch.tubes([(-470, 60, 85), (-560, 62, 85)], 40), Tissue.MUSCLE)
    _paint_spine(sketch)
    canvas.paint(_ribs(sketch), Tissue.MARROW, gain=0.65)
    for path, radius in _PELVIS_MM:
        _paint_bone(sketch, sketch.tubes(path, radius), 0.85)
    _paint_bone(sketch, sketch.tube([(-22, -52, 0), (-75, -84, 0), (-170, -100, 0)], (12, 8)), 0.9)
    canvas.paint(sketch.tubes([(-15, -50, 18), (5, -35, 80), (28, 8, 140)], 7), Tissue.BONE)
    for tip in [(-115, 82, 95), (0, 68, 70), (-55, 82, 80)]:
        canvas.paint(sketch.tubes([(5, 22, 135), (-25, 55, 118), tip], (9, 4, 4)), Tissue.BONE)
    for joints in pose.arms_mm:
        _paint_long_bone(sketch, joints, np.array([21, 11, 10, 10, 15, 10, 9, 9, 11]))
    for joints in pose.legs_mm:
        _paint_long_bone(sketch, joints, np.array([24, 15, 14, 15, 29, 14, 12, 12, 18]))


def _paint_bone(sketch: Sketch, bone: Region, gain: float) -> None:
    sketch.canvas.paint(bone, Tissue.BONE)
    sketch.canvas.paint(bone.core(2), Tissue.MARROW, gain=gain, patchiness=0.15)


def _paint_long_bone(sketch: Sketch, joints_mm: Floats, radii_mm: Floats) -> None:
    """Marrow is active only near the trunk; joints may be inflamed."""
    canvas, rng = sketch.canvas, sketch.canvas.rng
    for joint in joints_mm[:2][rng.random(2) < (0.6, 0.3)]:
        cuff = canvas.ellipsoid(joint + rng.normal(0, 4, 3), rng.uniform(30, 44, 3)).wall(rng.uniform(8, 20))
        cuff = cuff.where(canvas.labels[cuff.voxels] != Organ.AIR)
        canvas.paint(cuff, Tissue.JOINT, gain=rng.uniform(0.6, 1), mottle=0.3, patchiness=0.2)
    bone = canvas.tube(joints_mm, radii_mm * rng.uniform(0.9, 1.2))
    canvas.paint(bone, Tissue.BONE, gain=rng.uniform(0.35, 0.7))
    from_trunk_mm = np.linalg.norm(canvas.positions_mm(bone.voxels) - joints_mm[0], axis=1)
    marrow = bone.core(5).limited_to(rng.uniform(30, 260) - from_trunk_mm)
    marrow = marrow.limited_to(from_trunk_mm - rng.choice([-10, 30]))  # the head is often fatty
    canvas.paint(marrow, Tissue.MARROW, gain=0.6, patchiness=0.2)


def _paint_spine(sketch: Sketch) -> None:
    canvas, z_mm = sketch.canvas, np.linspace(-555, 120, 28)
    radii = np.interp(z_mm, _SPINE_MM[:, 0], _SPINE_MM[:, 2]) * canvas.rng.uniform(0.9, 1.15)
    column = canvas.tube(sketch.place(_spine_at(z_mm)), radii)
    canvas.paint(column, Tissue.DISC)
    # Vertebrae grow from 17 mm in the neck to 36 mm in the loins.
    heights = np.linspace(17, 38, 26)
    discs_mm = 125 + canvas.rng.uniform(0, 15) - heights.cumsum()
    from_disc = np.abs(canvas.positions_mm(column.voxels)[:, :1] - discs_mm).min(1)
    canvas.paint(column.limited_to(from_disc - 3), Tissue.MARROW, patchiness=0.12)
    canal = canvas.tube(sketch.place(_spine_at(z_mm[3:], 1)), 13)
    canvas.paint(canal, Tissue.MARROW, gain=0.6)
    for behind, lateral_mm in [(1.9, 0), (1.35, -20), (1.35, 20)]:
        processes = sketch.place(_spine_at(discs_mm[:20], behind, lateral_mm))
        canvas.paint(canvas.balls(processes, np.full(20, 7.0)), Tissue.BONE)
    canvas.paint(canal.core(5), Tissue.FLUID)
    canvas.paint(canvas.tube(sketch.place(_spine_at(z_mm[11:], 1)), (4, 3, 4, 5)), Tissue.CORD)


def _ribs(sketch: Sketch) -> Region:
    ribs = []
    for number in range(11):
        size = min(1, 0.42 + 0.14 * number)
        angles = np.linspace(0.2, 2.6 if number < 8 else 1.7, 7)
        z_mm = 8 - 23 * number - 24 * size * angles
        y_mm = 8 * (1 - size) + 99 * size * np.sign(np.cos(angles)) * np.abs(np.cos(angles)) ** 0.8
        path = np.column_stack([z_mm, y_mm, 138 * size * np.sin(angles) ** 0.85])
        ribs.append(sketch.tubes(path, 5))
    return sketch.canvas.union(*ribs)


def paint_vessels(sketch: Sketch, pose: Pose) -> None:
    """The blood pool outside the heart."""
    canvas = sketch.canvas
    vessels = [sketch.tube(path, radii, 4) for path, radii in _VESSELS_MM]
    vessels += [sketch.tubes(path, radii, 4) for path, radii in _PAIRED_VESSELS_MM]
    for side, arm, leg in zip((-1, 1), pose.arms_mm, pose.legs_mm, strict=True):
        vessels.append(canvas.tube(arm + np.array([0, -12, -18 * side]), (5, 3)))
        beside_bone_mm = np.array([(-30, -42, -12 * side), (0, 28, -8 * side), (0, 16, 0)])
        vessels.append(canvas.tube(leg + beside_bone_mm, (7, 5, 3)))
    canvas.paint(canvas.union(*vessels), Tissue.BLOOD)
