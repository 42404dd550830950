"""Kidneys, ureters, bladder and genitals: the hottest normal structures of most scans."""

import numpy as np

from petseg.training.phantoms.anatomy import SIDES, Anatomy, Mapped
from petseg.training.phantoms.canvas import Canvas, Region
from petseg.training.phantoms.fields import Floats, log_uniform
from petseg.training.phantoms.sketch import Sketch, rounded
from petseg.training.phantoms.tissues import Tissue

_LEFT_URETER_MM = np.array([(-365, -4, 40), (-430, -16, 40), (-470, 8, 48), (-510, 32, 50)])


def paint_urinary_tract(sketch: Sketch, anatomy: Anatomy) -> None:
    """From the kidneys to the urethra."""
    canvas, rng = sketch.canvas, sketch.canvas.rng
    kidneys = anatomy.organ(canvas, Mapped.KIDNEYS)
    canvas.paint(kidneys, Tissue.KIDNEY, mottle=rng.uniform(0.05, 0.2))
    canvas.paint(kidneys.core(rng.uniform(10, 16)), Tissue.KIDNEY, gain=rng.uniform(0.4, 1))
    bladder = _bladder(canvas, anatomy)
    bladder_mm = canvas.positions_mm(bladder.voxels)
    kidneys_mm = canvas.positions_mm(kidneys.voxels[kidneys.depth_mm > 0])
    for side in SIDES:
        kidney_mm = kidneys_mm[kidneys_mm[:, 2] * side[2] > 0]
        if len(kidney_mm) * canvas.voxel_mm**3 > 30e3:
            pelvis = _paint_pelvis(canvas, kidney_mm, side)
            _paint_ureter(sketch, pelvis, bladder_mm.mean(0) + side * (-5, 22, 22), side)
    if anatomy.has(Mapped.PROSTATE) or rng.random() < 0.3:
        _paint_male_organs(sketch, anatomy)
    else:
        womb = sketch.blob(rng.normal((-512, 32, 0), 6), (26, 20, 22))
        canvas.paint(womb, Tissue.PROSTATE, patchiness=0.2)
    canvas.paint(bladder, Tissue.BLADDER, mottle=0.04, patchiness=rng.uniform(0.02, 0.2))
    if rng.random() < 0.35:
        neck = bladder_mm[bladder_mm[:, 0] < bladder_mm[:, 0].min() + 10].mean(0)
        urethra = np.array([neck, neck + np.array([-rng.uniform(12, 45), 5, 0])])
        canvas.paint(canvas.tube(urethra, (rng.uniform(4, 11), 2.5)), Tissue.BLADDER, gain=0.7)


def _bladder(canvas: Canvas, anatomy: Anatomy) -> Region:
    """As mapped, or emptied, or filled up to a litre."""
    rng, bladder = canvas.rng, anatomy.organ(canvas, Mapped.BLADDER)
    if rng.random() < 0.12:
        radius = rng.uniform(35, 62)
        centre = canvas.positions_mm(bladder.voxels).mean(0) + np.array([radius - 25, -8, 0])
        return canvas.union(bladder, canvas.ellipsoid(centre, radius * rng.uniform(0.85, 1.15, 3)))
    return bladder.core(float(bladder.depth_mm.max()) * max(0, rng.uniform(-0.6, 0.5)))


def _paint_pelvis(canvas: Canvas, kidney_mm: Floats, side: Floats) -> Floats:
    """Calyces that drain to a pelvis at the kidney's inner edge, whose position is returned."""
    rng, centre = canvas.rng, kidney_mm.mean(0)
    pelvis: Floats = centre + side * rng.normal((-6, -9, -15), 3)
    gain = log_uniform(rng, 0.25, 1.2)
    for tip in rng.choice(kidney_mm, rng.integers(3, 8)):
        calyx = np.array([centre + 0.7 * (tip - centre), (centre + pelvis) / 2])
        radii = (rng.uniform(3, 6.5), rng.uniform(1, 3.5))
        canvas.paint(canvas.tube(calyx, radii), Tissue.URINE, gain=gain * rng.uniform(0.3, 1))
    radii_mm = np.array([13, 8, 9]) * log_uniform(rng, 0.5, 1.9, 1.4)
    canvas.paint(canvas.ellipsoid(pelvis, radii_mm, side * (1, 0.2, 0.5)), Tissue.URINE, gain=gain)
    return pelvis


def _paint_ureter(sketch: Sketch, pelvis_mm: Floats, outlet_mm: Floats, side: Floats) -> None:
    """Urine moves in boluses, so a ureter shows as a line, as dashes, or not at all."""
    canvas, rng = sketch.canvas, sketch.canvas.rng
    course = sketch.place(_LEFT_URETER_MM * side + rng.normal(0, 6, _LEFT_URETER_MM.shape))
    path = rounded(np.vstack([pelvis_mm, course[course[:, 0] < pelvis_mm[0] - 15], outlet_mm]))
    ureter = canvas.tube(path, rng.uniform(2, 4, 8) * log_uniform(rng, 0.9, 1.7, 2))
    boluses = 8 * (canvas.texture(ureter, fine=False) - rng.uniform(-1.2, 1.3))
    gain = log_uniform(rng, 0.3, 1.2)
    canvas.paint(ureter.limited_to(boluses), Tissue.URINE, gain=gain, mottle=0.25, patchiness=0.3)


def _paint_male_organs(sketch: Sketch, anatomy: Anatomy) -> None:
    canvas = sketch.canvas
    canvas.paint(anatomy.organ(canvas, Mapped.PROSTATE), Tissue.PROSTATE, mottle=0.12)
    penis = [(-605, 25, 0), (-595, -55, 0), (-640, -85, 0)]
    canvas.paint(sketch.blob((-640, -50, 0), (42, 34, 32)), Tissue.GENITALS, gain=0.5, mottle=0.15)
    canvas.paint(sketch.tube(penis, 13, 5), Tissue.GENITALS, gain=0.6)
    canvas.paint(sketch.blobs(canvas.rng.normal((-655, -45, 16), (12, 14, 2)), (22, 16, 14)), Tissue.GENITALS)
