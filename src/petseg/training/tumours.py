"""Real tumours for the learned delineation methods: to learn from, and to be scored on."""

import numpy as np

from petseg.delineation.delineate import mask_on, outline_at
from petseg.delineation.site import Draw, NoOutlineError, box_under, highest, widened
from petseg.evaluation.evaluate import evaluate
from petseg.grid import bounding_box
from petseg.lesions import label_lesions
from petseg.study import Study
from petseg.training.closeups.scene import Scene
from petseg.training.outlined import Outlined
from petseg.volume import Volume

_KEPT_MARGIN_MM = 100.0


def largest_lesion(case: Outlined) -> Scene | None:
    labels, count = label_lesions(case.truth.array)
    if not count:
        return None
    largest = case.truth.with_array(labels == 1 + np.bincount(labels[labels > 0])[1:].argmax())
    pet, truth, ct = case.study.pet.turned_to("LPS"), largest.turned_to("LPS"), case.study.ct
    box = widened(bounding_box(truth.array) or (), _KEPT_MARGIN_MM, pet.grid)
    pet, truth = _copied(pet.cropped(box)), _copied(truth.cropped(box))
    return Scene(Study(pet, ct and _copied(ct.cropped(box_under(pet.grid, ct.grid)))), truth)


def clicked_scores(scene: Scene, method: Draw) -> dict[str, float]:
    """The metrics of a click at the hottest voxel. A refusal counts as an empty mask."""
    pet = scene.study.pet
    try:
        outline = outline_at(scene.study, highest(pet.array, scene.truth.array)[::-1], method)
        return evaluate(mask_on(outline.mask, pet.grid), scene.truth).metrics()
    except NoOutlineError:
        return evaluate(pet.with_array(np.zeros_like(scene.truth.array)), scene.truth).metrics()


def _copied(volume: Volume) -> Volume:
    """A crop that does not keep its whole scan in memory."""
    return volume.with_array(volume.array.copy())
