"""Redraw the lesions of a mask by a named method, without running into the organs beside them."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from skimage.morphology import reconstruction
from skimage.segmentation import watershed

from petseg.delineation.methods import Method, find_method
from petseg.delineation.site import NoOutlineError, Site, components_touching, highest, placed, widened
from petseg.delineation.thresholds import LEVELS
from petseg.grid import Array, bounding_box
from petseg.lesions import label_lesions
from petseg.study import Study
from petseg.volume import Volume

REACH_MM = 20.0
_CONTEXT_MM = 40.0
_OWN_PEAK_RATIO = 1.3


def refine(study: Study, mask: Volume, method: str) -> Volume:
    """A lesion wholly below a threshold disappears; one that a method cannot outline stays as it is."""
    draw = find_method(method, study)
    pet = study.pet.turned_to("LPS")
    found = mask.aligned_to(pet).array
    refined = np.zeros(pet.grid.shape, np.uint8)
    if extent := bounding_box(found):
        extent = widened(extent, _CONTEXT_MM, pet.grid)
        region, (labels, _) = pet.cropped(extent), label_lesions(found[extent])
        for label, tight in enumerate(ndimage.find_objects(labels), start=1):
            box = widened(tight, _CONTEXT_MM, region.grid)
            near = replace(study, pet=region.cropped(box))
            refined[extent][box] |= _redrawn(near, labels[box] == label, draw)
    turned_back = Volume(refined, pet.grid, mask.source).aligned_to(study.pet)
    return turned_back.with_array(np.ascontiguousarray(turned_back.array))


def _redrawn(study: Study, lesion: Array, draw: Method) -> Array:
    peak = highest(study.pet.array, lesion)
    site = Site(study, click=peak, known_peak=peak)
    try:
        if draw.module == "thresholds":  # a lesion may hold several islands above the level
            drawn = study.pet.array >= LEVELS[str(draw.options["rule"])](site)
        else:
            drawn = placed(draw(site).mask, study.pet.grid).array
    except NoOutlineError:
        return lesion
    return _own_part(study.pet, components_touching(drawn, lesion), lesion)


def _own_part(pet: Volume, drawn: Array, lesion: Array) -> Array:
    """What is near the lesion, and on its side of the valley towards any other hot spot."""
    box = bounding_box(drawn | lesion)
    if box is None or not (drawn & ~lesion).any():
        return drawn
    suv, inside = np.where(drawn, pet.array, 0)[box], (drawn & lesion)[box]
    saddle_suv = reconstruction(np.where(inside, suv, suv.min()), suv)
    markers = np.where(inside, 1, 2 * (suv > _OWN_PEAK_RATIO * saddle_suv))
    own = watershed(-suv, markers, connectivity=2, mask=drawn[box]) == 1
    near = ndimage.distance_transform_edt(~lesion[box], pet.grid.spacing_mm) <= REACH_MM
    kept = np.zeros_like(drawn)
    kept[box] = components_touching(own & near, inside)
    return kept
