"""A model that has learnt to outline dead cores can take a cold hollow, such as a cyst, for one."""

import numpy as np

from petseg.grid import bounding_box
from petseg.lesions import label_lesions
from petseg.volume import Volume


def drop_cold_lesions(mask: Volume, pet: Volume, least_peak_suv: float | None) -> None:
    """In place. A dead core stays, since its lesion has a living rim."""
    if least_peak_suv and (box := bounding_box(mask.array)):
        labels, count = label_lesions(mask.array[box])
        marked = labels > 0
        found = labels[marked]
        alive = np.bincount(found[pet.array[box][marked] >= least_peak_suv], minlength=count + 1) > 0
        mask.array[box][marked] = alive[found]
