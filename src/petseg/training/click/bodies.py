"""Whole phantoms for the click network: lesions among organs, and normal tissue that holds none."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from petseg.delineation.look import Look
from petseg.delineation.site import widened
from petseg.grid import Array
from petseg.lesions import label_lesions
from petseg.study import Study
from petseg.training.click.scenes import Scene
from petseg.training.phantoms import Organ, Scanner, make_phantom
from petseg.training.phantoms.fields import log_uniform
from petseg.volume import Volume

_QUIET = (Organ.LIVER, Organ.LIVER, Organ.SOFT_TISSUE, Organ.BLOOD, Organ.BONE, Organ.LUNG, Organ.SPLEEN)
_CLEAR_VOXELS = 6
_SURROUNDINGS_MM = 110.0


@dataclass(frozen=True)
class Patient:
    study: Study
    lesions: list[Scene]
    quiet: list[Array]
    """For each quiet kind of tissue, some of its voxels that lie clear of any lesion."""

    def look_at_nothing(self, rng: Generator) -> Look:
        """A wide look: a close one could not tell a lump of marrow from a faint lesion."""
        click = rng.choice(self.quiet[rng.integers(len(self.quiet))])
        return Look.at_click(self.study.pet, tuple(click.tolist()), log_uniform(rng, 4.5, 11))


def patient(rng: Generator) -> Patient:
    phantom = make_phantom(
        int(rng.integers(2**31)),
        tracer="psma" if rng.random() < 0.2 else "fdg",
        lesions=14,
        lesion_ml=(1, 250),
        lesion_suv=(3, 20),
        field_of_view_mm=(1000, 360, 480),
        scanner=Scanner.draw(rng),
    )
    pet, ct = (Volume.from_array(image, phantom.spacing_mm) for image in (phantom.pet, phantom.ct))
    labels, _ = label_lesions(phantom.truth)
    boxes = (widened(tight, _SURROUNDINGS_MM, pet.grid) for tight in ndimage.find_objects(labels))
    lesions = [
        Scene(Study(pet.cropped(box), ct), pet.cropped(box).with_array(labels[box] == label))
        for label, box in enumerate(boxes, start=1)
    ]
    organs = np.where(
        ndimage.maximum_filter(phantom.truth, 2 * _CLEAR_VOXELS + 1), Organ.LESION, phantom.organs
    )
    quiet = [rng.choice(voxels, 200) for organ in _QUIET if len(voxels := np.argwhere(organs == organ))]
    return Patient(Study(pet, ct), lesions, quiet)
