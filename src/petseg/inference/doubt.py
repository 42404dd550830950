"""Whether a mask is settled, given how far each voxel's lead could still move."""

from math import sqrt

import numpy as np

from petseg.grid import Array
from petseg.inference.device import DeviceArray, fetch
from petseg.lesions import label_lesions

_OPEN_VOXELS, _OPEN_SHARE, _MOST_OPEN_SHARE = 2, 0.12, 0.3
_AMPLE_VOXELS = 1000
_SHARE_LOST_ALONE = 0.5
_MANY_VOXELS = 100_000


def unsettled_voxels(lead: DeviceArray, swing: DeviceArray, disputed: float, found: int) -> int:
    """How many voxels could change sides, in lesions that could come or go or have more than they can spare.

    A lead of 0 stands for a voxel that no window has seen. `disputed` is the share of the swing that
    the members' disputes take up, and `found` the scan's voxels of tumour.
    """
    possible = (lead > -swing) & (lead != 0)
    is_open = possible & (lead < swing)
    count = int(is_open.sum())
    if not 0 < count < _MANY_VOXELS:  # telling more apart would take longer than a GPU's pass
        return count
    lead, possible, is_open = map(fetch, (lead, possible, is_open))
    labels, lesions = label_lesions(possible)
    sizes, still_open = (np.bincount(labels[part], minlength=lesions + 1) for part in (possible, is_open))
    unsettled = (still_open > _spare(sizes, disputed, found)) | (still_open == sizes)
    # An open summit may yet come or go as a lesion of its own, on a larger one's flank too.
    flanks = np.argwhere(is_open)[~unsettled[labels[is_open]]]
    unsettled[labels[*_summits(lead, flanks).T]] = True
    return int(still_open[unsettled].sum())


def _spare(sizes: Array, disputed: float, found: int) -> Array:
    """How many voxels of each lesion may stay open: more, the closer the members agree.

    Fewer where each weighs more on the DSC: in a scan with little tumour, and in a lesion that is most of it.
    """
    shares = min(_OPEN_SHARE / disputed, _MOST_OPEN_SHARE) * (
        1 - _SHARE_LOST_ALONE * np.minimum(sizes / (found + 1), 1)
    )
    return sqrt(min(found / _AMPLE_VOXELS, 1)) * (shares * sizes + _OPEN_VOXELS)


def _summits(values: Array, voxels: Array) -> Array:
    """Those of the voxels, one a row, that no neighbour tops."""
    for step in np.ndindex(3, 3, 3):
        neighbours = (voxels + step - 1).clip(0, np.array(values.shape) - 1)
        voxels = voxels[values[*voxels.T] >= values[*neighbours.T]]
    return voxels
