"""A whole healthy patient, before the scanner blurs them."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from petseg.training.phantoms.abdomen import paint_gut, paint_upper_abdomen
from petseg.training.phantoms.anatomy import Anatomy, OrganMap
from petseg.training.phantoms.canvas import Canvas
from petseg.training.phantoms.chest import paint_heart, paint_lungs
from petseg.training.phantoms.fields import Floats
from petseg.training.phantoms.head import head_outline, head_sketch, paint_head
from petseg.training.phantoms.outline import Pose, draw_pose, paint_outline
from petseg.training.phantoms.pitfalls import (
    paint_clutter,
    paint_couch,
    paint_hollows,
    paint_mild_foci,
    paint_pitfalls,
)
from petseg.training.phantoms.sites import Site, find_sites, node_stations, points_in
from petseg.training.phantoms.skeleton import paint_skeleton, paint_vessels
from petseg.training.phantoms.sketch import Sketch
from petseg.training.phantoms.tissues import AIR_HU, Organ, Tracer
from petseg.training.phantoms.urinary import paint_urinary_tract

_BOUNDS_MM = np.array([(-860.0, -210, -270), (340, 190, 270)])
_FEET_MM = -1420


@dataclass(frozen=True)
class Body:
    """Arrays in (z, y, x) order, with points in millimetres from the first voxel."""

    tracer: Tracer
    voxel_mm: float
    suv: Floats
    density: Floats  # HU above air, so that space outside the arrays is zero
    labels: NDArray[np.uint8]
    sites_mm: dict[Site, Floats]
    organs_mm: dict[Organ, Floats]


def make_body(
    rng: Generator,
    tracer: Tracer,
    voxel_mm: float,
    organ_map: OrganMap | None = None,
    *,
    to_feet: bool = False,
) -> Body:
    """A patient from the crown to the thighs, built around real organs if a map is given."""
    bounds = _BOUNDS_MM.copy()
    if to_feet:
        bounds[0, 0] = _FEET_MM
    canvas, anatomy = Canvas(rng, tracer, bounds, voxel_mm), Anatomy(rng, organ_map)
    body, head = Sketch(canvas, anatomy.place), head_sketch(canvas, anatomy)
    pose = draw_pose(rng, anatomy)
    _paint(body, head, anatomy, pose)
    organs = {organ: points_in(body, organ) for organ in Organ if organ > Organ.LESION}
    return Body(
        tracer,
        voxel_mm,
        canvas.suv.reshape(canvas.shape),
        canvas.hu.reshape(canvas.shape) - AIR_HU,
        canvas.labels.reshape(canvas.shape),
        {site: at - bounds[0] for site, at in find_sites(body, head, anatomy, pose).items()},
        {organ: at - bounds[0] for organ, at in organs.items() if len(at)},
    )


def _paint(body: Sketch, head: Sketch, anatomy: Anatomy, pose: Pose) -> None:
    """Later structures cover earlier ones, so those that real maps place come last."""
    paint_outline(body, anatomy, pose, head_outline(head))
    paint_gut(body)
    paint_skeleton(body, pose)
    paint_pitfalls(body, pose)
    paint_lungs(body, anatomy)
    paint_clutter(body, node_stations(body, head))
    paint_vessels(body, pose)
    paint_mild_foci(body)
    paint_head(head, body, anatomy)
    paint_upper_abdomen(body, anatomy)
    paint_heart(body, anatomy)
    paint_urinary_tract(body, anatomy)
    paint_hollows(body)
    paint_couch(body)
