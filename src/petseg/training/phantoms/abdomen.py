"""The solid organs of the belly, and the gut."""

import numpy as np

from petseg.training.phantoms.anatomy import Anatomy, Mapped
from petseg.training.phantoms.canvas import Canvas, Region
from petseg.training.phantoms.sketch import Sketch, rounded
from petseg.training.phantoms.tissues import Tissue

_DUODENUM_MM = [
    (-275, -42, -15),
    (-280, -15, -48),
    (-345, -12, -45),
    (-350, -32, 5),
    (-305, -22, 35),
    (-315, -45, 75),
    (-355, -25, 85),
]
_COLON_MM = [  # from the caecum to the rectum
    [(-465, -35, -70), (-420, -15, -92), (-345, -10, -102), (-315, -55, -75)],
    [(-315, -55, -75), (-350, -78, -20), (-335, -75, 50), (-275, -25, 108)],
    [(-275, -25, 108), (-330, 15, 112), (-410, 0, 102), (-465, -25, 78)],
    [(-465, -25, 78), (-495, -20, 30), (-470, 15, -10), (-505, 55, 0), (-570, 55, 0)],
]


def paint_gut(sketch: Sketch) -> None:
    """Bowel whose uptake changes from loop to loop, with gas here and there."""
    canvas, rng = sketch.canvas, sketch.canvas.rng
    patchiness = rng.uniform(0.2, 0.6)
    for _ in range(rng.integers(7, 20)):
        start = rng.uniform((-490, -60, -65), (-330, -15, 90))
        path = np.clip(start + rng.normal(0, 26, (7, 3)).cumsum(0), (-510, -75, -90), (-300, 0, 105))
        loop = sketch.tube(path, rng.uniform(6, 13, 4))
        gain = float(np.exp(rng.normal(-0.1, 0.35)))
        canvas.paint(loop, Tissue.SMALL_BOWEL, gain=gain, mottle=0.15, patchiness=patchiness)
    for stretch in _COLON_MM:
        colon = sketch.tube(stretch, rng.uniform(8, 21, 5), 9)
        gain = float(np.exp(rng.normal(-0.1, 0.4)))
        canvas.paint(colon, Tissue.COLON, gain=gain, mottle=0.2, patchiness=patchiness)
        _paint_gas(canvas, colon)
    canvas.paint(sketch.tube([(-575, 55, 0), (-605, 62, 0)], 10), Tissue.ANUS)
    pancreas = [(-315, -25, -22), (-285, -35, 10), (-265, 10, 75)]
    canvas.paint(sketch.tube(pancreas, (14, 10, 9), 4), Tissue.PANCREAS)
    duodenum = sketch.tube(_DUODENUM_MM, rng.uniform(8, 12, 5), 7)
    canvas.paint(duodenum, Tissue.DUODENUM, mottle=0.12, patchiness=0.3)


def _paint_gas(canvas: Canvas, lumen: Region) -> None:
    bubbles = 10 * (canvas.texture(lumen, fine=False) - canvas.rng.uniform(-0.3, 1.5))
    canvas.paint(lumen.core(5).limited_to(bubbles), Tissue.GAS)


def paint_upper_abdomen(sketch: Sketch, anatomy: Anatomy) -> None:
    """Stomach, spleen, liver and gallbladder."""
    canvas, rng = sketch.canvas, sketch.canvas.rng
    stomach = anatomy.organ(canvas, Mapped.STOMACH)
    canvas.paint(stomach, Tissue.STOMACH, mottle=0.12, patchiness=0.3)
    canvas.paint(stomach.core(rng.uniform(6, 14)), Tissue.FLUID)
    _paint_gas(canvas, stomach)
    canvas.paint(anatomy.organ(canvas, Mapped.SPLEEN), Tissue.SPLEEN, mottle=0.04, patchiness=0.05)
    liver = anatomy.organ(canvas, Mapped.LIVER)
    canvas.paint(liver, Tissue.LIVER, mottle=0.05, patchiness=0.05)
    centre = canvas.positions_mm(liver.voxels).mean(0)
    if rng.random() < 0.75:
        gallbladder = centre + rng.normal((-48, -36, 0), 7)
        radii = np.array([28, 14, 14]) * rng.uniform(0.6, 1.25)
        canvas.paint(canvas.ellipsoid(gallbladder, radii, (-0.6, -0.7, -0.3)), Tissue.BILE)
    duct = np.array([centre + np.array([-10, -10, 15]), *sketch.place([(-290, -22, -28), (-325, -14, -40)])])
    canvas.paint(canvas.tube(rounded(duct), 3.5), Tissue.BILE, patchiness=0.3)
