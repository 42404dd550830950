"""A lesion is an 18-connected component of a mask, as autoPET counts them."""

import cc3d
import numpy as np

from petseg.grid import Array


def label_lesions(mask: Array) -> tuple[Array, int]:
    """Number the lesions from 1, and count them. Crop to the mask's bounding box first where time matters."""
    foreground = np.ascontiguousarray(mask != 0)
    return cc3d.connected_components(foreground, connectivity=18, return_N=True, binary_image=True)
