"""Whether a mask is settled, given how far each voxel's lead could still move."""

import numpy as np

from petseg.grid import Array
from petseg.inference.device import DeviceArray, fetch
from petseg.lesions import label_lesions

_MANY_VOXELS = 100_000


def unsettled_voxels(lead: DeviceArray, swing: DeviceArray, spare_share: float, spare_voxels: float) -> int:
    """How many voxels could change sides, in lesions that could come or go or have more than they can spare.

    A lead of 0 stands for a voxel that no window has seen.
    """
    possible = (lead > -swing) & (lead != 0)
    is_open = possible & (lead < swing)
    count = int(is_open.sum())
    if not 0 < count < _MANY_VOXELS:  # telling more apart would take longer than a GPU's pass
        return count
    lead, possible, is_open = map(fetch, (lead, possible, is_open))
    labels, lesions = label_lesions(possible)
    sizes, still_open = (np.bincount(labels[part], minlength=lesions + 1) for part in (possible, is_open))
    unsettled = (still_open > spare_share * sizes + spare_voxels) | (still_open == sizes)
    # An open summit may yet come or go as a lesion of its own, on a larger one's flank too.
    flanks = np.argwhere(is_open)[~unsettled[labels[is_open]]]
    unsettled[labels[*_summits(lead, flanks).T]] = True
    return int(still_open[unsettled].sum())


def _summits(values: Array, voxels: Array) -> Array:
    """Those of the voxels, one a row, that no neighbour tops."""
    for step in np.ndindex(3, 3, 3):
        neighbours = (voxels + step - 1).clip(0, np.array(values.shape) - 1)
        voxels = voxels[values[*voxels.T] >= values[*neighbours.T]]
    return voxels
