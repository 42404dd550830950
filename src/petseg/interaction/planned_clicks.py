"""autoPET IV's clicks, which are drawn from the truth and the PET before any algorithm has run."""

from itertools import cycle, islice

import cc3d
import numpy as np
from scipy import ndimage

from petseg.grid import Array
from petseg.study import Clicks, VoxelIndex

CLICKS_OF_A_KIND = 10
_HOT_PERCENTILE = 99.75
_SEED = 42


def planned_clicks(suv: Array, truth: Array) -> Clicks:
    """Ten clicks in the lesions and ten in the hottest other uptake, in the order of the steps."""
    hot = (suv > np.percentile(suv[truth == 0], _HOT_PERCENTILE)) & (truth == 0)
    rng = np.random.default_rng(_SEED)
    return Clicks(_clicks_in(truth != 0, rng, on_rim=True), _clicks_in(hot, rng, on_rim=False))


def _clicks_in(mask: Array, rng: np.random.Generator, *, on_rim: bool) -> tuple[VoxelIndex, ...]:
    """The centres of random components; if those are too few, further points of each in turn."""
    labels, count = cc3d.connected_components(np.ascontiguousarray(mask), connectivity=26, return_N=True)
    boxes = ndimage.find_objects(labels)
    components = []
    for index in rng.permutation(count)[:CLICKS_OF_A_KIND]:
        inside = np.pad(labels[boxes[index]] == index + 1, 1)
        points = np.argwhere(inside) + [side.start - 1 for side in boxes[index]]
        components.append((points, ndimage.distance_transform_edt(inside)[inside]))
    clicks = [points[depths.argmax()] for points, depths in components]
    for points, depths in islice(cycle(components), CLICKS_OF_A_KIND - len(clicks)):
        clicks.append(rng.choice(points[depths == depths.min()] if on_rim else points))
    return tuple((int(x), int(y), int(z)) for z, y, x in clicks)
