"""A complete generated case."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from petseg.training.phantoms.anatomy import OrganMap
from petseg.training.phantoms.body import make_body
from petseg.training.phantoms.disease import draw_site
from petseg.training.phantoms.fields import Floats, log_uniform
from petseg.training.phantoms.lesions import Lesion, add_lesion
from petseg.training.phantoms.scanner import Scanner
from petseg.training.phantoms.scene import View, look_at
from petseg.training.phantoms.tissues import Organ, Tracer

_BODY_VOXEL_MM = 4.5
_WHOLE_BODY_MM = (1100.0, 380.0, 520.0)
_PLACEMENT_TRIES = 20


@dataclass(frozen=True)
class Phantom:
    """SUV, HU, the 0/1 lesion mask and `Organ` labels, in (z, y, x) order along LPS axes."""

    pet: Floats
    ct: Floats
    truth: NDArray[np.uint8]
    organs: NDArray[np.uint8]
    spacing_mm: tuple[float, float, float]


def make_phantom(
    seed: int,
    *,
    spacing_mm: tuple[float, float, float] = (4.0, 4.0, 4.0),
    tracer: Tracer = "fdg",
    lesions: int = 4,
    lesion_ml: tuple[float, float] = (2.0, 60.0),
    lesion_suv: tuple[float, float] = (6.0, 18.0),
    field_of_view_mm: tuple[float, float, float] = _WHOLE_BODY_MM,
    centre_on: Organ | None = None,
    scanner: Scanner | None = None,
    organ_map: OrganMap | None = None,
) -> Phantom:
    """Generate a patient and scan them. The same arguments give the same case.

    The field of view is centred on the body, or on the organ `centre_on`. Lesions lie where
    tumours are common; neighbours may merge, and the skin or an organ may stop one short of its
    volume. Without `organ_map` no data is needed.
    """
    rng, scanner = np.random.default_rng(seed), scanner or Scanner()
    body = make_body(rng, tracer, _BODY_VOXEL_MM, organ_map)
    spacing, middle_mm = np.array(spacing_mm), np.array(body.suv.shape) * body.voxel_mm / 2
    centre_mm = middle_mm if centre_on is None else body.organs_mm[centre_on].mean(0)
    view = View(centre_mm, tuple(np.rint(field_of_view_mm / spacing).astype(int)), spacing)
    scene = look_at(body, view, spacing)
    for _ in range(lesions):
        radius_mm = (log_uniform(rng, *lesion_ml) * 750 / np.pi) ** (1 / 3)
        suv, before = log_uniform(rng, *lesion_suv), scene.lesion.sum()
        for _ in range(_PLACEMENT_TRIES):
            if scene.lesion.sum() == before and (found := draw_site(rng, body, view)):
                add_lesion(rng, scene, Lesion(view.voxels(found[1]), radius_mm, suv), scanner)
    truth = (scene.lesion > 0.5).astype(np.uint8)
    return Phantom(scanner.pet(rng, scene), scanner.ct(rng, scene), truth, scene.labels, spacing_mm)
