"""autoPET V's simulated reader, who draws one stroke through the largest error in any axial slice."""

from collections.abc import Callable
from itertools import product
from random import Random
from typing import Literal

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import breadth_first_order
from scipy.spatial.distance import cdist
from skimage.draw import line
from skimage.morphology import skeletonize
from skimage.segmentation import find_boundaries

from petseg.grid import Array
from petseg.study import Clicks, VoxelIndex

Strategy = Literal["centerline", "boundary", "random"]

_SEED = 42
_BOUNDARY_SHARE = 0.2


def next_scribble(prediction: Array, truth: Array, strategy: Strategy = "centerline") -> Clicks:
    """The longer of a stroke through missed tumour and one through false tumour, if there is any."""
    tumor = _stroke_through(truth > prediction, strategy)
    background = _stroke_through(prediction > truth, strategy)
    return Clicks(tumor=tumor) if len(tumor) >= len(background) else Clicks(background=background)


def _stroke_through(error: Array, strategy: Strategy) -> tuple[VoxelIndex, ...]:
    # Patches are indexed (x, y) like the organisers', since a skeleton depends on the axis order.
    patches = ((z, _largest_patch(error[z].T)) for z in np.flatnonzero(error.any(axis=(1, 2))).tolist())
    z, patch = max(patches, key=lambda found: np.count_nonzero(found[1]), default=(0, None))
    if patch is None:
        return ()
    return tuple((x, y, z) for x, y in np.unique(_STRATEGIES[strategy](patch), axis=0).tolist())


def _largest_patch(plane: Array) -> Array:
    labels = ndimage.label(plane.T, np.ones((3, 3)))[0].T
    return labels == np.bincount(labels[plane], minlength=2)[1:].argmax() + 1


def _centerline(patch: Array) -> Array:
    """Along the skeleton between its farthest points. A patch too small for that is filled."""
    skeleton = _largest_patch(skeletonize(patch))
    points = np.argwhere(skeleton)
    if len(points) < 2:
        return np.argwhere(patch)
    distances = cdist(points, points)
    first, last = np.unravel_index(distances.argmax(), distances.shape)
    _, towards_first = breadth_first_order(distances < 2, first)
    path = [last]
    while path[-1] != first:
        path.append(towards_first[path[-1]])
    path.reverse()
    return points[path[int(0.1 * len(path)) : int(0.9 * len(path))] if len(path) > 10 else path]


def _boundary(patch: Array) -> Array:
    """A walk along a fifth of the patch's rim."""
    rim = [(x, y) for x, y in np.argwhere(find_boundaries(patch, mode="inner")).tolist()]
    if len(rim) < 2:
        return np.argwhere(patch)
    walk = [Random(_SEED).choice(rim)]
    free = {(x, y) for x, y in rim} - {walk[0]}
    for _ in range(max(2, int(_BOUNDARY_SHARE * len(rim)))):
        x, y = walk[-1]
        neighbours = free.intersection(product((x - 1, x, x + 1), (y - 1, y, y + 1)))
        if not neighbours:
            break
        walk.append(min(neighbours))
        free.remove(walk[-1])
    return np.array(walk)


def _random(patch: Array) -> Array:
    """The part of a line between two of the patch's points that lies inside it."""
    points, draw = np.argwhere(patch).tolist(), Random(_SEED)
    along = line(*draw.choice(points), *draw.choice(points))
    return np.transpose(along)[patch[along]]


_STRATEGIES: dict[Strategy, Callable[[Array], Array]] = {
    "centerline": _centerline,
    "boundary": _boundary,
    "random": _random,
}
