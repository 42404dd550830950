"""A scan of a whole patient for training, with lesions as often as each site has them."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from petseg.training.phantoms.body import Body
from petseg.training.phantoms.disease import draw_lesions, draw_site
from petseg.training.phantoms.fields import resample, smooth_noise
from petseg.training.phantoms.lesions import add_lesion
from petseg.training.phantoms.real_tumours import RealTumour, graft
from petseg.training.phantoms.scanner import Scanner
from petseg.training.phantoms.scene import Scene, View
from petseg.training.phantoms.sites import Site

_FAT_DENSITY = 850
_GRAFTED = 0.35
_SMALLEST_GRAFT_MM = 10


def scan_of(
    rng: Generator, body: Body, sites: int, tumours: Sequence[RealTumour] = (), in_liver: int = 0
) -> Scene:
    """On the body's own voxels, and with the SUV that a scanner shows."""
    spacing_mm = np.full(3, body.voxel_mm)
    view = View((np.array(body.suv.shape) - 1) / 2 * spacing_mm, body.suv.shape, spacing_mm)
    suv, density, labels = body.suv.copy(), body.density.copy(), body.labels.copy()
    scene, scanner = Scene(spacing_mm, suv, density, labels, np.zeros_like(suv)), Scanner.draw(rng)
    liver = [(Site.LIVER, point_mm) for point_mm in body.sites_mm.get(Site.LIVER, [])[:in_liver]]
    for found in filter(None, [*(draw_site(rng, body) for _ in range(sites)), *liver]):
        for lesion in draw_lesions(rng, body, view, *found):
            if tumours and lesion.radius_mm > _SMALLEST_GRAFT_MM and rng.random() < _GRAFTED:
                graft(rng, scene, tumours[rng.choice(len(tumours))], lesion, scanner)
            else:
                add_lesion(rng, scene, lesion, scanner)
    scene.suv = scanner.pet(rng, scene)
    # A real CT has far more detail than a phantom's, and none of it means a lesion.
    detail_hu = smooth_noise(rng, suv.shape, rng.uniform(1.5, 5)) * rng.uniform(0, 25)
    scene.density += detail_hu * (scene.density > _FAT_DENSITY)
    breathing_mm = rng.normal(0, (3, 1.5, 1.5)) * rng.choice([0.5, 1, 2.5])
    scene.density = resample(scene.density, view.positions(body.voxel_mm, breathing_mm))
    return scene
