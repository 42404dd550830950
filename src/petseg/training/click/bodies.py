"""Whole phantoms for the click network: lesions among organs, and normal tissue that holds none."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from petseg.delineation.look import Look
from petseg.delineation.site import widened
from petseg.grid import Array, Grid
from petseg.lesions import label_lesions
from petseg.study import AIR_HU
from petseg.training.click.views import source_of, view_of
from petseg.training.closeups.scene import Scene
from petseg.training.phantoms.body import make_body
from petseg.training.phantoms.fields import log_uniform
from petseg.training.phantoms.patient import scan_of
from petseg.training.phantoms.tissues import Organ
from petseg.training.pool import Source

_VOXEL_MM = 4.5
_SITES, _VIEWS_OF_A_LESION, _VIEWS_OF_A_TISSUE = 12, 8, 20
_EVEN = (*[Organ.LIVER] * 3, Organ.SPLEEN)
_QUIET = (*_EVEN, *[Organ.SOFT_TISSUE] * 2, Organ.BLOOD, Organ.BONE, Organ.LUNG, Organ.HEART, Organ.GUT)
_QUIET_SUV = 3.0
_CLEAR_VOXELS = 4
_STRETCH = 0.1
_SURROUNDINGS_MM = 110.0


def patient(rng: Generator) -> Iterator[Source]:
    body = make_body(rng, "psma" if rng.random() < 0.2 else "fdg", _VOXEL_MM)
    scan = scan_of(rng, body, _SITES, in_liver=int(rng.integers(5)))
    grid, hu = Grid(scan.suv.shape, (_VOXEL_MM,) * 3), scan.density + AIR_HU
    # The bladder counts, so that a click can take it out of a mask.
    labels, count = label_lesions(scan.lesion > 0.5)
    labels = np.where(scan.labels == Organ.BLADDER, count + 1, labels)
    for label, tight in enumerate(ndimage.find_objects(labels), start=1):
        if tight:
            box = widened(tight, _SURROUNDINGS_MM, grid)
            lesion = Scene.of(grid.cropped(box), scan.suv[box], hu[box], labels[box] == label)
            yield source_of(rng, lesion, _VIEWS_OF_A_LESION, _STRETCH, upright=True)
    whole = Scene.of(grid, scan.suv, hu, labels > 0)
    looks = (_look_at_nothing(rng, whole, click) for click in _quiet_voxels(rng, scan.suv, scan.labels))
    views = [view_of(rng, whole, look, _STRETCH, upright=True, on_lesion=False) for look in looks]
    yield Source(np.stack(whole.images, dtype=np.float32), views)


def _look_at_nothing(rng: Generator, scene: Scene, click: list[int]) -> Look:
    """Off its anchor too, as after a first look that took an organ for a mass."""
    look = Look.at_click(scene.study.pet, tuple(click), log_uniform(rng, 2.2, 11, 0.8))
    return replace(look, centre_mm=look.centre_mm + rng.normal(0, rng.choice([0, 4]) * look.voxel_mm, 3))


def _quiet_voxels(rng: Generator, suv: Array, organs: Array) -> Iterator[list[int]]:
    """Clear of any lesion, and of mild foci, which a user who clicks on them takes for lesions."""
    clear = ~ndimage.maximum_filter(organs == Organ.LESION, 2 * _CLEAR_VOXELS + 1)
    clear &= ~ndimage.maximum_filter(organs == Organ.ACTIVE_TISSUE, 5)
    mild = ndimage.maximum_filter(suv, 3) < _QUIET_SUV
    for organ in _QUIET:
        if len(found := np.flatnonzero((organs == organ) & clear & (mild | (organ in _EVEN)))):
            yield from np.transpose(
                np.unravel_index(rng.choice(found, _VIEWS_OF_A_TISSUE), suv.shape)
            ).tolist()
