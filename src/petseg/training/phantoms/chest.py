"""Lungs, heart and oesophagus."""

import numpy as np

from petseg.training.phantoms.anatomy import Anatomy, Mapped
from petseg.training.phantoms.canvas import Canvas, Region
from petseg.training.phantoms.sketch import Sketch
from petseg.training.phantoms.tissues import Organ, Tissue

_TO_APEX = np.array([-0.4, -0.55, 0.73])


def paint_lungs(sketch: Sketch, anatomy: Anatomy) -> None:
    """Lungs, denser at the back, with vessels that fan out from the hila."""
    canvas, rng = sketch.canvas, sketch.canvas.rng
    lungs = anatomy.organ(canvas, Mapped.LUNGS)
    canvas.paint(lungs, Tissue.LUNG, mottle=0.12, patchiness=0.15)
    inside = lungs.voxels[lungs.depth_mm > 0]
    canvas.suv[inside] *= np.exp(canvas.positions_mm(inside)[:, 1] * rng.uniform(0, 0.006))
    for end in canvas.positions_mm(rng.choice(inside, 14)):
        hilum = sketch.place((-100, 8, 38 * np.sign(end[2])))
        vessel = canvas.tube(np.array([hilum, (hilum + 2 * end) / 3]), (6, 2.5, 1))
        canvas.paint(vessel, Tissue.HILUM)


def paint_heart(sketch: Sketch, anatomy: Anatomy) -> None:
    """Blood, and a left ventricle that is cold, hot all round, or hot in patches."""
    canvas, rng = sketch.canvas, sketch.canvas.rng
    gullet = [(30, -22, 2), (-60, 18, 4), (-160, 20, 6), (-205, 0, 22), (-220, -5, 42)]
    canvas.paint(sketch.tube(gullet, (5, 5, 6, 8), 2), Tissue.OESOPHAGUS, patchiness=0.3)
    heart = anatomy.organ(canvas, Mapped.HEART)
    canvas.paint(heart, Tissue.BLOOD)
    canvas.labels[heart.voxels[heart.depth_mm > 0]] = Organ.HEART
    if rng.random() < 0.25 and canvas.materials[Tissue.MYOCARDIUM].suv > 4:
        gain = rng.uniform(0.2, 0.45)
        canvas.paint(heart.wall(5), Tissue.MYOCARDIUM, gain=gain, patchiness=0.5)
    patchiness = rng.uniform(0.05, 0.25) if rng.random() < 0.6 else rng.uniform(0.3, 0.7)
    canvas.paint(_ventricle(canvas, heart), Tissue.MYOCARDIUM, mottle=0.1, patchiness=patchiness)


def _ventricle(canvas: Canvas, heart: Region) -> Region:
    """A cup that opens away from the heart's apex."""
    rng = canvas.rng
    points = canvas.positions_mm(heart.voxels[heart.depth_mm > 0])
    axis = _TO_APEX + rng.normal(0, 0.13, 3)
    axis /= np.linalg.norm(axis)
    size = (len(points) * canvas.voxel_mm**3 / 650e3) ** (1 / 3) * rng.uniform(0.88, 1.12)
    radii = size * np.array([52, 36, 36]) * rng.uniform(0.92, 1.08, 3)
    along = points @ axis
    centre = points[along > np.percentile(along, 98)].mean(0) - axis * (radii[0] - 9)
    centre[1] += 5
    cup = canvas.ellipsoid(centre, radii, axis).wall(rng.uniform(9, 18))
    towards_apex_mm = (canvas.positions_mm(cup.voxels) - centre) @ axis
    cup = cup.limited_to(towards_apex_mm + radii[0] * rng.uniform(0.45, 0.9))
    if rng.random() < 0.15:  # after fasting, often only the base takes up glucose
        return cup.limited_to(rng.uniform(-10, 25) - towards_apex_mm)
    return cup
