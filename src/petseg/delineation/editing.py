"""Put an outline into an existing mask, or take it out. Both masks lie on the PET's grid."""

import numpy as np
from scipy import ndimage

from petseg.delineation.site import components_touching, widened
from petseg.grid import bounding_box
from petseg.volume import Volume

_RIND_MM = 10.0


def added(mask: Volume, outline: Volume) -> Volume:
    return mask.with_array(np.logical_or(mask.array, outline.array).view(np.uint8))


def erased(mask: Volume, outline: Volume) -> Volume:
    """Where the mask was drawn wider than the outline, the rind that would be left goes too."""
    result = (mask.array != 0).view(np.uint8)
    if tight := bounding_box(outline.array):
        box = widened(tight, 2 * _RIND_MM, mask.grid)
        before, drawn = result[box] > 0, outline.array[box] > 0
        far = ndimage.distance_transform_edt(~drawn, mask.grid.spacing_mm) > _RIND_MM
        untouched = before & ~components_touching(before, drawn)
        result[box] = untouched | components_touching(before & ~drawn, far)
    return mask.with_array(result)
