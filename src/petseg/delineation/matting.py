"""Zhong et al. 2017: the alpha mattes of CT and PET are the region costs of the co-segmenting cut."""

import numpy as np
from scipy import ndimage
from scipy.sparse.linalg import LinearOperator, cg
from skimage.segmentation import morphological_chan_vese

from petseg.delineation.graph_cut import MOST_VOXELS, cosegmented
from petseg.delineation.patch import Patch, Seeds, sphere_seeds, unit_range
from petseg.delineation.site import Outline, Site
from petseg.grid import Array

EPSILON = 1e-7
TRIMAP_WEIGHT = 1000.0
_CONTOUR_STEPS = 8
_UNKNOWN_BAND_MM = 4.0
_MOST_SOLVER_STEPS = 300


def outline(site: Site) -> Outline:
    patch, spheres = sphere_seeds(site, MOST_VOXELS)
    trimap = _trimap(patch, spheres)
    on_ct, on_pet = (np.clip(matte(unit_range(image), trimap), 0, 1) for image in (patch.hu, patch.suv))
    return cosegmented(patch, trimap, on_ct, on_pet)


def _trimap(patch: Patch, spheres: Seeds) -> Seeds:
    """Tumour where the active contours of both images agree on it, background well outside both."""
    start = (patch.suv >= 0.4 * patch.site.peak_suv) & ~spheres.background | spheres.tumour
    on_ct, on_pet = (
        morphological_chan_vese(np.pad(image, 1, "edge"), _CONTOUR_STEPS, np.pad(start, 1), smoothing=0)[
            1:-1, 1:-1, 1:-1
        ].astype(bool)
        for image in (patch.hu, patch.suv)
    )
    tumour = (patch.distance_mm(~(on_ct & on_pet)) > _UNKNOWN_BAND_MM) & ~spheres.background | spheres.tumour
    return Seeds(tumour, spheres.background | (patch.distance_mm(on_ct | on_pet | tumour) > _UNKNOWN_BAND_MM))


def matte(image: Array, trimap: Seeds) -> Array:
    """Levin's closed form over 3 x 3 x 3 windows, (L + 1000 C) alpha = 1000 C t.

    L is applied through box filters and never built (He et al. 2010): it has 125 entries a voxel.
    """
    image, known = image.astype(float), TRIMAP_WEIGHT * ~trimap.open
    whole = np.zeros(image.shape)  # the windows that lie wholly in the image
    whole[1:-1, 1:-1, 1:-1] = 1
    mean, windows = _box_mean(image), 27 * _box_mean(whole)
    variance = _box_mean(image**2) - mean**2 + EPSILON / 27

    def system(flat: Array) -> Array:
        alpha = flat.reshape(image.shape)
        mean_alpha = _box_mean(alpha)
        slope = whole * (_box_mean(image * alpha) - mean * mean_alpha) / variance
        offset = whole * (mean_alpha - slope * mean)
        return ((windows + known) * alpha - 27 * (_box_mean(slope) * image + _box_mean(offset))).ravel()

    diagonal, shape = (27 + known).ravel(), (image.size,) * 2
    alpha, _ = cg(
        LinearOperator(shape, system, dtype=float),
        (known * trimap.tumour).ravel(),
        rtol=1e-6,
        maxiter=_MOST_SOLVER_STEPS,
        M=LinearOperator(shape, lambda residual: residual / diagonal, dtype=float),
    )
    return alpha.reshape(image.shape)


def _box_mean(array: Array) -> Array:
    return ndimage.uniform_filter(array, 3, mode="constant")
