"""Fuzzy c-means on the SUVs around the lesion: two clusters, fuzziness m = 2."""

import numpy as np

from petseg.delineation.site import Outline, Site
from petseg.grid import Array

_MARGIN_MM = 10.0
_MOST_ROUNDS = 100


def outline(site: Site) -> Outline:
    near = site.around(site.grow(0.4 * site.peak_suv), _MARGIN_MM)
    # A voxel belongs more to the hot cluster exactly where it is nearer to that one's centre.
    return Outline(site.grow(float(cluster_centres(near.array.ravel()).mean())))


def cluster_centres(values: Array) -> Array:
    centres = np.array([values.min(), values.max()], float)
    for _ in range(_MOST_ROUNDS):
        closeness = 1 / (np.square(values - centres[:, None]) + 1e-12)
        weights = np.square(closeness / closeness.sum(axis=0))
        centres, previous = weights @ values / weights.sum(axis=1), centres
        if np.allclose(centres, previous, rtol=1e-4):
            break
    return centres
