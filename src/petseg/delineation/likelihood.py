"""After Wang et al. 2014: a voxel is tumour where that makes its SUV and HU likelier than background does."""

import numpy as np

from petseg.delineation.patch import contour_patch, contour_seeds
from petseg.delineation.site import Outline, Site
from petseg.grid import Array

_MOST_VOXELS = 200_000
_LEAST_SPREAD_HU = 30.0
_LEAST_SPREAD_OF_PEAK = 0.15


def outline(site: Site) -> Outline:
    """Both classes are Gaussian: the tumour's is fitted to the 40 % region, the other to the band around."""
    patch, region = contour_patch(site, _MOST_VOXELS)
    seeds = contour_seeds(patch.suv, region, patch.grid.spacing_mm)
    values = np.stack([patch.suv, patch.hu], axis=-1)
    least_spread = np.array([_LEAST_SPREAD_OF_PEAK * site.peak_suv, _LEAST_SPREAD_HU])
    band = seeds.open & ~region
    if not band.any():
        return Outline(patch.mask(region))
    tumour, background = (_log_likelihood(values, values[each], least_spread) for each in (region, band))
    return Outline(patch.lesion_in((tumour > background) & seeds.open | seeds.tumour))


def _log_likelihood(values: Array, samples: Array, least_spread: Array) -> Array:
    spread = np.maximum(samples.std(axis=0), least_spread)
    return -(np.square((values - samples.mean(axis=0)) / spread) / 2 + np.log(spread)).sum(axis=-1)
