"""Where there is a patient, and so where a lesion can be."""

import numpy as np

from petseg.grid import Array
from petseg.inference import resample
from petseg.inference.device import HOST
from petseg.volume import Volume

_CELL_MM = 10.0
_TISSUE_SUV = 0.1  # under fat and lung, over the scatter that is left in air


def body_points_mm(pet: Volume) -> Array:
    """The centres of the 1 cm cells that hold tissue."""
    grid = pet.grid.resized(pet.grid.shape_at(np.maximum(pet.grid.spacing_mm, _CELL_MM)))
    weights = resample.matrices(resample.area, pet.grid.shape, grid.shape)
    planes = [weights[1] @ HOST.put(plane) @ weights[2].T for plane in pet.array]
    uptake = np.tensordot(weights[0], planes, 1)
    return grid.to_mm(np.argwhere(uptake > _TISSUE_SUV))
